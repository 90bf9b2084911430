//! Which of an identity's grants the spec still asks for, or may have been meant to.
//!
//! A grant that leaves the spec is pruned, unless it left together with the arrival of an entry
//! that cannot be granted now, and that has its role or its scope. That entry may be a typo of it,
//! or its successor, and pruning would then stop a workload that works. For the same reason a
//! template that cannot be expanded keeps whatever it may have given.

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
        Self {
            previous: cx.previous,
            desired,
            reviews,
            under_own_profile: if bound.profile.name == cx.binding.spec.profile {
                Vec::new()
            } else {
                Desired::grants(cx.binding, bound.profile, &cx.input.references).0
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
        let mut unexpanded = self.desired.unexpanded.iter();
        unexpanded.any(|access| self.may_come_from(&access.template, key))
            || (0..self.reviews.len()).any(|index| self.entry_retains(index, key))
    }

    /// Whether the grant is from a template that cannot be expanded now.
    pub fn awaits_template(&self, status: &GrantStatus) -> bool {
        let mut unexpanded = self.desired.unexpanded.iter();
        unexpanded.any(|access| status.template.as_ref() == Some(&access.template))
    }

    /// Unless status knows the template's grants, any grant could be one that it is to take over.
    fn may_come_from(&self, template: &str, key: &GrantKey) -> bool {
        let is_its = |status: &GrantStatus| status.template.as_deref() == Some(template);
        !self.previous.grants.iter().any(is_its) || self.previous.status_of(key).is_none_or(is_its)
    }

    fn entry_retains(&self, index: usize, key: &GrantKey) -> bool {
        let Review { label, result, .. } = &self.reviews[index];
        if label.kind() != key.kind() {
            return false;
        }
        let in_spec = &self.desired.grants[index];
        let is_twin = |entry: &&SpecEntry<Entry>| {
            entry.field == in_spec.field && entry.label.name == in_spec.label.name
        };
        let entries = (self.under_own_profile.iter().filter(is_twin)).chain([in_spec]);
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
        let held = self.previous.status_of(key);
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
}
