{{- if include "azbind.hasProfile" . }}
{{- $missing := list }}
{{- range list "clusterName" "subscriptionId" "resourceGroup" }}
{{- if not (get $.Values.profile .) }}
{{- $missing = append $missing (print "profile." .) }}
{{- end }}
{{- end }}
{{- if not (or .Values.credential.clientId .Values.profile.credential (eq .Values.credential.type "managed-identity")) }}
{{- $missing = append $missing "credential.clientId" }}
{{- end }}
{{- if $missing }}
{{- fail (printf "the default profile is only half filled in: also set %s" (join ", " $missing)) }}
{{- end }}
apiVersion: azbind.dev/v1alpha1
kind: AzureProfile
metadata:
  name: default
  labels:
    {{- include "azbind.labels" . | nindent 4 }}
  annotations:
    # Bindings outlive an uninstall, and need their profile to clean up after a reinstall.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false,SkipDryRunOnMissingResource=true
spec:
  {{- toYaml .Values.profile | nindent 2 }}
{{- end }}
