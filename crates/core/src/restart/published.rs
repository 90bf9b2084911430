//! What a binding has published, and how a pod compares with it.

use azbind_api::{
    conditions::Condition,
    v1alpha1::{
        OutdatedWorkload, OutputState, OutputStatus, PublishToKind, PublishToStatus, RestartPolicy,
        WorkloadIdentityBinding,
    },
};
use jiff::Timestamp;
use kube::core::ObjectMeta;

use super::pod::{ContainerId, PodSummary};
use crate::{arm::ClientId, cluster::ObjectKind};

/// How a pod compares with the published identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Current,
    /// The webhook gave a container no client id.
    MissingId,
    /// The webhook gave a container this other client id.
    WrongId(ClientId),
    /// A container read the binding's ConfigMap or SecretProviderClass before that last changed,
    /// or may hold a token from before the identity gained a group or an app role.
    OldConfig,
    /// The pod's own spec sets another client id, so a restart would not help.
    Pinned,
}

impl Verdict {
    /// Whether a new pod would do better.
    pub fn is_outdated(self) -> bool {
        !matches!(self, Self::Current | Self::Pinned)
    }
}

/// The client id that a binding has published, and where.
#[derive(Clone, Copy, Debug)]
pub struct Published<'a> {
    pub client_id: ClientId,
    pub(crate) metadata: &'a ObjectMeta,
    pub(crate) is_suspended: bool,
    pub(crate) restart_policy: RestartPolicy,
    pub(crate) conditions: &'a [Condition],
    pub(crate) last_handled_reconcile: Option<&'a String>,
    pub(crate) service_accounts: &'a [OutputStatus],
    pub(crate) config_maps: &'a [OutputStatus],
    pub(crate) publish_to: &'a [PublishToStatus],
    pub(crate) outdated_workloads: &'a [OutdatedWorkload],
    pub(crate) claims_changed_at: Option<Timestamp>,
}

impl<'a> Published<'a> {
    /// `None` until the binding has published an identity.
    #[doc(hidden)]
    pub fn new(binding: &'a WorkloadIdentityBinding) -> Option<Self> {
        let status = binding.status.as_ref()?;
        Some(Self {
            client_id: status.client_id.as_ref()?.parse().ok()?,
            metadata: &binding.metadata,
            is_suspended: binding.spec.suspend,
            restart_policy: binding.restart_policy(),
            conditions: &status.conditions,
            last_handled_reconcile: status.last_handled_reconcile.as_ref(),
            service_accounts: &status.service_accounts,
            config_maps: &status.config_maps,
            publish_to: &status.publish_to,
            outdated_workloads: &status.outdated_workloads,
            claims_changed_at: status.claims_changed_at.as_ref().map(|time| time.0),
        })
    }

    /// Whether this account of the binding's namespace shows the client id.
    pub fn is_on(&self, account: &str) -> bool {
        published(self.service_accounts).any(|output| output.name == account)
    }

    /// The binding that wakes and restarts the account's workloads, if that is another one. Of
    /// those that publish the same id on it, the oldest that is not suspended does.
    #[doc(hidden)]
    pub fn restarted_by<'n>(&self, account: &str, neighbours: &[Published<'n>]) -> Option<&'n str> {
        let twins = neighbours.iter().filter(|other| {
            other.metadata.deletion_timestamp.is_none()
                && other.client_id == self.client_id
                && other.is_on(account)
        });
        let first = twins
            .map(|twin| (twin.is_suspended, twin.metadata))
            .min_by_key(|&(is_suspended, meta)| {
                (is_suspended, &meta.creation_timestamp, &meta.name)
            })?;
        (first.1.name.as_deref()).filter(|_| first.1.name != self.metadata.name)
    }

    /// `None` for a pod that takes nothing from the binding. The pod must be of its namespace.
    pub fn judge(&self, pod: &PodSummary) -> Option<Verdict> {
        let by_account = self.is_on(&pod.account) && (pod.labelled || !pod.ids.is_empty());
        if !by_account && self.config_changed_at(pod).is_none() {
            return None;
        }
        let ids = if by_account { &*pod.ids } else { &[] };
        let wrong = ids.iter().find_map(|id| match *id {
            ContainerId::Injected(None) => Some(Verdict::MissingId),
            ContainerId::Injected(Some(id)) if id != self.client_id => Some(Verdict::WrongId(id)),
            _ => None,
        });
        let pins = |id: &_| matches!(id, ContainerId::Declared(id) if *id != Some(self.client_id));
        let verdict = wrong
            .or_else(|| self.read_old_config(pod).then_some(Verdict::OldConfig))
            .or_else(|| ids.iter().any(pins).then_some(Verdict::Pinned))
            .or_else(|| self.may_lack_claims(pod).then_some(Verdict::OldConfig));
        Some(verdict.unwrap_or(Verdict::Current))
    }

    /// Groups and app roles are written into a token, and a pod keeps one for up to 24 hours.
    fn may_lack_claims(&self, pod: &PodSummary) -> bool {
        (self.claims_changed_at).is_some_and(|changed| pod.created < changed)
    }

    /// A container's start is known to the second only. One that started within the second of
    /// a change counts as earlier, since a needless restart is cheaper than a dead client id.
    #[doc(hidden)]
    pub fn read_old_config(&self, pod: &PodSummary) -> bool {
        self.old_config(pod).is_some()
    }

    /// The kind of the object that the pod read too early.
    pub(super) fn old_config(&self, pod: &PodSummary) -> Option<ObjectKind> {
        let found = self.config_changes().find(|&(kind, name, changed)| {
            (pod.reads_of(kind, name)).any(|read| read.at.is_some_and(|at| at < changed))
        });
        found.map(|(kind, ..)| kind)
    }

    /// When an object of the binding that the pod refers to last changed.
    pub(crate) fn config_changed_at(&self, pod: &PodSummary) -> Option<Timestamp> {
        let changes = self.config_changes();
        let read = changes.filter(|(kind, name, _)| pod.reads_of(*kind, name).next().is_some());
        read.map(|(.., changed)| changed).max()
    }

    pub(super) fn config_changes(
        &self,
    ) -> impl Iterator<Item = (ObjectKind, &'a str, Timestamp)> + use<'a> {
        let classes = (self.publish_to.iter())
            .filter(|one| one.kind == PublishToKind::SecretProviderClass)
            .map(|one| (one.kind.into(), &one.output));
        let config_maps = (self.config_maps.iter()).map(|one| (ObjectKind::ConfigMap, one));
        (config_maps.chain(classes))
            .filter(|(_, output)| output.state == OutputState::Published)
            .filter_map(|(kind, output)| Some((kind, &*output.name, output.changed_at.as_ref()?.0)))
    }
}

fn published(outputs: &[OutputStatus]) -> impl Iterator<Item = &OutputStatus> {
    outputs.iter().filter(|o| o.state == OutputState::Published)
}
