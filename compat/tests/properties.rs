//! Properties of scope matching and of derived names.

#![cfg(test)]

use std::collections::BTreeMap;

use azbind_core::{
    arm::{Context, PrincipalId, RoleId, Scope, ScopePattern},
    marks::{self, Claim, Claims, Owner, Tagged},
};
use proptest::{prelude::*, test_runner::RngSeed};
use uuid::Uuid;

const SUBSCRIPTION: &str = "0b1f6471-1bf0-4dda-aec3-111122223333";

fn context() -> Context<'static> {
    static VARIABLES: BTreeMap<String, String> = BTreeMap::new();
    Context {
        subscription: SUBSCRIPTION.parse().unwrap(),
        namespace: "team",
        variables: &VARIABLES,
    }
}

fn scope(text: &str) -> Scope {
    Scope::resolve(text, &context()).unwrap()
}

fn covers(pattern: &str, text: &str) -> bool {
    ScopePattern::resolve(pattern, &context())
        .unwrap()
        .covers(&scope(text))
}

/// Character by character on whole paths, where the product goes by segments.
fn oracle(pattern: &[u8], path: &[u8]) -> bool {
    match (pattern, path) {
        ([], [] | [b'/', ..]) => true,
        ([b'*', rest @ ..], _) => {
            oracle(rest, path)
                || path.first().is_some_and(|&c| c != b'/') && oracle(pattern, &path[1..])
        }
        ([a, pattern @ ..], [b, path @ ..]) => a.eq_ignore_ascii_case(b) && oracle(pattern, path),
        _ => false,
    }
}

/// A group, a zone or a record, named from so few letters that matches are common.
fn path(name: &'static str) -> impl Strategy<Value = String> {
    (name, name, name, 0..3).prop_map(|(group, zone, record, depth)| {
        let zone = format!("/providers/Microsoft.Network/dnszones/{zone}");
        let below = [String::new(), zone.clone(), format!("{zone}/A/{record}")];
        format!("resourceGroups/{group}{}", below[depth as usize])
    })
}

/// The path as somebody might paste it.
fn pasted(path: &str, flips: u64, [full, leading, trailing, spaces]: [bool; 4]) -> String {
    let when = |flag, text: &str| if flag { text.to_owned() } else { String::new() };
    let (slash, space) = (when(leading, "/"), when(spaces, " "));
    let subscription = when(full, &format!("subscriptions/{SUBSCRIPTION}/"));
    let text = format!(
        "{space}{slash}{subscription}{path}{}{space}",
        when(trailing, "/")
    );
    let flip = |(i, c): (usize, char)| match flips >> (i % 64) & 1 {
        0 => c.to_ascii_lowercase(),
        _ => c.to_ascii_uppercase(),
    };
    text.char_indices().map(flip).collect()
}

fn owner(cluster: &str, namespace: &str, binding: &str) -> Owner {
    Owner {
        cluster: cluster.into(),
        namespace: namespace.into(),
        binding: binding.into(),
    }
}

fn any_owner() -> impl Strategy<Value = Owner> {
    let binding = prop_oneof!["[a-z0-9][a-z0-9.-]{0,30}", "[a-z0-9][a-z0-9.-]{252}"];
    (
        "[a-z0-9][a-z0-9-]{0,39}",
        "[a-z0-9][a-z0-9-]{0,62}",
        binding,
    )
        .prop_map(|(cluster, namespace, binding)| owner(&cluster, &namespace, &binding))
}

