//! Deletes the quarantine, and follows its bindings on their way back.

use anyhow::Context as _;
use azbind_api::{
    conditions::{is_under_way, kind, reason},
    keys,
    v1alpha1::{WorkloadIdentityBinding, WorkloadIdentityQuarantine},
};
use azbind_core::quarantine::Hold;
use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams, Patch},
};
use serde_json::json;

use super::{
    report::{Lifted, Return},
    target::Target,
};
use crate::{
    cluster::{Cluster, full_name, list, list_where, patch_params},
    exit::BadInput,
    ui::{self, Health, Line, Progress},
    wait::Timeout,
};

/// `now` also ends the holds.
pub(crate) async fn lift(
    cluster: &Cluster,
    target: &Target,
    now: bool,
    timeout: &Timeout,
) -> anyhow::Result<Lifted> {
    let (api, name) = (
        cluster.all::<WorkloadIdentityQuarantine>(),
        target.object_name(),
    );
    let mut others = list(&api).await?;
    others.retain(|quarantine| target.is_in(quarantine));
    let count = others.len();
    others.retain(|quarantine| quarantine.name() != name || !target.is_all_of(quarantine));
    let exists = others.len() < count;
    if exists {
        let deleted = api.delete(&name, &DeleteParams::default()).await;
        deleted.with_context(|| format!("cannot delete quarantine {name}"))?;
        ui::note(&Line::new().plain(format_args!("Deleted quarantine {name}.")));
    }
    let is_free = |binding: &str| {
        target.includes(binding) && !others.iter().any(|q| q.covers(&target.namespace, binding))
    };
    let has_ended_holds = now && end_holds(cluster, target, is_free).await?;
    if !exists && !has_ended_holds && others.is_empty() {
        let hint = "`kubectl get wiq` lists them";
        return Err(BadInput(format!("{target} is in no quarantine; {hint}")).into());
    }

    let mut bindings = list::<WorkloadIdentityBinding>(&cluster.within(&target.namespace)).await?;
    bindings.retain(|binding| is_free(binding.name()));
    let progress = Progress::start(format_args!("Waiting for {target} to come back"));
    let follow = |binding| follow(cluster, binding, now, timeout, &progress);
    let returns = try_join_all(bindings.into_iter().map(follow)).await?;
    Ok(Lifted::new(
        returns,
        others.iter().map(|q| q.name().into()).collect(),
    ))
}

/// Says whether there were any. A hold that is about a binding which is not free stays.
async fn end_holds(
    cluster: &Cluster,
    target: &Target,
    is_free: impl Fn(&str) -> bool,
) -> anyhow::Result<bool> {
    let (now, mut has_ended) = (Timestamp::now(), false);
    let marked = ListParams::default().labels(keys::HOLD);
    for object in list_where::<ConfigMap>(&cluster.all(), marked).await? {
        let Ok(hold) = Hold::from_config_map(&object) else {
            continue;
        };
        let is_asked_for = hold.namespace == target.namespace
            && (target.binding.is_none() || !hold.bindings.is_empty())
            && hold.bindings.iter().all(|name| is_free(name));
        if is_asked_for && hold.until > now {
            // The operator's clock may be behind this one.
            let patch = Patch::Merge(json!({"data": {Hold::UNTIL: Timestamp::UNIX_EPOCH}}));
            let api = cluster.within::<ConfigMap>(&object.namespace().unwrap_or_default());
            let patched = api.patch(&object.name_any(), &patch_params(), &patch).await;
            patched.with_context(|| format!("cannot end the hold {}", object.name_any()))?;
            ui::note(&Line::new().plain(format_args!(
                "Ended the hold on principal {}.",
                hold.principal
            )));
            has_ended = true;
        }
    }
    Ok(has_ended)
}

async fn follow(
    cluster: &Cluster,
    mut binding: WorkloadIdentityBinding,
    now: bool,
    timeout: &Timeout,
    progress: &Progress,
) -> anyhow::Result<Return> {
    let (api, mut last_step) = (cluster.within(binding.namespace()), String::new());
    let is_done = |binding: &WorkloadIdentityBinding| match binding.condition(kind::READY) {
        // Once the quarantine is gone the binding is authorized, and only a hold is in its way.
        Some(ready) if ready.reason == reason::QUARANTINED => {
            !now && binding.holds(kind::AUTHORIZED)
        }
        Some(ready) if is_under_way(ready) => {
            if ready.message != last_step {
                last_step.clone_from(&ready.message);
                let step = format!("{}: {last_step}", full_name(binding));
                progress.note(&Health::Pending.mark().plain(step));
            }
            false
        }
        other => other.is_some(),
    };
    let has_ended = timeout.wait(api, &mut binding, is_done).await?;
    Ok(Return::of(&binding, has_ended))
}
