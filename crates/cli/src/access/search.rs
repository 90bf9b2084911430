//! Lists what the bindings' identities hold. Roles are listed by subscription, not by identity.

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::v1alpha1::{IdentityRecord, WorkloadIdentityBinding};
use azbind_core::{
    arm::{GroupId, IdentityId, PrincipalId, Scope, TenantId},
    azure::Identity,
    azure_profile::Profile,
    discover::{self, Gap, Listing, Reader},
    grants::{GrantKey, Held, LedgerKey, Place},
    marks::Account,
};

use crate::{other_grants::OtherGrants, ui::Progress};

/// An identity that a binding uses, is building or is retiring.
#[derive(Clone)]
pub(super) struct Holder<'a> {
    pub binding: &'a WorkloadIdentityBinding,
    pub record: &'a IdentityRecord,
    pub id: IdentityId,
}

impl<'a> Holder<'a> {
    pub fn all_of(binding: &'a WorkloadIdentityBinding) -> impl Iterator<Item = Self> {
        binding.inventory().iter().filter_map(move |record| {
            let id = record.id.parse().ok()?;
            Some(Self {
                binding,
                record,
                id,
            })
        })
    }

    pub fn accounts(&self) -> impl Iterator<Item = Account> {
        self.record
            .accounts
            .iter()
            .filter_map(|text| Account::parse(text))
    }

    /// Where status knows it to have roles, for a user who may list nothing wider.
    fn role_scopes(&self) -> impl Iterator<Item = Scope> {
        let roles = self.binding.status.iter().flat_map(|s| &s.role_assignments);
        roles.filter_map(|role| role.scope.parse().ok())
    }
}

pub(super) struct InAzure {
    identities: BTreeMap<IdentityId, Identity>,
    /// Those of the identities, and of their groups.
    grants: BTreeMap<PrincipalId, Vec<Held>>,
    pub scope: Option<Scope>,
    pub searched: Vec<String>,
    pub gaps: Vec<Gap>,
    /// The profile, if it has Graph off.
    pub without_graph: Option<String>,
}