/// Azure's rule for the names of identities and of federated credentials.
fn is_valid_in_azure(name: &str, longest: usize) -> bool {
    (3..=longest).contains(&name.len())
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

fn assert_told_apart(a: &Owner, b: &Owner) {
    for stem in [None, Some("same")] {
        assert!(
            !a.identity_name(stem)
                .eq_ignore_ascii_case(&b.identity_name(stem))
        );
        assert!(!b.named_identity(&a.identity_name(stem)));
    }
    assert!(!b.made_credential(&a.credential_name("issuer", "subject")));
    let tags = a
        .tags()
        .map(|(key, value)| (key.into(), value.into()))
        .into();
    assert_eq!(
        (a.judge(&tags), b.judge(&tags)),
        (Tagged::Ours, Tagged::Theirs)
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_pattern_covers_what_the_oracle_says(pattern in path("[ab*]{1,4}"), text in path("[abA]{1,4}")) {
        prop_assert_eq!(covers(&pattern, &text), oracle(pattern.as_bytes(), text.as_bytes()));
    }

    #[test]
    fn a_look_alike_is_not_covered(text in path("[a-z]{1,8}"), affix in "[a-z_(-]{1,5}") {
        let (parent, name) = text.rsplit_once('/').unwrap();
        prop_assert!(covers(&text, &text));
        for other in [format!("{text}{affix}"), format!("{parent}/{affix}{name}")] {
            prop_assert!(!covers(&text, &other) && !covers(&other, &text));
        }
    }

    #[test]
    fn the_kelvin_sign_is_not_a_k(text in path("[a-z]{0,3}k")) {
        let look_alike = format!("{}\u{212a}", text.strip_suffix('k').unwrap());
        prop_assert!(!covers(&text, &look_alike) && scope(&text) != scope(&look_alike));
    }

    #[test]
    fn every_spelling_is_one_grant(text in path("[a-z]{1,8}"), flips: u64, style: [bool; 4]) {
        let spelled = pasted(&text, flips, style);
        prop_assert!(covers(&text, &spelled) && covers(&spelled, &text));
        let id = |text| marks::assignment_id(&scope(text), RoleId(Uuid::nil()), PrincipalId(Uuid::nil()));
        prop_assert_eq!(id(&spelled), id(&text));
    }

    #[test]
    fn what_would_change_a_url_is_refused(
        text in path("[a-z]{1,8}"),
        trick in r"/\.\./a|//a|/\./a|%2f|\?|#|\\|'|;|&|\.|\*",
    ) {
        let tricked = text + &trick;
        prop_assert!(Scope::resolve(&tricked, &context()).is_err());
    }

    #[test]
    fn names_are_valid_in_azure_and_found_again(
        owner in any_owner(),
        stem in proptest::option::of("[a-zA-Z0-9][a-zA-Z0-9_-]{0,120}"),
        issuer in "https://[ -~]{1,200}",
    ) {
        let identity = owner.identity_name(stem.as_deref());
        prop_assert!(is_valid_in_azure(&identity, 128), "{}", identity);
        prop_assert!(owner.named_identity(&identity.to_uppercase()));

        let credential = owner.credential_name(&issuer, "subject");
        prop_assert!(is_valid_in_azure(&credential, 120), "{}", credential);
        prop_assert!(marks::is_azbind_credential(&credential));
        prop_assert!(owner.made_credential_for(&credential, &issuer, "subject"));
        prop_assert_ne!(credential, owner.credential_name(&(issuer.clone() + "/"), "subject"));

        let claims = Claims::default().with(Claim::new(owner, &issuer));
        prop_assert!(claims.fits_in_a_description());
        prop_assert_eq!(Claims::parse(&claims.to_string()), claims);
    }

    #[test]
    fn moving_a_hyphen_or_a_dot_makes_another_owner([a, b, c, d] in ["[a-z]{1,9}"; 4]) {
        let join = |left, right| format!("{left}-{right}");
        let owners = [
            owner(&join(&a, &b), &c, &d),
            owner(&a, &join(&b, &c), &d),
            owner(&a, &b, &join(&c, &d)),
            owner(&a, &b, &format!("{c}.{d}")),
        ];
        for (index, first) in owners.iter().enumerate() {
            owners[index + 1..].iter().for_each(|second| assert_told_apart(first, second));
        }
    }

    #[test]
    fn the_last_of_253_characters_counts(start in "[a-z][a-z.-]{251}") {
        let [a, b] = ["a", "b"].map(|end| owner("prod", "team", &format!("{start}{end}")));
        assert_told_apart(&a, &b);
    }

    #[test]
    fn scope_role_and_principal_each_change_an_assignments_guid(text in path("[a-z]{1,8}"), n: u64) {
        let guid = |text: &str, role: u128, principal: u128| {
            let [role, principal] = [role, principal].map(|k| Uuid::from_u128(k + u128::from(n)));
            marks::assignment_id(&scope(text), RoleId(role), PrincipalId(principal)).name
        };
        for other in [guid(&(text.clone() + "x"), 0, 1), guid(&text, 1, 1), guid(&text, 0, 0), guid(&text, 1, 0)] {
            prop_assert_ne!(guid(&text, 0, 1), other);
        }
    }
}
