//! The steps from what Azure holds to what is desired. It does no I/O.

use std::collections::BTreeSet;

use anyhow::Context as _;
use azbind_azure::Owned;
use azbind_core::{
    arm::{AssignmentId, IdentityId, RoleId, RoleRef, Scope},
    azure::{self, Tags},
    grants::LedgerKey,
};

use super::{
    condition,
    custom_role::CustomRole,
    desired::Desired,
    directory::{self, Directory},
    observed::Observed,
};
use crate::{
    cloud::relative,
    exit::BadInput,
    roles::{self, ACCESS_ADMINISTRATOR, CREDENTIAL_CONTRIBUTOR, IDENTITY_CONTRIBUTOR},
    ui::{BAD, DIM, GOOD, Line, WARN},
};

/// Azure's limit for one identity.
const MAX_CREDENTIALS: usize = 20;

#[derive(Default)]
pub(super) struct Plan {
    pub steps: Vec<Step>,
    pub warnings: Vec<String>,
}

pub(super) struct Step {
    pub object: String,
    /// `None` if the object is as desired.
    pub change: Option<(Verb, Write)>,
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Verb {
    Create,
    Update,
    Delete,
}

pub(super) enum Write {
    Group {
        id: Scope,
        location: String,
        tags: Tags,
    },
    /// Of the operator's identity, or of its credentials.
    Identity(azure::Write),
    /// To the operator's identity, whose principal is known only once it exists.
    Assignment {
        role: RoleId,
        scope: Scope,
        condition: Option<String>,
        replaces: Option<AssignmentId>,
    },
    Definition(CustomRole),
    /// These two are for the operator's identity as well.
    Permission(LedgerKey),
    Owner(Owned),
}

impl Step {
    /// What a dry run shows.
    pub fn preview(&self) -> Line {
        self.line(|verb| format!("would {verb}"))
    }

    pub fn done(&self) -> Line {
        self.line(|verb| format!("{verb}d"))
    }

    fn line(&self, conjugate: fn(Verb) -> String) -> Line {
        let verb = self.change.as_ref().map(|(verb, _)| *verb);
        let style = match verb {
            None => DIM,
            Some(Verb::Create) => GOOD,
            Some(Verb::Update) => WARN,
            Some(Verb::Delete) => BAD,
        };
        let state = verb.map_or("exists".into(), conjugate);
        Line::new()
            .styled(style, format_args!("{state:>12} "))
            .plain(&self.object)
    }
}

impl Plan {
    /// `roles` are those that the operator may assign.
    pub fn new(
        desired: &Desired,
        roles: &BTreeSet<RoleId>,
        observed: &Observed,
    ) -> anyhow::Result<Self> {
        let existing = [&desired.operator_group, &desired.group].map(|id| observed.groups.get(id));
        let nearby = existing
            .iter()
            .flatten()
            .next()
            .map(|group| &group.location);
        let location = desired.location.as_ref().or(nearby).ok_or_else(|| {
            BadInput("neither resource group exists yet, so pass --location".into())
        })?;
        let parts = [
            group(&desired.operator_group, location, desired, observed),
            group(&desired.group, location, desired, observed),
            identity(
                existing[0].map_or(location, |group| &group.location),
                desired,
                observed,
            ),
            credentials(desired, observed),
            definitions(desired, observed),
            assignments(desired, roles, observed)?,
            in_directory(&observed.directory),
        ];
        let mut plan = Self::default();
        for part in parts {
            plan.steps.extend(part.steps);
            plan.warnings.extend(part.warnings);
        }
        Ok(plan)
    }

