//! A deleted binding: it either finishes, or says what blocks it and how to let go.

use std::collections::BTreeSet;

use azbind_api::{
    conditions::kind,
    v1alpha1::{DeletionPolicy, OutputState, WorkloadIdentityBinding},
};

use super::{
    cleanup::{clean_up, remove_recorded_access},
    context::Context,
    enforce, hand_back,
    input::has_finalizer,
    publish, quarantine, recover,
    report::Report,
    writer::Writer,
};
use crate::{
    arm::ClientId,
    azure,
    blocked::{Blocked, Progress, ProgressExt, Reason, all},
    bound::BoundIdentity,
    cluster::{ObjectKind, OutputKey},
    inventory::{Inventory, Records},
    request::{Ownership, wanted_outputs},
    step::Event,
};

pub(super) fn tear_down(cx: &Context, writer: &mut Writer, inventory: &mut Inventory) -> Report {
    let mut report = Report::default();
    if !has_finalizer(cx.binding) {
        return report;
    }
    let finalized = finalize(cx, writer, inventory);
    let Err(blocked) = finalized.and_then(|()| writer.remove_finalizer(unsearched_event(cx)))
    else {
        return report;
    };
    // These waits are up to the tenant, who must not be able to dodge `Revoke` with them.
    if matches!(
        blocked.reason,
        Reason::Suspended | Reason::HandingOver | Reason::PolicyDenied
    ) {
        for result in enforce::revoke_forbidden(cx, writer, &mut inventory.identities, false) {
            report.housekeeping(result);
        }
    }
    report.set(kind::READY, Err(explain(cx, blocked)));
    report
}

fn explain(cx: &Context, blocked: Blocked) -> Blocked {
    if blocked.is_progressing() {
        return Blocked {
            reason: Reason::Deleting,
            ..blocked
        };
    }
    let remedy = match cx.deletion_policies.allow(DeletionPolicy::Orphan) {
        true => "To let go and leave Azure as it is, set spec.deletionPolicy: Orphan",
        false => "Policy does not let the binding go and leave Azure as it is",
    };
    Blocked {
        cause: format!("deletion is waiting: {blocked}"),
        remedy: Some(remedy.into()),
        ..blocked
    }
}

fn finalize(cx: &Context, writer: &mut Writer, inventory: &mut Inventory) -> Progress {
    let quarantine = cx.input.quarantine.as_ref();
    quarantine.map_or(Ok(()), quarantine::wait_for_search)?;
    // Deleting the CRD deletes every binding. That is an uninstall, which must cost no access.
    if cx.is_orphaning() || cx.observer.is_uninstalling()? {
        return Ok(());
    }
    if cx.binding.spec.suspend {
        let blocked = Blocked::stalled(Reason::Suspended, "the binding is suspended");
        return Err(blocked.remedy("clear spec.suspend"));
    }
    // What is in quarantine is not handed back, and has no working pods to hand over.
    if quarantine.is_none() {
        // A successor that is to adopt the identity cannot become ready before this.
        if let Ok((target, desired)) = cx.target() {
            hand_back::ensure(cx, writer, &mut inventory.identities, &target, desired)?;
        }
        wait_for_successors(cx, inventory)?;
    }

    let in_azure = clean_up_azure(cx, writer, &mut inventory.identities);
    in_azure.clone().ignore_failure()?;
    let outputs = &mut inventory.outputs;
    let recovered = publish::recover_outputs(cx, outputs);
    let in_spec = all(wanted_outputs(cx.binding)
        .iter()
        .map(|key| publish::release(cx, writer, key)));
    let in_status = publish::release_except(cx, writer, outputs, &[]);
    all([in_azure, recovered, in_spec, in_status])
}

