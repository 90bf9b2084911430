//! What status says about grants that this pass is not assigning.

use azbind_api::v1alpha1::RoleState;
use jiff::{SignedDuration, Timestamp};

use super::retain::Retained;
use crate::{
    azure::Identity,
    bound::BoundIdentity,
    grants::{GrantId, GrantKey, Held, Label, Ledger},
    inventory::{GrantStatus, Inventory, Record},
    marks::Claims,
    reconcile::{
        authorize::{Review, Reviewed},
        context::Context,
    },
};

/// While the binding is denied, Azure is not consulted: each grant keeps the state that it had.
pub(in crate::reconcile) fn while_denied(
    previous: &Inventory,
    record: Option<&Record>,
    reviews: &[Review],
) -> Vec<GrantStatus> {
    let status = |review: &Review| {
        let Review { label, result, .. } = review;
        let before = previous_status(previous, label);
        let id = previous_id(previous, record, label);
        let (state, message) = match (result, &id) {
            (Reviewed::Denied(denial), Some(_)) => (
                RoleState::Denied,
                Some(format!("{denial}, but is still assigned")),
            ),
            (Reviewed::Denied(denial), None) => (RoleState::Denied, Some(denial.to_string())),
            (_, Some(_)) => (RoleState::Assigned, None),
            (_, None) => match before.filter(|status| status.state == RoleState::External) {
                Some(external) => return external.clone(),
                None => (RoleState::Pending, None),
            },
        };
        // A denial may only mean that the template which allowed it has gone missing.
        let allowed_by_template = before
            .filter(|_| id.is_some())
            .and_then(|s| s.template.clone());
        GrantStatus {
            label: (*label).clone(),
            template: review.template.clone().or(allowed_by_template),
            state,
            since: id.as_ref().and_then(|id| previous_since(previous, id)),
            id,
            message,
            allowed_by: review.allowed_by.clone(),
        }
    };
    reviews.iter().map(status).collect()
}

/// Keeps a grant that has left the spec in status for as long as it is in Azure.
pub(in crate::reconcile) fn add_unrevoked(
    previous: &Inventory,
    statuses: &mut Vec<GrantStatus>,
    record: &Record,
    retained: &Retained,
) {
    // Beside a bad entry, `Dropped` says that the grant waits for that entry to be corrected.
    let is_bad =
        |status: &GrantStatus| matches!(status.state, RoleState::Denied | RoleState::Failed);
    let has_bad_entry = statuses.iter().any(is_bad);
    for before in &previous.grants {
        let is_listed =
            |status: &GrantStatus| status.id == before.id || status.label == before.label;
        let key = before.id.as_ref().and_then(|id| record.key_of(id));
        if retained.awaits_template(before) {
            let is_held = key.is_some() || before.state == RoleState::External;
            if is_held && !statuses.iter().any(|status| status.label == before.label) {
                let message = "stays as it was until its template can be expanded";
                statuses.push(GrantStatus {
                    message: Some(message.into()),
                    ..before.clone()
                });
            }
            continue;
        }
        let Some(key) = key.filter(|_| !statuses.iter().any(is_listed)) else {
            continue;
        };
        statuses.push(GrantStatus {
            state: if has_bad_entry && !retained.contains(key) {
                RoleState::Failed
            } else {
                RoleState::Dropped
            },
            message: Some(format!(
                "has left the spec, but is not revoked yet; the conditions say why{}",
                before.label.removal_note()
            )),
            allowed_by: None,
            ..before.clone()
        });
    }
}

/// Adds the grants that the spec lacks, but the identity keeps for another cluster.
pub(in crate::reconcile) fn add_other_clusters(
    cx: &Context,
    statuses: &mut Vec<GrantStatus>,
    target: &BoundIdentity,
    identity: &Identity,
    wanted: &[GrantKey],
) {
    let is_another_clusters = |claims: &Claims| {
        !claims.contains(&target.claim) && claims.iter().any(|claim| claim.owner == *target.owner())
    };
    let principal = identity.principal_id;
    let roles = (cx.observer.known_grants()).filter(|held| held.principal() == principal);
    let ledger = Ledger::of(&identity.tags, target.owner());
    let entries = (ledger.iter()).map(|(key, claims)| (GrantKey::Ledger(key.clone()), claims));
    let mut grants: Vec<_> = (roles.map(|held| (held.id(), held.key(), held.claims())))
        .chain(entries.map(|(key, claims)| (key.id(principal), key, claims)))
        .filter(|(_, key, claims)| !wanted.contains(key) && is_another_clusters(claims))
        .collect();
    grants.sort_by(|(a, ..), (b, ..)| a.cmp(b));
    for (id, key, claims) in grants {
        statuses.retain(|status| status.id.as_ref() != Some(&id));
        statuses.push(GrantStatus {
            label: previous_label(cx.previous, &key, &id),
            state: RoleState::Dropped,
            allowed_by: None,
            template: None,
            since: since(cx, &id),
            id: Some(id),
            message: Some(format!(
                "is not in this spec, but another issuer still holds it ({}); if that cluster is \
                 gone, add its issuer to the profile's retiredIssuers",
                holders(claims)
            )),
        });
    }
}

/// When Azure says that the grant was created. The reply to a write can be a moment off, which
/// must not cost a write of status later.
pub(super) fn since(cx: &Context, id: &GrantId) -> Option<Timestamp> {
    let seen = cx.observer.known_grant(id).and_then(Held::created_at);
    let is_about = |known: &Timestamp| {
        seen.is_none_or(|seen| seen.duration_since(*known).abs() < SignedDuration::from_mins(1))
    };
    previous_since(cx.previous, id).filter(is_about).or(seen)
}

fn previous_since(previous: &Inventory, id: &GrantId) -> Option<Timestamp> {
    let mut statuses = previous.grants.iter();
    statuses
        .find(|status| status.id.as_ref() == Some(id))?
        .since
}

/// Azure knows a grant only by GUIDs, so its name comes from status where that has one.
pub(super) fn previous_label(previous: &Inventory, key: &GrantKey, id: &GrantId) -> Label {
    let mut label = key.label();
    if let Some(named) = previous
        .grants
        .iter()
        .find(|status| status.id.as_ref() == Some(id))
    {
        label.name.clone_from(&named.label.name);
    }
    label
}

pub(super) fn also_held(others: &Claims) -> Option<String> {
    (!others.is_empty()).then(|| format!("also held by {}", holders(others)))
}

fn holders(claims: &Claims) -> String {
    Vec::from_iter(claims.iter().map(ToString::to_string)).join(", ")
}

/// The id that status had for the entry, if the record says that the identity still has that grant.
pub(super) fn previous_id(
    previous: &Inventory,
    record: Option<&Record>,
    label: &Label,
) -> Option<GrantId> {
    let id = previous_status(previous, label)?.id.as_ref()?;
    record?.key_of(id).map(|_| id.clone())
}

fn previous_status<'a>(previous: &'a Inventory, label: &Label) -> Option<&'a GrantStatus> {
    (previous.grants.iter()).find(|status| status.label.eq_ignore_case(label))
}
