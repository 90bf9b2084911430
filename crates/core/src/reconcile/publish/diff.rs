//! One object: whose values it holds, and what may be done about them.

use std::time::Duration;

use azbind_api::{
    conditions::kind,
    keys,
    v1alpha1::{OutputState, WorkloadIdentityBinding},
};
use jiff::Timestamp;

use crate::{
    arm::ClientId,
    blocked::{Blocked, Progress, Reason, Severity},
    cluster::{Field, Fields, Manager, Object, ObjectKind, OutputKey},
    observed::{FreshObject, Timer},
    reconcile::context::Context,
    request::{Output, wanted_outputs},
    step::{Drift, Event},
};

/// An uninstall deletes the account a moment before the binding. Bringing it back would only be
/// in the way of the next install.
const UNINSTALL_GRACE: Duration = Duration::from_secs(3);

/// With another provider, KEDA ignores the id or takes it for something else.
const KEDA_PROVIDER: &str = "azure-workload";

/// The apply that makes an object as the binding wants it.
pub(super) struct Change<'a> {
    pub seen: FreshObject<'a>,
    pub fields: Fields,
    pub event: Event,
    /// It replaces a client id that another binding or tool put there, and which may be in use.
    pub displaces: bool,
}

/// Why a different value may be replaced.
#[derive(Clone, Copy, PartialEq)]
enum Overwrite {
    /// It is the binding's own, from an earlier spec or identity.
    Own,
    /// Somebody edited the binding's value by hand.
    Drift,
    /// It is from a binding that no longer wants the object.
    HandOver,
    /// The spec says `takeOver`.
    TakeOver,
}

/// `None` when the object is as wanted.
pub(super) fn diff<'a>(cx: &Context<'a>, output: &Output) -> Progress<Option<Change<'a>>> {
    let seen = cx.observer.object(&output.key)?;
    let mut fields = output.fields.clone();
    if !output.key.kind.is_custom() {
        annotate(&mut fields, keys::BOUND, "true");
    }
    if output.key.kind == ObjectKind::ConfigMap {
        annotate(
            &mut fields,
            keys::CHANGED_AT,
            changed_at(cx, output, seen.value()),
        );
    }
    let change = match seen.value() {
        Some(object) => update(cx, output, object, &mut fields)?,
        None => {
            annotate(&mut fields, keys::CREATED, "true");
            Some((create(cx, output)?, false))
        }
    };
    Ok(change.map(|(event, displaces)| Change {
        seen,
        fields,
        event,
        displaces,
    }))
}

/// The Event for creating the object, unless that must wait.
fn create(cx: &Context, output: &Output) -> Progress<Event> {
    let key = &output.key;
    let not_found =
        |cause, remedy| Blocked::transient(Reason::ServiceAccountNotFound, cause).remedy(remedy);
    if !output.may_create {
        let remedy = match key.kind.is_custom() {
            true => "create it, after its CRD if that is missing, or take it out of publishTo",
            false => "create it, or use mode: Manage",
        };
        return Err(not_found(format!("{key} does not exist"), remedy));
    }
    let before = cx.previous.outputs.state(key);
    if matches!(before, Some(OutputState::Published | OutputState::Missing))
        && key.kind == ObjectKind::ServiceAccount
        && !(cx.timers).has_lasted(Timer::OutputAbsent(key.clone()), UNINSTALL_GRACE)
    {
        return Err(not_found(
            format!("{key} was deleted"),
            "azbind will create it again",
        ));
    }
    let is_repair = before == Some(OutputState::Published)
        || before == Some(OutputState::Missing) && cx.binding.is_observed();
    Ok(if is_repair {
        Event::repair(Drift::Object, format!("{key} was deleted"))
    } else {
        Event::new("Published", format!("created {key}"))
    })
}

