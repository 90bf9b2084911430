//! What a binding wants in Azure.

use azbind_api::v1alpha1::{AccountMode, DeletionPolicy, WorkloadIdentityBinding};

use super::error::SpecError;
use crate::{
    arm::{IdentityId, Scope},
    azure::Tags,
    azure_profile::Profile,
    grants::{Entry, Kind, SpecEntry},
    marks::{self, Account},
};

#[derive(Clone, Debug)]
pub struct Desired {
    pub identity: IdentityId,
    pub ownership: Ownership,
    /// The binding's and the profile's, without the ownership marks.
    pub tags: Tags,
    pub accounts: Vec<Account>,
    pub grants: Vec<SpecEntry<Entry>>,
    pub deletion_policy: DeletionPolicy,
}

/// How a binding came by an identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// azbind made it, and may tag and delete it.
    Created,
    /// It is named in `identity.existing` with `adopt`, and is treated as if azbind had made it.
    Adopted,
    /// It is named in `identity.existing`. azbind only adds credentials and grants to it.
    Borrowed,
}

impl Desired {
    pub fn new(binding: &WorkloadIdentityBinding, profile: &Profile) -> Result<Self, SpecError> {
        let context = profile.context(binding.namespace());
        let spec = binding.spec.identity.clone().unwrap_or_default();
        let (identity, ownership) = if let Some(existing) = &spec.existing {
            let id = Scope::resolve(&existing.id, &context).and_then(IdentityId::try_from);
            let unparsed = SpecError::unparsed("spec.identity.existing.id", &existing.id);
            let ownership = match existing.adopt {
                true => Ownership::Adopted,
                false => Ownership::Borrowed,
            };
            (id.map_err(unparsed)?, ownership)
        } else {
            let owner = profile.owner(binding.namespace(), binding.name());
            let name = owner.identity_name(spec.name.as_deref());
            let id = IdentityId::new(&profile.group, &name);
            let unparsed = SpecError::unparsed("spec.identity.name", &name);
            (id.map_err(unparsed)?, Ownership::Created)
        };
        let mut grants = Entry::parse_all(&binding.spec, &context);
        for grant in &mut grants {
            if let Some(problem) = prerequisite(grant.label.kind(), ownership, profile) {
                grant.parsed = Err(SpecError::new(&grant.field, problem));
            }
        }
        Ok(Self {
            identity,
            ownership,
            tags: tags(spec.tags, &profile.spec.tags)?,
            accounts: accounts(binding)?,
            grants,
            deletion_policy: binding.deletion_policy(),
        })
    }

    /// The grants that parse.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.grants.iter().flat_map(|grant| &grant.parsed)
    }

    pub fn role_scopes(&self) -> impl Iterator<Item = &Scope> {
        let roles = self.entries().filter_map(Entry::as_role);
        roles.map(|role| &role.scope)
    }
}

/// What a kind of grant lacks, whichever entry asks for it.
fn prerequisite(kind: Kind, ownership: Ownership, profile: &Profile) -> Option<String> {
    if kind != Kind::ArmRole && ownership == Ownership::Borrowed {
        let problem = "needs an identity that azbind created or adopted, since it is recorded in \
                       the identity's tags and azbind never changes a borrowed one; set \
                       spec.identity.existing.adopt, or have the identity's owner grant it";
        return Some(problem.into());
    }
    (kind.names().is_in_token && profile.graph.is_none()).then(|| {
        let name = &profile.name;
        format!("needs Microsoft Graph; set spec.graph.enabled: true in AzureProfile {name}")
    })
}

fn tags(own: Tags, from_profile: &Tags) -> Result<Tags, SpecError> {
    let mut tags = Tags::new();
    for (key, value) in own.into_iter().chain(from_profile.clone()) {
        if marks::is_reserved_tag(&key) {
            let problem = format!(
                "has {key:?}, but the prefix {} is reserved",
                marks::TAG_PREFIX
            );
            return Err(SpecError::new("spec.identity.tags", problem));
        }
        tags.retain(|earlier, _| !earlier.eq_ignore_ascii_case(&key));
        tags.insert(key, value);
    }
    Ok(tags)
}

fn accounts(binding: &WorkloadIdentityBinding) -> Result<Vec<Account>, SpecError> {
    let mut accounts = Vec::new();
    for (index, spec) in binding.accounts().iter().enumerate() {
        let refuse = |problem| {
            Err(SpecError::new(
                format!("spec.serviceAccounts[{index}]"),
                problem,
            ))
        };
        let namespace = spec.namespace.as_deref().unwrap_or(binding.namespace());
        let account = Account {
            namespace: namespace.into(),
            name: spec.name.clone(),
        };
        if namespace != binding.namespace() && spec.mode != AccountMode::FederateOnly {
            return refuse("is in another namespace, which needs mode: FederateOnly");
        }
        if accounts.contains(&account) {
            return refuse("is listed twice; remove one");
        }
        accounts.push(account);
    }
    Ok(accounts)
}
