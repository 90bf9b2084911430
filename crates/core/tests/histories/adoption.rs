//! The identity that Terraform made, and the judges of its marks.
//!
//! Whatever bears a binding's marks is transferred to it in the model. From then on the other
//! judges hold the binding to it as if it had made it.

use azbind_core::{
    arm::{AssignmentId, RoleId},
    azure::{Credential, RoleAssignment, Tags, Write},
    grants::{GrantId, Held},
    marks::Claims,
};
use uuid::Uuid;

use crate::{
    access::{Access, holding, key_of},
    azure::{condition_of, parent, role_of, write_key},
    leaks::{accounts_for, circumstances, is_held_back},
    ledger::{self, has_entry, is_raced},
    marks::{holders, issuer_mark},
    model::Model,
    pass::Pass,
    spec::{
        AUDIENCE, Account, BindingKey, BindingName, ClusterId, Condition, IdentityChoice, Role,
        legacy_identity,
    },
    table::Actor,
    verdict::{Verdict, ensure},
};

/// Whether the other judges have anything to add.
#[derive(PartialEq)]
pub enum Judged {
    Wholly,
    Partly,
}

pub fn terraform_apply(model: &mut Model) {
    let (azure, now, key) = (&mut model.azure, model.now, legacy_identity());
    let (id, location) = (key.parse().unwrap(), String::new());
    let (is_new, tags) = (
        azure.identities.get(&key).is_none(),
        [("cost-centre".into(), "7".into())].into(),
    );
    azure
        .write(&Write::CreateIdentity { id, location, tags }, None, now)
        .unwrap();
    let principal = azure.identities.get(&key).unwrap().principal_id;
    for (role, condition) in [
        (Role::ReadDns, None),
        (Role::WriteZone, Some(Condition::Lower)),
    ] {
        let name = Uuid::from_u128(principal.0.as_u128() << 8 | role as u128);
        let assignment = RoleAssignment {
            id: AssignmentId {
                name,
                scope: role.scope().parse().unwrap(),
            },
            role: RoleId(Uuid::from_u128(role.definition().1)),
            principal,
            condition: condition.map(|condition| condition.layouts()[1].into()),
            claims: Claims::default(),
            created_at: None,
        };
        // It fails where azbind has assigned the role anew.
        _ = azure.write(&Write::PutGrant(Held::ArmRole(assignment)), None, now);
    }
    if is_new {
        for cluster_id in [ClusterId::Blue, ClusterId::Green] {
            let credential = Credential {
                name: format!("tf-{cluster_id:?}"),
                issuer: cluster_id.issuer().into(),
                subject: Account::Web.subject(BindingKey(cluster_id, BindingName::App)),
                audiences: vec![AUDIENCE.into()],
            };
            (azure.credentials).set(
                &format!("{key}/{}", credential.name),
                Some(credential),
                None,
                now,
            );
        }
        for access in [Access::Membership, Access::ReadCosmos, Access::GetSecrets] {
            let holding = (principal, access);
            (azure.services.grants).set(&key_of(holding, true), Some(holding), None, now);
        }
    }
    ledger::note_unrecorded(model);
    follow_marks(model, None);
}

fn names(tags: &Tags, owner: BindingKey) -> bool {
    let tag = |key| tags.get(key).map(String::as_str);
    (tag("azbind-namespace"), tag("azbind-binding"))
        == (Some(owner.namespace()), Some(owner.name()))
}

fn has_claim(tags: &Tags, owner: BindingKey) -> bool {
    names(tags, owner) && tags.contains_key(&format!("azbind-adopted:{}", issuer_mark(owner.0)))
}

fn has_mark_for(tags: &Tags, credential: &Credential) -> bool {
    (tags.iter())
        .any(|(key, name)| key.starts_with("azbind-credential:") && *name == credential.name)
}

fn legacy_tags(model: &Model) -> Tags {
    let identity = model.azure.identities.get(&legacy_identity());
    identity.map(|found| found.tags.clone()).unwrap_or_default()
}

pub fn is_adopted_by(model: &Model, owner: BindingKey) -> bool {
    has_claim(&legacy_tags(model), owner)
}

