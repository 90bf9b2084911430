//! The questions to Azure whose answer can stop bootstrap before it starts.

use std::collections::BTreeSet;

use anyhow::{Context as _, bail};
use azbind_azure::{Registration, RoleDefinition};
use azbind_core::{
    arm::{RoleId, RoleRef, Scope, SubscriptionId},
    azure::{FailureKind, Freshness, Read, Response},
};

use super::desired::Desired;
use crate::{cloud::Cloud, exit::BadInput, roles, ui};

/// With either, the operator could escape the condition on its own role: by assigning any role,
/// or by adding actions to a custom role that is on its list.
const ESCALATING_ACTIONS: [&str; 2] = [
    "Microsoft.Authorization/roleAssignments/write",
    "Microsoft.Authorization/roleDefinitions/write",
];

/// Fails unless each subscription can be used, and has the providers that azbind calls there.
pub(super) async fn check_providers(cloud: &Cloud, desired: &Desired) -> anyhow::Result<()> {
    let scopes = desired
        .scopes
        .iter()
        .chain(&desired.existing_identities)
        .chain(&desired.adoptable_identities);
    let mut subscriptions: BTreeSet<_> = scopes.filter_map(Scope::subscription).collect();
    let home = desired.identity.subscription();
    subscriptions.insert(home);
    let for_roles = subscriptions
        .into_iter()
        .map(|id| (id, "Microsoft.Authorization"));
    for (subscription, provider) in [(home, "Microsoft.ManagedIdentity")]
        .into_iter()
        .chain(for_roles)
    {
        match cloud.session.registration(subscription, provider).await {
            Ok(Registration::Registered | Registration::Unknown) => {}
            Ok(Registration::Registering) => ui::warning(format_args!(
                "{provider} is still being registered; if a write fails, try again in a few minutes"
            )),
            Ok(Registration::NotRegistered) => bail!(
                "the resource provider {provider} is not registered in subscription {subscription}; \
                 run `az provider register --namespace {provider} --subscription {subscription} --wait`"
            ),
            // The Owner of two resource groups can do all the rest.
            Err(failure) if failure.kind.is_forbidden() => ui::warning(format_args!(
                "you may not read the subscription's providers, so check yourself that {provider} is registered"
            )),
            Err(failure) if failure.kind == FailureKind::GroupMissing => {
                bail!("Azure has no subscription {subscription}; check its id, and --cloud")
            }
            Err(failure) => {
                // Only after a refusal, since Azure Lighthouse lets a user work in another tenant.
                if failure.kind == FailureKind::SignIn {
                    check_tenant(cloud, subscription).await?;
                }
                return Err(failure).context(format!("cannot read subscription {subscription}"));
            }
        }
    }
    Ok(())
}

async fn check_tenant(cloud: &Cloud, subscription: SubscriptionId) -> anyhow::Result<()> {
    match (
        cloud.session.tenant().await,
        cloud.tenant_of(subscription).await,
    ) {
        (Ok(ours), Ok(theirs)) if ours != theirs => bail!(
            "subscription {subscription} belongs to tenant {theirs}, but you are signed in to \
             tenant {ours}; check its id, or sign in there with `az login --tenant {theirs}` or \
             the AZURE_* variables"
        ),
        _ => Ok(()),
    }
}

/// The ids of the roles that the operator may assign. Refuses one that would lift that limit.
pub(super) async fn resolve_roles(
    cloud: &Cloud,
    roles: &[RoleRef],
    scopes: &BTreeSet<Scope>,
) -> anyhow::Result<BTreeSet<RoleId>> {
    // A scope may not exist yet, but its subscription does.
    let subscriptions = scopes.iter().filter_map(Scope::subscription);
    let mut places: Vec<_> = scopes.iter().cloned().collect();
    places.extend(subscriptions.map(Scope::of_subscription));

    let mut ids = BTreeSet::new();
    for role in roles {
        let Some(definition) = find_role(cloud, role, &places).await? else {
            return Err(BadInput(format!(
                "Azure has no role named \"{role}\"; check its spelling, and that a custom role \
                 is assignable at a --scope"
            ))
            .into());
        };
        if let Some(action) = ESCALATING_ACTIONS
            .into_iter()
            .find(|action| definition.allows(action))
        {
            return Err(BadInput(format!(
                "with --role \"{role}\" the operator could give itself any role, since that allows \
                 {action}; leave it out"
            ))
            .into());
        }
        ids.insert(definition.id);
    }
    Ok(ids)
}

async fn find_role(
    cloud: &Cloud,
    role: &RoleRef,
    places: &[Scope],
) -> anyhow::Result<Option<RoleDefinition>> {
    let mut first_error = None;
    for scope in places {
        match role_at(cloud, role, scope).await {
            Ok(Some(definition)) => return Ok(Some(definition)),
            Ok(None) => {}
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    first_error.map_or(Ok(None), Err)
}

async fn role_at(
    cloud: &Cloud,
    role: &RoleRef,
    scope: &Scope,
) -> anyhow::Result<Option<RoleDefinition>> {
    let id = match roles::id_of(role) {
        Some(id) => id,
        None => {
            let read = Read::Role {
                name: role.to_string(),
                scope: scope.clone(),
                freshness: Freshness::NOW,
            };
            let Response::Role(Some(id)) = cloud.read(read).await? else {
                return Ok(None);
            };
            id
        }
    };
    let definition = cloud.session.role_definition(id, scope).await;
    definition.with_context(|| format!("cannot read the role \"{role}\" at {scope}"))
}
