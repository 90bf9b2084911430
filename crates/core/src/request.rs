//! A binding's spec, parsed against its profile.

use azbind_api::{
    WorkloadIdentityBinding,
    binding::{AccountMode, RoleAssignmentSpec},
};

use crate::{
    arm::{Context, IdentityId, ParseError, RoleRef, Scope},
    azure::Tags,
    marks::{self, Account},
    profile::Profile,
};

#[derive(Clone, Debug)]
pub struct Request {
    pub identity: IdentityId,
    /// The identity is somebody else's.
    pub existing: bool,
    /// The binding's and the profile's, without the ownership marks.
    pub tags: Tags,
    pub accounts: Vec<Account>,
    /// One for each entry of the spec. A typo in one does not hide the others.
    pub roles: Vec<Result<RoleRequest, SpecError>>,
}

#[derive(Clone, Debug)]
pub struct RoleRequest {
    pub role: RoleRef,
    pub scope: Scope,
    pub condition: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} {problem}")]
pub struct SpecError {
    pub field: String,
    pub problem: String,
}

impl SpecError {
    fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            problem: problem.into(),
        }
    }

    fn unparsed(field: impl Into<String>, text: &str) -> impl FnOnce(ParseError) -> Self {
        move |cause| Self::new(field, format!("is {text:?}, but {cause}"))
    }
}

impl Request {
    pub fn new(binding: &WorkloadIdentityBinding, profile: &Profile) -> Result<Self, SpecError> {
        let context = profile.context(binding.namespace());
        let spec = binding.spec.identity.clone().unwrap_or_default();
        let identity = if let Some(existing) = &spec.existing {
            Scope::resolve(&existing.id, &context)
                .and_then(IdentityId::try_from)
                .map_err(SpecError::unparsed(
                    "spec.identity.existing.id",
                    &existing.id,
                ))?
        } else {
            let owner = profile.owner(binding.namespace(), binding.name());
            let name = owner.identity_name(spec.name.as_deref());
            IdentityId::new(&profile.group, &name)
                .map_err(SpecError::unparsed("spec.identity.name", &name))?
        };
        let entries = binding.spec.role_assignments.iter().enumerate();
        Ok(Self {
            identity,
            existing: spec.existing.is_some(),
            tags: tags(spec.tags, &profile.spec.tags)?,
            accounts: accounts(binding)?,
            roles: entries
                .map(|(index, entry)| role(index, entry, &context))
                .collect(),
        })
    }

    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.roles.iter().flatten().map(|role| &role.scope)
    }
}

fn role(
    index: usize,
    entry: &RoleAssignmentSpec,
    context: &Context<'_>,
) -> Result<RoleRequest, SpecError> {
    let field = |name| format!("spec.roleAssignments[{index}].{name}");
    Ok(RoleRequest {
        role: entry
            .role
            .parse()
            .map_err(SpecError::unparsed(field("role"), &entry.role))?,
        scope: Scope::resolve(&entry.scope, context)
            .map_err(SpecError::unparsed(field("scope"), &entry.scope))?,
        condition: entry
            .condition
            .as_deref()
            .map(str::trim)
            .filter(|c| !c.is_empty())
            .map(Into::into),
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