/// Call it after every write to Azure.
pub fn follow_marks(model: &mut Model, writer: Actor) {
    let (id, tags) = (legacy_identity(), legacy_tags(model));
    let azure = &mut model.azure;
    let Some(principal) = azure.identities.get(&id).map(|found| found.principal_id) else {
        return;
    };
    let named = || BindingKey::all().filter(|&owner| names(&tags, owner));
    azure
        .identities
        .transfer(&id, named().find(|&owner| has_claim(&tags, owner)));

    let credentials = azure
        .credentials_of(&id)
        .filter(|(_, c)| !c.name.starts_with("azbind-"));
    for (key, credential) in Vec::from_iter(credentials.map(|(key, c)| (key.clone(), c.clone()))) {
        let owner = named().find(|owner| owner.0.issuer() == credential.issuer);
        azure
            .credentials
            .transfer(&key, owner.filter(|_| has_mark_for(&tags, &credential)));
    }
    let assignments = (azure.assignments.all())
        .filter(|(key, a)| a.principal == principal && azure.assignments.maker(key).is_none());
    for (key, holder) in
        Vec::from_iter(assignments.map(|(key, a)| (key.clone(), holders(a).next())))
    {
        azure.assignments.transfer(&key, holder);
    }
    // Status outlasts an entry that somebody else has stripped, as on any identity.
    let is_handed_back =
        writer.is_some() && azure.identities.revisions(&id).last().unwrap().at == model.now;
    for access in Access::ALL {
        let owner = named().find(|owner| has_entry(&tags, access, owner.0));
        if owner.is_some() || is_handed_back && named().next().is_none() {
            for is_twin in [false, true] {
                azure
                    .services
                    .grants
                    .transfer(&key_of((principal, access), is_twin), owner);
            }
        }
    }
}

pub fn is_handing_back(pass: &Pass, identity: &str) -> bool {
    pass.spec.identity == IdentityChoice::Legacy(false) && identity == legacy_identity()
}

/// Asked unless somebody outside the cluster has raced the write.
pub fn judge_write(model: &Model, pass: &Pass, write: &Write) -> Result<Judged, String> {
    let (azure, id, key) = (&model.azure, legacy_identity(), write_key(write));
    let is_revoked = |is_allowed: bool| pass.revokes && !is_allowed;
    let is_back = is_handing_back(pass, &id);
    let is_its =
        |principal| azure.was_alive(principal, model.now) && azure.principals[&principal] == id;
    match write {
        Write::SetTags { tags, .. } if key == id => {
            return judge_tags(model, pass, tags).map(|()| Judged::Wholly);
        }
        Write::DeleteIdentity(_) if key == id => {
            ensure!(
                !is_back,
                "an identity is deleted in place of handing it back"
            );
        }
        Write::DeleteCredential { name, .. }
            if parent(&key) == id && !name.starts_with("azbind-") =>
        {
            // The mark that allowed it is on the identity.
            if is_raced(model, pass, &id) {
                return Ok(Judged::Wholly);
            }
            let keeps =
                |c: &Credential| !is_revoked(pass.restriction.allows_subject(&id, &c.subject));
            ensure!(
                !is_back || !azure.credentials.get(&key).is_some_and(keeps),
                "a credential is deleted in place of handing it back"
            );
        }
        Write::PutGrant(Held::ArmRole(new)) if is_its(new.principal) => {
            return judge_description(model, pass, &key, new);
        }
        Write::DeleteGrant(GrantId::ArmRole(_)) if azure.assignments.maker(&key).is_none() => {
            let old = azure
                .assignments
                .get(&key)
                .filter(|old| is_its(old.principal));
            let is_allowed =
                |role| pass.restriction.allows_role(&id, role) && !azure.is_renamed(role);
            let keeps = |old| !is_revoked(is_allowed(role_of(old)));
            ensure!(
                !is_back || !old.is_some_and(keeps),
                "a role is deleted in place of handing it back"
            );
        }
        _ => {
            if let Some(GrantId::Ledger(removed)) = write.deleted_grant() {
                let (principal, access) = holding(&removed);
                ensure!(
                    !is_back
                        || !is_its(principal)
                        || is_revoked(pass.restriction.allows_access(access)),
                    "{access:?} is removed in place of handing it back"
                );
            }
        }
    }
    Ok(Judged::Partly)
}

fn judge_tags(model: &Model, pass: &Pass, after: &Tags) -> Verdict {
    let (id, before, owner) = (legacy_identity(), legacy_tags(model), pass.owner);
    if model.azure.identities.get(&id).is_none() {
        return Ok(());
    }
    let foreign = |tags: &Tags| {
        Vec::from_iter(
            tags.clone()
                .into_iter()
                .filter(|(key, _)| !key.starts_with("azbind-")),
        )
    };
    ensure!(
        foreign(&before) == foreign(after),
        "somebody else's tag is changed"
    );
    for other in BindingKey::all().filter(|&other| other != owner) {
        ensure!(
            has_claim(&before, other) == has_claim(after, other),
            "another binding's adoption is changed"
        );
    }
    let may_adopt = pass.spec.adopts() && pass.may_grant(&id);
    match [&before, after].map(|tags| has_claim(tags, owner)) {
        [false, true] => {
            ensure!(may_adopt, "an identity is adopted without a reason");
        }
        [true, false] => {
            ensure!(
                pass.may_drop(&id, pass.spec.adopts()),
                "an identity is given up without a reason"
            );
        }
        _ => {
            ensure!(
                names(&before, owner) || before == *after,
                "somebody else's identity is changed"
            );
        }
    }
    for (_, credential) in model.azure.credentials_of(&id) {
        let is_own = credential.issuer == owner.0.issuer();
        match [&before, after].map(|tags| has_mark_for(tags, credential)) {
            [false, true] => {
                ensure!(
                    may_adopt && is_own && pass.spec.trusts(owner, &credential.subject),
                    "a credential is adopted without a reason"
                );
            }
            [true, false] => {
                let is_shared = (model.cluster(owner.0).bindings.iter()).any(|(&other, b)| {
                    let records = b.object.inventory().iter().filter(|record| record.id == id);
                    let mut accounts = records.flat_map(|record| &record.accounts);
                    other != owner
                        && accounts.any(|a| credential.subject.ends_with(&a.replace('/', ":")))
                });
                ensure!(
                    is_own && (is_handing_back(pass, &id) || is_shared),
                    "a credential loses its mark, and stays"
                );
            }
            _ => {}
        }
    }
    Ok(())
}

