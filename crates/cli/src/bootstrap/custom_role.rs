//! The custom roles for Cosmos DB and for vaults. Every built-in role that would do allows far more,
//! such as listing an account's keys.

use azbind_core::arm::{RoleId, SubscriptionId};
use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Purpose {
    Cosmos,
    Vaults,
}

/// There is one for each subscription, which all clusters share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CustomRole {
    pub purpose: Purpose,
    pub subscription: SubscriptionId,
}

impl CustomRole {
    pub fn id(self) -> RoleId {
        let name = match self.purpose {
            Purpose::Cosmos => "azbind-cosmos",
            Purpose::Vaults => "azbind-vaults",
        };
        RoleId(Uuid::new_v5(&self.subscription.0, name.as_bytes()))
    }

    /// A role's name must be unique in the tenant.
    pub fn name(self) -> String {
        let title = match self.purpose {
            Purpose::Cosmos => "Cosmos DB Role Assigner",
            Purpose::Vaults => "Key Vault Access Policy Writer",
        };
        format!("azbind {title} {}", self.subscription)
    }

    pub fn actions(self) -> &'static [&'static str] {
        match self.purpose {
            Purpose::Cosmos => &[
                "Microsoft.DocumentDB/databaseAccounts/sqlRoleDefinitions/read",
                "Microsoft.DocumentDB/databaseAccounts/sqlRoleAssignments/read",
                "Microsoft.DocumentDB/databaseAccounts/sqlRoleAssignments/write",
                "Microsoft.DocumentDB/databaseAccounts/sqlRoleAssignments/delete",
                "Microsoft.DocumentDB/databaseAccounts/sqlRoleAssignments/operationResults/read",
                "Microsoft.DocumentDB/locations/operationsStatus/read",
            ],
            Purpose::Vaults => &[
                "Microsoft.KeyVault/vaults/read",
                "Microsoft.KeyVault/vaults/accessPolicies/write",
            ],
        }
    }
}
