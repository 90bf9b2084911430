//! All that the planner keeps in status, but for the conditions.

use azbind_api::v1alpha1::{OtherCredential, RoleState, UnmanagedGrant};
use jiff::Timestamp;

use super::{
    identities::{Record, Records},
    outputs::Outputs,
};
use crate::{
    arm::{ClientId, IdentityId, PrincipalId, TenantId},
    azure::Identity,
    grants::{GrantId, GrantKey, Label},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Inventory {
    pub identities: Records,
    pub published: Published,
    pub outputs: Outputs,
    pub grants: Vec<GrantStatus>,
    /// Credentials that the binding made in other clusters with the same name.
    pub other_credentials: Vec<OtherCredential>,
    pub unmanaged: Unmanaged,
    /// The name of the quarantine that has cut the binding's access off.
    pub quarantine: Option<String>,
}

/// What the identity holds that no binding asks for.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Unmanaged {
    pub listed: Vec<UnmanagedGrant>,
    /// How many more there are.
    pub more: usize,
}

impl Inventory {
    /// What status says of the grant, on whichever identity.
    pub fn status_of(&self, key: &GrantKey) -> Option<&GrantStatus> {
        let ids = self.identities.iter().map(|record| record.id_of(key));
        let ids = Vec::from_iter(ids.filter(Option::is_some));
        self.grants.iter().find(|status| ids.contains(&status.id))
    }

    /// Whether both name the same things, so that a pass after a crash would find the same.
    pub fn has_same_hints(&self, other: &Self) -> bool {
        self.identities == other.identities
            && self.outputs == other.outputs
            && self.published.previous_client_ids == other.published.previous_client_ids
    }
}

/// The identity that pods are to use.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Published {
    pub client_id: Option<ClientId>,
    pub principal: Option<PrincipalId>,
    pub tenant: Option<TenantId>,
    pub identity: Option<IdentityId>,
    /// Oldest first. The guard refuses pods that carry one.
    pub previous_client_ids: Vec<ClientId>,
    /// When it last gained a group or an app role.
    pub claims_changed_at: Option<Timestamp>,
}

impl Published {
    pub fn is(&self, identity: &Identity) -> bool {
        self.client_id == Some(identity.client_id)
    }

    pub fn has(&self, record: &Record) -> bool {
        self.client_id.is_some() && self.client_id == record.client_id
    }
}

/// What users are told about one grant.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GrantStatus {
    pub label: Label,
    pub state: RoleState,
    pub id: Option<GrantId>,
    pub message: Option<String>,
    /// The name of a policy.
    pub allowed_by: Option<String>,
    pub template: Option<String>,
    pub since: Option<Timestamp>,
}

impl GrantStatus {
    pub fn pending(label: Label) -> Self {
        Self {
            label,
            state: RoleState::Pending,
            id: None,
            message: None,
            allowed_by: None,
            template: None,
            since: None,
        }
    }
}
