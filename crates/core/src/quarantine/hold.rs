//! The record of a cut. It is kept in a ConfigMap of the operator's namespace, which outlasts the
//! quarantine, the binding and every status, and is out of a tenant's reach.
//!
//! This is stored in users' clusters, and `tests/golden.rs` pins it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    str::FromStr,
};

use azbind_api::{keys, v1alpha1::WorkloadIdentityBinding};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::ObjectMeta;

use crate::{
    arm::{AssignmentId, IdentityId, PrincipalId},
    grants::LedgerKey,
    marks::digest,
};

/// A principal whose tokens may be in the wrong hands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub quarantine: String,
    pub namespace: String,
    pub principal: PrincipalId,
    /// When the last token that was issued before the cut expires.
    pub until: Timestamp,
    /// Those whose access was cut.
    pub bindings: BTreeSet<String>,
    /// Other bindings that used the identity at the time, as `namespace/name`.
    pub spared: BTreeSet<String>,

    // The rest leads a later round to what an earlier one could not remove.
    pub profile: String,
    pub identity: Option<IdentityId>,
    pub role_assignments: BTreeSet<AssignmentId>,
    pub grants: BTreeSet<LedgerKey>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("its key {0} is missing or does not parse")]
pub struct MalformedHold(&'static str);

impl Hold {
    /// The key of `until` in the ConfigMap, which an administrator may bring forward.
    pub const UNTIL: &str = "until";

    pub fn name(&self) -> String {
        let made_by = digest([&*self.quarantine, &*self.namespace], 10);
        format!("azbind-hold-{}-{made_by}", self.principal)
    }

    pub fn has_cut(&self, binding: &WorkloadIdentityBinding) -> bool {
        self.namespace == binding.namespace() && self.bindings.contains(binding.name())
    }

    /// Whether the binding must not grant anything to the principal. That goes for any binding that
    /// comes to it after the cut, or another name would be a way around the hold.
    pub fn applies_to(&self, binding: &WorkloadIdentityBinding) -> bool {
        let is_borrowing = (binding.spec.identity.as_ref()).is_some_and(|i| i.existing.is_some());
        let name = || format!("{}/{}", binding.namespace(), binding.name());
        self.has_cut(binding) || is_borrowing && !self.spared.contains(&name())
    }

    #[must_use]
    pub fn merged(mut self, later: Self) -> Self {
        self.until = self.until.max(later.until);
        self.identity = self.identity.or(later.identity);
        self.bindings.extend(later.bindings);
        self.spared.extend(later.spared);
        self.role_assignments.extend(later.role_assignments);
        self.grants.extend(later.grants);
        self
    }

    pub fn to_config_map(&self) -> ConfigMap {
        let data = [
            ("quarantine", self.quarantine.clone()),
            ("namespace", self.namespace.clone()),
            ("principalId", self.principal.to_string()),
            (Self::UNTIL, self.until.to_string()),
            ("bindings", lines(&self.bindings)),
            ("spared", lines(&self.spared)),
            ("profile", self.profile.clone()),
            ("identity", lines(&self.identity)),
            ("roleAssignments", lines(&self.role_assignments)),
            ("grants", lines(&self.grants)),
        ];
        let mark = |key: &str| Some([(key.into(), "true".into())].into());
        ConfigMap {
            metadata: ObjectMeta {
                name: Some(self.name()),
                labels: mark(keys::HOLD),
                annotations: mark(keys::CREATED),
                ..ObjectMeta::default()
            },
            data: Some(data.map(|(key, value)| (key.into(), value)).into()),
            ..ConfigMap::default()
        }
    }

    pub fn from_config_map(object: &ConfigMap) -> Result<Self, MalformedHold> {
        let data = Data(object.data.as_ref());
        Ok(Self {
            quarantine: data.one("quarantine")?,
            namespace: data.one("namespace")?,
            principal: data.one("principalId")?,
            until: data.one(Self::UNTIL)?,
            bindings: data.each("bindings").collect(),
            spared: data.each("spared").collect(),
            profile: data.one("profile")?,
            identity: data.each("identity").next(),
            role_assignments: data.each("roleAssignments").collect(),
            grants: data.each("grants").collect(),
        })
    }
}

fn lines(items: impl IntoIterator<Item = impl Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join("\n")
}

struct Data<'a>(Option<&'a BTreeMap<String, String>>);

impl Data<'_> {
    fn one<T: FromStr>(&self, key: &'static str) -> Result<T, MalformedHold> {
        self.each(key).next().ok_or(MalformedHold(key))
    }

    /// A line that does not parse may be a later release's.
    fn each<T: FromStr>(&self, key: &str) -> impl Iterator<Item = T> {
        let text = self.0.and_then(|data| data.get(key));
        let lines = text.into_iter().flat_map(|text| text.lines());
        lines.filter_map(|line| line.trim().parse().ok())
    }
}
