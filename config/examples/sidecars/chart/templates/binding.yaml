# The chart has no ServiceAccount: azbind creates one named like the binding.
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityBinding
metadata:
  name: {{ .Release.Name }}
  annotations:
    argocd.argoproj.io/sync-wave: "-2"
spec:
  roleAssignments:
    {{- toYaml .Values.roleAssignments | nindent 4 }}
