# The Azure side of the benchmark's bindings, for OpenTofu.

terraform {
  required_providers {
    azurerm = { source = "registry.terraform.io/hashicorp/azurerm" }
  }
}

variable "simulator" { type = string }
variable "dns_group" { type = string }
variable "zones" { type = map(string) }

provider "azurerm" {
  features {}
  metadata_host                   = var.simulator
  use_cli                         = false
  use_msi                         = false
  resource_provider_registrations = "none"
}

resource "azurerm_user_assigned_identity" "app" {
  for_each            = var.zones
  name                = each.key
  location            = "westeurope"
  resource_group_name = "identities"
}

resource "azurerm_federated_identity_credential" "app" {
  for_each                  = var.zones
  name                      = "cluster"
  user_assigned_identity_id = azurerm_user_assigned_identity.app[each.key].id
  audience                  = ["api://AzureADTokenExchange"]
  issuer                    = "https://issuer.example.com/"
  subject                   = "system:serviceaccount:fleet:${each.key}"
}

resource "azurerm_role_assignment" "zone" {
  for_each             = var.zones
  scope                = each.value
  role_definition_name = "DNS Zone Contributor"
  principal_id         = azurerm_user_assigned_identity.app[each.key].principal_id
  principal_type       = "ServicePrincipal"
}

resource "azurerm_role_assignment" "group" {
  for_each             = var.zones
  scope                = var.dns_group
  role_definition_name = "Reader"
  principal_id         = azurerm_user_assigned_identity.app[each.key].principal_id
  principal_type       = "ServicePrincipal"
}
