//! What people and other tools do behind azbind's back.

use azbind_core::{
    arm::{AssignmentId, RoleId},
    azure::{Credential, RoleAssignment, Tags, Write},
    cluster::Field,
    grants::{GrantId, Held, LedgerGrant},
    marks::Claims,
};
use uuid::Uuid;

use crate::{
    access::Service,
    adoption,
    azure::parent,
    cluster::account_field,
    history::ExternalChange,
    ledger,
    model::Model,
    spec::{AUDIENCE, Account, Condition, shared_identity},
};

pub fn apply_external(model: &mut Model, what: ExternalChange, nth: usize) -> Option<()> {
    match what {
        ExternalChange::DeleteObject(cluster_id) => {
            let objects = &mut model.cluster_mut(cluster_id).objects;
            objects.remove(&pick(objects.keys(), nth)?.clone());
        }
        ExternalChange::EditClientId(cluster_id) => {
            let cluster = model.cluster_mut(cluster_id);
            let accounts = cluster
                .objects
                .iter()
                .filter(|(_, o)| o.values.contains_key(&account_field()));
            let address = pick(accounts, nth)?.0.clone();
            cluster.edit(address, account_field(), "edited");
        }
        ExternalChange::InstallAccount(_, Account::Keda) => {}
        ExternalChange::InstallAccount(owner, account) => {
            let fields = [(Field::Label("chart".into()), "app".into())].into();
            let address = (owner.namespace(), account.name().into());
            model.cluster_mut(owner.0).apply(address, "helm", &fields);
        }
        ExternalChange::RenameRole(role) => {
            model.azure.renamed_roles.insert(role.definition().1);
            let bindings = model
                .clusters
                .iter_mut()
                .flat_map(|c| c.bindings.values_mut());
            for binding in bindings.filter(|binding| binding.reason("Ready") != "Succeeded") {
                (binding.resolved_roles).retain(|other| other.definition() != role.definition());
            }
        }
        ExternalChange::EnforceTag => model.azure.enforces_tag = true,
        ExternalChange::ReformatConditions => model.azure.reformats_conditions = true,
        ExternalChange::FailSpareSubscription => model.azure.spare_is_down = true,
        ExternalChange::RewriteVault => {
            let grants = &mut model.azure.services.grants;
            let entries = grants
                .all()
                .filter(|(_, (_, access))| access.service() == Service::Vault);
            for key in Vec::from_iter(entries.map(|(key, _)| key.clone())) {
                grants.set(&key, None, None, model.now);
            }
        }
        ExternalChange::TerraformApply => adoption::terraform_apply(model),
        _ => {
            let write = write_for(model, what, nth)?;
            model.azure.write(&write, None, model.now).ok()?;
            ledger::note_external(model, &write);
            adoption::follow_marks(model, None);
            if model.azure.identities.get(&shared_identity()).is_none() {
                model.azure.create_shared_identity(model.now);
            }
        }
    }
    Some(())
}

fn write_for(model: &Model, what: ExternalChange, nth: usize) -> Option<Write> {
    let azure = &model.azure;
    let identity = pick(azure.identities.all(), nth)?.1.clone();
    let (id, mut tags) = (identity.id, identity.tags);
    let made = azure
        .credentials
        .all()
        .filter(|(key, _)| azure.credentials.creator(key).is_some());
    let credential = pick(made, nth).map(|(key, c)| (parent(key).parse().unwrap(), c.clone()));
    let assignment = pick(azure.assignments.all(), nth).map(|(_, found)| found.clone());
    Some(match what {
        ExternalChange::DeleteIdentity => Write::DeleteIdentity(id),
        ExternalChange::StripTags => Write::SetTags {
            id,
            tags: Tags::new(),
        },
        ExternalChange::EditTags => {
            tags.entry("team".into())
                .and_modify(|value| *value = "edited".into());
            tags.insert("cost-centre".into(), "42".into());
            Write::SetTags { id, tags }
        }
        ExternalChange::DeleteCredential => {
            let (identity, Credential { name, .. }) = credential?;
            Write::DeleteCredential { identity, name }
        }
        ExternalChange::EditCredential => {
            let (identity, mut credential) = credential?;
            match nth % 2 {
                0 => credential.subject = "edited".into(),
                _ => credential.audiences = vec!["edited".into()],
            }
            Write::PutCredential {
                identity,
                credential,
            }
        }
        ExternalChange::AddCredential(owner, account) => Write::PutCredential {
            identity: id,
            credential: Credential {
                name: format!("by-hand-{owner:?}-{account:?}"),
                issuer: owner.0.issuer().into(),
                subject: account.subject(owner),
                audiences: vec![AUDIENCE.into()],
            },
        },
        ExternalChange::TrustPipeline => Write::PutCredential {
            identity: id,
            credential: Credential {
                name: "pipeline".into(),
                issuer: "https://ci.example".into(),
                subject: "repo:app".into(),
                audiences: vec![AUDIENCE.into()],
            },
        },
        ExternalChange::DeleteAssignment => Write::DeleteGrant(GrantId::ArmRole(assignment?.id)),
        ExternalChange::WipeDescription => Write::PutGrant(Held::ArmRole(RoleAssignment {
            claims: Claims::default(),
            ..assignment?
        })),
        ExternalChange::EditCondition => Write::PutGrant(Held::ArmRole(RoleAssignment {
            condition: Some(Condition::Edited.layouts()[0].into()),
            ..assignment?
        })),
        ExternalChange::AddAssignment(role) => Write::PutGrant(Held::ArmRole(RoleAssignment {
            id: AssignmentId {
                name: Uuid::from_u128(model.now.as_millisecond().unsigned_abs().into()),
                scope: role.scope().parse().unwrap(),
            },
            role: RoleId(Uuid::from_u128(role.definition().1)),
            principal: identity.principal_id,
            condition: None,
            claims: Claims::default(),
            created_at: None,
        })),
        ExternalChange::GiveAccess(access) => {
            let held = LedgerGrant::new(identity.principal_id, access.key().clone());
            Write::PutGrant(Held::Ledger(held))
        }
        ExternalChange::TakeAccess => {
            let (_, &(principal, access)) = pick(azure.services.grants.all(), nth)?;
            Write::DeleteGrant(GrantId::Ledger(
                LedgerGrant::new(principal, access.key().clone()).id,
            ))
        }
        _ => return None,
    })
}

fn pick<T>(items: impl Iterator<Item = T>, nth: usize) -> Option<T> {
    let mut items: Vec<_> = items.collect();
    let index = nth.checked_rem(items.len())?;
    Some(items.swap_remove(index))
}
