//! One grant that one principal is to have.

use azbind_api::{conditions::kind, v1alpha1::RoleState};

use crate::{
    arm::PrincipalId,
    blocked::Progress,
    bound::BoundIdentity,
    grants::{Grant, GrantId, Label},
    observed::FreshGrant,
    reconcile::context::Context,
    step::{Drift, Event},
};

pub(super) struct Wanted<'a> {
    pub target: &'a BoundIdentity<'a>,
    pub principal: PrincipalId,
    pub grant: &'a Grant,
    pub label: &'a Label,
    /// Where azbind stores it.
    pub id: GrantId,
}

impl Wanted<'_> {
    /// A write needs both the identity and the grant as they are now.
    pub fn read_afresh<'c>(&self, cx: &Context<'c>) -> Progress<FreshGrant<'c>> {
        let identity = cx.observer.fresh_identity(self.target);
        match (
            identity,
            cx.observer.fresh_grant(self.target.profile, &self.id),
        ) {
            (Err(one), Err(other)) => Err(one.worse(other)),
            (identity, grant) => identity.and(grant),
        }
    }

    /// What to tell users of its write. `exists` says whether that replaces one.
    pub fn event(&self, cx: &Context, exists: bool) -> Event {
        let Self { label, id, .. } = self;
        let was_assigned = (cx.previous.grants.iter())
            .any(|status| status.state == RoleState::Assigned && status.id.as_ref() == Some(id));
        if was_assigned && (cx.binding.is_observed() || !exists) {
            self.repair_event(exists)
        } else {
            Event::new("RoleAssigned", format!("assigned {label}"))
        }
    }

    pub fn adoption_event(&self) -> Event {
        Event::new("RoleAdopted", format!("took over {}", self.label))
    }

    pub fn repair_event(&self, exists: bool) -> Event {
        let (label, how) = (self.label, if exists { "changed" } else { "deleted" });
        Event::repair(Drift::Assignment, format!("{label} was {how} in Azure"))
    }
}

/// A listing may still show what was revoked, so it only confirms what was in place already.
pub(super) fn trusts_listings(cx: &Context) -> bool {
    cx.was_true(kind::AUTHORIZED) && cx.was_true(kind::ROLES_ASSIGNED)
}
