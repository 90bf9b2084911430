//! Makes the quarantine, or has one that exists checked again, and shows each removal.

use anyhow::Context as _;
use azbind_api::{
    Reconciled,
    conditions::{kind, reason},
    keys,
    v1alpha1::{QuarantineSpec, WorkloadIdentityBinding, WorkloadIdentityQuarantine},
};
use kube::api::{Patch, PostParams};
use serde_json::json;

use super::{report::Cut, target::Target};
use crate::{
    cluster::{Cluster, get, list, patch_params},
    exit::BadInput,
    ui::{self, Health, Line, Progress},
    wait::Timeout,
};

pub(crate) async fn cut(
    cluster: &Cluster,
    target: &Target,
    why: Option<String>,
    timeout: &Timeout,
) -> anyhow::Result<Cut> {
    let mut quarantine = request(cluster, target, why).await?;
    let mut shown = (quarantine.status.clone().unwrap_or_default()).removed;
    let progress = Progress::start(format_args!("Waiting for the operator to cut {target} off"));
    let is_done = |quarantine: &WorkloadIdentityQuarantine| {
        for access in quarantine.status.iter().flat_map(|status| &status.removed) {
            if !shown.contains(access) {
                progress.note(&Health::Ok.mark().plain(format_args!("removed {access}")));
                shown.push(access.clone());
            }
        }
        let ready = quarantine.current_condition(kind::READY);
        ready
            .inspect(|ready| progress.set(&ready.message))
            .is_some()
            && quarantine.requested_reconcile().is_none()
            && quarantine.current_condition(kind::RECONCILING).is_none()
    };
    let has_ended = timeout
        .wait(cluster.all(), &mut quarantine, is_done)
        .await?;
    drop(progress);

    let mut cut = Cut::of(&quarantine);
    if !has_ended {
        cut.time_out(timeout);
    } else if cut.reason == reason::BINDING_NOT_FOUND {
        let bindings = list::<WorkloadIdentityBinding>(&cluster.within(&target.namespace)).await?;
        let asked = target.binding.as_deref().unwrap_or_default();
        if let Some(near) = ui::nearest(asked, bindings.iter().map(|other| other.name())) {
            cut.message += &format!("; did you mean {near}?");
        }
    }
    Ok(cut)
}

async fn request(
    cluster: &Cluster,
    target: &Target,
    reason: Option<String>,
) -> anyhow::Result<WorkloadIdentityQuarantine> {
    let (api, name) = (
        cluster.all::<WorkloadIdentityQuarantine>(),
        target.object_name(),
    );
    let Some(existing) = get(&api, &name).await? else {
        let spec = QuarantineSpec {
            namespace: target.namespace.clone(),
            bindings: Vec::from_iter(target.binding.clone()),
            reason,
        };
        let params = PostParams {
            field_manager: patch_params().field_manager,
            ..PostParams::default()
        };
        let created = match api
            .create(&params, &WorkloadIdentityQuarantine::new(&name, spec))
            .await
        {
            Err(kube::Error::Api(status)) if status.code == 422 => {
                return Err(BadInput(status.message).into());
            }
            other => other.with_context(|| format!("cannot create quarantine {name}"))?,
        };
        ui::note(&Line::new().plain(format_args!("Created quarantine {name}.")));
        return Ok(created);
    };
    if !target.is_all_of(&existing) {
        return Err(BadInput(format!(
            "quarantine {name} exists and is not about {target} alone; edit it, or apply one with \
             another name"
        ))
        .into());
    }
    let mut patch = json!({"metadata": {"annotations": {keys::RECONCILE: jiff::Timestamp::now()}}});
    if let Some(reason) = reason {
        patch["spec"] = json!({"reason": reason});
    }
    let patched = api
        .patch(&name, &patch_params(), &Patch::Merge(patch))
        .await;
    patched.with_context(|| format!("cannot have quarantine {name} checked again"))
}
