use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_core::{
    arm::{AssignmentId, GroupId, PrincipalId},
    azure::{FailureKind, Identity, RoleAssignment},
    azure_profile::{GraphEndpoint, Profile},
    discover::Listing,
    grants::{Held, Ledger, LedgerGrant, LedgerKey, Place},
    marks::{Account, Claim},
};
use futures::executor::block_on;
use insta::assert_snapshot;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    csv, mermaid, parse_scope,
    report::{Report, Workloads},
    search::{Holder, InAzure},
    text,
};
use crate::{
    exit::Exit,
    fixtures::{self, azure::Azure, *},
    grant_names::GrantNames,
    ui::{self, Progress},
};

const APP: PrincipalId = PrincipalId(Uuid::from_u128(1));
const GROUP: Uuid = Uuid::from_u128(2);
const VAULT: &str = "HOME/resourceGroups/data/providers/Microsoft.KeyVault/vaults/secrets";

struct Setup {
    azure: Azure,
    binding: Value,
    profile: Profile,
}

fn role(role: &str, at: &str, principal: PrincipalId) -> RoleAssignment {
    RoleAssignment {
        id: AssignmentId {
            name: OTHER.parse().unwrap(),
            scope: scope(at),
        },
        role: role.parse().unwrap(),
        principal,
        condition: None,
        claims: Default::default(),
        created_at: NOW.parse().ok(),
    }
}

impl Setup {
    /// The binding manages Reader at `dns` and a group. The rest is somebody else's doing.
    fn new() -> Self {
        let mut profile = fixtures::profile();
        profile.graph = Some(GraphEndpoint::of_cloud(Default::default(), None));
        let claim = Claim::new(profile.owner("shop", "app"), ISSUER);
        let group = LedgerKey::Group(GroupId(GROUP));
        let tags = claim
            .owner
            .tags()
            .map(|(key, value)| (key.into(), value.into()));
        let tags = Ledger::edit(&tags.into(), &claim.owner, |l| l.add(&group, claim.clone()));
        let secrets = format!("azbind-vault:{SUBSCRIPTION}:data:secrets:secrets/get");
        let roles = [
            RoleAssignment {
                claims: [claim].into_iter().collect(),
                ..role(READER, "HOME/resourceGroups/dns", APP)
            },
            role(OWNER, "ELSEWHERE/resourceGroups/hub", APP),
            role(READER, "HOME/resourceGroups/data", PrincipalId(GROUP)),
            role(OWNER, "HOME", PrincipalId(Uuid::max())),
        ];
        let others = [group, secrets.parse().unwrap()].map(|key| LedgerGrant::new(APP, key));
        let azure = Azure {
            subscriptions: vec![scope("HOME"), scope("ELSEWHERE")],
            identities: vec![Identity {
                id: identity_id().parse().unwrap(),
                client_id: CLIENT.parse().unwrap(),
                principal_id: APP,
                tenant_id: TENANT.parse().unwrap(),
                tags: tags.unwrap(),
            }],
            grants: roles
                .map(Held::ArmRole)
                .into_iter()
                .chain(others.map(Held::Ledger))
                .collect(),
            ..Azure::default()
        };
        let mut binding = fixtures::binding();
        let status = &mut binding["status"];
        status["inventory"][0]["accounts"] = json!(["shop/app"]);
        status["roleAssignments"][0]["allowedBy"] = "teams".into();
        let membership = format!("{APP}/azbind-group:{GROUP}");
        status["grants"] = json!([
            {"kind": "Group", "target": GROUP, "state": "Assigned", "ids": [membership], "allowedBy": "groups"},
        ]);
        let credential = format!("{}/federatedIdentityCredentials/ci", identity_id());
        status["unmanagedGrants"] = json!([{"kind": "FederatedCredential", "target": "repo:shop of https://ci", "id": credential}]);
        Self {
            azure,
            binding,
            profile,
        }
    }

    fn report(&self, at: Option<&str>) -> Report {
        let bindings: [WorkloadIdentityBinding; 1] = [parse(&self.binding)];
        let holders = Vec::from_iter(Holder::all_of(&bindings[0]));
        let (tenant, at, progress) = (TENANT.parse().unwrap(), at.map(scope), Progress::start(""));
        let search = InAzure::search(
            &self.azure,
            tenant,
            &self.profile,
            &holders,
            at.as_ref(),
            &progress,
        );
        let account = Account::parse("shop/app").unwrap();
        let workloads = Workloads::from([(account, ["Deployment app".into()].into())]);
        let mut report = Report::new("binding shop/app".into(), &bindings);
        let names = GrantNames::new(self.profile.subscription);
        report.add(&holders, &block_on(search), &workloads, &names);
        report
    }

