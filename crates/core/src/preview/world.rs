//! Pretended writes, laid over what is really there.

use std::collections::BTreeMap;

use azbind_api::WorkloadIdentityBinding;
use uuid::Uuid;

use crate::{
    arm::{AssignmentId, ClientId, IdentityId, PrincipalId, TenantId},
    azure::{Assignment, Call, Concern, Credential, Identity, Reply, Tags},
    cluster::{self, Fields, Manager, Object, ObjectKey},
    plan::{Action, Outcome},
};

/// How every id that a preview makes up begins. Azure's are of version 4, so none does.
const PLACEHOLDER: &str = "ffffffff-ffff-ffff-ffff-";

/// Stands for whatever applies the manifests.
const APPLIER: &str = "its manifest";

/// What a write replaces or removes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Before {
    Nothing,
    Identity(Identity),
    Credential(Credential),
    Assignment(Assignment),
    Object(Object),
}

/// Shared by the previews of several bindings, so that each sees what the others would do.
#[derive(Default)]
pub struct World {
    identities: Layer<IdentityId, Identity>,
    credentials: Layer<(IdentityId, String), Credential>,
    assignments: Layer<AssignmentId, Assignment>,
    objects: Layer<(String, ObjectKey), Object>,
    declared: BTreeMap<(String, ObjectKey), Fields>,
    placeholders: u128,
}

impl World {
    /// Whether the text holds an id that Azure has yet to choose.
    pub fn is_placeholder(text: &str) -> bool {
        text.contains(PLACEHOLDER)
    }

    /// Takes an object as applied together with the bindings.
    pub fn declare(&mut self, namespace: &str, key: ObjectKey, values: Fields) {
        self.declared.insert((namespace.into(), key), values);
    }

    /// The identity that has or had this principal, if a preview came across it.
    pub fn identity_of(&self, principal: PrincipalId) -> Option<&IdentityId> {
        let pretended = self.identities.written.values().flatten();
        let mut all = pretended.chain(self.identities.seen.values());
        Some(&all.find(|identity| identity.principal_id == principal)?.id)
    }

    pub(super) fn amend(&mut self, namespace: &str, action: &Action, real: Outcome) -> Outcome {
        match (action, real) {
            (Action::Azure { call, .. }, Outcome::Azure(Ok(reply))) => {
                Outcome::Azure(Ok(self.amend_azure(call, reply)))
            }
            (
                Action::Cluster(cluster::Call::Get(key)),
                Outcome::Cluster(Ok(cluster::Reply::Object(mut object))),
            ) => {
                let key = (namespace.to_owned(), key.clone());
                if let Some(values) = self.declared.get(&key) {
                    apply(object.get_or_insert_default(), APPLIER, values);
                }
                Outcome::Cluster(Ok(cluster::Reply::Object(self.objects.get(key, object))))
            }
            (_, real) => real,
        }
    }

    fn amend_azure(&mut self, call: &Call, real: Reply) -> Reply {
        match (call, real) {
            (Call::GetIdentity(id), Reply::Identity(real)) => {
                Reply::Identity(self.identities.get(id.clone(), real))
            }
            (Call::GetAssignment(id), Reply::Assignment(real)) => {
                Reply::Assignment(self.assignments.get(id.clone(), real))
            }
            (Call::ListCredentials(id), Reply::Credentials(real)) => {
                let key = |found: &Credential| (id.clone(), found.name.clone());
                Reply::Credentials(self.credentials.list(real, key, |(of, _), _| of == id))
            }
            // An identity is pretended only for the binding that owns it, which then knows of it.
            (Call::ListIdentities { .. }, Reply::Identities(real)) => Reply::Identities(
                (self.identities).list(real, |found| found.id.clone(), |_, _| false),
            ),
            (Call::ListAssignments { scope, concern, .. }, Reply::Assignments(real)) => {
                let belongs = |id: &AssignmentId, found: &Assignment| {
                    let concerns = match concern {
                        Concern::Everything => true,
                        Concern::Foreign => found.claims.is_empty(),
                        Concern::Binding { principals, .. } => {
                            principals.contains(&found.principal)
                        }
                    };
                    concerns && scope.contains(&id.scope)
                };
                Reply::Assignments((self.assignments).list(real, |found| found.id.clone(), belongs))
            }
            (Call::FindClaims { .. }, Reply::Assignments(real)) => Reply::Assignments(
                (self.assignments).list(real, |found| found.id.clone(), |_, _| false),
            ),
            (_, real) => real,
        }
    }

