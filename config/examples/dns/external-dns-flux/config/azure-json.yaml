# What ../../external-dns/values.yaml mounts. It names no client id, so it outlives an identity.
apiVersion: v1
kind: ConfigMap
metadata:
  name: external-dns-azure
data:
  azure.json: |
    {
      "tenantId": "${AZURE_TENANT_ID}",
      "subscriptionId": "${AZURE_SUBSCRIPTION_ID}",
      "resourceGroup": "dns",
      "useWorkloadIdentityExtension": true
    }
