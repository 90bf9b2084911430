use std::{collections::BTreeSet, sync::Mutex};

use futures::executor::block_on;
use serde_json::{Value, from_value, json};
use uuid::Uuid;

use super::{
    Listing, Reader, RetiredIssuers, grants, identities, named_scopes, plan_release, tenant_scopes,
};
use crate::{
    arm::{PrincipalId, RoleId, Scope, TenantId},
    azure::{Credential, Failure, FailureKind, Read, Response, RoleAssignment, Write},
    azure_profile::Profile,
    grants::{Held, Kind, Place},
    marks::{Claim, assignment_id},
};

const HOME: &str = "/subscriptions/00000000-0000-0000-0000-00000000000a";
const HUB: &str = "/subscriptions/00000000-0000-0000-0000-00000000000b";
const GROUPS: &str = "/providers/Microsoft.Management/managementGroups";
const ZONE: &str = "HOME/resourceGroups/a/providers/Microsoft.Network/dnszones/z";
const OLD: &str = "https://old.example.com/";
const NEW: &str = "https://new.example.com/";

fn scope(short: &str) -> Scope {
    let id = short.replace("HOME", HOME).replace("HUB", HUB);
    id.replace("GROUPS", GROUPS).parse().unwrap()
}

fn scopes(short: &[&str]) -> BTreeSet<Scope> {
    short.iter().copied().map(scope).collect()
}

fn profile(cluster: &str, issuer: &str, retired: &[&str]) -> Profile {
    let spec = json!({
        "clusterName": cluster, "resourceGroup": "identities", "retiredIssuers": retired,
        "subscriptionId": HOME.rsplit('/').next(), "variables": {"HUB": HUB},
    });
    let object = azbind_api::v1alpha1::AzureProfile::new("default", from_value(spec).unwrap());
    Profile::new(&object, Some(issuer)).unwrap()
}

/// Each claim is a cluster name and an issuer.
fn held(at: &str, claims: &[(&str, &str)]) -> Held {
    let (role, principal) = (RoleId(Uuid::nil()), PrincipalId(Uuid::nil()));
    let claim = |&(cluster, issuer): &(&str, &str)| {
        Claim::new(profile(cluster, issuer, &[]).owner("team", "app"), issuer)
    };
    Held::ArmRole(RoleAssignment {
        id: assignment_id(&scope(at), role, principal),
        role,
        principal,
        condition: Some("kept".into()),
        claims: claims.iter().map(claim).collect(),
        created_at: None,
    })
}

/// Every listing that it allows shows all of its grants.
#[derive(Default)]
struct Azure {
    grants: Vec<Held>,
    refused: BTreeSet<Scope>,
    asked: Mutex<Vec<Scope>>,
}

fn forbidden() -> Failure {
    Failure::new(FailureKind::Forbidden, "no role")
}

impl Reader for Azure {
    async fn read(&self, read: &Read) -> Result<Response, Failure> {
        let (scope, response) = match read {
            Read::Identity(id) => (id.scope(), Response::Identity(None)),
            Read::Identities { scope, .. } => (scope, Response::Identities(Vec::new())),
            Read::Grants {
                place: Place::ArmRole(scope),
                ..
            } => (scope, Response::Grants(self.grants.clone())),
            Read::Grant(_) => return Ok(Response::Grant(self.grants.first().cloned())),
            other => panic!("no need to {other}"),
        };
        self.asked.lock().unwrap().push(scope.clone());
        if self.refused.contains(scope) {
            return Err(forbidden());
        }
        Ok(response)
    }

    async fn grants_of(&self, _: PrincipalId, _: &Place) -> Result<Vec<Held>, Failure> {
        Ok(self.grants.clone())
    }

    async fn places(&self, _: Kind, _: &Scope) -> Result<Vec<Place>, Failure> {
        Ok(Vec::new())
    }

    async fn subscriptions(&self) -> Result<Vec<Scope>, Failure> {
        Ok(vec![scope("HUB")])
    }

    async fn management_groups(&self) -> Result<Vec<Scope>, Failure> {
        Err(forbidden())
    }
}

#[test]
fn a_search_goes_narrow_only_where_it_was_refused() {
    let (a, b) = ("HOME/resourceGroups/a", "HOME/resourceGroups/a-b");
    let all = scopes(&["GROUPS/g", "HOME", a, b, ZONE, "HUB"]);
    let cases: [(&[&str], &[&str]); 3] = [
        (&[], &["GROUPS/g", "HOME", "HUB"]),
        (&["HOME"], &["GROUPS/g", "HOME", "HUB", a, b]),
        (&["HOME", a], &["GROUPS/g", "HOME", "HUB", a, b, ZONE]),
    ];
    for (refused, asked) in cases {
        let azure = Azure {
            grants: vec![held(ZONE, &[])],
            refused: scopes(refused),
            ..Azure::default()
        };
        let found = block_on(grants(&azure, &all));
        let asked = Vec::from_iter(asked.iter().copied().map(scope));
        assert_eq!(*azure.asked.lock().unwrap(), asked);
        assert_eq!(found.items, azure.grants);
        let gap = |at| Listing::Grants(Place::ArmRole(at)).failed(forbidden());
        assert_eq!(
            found.gaps,
            Vec::from_iter(azure.refused.into_iter().map(gap))
        );
    }
}

