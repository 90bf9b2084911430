//! From what was found out about a profile to its status.

use std::time::Duration;

use azbind_api::{
    Reconciled,
    conditions::{kind, reason},
    v1alpha1::{AzureProfile, ProfileStatus},
};
use azbind_core::{
    arm::ClientId,
    azure::Failure,
    azure_profile::{Profile, ProfileError},
    conditions::{Conditions, Stall},
    discover::RetiredIssuers,
    issuer,
};
use jiff::Timestamp;

const NAMED_USERS: usize = 10;
const SOONEST: Duration = Duration::from_secs(1);
/// A fix in Azure or in a Secret raises no event, so a broken profile is tried this often.
const SLOWEST_RETRY: Duration = Duration::from_secs(60);

pub(super) struct Observed {
    pub profile: Result<Profile, ProfileError>,
    pub probe: Result<Probe, ProfileError>,
    pub sweep: Option<RetiredIssuers>,
    /// The bindings that hold the profile, once it is being deleted.
    pub users: Option<Vec<User>>,
}

pub(super) enum Probe {
    SignedOut(Option<ClientId>, Failure),
    /// With the group's region.
    SignedIn(Option<ClientId>, Result<String, Failure>),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct User {
    pub name: String,
    pub is_leaving: bool,
}

pub(super) struct Report {
    pub status: ProfileStatus,
    pub requeue_after: Duration,
}

/// What holds, or why not.
type Check = Result<String, Problem>;

#[derive(Clone)]
struct Problem {
    reason: &'static str,
    message: String,
    is_transient: bool,
}

impl Problem {
    fn permanent(reason: &'static str, message: impl ToString) -> Self {
        Self {
            reason,
            message: message.to_string(),
            is_transient: false,
        }
    }
}

impl From<&Failure> for Problem {
    fn from(failure: &Failure) -> Self {
        Self {
            reason: failure.kind.reason(),
            message: format!("{failure}; {}", failure.kind.remedy()),
            is_transient: failure.kind.is_transient(),
        }
    }
}

impl From<&ProfileError> for Problem {
    fn from(error: &ProfileError) -> Self {
        match error {
            ProfileError::IssuerUnknown => Self::permanent(reason::ISSUER_UNKNOWN, error),
            _ => Self::permanent(reason::PROFILE_INVALID, error),
        }
    }
}

impl Observed {
    pub fn report(&self, object: &AzureProfile, now: Timestamp, stall_grace: Duration) -> Report {
        let previous = object.status.clone().unwrap_or_default();
        let generation = object.metadata.generation;
        let mut conditions = Conditions::new(&previous.conditions, generation, now);
        let parts = [
            (kind::CREDENTIAL_READY, self.credential()),
            (kind::RESOURCE_GROUP_READY, self.group()),
            (kind::ISSUER_READY, self.issuer()),
        ]
        // An outage of Azure says nothing about what was true of this very spec.
        .map(
            |(kind, check)| match (check, conditions.previously_true(kind)) {
                (Err(problem), Some(before)) if problem.is_transient => {
                    (kind, Ok(before.message.clone()))
                }
                (check, _) => (kind, check),
            },
        );
        let problems = parts.iter().filter_map(|(_, check)| check.clone().err());
        let problem = (self.in_use()).or_else(|| problems.min_by_key(|p| p.is_transient));
        let synced = (self.group()).map(|_| "the last check against Azure succeeded".into());

        let mut requeue_after = object.spec.resync_interval.get();
        let mut failing = Vec::from_iter(synced.is_err().then_some(kind::SYNCED));
        if let Some(problem) = problem {
            // What is missing may be on its way: a Secret in the same apply, or a new role.
            let stall = match problem.is_transient {
                true => Stall::Never,
                false => Stall::After(stall_grace),
            };
            let stalls_in = conditions.not_ready(problem.reason, &problem.message, stall);
            requeue_after = requeue_after.min(stalls_in.unwrap_or(Duration::MAX));
            failing.push(kind::READY);
        } else {
            conditions.ready("the credential works, the group exists and the issuer is known");
        }
        for (kind, check) in parts.into_iter().chain([(kind::SYNCED, synced)]) {
            match check {
                Ok(message) => conditions.set_true(kind, &message),
                Err(problem) => conditions.set_false(kind, problem.reason, &problem.message),
            }
        }
        // Waiting for as long again as a condition has been false doubles the wait each time.
        for age in failing.into_iter().filter_map(|kind| conditions.age(kind)) {
            requeue_after = requeue_after.min(age).min(SLOWEST_RETRY);
        }
        let conditions = conditions.build();

        let (client, region) = match &self.probe {
            Ok(Probe::SignedIn(client, region)) => (*client, region.clone().ok()),
            Ok(Probe::SignedOut(client, _)) => (*client, None),
            Err(_) => (None, None),
        };
        let known = |before: &Option<String>| before.clone().filter(|_| object.is_observed());
        Report {
            requeue_after: requeue_after.max(SOONEST),
            status: ProfileStatus {
                observed_generation: generation.unwrap_or_default(),
                issuer: self
                    .profile
                    .as_ref()
                    .ok()
                    .map(|profile| profile.issuer.clone()),
                location: object
                    .spec
                    .location
                    .clone()
                    .or(region)
                    .or(known(&previous.location)),
                client_id: client
                    .map(|id| id.to_string())
                    .or(known(&previous.client_id)),
                conditions,
                ..previous
            },
        }
    }

