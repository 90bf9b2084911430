//! From what was found out about a profile to its status.

use std::time::Duration;

use azbind_api::{
    AzureProfile,
    conditions::{self, Condition, Stamper, kind, reason},
    profile::ProfileStatus,
};
use azbind_core::{
    arm::ClientId,
    azure::Failure,
    issuer,
    profile::{Profile, ProfileError},
    sweep::Sweep,
};
use jiff::Timestamp;

const NAMED_USERS: usize = 10;
const SOONEST: Duration = Duration::from_secs(1);
/// A fix in Azure or in a Secret raises no event, so a broken profile is tried this often.
const SLOWEST_RETRY: Duration = Duration::from_secs(60);

pub(super) struct Findings {
    pub profile: Result<Profile, ProfileError>,
    pub probe: Result<Probe, ProfileError>,
    pub sweep: Option<Sweep>,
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
    pub again_in: Duration,
}

/// What holds, or why not.
type Check = Result<String, Trouble>;

#[derive(Clone)]
struct Trouble {
    reason: &'static str,
    message: String,
    /// Time alone may mend it.
    passes: bool,
}

impl Trouble {
    fn lasting(reason: &'static str, message: impl ToString) -> Self {
        Self {
            reason,
            message: message.to_string(),
            passes: false,
        }
    }
}

impl From<&Failure> for Trouble {
    fn from(failure: &Failure) -> Self {
        Self {
            reason: failure.kind.reason(),
            message: format!("{failure}; {}", failure.kind.remedy()),
            passes: failure.kind.is_transient(),
        }
    }
}

impl From<&ProfileError> for Trouble {
    fn from(error: &ProfileError) -> Self {
        match error {
            ProfileError::IssuerUnknown => Self::lasting(reason::ISSUER_UNKNOWN, error),
            _ => Self::lasting(reason::PROFILE_INVALID, error),
        }
    }
}

impl Findings {
    pub fn report(&self, object: &AzureProfile, now: Timestamp, stall_grace: Duration) -> Report {
        let previous = object.status.clone().unwrap_or_default();
        let generation = object.metadata.generation;
        let stamper = Stamper {
            previous: &previous.conditions,
            generation,
            now,
        };
        let stamp = |kind, check: &Check| match check {
            Ok(message) => stamper.condition(kind, true, reason::SUCCEEDED, message),
            Err(trouble) => stamper.condition(kind, false, trouble.reason, &trouble.message),
        };
        // An outage of Azure does not unsay what was true of this very spec.
        let or_as_before = |kind, check: Check| match conditions::find(&previous.conditions, kind) {
            Some(before)
                if check.as_ref().is_err_and(|trouble| trouble.passes)
                    && before.status == "True"
                    && before.observed_generation == generation =>
            {
                Ok(before.message.clone())
            }
            _ => check,
        };
        let parts = [
            (kind::CREDENTIAL_READY, self.credential()),
            (kind::RESOURCE_GROUP_READY, self.group()),
            (kind::ISSUER_READY, self.issuer()),
        ]
        .map(|(kind, check)| (kind, or_as_before(kind, check)));
        let troubles = parts.iter().filter_map(|(_, check)| check.clone().err());
        let trouble = (self.in_use()).or_else(|| troubles.min_by_key(|trouble| trouble.passes));

        let working = "the credential works, the group exists and the issuer is known";
        let ready = stamp(
            kind::READY,
            &trouble.clone().map_or_else(|| Ok(working.into()), Err),
        );
        let synced = self
            .group()
            .map(|_| "the last check against Azure succeeded".into());
        let synced = stamp(kind::SYNCED, &synced);
        let mut again_in = object.spec.resync_interval.get();
        for failing in [&ready, &synced].into_iter().filter(|c| c.status != "True") {
            again_in = again_in.min(age(failing, now)).min(SLOWEST_RETRY);
        }
        let mut all = vec![ready.clone()];
        if let Some(trouble) = trouble {
            // What is missing may be on its way: a Secret in the same apply, or a new role.
            let grace_left = stall_grace.saturating_sub(age(&ready, now));
            let kind = if trouble.passes || !grace_left.is_zero() {
                kind::RECONCILING
            } else {
                kind::STALLED
            };
            if !grace_left.is_zero() {
                again_in = again_in.min(grace_left);
            }
            all.push(stamper.condition(kind, true, trouble.reason, &trouble.message));
        }
        all.extend(parts.iter().map(|(kind, check)| stamp(kind, check)));
        all.push(synced);

        let (client, region) = match &self.probe {
            Ok(Probe::SignedIn(client, region)) => (*client, region.clone().ok()),
            Ok(Probe::SignedOut(client, _)) => (*client, None),
            Err(_) => (None, None),
        };
        let is_same_spec = Some(previous.observed_generation) == generation;
        let known = |before: &Option<String>| before.clone().filter(|_| is_same_spec);
        Report {
            again_in: again_in.max(SOONEST),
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
                conditions: all,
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
            Trouble::lasting(reason::ISSUER_UNREACHABLE, message)
        })?;
        let accepted = self.sweep.as_ref().map_or(&[][..], Sweep::issuers);
        match spec
            .retired_issuers
            .iter()
            .find(|issuer| !accepted.contains(issuer))
        {
            Some(own) => Err(Trouble::lasting(
                reason::PROFILE_INVALID,
                format!(
                    "spec.retiredIssuers holds {own}, which this cluster still uses, so it is \
                     not retired; take it off the list"
                ),
            )),
            None => Ok(format!("the issuer is {issuer}")),
        }
    }

    fn in_use(&self) -> Option<Trouble> {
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
        Some(Trouble {
            reason: reason::IN_USE,
            message: format!(
                "deletion waits for the bindings that use the profile or are retiring an \
                 identity through it: {}{more}; delete them or move them to another profile",
                named.join(", ")
            ),
            passes: users.iter().all(|user| user.is_leaving),
        })
    }
}

/// Waiting for as long again as a condition has been false doubles the wait each time.
fn age(condition: &Condition, now: Timestamp) -> Duration {
    let age = now.duration_since(condition.last_transition_time.0);
    age.try_into().unwrap_or_default()
}
