//! The access policies of a key vault that does not use Azure RBAC.
//!
//! A vault has one entry for a principal, whoever gave it which permission. So each permission is
//! a grant of its own, and those that somebody else gave stay when azbind's go.

use std::fmt;

use azbind_api::v1alpha1::{GrantLists, PolicySpec, VaultPermissions, vault_permissions};

use crate::{
    arm::{Context, ParseError, Scope, ScopePattern, VaultId},
    azure::{AccessModel, Target, TargetId},
    grants::{
        kind::{Catalog, GrantKind, LedgerKind, Place, Problem, SpecEntry},
        label::{Kind, Label, Names, Offer},
        rule_parser::RuleParser,
    },
    request::SpecError,
};

pub struct VaultPolicy;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VaultPermission {
    pub vault: VaultId,
    pub permission: Permission,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub objects: Objects,
    /// As Azure's documentation spells it.
    pub name: &'static str,
}

/// What a permission is about. Its name is the field in the spec and in Azure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Objects {
    Secrets,
    Keys,
    Certificates,
}

/// An entry of a policy's `spec.keyVaultPolicies`.
#[derive(Clone, Debug)]
pub struct VaultRule {
    pub vaults: Vec<ScopePattern>,
    pub permissions: Vec<Permission>,
}

impl GrantKind for VaultPolicy {
    const NAMES: &'static Names = &Names {
        kind: Kind::VaultPolicy,
        noun: "vault permission",
        preposition: "at",
        resource: "vault permission",
        reader_role: "that `azbind bootstrap --vault-scope` makes",
        writer_role: "that `azbind bootstrap --vault-scope` makes",
        get: "get_vault",
        list: "get_vault",
        put: "add_access_policy",
        delete: "remove_access_policy",
        is_in_token: false,
    };

    type Entry = VaultPermission;
    type Rule = VaultRule;
    type Key = VaultPermission;
    type Grant = VaultPermission;

    fn entries(spec: GrantLists<'_>, context: &Context<'_>) -> Vec<SpecEntry<VaultPermission>> {
        let mut entries = Vec::new();
        for (index, spec) in spec.key_vault_policies.iter().enumerate() {
            let field = format!("spec.keyVaultPolicies[{index}]");
            let vault = (Scope::resolve(&spec.vault, context).and_then(VaultId::try_from))
                .map_err(SpecError::unparsed(format!("{field}.vault"), &spec.vault));
            for (objects, names) in lists(&spec.permissions) {
                for (index, name) in names.iter().enumerate() {
                    let field = format!("{field}.{objects}[{index}]");
                    let permission = Permission::new(objects, name)
                        .map_err(SpecError::unparsed(field.clone(), name));
                    let parsed = (vault.clone()).and_then(|vault| Ok(permission?.at(&vault)));
                    let label =
                        Self::NAMES.label(format!("{objects}/{}", name.trim()), &spec.vault);
                    entries.push(SpecEntry::new::<Self>(field, label, parsed));
                }
            }
        }
        entries
    }

    fn rules(spec: &PolicySpec, parser: &mut RuleParser<'_>) -> Vec<VaultRule> {
        let rules = spec
            .key_vault_policies
            .iter()
            .enumerate()
            .map(|(index, rule)| {
                let field = format!("keyVaultPolicies[{index}]");
                let vaults = parser.patterns(&format!("{field}.vaults"), &rule.vaults);
                let permissions = lists(&rule.permissions).map(|(objects, names)| {
                    parser.list(&format!("{field}.{objects}"), names, |n| {
                        Permission::new(objects, n)
                    })
                });
                let permissions = permissions.concat();
                VaultRule {
                    vaults,
                    permissions,
                }
            });
        rules.collect()
    }

    fn offer(rule: &VaultRule) -> Offer {
        Self::NAMES.offer(&rule.permissions, &rule.vaults)
    }

    fn rule_for(shape: &VaultPermission, entry: &VaultPermission) -> VaultRule {
        VaultRule {
            vaults: vec![ScopePattern::of(entry.vault.scope(), &[])],
            permissions: vec![shape.permission],
        }
    }

    fn covers(rule: &VaultRule, entry: &VaultPermission) -> bool {
        rule.vaults.iter().any(|p| p.covers(entry.vault.scope()))
    }

    fn allows<C: Catalog>(
        rules: &[VaultRule],
        entry: &VaultPermission,
        _: &C,
    ) -> Result<bool, C::Unknown> {
        let covering = rules.iter().filter(|rule| Self::covers(rule, entry));
        let mut allowed = covering.flat_map(|rule| &rule.permissions);
        Ok(allowed.any(|permission| permission.includes(entry.permission)))
    }

    fn resolve<C: Catalog>(
        entry: &VaultPermission,
        _: &C,
    ) -> Result<Result<VaultPermission, Problem>, C::Unknown> {
        Ok(Ok(entry.clone()))
    }

    fn entry_for(key: &VaultPermission) -> VaultPermission {
        key.clone()
    }

    fn with_target_of(key: &VaultPermission, entry: &VaultPermission) -> VaultPermission {
        key.permission.at(&entry.vault)
    }

    fn label(entry: &VaultPermission) -> Label {
        Self::NAMES.label(entry.permission, &entry.vault)
    }
}

