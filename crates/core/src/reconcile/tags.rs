//! An identity's tags: the ownership marks, and those that users ask for. Anybody else's stay.

use azbind_api::conditions::kind;

use super::{context::Context, writer::Writer};
use crate::{
    azure::{Identity, Tags},
    blocked::{Blocked, Progress, Reason},
    bound::BoundIdentity,
    inventory::{Record, insert},
    marks::{self, ISSUER_TAG, MAX_TAGS, Owner},
    observed::FreshIdentity,
    request::Ownership,
    step::{Drift, Event},
};

pub(super) fn ensure(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    target: &BoundIdentity,
    identity: &Identity,
    wanted: &Tags,
) -> Progress {
    // An adopted identity keeps the tags that it had, and has a claim in place of the issuer tag.
    if target.ownership != Ownership::Created {
        return Ok(());
    }
    // Another cluster may want other values. Only an edit of this spec overrules it, once.
    let credentials = cx.observer.credentials(target)?;
    let is_shared = credentials
        .iter()
        .any(|c| target.made_in_another_cluster(c));
    let overwrite = !is_shared || !cx.binding.is_observed();

    let placed = cx.previous_record(target).map_or(&[][..], |r| &r.tag_keys);
    let mut tags = marked_in_use(merge(&identity.tags, wanted, placed, overwrite), target);
    let conflict = concede_contested(cx, identity, &mut tags);
    if tags == identity.tags {
        record.tag_keys = wanted.keys().cloned().collect();
        return conflict;
    }
    for key in wanted.keys() {
        insert(&mut record.tag_keys, key.clone());
    }
    take_over_issuer_tag(&mut tags, target);
    if record.has_ledger() {
        wait_for_uncertain_tags(cx, target)?;
    }
    let event = event(cx, identity, &tags, placed);
    let seen = cx.observer.fresh_identity(target)?;
    wait_for_disputed_ledger(cx, target)?;
    writer.set_tags(target.profile, &seen, tags, Some(event))?;
    // A dropped tag is removed once. If it comes back, it is somebody else's.
    record.tag_keys = wanted.keys().cloned().collect();
    conflict
}

/// Leaves the tags that another program keeps changing as they are, and reports them.
fn concede_contested(cx: &Context, identity: &Identity, tags: &mut Tags) -> Progress {
    let mut contested = Vec::new();
    tags.retain(|key, value| {
        let found = marks::tag(&identity.tags, key);
        if found == Some(value)
            || !(cx.observer.repairs()).is_tag_contested(&identity.id, key, value)
        {
            return true;
        }
        contested.push(key.clone());
        found.map(|theirs| *value = theirs.into()).is_some()
    });
    if contested.is_empty() {
        return Ok(());
    }
    let cause = format!(
        "somebody keeps changing these tags of identity {}, so azbind leaves them alone: {}",
        identity.id.name(),
        contested.join(", ")
    );
    Err(Blocked::stalled(Reason::TagConflict, cause).remedy(
        "make the binding or profile agree with the Azure Policy or tool that sets them, or stop \
         that and set them once by hand",
    ))
}

/// `found` with the wanted tags, and without those that azbind `placed` but no longer wants.
fn merge(found: &Tags, wanted: &Tags, placed: &[String], overwrite: bool) -> Tags {
    let mut tags = found.clone();
    tags.retain(|key, _| !contains(placed, key) || marks::tag(wanted, key).is_some());
    for (key, value) in wanted {
        if marks::tag(&tags, key).is_none_or(|found| found != value && overwrite) {
            set(&mut tags, key, value);
        }
    }
    tags
}

fn event(cx: &Context, identity: &Identity, tags: &Tags, placed: &[String]) -> Event {
    let changed = (tags.iter()).filter(|&(key, value)| identity.tags.get(key) != Some(value));
    let drifted: Vec<_> = (changed.map(|(key, _)| key.as_str()))
        .filter(|key| contains(placed, key) || marks::is_reserved_tag(key))
        // The issuer tag also goes missing when another cluster leaves.
        .filter(|key| *key != ISSUER_TAG)
        .collect();
    let name = identity.id.name();
    if cx.was_true(kind::IDENTITY_READY) && !drifted.is_empty() {
        let keys = drifted.join(", ");
        Event::repair(
            Drift::Tag,
            format!("identity {name} had a missing or different tag: {keys}"),
        )
    } else {
        Event::new(
            "IdentityTagged",
            format!("updated the tags of identity {name}"),
        )
    }
}

