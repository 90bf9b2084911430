# The same for every team: apply it in the team's namespace.
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityBinding
metadata:
  name: external-dns
spec:
  roleAssignments:
    - role: DNS Zone Contributor
      scope: resourceGroups/dns/providers/Microsoft.Network/dnszones/$(NAMESPACE).example.com
    - role: Reader
      scope: resourceGroups/dns
  configMap:
    name: external-dns-azure
    azureJson: {enabled: true}
