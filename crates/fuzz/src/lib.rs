//! What must hold of azbind's parsers for any text. `make fuzz` looks for exceptions.

#![expect(clippy::unwrap_used, reason = "a panic is how a fuzz target reports")]

use std::{fmt::Debug, str::FromStr};

use azbind_api::Duration;
use azbind_core::{
    arm::{AssignmentId, Context, IdentityId, RoleRef, Scope, ScopePattern},
    marks::{Account, Claim, Claims, Owner},
};
use percent_encoding::percent_decode_str;
use url::Url;

const SUBSCRIPTION: &str = "0b1f6471-1bf0-4dda-aec3-111122223333";

/// Panics if a parser mishandles the text. A `|` separates a pattern from a scope.
pub fn check(text: &str) {
    let variables = [("HUB".into(), "/resourceGroups/hub-$(NAMESPACE)/".into())].into();
    let context = Context {
        subscription: SUBSCRIPTION.parse().unwrap(),
        namespace: "team",
        variables: &variables,
    };
    let (pattern, scope) = text.split_once('|').unwrap_or((text, text));
    if let Ok(scope) = Scope::resolve(scope, &context) {
        round_trip::<Scope>(scope.as_str()).unwrap();
        keeps_the_shape_of_a_url(scope.as_str());
        check_pattern(pattern, &scope, &context);
    }
    let ids = [
        round_trip::<IdentityId>(text),
        round_trip::<AssignmentId>(text),
    ];
    for id in ids.iter().flatten() {
        keeps_the_shape_of_a_url(id);
    }
    round_trip::<RoleRef>(text);
    check_marks(text, &context);
    check_duration(text);
}

/// What parses must print as something that parses to the same. Returns the print.
fn round_trip<T: FromStr + ToString + PartialEq + Debug>(text: &str) -> Option<String> {
    let parsed: T = text.parse().ok()?;
    let printed = parsed.to_string();
    assert_eq!(printed.parse().ok(), Some(parsed));
    Some(printed)
}

fn keeps_the_shape_of_a_url(id: &str) {
    // As the transport and the SDK build it.
    let mut url = Url::parse("https://arm.example").unwrap();
    url.set_path(id);
    assert_eq!(
        (url.host_str(), url.query(), url.fragment()),
        (Some("arm.example"), None, None)
    );
    assert_eq!(percent_decode_str(url.path()).decode_utf8_lossy(), id);
    assert!(!id.contains("//"), "{id}");
}

fn check_pattern(text: &str, scope: &Scope, context: &Context<'_>) {
    assert!(
        ScopePattern::resolve(scope.as_str(), context)
            .unwrap()
            .names(scope)
    );
    let Ok(pattern) = ScopePattern::resolve(text, context) else {
        return;
    };
    assert!(pattern.covers(scope) || !pattern.names(scope));
    // The advice for a pattern that ends at a type is to add `/*`, which must silence it.
    if pattern.open_end().is_some() {
        let explicit = format!("{}/*", text.trim().trim_end_matches('/'));
        let explicit = ScopePattern::resolve(&explicit, context).unwrap();
        assert_eq!(explicit.open_end(), None);
        assert!(pattern.covers(scope) || !explicit.covers(scope));
    }
    if let Ok(plain) = Scope::resolve(text, context) {
        let [outer, inner] = [&plain, scope].map(|s| format!("{s}/").to_ascii_lowercase());
        assert_eq!(pattern.covers(scope), inner.starts_with(&outer));
    }
}

fn check_marks(text: &str, context: &Context<'_>) {
    round_trip::<Claim>(text);
    let claims = Claims::parse(text);
    assert_eq!(Claims::parse(&claims.to_string()), claims);
    assert!(claims.is_empty() || text.starts_with("Managed by azbind"));

    assert!(Account::parse(text).is_none_or(|account| account.to_string() == text));
    assert!(Account::from_subject(text).is_none_or(|account| account.subject() == text));

    let owner = Owner {
        cluster: "prod".into(),
        namespace: "team".into(),
        binding: text.into(),
    };
    let name = owner.identity_name(None);
    let group = Scope::of_group(context.subscription, "identities").unwrap();
    assert_eq!(IdentityId::new(&group, &name).unwrap().name(), name);
    assert!(owner.named_identity(&name) && !owner.made_credential(text));
}

/// Printing drops what is finer than a millisecond, and nothing else.
fn check_duration(text: &str) {
    if let Ok(parsed) = text.parse::<Duration>() {
        let again: Duration = parsed.to_string().parse().unwrap();
        assert_eq!(again.get().as_millis(), parsed.get().as_millis());
    }
}

#[test]
fn the_seeds_pass() {
    include_str!("../seeds.txt").lines().for_each(check);
}
