# In place of ../external-dns/binding.yaml. Flux refuses to substitute from a ConfigMap with the
# key azure.json, so this one holds only the ids.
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
    name: azure-ids
