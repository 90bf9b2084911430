//! A policy's status.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use azbind_api::{
    conditions::{kind, reason},
    v1alpha1::{
        Exposure, NodeMetadata, NodeMetadataStatus, PolicySpec, PolicyStatus,
        WorkloadIdentityPolicy,
    },
};
use jiff::Timestamp;
use kube::core::Selector;

use crate::{
    arm::{Context, ParseError, SubscriptionId, Variables},
    azure_profile::Profile,
    conditions::{Conditions, Stall},
    grants::{Ignored, RuleParser, Rules},
    node_metadata::some_of,
};

const MAX_EXPOSURES: usize = 100;
const MAX_WARNINGS: usize = 5;

/// What the operator knows about one policy.
pub struct PolicyState<'a> {
    /// All of the cluster's.
    pub profiles: &'a [Profile],
    /// Those of its templates that do not exist.
    pub missing_templates: Vec<&'a str>,
    /// For each namespace that the policy blocks, the ways that remain.
    pub exposures: Vec<&'a [Exposure]>,
    /// Why a NetworkPolicy could not be written in one of them.
    pub failure: Option<&'a str>,
}

impl PolicyState<'_> {
    /// The status, and how soon it changes by itself. A mistake is `Stalled` only after `grace`,
    /// since a profile's new variable may be on its way in the same apply.
    pub fn report(
        &self,
        policy: &WorkloadIdentityPolicy,
        now: Timestamp,
        grace: Duration,
    ) -> (PolicyStatus, Option<Duration>) {
        let previous = policy.status.as_ref().map_or(&[][..], |s| &s.conditions);
        let mut conditions = Conditions::new(previous, policy.metadata.generation, now);
        let stalls_in = self.set_ready(&mut conditions, &policy.spec, Stall::After(grace));
        let blocks = policy.spec.node_metadata == NodeMetadata::Block;
        if blocks {
            self.set_blocked(&mut conditions);
        }
        let status = PolicyStatus {
            observed_generation: policy.metadata.generation.unwrap_or_default(),
            conditions: conditions.build(),
            node_metadata: blocks.then(|| self.node_metadata()),
        };
        (status, stalls_in)
    }

    fn set_ready(
        &self,
        conditions: &mut Conditions,
        spec: &PolicySpec,
        stall: Stall,
    ) -> Option<Duration> {
        let (mistakes, warnings): (Vec<_>, Vec<_>) =
            (lint(spec, self.profiles).into_iter()).partition(|found| found.is_ignored);
        let missing = (self.missing_templates.iter())
            .map(|name| format!("WorkloadAccessTemplate {name} does not exist"));
        let warnings = warnings.into_iter().map(|warning| warning.message);
        let warnings: String = (warnings.chain(missing).take(MAX_WARNINGS))
            .map(|warning| format!(". Warning: {warning}"))
            .collect();
        if !mistakes.is_empty() {
            let mistakes: Vec<_> = mistakes.into_iter().map(|found| found.message).collect();
            let mistakes = mistakes.join("; ");
            let message = format!("the policy applies, except that {mistakes}{warnings}");
            return conditions.not_ready(reason::INVALID_SPEC, &message, stall);
        }
        if let Some(failure) = self.failure {
            return conditions.not_ready(reason::KUBERNETES_ERROR, failure, stall);
        }
        conditions.ready(&format!("the policy applies{warnings}"));
        None
    }

    fn set_blocked(&self, conditions: &mut Conditions) {
        let exposed = self.exposures.iter().filter_map(|ways| ways.first());
        let exposed = some_of(exposed.map(|way| way.namespace.as_str()));
        if exposed.is_empty() {
            let message =
                "NetworkPolicies shut out the metadata service in every selected namespace";
            conditions.set_true(kind::NODE_METADATA_BLOCKED, message);
        } else {
            let message = format!(
                "the node's identity is within reach in {exposed}; see status.nodeMetadata.exposed"
            );
            conditions.set_false(kind::NODE_METADATA_BLOCKED, reason::EXPOSED, &message);
        }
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

pub fn has_malformed_selector(spec: &PolicySpec) -> bool {
    selector_mistake(spec).is_some()
}

fn selector_mistake(spec: &PolicySpec) -> Option<String> {
    let cause = Selector::try_from(spec.namespaces.selector.clone()?).err()?;
    Some(format!(
        "spec.namespaces.selector selects nothing: {cause}; use In or NotIn with values, or \
         Exists or DoesNotExist without"
    ))
}

/// A part of a policy that does not do what its author is likely to have meant.
#[doc(hidden)]
#[derive(Debug)]
pub struct Lint {
    /// Such as `spec.grants[0].scopes[1]`.
    pub field: String,
    pub message: String,
    /// The part allows nothing, which keeps the policy from being ready.
    pub is_ignored: bool,
}

/// What the policy's status and `azbind validate` have to say about a spec.
#[doc(hidden)]
pub fn lint(spec: &PolicySpec, profiles: &[Profile]) -> Vec<Lint> {
    let mut lints = Vec::new();
    let mut add = |field, message, is_ignored| {
        lints.push(Lint {
            field,
            message,
            is_ignored,
        });
    };
    if let Some(message) = selector_mistake(spec) {
        add("spec.namespaces.selector".into(), message, true);
    }
    let missing_profile = Context {
        subscription: SubscriptionId(uuid::Uuid::max()),
        namespace: "any",
        variables: &BTreeMap::new(),
    };
    let missing_profile = Variables::new(&missing_profile, &BTreeMap::new()).in_any_namespace();
    let parse = |name: &String| {
        let profile = profiles.iter().find(|profile| profile.name == *name);
        let variables = profile.map_or_else(|| missing_profile.clone(), Profile::in_any_namespace);
        let mut parser = RuleParser::new(variables.context());
        Rules::default().add(spec, &mut parser);
        parser.patterns("existingIdentities", &spec.existing_identities);
        parser.patterns("adoptableIdentities", &spec.adoptable_identities);
        // A profile that does not exist yet may come with the variable.
        if profile.is_none() {
            (parser.ignored).retain(|part| !matches!(part.cause, ParseError::UnknownVariable(_)));
        }
        (parser.ignored, parser.patterns)
    };
    let parsed: Vec<_> = spec.profiles.iter().map(parse).collect();

    // A part is no mistake if it works with one of the profiles.
    for Ignored { field, text, cause } in parsed.iter().take(1).flat_map(|(ignored, _)| ignored) {
        if (parsed.iter()).all(|(ignored, _)| ignored.iter().any(|part| part.field == *field)) {
            add(field.clone(), format!("{text:?} is ignored: {cause}"), true);
        }
    }
    let mut warned = BTreeSet::new();
    for (field, text, pattern) in parsed.iter().flat_map(|(_, patterns)| patterns) {
        if let Some(end) = pattern.open_end().filter(|_| warned.insert(field)) {
            let message = format!(
                "{text:?} ends at a type, not at a name, so it covers every resource under {end}; \
                 add the name, or write {end}/* if that is meant"
            );
            add(field.clone(), message, false);
        }
    }
    lints
}

#[cfg(test)]
mod tests {
    use azbind_api::conditions::Condition;
    use serde_json::{Value, json};

    use super::*;

    fn ready(mut spec: Value) -> Condition {
        spec["namespaces"] = json!({"names": ["team"]});
        let policy = WorkloadIdentityPolicy::new("team", serde_json::from_value(spec).unwrap());
        let findings = PolicyState {
            profiles: &[],
            missing_templates: Vec::new(),
            exposures: Vec::new(),
            failure: None,
        };
        let (status, _) = findings.report(&policy, Timestamp::UNIX_EPOCH, Duration::ZERO);
        status.conditions[0].clone()
    }

    #[test]
    fn a_pattern_that_ends_at_a_type_is_ready_with_a_warning() {
        let network = "resourceGroups/dns/providers/Microsoft.Network";
        for (scope, end) in [
            (format!("{network}/dnszones/"), Some("dnszones")),
            (format!("{network}/dnsZones"), Some("dnsZones")),
            (format!("{network}/dnszones/example.com/A/"), Some("A")),
            (format!("{network}/"), Some("Microsoft.Network")),
            ("resourceGroups/dns/providers".into(), Some("providers")),
            ("/subscriptions/*/providers/A.B/c".into(), Some("c")),
            (format!("{network}/dnszones/*"), None),
            (format!("{network}/*"), None),
            (format!("{network}/dnszones/example.com/"), None),
            (format!("{network}/dnszones/$(ZONE)"), None),
            ("resourceGroups/providers".into(), None),
            ("/subscriptions/*".into(), None),
            (
                "/providers/Microsoft.Management/managementGroups/a".into(),
                None,
            ),
        ] {
            let expected = match end {
                None => "the policy applies".to_owned(),
                Some(end) => format!(
                    "the policy applies. Warning: {scope:?} ends at a type, not at a name, so it \
                     covers every resource under {end}; add the name, or write {end}/* if that is meant"
                ),
            };
            for spec in [
                json!({"grants": [{"roles": ["Reader"], "scopes": [scope]}]}),
                json!({"existingIdentities": [scope]}),
                json!({"adoptableIdentities": [scope]}),
            ] {
                let ready = ready(spec);
                assert_eq!((&*ready.status, &ready.message), ("True", &expected));
            }
        }
    }

    #[test]
    fn a_pattern_that_does_not_parse_is_not_ready() {
        let ready = ready(json!({"existingIdentities": ["resourceGroups/"]}));
        assert_eq!((&*ready.status, &*ready.reason), ("False", "InvalidSpec"));
        assert!(
            ready
                .message
                .contains("is ignored: it is not a whole ARM id")
        );
    }
}
