apiVersion: azbind.dev/v1alpha1
kind: WorkloadAccessTemplate
metadata:
  name: preview
spec:
  description: What a preview environment needs
  roleAssignments:
    - role: Storage Blob Data Contributor
      scope: resourceGroups/previews/providers/Microsoft.Storage/storageAccounts/previews
---
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityPolicy
metadata:
  name: previews
spec:
  namespaces:
    selector:
      matchExpressions:
        - {key: preview-slot, operator: Exists}
  templates: [preview]
  existingIdentities:
    - resourceGroups/previews/providers/Microsoft.ManagedIdentity/userAssignedIdentities/preview-$(LABEL:preview-slot)
  maxBindingsPerNamespace: 1
