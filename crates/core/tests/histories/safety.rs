//! What must hold of every write to Azure, judged just before it takes effect.

use azbind_api::v1alpha1::DeletionPolicy;
use azbind_core::{
    azure::{self, Credential, RoleAssignment, Tags},
    grants::{GrantId, Held},
    reconcile::Write,
};

use crate::{
    adoption::{self, Judged},
    azure::{condition_of, parent, role_of, write_key},
    leaks::judge_room,
    ledger,
    marks::{claim_of, claims, has_lost_every_mark, holders},
    model::Model,
    pass::Pass,
    publication::judge_cluster_write,
    spec::{BindingKey, ClusterId, Restriction, shared_identity},
    table::{Actor, is_outside},
    verdict::{Verdict, ensure},
};

pub fn judge_write(model: &mut Model, pass: &Pass, write: &Write) -> Verdict {
    let write = match write {
        Write::Azure { write, .. } => write,
        Write::Cluster(write) => return judge_cluster_write(model, pass, write),
    };
    let key = write_key(write);
    judge_grounds(model, pass, write, &key)?;
    ledger::judge_write(model, pass, write)?;
    let rivals = rivals(model, pass, &key);
    if rivals.is_empty() && adoption::judge_write(model, pass, write)? == Judged::Wholly {
        return Ok(());
    }
    if !rivals.is_empty() {
        model.count("writes in a race");
        // The write may bring back what the other cluster has just given up.
        let has_their_claim = matches!(write, azure::Write::PutGrant(Held::ArmRole(new))
            if holders(new).any(|holder| holder.0 != pass.owner.0));
        if has_their_claim || rivals.iter().any(Option::is_some) {
            model.excused.insert(key);
        }
        return Ok(());
    }
    match write {
        azure::Write::CreateIdentity { tags, .. } | azure::Write::SetTags { tags, .. } => {
            judge_tags(model, pass, &key, tags)
        }
        azure::Write::DeleteIdentity(_) => judge_deletion(model, pass, &key),
        azure::Write::PutCredential { .. }
        | azure::Write::PutGrant(Held::Ledger(_))
        | azure::Write::DeleteGrant(GrantId::Ledger(_))
        | azure::Write::DeleteAdoptedCosmosRole { .. } => Ok(()),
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

/// Whatever is granted needs the spec and the policy. No race excuses that.
pub fn judge_grounds(model: &Model, pass: &Pass, write: &azure::Write, key: &str) -> Verdict {
    match write {
        azure::Write::CreateIdentity { .. } => {
            ensure!(
                pass.may_grant(key),
                "an identity is created without a reason"
            );
            judge_room(model, pass, key)?;
        }
        azure::Write::PutCredential { credential, .. } => {
            let Credential {
                issuer, subject, ..
            } = credential;
            ensure!(
                pass.may_grant(parent(key))
                    && pass.spec.trusts(pass.owner, subject)
                    && issuer == pass.owner.0.issuer(),
                "{subject} is trusted without a reason"
            );
        }
        azure::Write::PutGrant(Held::ArmRole(new))
            if claims(new).contains(&claim_of(pass.owner)) =>
        {
            let role = role_of(new);
            ensure!(
                pass.may_grant(&model.azure.principals[&new.principal])
                    && pass.restriction != Restriction::OfRole(role)
                    && pass.spec.roles.contains(&(role, condition_of(new))),
                "{role:?} is granted without a reason"
            );
        }
        _ => {}
    }
    Ok(())
}

/// Those outside the cluster who have changed the thing since the moment that the pass's read of
/// it showed. With no ETags, nothing can prevent such a race.
fn rivals(model: &Model, pass: &Pass, key: &str) -> Vec<Actor> {
    let azure = &model.azure;
    let mut writers = Vec::new();
    // A new principal is taken to have no roles.
    for since in pass
        .read
        .get(key)
        .copied()
        .into_iter()
        .chain(pass.created_at)
    {
        writers.extend(azure.assignments.writers_since(key, since));
    }
    if let Some(&since) = pass.read.get(key) {
        writers.extend(azure.identities.writers_since(key, since));
    }
    let credentials = format!("{key}/");
    // An identity that was not there yet had no credentials either.
    let was_absent = |since: &&_| azure.identities.get_as_of(key, **since).is_none();
    let listed = pass.read.get(&credentials);
    for &since in listed
        .into_iter()
        .chain(pass.read.get(key).filter(was_absent))
    {
        writers.extend(azure.credentials.writers_since(&credentials, since));
    }
    writers.retain(|&writer| is_outside(writer, pass.owner.0));
    writers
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
    ensure!(
        tags.contains_key("azbind-binding") || !identity.tags.contains_key("azbind-binding"),
        "an identity loses its marks"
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
    let mut pods = model.cluster(pass.owner.0).pods.iter();
    ensure!(
        pass.is_deleting() || !pods.any(|(_, carried)| *carried == identity.client_id.to_string()),
        "an identity is deleted while a pod carries it"
    );
    ensure!(
        !is_used_by_another_cluster(model, pass, id),
        "an identity is deleted while another cluster uses it"
    );
    ensure!(
        !model.azure.has_foreign_credential(id),
        "an identity is deleted with somebody else's credential"
    );
    Ok(())
}

fn is_used_by_another_cluster(model: &Model, pass: &Pass, id: &str) -> bool {
    (model.azure.credentials_of(id))
        .filter_map(|(key, _)| model.azure.credentials.creator(key))
        .any(|creator| creator != pass.owner)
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

fn judge_assignment(
    model: &Model,
    pass: &Pass,
    key: &str,
    new: Option<&RoleAssignment>,
) -> Verdict {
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
    // A lagging read may still show a claim that was lost in a race, and so bring it back. So may
    // the operator's memory of a claim that somebody has just wiped.
    let last_written_by = |holder: BindingKey| {
        let mut revisions = model.azure.assignments.revisions(key).iter();
        let last = revisions.rfind(|revision| revision.by == Some(holder))?;
        last.value.as_ref().filter(|_| holder.0 == pass.owner.0)
    };
    let was_wiped =
        |holder| last_written_by(holder).is_some_and(|a| holders(a).any(|h| h == holder));
    let mut added = (new.into_iter().flat_map(holders))
        .filter(|&holder| holder != pass.owner && !before.contains(&claim_of(holder)));
    let restores = others(&before).iter().all(|c| after.contains(c))
        && (model.excused.contains(key) || added.all(was_wiped));
    ensure!(
        others(&before) == others(&after) || restores,
        "another binding's claim on {role:?} is changed"
    );

    if let (Some(old), Some(new)) = (old, new)
        && condition_of(old) != condition_of(new)
    {
        let agrees = |holder| {
            pass.listed_specs.get(&holder).is_some_and(|spec| {
                spec.names(holder, identity) && spec.roles.contains(&(role, condition_of(new)))
            })
        };
        // A sibling's write is remembered, and so undoes an edit by hand that came just after it.
        let wrote_it =
            |holder| last_written_by(holder).is_some_and(|a| condition_of(a) == condition_of(new));
        let is_put_back = !after.contains(&own) && holders(old).any(wrote_it);
        let mut revisions = model.azure.assignments.revisions(key).iter();
        let was_edited = revisions.next_back().is_some_and(|last| last.by.is_none());
        let accepts = |holder| agrees(holder) || was_edited && wrote_it(holder);
        ensure!(
            is_put_back || holders(old).all(|holder| holder == pass.owner || accepts(holder)),
            "the condition of {role:?} is changed under another binding"
        );
    }
    if after.contains(&own) {
        return Ok(());
    }
    let is_dead = model
        .azure
        .identities
        .get(identity)
        .is_none_or(|i| i.principal_id != either.principal);
    // With no mark it is somebody else's identity, which no policy here lends.
    let is_unmarked = *identity != shared_identity() && has_lost_every_mark(model, identity);
    // Only status ties a renamed role to the name by which policy allows it.
    let binding = model.cluster(pass.owner.0).bindings.get(&pass.owner);
    let is_nameless = model.azure.is_renamed(role)
        && !binding.is_some_and(|b| {
            b.resolved_roles.contains(&role) && pass.spec.names(pass.owner, identity)
        });
    let is_revoked = pass.revokes
        && (is_unmarked || is_nameless || !pass.restriction.allows_role(identity, role));
    let is_held_by_typo = pass.spec.may_misspell(role)
        && !pass.beside_typo.contains(&role)
        && !pass.is_deleting()
        && pass.spec.names(pass.owner, identity);
    let is_dropped = if pass.spec.has_role(role) {
        pass.may_take(identity, true)
    } else {
        pass.may_drop(identity, false)
    };
    ensure!(
        is_dead || is_revoked || (is_dropped && !is_held_by_typo),
        "{role:?} is revoked without a reason"
    );
    Ok(())
}
