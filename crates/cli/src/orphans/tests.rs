mod setup;

use azbind_core::{
    adoption,
    azure::{FailureKind, Write},
    discover::Listing,
    grants::Place,
    marks::{Claim, ISSUER_TAG},
};
use serde_json::{Value, json};

use self::setup::{GREEN, ROLE_SCOPE, Setup, owner};
use super::report::{Report, Spared};
use crate::{
    exit::Exit,
    fixtures::{self, CLIENT, ISSUER, scope},
    ui,
};

const ROLE: &str = "delete_assignment";
const CREDENTIAL: &str = "delete_credential";
const IDENTITY: &str = "delete_identity";

fn grants_at(short: &str) -> Listing {
    Listing::Grants(Place::ArmRole(scope(short)))
}

fn reasons(report: &Report) -> Vec<Option<Spared>> {
    report.orphans.iter().map(|o| o.spared.clone()).collect()
}

fn output(report: &Report) -> String {
    ui::unstyled(&report.lines()) + &report.warnings().join("\n")
}

fn record(binding: &mut Value, record: Value) {
    let inventory = binding["status"]["inventory"].as_array_mut().unwrap();
    inventory.push(record);
}

#[test]
fn roles_are_found_where_no_policy_points() {
    for at in [
        "ELSEWHERE",
        "ELSEWHERE/resourceGroups/a",
        "GROUPS/platform",
        "ROOT",
    ] {
        for stops_at_scope in [false, true] {
            let mut setup = Setup::new();
            setup.add_role(at, &[("app", ISSUER)]);
            setup.azure.stops_at_scope = stops_at_scope;
            let report = setup.search_and_delete();
            assert_eq!(
                setup.operations(),
                [ROLE, ROLE, CREDENTIAL, IDENTITY],
                "{at}"
            );
            assert_eq!(report.exit(true), Exit::Success);
        }
    }
}

#[test]
fn a_partial_search_keeps_the_identity_unless_the_user_accepts_it() {
    use FailureKind::{DenyAssignment, Forbidden, SignIn, Throttled, Unavailable};
    for listing in [
        Listing::Subscriptions,
        Listing::ManagementGroups,
        grants_at("ELSEWHERE"),
        grants_at("GROUPS/platform"),
        grants_at("ROOT"),
    ] {
        for kind in [Forbidden, DenyAssignment, SignIn, Throttled, Unavailable] {
            // The test below shows that this leaves the search complete.
            if (&listing, kind) == (&Listing::ManagementGroups, Forbidden) {
                continue;
            }
            let mut setup = Setup::new();
            setup.azure.failing = vec![(listing.clone(), kind)];
            let report = setup.search_and_delete();
            assert_eq!(setup.operations(), [ROLE, CREDENTIAL], "{listing} {kind:?}");
            assert_eq!(reasons(&report), [None, None, Some(Spared::GrantsUnknown)]);
            assert!(report.warnings()[0].contains(&listing.to_string()));
            assert_eq!(report.exit(true), Exit::Failure);
            assert_eq!(report.exit(false) == Exit::Success, kind == Forbidden);

            setup.allow_partial_search = true;
            assert_eq!(setup.search_and_delete().exit(true), Exit::Success);
            assert_eq!(setup.operations().last(), Some(&IDENTITY));
        }
    }
}

#[test]
fn the_root_stands_in_for_management_groups_that_may_not_be_listed() {
    let refused = |listing| (listing, FailureKind::Forbidden);
    let mut setup = Setup::new();
    setup.add_role("GROUPS/platform", &[("app", ISSUER)]);
    setup.azure.failing = vec![refused(Listing::ManagementGroups)];
    assert_eq!(setup.search_and_delete().unsearched, []);
    assert_eq!(setup.operations(), [ROLE, ROLE, CREDENTIAL, IDENTITY]);

    setup.azure.failing.push(refused(grants_at("ROOT")));
    let report = setup.search().unwrap();
    assert_eq!(report.unsearched.len(), 2);
    assert_eq!(reasons(&report), [None, None, Some(Spared::GrantsUnknown)]);
}

#[test]
fn no_flag_deletes_an_identity_whose_credentials_are_unknown() {
    let mut setup = Setup::new();
    let listing = Listing::Credentials(setup.identity.clone());
    setup.azure.failing = vec![(listing, FailureKind::Forbidden)];
    setup.allow_partial_search = true;
    let report = setup.search_and_delete();
    assert_eq!(reasons(&report), [None, Some(Spared::CredentialsUnknown)]);
    assert_eq!(report.exit(true), Exit::Failure);
}

