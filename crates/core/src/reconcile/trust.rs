//! Federated credentials: which accounts an identity trusts.

use azbind_api::{
    conditions::kind,
    v1alpha1::{OtherCredential, WorkloadIdentityBinding},
};

use super::{adopt, context::Context, tags, writer::Writer};
use crate::{
    azure::Credential,
    blocked::{Blocked, Progress, ProgressExt, Reason, all},
    bound::BoundIdentity,
    inventory::{Record, insert},
    marks::{self, Account},
    observed::{Observer, Timer},
    request::Desired,
    step::{Drift, Event},
};

const MAX_CREDENTIALS: usize = 20;

/// Makes the identity trust these accounts, and none that the binding has dropped.
pub(super) fn ensure(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    target: &BoundIdentity,
    accounts: &[Account],
) -> Progress<String> {
    let mut room = MAX_CREDENTIALS.saturating_sub(cx.observer.credentials(target)?.len());
    // Removals come first, since they may make room.
    let pruned = prune(cx, writer, record, target, |account| {
        accounts.contains(account)
    });
    pruned.clone().ignore_failure()?;
    let trusted =
        all((accounts.iter()).map(|account| add(cx, writer, record, target, account, &mut room)));
    all([trusted, pruned])?;

    let summary = format!("the identity trusts {} account(s)", accounts.len());
    Ok(match in_other_clusters(&cx.observer, target)?.len() {
        0 => summary,
        n => format!("{summary}, and holds {n} for other issuers (see status.otherCredentials)"),
    })
}

/// The credentials that the binding made in other clusters with the same name.
pub(super) fn in_other_clusters(
    observer: &Observer,
    bound: &BoundIdentity,
) -> Progress<Vec<OtherCredential>> {
    let mut others = observer.credentials(bound)?;
    others.retain(|credential| bound.made_in_another_cluster(credential));
    others.sort_by_key(|credential| &credential.name);
    let status = |credential: &Credential| OtherCredential {
        name: credential.name.clone(),
        issuer: credential.issuer.clone(),
        subject: credential.subject.clone(),
    };
    Ok(others.into_iter().map(status).collect())
}

/// `room` is how many more credentials Azure allows on the identity.
fn add(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    target: &BoundIdentity,
    account: &Account,
    room: &mut usize,
) -> Progress {
    insert(&mut record.accounts, account.clone());
    let wanted = target.credential_for(account);
    let present = cx.observer.credentials(target)?;
    let equivalent = find_equivalent(&present, &wanted);
    let somebody_elses = equivalent.filter(|found| found.name != wanted.name);
    let exists = present.iter().any(|found| found.name == wanted.name);
    if exists && somebody_elses.is_some() {
        // Ours was edited. It cannot be repaired beside theirs, and must not trust a stranger.
        delete(cx, writer, target, &wanted.name)?;
    }
    if equivalent.is_some_and(|found| found.audiences == wanted.audiences) {
        if somebody_elses.is_some() && !cx.was_true(kind::FEDERATION_READY) {
            // Its maker may have deleted it since the last drift check.
            cx.observer.fresh_credentials(target)?;
        }
        let adoptable = somebody_elses.filter(|_| target.adopts());
        return adoptable.map_or(Ok(()), |found| adopt::credential(cx, writer, target, found));
    }

    cx.observer.fresh_identity(target)?;
    let seen = cx.observer.fresh_credentials(target)?;
    if let Some(found) = somebody_elses {
        let (name, audiences) = (&found.name, found.audiences.join(", "));
        let cause =
            format!("credential {name} already trusts {account}, but for audience {audiences}");
        let blocked = Blocked::stalled(Reason::CredentialConflict, cause);
        return Err(blocked.remedy("correct or delete it").polled());
    }
    if !exists {
        *room = room
            .checked_sub(1)
            .ok_or_else(|| no_room(target, account))?;
    }
    let was_trusted = cx.previous_record(target).is_some_and(|previous| {
        previous.accounts.contains(account) && previous.principal == record.principal
    });
    let event = if was_trusted && cx.was_true(kind::FEDERATION_READY) {
        let how = if exists { "changed" } else { "deleted" };
        Event::repair(
            Drift::Credential,
            format!("the credential for {account} was {how} in Azure"),
        )
    } else {
        let name = target.id.name();
        Event::new(
            "CredentialCreated",
            format!("identity {name} now trusts {account}"),
        )
    };
    record.complete_since = None;
    writer.put_credential(target.profile, &seen, wanted, event)
}

