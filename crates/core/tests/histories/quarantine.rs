//! Judges a quarantine in the blue cluster: it cuts all that it should and nothing else, says
//! `Ready` only when that is true, and never lets a stolen token work again.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use azbind_api::{
    Reconciled,
    v1alpha1::{QuarantineSpec, WorkloadIdentityQuarantine},
};
use azbind_core::{
    arm::PrincipalId,
    azure::{Identity, Write},
    grants::{GrantId, Held},
    reconcile::{self, Step},
};
use jiff::Timestamp;

use crate::{
    access::{Service, holding, key_of},
    adoption,
    azure::{parent, write_key},
    marks::holders,
    model::Model,
    spec::{BindingKey, BindingName, ClusterId, HOME, Restriction, shared_identity},
    table::Actor,
    verdict::{Verdict, ensure},
};

pub const TOKEN_LIFE: Duration = Duration::from_hours(24);

/// What the judge remembers of a leak.
pub struct Incident {
    is_whole_namespace: bool,
    /// Those as which a quarantined binding's pods could sign in, when it began.
    stolen: BTreeSet<PrincipalId>,
    began: Timestamp,
    pub is_lifted: bool,
    /// A write that was on its way.
    in_flight: Option<(BindingKey, Write)>,
}

impl Incident {
    fn covers(&self, actor: Actor) -> bool {
        actor.is_some_and(|BindingKey(cluster, name)| {
            cluster == ClusterId::Blue
                && (name == BindingName::App
                    || self.is_whole_namespace && name == BindingName::Next)
        })
    }
}

pub fn begin(model: &mut Model, is_whole_namespace: bool) {
    let spec = QuarantineSpec {
        namespace: "team".into(),
        bindings: Vec::from_iter((!is_whole_namespace).then(|| "app".into())),
        reason: None,
    };
    let mut object = WorkloadIdentityQuarantine::new("incident", spec);
    object.metadata.generation = Some(1);
    let cluster = model.cluster_mut(ClusterId::Blue);
    cluster.quarantine = Some(Arc::new(object));
    // The operator breaks a pass off, but cannot recall what that has sent.
    let in_flight = cluster
        .pass
        .take()
        .and_then(|pass| match pass.steps.into_iter().next()? {
            Step::Write(reconcile::Write::Azure { write, .. }, _) => Some((pass.owner, write)),
            _ => None,
        });
    let mut incident = Incident {
        is_whole_namespace,
        stolen: BTreeSet::new(),
        began: model.now,
        is_lifted: false,
        in_flight,
    };
    let azure = &model.azure;
    let sent = incident.in_flight.clone().map(|(_, write)| write);
    let is_being_deleted =
        |key: &String| sent.iter().any(|w| w.is_deletion() && write_key(w) == *key);
    for (key, credential) in azure.credentials.all() {
        if incident.covers(azure.credentials.creator(key))
            && credential.issuer == ClusterId::Blue.issuer()
            && !is_out_of_sight(model, key)
            && !is_being_deleted(key)
        {
            let identity = azure.identities.get(parent(key));
            incident
                .stolen
                .extend(identity.map(|identity| identity.principal_id));
        }
    }
    model.incident = Some(incident);
}

pub fn land_write_in_flight(model: &mut Model) {
    if let Some((owner, write)) = model.incident.as_mut().and_then(|it| it.in_flight.take()) {
        model.note(|| format!("    late, {owner:?}: {write}"));
        model.azure.write(&write, Some(owner), model.now).ok();
        adoption::follow_marks(model, Some(owner));
    }
}

/// A write of a binding's pass, once there has been a quarantine.
pub fn judge_pass(model: &Model, owner: BindingKey, write: &Write) -> Verdict {
    let Some(incident) = model.incident.as_ref().filter(|it| it.covers(Some(owner))) else {
        return Ok(());
    };
    let given_to = match write {
        Write::PutCredential { identity, .. } => {
            let identity = model.azure.identities.get(&identity.to_string());
            identity.map(|identity| identity.principal_id)
        }
        Write::PutGrant(Held::ArmRole(new)) if holders(new).any(|h| h == owner) => {
            Some(new.principal)
        }
        Write::PutGrant(Held::Ledger(new)) => Some(new.id.principal),
        _ => return Ok(()),
    };
    ensure!(incident.is_lifted, "a quarantined binding grants access");
    ensure!(
        model.now > incident.began + TOKEN_LIFE
            || given_to.is_none_or(|principal| !incident.stolen.contains(&principal)),
        "a stolen token gets its access back"
    );
    Ok(())
}