#[test]
fn a_role_stays_if_an_outage_hides_its_identity() {
    let mut setup = Setup::in_group("ELSEWHERE/resourceGroups/ids");
    setup.azure.failing = vec![(
        Listing::Identities(scope("ELSEWHERE")),
        FailureKind::Unavailable,
    )];
    let report = setup.search_and_delete();
    assert_eq!(reasons(&report), [Some(Spared::IdentityUnknown)]);
    assert_eq!(report.exit(true), Exit::Failure);
}

#[test]
fn a_user_who_may_list_nothing_is_told_what_to_ask_for() {
    let mut setup = Setup::new();
    let scopes = ["ROOT", "HOME", "HOME/resourceGroups/ids"].into_iter();
    let listings = scopes.flat_map(|at| [grants_at(at), Listing::Identities(scope(at))]);
    let listings = listings.chain([Listing::Subscriptions, Listing::ManagementGroups]);
    setup.azure.failing = listings.map(|l| (l, FailureKind::Forbidden)).collect();
    assert!(
        setup
            .search()
            .is_err_and(|e| e.to_string().contains("ask for Reader"))
    );
}

#[test]
fn beyond_the_named_scopes_an_identity_needs_this_clusters_issuer_tag() {
    for (has_tag, expected) in [
        (true, &[ROLE, CREDENTIAL, IDENTITY][..]),
        (false, &[ROLE, CREDENTIAL]),
    ] {
        let mut setup = Setup::in_group("ELSEWHERE/resourceGroups/ids");
        setup.azure.identities[0]
            .tags
            .retain(|key, _| has_tag || key != ISSUER_TAG);
        setup.search_and_delete();
        assert_eq!(setup.operations(), expected);
    }
}

#[test]
fn only_what_is_azbinds_comes_off_an_identity_with_a_foreign_credential() {
    let mut setup = Setup::new();
    setup.add_foreign_credential();
    let report = setup.search_and_delete();
    assert_eq!(setup.operations(), [ROLE, CREDENTIAL, "set_tags"]);
    let (id, tags) = (
        setup.identity.clone(),
        [("team".into(), "shop".into())].into(),
    );
    assert_eq!(setup.writes()[2], Write::SetTags { id, tags });
    assert_eq!(report.exit(true), Exit::Success);
    insta::assert_snapshot!(output(&report));
}

#[test]
fn a_credential_that_is_added_after_the_search_keeps_the_identity() {
    let mut setup = Setup::new();
    let report = setup.search().unwrap();
    setup.add_foreign_credential();
    let report = setup.delete(report);
    assert_eq!(setup.operations(), [ROLE, CREDENTIAL]);
    assert!(matches!(&reasons(&report)[2], Some(Spared::StillTrusts(c)) if c.name == "pipeline"));
}

#[test]
fn a_claim_that_is_added_after_the_search_keeps_the_role() {
    let mut setup = Setup::new();
    let report = setup.search().unwrap();
    setup.add_role(ROLE_SCOPE, &[("app", ISSUER), ("new", ISSUER)]);
    setup.delete(report);
    let Write::PutGrant(kept) = &setup.writes()[0] else {
        panic!("{:?}", setup.operations());
    };
    let owners = Vec::from_iter(kept.claims().iter().map(|claim| claim.owner.clone()));
    assert_eq!(owners, [owner("new")]);
}

#[test]
fn nothing_of_a_live_binding_is_deleted_and_what_it_left_behind_is_shown() {
    type Edit = fn(&mut Value, Value);
    let all = |reason: fn(String) -> Spared| vec![Some(reason("shop/app".into())); 3];
    let cases: [(&str, Edit, Vec<Option<Spared>>); 6] = [
        (
            "in use",
            |binding, left| {
                binding["spec"]["deletionPolicy"] = "Orphan".into();
                binding["status"]["identityId"] = left["id"].clone();
                record(binding, left);
            },
            vec![],
        ),
        ("being retired", record, vec![]),
        (
            "replaced under Orphan",
            |binding, left| {
                binding["spec"]["deletionPolicy"] = "Orphan".into();
                record(binding, left);
            },
            all(Spared::RecordedBy),
        ),
        ("not recorded", |_, _| {}, all(Spared::BindingExists)),
        (
            "status lost",
            |binding, _| binding["status"] = json!({}),
            vec![],
        ),
        (
            "not ready",
            |binding, _| fixtures::set_condition(binding, "Ready", "Progressing", ""),
            vec![],
        ),
    ];
    for (name, edit, expected) in cases {
        let mut setup = Setup::new();
        setup.add_binding("app", edit);
        assert_eq!(reasons(&setup.search_and_delete()), expected, "{name}");
        assert_eq!(setup.writes(), [], "{name}");
    }
}

