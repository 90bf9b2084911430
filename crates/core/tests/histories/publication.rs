//! What must hold of every write to the cluster, judged just before it takes effect.

use azbind_api::v1alpha1::BindingStatus;
use azbind_core::{
    azure::{Credential, Identity, RoleAssignment},
    cluster,
};

use crate::{
    access::key_of,
    azure::role_of,
    cluster::{client_id, is_helms},
    marks::{holders, identity_with},
    model::Model,
    pass::Pass,
    spec::BindingKey,
    table::{Revision, is_outside},
    verdict::{Verdict, ensure},
};

pub fn judge_cluster_write(model: &Model, pass: &Pass, write: &cluster::Write) -> Verdict {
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
    let Some(Identity {
        id, principal_id, ..
    }) = identity_with(model, client_id)
    else {
        return Err(format!("{client_id} is published, but is no identity's"));
    };
    ensure!(
        pass.may_grant(&id.to_string()) && !pass.spec.typo && !pass.spec.is_invalid(),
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
        let is_it = |a: &RoleAssignment| a.principal == *principal_id && role_of(a) == role;
        // A sibling may assign and revoke it again after somebody has taken it from this binding.
        let is_own = |a: &RoleAssignment| is_it(a) && holders(a).any(|holder| holder == owner);
        ensure!(
            azure
                .assignments
                .revisions_under("")
                .any(|revisions| was_put_in_place(model, revisions, owner, is_it)
                    || was_put_in_place(model, revisions, owner, is_own)),
            "an id is published before it has {role:?}"
        );
    }
    for &access in &pass.spec.access {
        let is_given = [false, true].into_iter().any(|is_foreign| {
            let revisions = azure
                .services
                .grants
                .revisions(&key_of((*principal_id, access), is_foreign));
            let ended = &revisions[..revisions.partition_point(|r| r.at <= model.now)];
            was_put_in_place(model, ended, owner, |_| true)
        });
        ensure!(is_given, "an id is published before it has {access:?}");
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
        |end: &Revision<T>| is_outside(end.by, owner.0) || model.was_forgotten(owner, end.at);
    last.is_some_and(|last| revisions.get(last + 1).is_none_or(went_unseen))
}

fn is_ready(status: &BindingStatus) -> bool {
    (status.conditions.iter()).any(|c| c.type_ == "Ready" && c.status == "True")
}
