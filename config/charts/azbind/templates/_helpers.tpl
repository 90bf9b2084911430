{{/* A cluster has one azbind, so names do not depend on the release's. */}}
{{- define "azbind.selector" -}}
app.kubernetes.io/name: azbind
{{- end }}

{{- define "azbind.labels" -}}
{{ include "azbind.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The metadata of the namespaced objects that are simply called azbind. */}}
{{- define "azbind.metadata" -}}
name: azbind
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "azbind.labels" . | nindent 2 }}
{{- end }}

{{- define "azbind.image" -}}
{{- if .Values.image.digest -}}
{{ .Values.image.repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}
{{- end }}

{{/* Not empty if any part of the default profile is set. */}}
{{- define "azbind.hasProfile" -}}
{{- if .Values.profile | default dict | values | compact }}true{{ end }}
{{- end }}
