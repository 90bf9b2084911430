apiVersion: azbind.dev/v1alpha1
kind: AzureProfile
metadata:
  name: default
spec:
  clusterName: prod
  subscriptionId: 00000000-0000-0000-0000-000000000000
  resourceGroup: identities
