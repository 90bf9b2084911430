//! The commands to run before the output is applied, as lines for a shell.

use std::collections::BTreeSet;

use azbind_api::v1alpha1::Cloud;
use azbind_core::{azure_profile::Profile, grants::LedgerKey};
use serde_json::json;

use super::{
    existing::Existing,
    former_manager::{AsoObject, adopted_ids, looks_like_terraform},
    manifests,
};
use crate::cloud::relative;

pub(super) fn lines(
    imported: &[Existing],
    profile: &Profile,
    in_aso: &[AsoObject],
    is_terraforms: bool,
) -> Vec<String> {
    if imported.is_empty() {
        return Vec::new();
    }
    let (mut aso, mut terraform, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
    for existing in imported.iter().filter(|existing| existing.adopts) {
        let ids = adopted_ids(existing, profile);
        let is_adopted = |o: &&AsoObject| ids.iter().any(|id| id.eq_ignore_ascii_case(&o.azure_id));
        let objects = Vec::from_iter(in_aso.iter().filter(is_adopted));
        if is_terraforms || looks_like_terraform(existing) {
            terraform.extend(ids);
        } else if objects.is_empty() {
            unknown.push(existing.identity.id.name());
        }
        aso.extend(objects);
    }
    let has_app_roles = (imported.iter().flat_map(Existing::other_grants))
        .any(|(_, key)| matches!(key, LedgerKey::AppRole(_)));

    let mut lines = bootstrap(imported, profile);
    if !terraform.is_empty() {
        lines.extend(release_from_terraform(&terraform, has_app_roles));
    }
    if !aso.is_empty() {
        lines.push(
            "# Have Azure Service Operator let go. Put this in Git too, before its objects leave:"
                .into(),
        );
        lines.extend(aso.iter().map(|object| {
            let (namespace, name) = (quote(&object.namespace), quote(&object.name));
            format!("kubectl annotate --overwrite -n {namespace} {name} serviceoperator.azure.com/reconcile-policy=skip")
        }));
    }
    if !unknown.is_empty() {
        lines.push(format!(
            "# Nothing shows who made {}. If a program did, it must let go first; --terraform prints how.",
            unknown.join(", ")
        ));
    }
    lines
}

fn bootstrap(imported: &[Existing], profile: &Profile) -> Vec<String> {
    let home = profile.subscription;
    let mut flags = BTreeSet::new();
    for existing in imported {
        let flag = if existing.adopts {
            "--adoptable-identity"
        } else {
            "--existing-identity"
        };
        flags.insert((flag, manifests::identity_id(existing, profile).to_owned()));
        for role in manifests::roles(existing) {
            flags.extend([("--role", role.reference), ("--scope", role.scope.into())]);
        }
        flags.extend(existing.other_grants().map(|(_, key)| match key {
            LedgerKey::Group(group) => ("--entra-group", group.to_string()),
            LedgerKey::CosmosRole(key) => (
                "--cosmos-scope",
                relative(key.scope.account.scope(), home).into(),
            ),
            LedgerKey::VaultPolicy(key) => {
                ("--vault-scope", relative(key.vault.scope(), home).into())
            }
            LedgerKey::AppRole(key) => ("--api", key.api.to_string()),
        }));
    }
    let spec = &profile.spec;
    if spec.cloud != Cloud::default() {
        flags.extend(
            json!(spec.cloud)
                .as_str()
                .map(|name| ("--cloud", name.into())),
        );
    }
    let (cluster, group) = (quote(&spec.cluster_name), quote(&spec.resource_group));
    let head =
        format!("azbind bootstrap --cluster-name {cluster} --subscription {home} -g {group}");
    let flags = flags
        .iter()
        .map(|(flag, value)| format!("  {flag} {}", quote(value)));
    let note = "# Before applying, give the operator its rights. Add the flags of your earlier run, since \
                the list of roles is replaced:";
    [note.into()]
        .into_iter()
        .chain(continued([head].into_iter().chain(flags)))
        .collect()
}

/// Only the state knows the addresses, so the command asks it for them.
fn release_from_terraform(ids: &[String], has_app_roles: bool) -> Vec<String> {
    let mut lines = vec![
        "# Have Terraform let go: delete these from its code, and run this beside its state. With OpenTofu, \
         write tofu."
            .into(),
    ];
    let ids = ids.iter().map(|id| format!("  {}", quote(id)));
    lines.extend(continued(["for id in".into()].into_iter().chain(ids)));
    lines.push(r#"do terraform state list -id="$id"; done | tr '\n' '\0' | xargs -0 -r terraform state rm"#.into());
    if has_app_roles {
        lines.push(
            "# Remove their azuread_app_role_assignment resources from the state too.".into(),
        );
    }
    lines
}

/// One command over several lines.
fn continued(parts: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines = Vec::from_iter(parts);
    lines
        .iter_mut()
        .rev()
        .skip(1)
        .for_each(|line| *line += " \\");
    lines
}

fn quote(word: &str) -> String {
    // Only a NUL cannot be quoted, and no name has one.
    shlex::try_quote(word).map_or_else(|_| "''".into(), Into::into)
}
