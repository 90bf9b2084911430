# The same for every team: apply it in the team's namespace.
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityBinding
metadata:
  name: external-dns-private
spec:
  roleAssignments:
    - role: Private DNS Zone Contributor
      scope: resourceGroups/dns/providers/Microsoft.Network/privateDnsZones/$(NAMESPACE).example.internal
    - role: Reader
      scope: resourceGroups/dns
  configMap:
    name: external-dns-private-azure
    azureJson: {enabled: true}
