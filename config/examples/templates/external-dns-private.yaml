apiVersion: azbind.dev/v1alpha1
kind: WorkloadAccessTemplate
metadata:
  name: external-dns-private
spec:
  description: Manage the records of one private zone
  parameters:
    - name: zone
      description: A zone in the resource group dns
      allowed: ["$(LABEL:team).example.internal", "*.$(LABEL:team).example.internal"]
      default: $(LABEL:team).example.internal
  roleAssignments:
    - role: Private DNS Zone Contributor
      scope: resourceGroups/dns/providers/Microsoft.Network/privateDnsZones/$(zone)
    # external-dns finds its zones by listing the group.
    - role: Reader
      scope: resourceGroups/dns
