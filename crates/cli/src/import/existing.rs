//! What some accounts have in Azure today, and what to know before a binding takes that over.

use std::collections::BTreeMap;

use azbind_api::v1alpha1::{
    BindingSpec, BindingStatus, OutputState, OutputStatus, WorkloadIdentityBinding,
};
use azbind_core::{
    azure::{Credential, Identity},
    azure_profile::Profile,
    grants::{Held, Label, LedgerKey},
    marks::{Account, Owner},
    restart::{PodSummary, Published},
};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::ResourceExt;

use super::{accounts::AccountGroup, other_kinds};
use crate::{grant_names::GrantNames, roles};

const MAX_GRANTS: usize = 100;
const MAX_ACCOUNTS: usize = 20;

pub(super) struct Existing {
    pub group: AccountGroup,
    pub identity: Identity,
    credentials: Vec<Credential>,
    /// In the order of their labels.
    pub grants: Vec<(Label, Held)>,
    /// A pod that the operator would restart once the binding is ready.
    pub outdated_pod: Option<String>,
    pub adopts: bool,
    /// What `--adopt` had to leave out.
    omissions: Vec<String>,
}

impl Existing {
    /// Fails with the reason for skipping the group.
    pub fn new(
        group: AccountGroup,
        identity: Identity,
        credentials: Vec<Credential>,
        grants: Vec<Held>,
        names: &GrantNames,
        pods: &[PodSummary],
    ) -> Result<Self, String> {
        let roles = grants
            .iter()
            .filter(|held| matches!(held, Held::ArmRole(_)));
        if roles.count() > MAX_GRANTS || group.accounts.len() > MAX_ACCOUNTS {
            return Err(group.skipped(
                "a binding holds at most 100 roles and 20 accounts; write several by hand",
            ));
        }
        let mut grants = Vec::from_iter(
            grants
                .into_iter()
                .map(|held| (names.label(&held.key()), held)),
        );
        grants.sort_by(|(a, _), (b, _)| (&a.name, &a.target).cmp(&(&b.name, &b.target)));
        Ok(Self {
            outdated_pod: outdated_pod(&group, pods).map(|pod| pod.name.to_string()),
            group,
            identity,
            credentials,
            grants,
            adopts: false,
            omissions: Vec::new(),
        })
    }

    /// Has the binding adopt the identity, unless another binding owns it or is about to.
    pub fn adopt<'a>(
        &mut self,
        mut earlier: impl Iterator<Item = &'a Self>,
        unsupported: &BTreeMap<LedgerKey, String>,
    ) {
        let adopter = earlier.find(|other| other.adopts && other.identity.id == self.identity.id);
        let adopter = adopter.map(|other| format!("the binding for {}", other.group));
        let owner = Owner::from_tags(&self.identity.tags).map(|owner| owner.to_string());
        if let Some(owner) = adopter.or(owner) {
            let name = self.identity.id.name();
            (self.omissions).push(format!(
                "identity {name} is only borrowed, since it belongs to {owner}"
            ));
            return;
        }
        self.adopts = true;
        self.grants.retain(|(label, held)| {
            let cause = held
                .as_ledger()
                .and_then(|held| unsupported.get(&held.id.key));
            (self.omissions)
                .extend(cause.map(|cause| format!("{label} stays unmanaged, since {cause}")));
            cause.is_none()
        });
        for label in other_kinds::drop_excess(&mut self.grants) {
            (self.omissions).push(format!(
                "{label} stays unmanaged, since the binding or its policy has no room for it"
            ));
        }
    }

    /// Those of the ledger's kinds that the binding asks for.
    pub fn other_grants(&self) -> impl Iterator<Item = (&Label, &LedgerKey)> {
        let grants = self.grants.iter().filter(|_| self.adopts);
        grants.filter_map(|(label, held)| Some((label, &held.as_ledger()?.id.key)))
    }

    /// The credentials that trust one of the accounts, and the others.
    pub fn credentials(&self, profile: &Profile) -> (Vec<&Credential>, Vec<&Credential>) {
        let is_own = |found: &&_| {
            self.accounts()
                .any(|account| trusts(found, &account, profile))
        };
        self.credentials.iter().partition(is_own)
    }

    fn accounts(&self) -> impl Iterator<Item = Account> {
        self.group.accounts.iter().map(|account| Account {
            namespace: self.group.namespace.clone(),
            name: account.name_any(),
        })
    }

    pub fn warnings(&self, profile: &Profile) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut warn = |what: String| warnings.push(format!("{}: {what}", self.group));
        self.omissions.iter().cloned().for_each(&mut warn);
        for (label @ Label { name, target, .. }, held) in &self.grants {
            if held.as_ledger().is_some() && !self.adopts {
                warn(format!(
                    "{label} stays with whoever gave it, since a binding can have that only on an \
                     identity that azbind created or adopted"
                ));
            }
            if matches!(held, Held::ArmRole(found) if roles::assigns_roles(found.role)) {
                warn(format!(
                    "the policy will let the namespace have {name} at {target}; review it"
                ));
            }
        }
        for (label, key) in self.other_grants() {
            if matches!(key, LedgerKey::CosmosRole(role) if role.scope.container.is_some()) {
                warn(format!(
                    "the policy allows {} in the whole database, which is more than the identity has at {}",
                    label.what(),
                    label.target
                ));
            }
        }
        let (own, others) = self.credentials(profile);
        for account in self.accounts() {
            if !own.iter().any(|found| trusts(found, &account, profile)) {
                warn(format!(
                    "identity {} does not trust {} today; applying will make it so",
                    self.identity.id.name(),
                    account.name
                ));
            }
        }
        for Credential { name, .. } in others.into_iter().filter(|_| self.adopts) {
            warn(format!(
                "credential {name} stays unmanaged, since it trusts somebody else"
            ));
        }
        if let Some(pod) = &self.outdated_pod {
            warn(format!(
                "pod {pod} lacks the client id, so restart.policy is Never; remove that to have it replaced"
            ));
        }
        warnings
    }
}

fn trusts(credential: &Credential, account: &Account, profile: &Profile) -> bool {
    credential.subject == account.subject() && credential.issuer == profile.issuer
}

fn outdated_pod<'a>(group: &AccountGroup, pods: &'a [PodSummary]) -> Option<&'a PodSummary> {
    let published = |account: &ServiceAccount| OutputStatus {
        name: account.name_any(),
        state: OutputState::Published,
        digest: None,
        changed_at: None,
    };
    let mut binding = WorkloadIdentityBinding::new("", BindingSpec::default());
    binding.status = Some(BindingStatus {
        client_id: Some(group.client_id.to_string()),
        service_accounts: group.accounts.iter().map(published).collect(),
        ..BindingStatus::default()
    });
    let published = Published::new(&binding)?;
    let mut live = pods.iter().filter(|pod| !pod.terminating);
    live.find(|pod| {
        published
            .judge(pod)
            .is_some_and(|verdict| verdict.is_outdated())
    })
}