    pub(super) fn pretend(
        &mut self,
        binding: &WorkloadIdentityBinding,
        action: &Action,
    ) -> (Outcome, Before) {
        match action {
            Action::Azure { call, .. } => {
                let (reply, before) = self.pretend_azure(call);
                (Outcome::Azure(Ok(reply)), before.unwrap_or(Before::Nothing))
            }
            Action::Cluster(call) => {
                let (reply, before) = self.pretend_cluster(binding, call);
                let before = before.map_or(Before::Nothing, Before::Object);
                (Outcome::Cluster(Ok(reply)), before)
            }
        }
    }

    fn pretend_azure(&mut self, call: &Call) -> (Reply, Option<Before>) {
        let before = match call {
            Call::CreateIdentity { id, tags, .. } => {
                let identity = self.made_up(id, tags);
                self.identities.write(id.clone(), Some(identity.clone()));
                return (Reply::Created(identity), None);
            }
            Call::SetTags { id, tags } => {
                let tagged = self.identities.current(id).map(|identity| Identity {
                    tags: tags.clone(),
                    ..identity
                });
                let before = self.identities.write(id.clone(), tagged.clone());
                return (Reply::Identity(tagged), before.map(Before::Identity));
            }
            Call::DeleteIdentity(id) => {
                (self.identities.write(id.clone(), None)).map(Before::Identity)
            }
            Call::PutCredential {
                identity,
                credential,
            } => {
                let key = (identity.clone(), credential.name.clone());
                (self.credentials.write(key, Some(credential.clone()))).map(Before::Credential)
            }
            Call::DeleteCredential { identity, name } => {
                let key = (identity.clone(), name.clone());
                self.credentials.write(key, None).map(Before::Credential)
            }
            Call::PutAssignment(new) => {
                (self.assignments.write(new.id.clone(), Some(new.clone()))).map(Before::Assignment)
            }
            Call::DeleteAssignment(id) => {
                (self.assignments.write(id.clone(), None)).map(Before::Assignment)
            }
            _ => None,
        };
        (Reply::Done, before)
    }

    fn pretend_cluster(
        &mut self,
        binding: &WorkloadIdentityBinding,
        call: &cluster::Call,
    ) -> (cluster::Reply, Option<Object>) {
        let at = |key: &ObjectKey| (binding.namespace().to_owned(), key.clone());
        match call {
            cluster::Call::Apply { key, fields, .. } => {
                let mut object = self.objects.current(&at(key)).unwrap_or_default();
                apply(&mut object, &key.manager(binding.name()), fields);
                let before = self.objects.write(at(key), Some(object.clone()));
                (cluster::Reply::Object(Some(object)), before)
            }
            cluster::Call::Delete { key, .. } => {
                (cluster::Reply::Done, self.objects.write(at(key), None))
            }
            _ => (cluster::Reply::Done, None),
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
fn apply(object: &mut Object, manager: &str, fields: &Fields) {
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

/// What reads have shown of one kind of thing, and what has been pretended since.
struct Layer<K, T> {
    seen: BTreeMap<K, T>,
    written: BTreeMap<K, Option<T>>,
}

impl<K, T> Default for Layer<K, T> {
    fn default() -> Self {
        Self {
            seen: BTreeMap::new(),
            written: BTreeMap::new(),
        }
    }
}

impl<K: Ord + Clone, T: Clone> Layer<K, T> {
    fn current(&self, key: &K) -> Option<T> {
        let seen = || self.seen.get(key).cloned();
        self.written.get(key).cloned().unwrap_or_else(seen)
    }

    fn get(&mut self, key: K, real: Option<T>) -> Option<T> {
        match real {
            Some(real) => self.seen.insert(key.clone(), real),
            None => self.seen.remove(&key),
        };
        self.current(&key)
    }

    /// `belongs` picks the pretended entries that the listing would hold.
    fn list(
        &mut self,
        real: Vec<T>,
        key: impl Fn(&T) -> K,
        belongs: impl Fn(&K, &T) -> bool,
    ) -> Vec<T> {
        let mut listed = BTreeMap::new();
        for entry in real {
            listed.insert(key(&entry), self.get(key(&entry), Some(entry)));
        }
        for (key, entry) in &self.written {
            if entry.as_ref().is_some_and(|entry| belongs(key, entry)) {
                listed.insert(key.clone(), entry.clone());
            }
        }
        listed.into_values().flatten().collect()
    }

    /// Returns what was there.
    fn write(&mut self, key: K, value: Option<T>) -> Option<T> {
        let before = self.current(&key);
        self.written.insert(key, value);
        before
    }
}
