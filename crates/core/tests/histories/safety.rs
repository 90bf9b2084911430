//! What must hold of every write, judged just before it takes effect.

use azbind_api::binding::{BindingStatus, DeletionPolicy};
use azbind_core::{
    azure::{self, Assignment, Credential, Identity, Tags},
    cluster,
    grants::Held,
    reconcile::Write,
};

use crate::{
    azure::{parent, role_of, write_key},
    cluster::{client_id, is_helms},
    marks::{claim_of, claims, has_lost_every_mark},
    model::Model,
    pass::Pass,
    spec::{BindingKey, ClusterId, shared_identity},
    table::Revision,
    verdict::{Verdict, ensure},
};

pub fn judge_write(model: &mut Model, pass: &Pass, write: &Write) -> Verdict {
    let write = match write {
        Write::Azure { write, .. } => write,
        Write::Cluster(write) => return judge_cluster_write(model, pass, write),
    };
    let key = write_key(write);
    if is_race(model, pass, &key) {
        model.count("writes in a race");
        model.excused.insert(key);
        return Ok(());
    }
    match write {
        azure::Write::CreateIdentity { tags, .. } => {
            ensure!(
                pass.may_grant(&key),
                "an identity is created without a reason"
            );
            judge_tags(model, pass, &key, tags)
        }
        azure::Write::SetTags { tags, .. } => judge_tags(model, pass, &key, tags),
        azure::Write::DeleteIdentity(_) => judge_deletion(model, pass, &key),
        azure::Write::PutCredential { credential, .. } => {
            let Credential {
                issuer, subject, ..
            } = credential;
            ensure!(
                pass.may_grant(parent(&key))
                    && pass.spec.trusts(pass.owner, subject)
                    && issuer == pass.owner.0.issuer(),
                "{subject} is trusted without a reason"
            );
            Ok(())
        }
        azure::Write::DeleteCredential { .. } => {
            ensure!(
                parent(&key) != shared_identity() || pass.has_lock_on(parent(&key)),
                "a shared identity is changed without its lock"
            );
            judge_distrust(model, pass, &key)
        }
        azure::Write::PutGrant(Held::ArmRole(new)) => {
            judge_assignment(model, pass, &key, Some(new))
        }
        azure::Write::DeleteGrant(_) => judge_assignment(model, pass, &key, None),
    }
}

/// The pass did read the thing, but somebody else has changed it since the moment that the
/// read showed. With no ETags, nothing can prevent that.
fn is_race(model: &Model, pass: &Pass, key: &str) -> bool {
    let (azure, owner) = (&model.azure, pass.owner);
    (pass.created_at).is_some_and(|since| azure.assignments.changed_by_others(key, owner, since))
        || pass.read.iter().any(|(read, &since)| {
            let has_changed = || {
                azure.assignments.changed_by_others(key, owner, since)
                    || azure.identities.changed_by_others(key, owner, since)
            };
            (read == key && has_changed())
                || (read.strip_suffix('/') == Some(key)
                    && azure.credentials.changed_by_others(read, owner, since))
        })
}

fn judge_tags(model: &Model, pass: &Pass, id: &str, tags: &Tags) -> Verdict {
    let Some(identity) = model.azure.identities.get(id) else {
        return Ok(());
    };
    judge_ownership(model, pass, id)?;
    ensure!(
        tags.get("cost-centre") == identity.tags.get("cost-centre"),
        "somebody else's tag is changed"
    );
    Ok(())
}

fn judge_ownership(model: &Model, pass: &Pass, id: &str) -> Verdict {
    let creator = model.azure.identities.creator(id);
    ensure!(
        creator.is_some_and(|m| m.1 == pass.owner.1),
        "somebody else's identity is changed"
    );
    Ok(())
}

fn judge_deletion(model: &Model, pass: &Pass, id: &str) -> Verdict {
    let Some(identity) = model.azure.identities.get(id) else {
        return Ok(());
    };
    judge_ownership(model, pass, id)?;
    ensure!(
        pass.may_take(id, true) && pass.spec.deletion == DeletionPolicy::Delete,
        "an identity is deleted without a reason"
    );
    let mut pods = model.cluster(pass.owner.0).pods.values();
    ensure!(
        pass.is_deleting() || !pods.any(|carried| *carried == identity.client_id.to_string()),
        "an identity is deleted while a pod carries it"
    );
    let mut creators = (model.azure.credentials_of(id))
        .filter_map(|(key, _)| model.azure.credentials.creator(key));
    ensure!(
        creators.all(|creator| creator == pass.owner),
        "an identity is deleted while another cluster uses it"
    );
    Ok(())
}

fn judge_distrust(model: &Model, pass: &Pass, key: &str) -> Verdict {
    let Some(Credential { subject, .. }) = model.azure.credentials.get(key) else {
        return Ok(());
    };
    let (owner, identity) = (pass.owner, parent(key));
    let cluster_id: Option<ClusterId> = model
        .azure
        .credentials
        .creator(key)
        .map(|creator| creator.0);
    ensure!(
        cluster_id == Some(owner.0),
        "somebody else's credential is deleted"
    );
    // An edited one trusts nobody who is wanted.
    let is_revoked = pass.revokes
        && (subject == "edited" || !pass.restriction.allows_subject(identity, subject));
    ensure!(
        is_revoked || pass.may_take(identity, pass.spec.trusts(owner, subject)),
        "{subject} loses its credential without a reason"
    );
    Ok(())
}

