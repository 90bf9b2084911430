//! Each step looks first and writes only what is missing, so running it again is safe.

use std::{collections::BTreeSet, fmt::Display};

use anyhow::Context as _;
use azbind_core::{
    arm::{IdentityId, RoleRef, Scope, SubscriptionId},
    azure::{Assignment, Call, Credential, FailureKind, Freshness, Identity, Reply},
    marks::{Claims, assignment_id},
};

use super::condition::roles_in;
use crate::{
    cloud::{Cloud, failed_with, relative, unfitting},
    exit::BadInput,
    roles,
    ui::{self, DIM, GOOD, Line, Progress, WARN},
};

const DESCRIPTION: &str = "For the azbind operator; made by azbind bootstrap";

/// How often to repeat a write that Azure is not ready for. Each try waits several seconds.
const TRIES: usize = 12;

/// A built-in role by name, its scope and its condition.
pub(super) type Grant<'a> = (&'static str, &'a Scope, Option<&'a str>);

pub(super) struct Setup<'a> {
    cloud: &'a Cloud,
    subscription: SubscriptionId,
    dry_run: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Nothing,
    Create,
    Update,
}

impl<'a> Setup<'a> {
    pub fn new(cloud: &'a Cloud, subscription: SubscriptionId, dry_run: bool) -> Self {
        Self {
            cloud,
            subscription,
            dry_run,
        }
    }

    /// Returns the region of the first.
    pub async fn groups(
        &self,
        groups: [&Scope; 2],
        location: Option<&str>,
    ) -> anyhow::Result<String> {
        let mut regions = Vec::new();
        for group in groups {
            let call = Call::GetGroup {
                group: group.clone(),
                freshness: Freshness::NOW,
            };
            regions.push(match self.cloud.call(call).await {
                Err(error) if failed_with(&error, FailureKind::GroupMissing) => None,
                reply => match reply? {
                    Reply::Location(region) => Some(region),
                    other => return Err(unfitting(&other)),
                },
            });
        }
        let known = regions.iter().flatten().next().map(String::as_str);
        let location = location.or(known).ok_or_else(|| {
            BadInput("neither resource group exists yet, so pass --location".into())
        })?;
        for (group, region) in groups.into_iter().zip(&regions) {
            let need = if region.is_some() {
                Need::Nothing
            } else {
                Need::Create
            };
            let what = format!(
                "resource group {} ({})",
                group.group_name().unwrap_or_default(),
                region.as_deref().unwrap_or(location)
            );
            let create = async || Ok(self.cloud.session.create_group(group, location).await?);
            self.step(need, what, create).await?;
        }
        Ok(regions
            .first()
            .cloned()
            .flatten()
            .unwrap_or(location.into()))
    }

    /// `None` in a dry run that would create it.
    pub async fn identity(
        &self,
        id: &IdentityId,
        location: String,
    ) -> anyhow::Result<Option<Identity>> {
        let found = self.cloud.identity(id).await?;
        let need = if found.is_some() {
            Need::Nothing
        } else {
            Need::Create
        };
        let call = Call::CreateIdentity {
            id: id.clone(),
            location,
            tags: [].into(),
        };
        let create = async || match self.cloud.perform(&call).await? {
            Reply::Created(identity) | Reply::Identity(Some(identity)) => Ok(identity),
            other => Err(unfitting(&other)),
        };
        let what = format!("identity {}/{}", id.group_name(), id.name());
        Ok(self.step(need, what, create).await?.or(found))
    }

    pub async fn credential(
        &self,
        identity: &IdentityId,
        mut wanted: Credential,
    ) -> anyhow::Result<()> {
        let present = self.cloud.credentials(identity).await?;
        // Azure allows one credential for an issuer and subject, whatever its name.
        let twin = present
            .into_iter()
            .find(|found| (&found.issuer, &found.subject) == (&wanted.issuer, &wanted.subject));
        let need = match twin {
            None => Need::Create,
            Some(twin) if twin.audiences == wanted.audiences => Need::Nothing,
            Some(twin) => {
                wanted.name = twin.name;
                Need::Update
            }
        };
        let what = format!("credential for {} of {}", wanted.subject, wanted.issuer);
        let call = Call::PutCredential {
            identity: identity.clone(),
            credential: wanted,
        };
        let put = async || Ok(self.cloud.perform(&call).await?);
        self.step(need, what, put).await.map(drop)
    }

