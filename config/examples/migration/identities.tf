# Twenty workloads as they are before docs/guides/migration.md.

locals {
  apps = toset([for number in range(1, 21) : format("app-%02d", number)])
}

resource "azurerm_user_assigned_identity" "app" {
  for_each            = local.apps
  name                = each.key
  location            = "westeurope"
  resource_group_name = "shop-identities"
  tags                = { managed-by = "opentofu" }
}

resource "azurerm_federated_identity_credential" "app" {
  for_each                  = local.apps
  name                      = "cluster"
  user_assigned_identity_id = azurerm_user_assigned_identity.app[each.key].id
  audience                  = ["api://AzureADTokenExchange"]
  issuer                    = var.issuer
  subject                   = "system:serviceaccount:shop:${each.key}"
}

resource "azurerm_role_assignment" "zone" {
  for_each             = local.apps
  scope                = "${var.dns_group}/providers/Microsoft.Network/dnszones/example.com"
  role_definition_name = "DNS Zone Contributor"
  principal_id         = azurerm_user_assigned_identity.app[each.key].principal_id
  principal_type       = "ServicePrincipal"
}

resource "azurerm_role_assignment" "group" {
  for_each             = local.apps
  scope                = var.dns_group
  role_definition_name = "Reader"
  principal_id         = azurerm_user_assigned_identity.app[each.key].principal_id
  principal_type       = "ServicePrincipal"
}