fn judge_assignment(model: &Model, pass: &Pass, key: &str, new: Option<&Assignment>) -> Verdict {
    let old = model.azure.assignments.get(key);
    let Some(either) = old.or(new) else {
        return Ok(());
    };
    let (role, identity) = (role_of(either), &model.azure.principals[&either.principal]);
    let own = claim_of(pass.owner);
    let [before, after] = [old, new].map(|a| a.map(claims).unwrap_or_default());
    let others = |claims: &[String]| Vec::from_iter(claims.iter().filter(|c| **c != own).cloned());
    ensure!(
        old.is_none() || model.azure.assignments.creator(key).is_some(),
        "somebody else's assignment is changed"
    );
    // A lagging read may still show a claim that was lost in a race, and so bring it back.
    let restores = model.excused.contains(key) && others(&before).iter().all(|c| after.contains(c));
    ensure!(
        others(&before) == others(&after) || restores,
        "another binding's claim on {role:?} is changed"
    );

    if let Some(new) = new.filter(|_| after.contains(&own)) {
        let wanted = (role, new.condition.as_deref());
        ensure!(
            pass.may_grant(identity) && pass.spec.roles.contains(&wanted),
            "{role:?} is granted without a reason"
        );
        return Ok(());
    }
    let is_dead = model
        .azure
        .identities
        .get(identity)
        .is_none_or(|i| i.principal_id != either.principal);
    // With no mark it is somebody else's identity, which no policy here lends.
    let is_unmarked = *identity != shared_identity() && has_lost_every_mark(model, identity);
    let is_revoked = pass.revokes && (is_unmarked || !pass.restriction.allows_role(identity, role));
    let is_held_by_typo =
        pass.spec.typo && !pass.is_deleting() && pass.spec.names(pass.owner, identity);
    ensure!(
        is_dead
            || is_revoked
            || (pass.may_take(identity, pass.spec.has_role(role)) && !is_held_by_typo),
        "{role:?} is revoked without a reason"
    );
    Ok(())
}

fn judge_cluster_write(model: &Model, pass: &Pass, write: &cluster::Write) -> Verdict {
    if let cluster::Write::Status(status) = write
        && let Some(client_id) = &status.client_id
        && is_ready(status)
        && !pass.spec.suspend
        && !(pass.binding().status.as_ref()).is_some_and(|old| {
            is_ready(old) && old.observed_generation == status.observed_generation
        })
    {
        return judge_publication(model, pass, client_id);
    }
    let (cluster::Write::Apply { key, .. } | cluster::Write::Delete { key, .. }) = write else {
        return Ok(());
    };
    ensure!(!pass.spec.suspend, "a suspended binding changes {key}");
    let object = model
        .cluster(pass.owner.0)
        .objects
        .get(&(pass.owner.namespace(), key.name.clone()));
    match write {
        cluster::Write::Apply { fields, .. } => {
            let published = pass
                .binding()
                .status
                .as_ref()
                .and_then(|s| s.client_id.as_ref());
            let shown = object.and_then(|object| client_id(&object.values));
            match client_id(fields) {
                id @ Some(new) if id != published && id != shown => {
                    judge_publication(model, pass, new)
                }
                _ => Ok(()),
            }
        }
        cluster::Write::Delete { version, .. } => {
            let doomed = object.filter(|object| object.version == *version);
            ensure!(!doomed.is_some_and(is_helms), "Helm's {key} is deleted");
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Also asked when a binding first calls itself ready for a spec.
fn judge_publication(model: &Model, pass: &Pass, client_id: &str) -> Verdict {
    let (azure, owner) = (&model.azure, pass.owner);
    let mut ever = azure
        .identities
        .revisions_under("")
        .flatten()
        .filter_map(|r| r.value.as_ref());
    let Some(Identity {
        id, principal_id, ..
    }) = ever.find(|i| i.client_id.to_string() == client_id)
    else {
        return Err(format!("{client_id} is published, but is no identity's"));
    };
    ensure!(
        pass.may_grant(&id.to_string()) && !pass.spec.typo,
        "an id is published without a reason"
    );
    for (account, _) in &pass.spec.accounts {
        let is_it =
            |c: &Credential| c.subject == account.subject(owner) && c.issuer == owner.0.issuer();
        ensure!(
            azure
                .credentials
                .revisions_under(&format!("{id}/"))
                .any(|revisions| was_put_in_place(model, revisions, owner, is_it)),
            "an id is published before it trusts {account:?}"
        );
    }
    for &(role, _) in &pass.spec.roles {
        let is_it = |a: &Assignment| a.principal == *principal_id && role_of(a) == role;
        ensure!(
            azure
                .assignments
                .revisions_under("")
                .any(|revisions| was_put_in_place(model, revisions, owner, is_it)),
            "an id is published before it has {role:?}"
        );
    }
    Ok(())
}

/// It is there, or was until it went unseen by the binding, whose next drift check finds that.
fn was_put_in_place<T>(
    model: &Model,
    revisions: &[Revision<T>],
    owner: BindingKey,
    is_it: impl Fn(&T) -> bool,
) -> bool {
    let last = revisions
        .iter()
        .rposition(|r| r.value.as_ref().is_some_and(&is_it));
    let went_unseen =
        |end: &Revision<T>| end.by != Some(owner) || model.was_forgotten(owner, end.at);
    last.is_some_and(|last| revisions.get(last + 1).is_none_or(went_unseen))
}

fn is_ready(status: &BindingStatus) -> bool {
    (status.conditions.iter()).any(|c| c.type_ == "Ready" && c.status == "True")
}
