terraform {
  required_providers {
    azurerm = { source = "registry.terraform.io/hashicorp/azurerm" }
  }
}

provider "azurerm" {
  features {}
}

variable "dns_group" {
  description = "The id of the resource group that holds the zone example.com"
  type        = string
}

variable "issuer" {
  description = "The issuer of the cluster's ServiceAccount tokens"
  type        = string
}
