//! `WorkloadIdentityBinding`: what a workload asks for.

use std::{borrow::Cow, collections::BTreeMap};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    binding_status::{BindingStatus, IdentityRecord},
    grants::{AppRoleSpec, CosmosRoleSpec, GrantLists, GroupSpec, KeyVaultPolicySpec},
    outputs::{ConfigMapSpec, PublishToSpec},
    template::AccessSpec,
};
use crate::{
    conditions::{self, Condition},
    keys,
    reconciled::Reconciled,
    schema,
};

/// An Azure identity with its roles, and the ServiceAccounts that may use it.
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
#[schemars(extend("default" = {}))]
pub struct BindingSpec {
    /// The AzureProfile that says where the identity lives.
    #[serde(default = "super::profile::default_name")]
    #[schemars(transform = schema::object_name)]
    pub profile: String,

    /// The identity. When omitted, azbind creates one with a derived name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<IdentitySpec>,

    /// The accounts that may use the identity. When omitted, one that is named like the binding.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 20), extend("x-kubernetes-validations" = [{
        "rule": "self.all(a, self.exists_one(b, a.name == b.name && \
                 (has(a.__namespace__) ? a.__namespace__ : '') == (has(b.__namespace__) ? b.__namespace__ : '')))",
        "message": "lists the same account twice",
    }]))]
    pub service_accounts: Vec<AccountSpec>,

    /// Access by WorkloadAccessTemplate. Its grants are added to those below.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20))]
    pub access: Vec<AccessSpec>,

    /// The roles of the identity. A role that leaves this list is revoked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub role_assignments: Vec<RoleAssignmentSpec>,

    /// The Entra security groups that the identity is a member of. They need Graph in the profile.
    /// A token that has been issued keeps a group for up to 24 hours after it leaves this list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 40))]
    pub groups: Vec<GroupSpec>,

    /// The identity's data-plane roles in Cosmos DB for NoSQL.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 40))]
    pub cosmos_roles: Vec<CosmosRoleSpec>,

    /// The identity's permissions in vaults that do not use Azure RBAC.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 15))]
    pub key_vault_policies: Vec<KeyVaultPolicySpec>,

    /// The identity's roles in APIs that Entra protects. They need Graph in the profile.
    /// A token that has been issued keeps a role for up to 24 hours after it leaves this list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 40))]
    pub app_roles: Vec<AppRoleSpec>,

    /// Also publish the identity's ids in a ConfigMap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<ConfigMapSpec>,

    /// Objects of the namespace that need the client id written into their spec. azbind waits
    /// for each, and changes only the fields for the id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20), extend("x-kubernetes-validations" = [{
        "rule": "self.all(a, self.exists_one(b, a.kind == b.kind && a.name == b.name))",
        "message": "lists the same object twice",
    }]))]
    pub publish_to: Vec<PublishToSpec>,

    /// What happens to pods that do not carry the published identity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<RestartSpec>,

    /// What happens in Azure when the binding is deleted or its identity is replaced:
    /// Delete (when omitted), RetainIdentity or Orphan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,

    /// Change nothing until this is cleared.
    #[serde(default)]
    pub suspend: bool,
}

impl BindingSpec {
    /// Those that it lists itself, and not those of its templates.
    pub fn grants(&self) -> GrantLists<'_> {
        GrantLists {
            role_assignments: &self.role_assignments,
            groups: &self.groups,
            cosmos_roles: &self.cosmos_roles,
            key_vault_policies: &self.key_vault_policies,
            app_roles: &self.app_roles,
        }
    }

    pub fn uses_template(&self, name: &str) -> bool {
        self.access.iter().any(|access| access.template == name)
    }
}

impl Default for BindingSpec {
    fn default() -> Self {
        Self {
            profile: super::profile::default_name(),
            identity: None,
            service_accounts: Vec::new(),
            access: Vec::new(),
            role_assignments: Vec::new(),
            groups: Vec::new(),
            cosmos_roles: Vec::new(),
            key_vault_policies: Vec::new(),
            app_roles: Vec::new(),
            config_map: None,
            publish_to: Vec::new(),
            restart: None,
            deletion_policy: None,
            suspend: false,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.existing) || !(has(self.name) || has(self.tags))",
    "message": "existing excludes name and tags: azbind never changes somebody else's identity",
}]))]
pub struct IdentitySpec {
    /// The stem of the identity's name, to which a hash of the owner is appended.
    /// Changing it replaces the identity.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::identity_stem)]
    pub name: Option<String>,

