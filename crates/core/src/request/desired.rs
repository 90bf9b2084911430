//! What a binding wants in Azure.

use azbind_api::v1alpha1::{AccountMode, DeletionPolicy, WorkloadIdentityBinding};

use super::{config_data, error::SpecError, references::References};
use crate::{
    arm::{Context, IdentityId, Scope},
    azure::Tags,
    azure_profile::Profile,
    grants::{Entry, Kind, SpecEntry},
    marks::{self, Account},
    template::{Template, TemplateError},
};

const MAX_TAG_VALUE: usize = 256;

#[derive(Clone, Debug)]
pub struct Desired {
    pub identity: IdentityId,
    pub ownership: Ownership,
    /// The binding's and the profile's, without the ownership marks.
    pub tags: Tags,
    pub accounts: Vec<Account>,
    /// The binding's own, and then those of its templates.
    pub grants: Vec<SpecEntry<Entry>>,
    pub unexpanded: Vec<Unexpanded>,
    pub deletion_policy: DeletionPolicy,
}

/// An entry of `spec.access` that gives no grants.
#[derive(Clone, Debug)]
pub struct Unexpanded {
    /// Such as `spec.access[0]`.
    pub field: String,
    pub template: String,
    pub cause: TemplateError,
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
    pub fn new(
        binding: &WorkloadIdentityBinding,
        profile: &Profile,
        references: &References,
    ) -> Result<Self, SpecError> {
        let variables = references.variables(profile, binding.namespace());
        let context = variables.context();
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
            let name = profile.identity_name(&owner, spec.name.as_deref());
            let id = IdentityId::new(&profile.group, &name);
            let unparsed = SpecError::unparsed("spec.identity.name", &name);
            (id.map_err(unparsed)?, Ownership::Created)
        };
        binding
            .spec
            .config_map
            .iter()
            .try_for_each(config_data::check)?;
        let (mut grants, unexpanded) = Self::grants(binding, profile, references);
        for grant in &mut grants {
            if let Some(problem) = prerequisite(grant.label.kind(), ownership, profile) {
                grant.parsed = Err(SpecError::new(&grant.field, problem));
            }
        }
        Ok(Self {
            identity,
            ownership,
            tags: tags(spec.tags, &profile.spec.tags, &context)?,
            accounts: accounts(binding)?,
            grants,
            unexpanded,
            deletion_policy: binding.deletion_policy(),
        })
    }

    pub(crate) fn grants(
        binding: &WorkloadIdentityBinding,
        profile: &Profile,
        references: &References,
    ) -> (Vec<SpecEntry<Entry>>, Vec<Unexpanded>) {
        let variables = references.variables(profile, binding.namespace());
        let mut grants = Entry::parse_all(binding.spec.grants(), &variables.context());
        let mut unexpanded = Vec::new();
        for (index, access) in binding.spec.access.iter().enumerate() {
            let field = format!("spec.access[{index}]");
            let template = Template::find(&access.template, references, &variables);
            match template.and_then(|template| template.expand(&access.with)) {
                Ok(entries) => grants.extend(entries.into_iter().map(|entry| SpecEntry {
                    field: field.clone(),
                    ..entry
                })),
                Err(cause) => unexpanded.push(Unexpanded {
                    field,
                    template: access.template.clone(),
                    cause,
                }),
            }
        }
        (grants, unexpanded)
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

/// A tag whose label is missing is left out, since it should not stop a workload.
fn tags(own: Tags, from_profile: &Tags, context: &Context<'_>) -> Result<Tags, SpecError> {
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
        match context.expand_namespace(&value) {
            Ok(value) if value.chars().count() > MAX_TAG_VALUE => {
                let problem = format!(
                    "has {key:?}, whose value expands to over {MAX_TAG_VALUE} characters; shorten it"
                );
                return Err(SpecError::new("spec.identity.tags", problem));
            }
            expanded => tags.extend(expanded.map(|value| (key, value))),
        }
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
