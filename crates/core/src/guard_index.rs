//! Which bindings the guard finds in their namespace's `GuardIndex`.
//!
//! An admission policy cannot choose its parameter by the pod's account, so it reads every binding
//! of the namespace. Those at rest are therefore copied into one object, and labelled so that the
//! policy skips them. A binding is in the index from before it has the label until after it has
//! lost it, so one of the two ways always sees it.

use std::collections::BTreeMap;

use azbind_api::v1alpha1::{GuardEntry, GuardIndexSpec, OutputState, WorkloadIdentityBinding};

use crate::{cluster::ObjectKind, request::wanted_outputs};

/// With no more bindings than this, reading them all costs too little to matter.
const FEW: usize = 5;
/// Keeps the index well below etcd's limit. The guard reads any further bindings one by one.
const MAX_BYTES: usize = 512 << 10;

#[derive(Debug, Default)]
pub struct IndexPlan<'a> {
    pub index: GuardIndexSpec,
    /// Once the index is stored, the bindings whose label is to be set (true) or removed.
    pub relabel: Vec<(&'a WorkloadIdentityBinding, bool)>,
}

/// `bindings` are those of one namespace, each with whether it has the label.
pub fn plan<'a>(
    bindings: &[(&'a WorkloadIdentityBinding, bool)],
    is_enabled: bool,
) -> IndexPlan<'a> {
    let (mut plan, mut bytes) = (IndexPlan::default(), 0);
    for &(binding, is_labelled) in bindings {
        let entries = entries(binding);
        bytes += serde_json::to_vec(&entries).map_or(0, |json| json.len());
        let is_wanted =
            is_enabled && bindings.len() > FEW && is_at_rest(binding) && bytes <= MAX_BYTES;
        if is_wanted != is_labelled {
            plan.relabel.push((binding, is_wanted));
        }
        for (account, entry) in entries.into_iter().filter(|_| is_wanted || is_labelled) {
            plan.index.accounts.entry(account).or_default().push(entry);
        }
    }
    plan
}

/// A binding stops being at rest well before it replaces its client id, so the copy never lags.
pub fn is_at_rest(binding: &WorkloadIdentityBinding) -> bool {
    let is_ready = binding.is_observed() && binding.holds(azbind_api::conditions::kind::READY);
    is_ready && !binding.is_deleting()
}

/// By account. A binding that is being deleted will publish nothing more, and guards none.
pub fn entries(binding: &WorkloadIdentityBinding) -> BTreeMap<String, GuardEntry> {
    let status = binding.status.as_ref();
    let accounts = wanted_outputs(binding).into_iter();
    let accounts =
        accounts.filter(|key| key.kind == ObjectKind::ServiceAccount && !binding.is_deleting());
    let entry = |account: &str| GuardEntry {
        binding: binding.name().into(),
        published: (status.iter().flat_map(|status| &status.service_accounts))
            .any(|output| output.name == account && output.state == OutputState::Published),
        previous_client_ids: status
            .map(|s| s.previous_client_ids.clone())
            .unwrap_or_default(),
    };
    accounts
        .map(|key| (key.name.clone(), entry(&key.name)))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures;

    fn binding(number: usize, is_ready: bool) -> WorkloadIdentityBinding {
        let mut binding = fixtures::binding("");
        binding.metadata.name = Some(format!("app-{number}"));
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" },
            "reason": "", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        binding.status =
            serde_json::from_value(json!({"observedGeneration": 1, "conditions": [ready]})).ok();
        binding
    }

    #[test]
    fn a_binding_is_in_the_index_whenever_it_has_the_label_or_is_to_get_it() {
        for (count, is_enabled, is_ready, is_labelled, is_listed, relabel) in [
            (6, true, true, false, true, Some(true)),
            (6, true, true, true, true, None),
            (6, true, false, true, true, Some(false)),
            (6, true, false, false, false, None),
            (5, true, true, false, false, None),
            (5, true, true, true, true, Some(false)),
            (6, false, true, true, true, Some(false)),
        ] {
            let first = binding(0, is_ready);
            let others = Vec::from_iter((1..count).map(|number| binding(number, false)));
            let all = [(&first, is_labelled)]
                .into_iter()
                .chain(others.iter().map(|b| (b, false)));
            let plan = plan(&Vec::from_iter(all), is_enabled);
            assert_eq!(plan.index.accounts.contains_key("app-0"), is_listed);
            assert_eq!(plan.relabel.first().map(|(_, label)| *label), relabel);
        }
    }
}