/// A write of the quarantine's.
pub fn judge_removal(model: &Model, write: &Write) -> Verdict {
    let (azure, key) = (&model.azure, write_key(write));
    let incident = model.incident.as_ref().ok_or("no quarantine")?;
    let others = |held| BTreeSet::from_iter(holders(held).filter(|&h| !incident.covers(Some(h))));
    // With no ETags, nothing protects what was written too recently for reads to show it.
    let seen = model.now - azure.read_lag - Duration::from_secs(1);
    match write {
        Write::DeleteGrant(GrantId::ArmRole(_)) => {
            let versions = [
                azure.assignments.get(&key),
                azure.assignments.get_as_of(&key, seen),
            ];
            let is_theirs = |held| holders(held).count() > 0 && others(held).is_empty();
            ensure!(
                versions.into_iter().any(|held| held.is_none_or(is_theirs)),
                "the quarantine deletes a role that somebody else holds"
            );
        }
        Write::PutGrant(Held::ArmRole(new)) => {
            let versions = [
                azure.assignments.get(&key),
                azure.assignments.get_as_of(&key, seen),
            ];
            let is_trimmed = |old| others(old) == holders(new).collect();
            ensure!(
                versions.into_iter().flatten().any(is_trimmed),
                "the quarantine changes more than its bindings' claims"
            );
        }
        Write::DeleteCredential { .. } => {
            let name = key.rsplit('/').next();
            let is_raced = (azure.identities.get_as_of(parent(&key), seen))
                .is_some_and(|then| then.tags.values().any(|adopted| Some(&**adopted) == name));
            ensure!(
                is_raced
                    || azure.credentials.get(&key).is_none()
                    || incident.covers(azure.credentials.creator(&key)),
                "the quarantine deletes somebody else's credential"
            );
        }
        Write::DeleteGrant(GrantId::Ledger(id)) => {
            let key = key_of(holding(id), false);
            let (grants, identity) = (&azure.services.grants, &azure.principals[&id.principal]);
            let is_raced = (azure.identities.get_as_of(identity, seen))
                .zip(azure.identities.get(identity))
                .is_some_and(|(then, now)| is_adopted(then) && !is_adopted(now));
            ensure!(
                is_raced
                    || grants.get(&key).is_none()
                    || grants.creator(&key).is_some()
                    || model.contested.contains(&key),
                "the quarantine deletes somebody else's grant"
            );
        }
        Write::SetTags { .. } | Write::DeleteAdoptedCosmosRole { .. } => {}
        _ => return Err(format!("the quarantine tries to {write}")),
    }
    Ok(())
}

fn is_adopted(identity: &Identity) -> bool {
    identity
        .tags
        .keys()
        .any(|key| key.starts_with("azbind-adopted:"))
}

/// Once Azure has been calm for long enough.
pub fn judge_cut(model: &mut Model) -> Verdict {
    let quarantine = model.cluster(ClusterId::Blue).quarantine.clone();
    let (Some(incident), Some(quarantine)) = (&model.incident, quarantine) else {
        return Ok(());
    };
    let (azure, remaining) = (&model.azure, &quarantine.status.as_ref().unwrap().remaining);
    let reason = &*quarantine.current_condition("Ready").unwrap().reason;
    ensure!(
        ["Succeeded", "AccessRemains", "BindingNotFound"].contains(&reason)
            || azure.spare_is_down && reason == "AzureUnavailable",
        "the quarantine ends as {reason}"
    );
    let is_listed = |kind: &str, principal: PrincipalId| {
        let mut listed = remaining.iter().filter(|one| one.reason != "IssuedToken");
        reason != "Succeeded"
            && listed.any(|one| {
                one.access.kind == kind && one.access.principal_id == Some(principal.to_string())
            })
    };
    let is_stolen =
        |principal| incident.stolen.contains(&principal) && azure.was_alive(principal, model.now);

    for (key, held) in azure
        .assignments
        .all()
        .filter(|(key, _)| !is_out_of_sight(model, key))
    {
        ensure!(
            !holders(held).any(|h| incident.covers(Some(h))),
            "a role is not cut"
        );
        ensure!(
            !is_stolen(held.principal)
                || is_listed("ArmRole", held.principal)
                || !key.starts_with(HOME),
            "a role that remains is not listed"
        );
    }
    for (key, credential) in azure
        .credentials
        .all()
        .filter(|(key, _)| !is_out_of_sight(model, key))
    {
        let principal = azure.identities.get(parent(key)).unwrap().principal_id;
        let is_own = incident.covers(azure.credentials.creator(key));
        ensure!(!is_own, "a credential for {} is not cut", credential.issuer);
        ensure!(
            !is_stolen(principal) || is_listed("FederatedCredential", principal),
            "a credential that remains is not listed"
        );
    }
    for (key, &(principal, access)) in azure.services.grants.all() {
        let listed = is_listed(&access.key().place().kind().to_string(), principal);
        let is_own = incident.covers(azure.services.grants.creator(key));
        let must_show = is_own || access.service() == Service::Graph;
        ensure!(
            !(is_stolen(principal) && must_show) || listed || model.unrecorded.contains(key),
            "{access:?} is neither cut nor listed"
        );
    }
    model.count(if reason == "Succeeded" {
        "quarantines that end ready"
    } else {
        "quarantines that list what remains"
    });
    Ok(())
}

/// Whether only a status that has been lost, or a policy that has been withdrawn, led to it.
fn is_out_of_sight(model: &Model, key: &str) -> bool {
    let is_withdrawn = matches!(
        model.cluster(ClusterId::Blue).restriction,
        Restriction::Everything
            | Restriction::SharedIdentity
            | Restriction::Adoption
            | Restriction::OfRole(_)
    );
    let is_elsewhere = !key.starts_with(HOME) || key.starts_with(&shared_identity());
    let mut lost = model.abandoned.iter().chain(&model.forgotten);
    is_withdrawn && is_elsewhere && lost.any(|(_, lost)| key.starts_with(lost.as_str()))
}
