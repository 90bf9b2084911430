//! Azure, as far as the planner's calls can tell.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use azbind_core::{
    arm::{ClientId, IdentityId, PrincipalId, RoleId, Scope, TenantId},
    azure::{
        Concern, Credential, FailureKind, Freshness, Identity, Read, Response, RoleAssignment,
        Tags, TargetId, Write,
    },
    grants::{GrantId, Held, LedgerKey, Place},
};
use jiff::Timestamp;
use uuid::Uuid;

use crate::{
    access::{self, Access, Service, Services, holding, key_of},
    spec::{AUDIENCE, Condition, ROLE_NAMES, Role, SPARE, shared_identity},
    table::{Actor, Table},
};

pub const MAX_CREDENTIALS: usize = 20;

#[derive(Default)]
pub struct Azure {
    pub identities: Table<Identity>,
    /// By the identity's id, a slash and the name.
    pub credentials: Table<Credential>,
    /// They outlive their principal.
    pub assignments: Table<RoleAssignment>,
    pub services: Services,
    /// The identity that each principal belongs or belonged to.
    pub principals: BTreeMap<PrincipalId, String>,
    /// A resource group in which nothing can be deleted.
    pub lock: Option<&'static str>,
    pub read_lag: Duration,
    /// Listings are also as old as the caller accepts.
    pub lists_lag: bool,
    /// Every call to the subscription that only policy names fails.
    pub spare_is_down: bool,
    /// The role definitions that no longer have the name by which specs and policies know them.
    pub renamed_roles: BTreeSet<u128>,
    /// An Azure Policy with the modify effect overrules the tag `team` in every write.
    pub enforces_tag: bool,
    /// Conditions are stored in another layout than they were sent in.
    pub reformats_conditions: bool,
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
        self.credentials
            .under(format!("{identity}/"), Timestamp::MAX)
    }

    /// The moment whose state a read shows.
    pub fn as_of(&self, read: &Read, now: Timestamp) -> Timestamp {
        match read {
            Read::Identities { freshness, .. }
            | Read::Grants { freshness, .. }
            | Read::ClaimedRoles { freshness, .. }
                if self.lists_lag =>
            {
                let Freshness(age) = *freshness;
                now - age - Duration::from_secs(120)
            }
            _ => now - self.read_lag,
        }
    }

    pub fn was_alive(&self, principal: PrincipalId, time: Timestamp) -> bool {
        let identity = self
            .identities
            .get_as_of(&self.principals[&principal], time);
        identity.is_some_and(|identity| identity.principal_id == principal)
    }

    pub fn is_renamed(&self, role: Role) -> bool {
        self.renamed_roles.contains(&role.definition().1)
    }

    /// Whether the identity has a credential that no binding made.
    pub fn has_foreign_credential(&self, identity: &str) -> bool {
        (self.credentials_of(identity)).any(|(key, _)| self.credentials.creator(key).is_none())
    }

    pub fn read(&self, read: &Read, now: Timestamp) -> Result<Response, FailureKind> {
        let scopes = match read {
            Read::Grants {
                place: Place::ArmRole(scope),
                ..
            } => std::slice::from_ref(scope),
            Read::ClaimedRoles { scopes, .. } => scopes,
            _ => &[],
        };
        if self.spare_is_down
            && scopes
                .iter()
                .any(|scope: &Scope| scope.as_str().starts_with(SPARE))
        {
            return Err(FailureKind::Unavailable);
        }
        Ok(self.response(read, self.as_of(read, now)))
    }

    fn response(&self, read: &Read, then: Timestamp) -> Response {
        match read {
            Read::Role { name, .. } => {
                let found = ROLE_NAMES
                    .iter()
                    .filter(|(_, id)| !self.renamed_roles.contains(id))
                    .find(|(known, _)| known.eq_ignore_ascii_case(name));
                Response::Role(found.map(|&(_, id)| RoleId(Uuid::from_u128(id))))
            }
            Read::Identity(id) => {
                Response::Identity(self.identities.get_as_of(&id.to_string(), then).cloned())
            }
            Read::Identities { scope, concern, .. } => {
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
                Response::Identities(listed.map(|(_, identity)| identity.clone()).collect())
            }
            Read::Credentials(id) => {
                let listed = self.credentials.under(format!("{id}/"), then);
                Response::Credentials(listed.map(|(_, found)| found.clone()).collect())
            }
            Read::OwnedCredentials { among, owner, .. } => {
                let listed = self.credentials.all_as_of(then).filter_map(|(key, found)| {
                    let id = among.iter().find(|id| id.scope().as_str() == parent(key))?;
                    (owner.made_credential(&found.name)).then(|| (id.clone(), found.clone()))
                });
                Response::OwnedCredentials(listed.collect())
            }
            Read::Target {
                id: TargetId::ServicePrincipal(principal),
                ..
            } if !self.was_alive(*principal, then) => Response::Target(None),
            Read::Target { id, .. } => Response::Target(Some(access::target(id))),
            Read::Grant(GrantId::Ledger(id)) => {
                Response::Grant(self.services.held(holding(id), then))
            }
            Read::Grant(id) => {
                let found = self.assignments.get_as_of(&id.to_string(), then);
                Response::Grant(found.cloned().map(Held::ArmRole))
            }
            Read::Grants {
                place: Place::ArmRole(scope),
                concern,
                ..
            } => {
                let listed = self.assignments.all_as_of(then).filter(|(_, found)| {
                    let (at, asked) = (found.id.scope.as_str(), scope.as_str());
                    (at.starts_with(asked) || asked.starts_with(at))
                        && concerns(concern, found.principal, &found.claims.to_string())
                });
                Response::Grants(
                    listed
                        .map(|(_, found)| Held::ArmRole(found.clone()))
                        .collect(),
                )
            }
            Read::Grants { place, concern, .. } => {
                let Concern::Binding { principals, .. } = concern else {
                    panic!("no binding lists everybody's {place}");
                };
                let here = Access::ALL
                    .into_iter()
                    .filter(|access| access.key().place() == *place);
                let holdings = here.flat_map(|access| principals.iter().map(move |&p| (p, access)));
                Response::Grants(
                    holdings
                        .filter_map(|h| self.services.held(h, then))
                        .collect(),
                )
            }
            Read::ClaimedRoles { scopes, owner, .. } => {
                let listed = self.assignments.all_as_of(then).filter(|(_, found)| {
                    scopes.contains(&found.id.scope)
                        && found.claims.to_string().contains(&format!(" {owner}@"))
                });
                Response::Grants(
                    listed
                        .map(|(_, found)| Held::ArmRole(found.clone()))
                        .collect(),
                )
            }
            Read::Location { .. } => Response::Location("westeurope".into()),
        }
    }

    pub fn write(
        &mut self,
        write: &Write,
        by: Actor,
        now: Timestamp,
    ) -> Result<Response, FailureKind> {
        let key = write_key(write);
        let is_locked = (self.lock).is_some_and(|group| key.contains(&format!("Groups/{group}/")));
        match write {
            Write::DeleteIdentity(_) | Write::DeleteCredential { .. } | Write::DeleteGrant(_)
                if is_locked =>
            {
                return Err(FailureKind::Locked);
            }
            Write::CreateIdentity { id, tags, .. } if self.identities.get(&key).is_none() => {
                return Ok(Response::Created(self.create_identity(
                    id,
                    self.enforced(tags),
                    by,
                    now,
                )));
            }
            Write::CreateIdentity { tags, .. } | Write::SetTags { tags, .. } => {
                let mut identity = self
                    .identities
                    .get(&key)
                    .ok_or(FailureKind::NotYet)?
                    .clone();
                identity.tags = self.enforced(tags);
                self.identities.set(&key, Some(identity.clone()), by, now);
                return Ok(Response::Identity(Some(identity)));
            }
            Write::DeleteIdentity(_) => {
                let children: Vec<_> = self.credentials_of(&key).map(|(k, _)| k.clone()).collect();
                for child in children {
                    self.credentials.set(&child, None, by, now);
                }
                let principal = self.identities.get(&key).map(|found| found.principal_id);
                for access in Access::ALL
                    .into_iter()
                    .filter(|a| a.service() == Service::Graph)
                {
                    if let Some(principal) = principal {
                        (self.services.grants).set(
                            &key_of((principal, access), false),
                            None,
                            by,
                            now,
                        );
                    }
                }
                self.identities.set(&key, None, by, now);
            }
            Write::PutCredential { credential, .. } => {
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
            Write::DeleteCredential { .. } => self.credentials.set(&key, None, by, now),
            Write::PutGrant(Held::ArmRole(new)) => {
                let mut others = self.assignments.all().filter(|(other, _)| **other != key);
                if others.any(|(_, a)| (a.principal, role_of(a)) == (new.principal, role_of(new))) {
                    return Err(FailureKind::Duplicate);
                }
                drop(others);
                let mut stored = new.clone();
                if self.reformats_conditions {
                    stored.condition = condition_of(new).map(|c| c.layouts()[1].into());
                }
                self.assignments.set(&key, Some(stored), by, now);
            }
            Write::PutGrant(Held::Ledger(new)) => {
                let holding = holding(&new.id);
                if holding.1.service() != Service::Vault && !self.was_alive(holding.0, now) {
                    return Err(FailureKind::NotYet);
                }
                return self.services.put(holding, by, now);
            }
            Write::DeleteGrant(GrantId::Ledger(id)) => {
                return Ok(self
                    .services
                    .delete(holding(id), by, now, now - self.read_lag, false));
            }
            Write::DeleteGrant(_) => self.assignments.set(&key, None, by, now),
            Write::DeleteAdoptedCosmosRole {
                principal,
                role,
                name,
            } => {
                assert_eq!(*name, access::TWIN);
                let holding = (*principal, Access::of(&LedgerKey::CosmosRole(role.clone())));
                return Ok((self.services).delete(holding, by, now, now - self.read_lag, true));
            }
        }
        Ok(Response::Done)
    }

    fn enforced(&self, tags: &Tags) -> Tags {
        let enforced = self
            .enforces_tag
            .then(|| ("team".into(), "enforced".into()));
        tags.clone().into_iter().chain(enforced).collect()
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

/// The key of the one resource that is read. For a list of credentials, how their keys start.
pub fn read_key(read: &Read) -> Option<String> {
    match read {
        Read::Identity(id) => Some(id.to_string()),
        Read::Credentials(id) => Some(format!("{id}/")),
        Read::Grant(id) => Some(id.to_string()),
        _ => None,
    }
}

pub fn write_key(write: &Write) -> String {
    match write {
        Write::CreateIdentity { id, .. }
        | Write::SetTags { id, .. }
        | Write::DeleteIdentity(id) => id.to_string(),
        Write::PutCredential {
            identity,
            credential: Credential { name, .. },
        }
        | Write::DeleteCredential { identity, name } => format!("{identity}/{name}"),
        Write::PutGrant(held) => held.id().to_string(),
        Write::DeleteGrant(id) => id.to_string(),
        Write::DeleteAdoptedCosmosRole { .. } => write.deleted_grant().unwrap().to_string(),
    }
}

/// The identity of the credential with this key.
pub fn parent(key: &str) -> &str {
    key.rsplit_once('/').unwrap().0
}

pub fn role_of(assignment: &RoleAssignment) -> Role {
    let is_it = |role: &Role| {
        role.definition().1 == assignment.role.0.as_u128()
            && role.scope() == assignment.id.scope.as_str()
    };
    Role::ALL
        .into_iter()
        .find(is_it)
        .expect("nobody asks for this role")
}

pub fn condition_of(assignment: &RoleAssignment) -> Option<Condition> {
    assignment.condition.as_deref().map(Condition::parse)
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
