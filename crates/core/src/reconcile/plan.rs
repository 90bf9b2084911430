//! One round of a pass: runs the stages, and puts a status write where one is needed.

use azbind_api::{
    conditions::{self, kind},
    v1alpha1::BindingStatus,
};
use jiff::Timestamp;

use super::{
    context::Context,
    converge::converge,
    input::{Input, Parsed},
    quarantine,
    report::{Report, Retry},
    teardown::tear_down,
    writer::Writer,
};
use crate::{
    azure,
    blocked::{Access, Blocked, Progress},
    cluster,
    inventory::Inventory,
    observed::{History, Observed, Running},
    step::{Step, Write},
};

pub(crate) struct Plan {
    /// The pass is over when there are none.
    pub steps: Vec<Step>,
    pub requeue: Requeue,
    pub timers: Running,
}

/// When a binding needs another pass, if nothing in the cluster triggers one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Requeue {
    /// When a delay ends.
    pub wake_at: Option<Timestamp>,
    /// Set when something failed, or is awaited in Azure.
    pub retry: Option<Retry>,
}

pub(crate) fn plan(input: &Input, parsed: &Parsed, observed: &Observed, now: Timestamp) -> Plan {
    let cx = Context::new(input, parsed, observed, now);
    let history = observed.history();
    let written = history.written_status();
    let stored = written.map_or_else(|| parsed.status.clone(), Inventory::from_status);

    let mut inventory = stored.clone();
    // Neither a mere attempt nor an orphan is worth waiting for a profile that has been deleted.
    inventory.identities.retain(|record| {
        input.profiles.contains_key(&record.profile)
            || record.principal.is_some() && !cx.is_orphaned(record)
    });
    quarantine::forget_cut_access(&cx, &mut inventory.identities);
    let mut writer = Writer::new(history);
    let mut report = if cx.binding.is_deleting() {
        tear_down(&cx, &mut writer, &mut inventory)
    } else {
        converge(&cx, &mut writer, &mut inventory)
    };
    inventory.quarantine = quarantine::name(&cx, &inventory.identities);

    let steps = if let Some(ended) = early_end(history) {
        report.housekeeping(ended);
        Vec::new()
    } else {
        let writes = writer
            .into_planned(cx.observer.has_planned_reads())
            .into_iter();
        let reads = cx.observer.take_planned_reads().into_iter().map(Step::Read);
        let steps = reads.chain(writes.map(|(write, event)| Step::Write(write, event)));
        let status = written.or(cx.binding.status.as_ref());
        let status = status.cloned().unwrap_or_default();
        with_status(&cx, &report, inventory, (&stored, &status), steps.collect())
    };
    let (wake_at, timers) = cx.timers.finish();
    let retry = report.retry();
    Plan {
        steps,
        requeue: Requeue { wake_at, retry },
        timers,
    }
}

/// A pass ends when the binding is gone, and when its status cannot be written.
fn early_end(history: &History) -> Option<Progress> {
    history.cluster_writes().find_map(|entry| match entry {
        (cluster::Write::RemoveFinalizer, Ok(_)) => Some(Ok(())),
        (write @ cluster::Write::Status(_), Err(failure)) => {
            Some(Err(Blocked::cluster_failed(Access::Write, write, failure)))
        }
        _ => None,
    })
}

/// Status is written ahead of the steps that it must name, and once more at the end of a pass.
fn with_status(
    cx: &Context,
    report: &Report,
    mut inventory: Inventory,
    (stored, stored_status): (&Inventory, &BindingStatus),
    steps: Vec<Step>,
) -> Vec<Step> {
    let is_last = steps.is_empty();
    if report.keeps_previous(cx, &stored_status.conditions) {
        inventory.grants.clone_from(&cx.previous.grants);
    }
    let mut status = stored_status.clone();
    // An edit that needs only housekeeping is acknowledged once that is done, and stays ready.
    if is_last || !(report.is_ready() && conditions::is_true(&status.conditions, kind::READY)) {
        status.observed_generation = cx.binding.metadata.generation.unwrap_or_default();
        status.conditions = report.conditions(cx, &stored_status.conditions, is_last);
    }
    inventory.write_to(&mut status);
    if is_last && let Some(requested) = cx.binding.requested_reconcile() {
        status.last_handled_reconcile = Some(requested.into());
    }

    let must_write = if is_last {
        status != *stored_status
    } else {
        needs_hints(&steps, &inventory, stored) && !inventory.has_same_hints(stored)
    };
    if must_write {
        let write = Write::Cluster(cluster::Write::Status(Box::new(status)));
        return vec![Step::Write(write, None)];
    }
    steps
}

/// Whether a crash after these steps could leave something that only status would lead back to.
fn needs_hints(steps: &[Step], inventory: &Inventory, stored: &Inventory) -> bool {
    // A recovered record must be stored before the marks that it was found by are removed.
    let has_recovered =
        (inventory.identities.iter()).any(|r| stored.identities.get(&r.id).is_none());
    steps.iter().any(|step| match step {
        Step::Read(_) => false,
        Step::Write(write, _) => has_recovered || creates_something(write),
    })
}

fn creates_something(write: &Write) -> bool {
    match write {
        Write::Azure { write, .. } => !azure::Write::is_deletion(write),
        Write::Cluster(cluster::Write::Apply { fields, .. }) => !fields.is_empty(),
        Write::Cluster(_) => false,
    }
}