impl InAzure {
    pub async fn search(
        reader: &impl Reader,
        tenant: TenantId,
        profile: &Profile,
        holders: &[Holder<'_>],
        scope: Option<&Scope>,
        progress: &Progress,
    ) -> Self {
        progress.set("Listing identities");
        let homes = with_parents(holders.iter().map(|holder| holder.id.scope().clone()));
        let identities = discover::identities(reader, &homes).await;
        let mut found = Self {
            identities: (identities.items.into_iter().map(|i| (i.id.clone(), i))).collect(),
            grants: BTreeMap::new(),
            scope: scope.cloned(),
            searched: Vec::new(),
            gaps: identities.gaps,
            without_graph: profile.graph.is_none().then(|| profile.name.clone()),
        };

        let mut scopes = with_parents(scope.cloned());
        if scope.is_none() {
            let (visible, gaps) = discover::tenant_scopes(reader, tenant).await;
            scopes = with_parents(holders.iter().flat_map(Holder::role_scopes));
            scopes.extend(
                visible
                    .into_iter()
                    .chain(homes.into_iter().filter(is_subscription)),
            );
            found.gaps.extend(gaps);
        }
        let subscriptions = scopes
            .iter()
            .filter(|s| is_subscription(s))
            .cloned()
            .collect();
        let principals = holders.iter().filter_map(|holder| found.principal(holder));
        let principals = BTreeSet::from_iter(principals);
        found
            .list_other_grants(reader, &principals, &subscriptions, progress)
            .await;
        found.list_roles(reader, &scopes, progress).await;
        found
    }

    /// Gives each of the principals, and each of their groups, its entry in `grants`.
    async fn list_other_grants(
        &mut self,
        reader: &impl Reader,
        principals: &BTreeSet<PrincipalId>,
        subscriptions: &BTreeSet<Scope>,
        progress: &Progress,
    ) {
        progress.set("Listing vaults and Cosmos DB accounts");
        let has_graph = self.without_graph.is_none();
        let mut others = OtherGrants::search(reader, has_graph, subscriptions).await;
        let total = principals.len();
        for (number, &principal) in (1..).zip(principals) {
            progress.set(format_args!(
                "Listing groups and app roles ({number} of {total})"
            ));
            let grants = others.of(reader, principal).await;
            for group in grants.iter().filter_map(group_of).map(as_principal) {
                let own = others
                    .in_resources
                    .iter()
                    .filter(|held| held.principal() == group);
                self.grants.insert(group, own.cloned().collect());
            }
            self.grants.insert(principal, grants);
        }
        let is_missed = |scope: &Scope| {
            let mut listings = others.gaps.iter().map(|gap| &gap.listing);
            listings.any(|listing| matches!(listing, Listing::Places(_, at) if at == scope))
        };
        for scope in subscriptions.iter().filter(|scope| !is_missed(scope)) {
            (self.searched).push(format!("vaults and Cosmos DB accounts in {scope}"));
        }
        if has_graph {
            (self.searched).push("the identities' own groups and app roles".into());
        }
        self.gaps.append(&mut others.gaps);
    }

    async fn list_roles(
        &mut self,
        reader: &impl Reader,
        scopes: &BTreeSet<Scope>,
        progress: &Progress,
    ) {
        progress.set("Listing role assignments");
        let mut roles = discover::grants(reader, scopes).await;
        let is_whole = roles.reaches_down();
        (self.searched).extend(roles.listed.iter().map(Place::to_string));
        self.gaps.append(&mut roles.gaps);
        for held in roles.items {
            if let Some(grants) = self.grants.get_mut(&held.principal()) {
                grants.push(held);
            }
        }
        if is_whole {
            return;
        }
        let total = self.grants.len();
        for (number, (&principal, grants)) in (1..).zip(&mut self.grants) {
            progress.set(format_args!(
                "Listing role assignments ({number} of {total})"
            ));
            let mut own = discover::grants_of(reader, principal, &roles.listed).await;
            own.items.retain(|held| !grants.contains(held));
            grants.append(&mut own.items);
            self.gaps.append(&mut own.gaps);
        }
    }

    pub fn identity(&self, holder: &Holder) -> Option<&Identity> {
        self.identities.get(&holder.id)
    }

    /// Status stands in where Azure does not show the identity.
    fn principal(&self, holder: &Holder) -> Option<PrincipalId> {
        let recorded = || holder.record.principal_id.as_ref()?.parse().ok();
        (self.identity(holder).map(|found| found.principal_id)).or_else(recorded)
    }

    /// Each grant that is asked about, with the membership through which the identity has it.
    pub fn grants(&self, holder: &Holder) -> Vec<(&Held, Option<&Held>)> {
        let held_by = |principal| self.grants.get(&principal).into_iter().flatten();
        let mut grants = Vec::new();
        for held in self.principal(holder).into_iter().flat_map(held_by) {
            grants.push((held, None));
            let inherited = group_of(held)
                .map(as_principal)
                .into_iter()
                .flat_map(held_by);
            grants.extend(inherited.map(|inherited| (inherited, Some(held))));
        }
        grants.retain(|(held, _)| self.scope.as_ref().is_none_or(|scope| reaches(held, scope)));
        grants
    }

    pub fn keys(&self) -> BTreeSet<GrantKey> {
        self.grants.values().flatten().map(Held::key).collect()
    }
}

pub(super) fn group_of(held: &Held) -> Option<GroupId> {
    match held.as_ledger()?.id.key {
        LedgerKey::Group(group) => Some(group),
        _ => None,
    }
}

fn as_principal(group: GroupId) -> PrincipalId {
    PrincipalId(group.0)
}

fn reaches(held: &Held, scope: &Scope) -> bool {
    let overlaps = |at: &Scope| at.contains(scope) || scope.contains(at);
    match held.id().place() {
        // Only the scope's own subscription was listed, so a management group lies above it.
        Place::ArmRole(at) => at.subscription().is_none() || overlaps(&at),
        Place::CosmosRole(account) => overlaps(account.scope()),
        Place::VaultPolicy(vault) => overlaps(vault.scope()),
        Place::Group | Place::AppRole => false,
    }
}

fn is_subscription(scope: &Scope) -> bool {
    scope.subscription().map(Scope::of_subscription).as_ref() == Some(scope)
}

/// With their resource groups and subscriptions, which a search tries first.
fn with_parents(scopes: impl IntoIterator<Item = Scope>) -> BTreeSet<Scope> {
    let family = |scope: Scope| {
        [
            scope.subscription().map(Scope::of_subscription),
            scope.group(),
            Some(scope),
        ]
    };
    scopes.into_iter().flat_map(family).flatten().collect()
}