    fn step(object: String, change: Option<(Verb, Write)>) -> Self {
        Self {
            steps: vec![Step { object, change }],
            warnings: Vec::new(),
        }
    }
}

fn group(id: &Scope, location: &str, desired: &Desired, observed: &Observed) -> Plan {
    let name = id.group_name().unwrap_or_default();
    let Some(found) = observed.groups.get(id) else {
        let write = Write::Group {
            id: id.clone(),
            location: location.into(),
            tags: desired.tags.clone(),
        };
        let object = format!("resource group {name} ({location})");
        return Plan::step(object, Some((Verb::Create, write)));
    };
    let mut plan = Plan::step(format!("resource group {name} ({})", found.location), None);
    let lacking = tags_lacking(&found.tags.clone().unwrap_or_default(), &desired.tags);
    if !lacking.is_empty() {
        let lacking: Vec<_> = lacking
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        plan.warnings.push(format!(
            "resource group {name} lacks {}; it may be somebody else's, so tag it yourself",
            lacking.join(", ")
        ));
    }
    plan
}

fn identity(location: &str, desired: &Desired, observed: &Observed) -> Plan {
    let id = desired.identity.clone();
    let object = format!("identity {}/{}", id.group_name(), id.name());
    let Some(found) = &observed.identity else {
        let write = azure::Write::CreateIdentity {
            id,
            location: location.into(),
            tags: desired.tags.clone(),
        };
        return Plan::step(object, Some((Verb::Create, Write::Identity(write))));
    };
    let mut tags = tags_lacking(&found.tags, &desired.tags);
    if tags.is_empty() {
        return Plan::step(object, None);
    }
    // The write replaces all tags, so it must repeat the others.
    let mut kept = found.tags.clone();
    kept.retain(|key, _| !tags.keys().any(|new| is_same_key(new, key)));
    tags.extend(kept);
    Plan::step(
        object,
        Some((
            Verb::Update,
            Write::Identity(azure::Write::SetTags { id, tags }),
        )),
    )
}

fn tags_lacking(present: &Tags, desired: &Tags) -> Tags {
    let mut lacking = desired.clone();
    lacking.retain(|key, value| {
        !present
            .iter()
            .any(|(k, v)| is_same_key(k, key) && v == value)
    });
    lacking
}

fn is_same_key(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

fn credentials(desired: &Desired, observed: &Observed) -> Plan {
    let identity = || IdentityId::clone(&desired.identity);
    let describe = |subject: &str, issuer: &str| format!("credential for {subject} of {issuer}");
    let mut credential = desired.credential.clone();
    let object = describe(&credential.subject, &credential.issuer);
    // Azure allows one credential for an issuer and subject, whatever its name.
    let (same, others): (Vec<_>, Vec<_>) = (observed.credentials.iter()).partition(|found| {
        (&found.issuer, &found.subject) == (&credential.issuer, &credential.subject)
    });
    let verb = match same.first() {
        None => Some(Verb::Create),
        Some(found) if found.audiences == credential.audiences => None,
        Some(found) => {
            credential.name = found.name.clone();
            Some(Verb::Update)
        }
    };
    let put = Write::Identity(azure::Write::PutCredential {
        identity: identity(),
        credential,
    });
    let mut plan = Plan::step(object, verb.map(|verb| (verb, put)));

    for other in &others {
        if desired.retired_issuers.contains(&other.issuer) {
            let write = azure::Write::DeleteCredential {
                identity: identity(),
                name: other.name.clone(),
            };
            plan.steps.push(Step {
                object: describe(&other.subject, &other.issuer),
                change: Some((Verb::Delete, Write::Identity(write))),
            });
        } else if other.issuer != desired.credential.issuer {
            plan.warnings.push(format!(
                "the identity also trusts the issuer {}; if that cluster is gone, pass it as --retired-issuer",
                other.issuer
            ));
        }
    }
    // The new credential comes before the deletions, unless it needs their room.
    if observed.credentials.len() >= MAX_CREDENTIALS {
        plan.steps.rotate_left(1);
    }
    let absent = (desired.retired_issuers.iter())
        .filter(|issuer| others.iter().all(|other| other.issuer != **issuer));
    plan.warnings.extend(absent.map(|issuer| {
        format!("no credential has exactly the issuer {issuer}, so there is none to remove")
    }));
    plan
}

fn definitions(desired: &Desired, observed: &Observed) -> Plan {
    let roles = BTreeSet::from_iter(desired.custom_roles.iter().map(|&(role, _)| role));
    let step = |role: CustomRole| {
        let verb = match observed.custom_roles.get(&role) {
            None => Some(Verb::Create),
            Some(false) => Some(Verb::Update),
            Some(true) => None,
        };
        Step {
            object: format!("custom role {}", role.name()),
            change: verb.map(|verb| (verb, Write::Definition(role))),
        }
    };
    Plan {
        steps: roles.into_iter().map(step).collect(),
        warnings: Vec::new(),
    }
}

fn in_directory(directory: &Directory) -> Plan {
    let step = |object, is_there: bool, write| Step {
        object,
        change: (!is_there).then_some((Verb::Create, write)),
    };
    let permissions = directory.permissions.iter().map(|(name, key, is_held)| {
        step(
            format!("Graph permission {name}"),
            *is_held,
            Write::Permission(key.clone()),
        )
    });
    let ownerships = directory.ownerships.iter().map(|(&owned, &is_owner)| {
        step(
            format!("ownership of {}", directory::target(owned)),
            is_owner,
            Write::Owner(owned),
        )
    });
    Plan {
        steps: permissions.chain(ownerships).collect(),
        warnings: Vec::new(),
    }
}

fn assignments(
    desired: &Desired,
    assignable: &BTreeSet<RoleId>,
    observed: &Observed,
) -> anyhow::Result<Plan> {
    let names = |roles: &BTreeSet<RoleId>| {
        let name = |role| {
            observed
                .role_names
                .get(role)
                .cloned()
                .unwrap_or(role.to_string())
        };
        Vec::from_iter(BTreeSet::from_iter(roles.iter().map(name))).join(", ")
    };
    let limit = condition::limited_to(assignable);
    let built_in = [(IDENTITY_CONTRIBUTOR, &desired.group, None)]
        .into_iter()
        .chain((desired.adoptable_identities.iter()).map(|id| (IDENTITY_CONTRIBUTOR, id, None)))
        .chain((desired.existing_identities.iter()).map(|id| (CREDENTIAL_CONTRIBUTOR, id, None)))
        .chain((desired.scopes.iter()).map(|scope| (ACCESS_ADMINISTRATOR, scope, Some(&limit))));
    let mut grants = Vec::new();
    for (name, scope, condition) in built_in {
        let role = roles::id_of(&RoleRef::Name(name.into())).context("unknown built-in role")?;
        grants.push((role, name.to_owned(), scope, condition));
    }
    let custom = desired.custom_roles.iter();
    grants.extend(custom.map(|(role, scope)| (role.id(), role.name(), scope, None)));

    let mut plan = Plan::default();
    let mut unmatched: Vec<_> = observed.assignments.iter().collect();
    for (role, name, scope, condition) in grants {
        let found = (unmatched
            .extract_if(.., |found| found.role == role && found.id.scope == *scope))
        .last();
        let verb = match found {
            None => Some(Verb::Create),
            Some(found) if found.condition.as_ref() == condition => None,
            Some(_) => Some(Verb::Update),
        };
        let mut object = format!(
            "role {name} at {}",
            relative(scope, desired.identity.subscription())
        );
        if condition.is_some() {
            object += &format!(", only for {}", names(assignable));
            let before = found.and_then(|found| found.condition.as_deref());
            let dropped = &condition::roles_in(before.unwrap_or_default()) - assignable;
            if !dropped.is_empty() {
                plan.warnings.push(format!(
                    "that takes {} off the list at {scope}, so the operator cannot remove such assignments either",
                    names(&dropped)
                ));
            }
        }
        let write = Write::Assignment {
            role,
            scope: scope.clone(),
            condition: condition.cloned(),
            replaces: found.map(|found| found.id.clone()),
        };
        plan.steps.push(Step {
            object,
            change: verb.map(|verb| (verb, write)),
        });
    }
    plan.warnings.extend(unmatched.into_iter().map(|held| {
        format!(
            "the identity also holds {} at {}; bootstrap removes no role",
            names(&[held.role].into()),
            held.id.scope
        )
    }));
    Ok(plan)
}