/// Completes `fields` for an existing object. Unless it has them all, gives the Event for
/// applying them, and whether that displaces a client id.
fn update(
    cx: &Context,
    output: &Output,
    object: &Object,
    fields: &mut Fields,
) -> Progress<Option<(Event, bool)>> {
    let key = &output.key;
    if object.deleting {
        return Err(Blocked::transient(
            Reason::Progressing,
            format!("{key} is being deleted"),
        ));
    }
    let provider = object.values.get(&Field::Data("provider".into()));
    if key.kind == ObjectKind::TriggerAuthentication && provider.is_none_or(|p| p != KEDA_PROVIDER)
    {
        return Err(conflict(key, "does not use workload identity")
            .remedy(format!("set spec.podIdentity.provider: {KEDA_PROVIDER}")));
    }
    if object.is_created_by_azbind(key) {
        // Every binding co-owns the mark, so that it outlives the one that set it.
        annotate(fields, keys::CREATED, "true");
    } else if key.kind == ObjectKind::ConfigMap {
        return Err(conflict(key, "is somebody else's")
            .remedy("choose another spec.configMap.name, or delete it"));
    }

    let (mut overwrites, mut drifted, mut displaces) = (Vec::new(), Vec::new(), false);
    for (field, wanted) in &output.fields {
        match object.values.get(field) {
            Some(found) if found == wanted => {}
            Some(found) => {
                let why = may_overwrite(cx, output, object, field, found)?;
                displaces |= *field == key.kind.client_id_field()
                    && matches!(why, Overwrite::HandOver | Overwrite::TakeOver)
                    && found.parse::<ClientId>().is_ok();
                if why == Overwrite::Drift {
                    drifted.push(format!("{} changed to {:?}", field.key(), shorten(found)));
                }
                overwrites.push(why);
            }
            None if cx.was_true(kind::SERVICE_ACCOUNT_READY) => {
                drifted.push(format!("{} removed", field.key()));
            }
            None => {}
        }
    }
    if let Some(client_id) = output.client_id().filter(|_| !key.kind.is_custom())
        && (overwrites.contains(&Overwrite::TakeOver) || has_taken_over(output, object))
    {
        annotate(fields, keys::TOOK_OVER, client_id);
    }

    let shows_all = fields
        .iter()
        .all(|(field, wanted)| object.values.get(field) == Some(wanted));
    let own = object.manager(&key.manager(cx.binding.name()));
    if shows_all && own.is_some_and(|manager| manager.fields.iter().eq(fields.keys())) {
        return Ok(None);
    }
    let event = if cx.previous.outputs.is_published(key) && !drifted.is_empty() {
        let drift = if overwrites.contains(&Overwrite::Drift) {
            Drift::Value
        } else {
            Drift::Object
        };
        Event::repair(drift, format!("{key} had {}", drifted.join(", ")))
    } else {
        Event::new("Published", format!("updated {key}"))
    };
    Ok(Some((event, displaces)))
}

/// Goes by the field's managers. A value that somebody would put back is a conflict.
fn may_overwrite(
    cx: &Context,
    output: &Output,
    object: &Object,
    field: &Field,
    found: &str,
) -> Progress<Overwrite> {
    let key = &output.key;
    let own_name = key.manager(cx.binding.name());
    let (own, others): (Vec<&Manager>, Vec<_>) = (object.managers.iter())
        .filter(|manager| manager.fields.contains(field))
        .partition(|manager| manager.name == own_name);
    let (bindings, others): (Vec<&Manager>, Vec<_>) =
        others.into_iter().partition(|m| m.is_binding());

    if !bindings.is_empty() {
        require_no_rival(cx, key, field, &bindings)?;
        if others.is_empty() {
            return Ok(Overwrite::HandOver);
        }
    }
    if others.is_empty() && !own.is_empty() {
        return Ok(Overwrite::Own);
    }
    // A conflict lasts until the other value goes, or the fight would resume as the count expires.
    let is_contested = cx.observer.repairs().is_object_contested(key)
        || cx.previous.outputs.state(key) == Some(OutputState::Conflict);
    let was_bound = match key.kind.is_custom() {
        true => !own.is_empty() || cx.previous.outputs.is_published(key),
        false => object.annotation(keys::BOUND).is_some(),
    };
    let is_one_off_edit =
        was_bound && !is_contested && !others.iter().any(|manager| manager.is_declarative());
    if is_one_off_edit {
        // Somebody who wrote the same id by hand has not drifted when azbind moves on.
        return Ok(if own.is_empty() {
            Overwrite::Drift
        } else {
            Overwrite::Own
        });
    }
    if output.take_over && !has_taken_over(output, object) {
        return Ok(Overwrite::TakeOver);
    }
    let who = others
        .first()
        .map_or("somebody else", |manager| &manager.name);
    let problem = format!("has {} set to {:?} by {who}", field.key(), shorten(found));
    Err(conflict(key, &problem).remedy(match key.kind {
        ObjectKind::ServiceAccount if !output.take_over => "remove it there, or set takeOver: true",
        _ => "remove it there, since azbind will not fight over it",
    }))
}

