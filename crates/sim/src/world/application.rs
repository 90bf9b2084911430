//! Who can sign in to a tenant.

use serde::Serialize;

use super::scope::new_guid;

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