    pub async fn roles(
        &self,
        identity: Option<&Identity>,
        grants: &[Grant<'_>],
    ) -> anyhow::Result<()> {
        let principal = identity.map(|identity| identity.principal_id);
        let mut held = Vec::<Assignment>::new();
        let outermost = |&(_, scope, _): &Grant| {
            scope
                .subscription()
                .map_or(scope.clone(), Scope::of_subscription)
        };
        for scope in BTreeSet::from_iter(grants.iter().map(outermost)) {
            if let Some(principal) = principal {
                let listed = self.cloud.session.assignments_of(principal, &scope).await;
                held.extend(
                    listed.with_context(|| format!("cannot list role assignments at {scope}"))?,
                );
            }
        }
        for &(name, scope, condition) in &BTreeSet::from_iter(grants.iter().copied()) {
            let role =
                roles::id_of(&RoleRef::Name(name.into())).context("unknown built-in role")?;
            let present = held
                .extract_if(.., |found| found.role == role && found.id.scope == *scope)
                .last();
            let need = match &present {
                None => Need::Create,
                Some(present) if present.condition.as_deref() == condition => Need::Nothing,
                Some(_) => Need::Update,
            };
            let allowed = roles_in(condition.unwrap_or_default());
            let mut what = format!("role {name} at {}", relative(scope, self.subscription));
            if condition.is_some() {
                what += &format!(", only for {}", self.names(&allowed, scope).await);
            }
            let assign = async || {
                let principal = principal.context("the identity does not exist")?;
                let assignment = Assignment {
                    id: (present.as_ref())
                        .map_or_else(|| assignment_id(scope, role, principal), |p| p.id.clone()),
                    role,
                    principal,
                    condition: condition.map(Into::into),
                    claims: Claims::default(),
                };
                Ok(self.cloud.session.assign(&assignment, DESCRIPTION).await?)
            };
            self.step(need, what, assign).await?;
            let before = roles_in(
                present
                    .and_then(|p| p.condition)
                    .as_deref()
                    .unwrap_or_default(),
            );
            if condition.is_some() && !before.is_subset(&allowed) {
                let dropped = self.names(&(&before - &allowed), scope).await;
                ui::warning(format_args!(
                    "that takes {dropped} off the list, so the operator cannot remove such assignments either"
                ));
            }
        }
        for Assignment { id, role, .. } in held {
            let name = self.cloud.role_name(role, &id.scope).await;
            ui::warning(format_args!(
                "the identity also holds {name} at {}; bootstrap removes nothing",
                id.scope
            ));
        }
        Ok(())
    }

    async fn names(&self, roles: &BTreeSet<azbind_core::arm::RoleId>, scope: &Scope) -> String {
        let mut names = Vec::new();
        for role in roles {
            names.push(self.cloud.role_name(*role, scope).await);
        }
        names.sort();
        names.join(", ")
    }

    /// Writes if there is need and this is no dry run, and says so.
    async fn step<T>(
        &self,
        need: Need,
        what: impl Display,
        write: impl AsyncFn() -> anyhow::Result<T>,
    ) -> anyhow::Result<Option<T>> {
        let (style, verb, done) = match need {
            Need::Nothing => (DIM, "", "exists"),
            Need::Create => (GOOD, "create", "created"),
            Need::Update => (WARN, "update", "updated"),
        };
        let mut written = None;
        if need != Need::Nothing && !self.dry_run {
            let _progress = Progress::start(format_args!("Writing {what}"));
            let mut outcome = write().await;
            for _ in 1..TRIES {
                if outcome
                    .as_ref()
                    .is_err_and(|error| failed_with(error, FailureKind::NotYet))
                {
                    outcome = write().await;
                }
            }
            written = Some(outcome.with_context(|| format!("cannot {verb} {what}"))?);
        }
        let state = if need != Need::Nothing && self.dry_run {
            format!("would {verb}")
        } else {
            done.into()
        };
        ui::note(
            &Line::new()
                .styled(style, format_args!("{state:>12} "))
                .plain(what),
        );
        Ok(written)
    }
}
