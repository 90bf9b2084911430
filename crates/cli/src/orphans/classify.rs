//! Which marks in Azure have no binding behind them, and which of those must stay.

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::{
    conditions::kind,
    v1alpha1::{DeletionPolicy, WorkloadIdentityBinding},
};
use azbind_core::{
    adoption::Adoption,
    arm::{IdentityId, PrincipalId},
    azure::{Credential, Identity},
    azure_profile::Profile,
    discover::{self, Gap, Listing, Recorded},
    grants::{GrantKey, Held, LedgerId},
    marks::{self, Account, Claim, Claims, Owner, cluster_made_credential, is_azbind_credential},
    request::{Desired, References},
};

use super::{
    leftovers::Leftover,
    observed::{InAzure, InCluster},
    report::{Orphan, Report, Spared, Target},
};
use crate::{
    cluster::full_name,
    grant_names::{GrantNames, summary},
};

pub(super) fn report(
    profile: &Profile,
    azure: &InAzure,
    cluster: &InCluster,
    names: &GrantNames,
    allow_partial_search: bool,
) -> Report {
    let live = |object| LiveBinding::new(object, profile, &cluster.references);
    let identities = azure.identities.iter();
    let tagged = (identities.clone()).filter_map(|identity| Owner::from_tags(&identity.tags));
    let claims = azure.grants.iter().flat_map(|held| held.claims().iter());
    let classifier = Classifier {
        azure,
        cluster,
        names,
        cluster_name: &profile.spec.cluster_name,
        gaps: if allow_partial_search {
            &[]
        } else {
            &azure.gaps
        },
        bindings: cluster.bindings.iter().map(live).collect(),
        owners: tagged
            .chain(claims.map(|claim| claim.owner.clone()))
            .collect(),
        by_principal: identities
            .map(|found| (found.principal_id, found))
            .collect(),
    };
    Report {
        cluster_name: profile.spec.cluster_name.clone(),
        orphans: classifier.orphans(),
        unsearched: [&azure.gaps[..], &azure.leftover_gaps].concat(),
        allow_partial_search,
    }
}

/// A binding that exists, whichever profile it uses: it may be on its way from one to another.
struct LiveBinding<'a> {
    object: &'a WorkloadIdentityBinding,
    owner: Owner,
    /// What the names of its credentials start with.
    credential_stem: String,
    recorded: Recorded,
    desired: Option<IdentityId>,
}

impl<'a> LiveBinding<'a> {
    fn new(
        object: &'a WorkloadIdentityBinding,
        profile: &Profile,
        references: &References,
    ) -> Self {
        let owner = profile.owner(object.namespace(), object.name());
        Self {
            object,
            credential_stem: stem(&owner.credential_name("", "")).into(),
            owner,
            recorded: Recorded::of(object),
            desired: Desired::new(object, profile, references)
                .ok()
                .map(|d| d.identity),
        }
    }

    fn name(&self) -> String {
        full_name(self.object)
    }

    /// Only then is its status known to record all that it has.
    fn is_settled(&self) -> bool {
        self.object.is_observed() && self.object.holds(kind::READY) && !self.object.spec.suspend
    }

    fn uses(&self, id: &IdentityId) -> bool {
        self.recorded.has_identity(id) || self.desired.as_ref() == Some(id)
    }

    /// If the binding has left the identity behind, why its marks there stay all the same.
    /// `None` if it uses the identity, or is going to clean it up.
    fn left_behind(&self, id: &IdentityId) -> Option<Spared> {
        if !self.is_settled() || self.recorded.is_published(id) {
            None
        } else if self.recorded.has_identity(id) {
            let is_orphaned = self.object.deletion_policy() == DeletionPolicy::Orphan;
            is_orphaned.then(|| Spared::RecordedBy(self.name()))
        } else {
            Some(Spared::BindingExists(self.name()))
        }
    }
}

/// A credential's name without the hash of its issuer and subject.
fn stem(credential: &str) -> &str {
    credential
        .rsplit_once('-')
        .map_or(credential, |(stem, _)| stem)
}

