apiVersion: v1
kind: Namespace
metadata:
  name: orders
---
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityPolicy
metadata:
  name: orders
  annotations:
    # Ahead of the chart's binding, should one Argo CD Application hold both.
    argocd.argoproj.io/sync-wave: "-3"
spec:
  namespaces:
    names: [orders]
  grants:
    - roles: [Key Vault Secrets User]
      scopes: [resourceGroups/$(NAMESPACE)]
