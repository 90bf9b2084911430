{{- $credential := .Values.credential }}
{{- $usesSecret := eq $credential.type "client-secret" }}
{{- $profile := .Values.profile | default dict }}
{{- $securityContext := .Values.podSecurityContext }}
{{- /* `helm upgrade --reuse-values` from an older chart has no openshift key. */}}
{{- if and $securityContext (.Values.openshift).enabled }}
{{- $securityContext = omit $securityContext "runAsUser" "runAsGroup" "fsGroup" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "azbind.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "azbind.selector" . | nindent 6 }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      # Without azure.workload.identity/use, so that neither the webhook nor the guard has a say.
      labels:
        {{- merge (include "azbind.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: azbind
      # The Service azbind would bring AZBIND_ variables of its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      securityContext:
        {{- toYaml $securityContext | nindent 8 }}
      containers:
        - name: operator
          image: {{ include "azbind.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            - name: AZBIND_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            {{- $env := dict
              "AZBIND_CREDENTIAL" $credential.type
              "AZURE_CLIENT_ID" $credential.clientId
              "AZURE_TENANT_ID" $credential.tenantId
              "AZURE_FEDERATED_TOKEN_FILE" "/var/run/secrets/azbind/token"
              "AZBIND_CLIENT_SECRET_FILE" (ternary "/var/run/secrets/azbind/client-secret" "" $usesSecret)
              "AZBIND_CA_BUNDLE" (and .Values.caBundle.configMap "/etc/azbind/ca.crt")
              "AZBIND_PACE" .Values.tuning.pace
              "AZBIND_MAX_ROLLOUTS" .Values.tuning.maxRollouts
              "AZBIND_GUARD_INDEX" (ternary "" "false" (and .Values.guard.enabled .Values.guard.index))
              "AZBIND_LOG_FORMAT" .Values.log.format
              "RUST_LOG" .Values.log.level
              "HTTPS_PROXY" .Values.proxy.httpsProxy
              "NO_PROXY" .Values.proxy.noProxy }}
            {{- range .Values.extraEnv }}
            {{- $_ := unset $env .name }}
            {{- end }}
            {{- range $name, $value := $env }}
            {{- if $value }}
            - name: {{ $name }}
              value: {{ $value | quote }}
            {{- end }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # Puts the reason for a failed start into `kubectl describe pod`.
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: credentials
              mountPath: /var/run/secrets/azbind
              readOnly: true
            {{- if .Values.caBundle.configMap }}
            - name: ca-bundle
              mountPath: /etc/azbind
              readOnly: true
            {{- end }}
      volumes:
        - name: credentials
          projected:
            sources:
              # Whatever the operator's own credential, since a profile may use workload identity.
              - serviceAccountToken:
                  path: token
                  audience: {{ $credential.audience | default $profile.audience | default "api://AzureADTokenExchange" | quote }}
                  expirationSeconds: 3600
              {{- if $usesSecret }}
              - secret:
                  name: {{ required "credential.type client-secret needs credential.secretRef.name" $credential.secretRef.name | quote }}
                  items:
                    - key: {{ $credential.secretRef.key | quote }}
                      path: client-secret
              {{- end }}
        {{- if .Values.caBundle.configMap }}
        - name: ca-bundle
          configMap:
            name: {{ .Values.caBundle.configMap | quote }}
            items:
              - key: {{ .Values.caBundle.key | quote }}
                path: ca.crt
        {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "azbind.selector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "hostAliases" "dnsConfig" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "azbind.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A replica that cannot start must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "azbind.selector" . | nindent 6 }}
{{- end }}
