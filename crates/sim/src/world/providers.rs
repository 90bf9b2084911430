//! Resource providers, and whether a subscription is registered to use them.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

/// The providers that a subscription lists.
pub const NAMESPACES: [&str; 10] = [
    "Microsoft.Authorization",
    "Microsoft.Compute",
    "Microsoft.ContainerRegistry",
    "Microsoft.DocumentDB",
    "Microsoft.KeyVault",
    "Microsoft.ManagedIdentity",
    "Microsoft.Network",
    "Microsoft.Resources",
    "Microsoft.ServiceBus",
    "Microsoft.Storage",
];

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub enum RegistrationState {
    #[default]
    Registered,
    Registering,
    NotRegistered,
    Unregistering,
    Unregistered,
}

impl RegistrationState {
    /// Azure registers region by region, and accepts resources before it has finished.
    pub fn accepts_resources(self) -> bool {
        matches!(self, Self::Registered | Self::Registering)
    }
}

/// By subscription and namespace, both in lower case. What is not listed is registered.
#[derive(Default)]
pub struct Registrations(HashMap<(String, String), RegistrationState>);

impl Registrations {
    pub fn get(&self, subscription: &str, namespace: &str) -> RegistrationState {
        let key = (subscription.to_lowercase(), namespace.to_lowercase());
        self.0.get(&key).copied().unwrap_or_default()
    }

    pub fn set(&mut self, subscription: &str, namespace: &str, state: RegistrationState) {
        let key = (subscription.to_lowercase(), namespace.to_lowercase());
        self.0.insert(key, state);
    }
}