impl LedgerKind for VaultPolicy {
    const TAG: &'static str = "azbind-vault";

    fn to_ledger(VaultPermission { vault, permission }: &VaultPermission) -> (String, String) {
        let tag = format!("{}:{}", vault.to_short(), permission.objects);
        (tag, permission.name.into())
    }

    fn from_ledger(tag: &str, item: &str) -> Option<VaultPermission> {
        let (vault, objects) = tag.rsplit_once(':')?;
        let permission = Permission::new(objects.parse().ok()?, item).ok()?;
        Some(permission.at(&VaultId::from_short(vault)?))
    }

    fn place(key: &VaultPermission) -> Place {
        Place::VaultPolicy(key.vault.clone())
    }

    fn target(key: &VaultPermission) -> TargetId {
        TargetId::Vault(key.vault.clone())
    }

    fn check(
        VaultPermission { vault, permission }: &VaultPermission,
        target: &Target,
    ) -> Result<(), Problem> {
        match target {
            Target::Vault(AccessModel::AzureRbac) => Err(Problem::new(
                format!("vault {vault} uses Azure RBAC, so it ignores access policies"),
                format!(
                    "put the role {} under roleAssignments instead",
                    permission.rbac_role()
                ),
            )),
            Target::Vault(AccessModel::OtherTenant) => Err(Problem::new(
                format!("vault {vault} trusts another tenant than the identity's"),
                "change the vault's tenantId, as is needed after its subscription has moved",
            )),
            _ => Ok(()),
        }
    }
}

impl Permission {
    pub fn new(objects: Objects, name: &str) -> Result<Self, ParseError> {
        let known = match objects {
            Objects::Secrets => vault_permissions::SECRETS,
            Objects::Keys => vault_permissions::KEYS,
            Objects::Certificates => vault_permissions::CERTIFICATES,
        };
        let found = known
            .iter()
            .find(|known| known.eq_ignore_ascii_case(name.trim()));
        let name = found.ok_or(ParseError::NotAPermission)?;
        Ok(Self { objects, name })
    }

    pub fn at(self, vault: &VaultId) -> VaultPermission {
        VaultPermission {
            vault: vault.clone(),
            permission: self,
        }
    }

    /// Purging destroys for good, so a policy must name it.
    fn includes(self, other: Self) -> bool {
        self == other
            || self.objects == other.objects && self.name == "all" && other.name != "purge"
    }

    /// The narrowest built-in role that has the permission.
    fn rbac_role(self) -> &'static str {
        match (self.objects, self.name) {
            (Objects::Secrets, "get" | "list") => "Key Vault Secrets User",
            (Objects::Secrets, _) => "Key Vault Secrets Officer",
            (
                Objects::Keys,
                "get" | "list" | "encrypt" | "decrypt" | "wrapKey" | "unwrapKey" | "sign"
                | "verify",
            ) => "Key Vault Crypto User",
            (Objects::Keys, _) => "Key Vault Crypto Officer",
            (Objects::Certificates, "get" | "list") => "Key Vault Certificate User",
            (Objects::Certificates, _) => "Key Vault Certificates Officer",
        }
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.objects, self.name)
    }
}

fn lists(permissions: &VaultPermissions) -> [(Objects, &[String]); 3] {
    [
        (Objects::Secrets, &permissions.secrets),
        (Objects::Keys, &permissions.keys),
        (Objects::Certificates, &permissions.certificates),
    ]
}
