apiVersion: v1
kind: Namespace
metadata:
  name: orders
---
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityPolicy
metadata:
  name: orders
spec:
  namespaces:
    names: [orders]
  grants:
    - roles: [Key Vault Secrets User]
      scopes: [resourceGroups/$(NAMESPACE)]
