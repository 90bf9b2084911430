{{- $monitoring := .Values.monitoring }}
{{- $labels := include "azbind.labels" . | fromYaml }}
apiVersion: v1
kind: Service
metadata:
  {{- include "azbind.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "azbind.selector" . | nindent 4 }}
  ports:
    - name: http
      port: 8080
      targetPort: http
{{- if $monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: azbind
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge dict $labels $monitoring.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "azbind.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ $monitoring.serviceMonitor.interval }}
{{- end }}
{{- if $monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: azbind
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge dict $labels $monitoring.alerts.labels | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: azbind-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge dict $labels $monitoring.dashboard.labels | toYaml | nindent 4 }}
data:
  azbind.json: |
    {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
