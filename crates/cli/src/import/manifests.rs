//! The objects that describe what is there already, and ask for nothing more.

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::{
    WorkloadIdentityBinding, WorkloadIdentityPolicy,
    binding::{AccountMode, BindingSpec, BindingStatus, OutputState, OutputStatus, RestartPolicy},
    keys::azwi,
};
use azbind_core::{
    arm::{RoleId, RoleRef},
    azure::Identity,
    profile::Profile,
    restart::{PodSummary, Published},
};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::cloud::relative;

pub(super) const MAX_ROLES: usize = 100;
pub(super) const MAX_ACCOUNTS: usize = 20;
/// Of a policy's grants, and of a grant's scopes.
const MAX_ENTRIES: usize = 50;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Role {
    pub name: String,
    pub scope: String,
    pub id: RoleId,
    pub condition: Option<String>,
}

impl Role {
    /// A custom role's name may be one that azbind would read as something else.
    fn reference(&self) -> String {
        let is_plain = self.name.parse() == Ok(RoleRef::Name(self.name.clone()));
        if is_plain {
            self.name.clone()
        } else {
            self.id.to_string()
        }
    }
}

/// The accounts of one namespace that share an identity.
pub(super) struct Adoption {
    pub namespace: String,
    pub identity: Identity,
    pub accounts: Vec<ServiceAccount>,
    pub roles: Vec<Role>,
    pub never_restart: bool,
}

impl Adoption {
    /// A pod that the operator would restart once the binding is ready.
    pub fn outdated<'a>(&self, pods: &'a [PodSummary]) -> Option<&'a PodSummary> {
        let published = |account: &ServiceAccount| OutputStatus {
            name: account.name_any(),
            state: OutputState::Published,
            digest: None,
            changed_at: None,
        };
        let mut binding = WorkloadIdentityBinding::new("", BindingSpec::default());
        binding.status = Some(BindingStatus {
            client_id: Some(self.identity.client_id.to_string()),
            service_accounts: self.accounts.iter().map(published).collect(),
            ..BindingStatus::default()
        });
        let published = Published::of(&binding)?;
        let mut live = pods.iter().filter(|pod| !pod.terminating);
        live.find(|pod| {
            published
                .judge(pod)
                .is_some_and(|verdict| verdict.is_outdated())
        })
    }

    fn spec(&self, profile: &Profile) -> Value {
        let accounts = self.accounts.iter().map(|account| {
            // Whoever made the account goes on owning it.
            let mut entry = json!({"name": account.name_any(), "mode": AccountMode::Annotate});
            let tenant = account.annotations().get(azwi::TENANT_ID);
            if tenant != Some(&self.identity.tenant_id.to_string()) {
                entry["omitTenantId"] = true.into();
            }
            entry
        });
        let roles = self.roles.iter().map(|role| {
            let mut entry = json!({"role": role.reference(), "scope": role.scope});
            if let Some(condition) = &role.condition {
                entry["condition"] = condition.as_str().into();
            }
            entry
        });
        let mut spec = json!({
            "profile": profile.name,
            "identity": {"existing": {"id": self.identity_id(profile)}},
            "serviceAccounts": accounts.collect::<Vec<_>>(),
            "roleAssignments": roles.collect::<Vec<_>>(),
        });
        if self.never_restart {
            spec["restart"] = json!({"policy": RestartPolicy::Never});
        }
        spec
    }

    fn identity_id(&self, profile: &Profile) -> &str {
        relative(self.identity.id.scope(), profile.subscription)
    }
}

/// Each binding follows a policy of its own, so a later import never replaces an earlier one's.
pub(super) fn write(
    adoptions: &[Adoption],
    profile: &Profile,
    present: &[WorkloadIdentityBinding],
) -> Vec<Value> {
    let mut taken: BTreeSet<_> =
        (present.iter().map(|b| (b.namespace(), b.name().to_owned()))).collect();
    let mut objects = Vec::new();
    for adoption in adoptions {
        let namespace = adoption.namespace.as_str();
        let mut name = adoption
            .accounts
            .first()
            .map(ResourceExt::name_any)
            .unwrap_or_default();
        while !taken.insert((namespace, name.clone())) {
            name += "-imported";
        }
        objects.extend(policies(adoption, &name, profile));
        let metadata = json!({"name": name, "namespace": namespace});
        objects.push(object::<WorkloadIdentityBinding>(
            metadata,
            adoption.spec(profile),
        ));
    }
    objects
}

fn policies(adoption: &Adoption, binding: &str, profile: &Profile) -> Vec<Value> {
    let mut scopes = BTreeMap::<_, Vec<_>>::new();
    for role in &adoption.roles {
        scopes
            .entry(role.reference())
            .or_default()
            .push(&role.scope);
    }
    let grants = scopes.iter().flat_map(|(role, scopes)| {
        (scopes.chunks(MAX_ENTRIES)).map(move |scopes| json!({"roles": [role], "scopes": scopes}))
    });
    let grants: Vec<_> = grants.collect();
    // No binding has so many roles that they need a third.
    let (first, overflow) = grants.split_at(grants.len().min(MAX_ENTRIES));
    let policy = |prefix: &str, grants: &[Value]| {
        let spec = json!({
            "namespaces": {"names": [adoption.namespace]},
            "profiles": [profile.name],
            "existingIdentities": [adoption.identity_id(profile)],
            "grants": grants,
        });
        // A namespace has no dot, so two bindings never share a name.
        let name = format!("{prefix}.{}.{binding}", adoption.namespace);
        object::<WorkloadIdentityPolicy>(json!({"name": name}), spec)
    };
    let second = (!overflow.is_empty()).then(|| policy("imported-2", overflow));
    [policy("imported", first)]
        .into_iter()
        .chain(second)
        .collect()
}

fn object<K: Resource<DynamicType = ()>>(metadata: Value, spec: Value) -> Value {
    json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": metadata, "spec": spec})
}
