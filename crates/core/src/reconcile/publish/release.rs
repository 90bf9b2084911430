//! Taking a binding's values off the objects that it no longer publishes to.

use azbind_api::conditions::kind;

use crate::{
    blocked::{Progress, all},
    cluster::{Fields, OutputKey},
    inventory::Outputs,
    reconcile::{context::Context, input::has_finalizer, writer::Writer},
    step::Event,
};

/// Releases every recorded output, but for those to keep.
pub(in crate::reconcile) fn release_except(
    cx: &Context,
    writer: &mut Writer,
    outputs: &mut Outputs,
    keep: &[OutputKey],
) -> Progress {
    let recorded = outputs.iter().map(|record| &record.key);
    let dropped: Vec<_> = recorded
        .filter(|key| !keep.contains(key))
        .cloned()
        .collect();
    all(dropped.iter().map(|key| {
        release(cx, writer, key)?;
        outputs.remove(key);
        Ok(())
    }))
}

/// An object that azbind created, and that nobody else declares, is deleted.
pub(in crate::reconcile) fn release(
    cx: &Context,
    writer: &mut Writer,
    key: &OutputKey,
) -> Progress {
    let own = key.manager(cx.binding.name());
    let seen = cx.observer.object(key)?;
    let Some(object) = seen.value().filter(|object| object.manager(&own).is_some()) else {
        return Ok(());
    };
    let is_declared = object
        .managers
        .iter()
        .any(|m| m.name != own && m.is_declarative());
    if object.is_created_by_azbind(key) && !is_declared {
        writer.delete_object(&seen, Event::new("Released", format!("deleted {key}")))
    } else {
        let event = Event::new("Released", format!("took azbind's values off {key}"));
        writer.apply(&seen, Fields::new(), event)
    }
}

/// Records the objects that the binding has applied to, if status names none although the
/// finalizer shows that the binding is not new.
pub(in crate::reconcile) fn recover_outputs(cx: &Context, outputs: &mut Outputs) -> Progress {
    let may_be_lost =
        cx.previous.outputs.is_empty() && !cx.was_true(kind::READY) && has_finalizer(cx.binding);
    if may_be_lost && !cx.is_orphaning() {
        for key in cx.observer.outputs()? {
            outputs.upsert(key);
        }
    }
    Ok(())
}