#[test]
fn what_another_binding_records_stays() {
    let mut setup = Setup::new();
    setup.add_binding("heir", record);
    let heir = || "shop/heir".to_owned();
    let expected = [
        Spared::RecordedBy,
        Spared::RecordedBy,
        Spared::UsedByBinding,
    ];
    assert_eq!(
        reasons(&setup.search_and_delete()),
        expected.map(|reason| Some(reason(heir())))
    );

    // With a claim of its own, it loses nothing when the other goes.
    setup.add_role(ROLE_SCOPE, &[("app", ISSUER), ("heir", ISSUER)]);
    setup.search_and_delete();
    assert_eq!(setup.operations(), ["put_assignment"]);
}

#[test]
fn a_deleted_principals_role_goes_unless_its_binding_records_it() {
    let forget: fn(&mut Value, Value) = |_, _| {};
    for (edit, expected) in [(forget, &[ROLE][..]), (record, &[])] {
        let mut setup = Setup::new();
        setup.azure.identities.clear();
        setup.add_binding("app", edit);
        setup.search_and_delete();
        assert_eq!(setup.operations(), expected);
    }
}

#[test]
fn what_a_pod_runs_with_stays() {
    let mut setup = Setup::new();
    setup
        .cluster
        .pods
        .insert(CLIENT.parse().unwrap(), "shop/app-1".into());
    let expected = vec![Some(Spared::UsedByPod("shop/app-1".into())); 3];
    assert_eq!(reasons(&setup.search_and_delete()), expected);
    assert_eq!(setup.writes(), []);
}

#[test]
fn a_listing() {
    let mut setup = Setup::new();
    setup.add_credential(GREEN);
    setup.add_role("GROUPS/platform", &[("app", ISSUER), ("app", GREEN)]);
    setup
        .cluster
        .accounts
        .insert(CLIENT.parse().unwrap(), "shop/app".into());
    insta::assert_snapshot!(output(&setup.search().unwrap()));
}

#[test]
fn a_deletion_that_fails() {
    let mut setup = Setup::new();
    setup.azure.grants_are_locked = true;
    let report = setup.search_and_delete();
    assert_eq!(report.exit(true), Exit::Failure);
    insta::assert_snapshot!(output(&report));
}

#[test]
fn a_deletion_after_a_partial_search() {
    let mut setup = Setup::new();
    setup.azure.failing = vec![
        (grants_at("ROOT"), FailureKind::Forbidden),
        (grants_at("ELSEWHERE"), FailureKind::Unavailable),
    ];
    let report = setup.search_and_delete();
    let json = serde_json::to_string_pretty(&report).unwrap();
    insta::assert_snapshot!(format!("{}\n\n{json}", output(&report)));
}

#[test]
fn an_adopted_identity_loses_what_was_adopted_and_its_marks_but_stays() {
    let setup = Setup::adopted();
    let report = setup.search_and_delete();
    assert_eq!(setup.operations(), [ROLE, CREDENTIAL, "set_tags"]);
    let (id, tags) = (
        setup.identity.clone(),
        [("team".into(), "shop".into())].into(),
    );
    assert_eq!(setup.writes()[2], Write::SetTags { id, tags });
    assert_eq!(reasons(&report), [None, None, None]);
}

#[test]
fn the_marks_of_an_adoption_stay_while_a_binding_or_another_cluster_has_it() {
    let mut setup = Setup::adopted();
    let id = setup.identity.to_string();
    setup.add_binding("app", |binding, entry| {
        binding["status"]["identityId"] = id.into();
        record(binding, entry);
    });
    assert_eq!(reasons(&setup.search().unwrap()), []);

    let mut setup = Setup::adopted();
    let tags = &mut setup.azure.identities[0].tags;
    *tags = adoption::claim(tags, &Claim::new(owner("app"), GREEN)).unwrap();
    let report = setup.search_and_delete();
    assert_eq!(setup.operations(), [ROLE, CREDENTIAL]);
    assert_eq!(
        reasons(&report),
        [None, None, Some(Spared::ClaimOfOtherIssuer)]
    );
}
