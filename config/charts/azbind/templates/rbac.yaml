apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "azbind.metadata" . | nindent 2 }}
---
# RBAC cannot name fields, so the azbind-confinement policies narrow the writes further.
# The operator checks for these at start: keep crates/operator/src/preflight.rs in step.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: azbind
  labels:
    {{- include "azbind.labels" . | nindent 4 }}
rules:
  # What is asked for, where it goes, who may have it, and whose access is cut off.
  - apiGroups: [azbind.dev]
    resources:
      - workloadidentitybindings
      - azureprofiles
      - workloadidentitypolicies
      - workloadaccesstemplates
      - workloadidentityquarantines
    verbs: [get, list, watch]
  # Finalizers, status, and the label of a binding that is in the guard's index.
  - apiGroups: [azbind.dev]
    resources:
      - workloadidentitybindings
      - workloadidentitybindings/status
      - azureprofiles
      - azureprofiles/status
      - workloadidentitypolicies/status
      - workloadaccesstemplates/status
      - workloadidentityquarantines/status
    verbs: [patch]
  # The guard's index of a namespace's bindings.
  - apiGroups: [azbind.dev]
    resources: [guardindexes]
    verbs: [list, watch, create, patch, delete]
  # The check at start that its own definitions are installed and current.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - workloadidentitybindings.azbind.dev
      - azureprofiles.azbind.dev
      - workloadidentitypolicies.azbind.dev
      - workloadaccesstemplates.azbind.dev
      - workloadidentityquarantines.azbind.dev
      - guardindexes.azbind.dev
    verbs: [get]
  # Policies select namespaces by their labels.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # Client ids are published in accounts and ConfigMaps, and withdrawn from them. Holds are ConfigMaps too.
  - apiGroups: [""]
    resources: [serviceaccounts, configmaps]
    verbs: [get, list, watch, create, patch, delete]
  # Live pods show which identity they carry. A dry run shows which one a new pod would get.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create]
  # publishTo. A pod's Key Vault volume may also sign in as a replaced identity, which must then stay.
  - apiGroups: [secrets-store.csi.x-k8s.io]
    resources: [secretproviderclasses]
    verbs: [get, list, watch, patch]
  - apiGroups: [keda.sh]
    resources: [triggerauthentications]
    verbs: [get, list, watch, patch]
  # restart.policy: Evict.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # A template annotation restarts a workload.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, patch]
  # Those that are short of pods are woken by an annotation.
  - apiGroups: [apps]
    resources: [replicasets, statefulsets, daemonsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch, patch]
  # An Argo Rollout restarts through spec.restartAt.
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [get, patch]
  # nodeMetadata: Block must see whether a namespace restricts egress itself.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
  # Where it does not, azbind keeps one NetworkPolicy.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [azbind-node-metadata]
    verbs: [create, patch, delete]
  # Events say what was done; a repeated one is counted up.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Federated credentials name the cluster's issuer.
  - nonResourceURLs: [/.well-known/openid-configuration]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: azbind
  labels:
    {{- include "azbind.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: azbind
subjects:
  - kind: ServiceAccount
    name: azbind
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "azbind.metadata" . | nindent 2 }}
rules:
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [azbind]
    verbs: [get, list, watch, update]
  # The first leader creates the lease, and RBAC cannot limit that by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # The client secrets that profiles name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "azbind.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: azbind
subjects:
  - kind: ServiceAccount
    name: azbind
    namespace: {{ .Release.Namespace | quote }}