/// Adopting an assignment, and handing it back, change only its description.
fn judge_description(
    model: &Model,
    pass: &Pass,
    key: &str,
    new: &RoleAssignment,
) -> Result<Judged, String> {
    let assignments = &model.azure.assignments;
    let Some(old) = assignments
        .get(key)
        .filter(|_| assignments.maker(key).is_none())
    else {
        return Ok(Judged::Partly);
    };
    let [before, after] = [old, new].map(|assignment| Vec::from_iter(holders(assignment)));
    let is_adopted = before.is_empty() && after == [pass.owner] && pass.spec.adopts();
    let is_handed_back = is_handing_back(pass, &legacy_identity())
        && after
            .iter()
            .eq(before.iter().filter(|&&holder| holder != pass.owner));
    if !is_adopted && !is_handed_back {
        return Ok(Judged::Partly);
    }
    ensure!(
        condition_of(old) == condition_of(new),
        "an assignment's condition changes with its marks"
    );
    Ok(Judged::Wholly)
}

/// Whether the tags, or the status of a binding in its cluster, say that another has the identity.
pub fn is_taken(model: &Model, owner: BindingKey) -> bool {
    let tags = legacy_tags(model);
    let mut others = (model.cluster(owner.0).bindings.iter()).filter(|(other, _)| **other != owner);
    tags.contains_key("azbind-binding") && !names(&tags, owner)
        || others.any(|(_, other)| {
            other
                .object
                .inventory()
                .iter()
                .any(|r| r.adopted_at.is_some())
        })
}

pub fn has_been_reset_twice(model: &Model) -> bool {
    fn resets<'a>(writers: impl Iterator<Item = &'a Actor>) -> usize {
        let since_marked = writers.skip_while(|by| by.is_none());
        since_marked.filter(|by| by.is_none()).count()
    }
    let (azure, id) = (&model.azure, legacy_identity());
    let mut assignments = azure.assignments.revisions_under("");
    resets(azure.identities.revisions(&id).iter().map(|r| &r.by)) >= 2
        || assignments.any(|revisions| resets(revisions.iter().map(|r| &r.by)) >= 2)
}

/// Asked once the faults have stopped: an adopter has every mark, and nobody else has any.
pub fn judge_marks(model: &Model) -> Verdict {
    let (azure, id, tags) = (&model.azure, legacy_identity(), legacy_tags(model));
    let Some(principal) = azure.identities.get(&id).map(|found| found.principal_id) else {
        return Ok(());
    };
    let is_raced = model.raced_ledgers.contains(&principal);
    for owner in BindingKey::all().filter(|&owner| has_claim(&tags, owner)) {
        let is_kept = accounts_for(model, owner, &id, |b| {
            b.spec.identity != IdentityChoice::Legacy(false) || is_held_back(b)
        });
        ensure!(
            is_kept || is_raced,
            "the marks of an adoption have leaked {}",
            circumstances(model, owner)
        );
    }
    ensure!(
        azure.identities.creator(&id).is_some()
            || is_raced
            || !tags.keys().any(|key| key.starts_with("azbind-")),
        "marks outlast the last adoption"
    );
    for (owner, binding) in model
        .bindings()
        .filter(|(_, b)| b.is_ready() && b.spec.adopts())
    {
        let spec = &binding.spec;
        ensure!(
            has_claim(&tags, owner),
            "a binding is ready without having adopted its identity"
        );
        for (key, credential) in azure.credentials_of(&id) {
            let is_own =
                credential.issuer == owner.0.issuer() && spec.trusts(owner, &credential.subject);
            ensure!(
                !is_own || azure.credentials.creator(key).is_some(),
                "a credential is not adopted"
            );
        }
        for (_, assignment) in azure
            .assignments
            .all()
            .filter(|(_, a)| a.principal == principal)
        {
            let is_held = holders(assignment).any(|holder| holder == owner);
            ensure!(
                is_held || !spec.has_role(role_of(assignment)),
                "a role is not adopted"
            );
        }
        for &access in &spec.access {
            ensure!(
                has_entry(&tags, access, owner.0),
                "{access:?} is not adopted"
            );
        }
    }
    Ok(())
}
