//! Membership of an Entra security group.

use azbind_api::v1alpha1::{GrantLists, PolicySpec};

use crate::{
    arm::{Context, GroupId},
    azure::{GroupType, Target, TargetId},
    grants::{
        kind::{Catalog, GrantKind, LedgerKind, Place, Problem, SpecEntry},
        label::{Kind, Label, Names, Offer},
        rule_parser::RuleParser,
    },
    request::SpecError,
};

pub struct Group;

impl GrantKind for Group {
    const NAMES: &'static Names = &Names {
        kind: Kind::Group,
        noun: "membership",
        preposition: "in group",
        resource: "group membership",
        reader_role: "Application.Read.All of Microsoft Graph, which `azbind bootstrap` gives",
        writer_role: "of a group's owner, which `azbind bootstrap --entra-group` gives",
        get: "list_memberships",
        list: "list_memberships",
        put: "add_member",
        delete: "remove_member",
        is_in_token: true,
    };

    type Entry = GroupId;
    type Rule = GroupId;
    type Key = GroupId;
    type Grant = GroupId;

    fn entries(spec: GrantLists<'_>, context: &Context<'_>) -> Vec<SpecEntry<GroupId>> {
        let entries = spec.groups.iter().enumerate().map(|(index, spec)| {
            let field = format!("spec.groups[{index}]");
            let unparsed = SpecError::unparsed(format!("{field}.id"), &spec.id);
            let parsed = context.parse(&spec.id).map_err(unparsed);
            SpecEntry::new::<Self>(field, Self::NAMES.label("", &spec.id), parsed)
        });
        entries.collect()
    }

    fn rules(spec: &PolicySpec, parser: &mut RuleParser<'_>) -> Vec<GroupId> {
        parser.values("groups", &spec.groups)
    }

    fn offer(rule: &GroupId) -> Offer {
        Self::NAMES.offer([""; 0], [rule])
    }

    fn rule_for(_: &GroupId, entry: &GroupId) -> GroupId {
        *entry
    }

    fn covers(rule: &GroupId, entry: &GroupId) -> bool {
        rule == entry
    }

    fn allows<C: Catalog>(rules: &[GroupId], entry: &GroupId, _: &C) -> Result<bool, C::Unknown> {
        Ok(rules.contains(entry))
    }

    fn resolve<C: Catalog>(entry: &GroupId, _: &C) -> Result<Result<GroupId, Problem>, C::Unknown> {
        Ok(Ok(*entry))
    }

    fn entry_for(key: &GroupId) -> GroupId {
        *key
    }

    fn with_target_of(_: &GroupId, entry: &GroupId) -> GroupId {
        *entry
    }

    fn label(entry: &GroupId) -> Label {
        Self::NAMES.label("", entry)
    }
}

impl LedgerKind for Group {
    const TAG: &'static str = "azbind-group";

    fn to_ledger(key: &GroupId) -> (String, String) {
        (key.to_string(), String::new())
    }

    fn from_ledger(tag: &str, _: &str) -> Option<GroupId> {
        tag.parse().ok()
    }

    fn place(_: &GroupId) -> Place {
        Place::Group
    }

    fn target(key: &GroupId) -> TargetId {
        TargetId::Group(*key)
    }

    fn check(key: &GroupId, target: &Target) -> Result<(), Problem> {
        let problem = match target {
            Target::Group(GroupType::RoleAssignable) => {
                "can hold directory roles, so azbind never adds a workload to it"
            }
            Target::Group(GroupType::Microsoft365) => {
                "is a Microsoft 365 group, which takes only users"
            }
            Target::Group(GroupType::Dynamic) => "is dynamic, so a rule decides on its members",
            Target::Group(GroupType::MailEnabled) => "is mail-enabled, so Exchange manages it",
            Target::Group(GroupType::OnPremises) => "is synchronised from Active Directory",
            _ => return Ok(()),
        };
        Err(Problem::new(
            format!("group {key} {problem}"),
            "use a plain security group, whose members are assigned in Entra",
        ))
    }
}