    /// Extra Azure tags. The profile's tags win over these. A value may use $(NAMESPACE) and
    /// $(LABEL:key).
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(transform = schema::tags)]
    pub tags: BTreeMap<String, String>,

    /// Use an identity that exists already. Unless it is adopted, azbind never changes or
    /// deletes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub existing: Option<ExistingIdentity>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExistingIdentity {
    /// The identity's ARM id. It is waited for if it does not exist yet.
    #[schemars(transform = schema::identity_id)]
    pub id: String,

    /// Take over the identity in place, with the credentials of the binding's accounts and the
    /// grants that it lists. They are then treated as azbind's own, deletionPolicy included.
    /// Clearing this hands them back. It needs adoptableIdentities in a policy.
    #[serde(default, skip_serializing_if = "schema::is_false")]
    pub adopt: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccountSpec {
    /// The ServiceAccount's name.
    #[schemars(transform = schema::object_name)]
    pub name: String,

    /// The binding's namespace when omitted. Another one needs FederateOnly, and a policy
    /// that allows the account.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::namespace_name)]
    pub namespace: Option<String>,

    /// Manage annotates the account and creates it if it is absent. Annotate waits for it.
    /// FederateOnly trusts it and leaves it alone.
    #[serde(default)]
    pub mode: AccountMode,

    /// Replace a different client id that somebody else put on the account.
    #[serde(default)]
    pub take_over: bool,

    /// The lifetime of the token that the webhook projects. When omitted, the webhook's default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 3600, max = 86400))]
    pub token_expiration_seconds: Option<i32>,

    /// Leave out the tenant-id annotation.
    #[serde(default)]
    pub omit_tenant_id: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AccountMode {
    #[default]
    Manage,
    Annotate,
    FederateOnly,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RoleAssignmentSpec {
    /// A built-in or custom role: its name, GUID or full definition id.
    #[schemars(transform = schema::role)]
    pub role: String,

    /// A full ARM id, or resourceGroups/... within the profile's subscription.
    /// May use $(NAMESPACE), $(LABEL:key) and the profile's variables.
    #[schemars(transform = schema::scope)]
    pub scope: String,

    /// An Azure ABAC condition that narrows the role.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 8192))]
    pub condition: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RestartSpec {
    /// Rolling (when omitted) rolls the workload, Evict evicts one pod at a time,
    /// and Never only reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<RestartPolicy>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RestartPolicy {
    #[default]
    Rolling,
    Evict,
    Never,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Delete,
    RetainIdentity,
    Orphan,
}

impl WorkloadIdentityBinding {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether status describes the present spec.
    pub fn is_observed(&self) -> bool {
        Reconciled::is_observed(self)
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        conditions::find(&self.status.as_ref()?.conditions, kind)
    }

    /// Whether the condition is true, of this spec or of an earlier one.
    pub fn holds(&self, kind: &str) -> bool {
        (self.status.as_ref()).is_some_and(|status| conditions::is_true(&status.conditions, kind))
    }

    /// The listed accounts, or the one that is implied.
    pub fn accounts(&self) -> Cow<'_, [AccountSpec]> {
        if self.spec.service_accounts.is_empty() {
            let implied = AccountSpec {
                name: self.name().into(),
                ..AccountSpec::default()
            };
            vec![implied].into()
        } else {
            self.spec.service_accounts.as_slice().into()
        }
    }

    /// Whether the binding wants its client id on this account of its own namespace.
    pub fn annotates(&self, account: &str) -> bool {
        self.accounts()
            .iter()
            .any(|spec| spec.name == account && spec.mode != AccountMode::FederateOnly)
    }

    pub fn restart_policy(&self) -> RestartPolicy {
        self.spec
            .restart
            .as_ref()
            .and_then(|restart| restart.policy)
            .unwrap_or_default()
    }

    pub fn deletion_policy(&self) -> DeletionPolicy {
        self.spec.deletion_policy.unwrap_or_default()
    }

    /// The value of the reconcile annotation, until status acknowledges it.
    pub fn requested_reconcile(&self) -> Option<&str> {
        let requested = self.metadata.annotations.as_ref()?.get(keys::RECONCILE)?;
        let handled = self
            .status
            .as_ref()
            .and_then(|s| s.last_handled_reconcile.as_ref());
        (handled != Some(requested)).then_some(requested)
    }

    /// Whether the binding works, and nobody is waiting for anything.
    pub fn is_settled(&self) -> bool {
        !self.is_deleting()
            && self.requested_reconcile().is_none()
            && self.is_observed()
            && self.holds(conditions::kind::READY)
    }

    /// The quarantine that status says has cut its access off.
    pub fn quarantine(&self) -> Option<&str> {
        let name = self.status.as_ref()?.quarantine.as_deref();
        name.filter(|name| !name.is_empty())
    }

    /// The identities that status says the binding has written to.
    pub fn inventory(&self) -> &[IdentityRecord] {
        self.status.as_ref().map_or(&[], |status| &status.inventory)
    }

    /// Whether the binding uses the template, or has a grant that only the template allows.
    pub fn rests_on_template(&self, name: &str) -> bool {
        let mut recorded = self.status.iter().flat_map(|status| {
            let roles = status.role_assignments.iter().map(|role| &role.template);
            roles.chain(status.grants.iter().map(|grant| &grant.template))
        });
        self.spec.uses_template(name) || recorded.any(|other| other.as_deref() == Some(name))
    }

    /// Whether the binding needs this profile, now or to retire an identity.
    pub fn uses_profile(&self, profile: &str) -> bool {
        let published = self.status.as_ref().and_then(|s| s.client_id.as_ref());
        let is_orphaned = |record: &IdentityRecord| {
            self.deletion_policy() == DeletionPolicy::Orphan
                && record.retiring_since.is_none()
                && record.client_id.as_ref() != published
        };
        self.spec.profile == profile
            || (self.inventory().iter()).any(|r| r.profile == profile && !is_orphaned(r))
    }
}
