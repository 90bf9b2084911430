apiVersion: azbind.dev/v1alpha1
kind: WorkloadAccessTemplate
metadata:
  name: blob-container
spec:
  description: Read and write the blobs of one container
  parameters:
    - name: account
      description: A storage account in the team's resource group
      allowed: ["*"]
    - name: container
      description: One of its containers
      allowed: ["*"]
  roleAssignments:
    - role: Storage Blob Data Contributor
      scope: resourceGroups/$(LABEL:team)/providers/Microsoft.Storage/storageAccounts/$(account)/blobServices/default/containers/$(container)
