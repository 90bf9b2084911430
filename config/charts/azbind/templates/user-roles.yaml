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
