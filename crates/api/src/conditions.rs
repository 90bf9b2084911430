//! Condition types and reasons, following kstatus.

use jiff::Timestamp;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

macro_rules! names {
    ($($(#[$doc:meta])* $constant:ident = $name:literal,)*) => {
        $($(#[$doc])* pub const $constant: &str = $name;)*
        /// Every name in this module.
        pub const ALL: &[&str] = &[$($name),*];
    };
}

/// The values of a condition's `type`.
pub mod kind {
    names! {
        READY = "Ready",
        /// Present while work goes on.
        RECONCILING = "Reconciling",
        /// Present when a person must act.
        STALLED = "Stalled",

        AUTHORIZED = "Authorized",
        IDENTITY_READY = "IdentityReady",
        FEDERATION_READY = "FederationReady",
        ROLES_ASSIGNED = "RolesAssigned",
        SERVICE_ACCOUNT_READY = "ServiceAccountReady",
        /// The last check against Azure succeeded. Not part of `Ready`.
        SYNCED = "Synced",
        /// Every pod carries the published identity. Not part of `Ready`.
        WORKLOADS_CURRENT = "WorkloadsCurrent",

        /// Present while the reconcile annotation waits for its namespace's turn.
        RECONCILE_LIMITED = "ReconcileLimited",

        CREDENTIAL_READY = "CredentialReady",
        RESOURCE_GROUP_READY = "ResourceGroupReady",
        ISSUER_READY = "IssuerReady",

        /// On a policy: no selected namespace has a way to the node's identity. Not part of `Ready`.
        NODE_METADATA_BLOCKED = "NodeMetadataBlocked",
    }
}

/// What a binding's `Ready` sums up, in the order in which they come about.
#[doc(hidden)]
pub const READY_PARTS: [&str; 5] = [
    kind::AUTHORIZED,
    kind::IDENTITY_READY,
    kind::FEDERATION_READY,
    kind::ROLES_ASSIGNED,
    kind::SERVICE_ACCOUNT_READY,
];

/// The values of a condition's `reason`.
pub mod reason {
    names! {
        SUCCEEDED = "Succeeded",
        PROGRESSING = "Progressing",
        PROPAGATING = "Propagating",
        SUSPENDED = "Suspended",
        DELETING = "Deleting",
        HANDING_OVER = "HandingOver",
        RATE_LIMITED = "RateLimited",

        PROFILE_NOT_FOUND = "ProfileNotFound",
        PROFILE_INVALID = "ProfileInvalid",
        INVALID_SPEC = "InvalidSpec",
        POLICY_DENIED = "PolicyDenied",
        TEMPLATE_NOT_FOUND = "TemplateNotFound",
        TEMPLATE_INVALID = "TemplateInvalid",
        QUARANTINED = "Quarantined",

        IDENTITY_NOT_FOUND = "IdentityNotFound",
        IDENTITY_CONFLICT = "IdentityConflict",
        ADOPTION_CONTESTED = "AdoptionContested",
        REPLACEMENT_LIMIT = "ReplacementLimit",
        TAG_CONFLICT = "TagConflict",
        CREDENTIAL_LIMIT = "CredentialLimit",
        CREDENTIAL_CONFLICT = "CredentialConflict",
        ROLE_NOT_FOUND = "RoleNotFound",
        ROLE_CONFLICT = "RoleConflict",
        GRANT_UNSUPPORTED = "GrantUnsupported",
        LEDGER_FULL = "LedgerFull",
        SCOPE_NOT_FOUND = "ScopeNotFound",
        RESOURCE_GROUP_NOT_FOUND = "ResourceGroupNotFound",

        SERVICE_ACCOUNT_NOT_FOUND = "ServiceAccountNotFound",
        SERVICE_ACCOUNT_CONFLICT = "ServiceAccountConflict",
        CONFIG_MAP_CONFLICT = "ConfigMapConflict",
        KUBERNETES_ERROR = "KubernetesError",

        SIGN_IN_FAILED = "SignInFailed",
        AZURE_FORBIDDEN = "AzureForbidden",
        AZURE_LOCKED = "AzureLocked",
        AZURE_QUOTA_EXCEEDED = "AzureQuotaExceeded",
        AZURE_REJECTED = "AzureRejected",
        AZURE_THROTTLED = "AzureThrottled",
        AZURE_UNAVAILABLE = "AzureUnavailable",

        ISSUER_UNKNOWN = "IssuerUnknown",
        ISSUER_UNREACHABLE = "IssuerUnreachable",
        IN_USE = "InUse",

        RESTARTING = "Restarting",
        OUT_OF_DATE = "OutOfDate",

        EXPOSED = "Exposed",

        ACCESS_REMAINS = "AccessRemains",
        BINDING_NOT_FOUND = "BindingNotFound",
        NAMESPACE_NOT_FOUND = "NamespaceNotFound",
    }
}

/// The API server refuses a longer message.
const MAX_MESSAGE_BYTES: usize = 32_768;

pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind)
}

pub fn is_true(conditions: &[Condition], kind: &str) -> bool {
    find(conditions, kind).is_some_and(|condition| condition.status == "True")
}

/// Whether the condition is false only because the work towards it is not done yet.
pub fn is_under_way(condition: &Condition) -> bool {
    [reason::PROGRESSING, reason::PROPAGATING].contains(&&*condition.reason)
}

/// Makes conditions that keep their transition time while status and reason stay the same,
/// so that an unchanged state compares equal and needs no write.
#[derive(Clone, Copy)]
pub struct Stamper<'a> {
    pub previous: &'a [Condition],
    pub generation: Option<i64>,
    pub now: Timestamp,
}

impl Stamper<'_> {
    pub fn condition(&self, kind: &str, holds: bool, reason: &str, message: &str) -> Condition {
        let status = if holds { "True" } else { "False" };
        let since = find(self.previous, kind)
            .filter(|previous| previous.status == status && previous.reason == reason)
            .map_or_else(
                || whole_second(self.now),
                |previous| previous.last_transition_time.clone(),
            );
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].into(),
            observed_generation: self.generation,
            last_transition_time: since,
        }
    }
}

/// `Time` is stored in whole seconds; a finer value would never equal its stored self.
fn whole_second(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}
