//! What one binding's status and its pods say about each link.

use std::collections::BTreeMap;

use azbind_api::{
    conditions::{kind, reason},
    v1alpha1::{
        BindingStatus, OutputState, OutputStatus, PublishToStatus, RoleState,
        WorkloadIdentityBinding,
    },
};
use azbind_core::{
    arm::{IdentityId, SubscriptionId},
    restart::{PodSummary, Published, Verdict},
};
use serde::Serialize;

use crate::{
    cloud::relative_text,
    grant_names::{title, unmanaged_title},
    ui::{Health, count},
};

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Chain {
    pub namespace: String,
    pub name: String,
    pub health: Health,
    pub reason: String,
    pub message: String,
    client_id: Option<String>,
    pub identities: Vec<Link>,
    pub credentials: Vec<Link>,
    pub roles: Vec<Link>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Link>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unmanaged: Vec<Link>,
    pub accounts: Vec<Link>,
    pub config_maps: Vec<Link>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub publish_to: Vec<Link>,
    pub workloads: Vec<Link>,
}

#[derive(PartialEq, Serialize)]
pub(super) struct Link {
    pub name: String,
    pub health: Health,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
}

fn link(name: impl ToString, health: Health, detail: impl ToString) -> Link {
    Link {
        name: name.to_string(),
        health,
        detail: detail.to_string(),
        template: None,
    }
}

impl Chain {
    pub fn of(binding: &WorkloadIdentityBinding, pods: Option<&[PodSummary]>) -> Self {
        let status = binding.status.clone().unwrap_or_default();
        let (health, reason, message) = summary(binding);
        Self {
            namespace: binding.namespace().into(),
            name: binding.name().into(),
            health,
            reason: reason.into(),
            message: message.into(),
            identities: identities(binding, &status),
            credentials: credentials(binding, &status),
            roles: roles(&status),
            grants: grants(&status),
            unmanaged: unmanaged(&status),
            accounts: status.service_accounts.iter().map(output).collect(),
            config_maps: status.config_maps.iter().map(output).collect(),
            publish_to: status.publish_to.iter().map(custom_output).collect(),
            workloads: workloads(binding, &status, pods.unwrap_or_default()),
            client_id: status.client_id,
        }
    }
}

fn summary(binding: &WorkloadIdentityBinding) -> (Health, &str, &str) {
    let Some(ready) = binding
        .condition(kind::READY)
        .filter(|_| binding.is_observed())
    else {
        return (
            Health::Pending,
            "Waiting",
            "the operator has not looked at this spec yet",
        );
    };
    if ready.status != "True" {
        return (
            health_of(binding, kind::READY),
            &ready.reason,
            &ready.message,
        );
    }
    let apart = [kind::SYNCED, kind::WORKLOADS_CURRENT].map(|kind| binding.condition(kind));
    match apart.into_iter().flatten().find(|c| c.status != "True") {
        Some(trouble) => (Health::Warning, &trouble.reason, &trouble.message),
        None => (Health::Ok, "Ready", &ready.message),
    }
}

fn health_of(binding: &WorkloadIdentityBinding, kind: &str) -> Health {
    const TRANSIENT: [&str; 5] = [
        reason::PROGRESSING,
        reason::PROPAGATING,
        reason::DELETING,
        reason::HANDING_OVER,
        reason::SUSPENDED,
    ];
    match binding.condition(kind) {
        _ if binding.holds(kind) => Health::Ok,
        Some(failed) if !TRANSIENT.contains(&&*failed.reason) => Health::Broken,
        _ => Health::Pending,
    }
}

fn identities(binding: &WorkloadIdentityBinding, status: &BindingStatus) -> Vec<Link> {
    let links = status.inventory.iter().map(|record| {
        let parsed = record.id.parse::<IdentityId>();
        let name = parsed.map_or(record.id.clone(), |id| {
            format!("{}/{}", id.group_name(), id.name())
        });
        let is_published = record.client_id.is_some() && record.client_id == status.client_id;
        let (health, note) = match (record.retiring_since.is_some(), is_published) {
            (true, _) => (Health::Pending, Some("retiring")),
            (false, true) => (
                health_of(binding, kind::IDENTITY_READY),
                (record.adopted.then_some("adopted")).or(record.existing.then_some("existing")),
            ),
            (false, false) => (
                health_of(binding, kind::IDENTITY_READY).max(Health::Pending),
                Some("not published yet"),
            ),
        };
        let client_id = record
            .client_id
            .as_ref()
            .map(|id| format!("client id {id}"));
        let detail: Vec<_> = client_id.as_deref().into_iter().chain(note).collect();
        link(name, health, detail.join(", "))
    });
    links.collect()
}

