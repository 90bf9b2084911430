# Each wave is healthy before the next is applied: the policy, then the binding, then the workload.
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityPolicy
metadata:
  name: reports
  annotations:
    argocd.argoproj.io/sync-wave: "-2"
spec:
  namespaces:
    names: [reports]
  grants:
    - roles: [Reader]
      scopes: [resourceGroups/reports]
---
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityBinding
metadata:
  name: app
  namespace: reports
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
spec:
  roleAssignments:
    - role: Reader
      scope: resourceGroups/reports
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
  namespace: reports
spec:
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels:
        app: app
        azure.workload.identity/use: "true"
        azbind.dev/guard: "true"
    spec:
      serviceAccountName: app
      containers:
        - name: app
          image: registry.example.com/reports:1.0