/// Whether the binding's credential for the account is known to trust somebody else now.
pub(super) fn is_edited(observer: &Observer, bound: &BoundIdentity, account: &Account) -> bool {
    let (ours, known) = (
        bound.credential_for(account),
        observer.known_credentials(&bound.id),
    );
    (known.into_iter())
        .any(|found| found.name == ours.name && find_equivalent(&[found], &ours).is_none())
}

/// Azure allows one credential for an issuer and subject, whatever its name.
fn find_equivalent<'a>(present: &[&'a Credential], wanted: &Credential) -> Option<&'a Credential> {
    let mut present = present.iter().copied();
    present.find(|found| (&found.issuer, &found.subject) == (&wanted.issuer, &wanted.subject))
}

fn no_room(target: &BoundIdentity, account: &Account) -> Blocked {
    let cause = format!(
        "identity {} has Azure's limit of {MAX_CREDENTIALS} federated credentials, so it cannot \
         trust {account}",
        target.id.name()
    );
    Blocked::stalled(Reason::CredentialLimit, cause)
        .remedy("delete one, list dead clusters in the profile's retiredIssuers, or use another identity")
        .polled()
}

/// Removes this cluster's trust in every account that is not to be kept.
pub(super) fn prune(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    bound: &BoundIdentity,
    keep: impl Fn(&Account) -> bool,
) -> Progress {
    let present = cx.observer.credentials(bound)?;
    let (kept, mut dropped): (Vec<_>, Vec<_>) = record.accounts.iter().cloned().partition(&keep);

    let mut results = Vec::new();
    for credential in present.iter().filter(|c| bound.certainly_made(c)) {
        let is_for = |account: &Account| bound.made_for(credential, account);
        match Account::from_subject(&credential.subject).filter(is_for) {
            Some(account) if keep(&account) => {}
            Some(account) => insert(&mut dropped, account),
            // Its subject was edited, so only its name is left to go by.
            None if kept.iter().chain(&dropped).any(is_for) => {}
            None => results.push(delete(cx, writer, bound, &credential.name)),
        }
    }
    for account in &kept {
        results.push(delete_if_inherited_and_edited(
            cx, writer, bound, account, &present,
        ));
    }
    for account in dropped {
        let result = all([
            remove(cx, writer, bound, &account, &present),
            delete_if_inherited_and_edited(cx, writer, bound, &account, &present),
        ]);
        if result.is_ok() {
            record.accounts.retain(|other| *other != account);
        }
        results.push(result);
    }
    all(results)?;
    let wanted = kept
        .iter()
        .map(|account| bound.credential_for(account).name);
    adopt::forget_credentials(cx, writer, bound, &Vec::from_iter(wanted))
}

/// Records the spec's accounts that are trusted through a credential which another binding left
/// behind. That bears its maker's name, so only the spec ties it to a binding without status.
pub(super) fn record_inherited(
    cx: &Context,
    record: &mut Record,
    bound: &BoundIdentity,
) -> Progress {
    let policy = cx.policy(bound.profile);
    let desired = cx.desired_of(cx.binding, bound.profile);
    let Some(desired) =
        desired.filter(|d| d.identity == bound.id && policy.covers_identity(&bound.id))
    else {
        return Ok(());
    };
    let present = cx.observer.credentials(bound)?;
    for account in desired
        .accounts
        .into_iter()
        .filter(|a| policy.allows_account(a))
    {
        if let Some(found) = find_equivalent(&present, &bound.credential_for(&account))
            && is_abandoned(cx, bound, found)?
        {
            insert(&mut record.accounts, account);
        }
    }
    Ok(())
}

fn remove(
    cx: &Context,
    writer: &mut Writer,
    bound: &BoundIdentity,
    account: &Account,
    present: &[&Credential],
) -> Progress {
    let ours = bound.credential_for(account);
    let own = present
        .iter()
        .copied()
        .find(|found| bound.made_for(found, account));
    let trusting = find_equivalent(present, &ours);
    // One that somebody has edited is of no use to another binding.
    let is_edited = own.is_some() && own != trusting;
    if !is_edited && is_needed_by_another_binding(cx, bound, account)? {
        return Ok(());
    }
    match (own, trusting) {
        (Some(own), _) => delete(cx, writer, bound, &own.name),
        (None, Some(shared)) if is_abandoned(cx, bound, shared)? => {
            delete(cx, writer, bound, &shared.name)
        }
        // The read may lag behind the mark of its adoption.
        (None, Some(_)) if bound.adopts() => confirm_marks(cx, bound),
        (None, Some(_)) => Ok(()),
        (None, None) if cx.observer.knows_credential(&bound.id, &ours.name) => Ok(()),
        (None, None) => delete_unseen(cx, writer, bound, &ours.name),
    }
}

