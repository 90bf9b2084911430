//! The data-plane roles of Cosmos DB for NoSQL, which Azure RBAC knows nothing of.

use std::{fmt, str::FromStr};

use azbind_api::v1alpha1::{CosmosRoleSpec, GrantLists, PolicySpec};
use uuid::Uuid;

use crate::{
    arm::{
        Context, CosmosAccountId, ParseError, PrincipalId, RoleId, RoleRef, Scope, ScopePattern,
    },
    azure::{Target, TargetId},
    grants::{
        kind::{
            Catalog, GrantKind, LedgerKind, Part, Place, Problem, SpecEntry, includes_role,
            is_same_role,
        },
        label::{Kind, Label, Names, Offer},
        rule_parser::RuleParser,
    },
    marks,
    request::SpecError,
};

/// Every account has these, although its list of roles may leave them out.
pub const BUILT_IN: [(&str, RoleId); 2] = [
    ("Cosmos DB Built-in Data Reader", RoleId(Uuid::from_u128(1))),
    (
        "Cosmos DB Built-in Data Contributor",
        RoleId(Uuid::from_u128(2)),
    ),
];

pub struct CosmosRole;

/// A role in an account. `R` is the role as the spec names it, or its GUID.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DataRole<R> {
    pub scope: DataScope,
    pub role: R,
}

/// An account, one of its databases, or a container of that.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DataScope {
    pub account: CosmosAccountId,
    pub database: Option<Name>,
    pub container: Option<Name>,
}

/// The name of a database or container. Its case counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(String);

/// An entry of a policy's `spec.cosmosRoles`.
#[derive(Clone, Debug)]
pub struct CosmosRule {
    pub accounts: Vec<ScopePattern>,
    pub roles: Vec<RoleRef>,
    /// `None` allows the whole account.
    pub databases: Option<Vec<Name>>,
}

