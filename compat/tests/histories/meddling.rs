//! What people and other tools do behind azbind's back.

use azbind_core::{
    arm::{AssignmentId, RoleId},
    azure::{Assignment, Call, Credential, Tags},
    cluster::Field,
    marks::Claims,
};
use uuid::Uuid;

use crate::{
    azure::parent,
    cluster::account_field,
    history::Meddling,
    wish::{AUDIENCE, Account, shared_identity},
    world::World,
};

impl World {
    pub fn meddle(&mut self, what: Meddling, nth: usize) -> Option<()> {
        match what {
            Meddling::DeleteObject(side) => {
                let objects = &mut self.cluster_mut(side).objects;
                objects.remove(&pick(objects.keys(), nth)?.clone());
            }
            Meddling::EditClientId(side) => {
                let cluster = self.cluster_mut(side);
                let accounts = cluster
                    .objects
                    .iter()
                    .filter(|(_, o)| o.values.contains_key(&account_field()));
                let address = pick(accounts, nth)?.0.clone();
                cluster.edit(address, account_field(), "edited");
            }
            Meddling::InstallAccount(_, Account::Keda) => {}
            Meddling::InstallAccount(who, account) => {
                let fields = [(Field::Label("chart".into()), "app".into())].into();
                let address = (who.namespace(), account.name().into());
                self.cluster_mut(who.0).apply(address, "helm", &fields);
            }
            _ => {
                let call = self.meddling_in_azure(what, nth)?;
                self.azure.perform(&call, None, self.now).ok()?;
                if self.azure.identities.get(&shared_identity()).is_none() {
                    self.azure.create_shared_identity(self.now);
                }
            }
        }
        Some(())
    }

    fn meddling_in_azure(&self, what: Meddling, nth: usize) -> Option<Call> {
        let azure = &self.azure;
        let identity = pick(azure.identities.all(), nth)?.1.clone();
        let (id, mut tags) = (identity.id, identity.tags);
        let made = azure
            .credentials
            .all()
            .filter(|(key, _)| azure.credentials.maker(key).is_some());
        let credential = pick(made, nth).map(|(key, c)| (parent(key).parse().unwrap(), c.clone()));
        let assignment = pick(azure.assignments.all(), nth).map(|(_, found)| found.clone());
        Some(match what {
            Meddling::DeleteIdentity => Call::DeleteIdentity(id),
            Meddling::StripTags => Call::SetTags {
                id,
                tags: Tags::new(),
            },
            Meddling::EditTags => {
                tags.entry("team".into())
                    .and_modify(|value| *value = "edited".into());
                tags.insert("cost-centre".into(), "42".into());
                Call::SetTags { id, tags }
            }
            Meddling::DeleteCredential => {
                let (identity, Credential { name, .. }) = credential?;
                Call::DeleteCredential { identity, name }
            }
            Meddling::EditCredential => {
                let (identity, mut credential) = credential?;
                match nth % 2 {
                    0 => credential.subject = "edited".into(),
                    _ => credential.audiences = vec!["edited".into()],
                }
                Call::PutCredential {
                    identity,
                    credential,
                }
            }
            Meddling::AddCredential(who, account) => Call::PutCredential {
                identity: id,
                credential: Credential {
                    name: format!("by-hand-{who:?}-{account:?}"),
                    issuer: who.0.issuer().into(),
                    subject: account.subject(who),
                    audiences: vec![AUDIENCE.into()],
                },
            },
            Meddling::DeleteAssignment => Call::DeleteAssignment(assignment?.id),
            Meddling::WipeDescription => Call::PutAssignment(Assignment {
                claims: Claims::default(),
                ..assignment?
            }),
            Meddling::EditCondition => Call::PutAssignment(Assignment {
                condition: Some("edited".into()),
                ..assignment?
            }),
            Meddling::AddAssignment(role) => Call::PutAssignment(Assignment {
                id: AssignmentId {
                    name: Uuid::from_u128(self.now.as_millisecond().unsigned_abs().into()),
                    scope: role.scope().parse().unwrap(),
                },
                role: RoleId(Uuid::from_u128(role.definition().1)),
                principal: identity.principal_id,
                condition: None,
                claims: Claims::default(),
            }),
            _ => return None,
        })
    }
}

fn pick<T>(items: impl Iterator<Item = T>, nth: usize) -> Option<T> {
    let mut items: Vec<_> = items.collect();
    let index = nth.checked_rem(items.len())?;
    Some(items.swap_remove(index))
}
