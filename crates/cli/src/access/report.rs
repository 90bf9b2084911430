//! Who holds what, and how far the search went.

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::{
    conditions::kind,
    v1alpha1::{BindingStatus, RoleState, UnmanagedGrant, WorkloadIdentityBinding},
};
use azbind_core::{
    arm::IdentityId,
    discover::{self, Gap},
    grants::{Held, Ledger},
    marks::Account,
    reconcile::CREDENTIAL_KIND,
};
use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::search::{Holder, InAzure, group_of};
use crate::{
    cluster::full_name,
    exit::Exit,
    grant_names::{GrantNames, describe},
};

/// Those with a live pod, by its account.
pub(super) type Workloads = BTreeMap<Account, BTreeSet<String>>;

#[derive(Serialize)]
pub(super) struct Report {
    pub identities: Vec<Access>,
    pub searched: BTreeSet<String>,
    /// The answer is whole only if this is empty.
    pub unsearched: BTreeSet<String>,
    #[serde(skip)]
    azure_failed: bool,
}

/// One identity of one binding.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Access {
    pub binding: String,
    #[serde(serialize_with = "as_text")]
    pub identity: IdentityId,
    pub client_id: Option<String>,
    /// The one that has cut the binding's access off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quarantine: Option<String>,
    pub accounts: Vec<AccountUse>,
    pub grants: Vec<Grant>,
}

#[derive(Serialize)]
pub(super) struct AccountUse {
    pub name: String,
    pub workloads: BTreeSet<String>,
}

#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Grant {
    pub kind: String,
    pub target: String,
    pub role: Option<String>,
    pub condition: Option<String>,
    /// The group that holds it. The fields from `allowed_by` on are then about the membership.
    pub through_group: Option<String>,
    pub id: String,
    pub since: Option<Timestamp>,
    pub allowed_by: Option<String>,
    pub template: Option<String>,
    /// The binding's spec lists it.
    pub requested: bool,
    pub managed: bool,
    /// The bindings whose marks it bears, as `cluster/namespace/name`.
    pub managed_by: BTreeSet<String>,
}

impl Report {
    pub fn new(selection: String, bindings: &[WorkloadIdentityBinding]) -> Self {
        let unknown = (bindings.iter()).filter(|b| !b.is_observed() && b.inventory().is_empty());
        let unknown = unknown.map(|b| {
            format!(
                "binding {}, which the operator has not looked at",
                full_name(b)
            )
        });
        Self {
            identities: Vec::new(),
            searched: [selection].into(),
            unsearched: unknown.collect(),
            azure_failed: false,
        }
    }

    pub fn add(
        &mut self,
        holders: &[Holder],
        azure: &InAzure,
        workloads: &Workloads,
        names: &GrantNames,
    ) {
        self.searched.extend(azure.searched.iter().cloned());
        self.unsearched.extend(azure.gaps.iter().map(describe_gap));
        self.unsearched
            .extend(azure.without_graph.iter().map(|profile| {
                format!("groups and app roles, since AzureProfile {profile} has Graph off")
            }));
        self.azure_failed |= azure.gaps.iter().any(|gap| !gap.is_forbidden());
        for holder in holders {
            let mut access = Access::new(holder, azure, workloads, names);
            if azure.scope.is_none() {
                self.add_credentials(holder, &mut access);
            } else if access.grants.is_empty() {
                continue;
            }
            self.identities.push(access);
        }
        (self.identities).sort_by(|a, b| (&a.binding, &a.identity).cmp(&(&b.binding, &b.identity)));
    }

    /// Azure lists credentials one identity at a time, so these come from status.
    fn add_credentials(&mut self, holder: &Holder, access: &mut Access) {
        let Some(status) = &holder.binding.status else {
            return;
        };
        let own = format!("{}/", holder.id);
        let listed = (status.unmanaged_grants.iter())
            .filter(|entry| entry.kind == CREDENTIAL_KIND && entry.id.starts_with(&own));
        access.grants.extend(listed.map(Grant::of_credential));
        (self.searched).insert("credentials, as the operator last saw them".into());
        let is_current = holder.binding.holds(kind::READY)
            && !holder.binding.spec.suspend
            && holder.record.client_id == status.client_id;
        if !is_current || status.more_unmanaged_grants.is_some() {
            let (name, binding) = (holder.id.name(), &access.binding);
            (self.unsearched).insert(format!(
                "the credentials of {name}, which the status of {binding} may not show in full"
            ));
        }
    }