/// The listing may lag behind a write from before a crash. A lock refuses the delete whether or
/// not there is anything to delete.
fn delete_unseen(cx: &Context, writer: &mut Writer, bound: &BoundIdentity, name: &str) -> Progress {
    require_mark(cx, bound, name)?;
    match writer.delete_credential(bound.profile, &bound.id, name, None) {
        Err(blocked) if blocked.is_refusal() => {
            let timer = Timer::CredentialAbsent(bound.id.clone(), name.into());
            cx.wait_out_lag(timer, format_args!("credential {name} is gone"))
        }
        deleted => deleted,
    }
}

/// A credential that another binding left behind for this one must not go on to trust a stranger.
fn delete_if_inherited_and_edited(
    cx: &Context,
    writer: &mut Writer,
    bound: &BoundIdentity,
    account: &Account,
    present: &[&Credential],
) -> Progress {
    let ours = bound.credential_for(account);
    let is_edited = |found: &&&Credential| {
        found.name != ours.name
            && marks::credential_was_made_for(&found.name, &ours.issuer, &ours.subject)
            && (&found.issuer, &found.subject) != (&ours.issuer, &ours.subject)
    };
    all(present.iter().filter(is_edited).map(|edited| {
        let as_made = Credential {
            name: edited.name.clone(),
            ..ours.clone()
        };
        if is_abandoned(cx, bound, &as_made)? {
            delete(cx, writer, bound, &edited.name)?;
        }
        Ok(())
    }))
}

/// Whether a binding of this cluster made the credential, and no longer wants it. Policy has no
/// say, or sharing a credential would be a way to keep it in spite of `Revoke`.
fn is_abandoned(cx: &Context, bound: &BoundIdentity, credential: &Credential) -> Progress<bool> {
    let profile = bound.profile;
    let is_wanted_in = |desired: Desired| {
        desired.identity == bound.id
            && desired
                .accounts
                .iter()
                .any(|a| a.subject() == credential.subject)
    };
    // By its maker's spec, since the maker may have lost its status.
    let is_wanted_by = |other: &WorkloadIdentityBinding| {
        let owner = profile.owner(other.namespace(), other.name());
        owner.made_credential(&credential.name)
            && cx.desired_of(other, profile).is_some_and(is_wanted_in)
    };
    let bindings = cx.observer.all_bindings()?;
    Ok(
        marks::cluster_made_credential(&profile.spec.cluster_name, &credential.name)
            && !bindings.into_iter().any(is_wanted_by),
    )
}

pub(super) fn is_needed_by_another_binding(
    cx: &Context,
    bound: &BoundIdentity,
    account: &Account,
) -> Progress<bool> {
    let mut others = cx.observer.all_bindings()?.into_iter();
    Ok(others.any(|other| {
        !cx.is_this_binding(other)
            && Record::of(other, &bound.id).is_some_and(|record| record.accounts.contains(account))
    }))
}

/// Removes the credentials that the binding made in clusters that are gone.
pub(super) fn prune_retired_issuers(
    cx: &Context,
    writer: &mut Writer,
    bound: &BoundIdentity,
) -> Progress {
    let mut retired = cx.observer.credentials(bound)?;
    retired.retain(|credential| {
        bound.made_in_another_cluster(credential)
            && bound
                .profile
                .retired_issuers()
                .any(|issuer| issuer == credential.issuer)
    });
    all(retired
        .iter()
        .map(|credential| delete(cx, writer, bound, &credential.name)))
}

fn delete(cx: &Context, writer: &mut Writer, bound: &BoundIdentity, name: &str) -> Progress {
    require_mark(cx, bound, name)?;
    let known = cx.observer.known_credentials(&bound.id);
    let found = known.iter().find(|credential| credential.name == name);
    let subject = found.map_or(name, |credential| &credential.subject);
    let message = format!("identity {} no longer trusts {subject}", bound.id.name());
    let event = Event::new("CredentialDeleted", message);
    writer.delete_credential(bound.profile, &bound.id, name, Some(event))
}

/// An adopted credential's name proves nothing, and its mark may have been taken off since.
fn require_mark(cx: &Context, bound: &BoundIdentity, name: &str) -> Progress {
    match marks::is_azbind_credential(name) {
        true => Ok(()),
        false => confirm_marks(cx, bound),
    }
}

fn confirm_marks(cx: &Context, bound: &BoundIdentity) -> Progress {
    cx.observer.fresh_identity(bound)?;
    tags::wait_for_uncertain_tags(cx, bound)
}
