//! The app roles of an API that Entra protects. Microsoft Graph's permissions are such roles.

use azbind_api::v1alpha1::{AppRoleSpec, GrantLists, PolicySpec};
use uuid::uuid;

use crate::{
    arm::{AppId, Context, RoleId, RoleRef},
    azure::{Target, TargetId},
    grants::{
        kind::{
            Catalog, GrantKind, LedgerKind, Place, Problem, SpecEntry, includes_role, is_same_role,
        },
        label::{Kind, Label, Names, Offer},
        rule_parser::RuleParser,
    },
    request::SpecError,
};

pub const MICROSOFT_GRAPH: AppId = AppId(uuid!("00000003-0000-0000-c000-000000000000"));
const AZURE_AD_GRAPH: AppId = AppId(uuid!("00000002-0000-0000-c000-000000000000"));

/// Graph's permissions by which a holder can get more: through roles, consent or groups, or by
/// taking over an application, a user or a domain. One that ends in a dot stands for its family.
const ESCALATING: &[&str] = &[
    "AdministrativeUnit.ReadWrite.",
    "AppRoleAssignment.ReadWrite.",
    "Application.ReadUpdate.",
    "Application.ReadWrite.",
    "DelegatedPermissionGrant.ReadWrite.",
    "DeviceManagementConfiguration.ReadWrite.",
    "DeviceManagementRBAC.ReadWrite.",
    "DeviceManagementScripts.ReadWrite.",
    "Directory.ReadWrite.",
    "Domain-InternalFederation.ReadWrite.",
    "Domain.ReadWrite.",
    "EntitlementManagement.ReadWrite.",
    "Group.ReadWrite.",
    "GroupMember.ReadWrite.",
    "Organization.ReadWrite.",
    "Policy.ReadWrite.AuthenticationMethod",
    "Policy.ReadWrite.Authorization",
    "Policy.ReadWrite.ConditionalAccess",
    "Policy.ReadWrite.PermissionGrant",
    "PrivilegedAccess.ReadWrite.",
    "PrivilegedAssignmentSchedule.ReadWrite.",
    "PrivilegedEligibilitySchedule.ReadWrite.",
    "RoleAssignmentSchedule.ReadWrite.",
    "RoleEligibilitySchedule.ReadWrite.",
    "RoleManagement.ReadWrite.",
    "RoleManagementPolicy.ReadWrite.",
    "User-PasswordProfile.ReadWrite.",
    "User.ReadWrite.",
    "UserAuthenticationMethod.ReadWrite.",
];

pub struct AppRole;

/// A role of an API. `R` is the role as the spec names it, or its GUID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ApiRole<R> {
    pub api: AppId,
    pub role: R,
}

/// An entry of a policy's `spec.appRoles`.
#[derive(Clone, Debug)]
pub struct AppRoleRule {
    pub api: AppId,
    pub roles: Vec<RoleRef>,
}

impl GrantKind for AppRole {
    const NAMES: &'static Names = &Names {
        kind: Kind::AppRole,
        noun: "app role",
        preposition: "on API",
        resource: "app role assignment",
        reader_role: "Application.Read.All of Microsoft Graph, which `azbind bootstrap` gives",
        writer_role: "Application.ReadWrite.OwnedBy for the API's owner, which \
                      `azbind bootstrap --api` gives",
        get: "list_app_roles",
        list: "list_app_roles",
        put: "assign_app_role",
        delete: "delete_app_role",
        is_in_token: true,
    };

    type Entry = ApiRole<RoleRef>;
    type Rule = AppRoleRule;
    type Key = ApiRole<RoleId>;
    type Grant = ApiRole<RoleId>;

    fn entries(spec: GrantLists<'_>, context: &Context<'_>) -> Vec<SpecEntry<Self::Entry>> {
        let entries = spec.app_roles.iter().enumerate().map(|(index, spec)| {
            let field = format!("spec.appRoles[{index}]");
            let parsed = parse(spec, &field, context);
            SpecEntry::new::<Self>(
                field,
                Self::NAMES.label(spec.role.trim(), &spec.api),
                parsed,
            )
        });
        entries.collect()
    }

    fn rules(spec: &PolicySpec, parser: &mut RuleParser<'_>) -> Vec<AppRoleRule> {
        let rules = spec
            .app_roles
            .iter()
            .enumerate()
            .filter_map(|(index, rule)| {
                Some(AppRoleRule {
                    api: parser.value(&format!("appRoles[{index}].api"), &rule.api)?,
                    roles: parser.roles(&format!("appRoles[{index}].roles"), &rule.roles),
                })
            });
        rules.collect()
    }

    fn offer(rule: &AppRoleRule) -> Offer {
        Self::NAMES.offer(&rule.roles, [rule.api])
    }

    fn rule_for(shape: &Self::Entry, entry: &Self::Entry) -> AppRoleRule {
        AppRoleRule {
            api: entry.api,
            roles: vec![shape.role.clone()],
        }
    }

    fn covers(rule: &AppRoleRule, entry: &Self::Entry) -> bool {
        rule.api == entry.api
    }

    fn allows<C: Catalog>(
        rules: &[AppRoleRule],
        entry: &Self::Entry,
        catalog: &C,
    ) -> Result<bool, C::Unknown> {
        let covering = rules.iter().filter(|rule| Self::covers(rule, entry));
        includes_role::<C>(covering.flat_map(|rule| &rule.roles), &entry.role, |role| {
            is_same_role(&entry.role, role, |role| role_id(role, entry.api, catalog))
        })
    }

    fn resolve<C: Catalog>(
        &ApiRole { api, ref role }: &Self::Entry,
        catalog: &C,
    ) -> Result<Result<Self::Key, Problem>, C::Unknown> {
        let found = role_id(role, api, catalog)?.ok_or_else(|| no_such_role(role, api));
        Ok(found.map(|role| ApiRole { api, role }))
    }

    fn entry_for(&ApiRole { api, role }: &Self::Key) -> Self::Entry {
        let role = RoleRef::Id(role);
        ApiRole { api, role }
    }

    fn with_target_of(key: &Self::Key, entry: &Self::Entry) -> Self::Key {
        ApiRole {
            api: entry.api,
            ..*key
        }
    }

    fn label(entry: &Self::Entry) -> Label {
        Self::NAMES.label(&entry.role, entry.api)
    }
}

