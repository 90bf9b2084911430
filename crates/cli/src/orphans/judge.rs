//! Which marks in Azure have no binding behind them, and which of those must stay.

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::{WorkloadIdentityBinding, conditions::kind};
use azbind_core::{
    arm::{AssignmentId, IdentityId, PrincipalId},
    azure::{Assignment, Credential, Identity},
    marks::{Account, Claim, Owner, cluster_made_credential},
    request::Request,
};
use serde::Serialize;

use super::survey::Survey;
use crate::{cloud::relative, cluster::full_name};

pub(super) enum Thing {
    Claim(AssignmentId, Claim),
    Credential(IdentityId, String),
    Identity(IdentityId),
}

#[derive(Serialize)]
pub(super) struct Orphan {
    pub kind: &'static str,
    pub id: String,
    /// The binding that made it, where its marks tell.
    pub binding: Option<String>,
    pub summary: String,
    /// Something to weigh before deleting it.
    pub note: Option<String>,
    /// Why `--delete` leaves it.
    pub spared: Option<String>,
    pub deleted: bool,
    pub error: Option<String>,
    #[serde(skip)]
    pub thing: Thing,
    #[serde(skip)]
    pub principal: PrincipalId,
}

/// Roles, then credentials, then identities.
pub(super) fn orphans(survey: &Survey) -> Vec<Orphan> {
    let judge = Judge::new(survey);
    let mut orphans = Vec::new();
    for assignment in &survey.assignments {
        orphans.extend(
            assignment
                .claims
                .iter()
                .filter_map(|claim| judge.claim(assignment, claim)),
        );
    }
    for (identity, credentials) in &survey.identities {
        orphans.extend(
            credentials
                .iter()
                .filter_map(|found| judge.credential(identity, found)),
        );
    }
    let identities = survey.identities.iter();
    orphans.extend(
        identities.filter_map(|(identity, credentials)| judge.identity(identity, credentials)),
    );
    orphans
}

struct Judge<'a> {
    survey: &'a Survey<'a>,
    cluster: &'a str,
    /// Whichever profile they use: a binding may be on its way from one to another.
    bindings: BTreeMap<Owner, &'a WorkloadIdentityBinding>,
    /// The start that each binding's credential names share.
    live_credentials: BTreeSet<String>,
    /// Every owner that a tag or a claim names, to put a name to a credential's hash.
    named: BTreeSet<Owner>,
    by_principal: BTreeMap<PrincipalId, &'a Identity>,
}

/// A credential's name without the hash of its issuer and subject.
fn maker(credential: &str) -> &str {
    credential
        .rsplit_once('-')
        .map_or(credential, |(maker, _)| maker)
}

