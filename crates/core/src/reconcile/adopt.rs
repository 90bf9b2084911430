//! Taking over an identity and its credentials in place, by marks alone. The stages of the grants
//! take over those.

use azbind_api::{conditions::reason, v1alpha1::WorkloadIdentityBinding};

use super::{context::Context, entries, grants, writer::Writer};
use crate::{
    adoption,
    azure::{Credential, Identity},
    blocked::{Blocked, Progress, Reason},
    bound::BoundIdentity,
    inventory::{Record, Records},
    marks::{self, Owner, Tagged},
    observed::{Marked, Timer},
    request::Ownership,
    step::{Drift, Event},
};

/// AKS makes this credential, and makes it again.
const AKS_CREDENTIAL: &str = "aks-identity-binding";

/// Succeeds once the identity bears the binding's marks, and has kept them for long enough.
pub(super) fn identity(
    cx: &Context,
    writer: &mut Writer,
    records: &mut Records,
    target: &BoundIdentity,
    identity: &Identity,
) -> Progress {
    if !target.is_adopted_here() {
        cx.observer.fresh_identity(target)?;
        let event = may_mark(cx, target, identity)?;
        let record = records.upsert(target);
        record.set_ids(identity);
        record.adopted_at = None;
        let claim = |tags: &_| adoption::claim(tags, &target.claim);
        entries::edit(cx, writer, target, "the adoption", event, claim)?;
    }
    let record = records.upsert(target);
    record.set_ids(identity);
    if record.adopted_at.is_none() {
        wait_for_rivals(cx, target)?;
        record.adopted_at = Some(cx.timers.now_in_microseconds());
    }
    Ok(())
}

/// Tags have no ETag, so of two clusters that adopt at once the later write wins. It can rest on a
/// read that lagged behind this binding's write, and can then take as long again to show.
pub(super) fn wait_for_rivals(cx: &Context, bound: &BoundIdentity) -> Progress {
    let timer = Timer::MarkPresent(bound.id.clone());
    if (cx.timers).has_lasted(timer, cx.read_lag() + cx.input.grace.lag) {
        return cx.observer.fresh_identity(bound).map(drop);
    }
    let name = bound.id.name();
    let cause = format!("making sure that nobody else is adopting identity {name}");
    Err(Blocked::transient(Reason::Progressing, cause))
}

/// Gives the Event for the write of the marks.
fn may_mark(cx: &Context, target: &BoundIdentity, identity: &Identity) -> Progress<Option<Event>> {
    let name = target.id.name();
    let was_adopted = (cx.previous_record(target))
        .is_some_and(|r| r.adopted_at.is_some() && r.principal == Some(identity.principal_id));
    match target.owner().judge(&identity.tags) {
        Tagged::Theirs => Err(taken(target, Owner::from_tags(&identity.tags))),
        // A write by the same binding in another cluster has dropped this one's claim.
        Tagged::Ours if was_adopted => Ok(None),
        Tagged::Unclear if was_adopted => {
            let (marked, what) = (
                Marked::Identity(target.id.clone()),
                format!("identity {name}"),
            );
            restore_marks(cx, &marked, &what).map(Some)
        }
        Tagged::Ours | Tagged::Unclear => {
            require_free(cx, target)?;
            let message = format!("took over identity {name}");
            Ok(Some(Event::new("IdentityAdopted", message)))
        }
    }
}

/// An adoption ends a borrower's right to the identity, unless its policy names that exactly. So
/// a pattern is not enough to take one that another binding uses.
fn require_free(cx: &Context, target: &BoundIdentity) -> Progress {
    let mut user = None;
    for other in cx.observer.all_bindings_even_deleted()? {
        let Some(record) = Record::of(other, &target.id).filter(|_| !cx.is_this_binding(other))
        else {
            continue;
        };
        let owner = target.profile.owner(other.namespace(), other.name());
        if record.ownership == Ownership::Created || record.adopted_at.is_some() {
            return Err(taken(target, Some(owner)));
        }
        let borrows = !record.accounts.is_empty() && !other.is_deleting();
        user = user.or(borrows.then(|| owner.to_string()));
    }
    let policy = cx.policy(target.profile);
    if (policy.adoptable_patterns().iter()).any(|pattern| pattern.names(target.id.scope())) {
        return Ok(());
    }
    let credentials = cx.observer.fresh_credentials(target)?.value();
    let is_a_borrowers =
        |name: &str| marks::is_azbind_credential(name) && !target.owner().made_credential(name);
    let borrowers = credentials.iter().find(|found| is_a_borrowers(&found.name));
    let user = user.or(borrowers.map(|found| format!("the binding of {}", found.subject)));
    user.map_or(Ok(()), |user| {
        let cause = format!("identity {} is borrowed by {user}", target.id);
        Err(Blocked::stalled(Reason::IdentityConflict, cause)
            .polled()
            .remedy(
                "to adopt it all the same, name it exactly in adoptableIdentities, and in the \
             existingIdentities of that binding's namespace",
            ))
    })
}

