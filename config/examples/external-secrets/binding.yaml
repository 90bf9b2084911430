apiVersion: v1
kind: Namespace
metadata:
  name: billing
---
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityPolicy
metadata:
  name: billing
spec:
  namespaces:
    names: [billing]
  grants:
    - roles: [Key Vault Secrets User]
      scopes: [resourceGroups/$(NAMESPACE)]
---
# It creates the account "vault", which no pod uses.
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityBinding
metadata:
  name: vault
  namespace: billing
spec:
  roleAssignments:
    - role: Key Vault Secrets User
      scope: resourceGroups/billing/providers/Microsoft.KeyVault/vaults/billing
