//! Where to search. In a sorted set of scopes, each comes before those within it.

use std::collections::BTreeSet;

use azbind_api::v1alpha1::PolicySpec;

use super::reader::{Gap, Listing, Reader};
use crate::{
    arm::{Scope, ScopePattern, TenantId},
    azure_profile::Profile,
    grants::{
        GrantKind, RuleParser,
        arm_role::{self, ArmRole},
    },
};

/// The subscriptions that the profile and its policies name, and the narrower scopes for when
/// those cannot be listed.
pub fn named_scopes<'a>(
    profile: &Profile,
    policies: impl IntoIterator<Item = &'a PolicySpec>,
) -> BTreeSet<Scope> {
    let mut parser = RuleParser::new(profile.context("*"));
    let mut patterns = Vec::new();
    for policy in policies {
        if policy.profiles.contains(&profile.name) {
            patterns.extend(arm_role::patterns(&ArmRole::rules(policy, &mut parser)).cloned());
            patterns.extend(parser.patterns("existingIdentities", &policy.existing_identities));
            patterns.extend(parser.patterns("adoptableIdentities", &policy.adoptable_identities));
        }
    }
    let mut scopes = BTreeSet::from([
        Scope::of_subscription(profile.subscription),
        profile.group.clone(),
    ]);
    for root in patterns.iter().filter_map(ScopePattern::root) {
        scopes.extend(root.subscription().map(Scope::of_subscription));
        scopes.extend(root.group());
        scopes.insert(root);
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
