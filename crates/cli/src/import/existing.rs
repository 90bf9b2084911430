//! What some accounts have in Azure today, and what to know before a binding takes that over.

use azbind_api::v1alpha1::{
    BindingSpec, BindingStatus, OutputState, OutputStatus, WorkloadIdentityBinding,
};
use azbind_core::{
    azure::{Credential, Identity},
    azure_profile::Profile,
    grants::{Held, Label},
    marks::Account,
    restart::{PodSummary, Published},
};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::ResourceExt;

use super::accounts::AccountGroup;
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
        })
    }

    pub fn warnings(&self, profile: &Profile) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut warn = |what: String| warnings.push(format!("{}: {what}", self.group));
        for (label @ Label { name, target, .. }, held) in &self.grants {
            if held.as_ledger().is_some() {
                warn(format!(
                    "{label} stays with whoever gave it, since a binding can have that only on an \
                     identity that azbind created"
                ));
            }
            if matches!(held, Held::ArmRole(found) if roles::assigns_roles(found.role)) {
                warn(format!(
                    "the policy will let the namespace have {name} at {target}; review it"
                ));
            }
        }
        for name in self.group.accounts.iter().map(ResourceExt::name_any) {
            let account = Account {
                namespace: self.group.namespace.clone(),
                name: name.clone(),
            };
            let trusts =
                |c: &Credential| c.subject == account.subject() && c.issuer == profile.issuer;
            if !self.credentials.iter().any(trusts) {
                warn(format!(
                    "identity {} does not trust {name} today; applying will make it so",
                    self.identity.id.name()
                ));
            }
        }
        if let Some(pod) = &self.outdated_pod {
            warn(format!(
                "pod {pod} lacks the client id, so restart.policy is Never; remove that to have it replaced"
            ));
        }
        warnings
    }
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
