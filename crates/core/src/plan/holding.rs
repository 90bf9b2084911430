//! The identities that a binding has a part in, and their records in status.

use azbind_api::{
    binding::{GrantRecord, IdentityRecord},
    conditions::reason,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::{
    obstacle::{Obstacle, Progress},
    planner::Planner,
};
use crate::{
    arm::{IdentityId, PrincipalId},
    azure::{Credential, Grant, Identity},
    marks::{self, Account, Claim, ISSUER_TAG, Owner, Tagged},
    profile::{Profile, ProfileError},
};

/// An identity that the binding uses, is building or is retiring.
#[derive(Clone, Debug)]
pub(super) struct Holding<'a> {
    pub profile: &'a Profile,
    pub id: IdentityId,
    pub existing: bool,
    pub claim: Claim,
}

impl Holding<'_> {
    pub fn owner(&self) -> &Owner {
        &self.claim.owner
    }

    /// Whether the credential is this binding's, in this cluster. Its name shows that even
    /// after somebody has edited it.
    pub fn made(&self, credential: &Credential) -> bool {
        self.owner().made_credential(&credential.name) && !self.made_elsewhere(credential)
    }

    /// Leaves out one that was edited and has another issuer: it could be another cluster's.
    pub fn surely_made(&self, credential: &Credential) -> bool {
        let Credential { name, subject, .. } = credential;
        let issuer = &self.profile.issuer;
        self.made(credential)
            && (credential.issuer == *issuer
                || self.owner().made_credential_for(name, issuer, subject))
    }

    /// Whether this binding made the credential in another cluster with the same name.
    pub fn made_elsewhere(&self, credential: &Credential) -> bool {
        let Credential {
            name,
            issuer,
            subject,
            ..
        } = credential;
        *issuer != self.profile.issuer && self.owner().made_credential_for(name, issuer, subject)
    }

    /// Whether the tags say that the binding, in this cluster, has not finished with the identity.
    pub fn keeps(&self, identity: &Identity) -> bool {
        self.owner().judge(&identity.tags) == Tagged::Ours
            && marks::tag(&identity.tags, ISSUER_TAG)
                == Some(&marks::issuer_digest(&self.profile.issuer))
    }

    fn is_recorded_in(&self, record: &IdentityRecord) -> bool {
        record.id.eq_ignore_ascii_case(self.id.scope().as_str())
    }
}

