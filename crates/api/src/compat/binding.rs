//! `WorkloadIdentityBinding`.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use super::binding_parts::{
    ConfigMapSpec, ExistingIdentity, GrantRecord, IdentitySpec, RoleAssignmentStatus,
};
pub use crate::v1alpha1::{
    AccountMode, AccountSpec, AzureJsonSpec, DeletionPolicy, OtherCredential, OutdatedWorkload,
    OutputState, OutputStatus, RestartPolicy, RestartRecord, RestartSpec, RoleAssignmentSpec,
    RoleState,
};
use crate::{
    conditions::{self, Condition},
    keys, schema, v1alpha1,
};

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "azbind.dev",
    version = "v1alpha1",
    kind = "WorkloadIdentityBinding",
    doc = "An Azure identity with its roles, and the ServiceAccounts that may use it.",
    namespaced,
    shortname = "wib",
    category = "azbind",
    status = "BindingStatus",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Client ID","type":"string","jsonPath":".status.clientId"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(with = "v1alpha1::BindingSpec")]
pub struct BindingSpec {
    #[serde(default = "v1alpha1::default_profile")]
    pub profile: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<IdentitySpec>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub service_accounts: Vec<AccountSpec>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub role_assignments: Vec<RoleAssignmentSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<ConfigMapSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<RestartSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,
    #[serde(default)]
    pub suspend: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(with = "v1alpha1::BindingStatus")]
pub struct BindingStatus {
    #[serde(default = "schema::unobserved")]
    pub observed_generation: i64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_handled_reconcile: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity_id: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub previous_client_ids: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub role_assignments: Vec<RoleAssignmentStatus>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub service_accounts: Vec<OutputStatus>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub config_maps: Vec<OutputStatus>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_credentials: Vec<OtherCredential>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inventory: Vec<IdentityRecord>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outdated_workloads: Vec<OutdatedWorkload>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(with = "v1alpha1::IdentityRecord")]
pub struct IdentityRecord {
    pub profile: String,
    pub id: String,
    #[serde(default, skip_serializing_if = "schema::is_false")]
    pub existing: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal_id: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_principal_ids: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accounts: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<GrantRecord>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tag_keys: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub complete_since: Option<MicroTime>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retiring_since: Option<MicroTime>,
}

impl Default for BindingSpec {
    fn default() -> Self {
        v1alpha1::BindingSpec::default().into()
    }
}

impl WorkloadIdentityBinding {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn is_deleting(&self) -> bool {
        self.current().is_deleting()
    }

    pub fn is_observed(&self) -> bool {
        self.current().is_observed()
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        conditions::find(&self.status.as_ref()?.conditions, kind)
    }

    pub fn holds(&self, kind: &str) -> bool {
        self.current().holds(kind)
    }

    pub fn accounts(&self) -> Cow<'_, [AccountSpec]> {
        self.current().accounts().into_owned().into()
    }

    pub fn annotates(&self, account: &str) -> bool {
        self.current().annotates(account)
    }

    pub fn restart_policy(&self) -> RestartPolicy {
        self.current().restart_policy()
    }

    pub fn deletion_policy(&self) -> DeletionPolicy {
        self.current().deletion_policy()
    }

    pub fn requested_reconcile(&self) -> Option<&str> {
        self.current().requested_reconcile()?;
        Some(self.metadata.annotations.as_ref()?.get(keys::RECONCILE)?)
    }

    pub fn inventory(&self) -> &[IdentityRecord] {
        self.status.as_ref().map_or(&[], |status| &status.inventory)
    }

    pub fn uses_profile(&self, profile: &str) -> bool {
        self.current().uses_profile(profile)
    }

    fn current(&self) -> v1alpha1::WorkloadIdentityBinding {
        self.clone().into()
    }
}

impl From<WorkloadIdentityBinding> for v1alpha1::WorkloadIdentityBinding {
    fn from(from: WorkloadIdentityBinding) -> Self {
        Self {
            metadata: from.metadata,
            spec: from.spec.into(),
            status: from.status.map(Into::into),
        }
    }
}

