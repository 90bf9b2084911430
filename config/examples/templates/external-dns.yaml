apiVersion: azbind.dev/v1alpha1
kind: WorkloadAccessTemplate
metadata:
  name: external-dns
spec:
  description: Manage the records of one public zone
  parameters:
    - name: zone
      description: A zone in the resource group dns
      allowed: ["$(LABEL:team).example.com", "*.$(LABEL:team).example.com"]
      default: $(LABEL:team).example.com
  roleAssignments:
    - role: DNS Zone Contributor
      scope: resourceGroups/dns/providers/Microsoft.Network/dnszones/$(zone)
    # external-dns finds its zones by listing the group.
    - role: Reader
      scope: resourceGroups/dns
