//! Giving the identity the grants in the spec.

use azbind_api::v1alpha1::RoleState;

use super::{
    ledger,
    list::list,
    sharing::{agreeing_holders, wait_for_uncertain_writes},
    status::{also_held, previous_id, since},
    wanted::{Wanted, trusts_listings},
};
use crate::{
    arm::PrincipalId,
    azure::FailureKind,
    blocked::{Blocked, Progress, ProgressExt, Reason, Severity},
    grants::{Conflict, Decision, Grant, Held, Label, Place, decide},
    inventory::{GrantStatus, Record},
    marks::Claims,
    observed::{FreshGrant, Marked, Timer},
    reconcile::{
        adopt,
        authorize::{Authorized, Review, Reviewed},
        context::Context,
        lookup::Lookup,
        writer::Writer,
    },
    step::Event,
};

pub(in crate::reconcile) struct Assigned {
    /// One for each distinct grant in the spec.
    pub statuses: Vec<GrantStatus>,
    /// Why each of those that is not in place is not.
    pub blocked: Vec<Blocked>,
    /// Where a grant of the ledger is on its way. What it may replace there is kept until then.
    pub under_way: Vec<Place>,
    /// A read of each grant can stand in for a listing that fails, so that is only reported.
    pub listing: Progress,
}

/// Blocked only while the listing is still to be made.
pub(in crate::reconcile) fn assign(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    authorized: &Authorized,
    principal: PrincipalId,
) -> Progress<Assigned> {
    let Authorized {
        target,
        desired,
        reviews,
    } = authorized;
    let listing = if cx.observer.is_new(principal) {
        Ok(())
    } else {
        list(cx, record, target, Some(principal), desired.entries())
    };
    listing.clone().ignore_failure()?;

    let (mut statuses, mut blocked, mut under_way) = (Vec::new(), Vec::new(), Vec::new());
    for (index, review) in reviews.iter().enumerate() {
        let Review { label, result, .. } = review;
        let mut status = GrantStatus::pending((*label).clone());
        let result = match result {
            Reviewed::Allowed(grant) if twins(&reviews[..index], grant).next().is_some() => {
                continue;
            }
            Reviewed::Allowed(grant) if twins(reviews, grant).any(|twin| twin != grant) => {
                Err(conflict(
                    label,
                    "is listed twice with different conditions",
                    "keep one",
                ))
            }
            Reviewed::Allowed(grant) => {
                let wanted = Wanted {
                    target,
                    principal,
                    grant,
                    label,
                    id: grant.key().id(principal),
                };
                match grant {
                    Grant::ArmRole(_) => ensure(cx, writer, record, &wanted, &mut status),
                    Grant::Ledger(key) => {
                        let result = ledger::ensure(cx, writer, record, &wanted, key, &mut status);
                        if result.as_ref().is_err_and(Blocked::is_progressing) {
                            under_way.push(key.place());
                        }
                        result
                    }
                }
            }
            Reviewed::Denied(denial) => Err(Blocked::stalled_after_grace(
                Reason::PolicyDenied,
                denial.to_string(),
            )),
            Reviewed::Unresolved(why) | Reviewed::Undecided(why) => {
                let remedy = "until then no role is pruned in favour of this entry";
                Err(why.clone().remedy(remedy))
            }
        };
        if let Err(why) = result {
            // With Graph turned off, a group or app role is unusable but still held.
            let is_unusable = label.names.is_in_token && review.grant().is_none();
            let is_unread = why.is_unobserved() || is_unusable;
            if (is_unread || review.warning.is_some()) && status.id.is_none() {
                // The id is all that ties a renamed role to its name.
                status.id = previous_id(cx.previous, Some(record), label);
            }
            status.state = state_of(&why);
            status.message = (!why.is_planned()).then(|| why.to_string());
            blocked.push(why);
        } else if let Some(warning) = &review.warning {
            status.message = Some(warning.clone());
        }
        status.allowed_by.clone_from(&review.allowed_by);
        status.template.clone_from(&review.template);
        status.since = status.id.as_ref().and_then(|id| since(cx, id));
        statuses.push(status);
    }
    Ok(Assigned {
        statuses,
        blocked,
        under_way,
        listing,
    })
}

/// The grants among the reviews that have the same key.
fn twins<'r>(reviews: &'r [Review], grant: &Grant) -> impl Iterator<Item = &'r Grant> + use<'r> {
    let key = grant.key();
    let grants = reviews.iter().filter_map(Review::grant);
    grants.filter(move |other| other.key() == key)
}

fn state_of(blocked: &Blocked) -> RoleState {
    match blocked.severity {
        _ if [Reason::RoleConflict, Reason::AdoptionContested].contains(&blocked.reason) => {
            RoleState::Conflict
        }
        Severity::Transient => RoleState::Pending,
        Severity::StalledAfterGrace | Severity::Stalled => RoleState::Failed,
    }
}

/// For a grant that carries its claims.
fn ensure(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    wanted: &Wanted,
    status: &mut GrantStatus,
) -> Progress {
    let theirs = find_external(cx, record, wanted)?;
    if let Some(theirs) = theirs.filter(|theirs| !takes_over(wanted, theirs)) {
        (status.state, status.id) = (RoleState::External, Some(theirs.id()));
        if theirs.grant() == *wanted.grant {
            return Ok(());
        }
        return Err(conflict(
            wanted.label,
            "is already assigned by somebody else with a different condition",
            "match that condition, or delete their assignment",
        ));
    }
    let id = theirs.map_or_else(|| wanted.id.clone(), Held::id);
    let wanted = &Wanted { id, ..*wanted };
    let shared_with = ensure_own(cx, writer, record, wanted)?;
    (status.state, status.id) = (RoleState::Assigned, Some(wanted.id.clone()));
    status.message = also_held(&shared_with);
    Ok(())
}

