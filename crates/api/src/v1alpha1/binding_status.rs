//! The status of a `WorkloadIdentityBinding`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::outputs::PublishToKind;
use crate::{conditions::Condition, schema};

/// What azbind last saw and did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// An operator that does not know quarantines drops the field. It writes status before it grants
// anything, so this stops it.
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(oldSelf.quarantine) || oldSelf.quarantine == '' || has(self.quarantine) || \
             self.observedGeneration == -1",
    "message": "the binding is quarantined, and this operator is too old to know what that means",
}]))]
pub struct BindingStatus {
    /// The generation that this status describes, or -1 before the first look.
    #[serde(default = "schema::unobserved")]
    pub observed_generation: i64,

    /// Ready sums up Authorized, IdentityReady, FederationReady, RolesAssigned and
    /// ServiceAccountReady. Synced and WorkloadsCurrent stand apart.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = schema::conditions)]
    pub conditions: Vec<Condition>,

    /// The last value of the azbind.dev/reconcile annotation that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_handled_reconcile: Option<String>,

    /// The WorkloadIdentityQuarantine that has cut the binding's access off, until that comes back.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub quarantine: Option<String>,

    /// The client id of the published identity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,

    /// The principal (object) id of the published identity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal_id: Option<String>,

    /// The tenant of the published identity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant_id: Option<String>,

    /// The ARM id of the published identity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity_id: Option<String>,

    /// Client ids that were published before, oldest first. The guard refuses pods that carry one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10), inner(length(max = 64)))]
    pub previous_client_ids: Vec<String>,

    /// One entry for each role assignment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub role_assignments: Vec<RoleAssignmentStatus>,

    /// The groups, Cosmos DB roles, vault permissions and app roles.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<GrantStatus>,

    /// What the identity holds that no binding asks for, and its credentials that trust somebody
    /// else. azbind never removes these, and they do not affect Ready. At most 50 are listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unmanaged_grants: Vec<UnmanagedGrant>,

    /// How many more there are than unmanagedGrants lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_unmanaged_grants: Option<i32>,

    /// When the published identity last gained a group or an app role. An older pod may hold a
    /// token without it, so the restart policy applies to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claims_changed_at: Option<Time>,

    /// One entry for each account that the binding annotates.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub service_accounts: Vec<OutputStatus>,

    /// The binding's ConfigMap, and a renamed one until it is removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub config_maps: Vec<OutputStatus>,

    /// One entry for each object in spec.publishTo, and a dropped one until it is released.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub publish_to: Vec<PublishToStatus>,

    /// Credentials that this binding holds for the issuers of other clusters with the same name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_credentials: Vec<OtherCredential>,

    /// Where azbind has written in Azure. These are hints for clean-up: nothing is deleted
    /// unless the marks in Azure confirm them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inventory: Vec<IdentityRecord>,

    /// Workloads with pods that do not carry the published identity.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outdated_workloads: Vec<OutdatedWorkload>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RoleAssignmentStatus {
    /// The role as the spec names it, or its GUID once it has left the spec.
    pub role: String,

    /// The full scope.
    pub scope: String,

    /// External means that somebody else's assignment satisfies it. Dropped means that it has
    /// left the spec, but is still in Azure.
    pub state: RoleState,

    /// The ARM id of the assignment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,

    /// The WorkloadIdentityPolicy that allows it. Of several, the first by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_by: Option<String>,

    /// The WorkloadAccessTemplate that it came from, or that alone allows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,

    /// When it was created, where Azure says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,

    /// Why it is in this state, where that needs saying.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GrantStatus {
    /// Group, CosmosRole, KeyVaultPolicy or AppRole.
    pub kind: String,

    /// The group's id, the Cosmos DB scope, the vault's id or the API's application id.
    pub target: String,

    /// The role as the spec names it, or a vault's permissions. Those in different states have
    /// an entry each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,

    /// As in roleAssignments.
    pub state: RoleState,

    /// How azbind tells the grant from others, or each of a vault's permissions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<String>,

    /// The WorkloadIdentityPolicy that allows it. Of several, the first by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_by: Option<String>,

    /// The WorkloadAccessTemplate that it came from, or that alone allows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,

    /// When it was created, where Azure says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,

    /// Why it is in this state, where that needs saying.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct UnmanagedGrant {
    /// ArmRole, Group, CosmosRole, KeyVaultPolicy, AppRole or FederatedCredential.
    pub kind: String,

