//! Azure, as far as the planner's calls can tell.

use std::{collections::BTreeMap, time::Duration};

use azbind_core::{
    arm::{ClientId, IdentityId, PrincipalId, RoleId, TenantId},
    azure::{
        Assignment, Call, Concern, Credential, Failure, FailureKind, Freshness, Identity, Reply,
        Tags,
    },
};
use jiff::Timestamp;
use uuid::Uuid;

use crate::{
    table::{Actor, Table},
    wish::{AUDIENCE, ROLE_NAMES, Role, shared_identity},
};

pub const MAX_CREDENTIALS: usize = 20;

#[derive(Default)]
pub struct Azure {
    pub identities: Table<Identity>,
    /// By the identity's id, a slash and the name.
    pub credentials: Table<Credential>,
    /// They outlive their principal.
    pub assignments: Table<Assignment>,
    /// The identity that each principal belongs or belonged to.
    pub principals: BTreeMap<PrincipalId, String>,
    /// A resource group in which nothing can be deleted.
    pub lock: Option<&'static str>,
    pub read_lag: Duration,
    /// Listings are also as old as the caller accepts.
    pub lists_lag: bool,
}

impl Azure {
    pub fn new() -> Self {
        let mut azure = Self::default();
        azure.create_shared_identity(Timestamp::UNIX_EPOCH);
        azure
    }

    pub fn create_shared_identity(&mut self, now: Timestamp) {
        let id = shared_identity();
        self.create_identity(&id.parse().unwrap(), Tags::new(), None, now);
        for n in 3..MAX_CREDENTIALS {
            let credential = Credential {
                name: format!("ci-{n}"),
                issuer: "https://ci.example".into(),
                subject: format!("repo:{n}"),
                audiences: vec![AUDIENCE.into()],
            };
            (self.credentials).set(&format!("{id}/ci-{n}"), Some(credential), None, now);
        }
    }

    pub fn credentials_of(&self, identity: &str) -> impl Iterator<Item = (&String, &Credential)> {
        (self.credentials.all()).filter(move |(key, _)| parent(key) == identity)
    }

    /// The moment whose state a read shows.
    pub fn as_of(&self, call: &Call, now: Timestamp) -> Timestamp {
        match call {
            Call::ListIdentities { freshness, .. }
            | Call::ListAssignments { freshness, .. }
            | Call::FindClaims { freshness, .. }
                if self.lists_lag =>
            {
                let Freshness(age) = *freshness;
                now - age - Duration::from_secs(120)
            }
            _ => now - self.read_lag,
        }
    }

    pub fn perform(&mut self, call: &Call, by: Actor, now: Timestamp) -> Result<Reply, Failure> {
        if call.is_write() {
            let refusal = |kind| Failure::new(kind, format!("{kind:?}"));
            return self.write(call, by, now).map_err(refusal);
        }
        let then = self.as_of(call, now);
        Ok(match call {
            Call::FindRole { name, .. } => {
                let found = ROLE_NAMES
                    .iter()
                    .find(|(known, _)| known.eq_ignore_ascii_case(name));
                Reply::Role(found.map(|&(_, id)| RoleId(Uuid::from_u128(id))))
            }
            Call::GetIdentity(id) => {
                Reply::Identity(self.identities.get_as_of(&id.to_string(), then).cloned())
            }
            Call::ListIdentities { scope, concern, .. } => {
                let listed = self.identities.all_as_of(then).filter(|(id, identity)| {
                    let tag = |key| identity.tags.get(key).map_or("", String::as_str);
                    let owner = ["azbind-cluster", "azbind-namespace", "azbind-binding"].map(tag);
                    id.starts_with(scope.as_str())
                        && concerns(
                            concern,
                            identity.principal_id,
                            &format!(" {}@", owner.join("/")),
                        )
                });
                Reply::Identities(listed.map(|(_, identity)| identity.clone()).collect())
            }
            Call::ListCredentials(id) => {
                let listed = self.credentials.all_as_of(then);
                let listed = listed.filter(|(key, _)| parent(key) == id.scope().as_str());
                Reply::Credentials(listed.map(|(_, found)| found.clone()).collect())
            }
            Call::FindCredentials { among, owner, .. } => {
                let listed = self.credentials.all_as_of(then).filter_map(|(key, found)| {
                    let id = among.iter().find(|id| id.scope().as_str() == parent(key))?;
                    (owner.made_credential(&found.name)).then(|| (id.clone(), found.clone()))
                });
                Reply::Found(listed.collect())
            }
            Call::GetAssignment(id) => {
                Reply::Assignment(self.assignments.get_as_of(&id.to_string(), then).cloned())
            }
            Call::ListAssignments { scope, concern, .. } => {
                let listed = self.assignments.all_as_of(then).filter(|(_, found)| {
                    let (at, asked) = (found.id.scope.as_str(), scope.as_str());
                    (at.starts_with(asked) || asked.starts_with(at))
                        && concerns(concern, found.principal, &found.claims.to_string())
                });
                Reply::Assignments(listed.map(|(_, found)| found.clone()).collect())
            }
            Call::FindClaims { scopes, owner, .. } => {
                let listed = self.assignments.all_as_of(then).filter(|(_, found)| {
                    scopes.contains(&found.id.scope)
                        && found.claims.to_string().contains(&format!(" {owner}@"))
                });
                Reply::Assignments(listed.map(|(_, found)| found.clone()).collect())
            }
            _ => Reply::Location("westeurope".into()),
        })
    }