/// Status may be lost, so the spec and the marks in Azure are followed as well.
fn clean_up_azure(cx: &Context, writer: &mut Writer, records: &mut Records) -> Progress {
    let recorded = identities(cx, records).into_iter().flatten();
    all(recorded.map(|bound| match records.get_mut(&bound.id) {
        Some(record) => remove_recorded_access(cx, writer, record, &bound),
        None => Ok(()),
    }))?;

    let searched = cx
        .profile(&cx.binding.spec.profile)
        .map_or(Ok(()), |profile| {
            let widely = cx.give_up_on_search(recover::identities(cx, records, profile));
            all([recover::created_identities(cx, records, profile), widely])
        });
    // What has been found is cleaned up even while the search for more is failing.
    searched.clone().ignore_failure()?;
    let found = identities(cx, records).into_iter();
    let cleaned = all(found.map(|bound| clean_up(cx, writer, records, &bound?)));
    all([cleaned, searched])?;
    cx.target().map_or(Ok(()), |(target, _)| {
        recover::revoke_unrecorded(cx, writer, records, &target)
    })
}

/// Those that status or the spec names.
fn identities<'a>(cx: &Context<'a>, records: &Records) -> Vec<Progress<BoundIdentity<'a>>> {
    let mut identities = cx.bind_all(records);
    let Ok((target, _)) = cx.target() else {
        return identities;
    };
    match (identities.iter_mut().flatten()).find(|bound| bound.id == target.id) {
        // The spec has the last word on whether the identity is somebody else's.
        Some(bound) if target.ownership != Ownership::Created => bound.ownership = target.ownership,
        Some(_) => {}
        None => identities.push(Ok(target)),
    }
    identities
}

/// Names the places that the clean-up gave up on.
fn unsearched_event(cx: &Context) -> Option<Event> {
    let failed = cx.observer.history().failed_azure_reads();
    let unanswered = failed.filter_map(|(read, failure)| {
        let is_a_known_grant = matches!(read, azure::Read::Grant(_));
        (is_a_known_grant || failure.kind.is_transient()).then(|| read.to_string())
    });
    let reads = Vec::from_iter(BTreeSet::from_iter(unanswered)).join(", or ");
    (!reads.is_empty()).then(|| {
        let message = format!(
            "finished the clean-up although azbind cannot {reads}; unless that place is gone, run \
             `azbind orphans` once it can be read"
        );
        Event::new("CleanupIncomplete", message)
    })
}

/// In a rename, this binding keeps working until its successor has the account and the pods.
fn wait_for_successors(cx: &Context, inventory: &Inventory) -> Progress {
    let Some(client_id) = inventory.published.client_id else {
        return Ok(());
    };
    let neighbours = cx.observer.namespace_bindings()?;
    let accounts = inventory.outputs.of_kind(ObjectKind::ServiceAccount);
    for key in accounts
        .filter(|r| r.state == OutputState::Published)
        .map(|r| &r.key)
    {
        let account = &key.name;
        let mut successors =
            (neighbours.iter()).filter(|b| !cx.is_this_binding(b) && b.annotates(account));
        let Some(first) = successors.clone().next() else {
            continue;
        };
        let waiting = match successors.find_map(|other| working_client_id(other, key)) {
            None => "is not ready yet",
            Some(theirs) if theirs != client_id && has_pods_to_move(cx, client_id, account)? => {
                "its pods have not moved yet"
            }
            Some(_) => continue,
        };
        let deleted_at = cx.binding.metadata.deletion_timestamp.as_ref();
        cx.timers
            .poll_pods(deleted_at.map_or(cx.timers.now(), |time| time.0));
        let cause = format!(
            "binding {} takes over account {account}, and {waiting}",
            first.name()
        );
        return Err(Blocked::transient(Reason::HandingOver, cause));
    }
    Ok(())
}

/// Only pods on this account count. Those on one that nobody takes over have nowhere to move.
fn has_pods_to_move(cx: &Context, client_id: ClientId, account: &str) -> Progress<bool> {
    let usage = cx.observer.usage()?;
    Ok(usage.starting
        || usage
            .carried
            .get(&client_id)
            .is_some_and(|on| on.contains(account)))
}

/// The client id that the binding has put on the account, once it also has its grants.
fn working_client_id(binding: &WorkloadIdentityBinding, account: &OutputKey) -> Option<ClientId> {
    let theirs = Inventory::of(binding);
    let works = theirs.outputs.is_published(account) && binding.holds(kind::ROLES_ASSIGNED);
    theirs.published.client_id.filter(|_| works)
}