/// Fails if one of the managers is a live binding that still wants its own value there.
fn require_no_rival(
    cx: &Context,
    key: &OutputKey,
    field: &Field,
    managers: &[&Manager],
) -> Progress {
    let is_rival = |other: &&WorkloadIdentityBinding| {
        managers
            .iter()
            .any(|manager| manager.name == key.manager(other.name()))
            && wanted_outputs(other).contains(key)
            && !(*field == key.kind.client_id_field()
                && borrow_the_same_identity(cx.binding, other))
    };
    let Some(rival) = cx.observer.namespace_bindings()?.into_iter().find(is_rival) else {
        return Ok(());
    };
    let problem = format!(
        "has a different {} from binding {}",
        field.key(),
        rival.name()
    );
    Err(Blocked {
        // In a rename, the old binding is about to be pruned.
        severity: Severity::StalledAfterGrace,
        ..conflict(key, &problem).remedy("remove it from one of the two")
    })
}

fn borrow_the_same_identity(a: &WorkloadIdentityBinding, b: &WorkloadIdentityBinding) -> bool {
    let existing = |binding: &WorkloadIdentityBinding| {
        Some((
            binding.spec.profile.clone(),
            binding.spec.identity.clone()?.existing?.id,
        ))
    };
    existing(a).is_some() && existing(a) == existing(b)
}

/// `takeOver` works once for each client id, so that azbind does not fight a deployer.
fn has_taken_over(output: &Output, object: &Object) -> bool {
    object.annotation(keys::TOOK_OVER) == output.client_id()
}

/// When the ConfigMap's data last changed. A repair is no change to the pods that read it before
/// the drift.
fn changed_at(cx: &Context, output: &Output, object: Option<&Object>) -> Timestamp {
    let digest = output
        .fields
        .get(&Field::annotation(keys::DIGEST))
        .map(String::as_str);
    let on_object = (object.filter(|object| object.annotation(keys::DIGEST) == digest))
        .and_then(|object| object.annotation(keys::CHANGED_AT)?.parse().ok());
    let in_status = (cx.previous.outputs.get(&output.key))
        .and_then(|record| record.revision.as_ref())
        .filter(|revision| Some(revision.digest.as_str()) == digest)
        .and_then(|revision| revision.changed_at);
    // Containers' start times are whole seconds, and one that waited for a new ConfigMap must not
    // seem older than it.
    let now = cx.timers.now_in_microseconds();
    let now = match object {
        Some(_) => now,
        None => Timestamp::from_second(now.as_second()).unwrap_or(now),
    };
    on_object.or(in_status).unwrap_or(now)
}

fn annotate(fields: &mut Fields, key: &str, value: impl ToString) {
    fields.insert(Field::annotation(key), value.to_string());
}

fn conflict(key: &OutputKey, problem: &str) -> Blocked {
    let reason = match key.kind {
        ObjectKind::ConfigMap => Reason::ConfigMapConflict,
        _ => Reason::ServiceAccountConflict,
    };
    Blocked::stalled(reason, format!("{key} {problem}"))
}

fn shorten(value: &str) -> &str {
    &value[..value.floor_char_boundary(64)]
}