    /// As in grants. For a role its scope, and for a credential the subject and its issuer.
    pub target: String,

    /// The role's GUID, or the vault permission.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,

    /// The ARM id of an assignment or a credential, or how azbind tells another grant from others.
    pub id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RoleState {
    Pending,
    Assigned,
    External,
    Denied,
    Conflict,
    Failed,
    Dropped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PublishToStatus {
    /// The object's kind.
    pub kind: PublishToKind,

    #[serde(flatten)]
    pub output: OutputStatus,
}

/// An object in the binding's namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OutputStatus {
    /// The object's name.
    pub name: String,

    /// Published means that the object shows status.clientId.
    pub state: OutputState,

    /// Except for an account, a digest of the published data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,

    /// Except for an account, when the published data last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed_at: Option<MicroTime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OutputState {
    Pending,
    Published,
    Missing,
    Conflict,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OtherCredential {
    /// The federated credential's name.
    pub name: String,

    /// List this in the profile's retiredIssuers once its cluster is gone.
    pub issuer: String,

    /// The account that it trusts.
    pub subject: String,
}

/// An identity that the binding uses, is building or is retiring.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IdentityRecord {
    /// The AzureProfile through which it is reached.
    pub profile: String,

    /// The identity's ARM id.
    pub id: String,

    /// It was named in identity.existing, so it is never deleted unless it is adopted.
    #[serde(default, skip_serializing_if = "schema::is_false")]
    pub existing: bool,

    /// It may bear the marks of an adoption.
    #[serde(default, skip_serializing_if = "schema::is_false")]
    pub adopted: bool,

    /// When azbind was sure that nobody else had adopted it at the same time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adopted_at: Option<MicroTime>,

    /// Its client id, once it has been seen in Azure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,

    /// Its principal id, once it has been seen in Azure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal_id: Option<String>,

    /// Principals that it had before it was deleted in Azure, until their roles are removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_principal_ids: Vec<String>,

    /// The accounts that it may trust, as namespace/name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accounts: Vec<String>,

    /// The roles that it may hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<GrantRecord>,

    /// The other grants that it may hold, as its tags record them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ledger: Vec<LedgerRecord>,

    /// It has gained a group or an app role, and pods are yet to be restarted for that.
    #[serde(default, skip_serializing_if = "schema::is_false")]
    pub has_new_claims: bool,

    /// The keys of the extra tags that azbind put on it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tag_keys: Vec<String>,

    /// When its last credential or role fell into place. The propagation delay counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub complete_since: Option<MicroTime>,

    /// When another identity replaced it. retireAfter counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retiring_since: Option<MicroTime>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GrantRecord {
    /// The full scope.
    pub scope: String,

    /// The role's GUID.
    pub role_id: String,

    /// The assignment's own GUID, if it was adopted under one that azbind did not derive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,

    /// The assignment has been seen in Azure, and not only attempted.
    #[serde(default, skip_serializing_if = "schema::is_false")]
    pub confirmed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LedgerRecord {
    /// The tag's key, and after a slash the item of its value.
    pub entry: String,

    /// The grant has been seen in Azure, and not only attempted.
    #[serde(default, skip_serializing_if = "schema::is_false")]
    pub confirmed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OutdatedWorkload {
    /// The workload's kind, or Pod for a pod without an owner.
    pub kind: String,

    /// The workload's name.
    pub name: String,

    /// How many of its pods are out of date.
    pub pods: i32,

    /// In one word, what azbind is doing about it, or why it does nothing.
    pub reason: String,

    /// The cause and the remedy.
    pub message: String,

    /// The restart that azbind has begun, until it is complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<RestartRecord>,
}

/// Written before each step, so that a new operator process neither loses nor repeats one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RestartRecord {
    /// A digest of what the pods are to pick up. Attempts count anew when it changes.
    pub target: String,

    /// Rollouts so far, or evictions since one last helped.
    pub attempts: i32,

    /// How many pods the workload had at the last step.
    pub replicas: i32,

    /// The fewest out-of-date pods that it has had since the restart began.
    pub remaining: i32,

    /// When the last step was taken, or the last pod was replaced.
    pub progressed_at: MicroTime,
}

impl BindingStatus {
    /// Those that `unmanaged_grants` lists, and the rest.
    pub fn unmanaged_count(&self) -> usize {
        let more = self.more_unmanaged_grants.unwrap_or_default();
        self.unmanaged_grants.len() + usize::try_from(more).unwrap_or_default()
    }
}
