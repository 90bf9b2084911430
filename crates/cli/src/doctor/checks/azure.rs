//! The identity, its credentials and its roles, as Azure shows them to the user.
//!
//! Where the user cannot look, the operator's report stands in, and the finding says so.

use azbind_api::{
    conditions::kind,
    v1alpha1::{BindingStatus, GrantStatus, RoleState},
};
use azbind_core::{azure::Credential, azure_profile::Profile, marks::Account};

use super::conditions;
use crate::{
    cloud::relative,
    doctor::observed::{Azure, Binding, ObservedBinding, trusted_accounts},
    findings::{Checked, Finding, Unreadable},
    grant_names::title,
};

pub(super) fn identity(observed: &ObservedBinding) -> Vec<Finding> {
    verify(observed, kind::IDENTITY_READY, |azure, _, status| {
        let id = status.identity_id.as_deref().unwrap_or_default();
        let name = id.rsplit('/').next().unwrap_or(id);
        let found = azure.identity.as_ref()?.as_ref();
        Ok(vec![match found.map(|found| found.client_id.to_string()) {
            Some(found) if Some(&found) == status.client_id.as_ref() => {
                Finding::ok(format!("{name} has client id {found}"))
            }
            Some(found) => Finding::broken(
                format!("{name} was made anew, and now has client id {found}"),
                repair(&observed.binding),
            ),
            None => Finding::broken(
                format!("{name} no longer exists in Azure"),
                repair(&observed.binding),
            ),
        }])
    })
}

pub(super) fn credentials(observed: &ObservedBinding) -> Vec<Finding> {
    verify(observed, kind::FEDERATION_READY, |azure, profile, _| {
        let credentials = azure.credentials.as_ref()?;
        let check_account =
            |account: Account| match mismatch(credentials, &account.subject(), profile) {
                None => Finding::ok(format!("issuer, subject and audience match for {account}")),
                Some(problem) => Finding::broken(problem, repair(&observed.binding)),
            };
        Ok(trusted_accounts(&observed.binding)
            .into_iter()
            .map(check_account)
            .collect())
    })
}

pub(super) fn roles(observed: &ObservedBinding) -> Vec<Finding> {
    verify(observed, kind::ROLES_ASSIGNED, |azure, profile, status| {
        let present = azure.assignments.as_ref()?;
        let assigned = (status.role_assignments.iter())
            .filter(|entry| matches!(entry.state, RoleState::Assigned | RoleState::External));
        let findings = assigned.filter_map(|entry| {
            let scope = entry.scope.parse().ok()?;
            let role = format!(
                "{} at {}",
                entry.role,
                relative(&scope, profile.subscription)
            );
            Some(match present.contains(entry.id.as_ref()?) {
                true => Finding::ok(role),
                false => Finding::broken(
                    format!("{role} is no longer assigned"),
                    repair(&observed.binding),
                ),
            })
        });
        let others = (status.grants.iter())
            .filter(|entry| matches!(entry.state, RoleState::Assigned | RoleState::External))
            .map(|entry| grant(entry, azure, profile, &observed.binding));
        Ok(findings.chain(others).collect())
    })
}

fn grant(entry: &GrantStatus, azure: &Azure, profile: &Profile, binding: &Binding) -> Finding {
    let name = title(entry, Some(profile.subscription));
    for found in entry.ids.iter().filter_map(|id| azure.grants.get(id)) {
        return match found {
            Ok(Some(held)) if !held.is_ignored => continue,
            Ok(Some(_)) => Finding::broken(
                format!("{name} gives nothing, since the vault no longer goes by access policies"),
                format!("{}, which names the role to use instead", repair(binding)),
            ),
            Ok(None) => Finding::broken(format!("{name} is no longer in place"), repair(binding)),
            Err(Unreadable(why)) => Finding::skipped(format!("you cannot look at {name}: {why}")),
        };
    }
    Finding::ok(name)
}

/// Compares with Azure what the operator reports as working.
fn verify(
    observed: &ObservedBinding,
    part: &str,
    compare: impl FnOnce(&Azure, &Profile, &BindingStatus) -> Checked,
) -> Vec<Finding> {
    let binding = &observed.binding;
    let status = binding.status.as_ref();
    let Some(status) = status.filter(|s| s.identity_id.is_some() && binding.holds(part)) else {
        return conditions::part(binding, part);
    };
    let compared = match (&observed.azure, &observed.profile) {
        (Ok(azure), Some(profile)) => compare(azure, profile, status),
        (Err(why), _) if part == kind::IDENTITY_READY => Err(why.clone()),
        _ => Err(Unreadable("as above".into())),
    };
    compared.unwrap_or_else(|Unreadable(why)| {
        vec![Finding::skipped(format!(
            "the operator reports no fault, but you cannot look: {why}"
        ))]
    })
}

fn repair(binding: &Binding) -> String {
    let first = if binding.spec.suspend {
        "clear spec.suspend, then "
    } else {
        ""
    };
    format!(
        "{first}run `azbind reconcile {} -n {}`",
        binding.name(),
        binding.namespace()
    )
}

/// How the nearest credential falls short, unless one fits.
fn mismatch(credentials: &[Credential], subject: &str, profile: &Profile) -> Option<String> {
    let audience = &profile.spec.audience;
    let faults = |found: &Credential| {
        [
            (found.subject != subject)
                .then(|| format!("subject {:?}, not {subject:?}", found.subject)),
            (found.issuer != profile.issuer)
                .then(|| format!("issuer {:?}, not {:?}", found.issuer, profile.issuer)),
            (!found.audiences.contains(audience)).then(|| {
                format!(
                    "audience {:?}, not {audience:?}",
                    found.audiences.join(", ")
                )
            }),
        ]
    };
    let near = credentials
        .iter()
        .filter(|found| found.subject.eq_ignore_ascii_case(subject));
    let near = near.map(|found| {
        (
            found,
            faults(found).into_iter().flatten().collect::<Vec<_>>(),
        )
    });
    match near.min_by_key(|(_, faults)| faults.len()) {
        None => Some(format!("no federated credential has the subject {subject}")),
        Some((_, faults)) if faults.is_empty() => None,
        Some((found, faults)) => Some(format!(
            "credential {} has {}",
            found.name,
            faults.join(" and ")
        )),
    }
}
