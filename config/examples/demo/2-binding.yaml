apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityBinding
metadata:
  name: external-dns
  namespace: external-dns
spec:
  roleAssignments:
    - role: DNS Zone Contributor
      scope: resourceGroups/dns/providers/Microsoft.Network/dnszones/example.com
    - role: Reader
      scope: resourceGroups/dns
