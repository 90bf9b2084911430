apiVersion: v1
kind: Namespace
metadata:
  name: cert-manager
---
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityPolicy
metadata:
  name: cert-manager
spec:
  namespaces:
    names: [cert-manager]
  grants:
    - roles: [DNS Zone Contributor]
      scopes: [resourceGroups/dns/providers/Microsoft.Network/dnszones/example.com]
---
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityBinding
metadata:
  name: cert-manager
  namespace: cert-manager
spec:
  serviceAccounts:
    # The chart creates it.
    - {name: cert-manager, mode: Annotate}
  roleAssignments:
    - role: DNS Zone Contributor
      scope: resourceGroups/dns/providers/Microsoft.Network/dnszones/example.com
  # The issuer takes its subscription from here.
  configMap:
    name: azure-ids
