//! Grants that several bindings of this cluster hold on one identity.

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use jiff::Timestamp;

use crate::{
    blocked::{Blocked, Progress, Reason},
    bound::{BoundIdentity, claim_of},
    grants::{Grant, Held},
    inventory::Record,
    marks::{Claim, Claims},
    observed::FreshGrant,
    reconcile::{context::Context, lookup::Lookup},
    request::Desired,
};

/// The other holders whose specs ask for the same terms as `wanted`. What a binding in another
/// cluster asks for cannot be known.
pub(super) fn agreeing_holders(lookup: &Lookup, wanted: &Grant, held: &Held) -> Progress<Claims> {
    let (cx, target) = (lookup.cx, lookup.bound);
    let holders = held.claims().without(|claim| *claim == target.claim);
    if holders.is_empty() || held.grant() == *wanted {
        return Ok(Claims::default());
    }
    let (key, mut agreeing) = (wanted.key(), Vec::new());
    for other in cx.observer.all_bindings()? {
        let profile = (cx.input.profile(&other.spec.profile)).unwrap_or(target.profile);
        let claim = claim_of(other, profile);
        if !holders.contains(&claim) {
            continue;
        }
        let desired = cx.desired_of(other, profile);
        let on_target = desired.iter().filter(|spec| spec.identity == target.id);
        for entry in on_target.flat_map(Desired::entries) {
            if key.has_target_of(entry) && Grant::resolve(entry, lookup)?.as_ref() == Ok(wanted) {
                agreeing.push(claim.clone());
            }
        }
    }
    Ok(agreeing.into_iter().collect())
}

/// Holds back a write to a shared grant while its read may lag behind a write that this process
/// does not know for certain: one that got no answer, or one from before a restart. It also waits
/// while the read contradicts the binding's own write, or others' claims would be put back.
pub(super) fn wait_for_uncertain_writes(
    cx: &Context,
    bound: &BoundIdentity,
    seen: &FreshGrant,
) -> Progress {
    let has_other_holders =
        (seen.value()).is_some_and(|held| held.claims().iter().any(|claim| *claim != bound.claim));
    let in_doubt = cx.observer.grant_in_doubt_until(seen.key());
    let end = match cx
        .observer
        .recent_writes()
        .others_uncertain_until(seen.key())
    {
        Some(end) if is_shared(cx, bound, seen.value())? => Some(end),
        _ => in_doubt.filter(|_| has_other_holders),
    };
    wait_until(cx, end, "no other binding", seen)
}

/// Holds back a write to an adopted grant, shared or not. Only the read says that it is the
/// binding's, and a PUT of its marks also sets its terms and makes it again if it is gone.
pub(super) fn wait_for_certain_read(cx: &Context, seen: &FreshGrant) -> Progress {
    let end = cx.observer.recent_writes().uncertain_until(seen.key());
    wait_until(cx, end, "no lost write", seen)
}

fn wait_until(cx: &Context, end: Option<Timestamp>, nobody: &str, seen: &FreshGrant) -> Progress {
    let Some(end) = end else {
        return Ok(());
    };
    cx.timers.wake_at(end);
    let grant = seen.key().describe();
    let cause = format!("making sure that {nobody} has just changed {grant}");
    Err(Blocked::transient(Reason::Progressing, cause))
}

fn is_shared(cx: &Context, bound: &BoundIdentity, held: Option<&Held>) -> Progress<bool> {
    let is_a_neighbours =
        |claim: &Claim| *claim != bound.claim && claim.is_from(&bound.profile.issuer);
    let is_a_neighbour = |other: &WorkloadIdentityBinding| {
        !cx.is_this_binding(other) && Record::of(other, &bound.id).is_some()
    };
    Ok(
        held.is_some_and(|held| held.claims().iter().any(is_a_neighbours))
            || (cx.observer.all_bindings_even_deleted()?.into_iter()).any(is_a_neighbour),
    )
}
