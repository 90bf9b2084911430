//! The objects that unit tests start from. Each takes a merge patch of its spec, in YAML.

use std::sync::Arc;

use azbind_api::v1alpha1::{
    AzureProfile, WorkloadAccessTemplate, WorkloadIdentityBinding, WorkloadIdentityPolicy,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use uuid::Uuid;

use crate::{
    arm::{AppId, CosmosAccountId, GroupId, RoleId, VaultId},
    azure_profile::Profile,
};

pub const SUBSCRIPTION: &str = "11111111-1111-4111-8111-111111111111";
pub const ISSUER: &str = "https://prod.example.com/";

pub const READER: RoleId = RoleId(Uuid::from_u128(0xacdd72a7_3385_48ef_bd42_f606fba81ae7));
pub const CONTRIBUTOR: RoleId = RoleId(Uuid::from_u128(0xb24988ac_6180_42a0_ab88_20f7382dd24c));
pub const OWNER: RoleId = RoleId(Uuid::from_u128(0x8e3af657_a8ff_443c_a75c_2fe8c4bcb635));
pub const ROLES: [(&str, RoleId); 3] = [
    ("Reader", READER),
    ("Contributor", CONTRIBUTOR),
    ("Owner", OWNER),
];

pub const GROUP: GroupId = GroupId(Uuid::from_u128(0x55555555_5555_4555_8555_555555555555));
pub const API: AppId = AppId(Uuid::from_u128(0x33333333_3333_4333_8333_333333333333));
pub const INVOICES_READ: RoleId = RoleId(Uuid::from_u128(0x44444444_4444_4444_8444_444444444444));
pub const COSMOS: &str = "resourceGroups/data/providers/Microsoft.DocumentDB/databaseAccounts/shop";
pub const VAULT: &str = "resourceGroups/data/providers/Microsoft.KeyVault/vaults/secrets";

pub fn cosmos_account() -> CosmosAccountId {
    format!("/subscriptions/{SUBSCRIPTION}/{COSMOS}")
        .parse()
        .unwrap()
}

pub fn vault() -> VaultId {
    format!("/subscriptions/{SUBSCRIPTION}/{VAULT}")
        .parse()
        .unwrap()
}

/// The binding `app` of the namespace `shop`, which asks for nothing but an identity.
pub fn binding(changes: &str) -> WorkloadIdentityBinding {
    let mut binding = WorkloadIdentityBinding::new("app", patched(&yaml::<Value>("{}"), changes));
    binding.metadata.namespace = Some("shop".into());
    binding.metadata.generation = Some(1);
    binding
}

/// The profile `default` of the cluster `prod`.
pub fn profile(changes: &str) -> Profile {
    let spec: Value = yaml(&format!(
        "{{clusterName: prod, subscriptionId: {SUBSCRIPTION}, resourceGroup: identities}}"
    ));
    let object = AzureProfile::new("default", patched(&spec, changes));
    Profile::new(&object, Some(ISSUER)).unwrap()
}

/// It lets `shop` have Reader and Contributor in the groups `dns` and `data`.
pub fn policy(changes: &str) -> WorkloadIdentityPolicy {
    let spec: Value = yaml(
        "{namespaces: {names: [shop]}, grants: [
            {roles: [Reader, Contributor], scopes: [resourceGroups/dns, resourceGroups/data]}]}",
    );
    WorkloadIdentityPolicy::new("shop", patched(&spec, changes))
}

pub fn template(name: &str, spec: &str) -> Arc<WorkloadAccessTemplate> {
    WorkloadAccessTemplate::new(name, yaml(&format!("{{{spec}}}"))).into()
}

/// The id of an identity in the group `shared`, as a spec would name it.
pub fn shared_identity(name: &str) -> String {
    let provider = "providers/Microsoft.ManagedIdentity/userAssignedIdentities";
    format!("resourceGroups/shared/{provider}/{name}")
}

pub fn yaml<T: DeserializeOwned>(text: &str) -> T {
    serde_saphyr::from_str(text).unwrap()
}

/// Maps are merged, `null` removes a key, and anything else replaces what was there.
pub fn patched<T: DeserializeOwned>(base: &impl Serialize, changes: &str) -> T {
    fn merge(base: &mut Value, changes: Value) {
        match (base, changes) {
            (Value::Object(base), Value::Object(changes)) => {
                for (key, value) in changes {
                    merge(base.entry(key).or_insert(Value::Null), value);
                }
                base.retain(|_, value| !value.is_null());
            }
            (base, other) => *base = other,
        }
    }
    let mut value = serde_json::to_value(base).unwrap();
    merge(&mut value, yaml(&format!("{{{changes}}}")));
    serde_json::from_value(value).unwrap()
}
