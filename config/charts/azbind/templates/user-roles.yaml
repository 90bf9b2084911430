# Whoever may view a namespace may see its bindings.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: azbind-view
  labels:
    {{- include "azbind.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [azbind.dev]
    resources: [workloadidentitybindings]
    verbs: [get, list, watch]
---
# Whoever may edit a namespace may ask for identities in it. Policies decide what is granted.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: azbind-edit
  labels:
    {{- include "azbind.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [azbind.dev]
    resources: [workloadidentitybindings]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- if .Values.policyReader.enabled }}
---
# What `azbind allowed` reads. RBAC cannot narrow it, so it shows every team's policies.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: azbind-policy-reader
  labels:
    {{- include "azbind.labels" . | nindent 4 }}
rules:
  - apiGroups: [azbind.dev]
    resources: [workloadidentitypolicies, workloadaccesstemplates, azureprofiles]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
{{- with .Values.policyReader.groups }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: azbind-policy-reader
  labels:
    {{- include "azbind.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: azbind-policy-reader
subjects:
  {{- range . }}
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}
