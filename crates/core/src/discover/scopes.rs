//! Where to search. In a sorted set of scopes, each comes before those within it.

use std::collections::BTreeSet;

use azbind_api::policy::PolicySpec;

use super::reader::{Gap, Listing, Reader};
use crate::{
    arm::{Scope, ScopePattern, TenantId},
    grants::Rules,
    profile::Profile,
};

/// The subscriptions that the profile and its policies name, and the narrower scopes for when
/// those cannot be listed.
pub fn named_scopes<'a>(
    profile: &Profile,
    policies: impl IntoIterator<Item = &'a PolicySpec>,
) -> BTreeSet<Scope> {
    let context = profile.context("*");
    let mut scopes = BTreeSet::from([
        Scope::of_subscription(profile.subscription),
        profile.group.clone(),
    ]);
    let mut add = |texts: &[String]| {
        let parse = |text: &String| ScopePattern::resolve(text, &context).ok();
        let patterns: Vec<_> = texts.iter().filter_map(parse).collect();
        for root in patterns.iter().filter_map(ScopePattern::root) {
            scopes.extend(root.subscription().map(Scope::of_subscription));
            scopes.extend(root.group());
            scopes.insert(root);
        }
        patterns
    };
    for policy in policies {
        if policy.profiles.contains(&profile.name) {
            // Parsing the rules visits the patterns of every kind of grant.
            Rules::default().add(policy, &mut add);
            add(&policy.existing_identities);
        }
    }
    scopes
}

/// Every subscription and management group that the credential can see.
///
/// Azure hides a subscription from whoever has no role in it. So the tenant's root management
/// group is always included: a search that can list it has had every subscription in view, and one
/// that cannot gets a gap.
pub async fn tenant_scopes(reader: &impl Reader, tenant: TenantId) -> (BTreeSet<Scope>, Vec<Gap>) {
    let (mut scopes, mut gaps) = (BTreeSet::from_iter(root_group(tenant)), Vec::new());
    for (listing, result) in [
        (Listing::Subscriptions, reader.subscriptions().await),
        (Listing::ManagementGroups, reader.management_groups().await),
    ] {
        match result {
            Ok(found) => scopes.extend(found),
            Err(failure) => gaps.push(listing.failed(failure)),
        }
    }
    (scopes, gaps)
}

/// The management group that all others, and all subscriptions, lie below.
pub fn root_group(tenant: TenantId) -> Option<Scope> {
    let id = format!("/providers/Microsoft.Management/managementGroups/{tenant}");
    id.parse().ok()
}
