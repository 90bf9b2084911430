apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations:
    helm.sh/hook: {{ .Values.migration.hook }}
    # Argo CD would run pre-upgrade before the first sync too. These take the place of Helm's hook.
    argocd.argoproj.io/hook: Sync
    argocd.argoproj.io/sync-wave: "-1"
spec:
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}-migrate
        azure.workload.identity/use: "true"
        azbind.dev/guard: "true"
    spec:
      serviceAccountName: {{ .Release.Name }}
      restartPolicy: Never
      containers:
        - name: migrate
          image: {{ .Values.image }}
          args: [migrate]
