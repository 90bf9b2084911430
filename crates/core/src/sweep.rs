//! What `retiredIssuers` removes where no binding is left to do it. Identities always stay.

use std::collections::BTreeSet;

use azbind_api::policy::PolicySpec;

use crate::{
    arm::{IdentityId, Scope, ScopePattern},
    azure::{Assignment, Call, Credential},
    marks::{Claim, cluster_made_credential},
    profile::Profile,
};

/// The removal of some issuers' marks, as far as they were made under one cluster name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sweep {
    cluster: String,
    issuers: Vec<String>,
}

impl Sweep {
    /// Leaves out any issuer that this cluster still uses; `profiles` are all of its profiles.
    pub fn new(profile: &Profile, profiles: &[Profile]) -> Self {
        let namesakes = (profiles.iter().chain([profile]))
            .filter(|other| other.spec.cluster_name == profile.spec.cluster_name);
        let in_use: BTreeSet<_> = namesakes.map(|other| &other.issuer).collect();
        let retired = profile.spec.retired_issuers.iter();
        Self {
            cluster: profile.spec.cluster_name.clone(),
            issuers: retired
                .filter(|issuer| !in_use.contains(issuer))
                .cloned()
                .collect(),
        }
    }

    pub fn issuers(&self) -> &[String] {
        &self.issuers
    }

    /// The write that removes the credential, if it is one of ours for a retired issuer.
    pub fn distrust(&self, identity: &IdentityId, credential: &Credential) -> Option<Call> {
        let is_stale = cluster_made_credential(&self.cluster, &credential.name)
            && self.issuers.contains(&credential.issuer);
        is_stale.then(|| Call::DeleteCredential {
            identity: identity.clone(),
            name: credential.name.clone(),
        })
    }

    /// The write that takes retired claims off the assignment. The last claim out deletes it.
    pub fn release(&self, assignment: &Assignment) -> Option<Call> {
        let claims = assignment.claims.without(|claim| self.retires(claim));
        if claims == assignment.claims {
            None
        } else if claims.is_empty() {
            Some(Call::DeleteAssignment(assignment.id.clone()))
        } else {
            Some(Call::PutAssignment(Assignment {
                claims,
                ..assignment.clone()
            }))
        }
    }

    fn retires(&self, claim: &Claim) -> bool {
        claim.owner.cluster == self.cluster
            && self.issuers.iter().any(|issuer| claim.is_from(issuer))
    }
}