impl From<v1alpha1::WorkloadIdentityBinding> for WorkloadIdentityBinding {
    fn from(from: v1alpha1::WorkloadIdentityBinding) -> Self {
        Self {
            metadata: from.metadata,
            spec: from.spec.into(),
            status: from.status.map(Into::into),
        }
    }
}

impl From<BindingSpec> for v1alpha1::BindingSpec {
    fn from(from: BindingSpec) -> Self {
        Self {
            profile: from.profile,
            identity: from.identity.map(Into::into),
            service_accounts: from.service_accounts,
            role_assignments: from.role_assignments,
            config_map: from.config_map.map(Into::into),
            restart: from.restart,
            deletion_policy: from.deletion_policy,
            suspend: from.suspend,
            ..Self::default()
        }
    }
}

impl From<v1alpha1::BindingSpec> for BindingSpec {
    fn from(from: v1alpha1::BindingSpec) -> Self {
        Self {
            profile: from.profile,
            identity: from.identity.map(Into::into),
            service_accounts: from.service_accounts,
            role_assignments: from.role_assignments,
            config_map: from.config_map.map(Into::into),
            restart: from.restart,
            deletion_policy: from.deletion_policy,
            suspend: from.suspend,
        }
    }
}

impl From<BindingStatus> for v1alpha1::BindingStatus {
    fn from(from: BindingStatus) -> Self {
        Self {
            observed_generation: from.observed_generation,
            conditions: from.conditions,
            last_handled_reconcile: from.last_handled_reconcile,
            client_id: from.client_id,
            principal_id: from.principal_id,
            tenant_id: from.tenant_id,
            identity_id: from.identity_id,
            previous_client_ids: from.previous_client_ids,
            role_assignments: convert(from.role_assignments),
            service_accounts: from.service_accounts,
            config_maps: from.config_maps,
            other_credentials: from.other_credentials,
            inventory: convert(from.inventory),
            outdated_workloads: from.outdated_workloads,
            ..Self::default()
        }
    }
}

impl From<v1alpha1::BindingStatus> for BindingStatus {
    fn from(from: v1alpha1::BindingStatus) -> Self {
        Self {
            observed_generation: from.observed_generation,
            conditions: from.conditions,
            last_handled_reconcile: from.last_handled_reconcile,
            client_id: from.client_id,
            principal_id: from.principal_id,
            tenant_id: from.tenant_id,
            identity_id: from.identity_id,
            previous_client_ids: from.previous_client_ids,
            role_assignments: convert(from.role_assignments),
            service_accounts: from.service_accounts,
            config_maps: from.config_maps,
            other_credentials: from.other_credentials,
            inventory: convert(from.inventory),
            outdated_workloads: from.outdated_workloads,
        }
    }
}

impl From<IdentityRecord> for v1alpha1::IdentityRecord {
    fn from(from: IdentityRecord) -> Self {
        Self {
            profile: from.profile,
            id: from.id,
            existing: from.existing,
            client_id: from.client_id,
            principal_id: from.principal_id,
            former_principal_ids: from.former_principal_ids,
            accounts: from.accounts,
            grants: convert(from.grants),
            tag_keys: from.tag_keys,
            complete_since: from.complete_since,
            retiring_since: from.retiring_since,
            ..Self::default()
        }
    }
}

impl From<v1alpha1::IdentityRecord> for IdentityRecord {
    fn from(from: v1alpha1::IdentityRecord) -> Self {
        Self {
            profile: from.profile,
            id: from.id,
            existing: from.existing,
            client_id: from.client_id,
            principal_id: from.principal_id,
            former_principal_ids: from.former_principal_ids,
            accounts: from.accounts,
            grants: convert(from.grants),
            tag_keys: from.tag_keys,
            complete_since: from.complete_since,
            retiring_since: from.retiring_since,
        }
    }
}

fn convert<T, U: From<T>>(items: Vec<T>) -> Vec<U> {
    items.into_iter().map(Into::into).collect()
}