impl GrantKind for CosmosRole {
    const NAMES: &'static Names = &Names {
        kind: Kind::CosmosRole,
        noun: "Cosmos DB role",
        preposition: "at",
        resource: "Cosmos DB role assignment",
        reader_role: "that `azbind bootstrap --cosmos-scope` makes",
        writer_role: "that `azbind bootstrap --cosmos-scope` makes",
        get: "list_cosmos_assignments",
        list: "list_cosmos_assignments",
        put: "put_cosmos_assignment",
        delete: "delete_cosmos_assignment",
        is_in_token: false,
    };

    type Entry = DataRole<RoleRef>;
    type Rule = CosmosRule;
    type Key = DataRole<RoleId>;
    type Grant = DataRole<RoleId>;

    fn entries(spec: GrantLists<'_>, context: &Context<'_>) -> Vec<SpecEntry<Self::Entry>> {
        let entries = spec.cosmos_roles.iter().enumerate().map(|(index, spec)| {
            let field = format!("spec.cosmosRoles[{index}]");
            let parsed = parse(spec, &field, context);
            SpecEntry::new::<Self>(
                field,
                Self::NAMES.label(spec.role.trim(), &spec.account),
                parsed,
            )
        });
        entries.collect()
    }

    fn rules(spec: &PolicySpec, parser: &mut RuleParser<'_>) -> Vec<CosmosRule> {
        let rules = spec.cosmos_roles.iter().enumerate().map(|(index, rule)| {
            let field = |name| format!("cosmosRoles[{index}].{name}");
            let databases = rule.databases.as_ref();
            CosmosRule {
                accounts: parser.patterns(&field("accounts"), &rule.accounts),
                roles: parser.list(&field("roles"), &rule.roles, parse_role),
                databases: databases.map(|names| parser.values(&field("databases"), names)),
            }
        });
        rules.collect()
    }

    fn offer(rule: &CosmosRule) -> Offer {
        let within = |account: &ScopePattern| match &rule.databases {
            Some(names) => Vec::from_iter(names.iter().map(|db| format!("{account}/dbs/{db}"))),
            None => vec![account.to_string()],
        };
        Self::NAMES.offer(&rule.roles, rule.accounts.iter().flat_map(within))
    }

    fn rule_for(shape: &Self::Entry, DataRole { scope, .. }: &Self::Entry) -> CosmosRule {
        CosmosRule {
            accounts: vec![ScopePattern::of(scope.account.scope(), &[])],
            roles: vec![shape.role.clone()],
            databases: scope.database.clone().map(|name| vec![name]),
        }
    }

    fn target_parts(DataRole { scope, .. }: &Self::Entry) -> Vec<Part> {
        vec![Part::any_case(&scope.account), Part::exact(scope.path())]
    }

    fn covers(rule: &CosmosRule, DataRole { scope, .. }: &Self::Entry) -> bool {
        let has_database = |names: &Vec<Name>| scope.database.iter().any(|db| names.contains(db));
        rule.accounts
            .iter()
            .any(|p| p.covers(scope.account.scope()))
            && rule.databases.as_ref().is_none_or(has_database)
    }

    fn allows<C: Catalog>(
        rules: &[CosmosRule],
        entry: &Self::Entry,
        catalog: &C,
    ) -> Result<bool, C::Unknown> {
        let covering = rules.iter().filter(|rule| Self::covers(rule, entry));
        includes_role::<C>(covering.flat_map(|rule| &rule.roles), &entry.role, |role| {
            is_same_role(&entry.role, role, |role| {
                role_id(role, &entry.scope, catalog)
            })
        })
    }

    fn resolve<C: Catalog>(
        DataRole { scope, role }: &Self::Entry,
        catalog: &C,
    ) -> Result<Result<Self::Key, Problem>, C::Unknown> {
        let found = role_id(role, scope, catalog)?.ok_or_else(|| no_such_role(role, scope));
        Ok(found.map(|role| scope.with(role)))
    }

    fn entry_for(key: &Self::Key) -> Self::Entry {
        let built_in = BUILT_IN.iter().find(|(_, id)| *id == key.role);
        let name = built_in.map(|&(name, _)| RoleRef::Name(name.into()));
        key.scope.with(name.unwrap_or(RoleRef::Id(key.role)))
    }

    fn with_target_of(key: &Self::Key, entry: &Self::Entry) -> Self::Key {
        entry.scope.with(key.role)
    }

    fn label(entry: &Self::Entry) -> Label {
        Self::NAMES.label(&entry.role, &entry.scope)
    }
}

impl LedgerKind for CosmosRole {
    const TAG: &'static str = "azbind-cosmos-role";

    /// The names are in the value, since a tag's key ignores case. Their digest gives each its
    /// own tag.
    fn to_ledger(DataRole { scope, role }: &Self::Key) -> (String, String) {
        let names = scope.database.iter().chain(&scope.container);
        let item = Vec::from_iter(names.map(|name| &*name.0)).join("/");
        let digest = marks::digest([&*item], 8);
        (
            format!("{}:{role}:{digest}", scope.account.to_short()),
            item,
        )
    }

    fn from_ledger(tag: &str, item: &str) -> Option<Self::Key> {
        let (account, role) = tag.rsplit_once(':')?.0.rsplit_once(':')?;
        let names = Vec::from_iter(item.split_terminator('/'));
        let scope = DataScope::new(CosmosAccountId::from_short(account)?, &names)?;
        Some(scope.with(role.parse().ok()?))
    }

    fn place(key: &Self::Key) -> Place {
        Place::CosmosRole(key.scope.account.clone())
    }

    fn target(key: &Self::Key) -> TargetId {
        TargetId::CosmosAccount(key.scope.account.clone())
    }

    fn check(DataRole { scope, role }: &Self::Key, target: &Target) -> Result<(), Problem> {
        if BUILT_IN.iter().any(|(_, id)| id == role) || target.role(*role).is_some() {
            return Ok(());
        }
        Err(no_such_role(role, scope))
    }
}

