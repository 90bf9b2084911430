//! Pretended writes, laid over what is really there.

use std::collections::BTreeMap;

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use uuid::Uuid;

use super::layer::Layer;
use crate::{
    arm::{ClientId, IdentityId, PrincipalId, TenantId},
    azure::{self, Concern, Credential, Identity, Response, Tags},
    cluster::{self, Fields, Manager, Object, OutputKey},
    grants::{GrantId, Held},
    step::{Outcome, Read, Write},
};

/// How every id that a preview makes up begins. Azure's are of version 4, so none does.
const PLACEHOLDER: &str = "ffffffff-ffff-ffff-ffff-";

/// Stands for whatever applies the manifests.
const APPLIER: &str = "its manifest";

/// What a write replaces or removes.
#[derive(Clone, Debug)]
pub enum Replaced {
    Nothing,
    Identity(Identity),
    Credential(Credential),
    Grant(Held),
    Object(Object),
}

/// Shared by the dry runs of several bindings, so that each sees what the others would do.
#[derive(Default)]
pub struct Overlay {
    identities: Layer<IdentityId, Identity>,
    credentials: Layer<(IdentityId, String), Credential>,
    grants: Layer<GrantId, Held>,
    objects: Layer<(String, OutputKey), Object>,
    declared: BTreeMap<(String, OutputKey), Fields>,
    placeholders: u128,
}

impl Overlay {
    /// Whether the text holds an id that Azure has yet to choose.
    pub fn is_placeholder(text: &str) -> bool {
        text.contains(PLACEHOLDER)
    }

    /// Takes an object as applied together with the bindings.
    pub fn declare(&mut self, namespace: &str, key: OutputKey, values: Fields) {
        self.declared.insert((namespace.into(), key), values);
    }

    /// The identity that has or had this principal, if a preview came across it.
    pub fn identity_of(&self, principal: PrincipalId) -> Option<&IdentityId> {
        let pretended = self.identities.written.values().flatten();
        let mut all = pretended.chain(self.identities.seen.values());
        Some(&all.find(|identity| identity.principal_id == principal)?.id)
    }

    /// What the read would give after the writes so far.
    pub(super) fn amend(&mut self, namespace: &str, read: &Read, real: Outcome) -> Outcome {
        match (read, real) {
            (Read::Azure { read, .. }, Outcome::Azure(Ok(response))) => {
                Outcome::Azure(Ok(self.amend_azure(read, response)))
            }
            (
                Read::Cluster(cluster::Read::Object(key)),
                Outcome::Cluster(Ok(cluster::Answer::Object(mut object))),
            ) => {
                let key = (namespace.to_owned(), key.clone());
                if let Some(values) = self.declared.get(&key) {
                    apply(object.get_or_insert_default(), APPLIER, values);
                }
                Outcome::Cluster(Ok(cluster::Answer::Object(self.objects.get(key, object))))
            }
            (_, real) => real,
        }
    }

    fn amend_azure(&mut self, read: &azure::Read, real: Response) -> Response {
        use azure::Read;
        match (read, real) {
            (Read::Identity(id), Response::Identity(real)) => {
                Response::Identity(self.identities.get(id.clone(), real))
            }
            // An identity is pretended only for the binding that owns it, which then knows of it.
            (Read::Identities { .. }, Response::Identities(real)) => Response::Identities(
                (self.identities).list(real, |found| found.id.clone(), |_, _| false),
            ),
            (Read::Credentials(id), Response::Credentials(real)) => {
                let key = |found: &Credential| (id.clone(), found.name.clone());
                Response::Credentials(self.credentials.list(real, key, |(of, _), _| of == id))
            }
            (Read::Grant(id), Response::Grant(real)) => {
                Response::Grant(self.grants.get(id.clone(), real))
            }
            (Read::Grants { place, concern, .. }, Response::Grants(real)) => {
                let belongs = |id: &GrantId, held: &Held| {
                    let concerns = match concern {
                        Concern::Everything => true,
                        Concern::Foreign => held.claims().is_empty(),
                        Concern::Binding { principals, .. } => {
                            principals.contains(&held.principal())
                        }
                    };
                    concerns && place.contains(&id.place())
                };
                Response::Grants(self.grants.list(real, Held::id, belongs))
            }
            (Read::ClaimedRoles { .. }, Response::Grants(real)) => {
                Response::Grants(self.grants.list(real, Held::id, |_, _| false))
            }
            (_, real) => real,
        }
    }