#[test]
fn identities_are_looked_for_only_where_there_can_be_some() {
    let group = "HOME/resourceGroups/a";
    let one = format!("{group}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/one");
    let azure = Azure {
        refused: scopes(&["HOME", group]),
        ..Azure::default()
    };
    let all = scopes(&["GROUPS/g", "HOME", group, ZONE, &one]);
    let found = block_on(identities(&azure, &all));
    assert_eq!(
        *azure.asked.lock().unwrap(),
        ["HOME", group, &one].map(scope)
    );
    assert_eq!(found.listed, [scope(&one)]);
    assert_eq!(
        found.complete().unwrap_err().to_string(),
        format!("cannot list the identities in {HOME}: no role")
    );
}

#[test]
fn only_a_grant_from_below_proves_that_listings_reach_down() {
    for (at, reaches_down) in [(ZONE, true), ("HOME", false), ("GROUPS/g", false)] {
        let azure = Azure {
            grants: vec![held(at, &[])],
            ..Azure::default()
        };
        let found = block_on(grants(&azure, &scopes(&["HOME"])));
        assert_eq!(found.reaches_down(), reaches_down, "{at}");
    }
}

#[test]
fn the_root_management_group_is_searched_even_if_it_is_not_listed() {
    let tenant = TenantId(Uuid::nil());
    let (found, gaps) = block_on(tenant_scopes(&Azure::default(), tenant));
    assert_eq!(found, scopes(&["HUB", &format!("GROUPS/{tenant}")]));
    assert_eq!(gaps, [Listing::ManagementGroups.failed(forbidden())]);
}

#[test]
fn named_scopes_are_what_the_profiles_policies_spell_out() {
    let policy = |profile: &str, scopes: Value, identities: Value| {
        let grants = json!([{"roles": ["Reader"], "scopes": scopes}]);
        let spec = json!({
            "namespaces": {}, "profiles": [profile], "grants": grants, "existingIdentities": identities,
        });
        from_value(spec).unwrap()
    };
    let zones = "resourceGroups/dns/providers/Microsoft.Network/dnszones/$(NAMESPACE).example";
    let allowed = json!([zones, "$(HUB)/resourceGroups/team-*", "/subscriptions/*"]);
    let policies = [
        policy("default", allowed, json!(["resourceGroups/lent"])),
        policy("other", json!(["resourceGroups/elsewhere"]), json!([])),
    ];
    assert_eq!(
        named_scopes(&profile("prod", NEW, &[]), &policies),
        scopes(&[
            "HOME",
            "HOME/resourceGroups/dns",
            "HOME/resourceGroups/identities",
            "HOME/resourceGroups/lent",
            "HUB",
        ])
    );
}

fn retired() -> RetiredIssuers {
    RetiredIssuers::new(&profile("prod", NEW, &[OLD]), &[])
}

#[test]
fn only_retired_claims_go_and_the_last_one_out_deletes_the_grant() {
    let with = |claims| held(ZONE, claims);
    let id = with(&[]).id();
    for (current, expected) in [
        (None, None),
        (Some(with(&[])), None),
        (Some(with(&[("prod", NEW)])), None),
        (Some(with(&[("staging", OLD)])), None),
        (
            Some(with(&[("prod", OLD)])),
            Some(Write::DeleteGrant(id.clone())),
        ),
        (
            Some(with(&[("prod", OLD), ("prod", NEW)])),
            Some(Write::PutGrant(with(&[("prod", NEW)]))),
        ),
    ] {
        let azure = Azure {
            grants: Vec::from_iter(current),
            ..Azure::default()
        };
        let write = plan_release(&azure, &id, |claim| retired().made_claim(claim));
        assert_eq!(block_on(write), Ok(expected), "{:?}", azure.grants);
    }
}

#[test]
fn only_this_cluster_names_credentials_for_the_issuer_are_retired() {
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
            retired().made_credential(&credential, &Default::default()),
            goes,
            "{credential:?}"
        );
    }
}

#[test]
fn an_issuer_in_use_under_the_same_cluster_name_is_never_retired() {
    let retiring = profile("prod", NEW, &[NEW, OLD]);
    for (other, expected) in [("staging", &[OLD][..]), ("prod", &[])] {
        let retired = RetiredIssuers::new(&retiring, &[profile(other, OLD, &[])]);
        assert_eq!(retired.issuers(), expected);
    }
}
