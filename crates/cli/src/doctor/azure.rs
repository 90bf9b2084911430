//! The identity, its credentials and its roles, as Azure shows them to the user.
//!
//! Where the user cannot look, the operator's report stands in, and the finding says so.

use anyhow::anyhow;
use azbind_api::{WorkloadIdentityBinding, binding::RoleState, conditions::kind};
use azbind_core::{arm::IdentityId, azure::Credential, marks::Account, profile::Profile};

use super::{Checked, Finding, reported};
use crate::{
    cloud::{Cloud, relative},
    exit::describe,
};

type Binding = WorkloadIdentityBinding;

/// The user's access to Azure, or why there is none.
pub(super) struct Sight(Result<(Cloud, Profile), String>);

impl Sight {
    pub async fn of(profile: Option<&Profile>) -> Self {
        let Some(profile) = profile else {
            return Self(Err("the profile cannot be read".into()));
        };
        let cloud = Cloud::signed_in(&profile.endpoints).await;
        Self(
            cloud
                .map(|cloud| (cloud, profile.clone()))
                .map_err(|error| describe(&error)),
        )
    }

    pub async fn identity(&self, binding: &Binding) -> Checked {
        let look = async |cloud: &Cloud, _: &Profile, id: IdentityId| {
            let published = binding.status.as_ref().and_then(|s| s.client_id.clone());
            Ok(vec![match cloud.identity(&id).await? {
                Some(found) if Some(found.client_id.to_string()) == published => {
                    Finding::ok(format!("{} has client id {}", id.name(), found.client_id))
                }
                Some(found) => Finding::broken(
                    format!(
                        "{} was made anew, and now has client id {}",
                        id.name(),
                        found.client_id
                    ),
                    repair(binding),
                ),
                None => Finding::broken(
                    format!("{} no longer exists in Azure", id.name()),
                    repair(binding),
                ),
            }])
        };
        self.verify(binding, kind::IDENTITY_READY, look).await
    }

    pub async fn credentials(&self, binding: &Binding) -> Checked {
        let look = async |cloud: &Cloud, profile: &Profile, id: IdentityId| {
            let credentials = cloud.credentials(&id).await?;
            let judge = |account: Account| match mismatch(&credentials, &account.subject(), profile)
            {
                None => Finding::ok(format!("issuer, subject and audience match for {account}")),
                Some(problem) => Finding::broken(problem, repair(binding)),
            };
            Ok(super::pods::trusted(binding)
                .into_iter()
                .map(judge)
                .collect())
        };
        self.verify(binding, kind::FEDERATION_READY, look).await
    }

    pub async fn roles(&self, binding: &Binding) -> Checked {
        let look = async |cloud: &Cloud, profile: &Profile, _| {
            let mut findings = Vec::new();
            for entry in binding
                .status
                .iter()
                .flat_map(|status| &status.role_assignments)
            {
                let (Some(id), RoleState::Assigned | RoleState::External) =
                    (&entry.id, entry.state)
                else {
                    continue;
                };
                let scope = entry.scope.parse()?;
                let role = format!(
                    "{} at {}",
                    entry.role,
                    relative(&scope, profile.subscription)
                );
                findings.push(match cloud.assignment(&id.parse()?).await? {
                    Some(_) => Finding::ok(role),
                    None => {
                        Finding::broken(format!("{role} is no longer assigned"), repair(binding))
                    }
                });
            }
            Ok(findings)
        };
        self.verify(binding, kind::ROLES_ASSIGNED, look).await
    }

    /// Looks for oneself at what the operator reports as working.
    async fn verify(
        &self,
        binding: &Binding,
        part: &str,
        look: impl AsyncFnOnce(&Cloud, &Profile, IdentityId) -> Checked,
    ) -> Checked {
        let published = binding
            .status
            .as_ref()
            .and_then(|s| s.identity_id.as_ref()?.parse().ok());
        let Some(id) = published.filter(|_| binding.holds(part)) else {
            return Ok(reported::part(binding, part));
        };
        let seen = match &self.0 {
            Ok((cloud, profile)) => look(cloud, profile, id).await,
            Err(why) if part == kind::IDENTITY_READY => Err(anyhow!("{why}")),
            Err(_) => Err(anyhow!("as above")),
        };
        seen.or_else(|error| {
            let why = describe(&error);
            Ok(vec![Finding::skipped(format!(
                "the operator reports no fault, but you cannot look: {why}"
            ))])
        })
    }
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
