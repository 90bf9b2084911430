apiVersion: azbind.dev/v1alpha1
kind: WorkloadAccessTemplate
metadata:
  name: vault-reader
spec:
  description: Read the secrets of one of the team's vaults
  parameters:
    - name: vault
      description: A vault that uses Azure RBAC, in the team's resource group
      allowed: ["*"]
      default: kv-$(LABEL:team)
  roleAssignments:
    - role: Key Vault Secrets User
      scope: resourceGroups/$(LABEL:team)/providers/Microsoft.KeyVault/vaults/$(vault)