    pub(super) fn pretend(
        &mut self,
        binding: &WorkloadIdentityBinding,
        write: &Write,
    ) -> (Outcome, Replaced) {
        let (outcome, replaced) = match write {
            Write::Azure { write, .. } => {
                let (response, replaced) = self.pretend_azure(write);
                (Outcome::Azure(Ok(response)), replaced)
            }
            Write::Cluster(write) => {
                let (reply, replaced) = self.pretend_cluster(binding, write);
                (Outcome::Cluster(Ok(reply)), replaced.map(Replaced::Object))
            }
        };
        (outcome, replaced.unwrap_or(Replaced::Nothing))
    }

    fn pretend_azure(&mut self, write: &azure::Write) -> (Response, Option<Replaced>) {
        use azure::Write;
        let replaced = match write {
            Write::CreateIdentity { id, tags, .. } => {
                let identity = self.made_up(id, tags);
                self.identities.write(id.clone(), Some(identity.clone()));
                return (Response::Created(identity), None);
            }
            Write::SetTags { id, tags } => {
                let tagged = self.identities.current(id).map(|identity| Identity {
                    tags: tags.clone(),
                    ..identity
                });
                let replaced = self.identities.write(id.clone(), tagged.clone());
                return (Response::Identity(tagged), replaced.map(Replaced::Identity));
            }
            Write::DeleteIdentity(id) => {
                (self.identities.write(id.clone(), None)).map(Replaced::Identity)
            }
            Write::PutCredential {
                identity,
                credential,
            } => {
                let key = (identity.clone(), credential.name.clone());
                (self.credentials.write(key, Some(credential.clone()))).map(Replaced::Credential)
            }
            Write::DeleteCredential { identity, name } => {
                let key = (identity.clone(), name.clone());
                self.credentials.write(key, None).map(Replaced::Credential)
            }
            Write::PutGrant(held) => {
                (self.grants.write(held.id(), Some(held.clone()))).map(Replaced::Grant)
            }
            Write::DeleteGrant(_) | Write::DeleteAdoptedCosmosRole { .. } => {
                let deleted = write.deleted_grant();
                deleted.and_then(|id| self.grants.write(id, None).map(Replaced::Grant))
            }
        };
        (Response::Done, replaced)
    }

    fn pretend_cluster(
        &mut self,
        binding: &WorkloadIdentityBinding,
        write: &cluster::Write,
    ) -> (cluster::Answer, Option<Object>) {
        let at = |key: &OutputKey| (binding.namespace().to_owned(), key.clone());
        match write {
            cluster::Write::Apply { key, fields, .. } => {
                let mut object = self.objects.current(&at(key)).unwrap_or_default();
                apply(&mut object, &key.manager(binding.name()), fields);
                let replaced = self.objects.write(at(key), Some(object.clone()));
                (cluster::Answer::Object(Some(object)), replaced)
            }
            cluster::Write::Delete { key, .. } => {
                (cluster::Answer::Done, self.objects.write(at(key), None))
            }
            _ => (cluster::Answer::Done, None),
        }
    }

    fn made_up(&mut self, id: &IdentityId, tags: &Tags) -> Identity {
        self.placeholders += 1;
        let placeholder = Uuid::from_u128(u128::MAX - self.placeholders);
        let tenants = self.identities.seen.values();
        let mut tenants = tenants.filter(|seen| seen.id.subscription() == id.subscription());
        Identity {
            id: id.clone(),
            client_id: ClientId(placeholder),
            principal_id: PrincipalId(placeholder),
            tenant_id: (tenants.next()).map_or(TenantId(Uuid::max()), |seen| seen.tenant_id),
            tags: tags.clone(),
        }
    }
}

/// A forced server-side apply.
pub(crate) fn apply(object: &mut Object, manager: &str, fields: &Fields) {
    let Object {
        values, managers, ..
    } = object;
    let own = managers.extract_if(.., |other| other.applies && other.name == manager);
    let owned_before: Vec<_> = own.flat_map(|own| own.fields).collect();
    for other in managers.iter_mut() {
        let is_kept = |field: &_| {
            fields
                .get(field)
                .is_none_or(|new| values.get(field) == Some(new))
        };
        other.fields.retain(is_kept);
    }
    for field in owned_before {
        if !managers.iter().any(|other| other.fields.contains(&field)) {
            values.remove(&field);
        }
    }
    values.extend(fields.clone());
    if !fields.is_empty() || manager == APPLIER {
        managers.push(Manager {
            name: manager.into(),
            applies: true,
            fields: fields.keys().cloned().collect(),
        });
    }
}