    fn credential(&self) -> Check {
        match self.probe.as_ref()? {
            Probe::SignedOut(_, failure) => Err(failure.into()),
            Probe::SignedIn(..) => Ok("signed in".into()),
        }
    }

    fn group(&self) -> Check {
        match self.probe.as_ref()? {
            Probe::SignedOut(_, failure) | Probe::SignedIn(_, Err(failure)) => Err(failure.into()),
            Probe::SignedIn(_, Ok(region)) => Ok(format!("the group exists in {region}")),
        }
    }

    fn issuer(&self) -> Check {
        let Profile {
            issuer,
            spec,
            endpoints,
            ..
        } = self.profile.as_ref()?;
        issuer::check(issuer, &endpoints.authority_host).map_err(|why| {
            let message = format!(
                "the issuer {issuer} {why}, so Entra cannot fetch its keys; publish them with \
                 `azbind issuer export`, and give the API server that URL as \
                 --service-account-issuer"
            );
            Problem::permanent(reason::ISSUER_UNREACHABLE, message)
        })?;
        let accepted = self.sweep.as_ref().map_or(&[][..], RetiredIssuers::issuers);
        match spec
            .retired_issuers
            .iter()
            .find(|issuer| !accepted.contains(issuer))
        {
            Some(own) => Err(Problem::permanent(
                reason::PROFILE_INVALID,
                format!(
                    "spec.retiredIssuers holds {own}, which this cluster still uses, so it is \
                     not retired; take it off the list"
                ),
            )),
            None => Ok(format!("the issuer is {issuer}")),
        }
    }

    fn in_use(&self) -> Option<Problem> {
        let users = self.users.as_ref()?;
        let named: Vec<_> = users
            .iter()
            .take(NAMED_USERS)
            .map(|user| &*user.name)
            .collect();
        let more = match users.len() - named.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        Some(Problem {
            reason: reason::IN_USE,
            message: format!(
                "deletion waits for the bindings that use the profile or are retiring an \
                 identity through it: {}{more}; delete them or move them to another profile",
                named.join(", ")
            ),
            is_transient: users.iter().all(|user| user.is_leaving),
        })
    }
}

#[cfg(test)]
mod tests {
    use azbind_core::azure::FailureKind;
    use serde_json::json;

    use super::*;

    /// The status after each check in turn, as `(seconds, failure to read the group)`.
    fn conditions_after(checks: &[(i64, Option<FailureKind>)]) -> Vec<String> {
        let mut object: AzureProfile = serde_json::from_value(json!({
            "metadata": {"name": "default", "generation": 1},
            "spec": {
                "clusterName": "prod",
                "subscriptionId": "00000000-0000-4000-8000-000000000001",
                "resourceGroup": "identities",
            },
        }))
        .unwrap();
        for &(seconds, failure) in checks {
            let group = failure.map_or(Ok("westeurope".into()), |kind| {
                Err(Failure::new(kind, "no"))
            });
            let profile = Profile::new(&object, Some("https://issuer.example.com"));
            let observed = Observed {
                profile,
                probe: Ok(Probe::SignedIn(None, group)),
                sweep: None,
                users: None,
            };
            let now = Timestamp::from_second(seconds).unwrap();
            object.status = Some(
                observed
                    .report(&object, now, Duration::from_secs(30))
                    .status,
            );
        }
        let summary = [kind::READY, kind::RECONCILING, kind::STALLED, kind::SYNCED];
        let is_true = |kind: &&str| azbind_api::conditions::is_true(object.conditions(), kind);
        summary
            .into_iter()
            .filter(is_true)
            .map(Into::into)
            .collect()
    }

    #[test]
    fn only_a_lasting_problem_stalls_and_an_outage_unreadies_nothing() {
        let (missing, outage) = (
            Some(FailureKind::GroupMissing),
            Some(FailureKind::Unavailable),
        );
        for (checks, expected) in [
            (&[(0, None)][..], &["Ready", "Synced"][..]),
            (&[(0, None), (9, outage)], &["Ready"]),
            (&[(0, outage), (999, outage)], &["Reconciling"]),
            (&[(0, missing), (29, missing)], &["Reconciling"]),
            (&[(0, missing), (31, missing)], &["Stalled"]),
            (
                &[(0, missing), (31, missing), (32, None)],
                &["Ready", "Synced"],
            ),
        ] {
            assert_eq!(conditions_after(checks), expected, "{checks:?}");
        }
    }
}
