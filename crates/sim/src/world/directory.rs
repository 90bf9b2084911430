//! Tenants, and who can sign in to them.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Assignment, Moment, Placement, Render, Scope, World, new_guid, roles};

/// A service principal or managed identity, as the token endpoint knows it.
#[derive(Clone)]
pub struct Application {
    pub tenant_id: String,
    pub client_id: String,
    pub principal_id: String,
    pub secrets: Vec<String>,
    /// The key of the managed identity that this stands for.
    pub identity: Option<String>,
}

pub struct Principal {
    pub tenant_id: String,
}

impl Render for Principal {
    fn render(&self) -> Value {
        json!({"tenantId": self.tenant_id})
    }
}

/// What a test needs to act as a service principal.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SignIn {
    pub tenant_id: String,
    pub client_id: String,
    pub client_secret: String,
    pub principal_id: String,
}

impl Application {
    pub fn add_secret(&mut self) -> SignIn {
        let client_secret = format!("sim~{}", new_guid());
        self.secrets.push(client_secret.clone());
        SignIn {
            tenant_id: self.tenant_id.clone(),
            client_id: self.client_id.clone(),
            client_secret,
            principal_id: self.principal_id.clone(),
        }
    }
}

impl World {
    /// Adds a tenant with its root management group, and returns an Owner of that group.
    pub fn add_tenant(&mut self, tenant: &str) -> SignIn {
        self.management_groups.insert(
            tenant.into(),
            Placement {
                tenant: tenant.into(),
                parent: None,
            },
        );
        let owner = self
            .add_application(tenant, None, Moment::ORIGIN)
            .add_secret();
        let root = Scope::from_segments(&[
            "providers",
            "Microsoft.Management",
            "managementGroups",
            tenant,
        ]);
        let now = Timestamp::now();
        let assignment = Assignment {
            guid: new_guid(),
            tenant_id: tenant.into(),
            scope: root.unwrap_or_default(),
            role: roles::OWNER.into(),
            principal_id: owner.principal_id.clone(),
            principal_type: "ServicePrincipal".into(),
            description: None,
            condition: None,
            delegated_identity: None,
            created: (now, owner.principal_id.clone()),
            updated: (now, owner.principal_id.clone()),
        };
        self.put_assignment(assignment, Moment::ORIGIN);
        owner
    }

    /// The node's identity with this client id, principal id or key, or else its default one.
    pub fn node_identity(&self, wanted: Option<&str>) -> Option<&Application> {
        self.node_identities
            .iter()
            .filter_map(|client_id| self.applications.get(client_id))
            .find(|application| {
                wanted.is_none_or(|id| {
                    application.client_id == id
                        || application.principal_id == id
                        || application.identity.as_deref() == Some(id)
                })
            })
    }

    pub fn add_subscription(&mut self, id: &str, tenant: &str, management_group: &str) {
        let placement = Placement {
            tenant: tenant.into(),
            parent: Some(management_group.into()),
        };
        self.subscriptions.insert(id.into(), placement);
    }

    pub fn add_application(
        &mut self,
        tenant: &str,
        identity: Option<String>,
        moment: Moment,
    ) -> &mut Application {
        let application = Application {
            tenant_id: tenant.into(),
            client_id: new_guid(),
            principal_id: new_guid(),
            secrets: Vec::new(),
            identity,
        };
        *self.tenants.entry(tenant.into()).or_default() += 1;
        self.principals.put(
            &application.principal_id,
            Principal {
                tenant_id: tenant.into(),
            },
            moment,
        );
        self.applications
            .entry(application.client_id.clone())
            .or_insert(application)
    }
}
