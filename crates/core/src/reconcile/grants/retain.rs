//! Which of an identity's grants the spec still asks for, or may have been meant to.
//!
//! A grant that leaves the spec is pruned, unless it left together with the arrival of an entry
//! that cannot be granted now, and that has its role or its scope. That entry may be a typo of it,
//! or its successor, and pruning would then stop a workload that works.

use azbind_api::v1alpha1::RoleState;

use crate::{
    bound::BoundIdentity,
    grants::{Entry, Grant, GrantKey, Label, SpecEntry},
    inventory::{GrantStatus, Inventory, Record},
    reconcile::{
        authorize::{Review, Reviewed},
        context::Context,
    },
    request::Desired,
};

pub(in crate::reconcile) struct Retained<'a> {
    previous: &'a Inventory,
    desired: &'a Desired,
    reviews: &'a [Review<'a>],
    /// The entries under the identity's own profile, where a relative scope or a variable may mean
    /// another place.
    under_own_profile: Vec<SpecEntry<Entry>>,
    /// While the binding is denied, the grants that the identity has. It gets no others.
    frozen_at: Option<Vec<GrantKey>>,
}

impl<'a> Retained<'a> {
    pub fn new(
        cx: &Context<'a>,
        bound: &BoundIdentity,
        desired: &'a Desired,
        reviews: &'a [Review<'a>],
    ) -> Self {
        let (spec, namespace) = (&cx.binding.spec, cx.binding.namespace());
        Self {
            previous: cx.previous,
            desired,
            reviews,
            under_own_profile: if bound.profile.name == spec.profile {
                Vec::new()
            } else {
                Entry::parse_all(spec, &bound.profile.context(namespace))
            },
            frozen_at: None,
        }
    }

    pub fn while_denied(self, record: &Record) -> Self {
        Self {
            frozen_at: Some(record.grant_keys().cloned().collect()),
            ..self
        }
    }

    pub fn contains(&self, key: &GrantKey) -> bool {
        (0..self.reviews.len()).any(|index| self.entry_retains(index, key))
    }

    fn entry_retains(&self, index: usize, key: &GrantKey) -> bool {
        let Review { label, result, .. } = &self.reviews[index];
        if label.kind() != key.kind() {
            return false;
        }
        let entries = [&self.desired.grants, &self.under_own_profile];
        let entries = entries.into_iter().filter_map(|all| all.get(index));
        let targets = entries.clone().flat_map(|entry| &entry.parsed);
        let keys = |grant: &Grant| {
            let wanted = grant.key();
            Vec::from_iter(
                targets
                    .clone()
                    .filter_map(|entry| wanted.with_target_of(entry)),
            )
        };
        match result {
            Reviewed::Allowed(grant) if keys(grant).contains(key) => return true,
            Reviewed::Allowed(grant) if self.can_be_held(&keys(grant)) => return false,
            Reviewed::Unresolved(why) | Reviewed::Undecided(why) if why.is_planned() => {
                return true;
            }
            _ => {}
        }
        let held = self.status_of(key);
        if held.is_some_and(|held| self.stood_side_by_side(held, label)) {
            return false;
        }
        let may_share_target = (entries.map(|entry| entry.parsed.as_ref()))
            .any(|parsed| parsed.map_or(true, |entry| key.has_target_of(entry)));
        may_share_target
            || held.is_none_or(|held| held.label.name.eq_ignore_ascii_case(&label.name))
    }

    fn can_be_held(&self, keys: &[GrantKey]) -> bool {
        (self.frozen_at.as_ref()).is_none_or(|held| keys.iter().any(|key| held.contains(key)))
    }

    /// Whether the last status showed both in one spec, so that neither replaces the other.
    fn stood_side_by_side(&self, held: &GrantStatus, entry: &Label) -> bool {
        let is_the_entry = |other: &GrantStatus| {
            other != held && other.state != RoleState::Dropped && other.label.eq_ignore_case(entry)
        };
        held.state != RoleState::Dropped && self.previous.grants.iter().any(is_the_entry)
    }

    fn status_of(&self, key: &GrantKey) -> Option<&GrantStatus> {
        let records = self.previous.identities.iter();
        let ids = Vec::from_iter(records.map(|r| r.id_of(key)).filter(Option::is_some));
        (self.previous.grants.iter()).find(|status| ids.contains(&status.id))
    }
}