    fn titles(&self, at: Option<&str>) -> Vec<String> {
        let report = self.report(at);
        let identities = report.identities.iter();
        identities
            .flat_map(|a| a.grants.iter().map(|g| g.title(&a.identity)))
            .collect()
    }
}

fn formats(report: &Report) -> [String; 4] {
    [
        ui::unstyled(&text::lines(report)),
        serde_json::to_string_pretty(report).unwrap() + "\n",
        csv::write(report).unwrap(),
        mermaid::write(report),
    ]
}

#[test]
fn every_format() {
    assert_snapshot!(formats(&Setup::new().report(None)).join("\n"));
}

#[test]
fn roles_are_found_also_if_a_listing_stops_at_its_scope() {
    let mut setup = Setup::new();
    let all = setup.titles(None);
    setup.azure.stops_at_scope = true;
    assert_eq!(setup.titles(None), all);
}

#[test]
fn a_scope_is_reached_from_above_from_below_and_through_a_group() {
    let setup = Setup::new();
    let through_group = "role Reader at resourceGroups/data";
    let vault = format!(
        "vault permission secrets/get at {}",
        &VAULT["HOME/".len()..]
    );
    assert_eq!(setup.titles(Some(VAULT)), [through_group, &vault]);
    assert_eq!(
        setup.titles(Some("HOME/resourceGroups/DATA")),
        [through_group, &vault]
    );
    assert_eq!(setup.titles(Some("HOME")).len(), 3);
    assert!(
        setup
            .report(Some("HOME/resourceGroups/dn"))
            .identities
            .is_empty()
    );
}

#[test]
fn no_format_hides_that_the_search_was_partial() {
    let elsewhere = Listing::Grants(Place::ArmRole(scope("ELSEWHERE")));
    for (kind, exit) in [
        (FailureKind::Forbidden, Exit::Success),
        (FailureKind::Unavailable, Exit::Failure),
    ] {
        let mut setup = Setup::new();
        setup.azure.failing.push((elsewhere.clone(), kind));
        let report = setup.report(None);
        assert_eq!(report.exit(), exit);
        let signs = [
            "The search was partial",
            "\"unsearched\": [\n",
            "\"NotSearched\"",
            "NOT SEARCHED",
        ];
        let whole = formats(&Setup::new().report(None));
        for ((partial, whole), sign) in formats(&report).iter().zip(whole).zip(signs) {
            assert!(partial.contains(sign) && !whole.contains(sign), "{partial}");
        }
    }
}

#[test]
fn what_only_graph_or_the_operator_could_tell_is_named_when_they_cannot() {
    let mut setup = Setup::new();
    setup.profile.graph = None;
    setup.binding["status"]["moreUnmanagedGrants"] = 1.into();
    assert_eq!(
        Vec::from_iter(setup.report(None).unsearched),
        [
            "groups and app roles, since AzureProfile default has Graph off",
            "the credentials of app, which the status of shop/app may not show in full",
        ]
    );
}

#[test]
fn names_stay_text() {
    let mut report = Setup::new().report(Some("HOME/resourceGroups/dns"));
    for (name, cell, label) in [
        ("=1+1", r#""'=1+1""#, "#61;1#43;1"),
        (" \t@SUM(A1)", "\"' \t@SUM(A1)\"", " #9;#64;SUM#40;A1#41;"),
        ("-a\";b", r#""'-a"";b""#, "-a#34;#59;b"),
        ("<b>`%%\n", "\"<b>`%%\n\"", "#60;b#62;#96;#37;#37;#10;"),
    ] {
        report.identities[0].grants[0].role = Some(name.into());
        let [.., csv, mermaid] = formats(&report);
        assert!(csv.contains(&format!(",{cell},")), "{csv}");
        assert!(
            mermaid.contains(&format!("|\"managed {label}\"|")),
            "{mermaid}"
        );
    }
}

#[test]
fn a_relative_scope_needs_one_subscription() {
    let (home, mut other) = (fixtures::profile(), fixtures::profile());
    other.subscription = OTHER.parse().unwrap();
    let both = [home, other];
    let dns = scope("HOME/resourceGroups/dns");
    assert_eq!(parse_scope("resourceGroups/dns", &both[..1]).unwrap(), dns);
    assert_eq!(parse_scope(&format!(" {dns}/"), &both).unwrap(), dns);
    for (text, why) in [
        ("resourceGroups/dns", "pass the whole ARM id"),
        (scope("ROOT").as_str(), "takes no management group"),
    ] {
        let refusal = parse_scope(text, &both).unwrap_err().0;
        assert!(refusal.contains(why), "{refusal}");
    }
}