impl LedgerKind for AppRole {
    const TAG: &'static str = "azbind-app-role";

    fn to_ledger(key: &Self::Key) -> (String, String) {
        (format!("{}:{}", key.api, key.role), String::new())
    }

    fn from_ledger(tag: &str, _: &str) -> Option<Self::Key> {
        let (api, role) = tag.split_once(':')?;
        Some(ApiRole {
            api: api.parse().ok()?,
            role: role.parse().ok()?,
        })
    }

    fn place(_: &Self::Key) -> Place {
        Place::AppRole
    }

    fn target(key: &Self::Key) -> TargetId {
        TargetId::Api(key.api)
    }

    fn check(&ApiRole { api, role }: &Self::Key, target: &Target) -> Result<(), Problem> {
        // The nil GUID assigns the principal to the API without a role.
        if role.0.is_nil() {
            return Ok(());
        }
        let found = target.role(role).ok_or_else(|| no_such_role(role, api))?;
        let (problem, remedy) = if is_escalating(api, &found.name) {
            (ESCALATES, "choose a narrower permission")
        } else if !found.is_for_applications {
            (
                "is only for users",
                "have the API's owner allow applications as its members",
            )
        } else if !found.is_enabled {
            ("is disabled", "have the API's owner enable it")
        } else {
            return Ok(());
        };
        let label = Self::NAMES.label(&found.name, api);
        Err(Problem::new(format!("{label} {problem}"), remedy))
    }
}

const ESCALATES: &str = "lets its holder grant itself more, so azbind never assigns it";

fn is_escalating(api: AppId, name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [MICROSOFT_GRAPH, AZURE_AD_GRAPH].contains(&api)
        && (ESCALATING.iter()).any(|start| name.starts_with(&start.to_ascii_lowercase()))
}

fn parse(
    spec: &AppRoleSpec,
    field: &str,
    context: &Context<'_>,
) -> Result<ApiRole<RoleRef>, SpecError> {
    let unparsed = |part, text| SpecError::unparsed(format!("{field}.{part}"), text);
    let api = context
        .parse(&spec.api)
        .map_err(unparsed("api", &spec.api))?;
    let role = spec.role.parse().map_err(unparsed("role", &spec.role))?;
    if let RoleRef::Name(name) = &role
        && is_escalating(api, name)
    {
        let problem = format!("is {name}, which {ESCALATES}; choose a narrower permission");
        return Err(SpecError::new(format!("{field}.role"), problem));
    }
    Ok(ApiRole { api, role })
}

fn role_id<C: Catalog>(
    role: &RoleRef,
    api: AppId,
    catalog: &C,
) -> Result<Option<RoleId>, C::Unknown> {
    match role {
        RoleRef::Id(id) => Ok(Some(*id)),
        RoleRef::Name(name) => catalog.role_of(&TargetId::Api(api), name),
    }
}

fn no_such_role(role: impl ToString, api: AppId) -> Problem {
    Problem::new(
        format!("API {api} has no app role \"{}\"", role.to_string()),
        "use the role's value, not its display name or a delegated scope",
    )
}
