//! A simulator of Entra ID and Azure Resource Manager.
