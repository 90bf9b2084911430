{{/*
CEL: the map at a path is the same in the new and the old object, except for the keys `k` for
which a condition holds. Takes the path and the condition. An absent map counts as empty.
*/}}
{{- define "azbind.unchanged" -}}
{{- $new := printf "variables.new%s.orValue({})" (first .) -}}
{{- $old := printf "variables.old%s.orValue({})" (first .) -}}
[[{{ $new }}, {{ $old }}]].all(m, m.all(side, side.all(k, {{ last . }} || m[0][?k] == m[1][?k])))
{{- end }}

{{/* The start of a policy for the operator's account. Takes the root context and a name. */}}
{{- define "azbind.confine" -}}
{{- $root := first . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ last . }}
  labels:
    {{- include "azbind.labels" $root | nindent 4 }}
spec:
  policyName: {{ last . }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ last . }}
  labels:
    {{- include "azbind.labels" $root | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:{{ $root.Release.Namespace }}:azbind'
  variables:
    - name: new
      expression: "object == null ? dyn({}) : dyn(object)"
    - name: old
      expression: "oldObject == null ? dyn({}) : dyn(oldObject)"
{{- end }}
