apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityBinding
metadata:
  name: orders
  namespace: shop
spec:
  groups:
    - id: $(ORDERS_DB_USERS)
  cosmosRoles:
    - account: resourceGroups/shop/providers/Microsoft.DocumentDB/databaseAccounts/shop
      role: Cosmos DB Built-in Data Contributor
      database: orders
  keyVaultPolicies:
    - vault: resourceGroups/shop/providers/Microsoft.KeyVault/vaults/shop
      secrets: [get, list]
  appRoles:
    - api: $(BILLING_API)
      role: Invoices.Read
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
  namespace: shop
spec:
  selector:
    matchLabels: {app: orders}
  template:
    metadata:
      labels:
        app: orders
        azure.workload.identity/use: "true"
        azbind.dev/guard: "true"
    spec:
      serviceAccountName: orders
      containers:
        - name: orders
          image: registry.example.com/orders:1
          env:
            # The database role stands for the group, so it outlasts any one identity.
            - {name: PGUSER, value: orders-db-users}