    /// A refusal alone is no failure, since few users may read a whole tenant.
    pub fn exit(&self) -> Exit {
        if self.azure_failed {
            Exit::Failure
        } else {
            Exit::Success
        }
    }
}

fn describe_gap(gap: &Gap) -> String {
    match gap.is_forbidden() {
        true => format!("{}, which you may not list", gap.listing),
        false => format!("{}: {}", gap.listing, gap.failure),
    }
}

impl Access {
    fn new(holder: &Holder, azure: &InAzure, workloads: &Workloads, names: &GrantNames) -> Self {
        let identity = azure.identity(holder);
        let ledger = identity.map(discover::ledger_of).unwrap_or_default();
        let status = holder.binding.status.clone().unwrap_or_default();
        let grants = azure.grants(holder).into_iter();
        let grants =
            grants.map(|(held, through)| Grant::new(held, through, &ledger, &status, names));
        let mut grants = Vec::from_iter(grants);
        grants.sort();
        let accounts = holder.accounts().map(|account| AccountUse {
            name: account.to_string(),
            workloads: workloads.get(&account).cloned().unwrap_or_default(),
        });
        let client_id = identity.map(|found| found.client_id.to_string());
        Self {
            binding: full_name(holder.binding),
            identity: holder.id.clone(),
            quarantine: holder.binding.quarantine().map(Into::into),
            client_id: client_id.or_else(|| holder.record.client_id.clone()),
            accounts: accounts.collect(),
            grants,
        }
    }
}

impl Grant {
    fn new(
        held: &Held,
        membership: Option<&Held>,
        ledger: &Ledger,
        status: &BindingStatus,
        names: &GrantNames,
    ) -> Self {
        let (key, own) = (held.key(), membership.unwrap_or(held));
        let claims = match own.as_ledger() {
            Some(own) => ledger.claims(&own.id.key),
            None => own.claims().clone(),
        };
        let request = request_for(own, status);
        Self {
            kind: key.kind().to_string(),
            target: key.label().target,
            role: Some(names.label(&key).name).filter(|name| !name.is_empty()),
            condition: held.clone().into_assignment().and_then(|a| a.condition),
            through_group: membership.and_then(group_of).map(|id| id.to_string()),
            id: held.id().to_string(),
            since: held.created_at(),
            allowed_by: request.and_then(|[policy, _]| policy.clone()),
            template: request.and_then(|[_, template]| template.clone()),
            requested: request.is_some(),
            managed: !claims.is_empty(),
            managed_by: claims.iter().map(|claim| claim.owner.to_string()).collect(),
        }
    }

    fn of_credential(entry: &UnmanagedGrant) -> Self {
        Self {
            kind: entry.kind.clone(),
            target: entry.target.clone(),
            id: entry.id.clone(),
            ..Self::default()
        }
    }

    /// Such as "role Reader at resourceGroups/dns".
    pub fn title(&self, of: &IdentityId) -> String {
        let home = Some(of.subscription());
        describe(&self.kind, self.role.as_deref(), &self.target, home)
    }

    pub fn state(&self) -> &'static str {
        match (self.managed, self.requested) {
            (true, _) => "managed",
            (false, true) => "external",
            (false, false) => "unmanaged",
        }
    }
}

/// The `allowedBy` and `template` of the entry of status that stands for the grant.
fn request_for<'a>(held: &Held, status: &'a BindingStatus) -> Option<[&'a Option<String>; 2]> {
    let id = held.id().to_string();
    let roles = (status.role_assignments.iter())
        .map(|e| (e.id.as_slice(), e.state, [&e.allowed_by, &e.template]));
    let others = (status.grants.iter()).map(|e| (&*e.ids, e.state, [&e.allowed_by, &e.template]));
    let mut entries = roles.chain(others);
    let (.., origin) = entries.find(|(ids, state, _)| {
        *state != RoleState::Dropped && ids.iter().any(|other| other.eq_ignore_ascii_case(&id))
    })?;
    Some(origin)
}

fn as_text<S: Serializer>(id: &IdentityId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(id)
}