/// Whether a grant that azbind did not make is the binding's all the same, or is to become so. An
/// adoption never changes its terms.
fn takes_over(Wanted { target, grant, .. }: &Wanted, theirs: &Held) -> bool {
    let claims = theirs.claims();
    claims.contains(&target.claim)
        || target.adopts() && (theirs.grant() == **grant || !claims.is_empty())
}

/// A grant with the same key, under an id that is not azbind's. Azure allows no second one.
fn find_external<'a>(
    cx: &Context<'a>,
    record: &Record,
    wanted: &Wanted,
) -> Progress<Option<&'a Held>> {
    let (observer, profile, key) = (&cx.observer, wanted.target.profile, wanted.grant.key());
    let is_it = |held: &&Held| {
        held.principal() == wanted.principal && held.key() == key && held.id() != wanted.id
    };
    let Some(listed) = observer.known_grants().find(is_it) else {
        // A wide listing may stop at its own scope, so one is looked for where it was last seen.
        let external = (cx.previous.grants.iter())
            .filter(|status| matches!(status.state, RoleState::External | RoleState::Conflict))
            .filter_map(|status| status.id.as_ref())
            .chain(record.grant(&key).and_then(|held| held.adopted_id.as_ref()));
        for id in external.filter(|id| id.place() == wanted.id.place()) {
            observer.grant(profile, id, trusts_listings(cx))?;
        }
        return Ok(None);
    };
    if observer.known_grant(&wanted.id).is_some() {
        Ok(None)
    } else if listed.grant() == *wanted.grant {
        observer.grant(profile, &listed.id(), trusts_listings(cx))
    } else {
        // A conflict must not outlive their grant because a listing still shows it.
        Ok(observer.fresh_grant(profile, &listed.id())?.value())
    }
}

/// Makes the grant under the wanted id carry the binding's claim. Gives the other claims on it.
fn ensure_own(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    wanted: &Wanted,
) -> Progress<Claims> {
    let Wanted {
        target,
        principal,
        grant,
        label,
        ref id,
    } = *wanted;
    let (observer, profile) = (&cx.observer, target.profile);
    let created = observer.grant_of_created(principal, id);
    let found = match &created {
        Some(seen) => seen.value(),
        None => observer.grant(profile, id, trusts_listings(cx))?,
    };
    let agreeing = match found {
        Some(held) => agreeing_holders(&Lookup::new(cx, target, Some(principal)), grant, held)?,
        None => Claims::default(),
    };
    let decision = match decide(grant, principal, &target.claim, found, &agreeing) {
        Decision::InPlace { shared_with } => {
            record.add_grant_at(grant.key(), id, true);
            return Ok(shared_with);
        }
        Decision::Write(change) => Ok(change),
        Decision::Conflict(conflict) => Err(conflict),
    };

    // Neither a write nor a conflict may rest on what is only remembered.
    let seen = match created {
        Some(seen) => seen,
        None => read_for_write(cx, wanted)?,
    };
    let change = decision.map_err(|why| explain(label, why))?;
    let event = match found.filter(|held| held.has_foreign_id() && !change.changes_access) {
        Some(held) => adoption_event(cx, wanted, held)?,
        None => wanted.event(cx, found.is_some()),
    };
    record.add_grant_at(grant.key(), id, false);
    if change.changes_access {
        record.complete_since = None;
    }
    let written = writer.put_grant(profile, &seen, change.held, label, event);
    if (written.as_ref()).is_err_and(|b| b.azure_failure() == Some(FailureKind::Duplicate)) {
        observer.relist_grants(target, principal, id.place())?;
    }
    written.map(|_| Claims::default())
}

/// For a write that only adds the binding's claim to a grant that azbind did not make.
fn adoption_event(cx: &Context, wanted: &Wanted, held: &Held) -> Progress<Event> {
    let Wanted { label, id, .. } = wanted;
    let recorded = (cx.previous_record(wanted.target)).and_then(|record| record.grant(&held.key()));
    let was_adopted = recorded.is_some_and(|r| r.confirmed && r.adopted_id.as_ref() == Some(id));
    if !was_adopted || !held.claims().is_empty() {
        return Ok(wanted.adoption_event());
    }
    if !adopt::is_contested(cx.binding) {
        let what = format_args!("{label} has lost azbind's mark");
        cx.wait_out_lag(Timer::ClaimAbsent(id.clone()), what)?;
    }
    adopt::restore_marks(cx, &Marked::Grant(id.clone()), &label.to_string())
}

fn read_for_write<'a>(cx: &Context<'a>, wanted: &Wanted) -> Progress<FreshGrant<'a>> {
    let seen = wanted.read_afresh(cx)?;
    wait_for_uncertain_writes(cx, wanted.target, &seen)?;
    Ok(seen)
}

fn explain(label: &Label, why: Conflict) -> Blocked {
    match why {
        Conflict::OtherTerms(other) => conflict(
            label,
            &format!("is also held by {other} with a different condition"),
            "make them agree; if that one is in another cluster, remove its entry there first",
        ),
        Conflict::TooManyClaims => conflict(
            label,
            "is shared by more bindings than Azure can record",
            "use another identity",
        ),
    }
}

fn conflict(label: &Label, problem: &str, remedy: &str) -> Blocked {
    let blocked = Blocked::stalled(Reason::RoleConflict, format!("{label} {problem}"));
    blocked.remedy(remedy).polled()
}