fn taken(target: &BoundIdentity, owner: Option<Owner>) -> Blocked {
    let owner = owner.map_or("another binding".into(), |owner| owner.to_string());
    let cause = format!(
        "identity {} belongs to {owner}, so it cannot be adopted",
        target.id
    );
    Blocked::stalled(Reason::IdentityConflict, cause)
        .remedy(
            "have that binding hand it back, or clear spec.identity.existing.adopt to borrow it",
        )
        .polled()
}

/// The Event for putting stripped marks back, which is done once. A second time shows a program
/// that has not let go, and each write would only add to the drift that it sees.
pub(super) fn restore_marks(cx: &Context, marked: &Marked, what: &str) -> Progress<Event> {
    let is_reported = is_contested(cx.binding) && !is_asked_to_resume(cx.binding);
    if !is_reported && !cx.observer.repairs().has_restored(marked) {
        let found =
            format!("{what} had lost azbind's marks, as when its former manager still runs");
        return Ok(Event::repair(Drift::Mark, found));
    }
    let cause = format!(
        "somebody keeps taking azbind's marks off {what}, so azbind leaves it alone and would not \
         revoke it"
    );
    Err(Blocked::stalled(Reason::AdoptionContested, cause).remedy(
        "Have its former manager let go, as with a `removed` block in Terraform or \
         reconcile-policy: skip in Azure Service Operator, and then run `azbind reconcile`. Or \
         clear spec.identity.existing.adopt",
    ))
}

/// Whether status reports a fight over the marks.
pub(super) fn is_contested(binding: &WorkloadIdentityBinding) -> bool {
    let mut conditions = binding.status.iter().flat_map(|status| &status.conditions);
    conditions.any(|condition| condition.reason == reason::ADOPTION_CONTESTED)
}

/// Whether a person has answered that report, with `azbind reconcile` or an edit.
pub(super) fn is_asked_to_resume(binding: &WorkloadIdentityBinding) -> bool {
    is_contested(binding) && (binding.requested_reconcile().is_some() || !binding.is_observed())
}

/// Revokes what an adopted identity left behind when it was deleted. azbind cannot make it again,
/// so no new principal will come to prompt that.
pub(super) fn clean_up_deleted(
    cx: &Context,
    writer: &mut Writer,
    records: &mut Records,
    target: &BoundIdentity,
) -> Progress {
    let Some(record) = records.get_mut(&target.id) else {
        return Ok(());
    };
    if record.ownership != Ownership::Adopted
        || record.grants.is_empty()
        || cx.observer.fresh_identity(target)?.value().is_some()
    {
        return Ok(());
    }
    let what = format_args!("identity {} is gone", target.id.name());
    cx.wait_out_lag(Timer::IdentityAbsent(target.id.clone()), what)?;
    grants::revoke_except(cx, writer, record, target, None, |_| false)
}

/// Takes over a credential that trusts one of the binding's accounts. One that another binding
/// made stays that binding's.
pub(super) fn credential(
    cx: &Context,
    writer: &mut Writer,
    target: &BoundIdentity,
    found: &Credential,
) -> Progress {
    if !target.is_foreign(found) || found.name == AKS_CREDENTIAL {
        return Ok(());
    }
    cx.observer.fresh_credentials(target)?;
    let what = format!("credential {}", found.name);
    let event = Event::new("CredentialAdopted", format!("took over {what}"));
    let add = |tags: &_| adoption::add_credential(tags, found);
    entries::edit(cx, writer, target, &what, Some(event), add)
}

/// Takes off the marks of credentials that are gone, which would otherwise claim the next one to
/// have the name. Those of the `wanted` names stay, since they are about to be made again.
pub(super) fn forget_credentials(
    cx: &Context,
    writer: &mut Writer,
    bound: &BoundIdentity,
    wanted: &[String],
) -> Progress {
    let present = cx.observer.credentials(bound)?;
    let keep = |name: &str| {
        let mut names = present.iter().map(|found| &found.name).chain(wanted);
        names.any(|other| other.eq_ignore_ascii_case(name))
    };
    if bound.adoption.credential_names().all(keep) {
        return Ok(());
    }
    cx.observer.fresh_credentials(bound)?;
    let forget = |tags: &_| Ok(adoption::retain_credentials(tags, keep));
    entries::edit(cx, writer, bound, "that", None, forget)
}