/// Puts the ownership marks back on an identity that has been stripped of them.
pub(super) fn restore_marks(
    cx: &Context,
    writer: &mut Writer,
    bound: &BoundIdentity,
    seen: &FreshIdentity,
) -> Progress {
    let Some(identity) = seen.value() else {
        return Ok(());
    };
    let tags = marked(identity.tags.clone(), bound.owner());
    wait_for_disputed_ledger(cx, bound)?;
    writer.set_tags(bound.profile, seen, tags, None)
}

/// Takes the issuer tag off an identity that stays, so that it is not mistaken for one that a
/// lost status has forgotten. Events come only with writes, so one is made for it in any case.
pub(super) fn mark_retained(
    cx: &Context,
    writer: &mut Writer,
    bound: &BoundIdentity,
    seen: &FreshIdentity,
    event: Option<Event>,
) -> Progress {
    let Some(identity) = seen.value() else {
        return Ok(());
    };
    let mut tags = identity.tags.clone();
    if bound.is_tagged_in_use(identity) {
        remove(&mut tags, ISSUER_TAG);
    } else if event.is_none() {
        return Ok(());
    }
    wait_for_disputed_ledger(cx, bound)?;
    writer.set_tags(bound.profile, seen, tags, event)
}

/// Adds the ownership marks and the issuer tag. Another cluster's is no reason for a write, so it
/// stays. The tag gives way to users' tags at Azure's limit.
pub(super) fn marked_in_use(tags: Tags, bound: &BoundIdentity) -> Tags {
    let profile = bound.profile;
    let mut tags = marked(tags, bound.owner());
    let is_retired = |found| (profile.retired_issuers()).any(|i| marks::issuer_digest(i) == found);
    if marks::tag(&tags, ISSUER_TAG).is_none_or(is_retired) {
        set_issuer(&mut tags, bound);
    }
    if tags.len() > MAX_TAGS {
        remove(&mut tags, ISSUER_TAG);
    }
    tags
}

/// The issuer tag gives way to the ledger as well.
pub(super) fn without_issuer_tag(tags: &Tags) -> Tags {
    let mut tags = tags.clone();
    remove(&mut tags, ISSUER_TAG);
    tags
}

/// A write replaces every tag, and must not bring back that of a cluster which has just left.
pub(super) fn take_over_issuer_tag(tags: &mut Tags, bound: &BoundIdentity) {
    if marks::tag(tags, ISSUER_TAG).is_some() {
        set_issuer(tags, bound);
    }
}

/// Waits while a read may lack a write of the ledger, which the next write would then undo.
pub(super) fn wait_for_uncertain_tags(cx: &Context, bound: &BoundIdentity) -> Progress {
    let Some(end) = cx.observer.tags_in_doubt_until(&bound.id) else {
        return Ok(());
    };
    cx.timers.wake_at(end);
    let name = bound.id.name();
    let cause = format!("making sure that identity {name} has not just been tagged");
    Err(Blocked::transient(Reason::Progressing, cause))
}

/// What looks like lag may be another cluster's new entry, which acting now would overlook.
pub(super) fn wait_for_disputed_ledger(cx: &Context, bound: &BoundIdentity) -> Progress {
    if cx.observer.is_ledger_disputed(&bound.id) {
        wait_for_uncertain_tags(cx, bound)?;
    }
    Ok(())
}

fn set_issuer(tags: &mut Tags, bound: &BoundIdentity) {
    set(
        tags,
        ISSUER_TAG,
        &marks::issuer_digest(&bound.profile.issuer),
    );
}

fn marked(mut tags: Tags, owner: &Owner) -> Tags {
    for (key, value) in owner.tags() {
        set(&mut tags, key, value);
    }
    tags
}

/// Keys ignore case, so one that is there already keeps its spelling.
fn set(tags: &mut Tags, key: &str, value: &str) {
    let spelled = tags.keys().find(|found| found.eq_ignore_ascii_case(key));
    tags.insert(spelled.map_or(key, String::as_str).to_owned(), value.into());
}

fn remove(tags: &mut Tags, key: &str) {
    tags.retain(|found, _| !found.eq_ignore_ascii_case(key));
}

fn contains(keys: &[String], key: &str) -> bool {
    keys.iter().any(|other| other.eq_ignore_ascii_case(key))
}
