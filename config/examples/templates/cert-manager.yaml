apiVersion: azbind.dev/v1alpha1
kind: WorkloadAccessTemplate
metadata:
  name: cert-manager
spec:
  description: Answer DNS-01 challenges in one public zone
  parameters:
    - name: zone
      description: A zone in the resource group dns
      allowed: ["$(LABEL:team).example.com", "*.$(LABEL:team).example.com"]
      default: $(LABEL:team).example.com
  roleAssignments:
    # No built-in role is limited to TXT records.
    - role: DNS Zone Contributor
      scope: resourceGroups/dns/providers/Microsoft.Network/dnszones/$(zone)
