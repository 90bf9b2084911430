# For the chart external-dns/external-dns.
fullnameOverride: external-dns-private
provider:
  name: azure-private-dns
domainFilters: [shop.example.internal]
txtOwnerId: shop
policy: upsert-only
namespaced: true
# For other types of Service it watches Nodes, which a namespaced release may not read, and exits.
extraArgs: [--service-type-filter=LoadBalancer]

# azbind creates the account, with its client id already on it.
serviceAccount:
  create: false
  name: external-dns-private
podLabels:
  azure.workload.identity/use: "true"
  azbind.dev/guard: "true"

extraVolumes:
  - name: azure
    configMap:
      name: external-dns-private-azure
      items: [{key: azure.json, path: azure.json}]
extraVolumeMounts:
  - name: azure
    mountPath: /etc/kubernetes
    readOnly: true
