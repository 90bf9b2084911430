# The same in every preview namespace.
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityBinding
metadata:
  name: app
spec:
  identity:
    existing:
      id: resourceGroups/previews/providers/Microsoft.ManagedIdentity/userAssignedIdentities/preview-$(LABEL:preview-slot)
  access:
    - template: preview
