# The platform team's side: a namespace, and what bindings in it may ask for.
apiVersion: v1
kind: Namespace
metadata:
  name: external-dns
---
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityPolicy
metadata:
  name: external-dns
spec:
  namespaces:
    names: [external-dns]
  grants:
    - roles: [DNS Zone Contributor]
      scopes: [resourceGroups/dns/providers/Microsoft.Network/dnszones/example.com]
    - roles: [Reader]
      scopes: [resourceGroups/dns]
