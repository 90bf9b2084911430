use uuid::Uuid;

use super::{arm_role::RoleGrant, *};
use crate::{
    arm::{Condition, PrincipalId},
    azure::ScopedRole,
    fixtures::{ISSUER, READER, profile},
    marks::{Claim, Claims},
};

const PRINCIPAL: PrincipalId = PrincipalId(Uuid::from_u128(1));

fn reader(condition: Option<&str>) -> Grant {
    Grant::ArmRole(RoleGrant {
        key: ScopedRole {
            role: READER,
            scope: profile("").group,
        },
        condition: Condition(condition.map(Into::into)),
    })
}

fn claim(binding: &str) -> Claim {
    Claim::new(profile("").owner("shop", binding), ISSUER)
}

fn claims(bindings: &[&str]) -> Claims {
    bindings.iter().copied().map(claim).collect()
}

fn held(condition: Option<&str>, bindings: &[&str]) -> Held {
    reader(condition).held_by(PRINCIPAL, claims(bindings))
}

#[test]
fn what_it_takes_to_hold_a_grant() {
    let (a, b) = (Some("a"), Some("b"));
    let in_place = |others| Decision::InPlace {
        shared_with: claims(others),
    };
    let write = |bindings, changes_access| {
        Decision::Write(decide::Change {
            held: held(a, bindings),
            changes_access,
        })
    };
    let conflict = || Decision::Conflict(Conflict::OtherTerms(claim("job")));
    let long_names = Vec::from_iter((1..=8).map(|n| n.to_string().repeat(227)));
    let crowd = Vec::from_iter(long_names.iter().map(String::as_str));
    assert!(claims(&crowd).fits_in_a_description());

    for (name, found, expected) in [
        ("an absent grant is written", None, write(&["app"], true)),
        (
            "the binding's own is in place",
            Some(held(a, &["app"])),
            in_place(&[]),
        ),
        (
            "so is a shared one",
            Some(held(a, &["app", "job"])),
            in_place(&["job"]),
        ),
        (
            "another binding's gains a claim",
            Some(held(a, &["job"])),
            write(&["app", "job"], false),
        ),
        (
            "a wiped claim is put back",
            Some(held(a, &[])),
            write(&["app"], false),
        ),
        (
            "a sole holder changes the terms",
            Some(held(b, &["app"])),
            write(&["app"], true),
        ),
        (
            "no condition is other terms",
            Some(held(None, &["app"])),
            write(&["app"], true),
        ),
        (
            "one of two holders may not",
            Some(held(b, &["app", "job"])),
            conflict(),
        ),
        ("nor may a newcomer", Some(held(b, &["job"])), conflict()),
        (
            "a description can be full",
            Some(held(a, &crowd)),
            Decision::Conflict(Conflict::TooManyClaims),
        ),
    ] {
        let decision = decide(
            &reader(a),
            PRINCIPAL,
            &claim("app"),
            found.as_ref(),
            &Claims::default(),
        );
        assert_eq!(decision, expected, "{name}");
    }
}

#[test]
fn shared_terms_change_only_if_every_other_holder_agrees() {
    let (holders, wanted) = (["app", "job", "web"], Some("new"));
    let found = held(Some("old"), &holders);
    let given = |agreeing| {
        decide(
            &reader(wanted),
            PRINCIPAL,
            &claim("app"),
            Some(&found),
            &claims(agreeing),
        )
    };
    assert_eq!(
        given(&["job"]),
        Decision::Conflict(Conflict::OtherTerms(claim("web")))
    );
    let change = decide::Change {
        held: held(wanted, &holders),
        changes_access: true,
    };
    assert_eq!(given(&["job", "web"]), Decision::Write(change));
}

#[test]
fn the_last_claim_out_deletes_a_grant() {
    let condition = Some("a");
    let kept = Release::Keep(held(condition, &["job"]));
    for (name, holders, expected) in [
        (
            "the only holder deletes it",
            &["app"][..],
            Some(Release::Delete),
        ),
        (
            "another keeps it, on the same terms",
            &["app", "job"],
            Some(kept),
        ),
        ("another's alone is not touched", &["job"], None),
        ("nor is one without claims", &[], None),
    ] {
        let released = release(&held(condition, holders), |other| *other == claim("app"));
        assert_eq!(released, expected, "{name}");
    }
}

#[test]
fn conditions_that_mean_the_same_are_equal() {
    for (name, a, b, expected) in [
        ("layout does not count", "a AND b", " a\n\tAND  b ", true),
        ("an empty one is none", "", " ", true),
        ("words count", "a AND b", "a OR b", false),
        (
            "white space in a value counts",
            "x 'a b'",
            "x 'a  b'",
            false,
        ),
        ("case in a value counts", "x 'a'", "x 'A'", false),
    ] {
        assert_eq!(reader(Some(a)) == reader(Some(b)), expected, "{name}");
    }
}
