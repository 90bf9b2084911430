image: registry.example.com/orders:1.0
podLabels: {}

roleAssignments:
  - role: Key Vault Secrets User
    scope: resourceGroups/orders/providers/Microsoft.KeyVault/vaults/orders

migration:
  # pre-install works only if the binding was applied before the chart.
  hook: post-install,pre-upgrade