impl<'a> Planner<'a> {
    pub fn profile(&self, name: &str) -> Progress<&'a Profile> {
        let Some(state) = self.at.profiles.get(name) else {
            let message =
                format!("AzureProfile {name} does not exist; create it, or correct spec.profile");
            return Err(Obstacle::suspect(reason::PROFILE_NOT_FOUND, message));
        };
        state.parsed.as_ref().map_err(|error| {
            let reason = match error {
                ProfileError::IssuerUnknown => reason::ISSUER_UNKNOWN,
                _ => reason::PROFILE_INVALID,
            };
            Obstacle::suspect(reason, format!("AzureProfile {name}: {error}")).in_azure()
        })
    }

    pub fn holding(&self, profile: &'a Profile, id: IdentityId, existing: bool) -> Holding<'a> {
        let owner = profile.owner(self.binding.namespace(), self.binding.name());
        Holding {
            profile,
            id,
            existing,
            claim: Claim::new(owner, &profile.issuer),
        }
    }

    /// One for each record, or why it cannot be reached.
    pub fn recorded_holdings(&mut self) -> Vec<Progress<Holding<'a>>> {
        // A record without a principal stands for an attempt, and is not worth blocking on.
        let profiles = &self.at.profiles;
        self.status.inventory.retain(|record| {
            record.id.parse::<IdentityId>().is_ok()
                && (record.principal_id.is_some() || profiles.contains_key(&record.profile))
        });
        let holding = |record: &IdentityRecord| {
            let id = record.id.parse().ok()?;
            Some(
                self.profile(&record.profile)
                    .map(|p| self.holding(p, id, record.existing)),
            )
        };
        let holdings: Vec<_> = self.status.inventory.iter().filter_map(holding).collect();
        (holdings.into_iter())
            .map(|holding| self.await_turn(holding?))
            .collect()
    }

    pub fn record(&self, holding: &Holding) -> Option<&IdentityRecord> {
        self.status
            .inventory
            .iter()
            .find(|record| holding.is_recorded_in(record))
    }

    /// The record as it was when the pass began.
    pub fn record_before(&self, holding: &Holding) -> Option<&'a IdentityRecord> {
        self.binding
            .inventory()
            .iter()
            .find(|record| holding.is_recorded_in(record))
    }

    pub fn record_mut(&mut self, holding: &Holding) -> &mut IdentityRecord {
        let inventory = &mut self.status.inventory;
        let index = inventory
            .iter()
            .position(|record| holding.is_recorded_in(record));
        let index = index.unwrap_or_else(|| {
            inventory.push(IdentityRecord {
                id: holding.id.to_string(),
                ..Default::default()
            });
            inventory.len() - 1
        });
        let record = &mut inventory[index];
        record.profile.clone_from(&holding.profile.name);
        record.existing = holding.existing;
        record
    }

    /// Edits the record, if there is one.
    pub fn amend_record(&mut self, holding: &Holding, edit: impl FnOnce(&mut IdentityRecord)) {
        if let Some(record) = self
            .status
            .inventory
            .iter_mut()
            .find(|r| holding.is_recorded_in(r))
        {
            edit(record);
        }
    }

    pub fn drop_record(&mut self, holding: &Holding) {
        self.status
            .inventory
            .retain(|record| !holding.is_recorded_in(record));
    }

    pub fn record_identity(&mut self, holding: &Holding, identity: &Identity) {
        let principal = identity.principal_id.to_string();
        let record = self.record_mut(holding);
        if let Some(former) = record
            .principal_id
            .take()
            .filter(|former| *former != principal)
        {
            insert(&mut record.former_principal_ids, former);
            record.complete_since = None;
        }
        record
            .former_principal_ids
            .retain(|former| *former != principal);
        record.principal_id = Some(principal);
        record.client_id = Some(identity.client_id.to_string());
    }

    pub fn record_grant(&mut self, holding: &Holding, grant: &Grant, confirmed: bool) {
        let grants = &mut self.record_mut(holding).grants;
        match grants
            .iter_mut()
            .find(|record| parse_grant(record).as_ref() == Some(grant))
        {
            Some(record) => record.confirmed |= confirmed,
            None => grants.push(GrantRecord {
                scope: grant.scope.to_string(),
                role_id: grant.role.to_string(),
                confirmed,
            }),
        }
    }

    /// Each with whether it has been seen in Azure.
    pub fn recorded_grants(&self, holding: &Holding) -> Vec<(Grant, bool)> {
        let records = self
            .record(holding)
            .into_iter()
            .flat_map(|record| &record.grants);
        records
            .filter_map(|record| Some((parse_grant(record)?, record.confirmed)))
            .collect()
    }

    pub fn recorded_accounts(&self, holding: &Holding) -> Vec<Account> {
        let records = self
            .record(holding)
            .into_iter()
            .flat_map(|record| &record.accounts);
        records
            .filter_map(|account| Account::parse(account))
            .collect()
    }

    pub fn recorded_principal(&self, holding: &Holding) -> Option<PrincipalId> {
        self.record(holding)?.principal_id.as_ref()?.parse().ok()
    }

    pub fn former_principals(&self, holding: &Holding) -> Vec<PrincipalId> {
        let former = self
            .record(holding)
            .into_iter()
            .flat_map(|r| &r.former_principal_ids);
        former
            .filter_map(|principal| principal.parse().ok())
            .collect()
    }

    /// Now, as status stores it. A finer value would never equal its stored self.
    pub fn micro_time(&self) -> MicroTime {
        MicroTime(Timestamp::from_microsecond(self.now.as_microsecond()).unwrap_or(self.now))
    }
}

pub(super) fn parse_grant(record: &GrantRecord) -> Option<Grant> {
    Some(Grant {
        role: record.role_id.parse().ok()?,
        scope: record.scope.parse().ok()?,
    })
}

/// Adds to a list that is used as a set.
pub(super) fn insert<T: PartialEq>(set: &mut Vec<T>, item: T) {
    if !set.contains(&item) {
        set.push(item);
    }
}