    fn write(&mut self, call: &Call, by: Actor, now: Timestamp) -> Result<Reply, FailureKind> {
        let key = target(call).unwrap();
        let is_locked = (self.lock).is_some_and(|group| key.contains(&format!("Groups/{group}/")));
        match call {
            Call::DeleteIdentity(_) | Call::DeleteCredential { .. } | Call::DeleteAssignment(_)
                if is_locked =>
            {
                return Err(FailureKind::Locked);
            }
            Call::CreateIdentity { id, tags, .. } if self.identities.get(&key).is_none() => {
                return Ok(Reply::Created(self.create_identity(
                    id,
                    tags.clone(),
                    by,
                    now,
                )));
            }
            Call::CreateIdentity { tags, .. } | Call::SetTags { tags, .. } => {
                let mut identity = self
                    .identities
                    .get(&key)
                    .ok_or(FailureKind::NotYet)?
                    .clone();
                identity.tags.clone_from(tags);
                self.identities.set(&key, Some(identity.clone()), by, now);
                return Ok(Reply::Identity(Some(identity)));
            }
            Call::DeleteIdentity(_) => {
                let children: Vec<_> = self.credentials_of(&key).map(|(k, _)| k.clone()).collect();
                for child in children {
                    self.credentials.set(&child, None, by, now);
                }
                self.identities.set(&key, None, by, now);
            }
            Call::PutCredential { credential, .. } => {
                self.identities
                    .get(parent(&key))
                    .ok_or(FailureKind::NotYet)?;
                let others: Vec<_> = (self.credentials_of(parent(&key)))
                    .filter(|(other, _)| **other != key)
                    .map(|(_, other)| (&other.issuer, &other.subject))
                    .collect();
                if others.contains(&(&credential.issuer, &credential.subject)) {
                    return Err(FailureKind::Duplicate);
                }
                if others.len() >= MAX_CREDENTIALS {
                    return Err(FailureKind::Quota);
                }
                self.credentials
                    .set(&key, Some(credential.clone()), by, now);
            }
            Call::DeleteCredential { .. } => self.credentials.set(&key, None, by, now),
            Call::PutAssignment(new) => {
                let mut others = self.assignments.all().filter(|(other, _)| **other != key);
                if others.any(|(_, a)| (a.principal, role_of(a)) == (new.principal, role_of(new))) {
                    return Err(FailureKind::Duplicate);
                }
                drop(others);
                self.assignments.set(&key, Some(new.clone()), by, now);
            }
            _ => self.assignments.set(&key, None, by, now),
        }
        Ok(Reply::Done)
    }

    fn create_identity(
        &mut self,
        id: &IdentityId,
        tags: Tags,
        by: Actor,
        now: Timestamp,
    ) -> Identity {
        let serial = self.principals.len() as u128;
        let identity = Identity {
            id: id.clone(),
            client_id: ClientId(Uuid::from_u128(0xC00 + serial)),
            principal_id: PrincipalId(Uuid::from_u128(0xD00 + serial)),
            tenant_id: TenantId(Uuid::from_u128(0xE)),
            tags,
        };
        self.principals
            .insert(identity.principal_id, id.to_string());
        (self.identities).set(&id.to_string(), Some(identity.clone()), by, now);
        identity
    }
}

/// The key of what the call is about. For a list of credentials, how their keys start.
pub fn target(call: &Call) -> Option<String> {
    Some(match call {
        Call::GetIdentity(id)
        | Call::CreateIdentity { id, .. }
        | Call::SetTags { id, .. }
        | Call::DeleteIdentity(id) => id.to_string(),
        Call::ListCredentials(id) => format!("{id}/"),
        Call::PutCredential {
            identity,
            credential: Credential { name, .. },
        }
        | Call::DeleteCredential { identity, name } => format!("{identity}/{name}"),
        Call::GetAssignment(id)
        | Call::PutAssignment(Assignment { id, .. })
        | Call::DeleteAssignment(id) => id.to_string(),
        _ => return None,
    })
}

/// The identity of the credential with this key.
pub fn parent(key: &str) -> &str {
    key.rsplit_once('/').unwrap().0
}

pub fn role_of(assignment: &Assignment) -> Role {
    let is_it = |role: &Role| {
        role.definition().1 == assignment.role.0.as_u128()
            && role.scope() == assignment.id.scope.as_str()
    };
    Role::ALL
        .into_iter()
        .find(is_it)
        .expect("nobody asks for this role")
}

fn concerns(concern: &Concern, principal: PrincipalId, marks: &str) -> bool {
    match concern {
        Concern::Everything => true,
        Concern::Foreign => !marks.contains(" prod/"),
        Concern::Binding { owner, principals } => {
            principals.contains(&principal) || marks.contains(&format!(" {owner}@"))
        }
    }
}