impl DataRole<RoleId> {
    /// The name that azbind gives the principal's assignment.
    pub fn assignment_name(&self, principal: PrincipalId) -> Uuid {
        let Self { scope, role } = self;
        marks::cosmos_assignment_name(&scope.account, &scope.path(), *role, principal)
    }
}

impl DataScope {
    /// Reads a scope as Cosmos DB gives it.
    pub fn parse(account: &CosmosAccountId, scope: &str) -> Option<Self> {
        let segments = scope.trim_matches('/').split('/');
        let names = match Vec::from_iter(segments.skip(8))[..] {
            [] => vec![],
            ["dbs", database] => vec![database],
            ["dbs", database, "colls", container] => vec![database, container],
            _ => return None,
        };
        Self::new(account.clone(), &names)
    }

    fn new(account: CosmosAccountId, names: &[&str]) -> Option<Self> {
        let name = |index: usize| names.get(index).map(|name| name.parse()).transpose().ok();
        Some(Self {
            account,
            database: name(0)?,
            container: name(1)?,
        })
    }

    pub fn with<R>(&self, role: R) -> DataRole<R> {
        let scope = self.clone();
        DataRole { scope, role }
    }

    fn path(&self) -> String {
        let database = self.database.iter().map(|name| format!("/dbs/{name}"));
        let container = self.container.iter().map(|name| format!("/colls/{name}"));
        database.chain(container).collect()
    }
}

impl fmt::Display for DataScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.account, self.path())
    }
}

impl FromStr for Name {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let is_plain = (1..=100).contains(&text.chars().count())
            && !text.contains(|c: char| c.is_control() || "/\\?#*".contains(c))
            && !text.contains("${")
            && !text.chars().all(|c| c == '.');
        is_plain
            .then(|| Self(text.into()))
            .ok_or(ParseError::NotACosmosName)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn parse(
    spec: &CosmosRoleSpec,
    field: &str,
    context: &Context<'_>,
) -> Result<DataRole<RoleRef>, SpecError> {
    let unparsed = |part, text| SpecError::unparsed(format!("{field}.{part}"), text);
    let account = Scope::resolve(&spec.account, context).and_then(TryInto::try_into);
    let [database, container] =
        [("database", &spec.database), ("container", &spec.container)].map(|(part, name)| {
            name.as_ref()
                .map(|n| context.parse(n).map_err(unparsed(part, n)))
        });
    if database.is_none() && container.is_some() {
        return Err(SpecError::new(
            field,
            "has a container, but not its database",
        ));
    }
    let scope = DataScope {
        account: account.map_err(unparsed("account", &spec.account))?,
        database: database.transpose()?,
        container: container.transpose()?,
    };
    Ok(scope.with(parse_role(&spec.role).map_err(unparsed("role", &spec.role))?))
}

/// Also takes a definition's whole id, which is what `az` prints.
fn parse_role(text: &str) -> Result<RoleRef, ParseError> {
    match text
        .trim()
        .to_ascii_lowercase()
        .rsplit_once("/sqlroledefinitions/")
    {
        Some((_, guid)) => guid.parse().map(RoleRef::Id),
        None => text.parse(),
    }
}

fn role_id<C: Catalog>(
    role: &RoleRef,
    scope: &DataScope,
    catalog: &C,
) -> Result<Option<RoleId>, C::Unknown> {
    let name = match role {
        RoleRef::Id(id) => return Ok(Some(*id)),
        RoleRef::Name(name) => name,
    };
    match BUILT_IN
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name))
    {
        Some(&(_, id)) => Ok(Some(id)),
        None => catalog.role_of(&TargetId::CosmosAccount(scope.account.clone()), name),
    }
}

fn no_such_role(role: impl fmt::Display, scope: &DataScope) -> Problem {
    let [(reader, _), (contributor, _)] = BUILT_IN;
    Problem::new(
        format!(
            "Cosmos DB account {} has no data-plane role \"{role}\"",
            scope.account
        ),
        format!(
            "use {reader}, {contributor} or a custom role of the account; an Azure RBAC role \
             belongs under roleAssignments"
        ),
    )
}
