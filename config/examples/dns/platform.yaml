# Each namespace labelled dns: delegated may manage the zones that bear its name.
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityPolicy
metadata:
  name: team-zones
spec:
  namespaces:
    selector:
      matchLabels: {dns: delegated}
  grants:
    - roles: [DNS Zone Contributor]
      scopes: ["resourceGroups/dns/providers/Microsoft.Network/dnszones/$(NAMESPACE).example.com"]
    - roles: [Private DNS Zone Contributor]
      scopes: ["resourceGroups/dns/providers/Microsoft.Network/privateDnsZones/$(NAMESPACE).example.internal"]
    # external-dns finds its zones by listing the group.
    - roles: [Reader]
      scopes: [resourceGroups/dns]
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    dns: delegated