/// Where to look, each scope before those below it: the subscriptions that the profile and its
/// policies name, and the narrower scopes for when azbind may not list those.
pub fn places<'a>(
    profile: &Profile,
    policies: impl IntoIterator<Item = &'a PolicySpec>,
) -> BTreeSet<Scope> {
    let context = profile.context("*");
    let mut places = BTreeSet::from([
        Scope::of_subscription(profile.subscription),
        profile.group.clone(),
    ]);
    let patterns = (policies.into_iter())
        .filter(|policy| policy.profiles.contains(&profile.name))
        .flat_map(|policy| {
            let scopes = policy.grants.iter().flat_map(|grant| &grant.scopes);
            scopes.chain(&policy.existing_identities)
        });
    for root in patterns.filter_map(|text| ScopePattern::resolve(text, &context).ok()?.root()) {
        places.extend(root.subscription().map(Scope::of_subscription));
        places.extend(root.group());
        places.insert(root);
    }
    places
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};
    use uuid::Uuid;

    use super::*;
    use crate::{
        arm::{PrincipalId, RoleId},
        marks::assignment_id,
    };

    const HOME: &str = "00000000-0000-0000-0000-00000000000a";
    const HUB: &str = "00000000-0000-0000-0000-00000000000b";
    const OLD: &str = "https://old.example.com/";
    const NEW: &str = "https://new.example.com/";

    fn profile(cluster: &str, issuer: &str, retired: &[&str]) -> Profile {
        let spec = json!({
            "clusterName": cluster, "subscriptionId": HOME, "resourceGroup": "identities",
            "retiredIssuers": retired, "variables": {"HUB": format!("/subscriptions/{HUB}")},
        });
        let object = azbind_api::AzureProfile::new("default", from_value(spec).unwrap());
        Profile::new(&object, Some(issuer)).unwrap()
    }

    fn sweep() -> Sweep {
        Sweep::new(&profile("prod", NEW, &[OLD]), &[])
    }

    fn assignment(claims: &[(&str, &str)]) -> Assignment {
        let (role, principal) = (RoleId(Uuid::nil()), PrincipalId(Uuid::nil()));
        let claim = |&(cluster, issuer): &(&str, &str)| {
            Claim::new(profile(cluster, issuer, &[]).owner("team", "app"), issuer)
        };
        Assignment {
            id: assignment_id(&profile("prod", NEW, &[]).group, role, principal),
            role,
            principal,
            condition: Some("kept".into()),
            claims: claims.iter().map(claim).collect(),
        }
    }

    #[test]
    fn the_last_claim_out_deletes_the_assignment() {
        let alone = assignment(&[("prod", OLD)]);
        assert_eq!(
            sweep().release(&alone),
            Some(Call::DeleteAssignment(alone.id.clone()))
        );
        assert_eq!(
            sweep().release(&assignment(&[("prod", OLD), ("prod", NEW)])),
            Some(Call::PutAssignment(assignment(&[("prod", NEW)])))
        );
    }

    #[test]
    fn other_assignments_stay() {
        for claims in [&[][..], &[("prod", NEW)], &[("staging", OLD)]] {
            assert_eq!(sweep().release(&assignment(claims)), None);
        }
    }

    #[test]
    fn only_this_cluster_names_credentials_for_the_issuer_go() {
        let identity = IdentityId::new(&profile("prod", NEW, &[]).group, "app").unwrap();
        let name = |cluster, issuer| {
            let owner = profile(cluster, issuer, &[]).owner("team", "app");
            owner.credential_name(issuer, "subject")
        };
        let unslashed = OLD.trim_end_matches('/');
        for (name, issuer, goes) in [
            (name("prod", OLD), OLD, true),
            (name("prod", NEW), NEW, false),
            (name("prod", unslashed), unslashed, false),
            (name("staging", OLD), OLD, false),
            ("by-terraform".into(), OLD, false),
        ] {
            let credential = Credential {
                name,
                issuer: issuer.into(),
                subject: "subject".into(),
                audiences: Vec::new(),
            };
            assert_eq!(
                sweep().distrust(&identity, &credential).is_some(),
                goes,
                "{credential:?}"
            );
        }
    }

    #[test]
    fn an_issuer_in_use_under_the_same_cluster_name_is_never_retired() {
        let retiring = profile("prod", NEW, &[NEW, OLD]);
        assert_eq!(
            Sweep::new(&retiring, &[profile("staging", OLD, &[])]).issuers(),
            [OLD]
        );
        assert!(
            Sweep::new(&retiring, &[profile("prod", OLD, &[])])
                .issuers()
                .is_empty()
        );
    }

    #[test]
    fn places_are_what_the_profiles_policies_spell_out() {
        let policy = |profile: &str, scopes: Value| -> PolicySpec {
            let grants = json!([{"roles": ["Reader"], "scopes": scopes}]);
            from_value(json!({"namespaces": {}, "profiles": [profile], "grants": grants})).unwrap()
        };
        let zones = "resourceGroups/dns/providers/Microsoft.Network/dnszones/$(NAMESPACE).example";
        let policies = [
            policy("default", json!([zones, "$(HUB)/resourceGroups/team-*"])),
            policy("other", json!(["resourceGroups/elsewhere"])),
        ];
        let places = places(&profile("prod", NEW, &[]), &policies);
        assert_eq!(
            places.iter().map(Scope::to_string).collect::<Vec<_>>(),
            [
                format!("/subscriptions/{HOME}"),
                format!("/subscriptions/{HOME}/resourceGroups/dns"),
                format!("/subscriptions/{HOME}/resourceGroups/identities"),
                format!("/subscriptions/{HUB}"),
            ]
        );
    }
}
