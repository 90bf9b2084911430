# For cloud-api-adaptor's chart, peerpods. It needs no AZURE_CLIENT_ID and no AZURE_CLIENT_SECRET.
provider: azure
providerConfigs:
  azure:
    AZURE_RESOURCE_GROUP: peer-pods
    AZURE_REGION: westeurope
    # The chart requires these three of every installation.
    AZURE_SUBSCRIPTION_ID: ""
    AZURE_SUBNET_ID: ""
    AZURE_IMAGE_ID: ""

daemonset:
  podLabels:
    azure.workload.identity/use: "true"
    azbind.dev/guard: "true"
resourceCtrl:
  podLabels:
    azure.workload.identity/use: "true"
    azbind.dev/guard: "true"
