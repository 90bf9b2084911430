//! What doctor has read from the cluster, Azure and Entra ID. It holds no verdicts.

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::v1alpha1::{AzureProfile, WorkloadIdentityBinding, WorkloadIdentityPolicy};
use azbind_core::{
    azure::{Credential, Failure, Identity},
    azure_profile::Profile,
    grants::LedgerGrant,
    marks::Account,
    restart::{WorkloadRef, pod_spec},
};
use jiff::Timestamp;
use k8s_openapi::api::{
    admissionregistration::v1::ValidatingAdmissionPolicyBinding,
    apps::v1::Deployment,
    core::v1::{Namespace, Pod, PodSpec, ServiceAccount},
};
use serde::Deserialize;

use crate::findings::{Checked, Unreadable};

pub(super) type Binding = WorkloadIdentityBinding;
pub(super) type Read<T> = Result<T, Unreadable>;
pub(super) type Strings = BTreeMap<String, String>;

pub(super) struct Observed {
    pub installation: Installation,
    pub profiles: Vec<ObservedProfile>,
    pub bindings: Vec<ObservedBinding>,
    pub now: Timestamp,
}

pub(super) struct Installation {
    pub operator: Read<Operator>,
    /// The names of all mutating webhooks.
    pub webhooks: Read<BTreeSet<String>>,
    pub admission_policies: Read<AdmissionPolicies>,
    pub node_metadata: Read<NodeMetadata>,
}

pub(super) struct Operator {
    pub deployment: Option<Deployment>,
    pub lease: Read<Option<Lease>>,
}

pub(super) struct Lease {
    pub namespace: String,
    pub renewed_at: Option<Timestamp>,
    /// Whether it was renewed while doctor watched, which needs no trust in anybody's clock.
    pub is_live: bool,
}

pub(super) struct AdmissionPolicies {
    pub names: BTreeSet<String>,
    pub bindings: Vec<ValidatingAdmissionPolicyBinding>,
}

pub(super) struct NodeMetadata {
    pub policies: Vec<WorkloadIdentityPolicy>,
    pub namespaces: Vec<Namespace>,
    /// `None` under `-A`.
    pub only: Option<String>,
}

pub(super) struct ObservedProfile {
    pub name: String,
    pub object: Read<Option<AzureProfile>>,
    pub parsed: Option<Profile>,
    pub cluster_issuer: Option<String>,
    /// From `azbind issuer verify`.
    pub issuer_keys: Checked,
}

pub(super) struct ObservedBinding {
    pub binding: Binding,
    /// Most users may not read it.
    pub profile: Option<Profile>,
    pub azure: Read<Azure>,
    /// Those in status that exist, by name.
    pub accounts: Read<BTreeMap<String, ServiceAccount>>,
    pub pods: Read<Pods>,
    pub dry_run: DryRun,
    /// Pods whose name was scheduled again and again, and how often.
    pub recreated: Read<Vec<(Pod, usize)>>,
    /// Entra's answer to a token of each account.
    pub exchanges: Read<Vec<(Account, Exchange)>>,
}

pub(super) type Exchange = Read<Result<(), Failure>>;

/// The published identity, as Azure shows it to the user.
pub(super) struct Azure {
    pub identity: Read<Option<Identity>>,
    pub credentials: Read<Vec<Credential>>,
    /// The ids in status that Azure still has.
    pub assignments: Read<BTreeSet<String>>,
    /// The same for `status.grants`. Each kind needs rights of its own to be read.
    pub grants: BTreeMap<String, Read<Option<LedgerGrant>>>,
}

/// The live pods of the binding's namespace, and what those on its accounts refer to.
#[derive(Default)]
pub(super) struct Pods {
    /// A claim's volume is replaced by the CSI source of its PersistentVolume, if that is readable.
    pub live: Vec<Pod>,
    /// Those that could be read. One that does not exist is empty.
    pub config_maps: BTreeMap<String, Strings>,
    pub provider_classes: BTreeMap<String, Read<SecretProviderClass>>,
    pub update_strategies: BTreeMap<WorkloadRef, UpdateStrategy>,
    /// The bindings of the namespace.
    pub bindings: Vec<Binding>,
}

impl Pods {
    pub fn with_specs(&self) -> impl Iterator<Item = (&Pod, &PodSpec)> {
        (self.live.iter()).filter_map(|pod| Some((pod, pod.spec.as_ref()?)))
    }

    /// The pods whose account the binding trusts.
    pub fn trusted_by<'a>(
        &'a self,
        binding: &'a Binding,
    ) -> impl Iterator<Item = (&'a Pod, &'a PodSpec)> {
        (self.with_specs()).filter(|(_, spec)| trusts(binding, pod_spec::account(spec)))
    }

    /// Whether any binding gives the account this client id. A pod may use several identities.
    pub fn is_published_for(&self, account: &str, client_id: &str) -> bool {
        self.bindings.iter().any(|binding| {
            let published = binding.status.as_ref().and_then(|s| s.client_id.as_ref());
            trusts(binding, account)
                && published.is_some_and(|id| id.eq_ignore_ascii_case(client_id))
        })
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct SecretProviderClass {
    pub provider: String,
    pub parameters: Strings,
}

/// What a change to a workload's template does to its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum UpdateStrategy {
    Rolling,
    Paused,
    /// `OnDelete`, a partition, or a controller that would undo the change.
    Manual,
}

/// What came of creating a labelled pod as a dry run.
pub(super) enum DryRun {
    /// No account shows the client id yet, or no pod relies on the webhook.
    NotTried,
    Admitted(Box<PodSpec>),
    /// With the API server's words.
    Refused(String),
}

/// Every account that the identity is to trust.
pub(super) fn trusted_accounts(binding: &Binding) -> Vec<Account> {
    let accounts = binding.accounts();
    let accounts = accounts.iter().map(|spec| Account {
        namespace: spec
            .namespace
            .as_deref()
            .unwrap_or(binding.namespace())
            .into(),
        name: spec.name.clone(),
    });
    accounts.collect()
}

/// For an account of the binding's own namespace.
fn trusts(binding: &Binding, name: &str) -> bool {
    (trusted_accounts(binding).iter()).any(|a| a.namespace == binding.namespace() && a.name == name)
}
