//! A policy's status.

use std::{collections::BTreeMap, time::Duration};

use azbind_api::{
    WorkloadIdentityPolicy,
    conditions::{Condition, Stamper, kind, reason},
    policy::{Exposure, NodeMetadata, NodeMetadataStatus, PolicySpec, PolicyStatus},
};
use jiff::Timestamp;
use kube::core::Selector;

use crate::{
    arm::{Context, ParseError, RoleRef, ScopePattern},
    node_metadata::some_of,
    profile::Profile,
};

const MAX_EXPOSURES: usize = 100;

/// What the operator knows about one policy.
pub struct Findings<'a> {
    /// All of the cluster's.
    pub profiles: &'a [Profile],
    /// For each namespace that the policy blocks, the ways that remain.
    pub exposures: Vec<&'a [Exposure]>,
    /// Why a NetworkPolicy could not be written in one of them.
    pub failure: Option<&'a str>,
}

impl Findings<'_> {
    /// The status, and how soon it changes by itself. A mistake is `Stalled` only after `grace`,
    /// since a profile's new variable may be on its way in the same apply.
    pub fn report(
        &self,
        policy: &WorkloadIdentityPolicy,
        now: Timestamp,
        grace: Duration,
    ) -> (PolicyStatus, Option<Duration>) {
        let stamper = Stamper {
            previous: policy.status.as_ref().map_or(&[], |s| &s.conditions),
            generation: policy.metadata.generation,
            now,
        };
        let ready = self.ready(&policy.spec, stamper);
        let (mut conditions, mut again_in) = (Vec::new(), None);
        if ready.status != "True" {
            let waited = now.duration_since(ready.last_transition_time.0);
            again_in = grace.checked_sub(waited.try_into().unwrap_or_default());
            let kind = again_in.map_or(kind::STALLED, |_| kind::RECONCILING);
            conditions.push(stamper.condition(kind, true, &ready.reason, &ready.message));
        }
        conditions.insert(0, ready);
        let blocks = policy.spec.node_metadata == NodeMetadata::Block;
        conditions.extend(blocks.then(|| self.blocked(stamper)));
        let status = PolicyStatus {
            observed_generation: policy.metadata.generation.unwrap_or_default(),
            conditions,
            node_metadata: blocks.then(|| self.node_metadata()),
        };
        (status, again_in)
    }

    fn ready(&self, spec: &PolicySpec, stamper: Stamper<'_>) -> Condition {
        let ready =
            |holds, reason, message: &str| stamper.condition(kind::READY, holds, reason, message);
        let mistakes = mistakes(spec, self.profiles);
        if !mistakes.is_empty() {
            let message = format!("the policy applies, except that {}", mistakes.join("; "));
            return ready(false, reason::INVALID_SPEC, &message);
        }
        match self.failure {
            Some(failure) => ready(false, reason::KUBERNETES_ERROR, failure),
            None => ready(true, reason::SUCCEEDED, "the policy applies"),
        }
    }

    fn blocked(&self, stamper: Stamper<'_>) -> Condition {
        let exposed = self.exposures.iter().filter_map(|ways| ways.first());
        let exposed = some_of(exposed.map(|way| way.namespace.as_str()));
        let (holds, reason, message) = if exposed.is_empty() {
            let message =
                "NetworkPolicies shut out the metadata service in every selected namespace";
            (true, reason::SUCCEEDED, message.into())
        } else {
            let message = format!(
                "the node's identity is within reach in {exposed}; see status.nodeMetadata.exposed"
            );
            (false, reason::EXPOSED, message)
        };
        stamper.condition(kind::NODE_METADATA_BLOCKED, holds, reason, &message)
    }

    fn node_metadata(&self) -> NodeMetadataStatus {
        let count = |blocked| {
            let namespaces = self
                .exposures
                .iter()
                .filter(|ways| ways.is_empty() == blocked);
            namespaces.count().try_into().unwrap_or(i32::MAX)
        };
        let ways = self.exposures.iter().copied().flatten();
        NodeMetadataStatus {
            blocked_namespaces: count(true),
            exposed_namespaces: count(false),
            exposed: ways.take(MAX_EXPOSURES).cloned().collect(),
        }
    }
}

pub fn is_selector_malformed(spec: &PolicySpec) -> bool {
    selector_mistake(spec).is_some()
}

fn selector_mistake(spec: &PolicySpec) -> Option<String> {
    let cause = Selector::try_from(spec.namespaces.selector.clone()?).err()?;
    Some(format!(
        "spec.namespaces.selector selects nothing: {cause}; use In or NotIn with values, or \
         Exists or DoesNotExist without"
    ))
}

fn mistakes(spec: &PolicySpec, profiles: &[Profile]) -> Vec<String> {
    let ignored = |text: &str, cause| format!("{text:?} is ignored: {cause}");
    let roles = spec.grants.iter().flat_map(|grant| &grant.roles);
    let roles = roles.filter_map(|role| Some(ignored(role, role.parse::<RoleRef>().err()?)));
    let scopes = spec.grants.iter().flat_map(|grant| &grant.scopes);
    let patterns = (scopes.chain(&spec.existing_identities))
        .filter_map(|text| Some(ignored(text, pattern_mistake(text, spec, profiles)?)));
    let selector = selector_mistake(spec).into_iter();
    selector.chain(roles).chain(patterns).collect()
}

/// A pattern is fine if it works with one of the policy's profiles, or may with one still to come.
fn pattern_mistake(text: &str, spec: &PolicySpec, profiles: &[Profile]) -> Option<ParseError> {
    const NAMESPACE: &str = "any";
    let unknown_profile = Context {
        subscription: uuid::Uuid::max().to_string().parse().ok()?,
        namespace: NAMESPACE,
        variables: &BTreeMap::new(),
    };
    let mistake = |name: &String| match profiles.iter().find(|profile| profile.name == *name) {
        Some(profile) => ScopePattern::resolve(text, &profile.context(NAMESPACE)).err(),
        None => (ScopePattern::resolve(text, &unknown_profile).err())
            .filter(|cause| !matches!(cause, ParseError::UnknownVariable(_))),
    };
    let mistakes: Option<Vec<_>> = spec.profiles.iter().map(mistake).collect();
    mistakes?.into_iter().next()
}
