apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
# The variables are the profile's, so no id is in Git.
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityPolicy
metadata:
  name: shop
spec:
  namespaces:
    names: [shop]
  groups: [$(ORDERS_DB_USERS)]
  cosmosRoles:
    - accounts: [resourceGroups/shop]
      roles: [Cosmos DB Built-in Data Reader, Cosmos DB Built-in Data Contributor]
      databases: [orders]
  keyVaultPolicies:
    - vaults: [resourceGroups/shop]
      secrets: [get, list]
  appRoles:
    - api: $(BILLING_API)
      roles: [Invoices.Read]