impl<'a> Judge<'a> {
    fn new(survey: &'a Survey) -> Self {
        let owned = |binding: &'a WorkloadIdentityBinding| {
            (
                survey.profile.owner(binding.namespace(), binding.name()),
                binding,
            )
        };
        let bindings: BTreeMap<_, _> = survey.bindings.iter().map(owned).collect();
        let identities = survey.identities.iter().map(|(identity, _)| identity);
        let claims = survey
            .assignments
            .iter()
            .flat_map(|found| found.claims.iter());
        Self {
            survey,
            cluster: &survey.profile.spec.cluster_name,
            live_credentials: (bindings
                .keys()
                .map(|owner| maker(&owner.credential_name("", "")).into()))
            .collect(),
            bindings,
            named: (identities
                .clone()
                .filter_map(|identity| Owner::from_tags(&identity.tags)))
            .chain(claims.map(|claim| claim.owner.clone()))
            .collect(),
            by_principal: identities
                .map(|identity| (identity.principal_id, identity))
                .collect(),
        }
    }

    fn claim(&self, assignment: &Assignment, claim: &Claim) -> Option<Orphan> {
        let principal = assignment.principal;
        let identity = self.by_principal.get(&principal);
        let is_ours = self
            .survey
            .issuers
            .iter()
            .any(|issuer| claim.is_from(issuer));
        let is_wanted = self.bindings.get(&claim.owner).is_some_and(|binding| {
            // A settled binding has put every principal that it has on record.
            let is_settled =
                binding.is_observed() && binding.holds(kind::READY) && !binding.spec.suspend;
            let mut recorded = binding
                .inventory()
                .iter()
                .flat_map(|record| &record.principal_id);
            identity.is_some()
                || !is_ours
                || !is_settled
                || recorded.any(|id| id.parse() == Ok(principal))
        });
        if claim.owner.cluster != self.cluster || is_wanted {
            return None;
        }
        let role = self.survey.role_names.get(&assignment.role);
        let scope = relative(&assignment.id.scope, self.survey.profile.subscription);
        let summary = format!("{} at {scope}", role.map_or("a role", String::as_str));
        let thing = Thing::Claim(assignment.id.clone(), claim.clone());
        let mut orphan = self.orphan(thing, Some(&claim.owner), principal, summary);
        if identity.is_none() {
            orphan.note = Some(format!(
                "its principal {principal} is deleted, or in a subscription that was not searched"
            ));
        } else if assignment.claims.iter().count() > 1 {
            orphan.note = Some("others claim it too, so only this claim goes".into());
        }
        if !is_ours {
            orphan.spared = Some(
                "another issuer claims it; list that in retiredIssuers once its cluster is gone"
                    .into(),
            );
        }
        Some(orphan)
    }

    fn is_abandoned(&self, credential: &Credential) -> bool {
        cluster_made_credential(self.cluster, &credential.name)
            && !self.live_credentials.contains(maker(&credential.name))
    }

    fn credential(&self, identity: &Identity, credential: &Credential) -> Option<Orphan> {
        let Credential {
            name,
            issuer,
            subject,
            ..
        } = credential;
        if !self.is_abandoned(credential) {
            return None;
        }
        let account = Account::from_subject(subject);
        let who = account
            .as_ref()
            .map_or(subject.clone(), ToString::to_string);
        let owner = self.named.iter().find(|owner| owner.made_credential(name));
        let thing = Thing::Credential(identity.id.clone(), name.clone());
        let summary = format!("for account {who}, on {}", identity.id.name());
        let mut orphan = self.orphan(thing, owner, identity.principal_id, summary);
        if !self.survey.issuers.contains(issuer) {
            orphan.spared = Some(format!(
                "it is for another issuer; list {issuer} in retiredIssuers once its cluster is gone"
            ));
        }
        Some(orphan)
    }

    fn identity(&self, identity: &Identity, credentials: &[Credential]) -> Option<Orphan> {
        let Identity {
            id, principal_id, ..
        } = identity;
        // Tags get copied, so the name has to agree with them.
        let owner = Owner::from_tags(&identity.tags).filter(|owner| {
            owner.cluster == self.cluster
                && owner.named_identity(id.name())
                && !self.bindings.contains_key(owner)
        })?;
        let summary = format!("{}/{}", id.group_name(), id.name());
        let mut orphan = self.orphan(
            Thing::Identity(id.clone()),
            Some(&owner),
            *principal_id,
            summary,
        );
        let stays = |found: &&Credential| {
            !self.is_abandoned(found) || !self.survey.issuers.contains(&found.issuer)
        };
        let trusted = credentials
            .iter()
            .find(stays)
            .map(|found| format!("it still trusts {} of {}", found.subject, found.issuer));
        let held = self
            .survey
            .assignments
            .iter()
            .filter(|found| found.principal == *principal_id);
        let mut claims =
            held.flat_map(|found| found.claims.iter().map(move |claim| (found, claim)));
        let claimed = claims.find(|(found, claim)| {
            self.claim(found, claim)
                .is_none_or(|orphan| orphan.spared.is_some())
        });
        let claimed =
            claimed.map(|(_, claim)| format!("{} still claims one of its roles", claim.owner));
        orphan.spared = orphan.spared.or(trusted).or(claimed);
        Some(orphan)
    }

    /// Spared if anything in this cluster still depends on its identity.
    fn orphan(
        &self,
        thing: Thing,
        owner: Option<&Owner>,
        principal: PrincipalId,
        summary: String,
    ) -> Orphan {
        let (kind, id) = match &thing {
            Thing::Claim(id, _) => ("role", id.to_string()),
            Thing::Credential(on, name) => (
                "credential",
                format!("{on}/federatedIdentityCredentials/{name}"),
            ),
            Thing::Identity(id) => ("identity", id.to_string()),
        };
        let identity = self.by_principal.get(&principal);
        let pod = identity.and_then(|identity| self.survey.pods.get(&identity.client_id));
        let account = identity.and_then(|identity| self.survey.accounts.get(&identity.client_id));
        let user = identity
            .filter(|_| matches!(thing, Thing::Identity(_)))
            .and_then(|identity| self.user_of(&identity.id));
        Orphan {
            kind,
            id,
            binding: owner.map(|owner| format!("{}/{}", owner.namespace, owner.binding)),
            summary,
            note: account.map(|account| format!("account {account} still names the identity")),
            spared: (pod.map(|pod| format!("pod {pod} runs with the identity")))
                .or(user.map(|binding| format!("binding {} uses it", full_name(binding)))),
            deleted: false,
            error: None,
            thing,
            principal,
        }
    }

    fn user_of(&self, identity: &IdentityId) -> Option<&'a WorkloadIdentityBinding> {
        self.survey.bindings.iter().find(|binding| {
            let mut recorded = binding
                .inventory()
                .iter()
                .filter_map(|record| record.id.parse().ok());
            let named = Request::new(binding, self.survey.profile);
            recorded.any(|id: IdentityId| id == *identity)
                || named.is_ok_and(|request| request.identity == *identity)
        })
    }
}