fn credentials(binding: &WorkloadIdentityBinding, status: &BindingStatus) -> Vec<Link> {
    let health = health_of(binding, kind::FEDERATION_READY);
    let accounts = binding.accounts();
    let own = accounts.iter().map(|account| {
        let namespace = account.namespace.as_deref().unwrap_or(binding.namespace());
        link(
            format!("system:serviceaccount:{namespace}:{}", account.name),
            health,
            "",
        )
    });
    let others = status.other_credentials.iter();
    let others = others.map(|other| {
        link(
            &other.subject,
            Health::Ok,
            format!("for another cluster, {}", other.issuer),
        )
    });
    own.chain(others).collect()
}

fn roles(status: &BindingStatus) -> Vec<Link> {
    let home = home(status);
    let links = status.role_assignments.iter().map(|entry| {
        let scope = home.map_or(&*entry.scope, |home| relative_text(&entry.scope, home));
        grant(
            format!("{} at {scope}", entry.role),
            entry.state,
            entry.message.as_deref(),
            entry.template.clone(),
        )
    });
    links.collect()
}

fn grants(status: &BindingStatus) -> Vec<Link> {
    let (entries, home) = (status.grants.iter(), home(status));
    let links = entries.map(|entry| {
        grant(
            title(entry, home),
            entry.state,
            entry.message.as_deref(),
            entry.template.clone(),
        )
    });
    links.collect()
}

fn unmanaged(status: &BindingStatus) -> Vec<Link> {
    let (entries, home) = (status.unmanaged_grants.iter(), home(status));
    let more = status
        .more_unmanaged_grants
        .map(|n| format!("and {n} more"));
    let names = entries
        .map(|entry| unmanaged_title(entry, home))
        .chain(more);
    names.map(|name| link(name, Health::Warning, "")).collect()
}

fn home(status: &BindingStatus) -> Option<SubscriptionId> {
    let mut ids = status
        .inventory
        .iter()
        .flat_map(|record| record.id.parse::<IdentityId>());
    ids.next().map(|id| id.subscription())
}

fn grant(name: String, state: RoleState, message: Option<&str>, template: Option<String>) -> Link {
    let (health, detail) = match state {
        RoleState::Assigned => (Health::Ok, ""),
        RoleState::External => (Health::Ok, "assigned by somebody else"),
        RoleState::Pending => (Health::Pending, "pending"),
        RoleState::Dropped => (Health::Warning, "left the spec, but is still in Azure"),
        RoleState::Denied => (Health::Broken, "denied by policy"),
        RoleState::Conflict | RoleState::Failed => (Health::Broken, "failed"),
    };
    let detail = message
        .filter(|_| state != RoleState::Denied)
        .unwrap_or(detail);
    Link {
        template,
        ..link(name, health, detail)
    }
}

fn custom_output(status: &PublishToStatus) -> Link {
    Link {
        name: format!("{:?} {}", status.kind, status.output.name),
        ..output(&status.output)
    }
}

fn output(status: &OutputStatus) -> Link {
    let (health, detail) = match status.state {
        OutputState::Published => (Health::Ok, ""),
        OutputState::Pending => (Health::Pending, "waits for the client id"),
        OutputState::Missing => (Health::Broken, "does not exist"),
        OutputState::Conflict => (Health::Broken, "holds somebody else's value"),
    };
    link(&status.name, health, detail)
}

fn workloads(
    binding: &WorkloadIdentityBinding,
    status: &BindingStatus,
    pods: &[PodSummary],
) -> Vec<Link> {
    let published = Published::new(binding);
    let mut verdicts = BTreeMap::<_, Vec<_>>::new();
    for pod in pods.iter().filter(|pod| !pod.terminating) {
        if let Some(verdict) = published.and_then(|published| published.judge(pod)) {
            verdicts
                .entry(pod.workload.to_string())
                .or_default()
                .push(verdict);
        }
    }
    let mut links = BTreeMap::new();
    for (name, verdicts) in verdicts {
        let pods = count(verdicts.len(), "pod");
        let (health, detail) = match verdicts.iter().filter(|v| **v != Verdict::Current).count() {
            0 => (Health::Ok, pods),
            behind => (
                Health::Warning,
                format!("{behind} of {pods} without the published identity"),
            ),
        };
        links.insert(name, (health, detail));
    }
    for outdated in &status.outdated_workloads {
        let name = format!("{} {}", outdated.kind, outdated.name);
        links.insert(name, (Health::Warning, outdated.message.clone()));
    }
    links
        .into_iter()
        .map(|(name, (health, detail))| link(name, health, detail))
        .collect()
}