/// Tags get copied, so the name has to agree with them, unless they record an adoption.
fn owner_of(identity: &Identity) -> Option<Owner> {
    let is_adopted = !Adoption::of(&identity.tags).claims().is_empty();
    Owner::from_tags(&identity.tags)
        .filter(|owner| is_adopted || owner.named_identity(identity.id.name()))
}

struct Classifier<'a> {
    azure: &'a InAzure,
    cluster: &'a InCluster,
    names: &'a GrantNames,
    cluster_name: &'a str,
    /// Those that the user has not accepted.
    gaps: &'a [Gap],
    bindings: Vec<LiveBinding<'a>>,
    /// Every owner that a tag or a claim names, to put a name to a credential's hash.
    owners: BTreeSet<Owner>,
    by_principal: BTreeMap<PrincipalId, &'a Identity>,
}

impl Classifier<'_> {
    fn orphans(&self) -> Vec<Orphan> {
        let mut orphans = Vec::new();
        for held in &self.azure.grants {
            orphans.extend(self.claims_on(held).flatten());
        }
        for identity in &self.azure.identities {
            orphans.extend(self.entries_of(identity).into_iter().flatten());
        }
        orphans.extend(
            self.azure
                .leftovers
                .iter()
                .filter_map(|left| self.leftover(left)),
        );
        for identity in &self.azure.identities {
            let credentials = self.azure.credentials_of(&identity.id).iter();
            orphans.extend(credentials.filter_map(|found| self.credential(identity, found)));
        }
        for identity in &self.azure.identities {
            orphans.extend(self.identity(identity).into_iter().flatten());
        }
        orphans
    }

    /// `None` stands for a claim that is no orphan.
    fn claims_on(&self, held: &Held) -> impl Iterator<Item = Option<Orphan>> {
        let (key, claims) = (held.key(), held.claims());
        claims.iter().map(move |claim| {
            let target = Target::Claim(held.id(), claim.clone());
            self.claim(target, (&key, held.principal()), claims, claim)
        })
    }

    fn entries_of(&self, identity: &Identity) -> Vec<Option<Orphan>> {
        if owner_of(identity).is_none() {
            return Vec::new();
        }
        let (principal, mut orphans) = (identity.principal_id, Vec::new());
        for (key, claims) in discover::ledger_of(identity).iter() {
            orphans.extend(claims.iter().map(|claim| {
                let id = LedgerId {
                    principal,
                    key: key.clone(),
                };
                let target = Target::Entry(identity.id.clone(), id, claim.clone());
                self.claim(
                    target,
                    (&GrantKey::Ledger(key.clone()), principal),
                    claims,
                    claim,
                )
            }));
        }
        orphans
    }

    fn leftover(&self, Leftover { id, is_deleted }: &Leftover) -> Option<Orphan> {
        if self
            .binding(|live| live.recorded.has_principal(id.principal))
            .is_some()
        {
            return None;
        }
        let label = self.names.label(&GrantKey::Ledger(id.key.clone()));
        Some(Orphan {
            spared: (!is_deleted).then_some(Spared::PrincipalUnknown),
            note: is_deleted.then(|| format!("its principal {} is deleted", id.principal)),
            ..Orphan::new(
                Target::Leftover(id.clone()),
                id.principal,
                None,
                summary(&label),
            )
        })
    }

    fn claim(
        &self,
        target: Target,
        (key, principal): (&GrantKey, PrincipalId),
        claims: &Claims,
        claim: &Claim,
    ) -> Option<Orphan> {
        if claim.owner.cluster != self.cluster_name {
            return None;
        }
        let id = key.id(principal);
        let identity = self.by_principal.get(&principal).copied();
        let is_ours = self.is_ours(claim);
        let kept = match (self.binding(|live| live.owner == claim.owner), identity) {
            (None, _) => None,
            (Some(_), _) if !is_ours => return None,
            (Some(live), Some(identity)) => Some(live.left_behind(&identity.id)?),
            (Some(live), None) if !live.is_settled() => return None,
            (Some(live), None) if live.recorded.has_principal(principal) => return None,
            (Some(_), None) => None,
        };
        // A binding that counts on the grant without a claim of its own would lose it.
        let dependent = self.binding(|live| {
            live.recorded.has_grant(&id) && claims.iter().all(|c| c.owner != live.owner)
        });
        let may_have_missed_identity = identity.is_none()
            && self.gaps.iter().any(|gap| {
                !gap.is_forbidden()
                    && matches!(gap.listing, Listing::Identities(_) | Listing::Subscriptions)
            });

        let summary = summary(&self.names.label(key));
        let mut orphan = Orphan::new(target, principal, Some(&claim.owner), summary);
        orphan.spared = (!is_ours)
            .then_some(Spared::ClaimOfOtherIssuer)
            .or_else(|| self.used_by_pod(identity?))
            .or(kept)
            .or(dependent.map(|live| Spared::RecordedBy(live.name())))
            .or(may_have_missed_identity.then_some(Spared::IdentityUnknown));
        orphan.note = match identity {
            None => Some(format!(
                "its principal {principal} is deleted, or in a subscription that was not searched"
            )),
            Some(_) if claims.iter().count() > 1 => {
                Some("others claim it too, so only this claim goes".into())
            }
            Some(identity) => self.named_by_account(identity),
        };
        Some(orphan)
    }

    fn credential(&self, identity: &Identity, credential: &Credential) -> Option<Orphan> {
        let adoption = Adoption::of(&identity.tags);
        let (name, issuer) = (adoption.marked_name(&credential.name), &credential.issuer);
        if !cluster_made_credential(self.cluster_name, name) {
            return None;
        }
        let is_ours = self.cluster.issuers.contains(issuer);
        let maker = self.binding(|live| live.credential_stem == stem(name));
        let kept = match maker {
            None => None,
            Some(_) if !is_ours => return None,
            Some(live) => Some(live.left_behind(&identity.id)?),
        };
        // Azure allows one credential for a subject, so another binding may count on this one.
        let account = Account::from_subject(&credential.subject);
        let dependent = (account.as_ref())
            .and_then(|account| self.binding(|l| l.recorded.has_credential(&identity.id, account)));

        let who = account.map_or_else(|| credential.subject.clone(), |a| a.to_string());
        let summary = format!("for account {who}, on {}", identity.id.name());
        let owner = (maker.map(|live| &live.owner))
            .or_else(|| self.owners.iter().find(|owner| owner.made_credential(name)));
        let target = Target::Credential(identity.id.clone(), credential.name.clone());
        let mut orphan = Orphan::new(target, identity.principal_id, owner, summary);
        orphan.spared = (!is_ours)
            .then(|| Spared::CredentialOfOtherIssuer(issuer.clone()))
            .or_else(|| self.used_by_pod(identity))
            .or(kept)
            .or(dependent.map(|live| Spared::RecordedBy(live.name())));
        orphan.note = self.named_by_account(identity);
        Some(orphan)
    }

    /// The identity, and its tags as well if only somebody else's credential keeps it. Of an
    /// adopted one only the tags, since nothing shows what its deletion policy was.
    fn identity(&self, identity: &Identity) -> Option<Vec<Orphan>> {
        let id = &identity.id;
        let owner = owner_of(identity).filter(|owner| owner.cluster == self.cluster_name)?;
        let adoption = Adoption::of(&identity.tags);
        let is_adopted = !adoption.claims().is_empty();
        let is_ours = match marks::tag(&identity.tags, marks::ISSUER_TAG) {
            _ if is_adopted => Some(adoption.claims().iter().all(|claim| self.is_ours(claim))),
            Some(digest) => Some(
                (self.cluster.issuers.iter()).any(|issuer| marks::issuer_digest(issuer) == digest),
            ),
            None => None,
        };
        // Elsewhere in the tenant, an unrelated cluster may have the same name.
        if !self.azure.is_named(id) && is_ours != Some(true) {
            return None;
        }
        let kept = match self.binding(|live| live.owner == owner) {
            None => None,
            Some(_) if is_ours == Some(false) => return None,
            Some(live) => Some(live.left_behind(id)?),
        };
        let in_use = (self.used_by_pod(identity).or(kept))
            .or_else(|| Some(Spared::UsedByBinding(self.binding(|l| l.uses(id))?.name())))
            .or_else(|| self.remaining_mark(identity));
        let mut credentials = self.azure.credentials_of(id).iter();
        let foreign = credentials.find(|found| !is_azbind_credential(&found.name));
        let unknown = self.unknown(id);

        let name = format!("{}/{}", id.group_name(), id.name());
        let orphan = |target, summary, spared| Orphan {
            spared,
            note: self.named_by_account(identity),
            ..Orphan::new(target, identity.principal_id, Some(&owner), summary)
        };
        let whole = |spared| orphan(Target::Identity(id.clone()), name.clone(), spared);
        let tags = |spared| {
            orphan(
                Target::Tags(id.clone()),
                format!("azbind's, on {name}"),
                spared,
            )
        };
        Some(match (in_use, foreign) {
            _ if is_adopted && is_ours == Some(false) => {
                vec![tags(Some(Spared::ClaimOfOtherIssuer))]
            }
            (in_use, _) if is_adopted => vec![tags(in_use.or(unknown))],
            (None, Some(foreign)) => vec![
                whole(Some(Spared::ForeignCredential(foreign.clone()))),
                tags(unknown),
            ],
            (in_use, _) => vec![whole(in_use.or(unknown))],
        })
    }

    /// A credential or a claim of azbind's that stays on the identity.
    fn remaining_mark(&self, identity: &Identity) -> Option<Spared> {
        let stays = |orphan: Option<Orphan>| orphan.is_none_or(|orphan| orphan.spared.is_some());
        let adoption = Adoption::of(&identity.tags);
        let credential = (self.azure.credentials_of(&identity.id).iter())
            .filter(|found| is_azbind_credential(adoption.marked_name(&found.name)))
            .find(|found| stays(self.credential(identity, found)));
        if let Some(credential) = credential {
            return Some(Spared::StillTrusts(credential.clone()));
        }
        let ledger = discover::ledger_of(identity);
        let roles = (self.azure.grants.iter())
            .filter(|held| held.principal() == identity.principal_id)
            .flat_map(|held| held.claims().iter().zip(self.claims_on(held)));
        let entries = ledger.iter().flat_map(|(_, claims)| claims.iter());
        let claims = Vec::from_iter(roles.chain(entries.zip(self.entries_of(identity))));
        let kept = claims
            .into_iter()
            .find_map(|(claim, orphan)| stays(orphan).then_some(claim));
        kept.map(|claim| Spared::StillClaimed(claim.owner.clone()))
    }

    /// What the search could not find out about the identity. No flag excuses unknown credentials,
    /// since one of them may be somebody else's.
    fn unknown(&self, id: &IdentityId) -> Option<Spared> {
        let may_hide_grants = |gap: &Gap| match gap.listing {
            Listing::Subscriptions | Listing::ManagementGroups | Listing::Grants(_) => true,
            Listing::Identities(_) | Listing::Credentials(_) | Listing::Places(..) => false,
        };
        if !self.azure.credentials.contains_key(id) {
            return Some(Spared::CredentialsUnknown);
        }
        (self.gaps.iter().any(may_hide_grants)).then_some(Spared::GrantsUnknown)
    }

    fn is_ours(&self, claim: &Claim) -> bool {
        self.cluster.issuers.iter().any(|i| claim.is_from(i))
    }

    fn binding(&self, matches: impl Fn(&LiveBinding) -> bool) -> Option<&LiveBinding<'_>> {
        self.bindings.iter().find(|live| matches(live))
    }

    fn used_by_pod(&self, identity: &Identity) -> Option<Spared> {
        let pod = self.cluster.pods.get(&identity.client_id)?;
        Some(Spared::UsedByPod(pod.clone()))
    }

    fn named_by_account(&self, identity: &Identity) -> Option<String> {
        let account = self.cluster.accounts.get(&identity.client_id)?;
        Some(format!("account {account} still names the identity"))
    }
}
