//! Keeping pods away from the instance metadata service, which hands out the node's identity.
//!
//! NetworkPolicies only ever allow, and they add up. One that allows everything but the service
//! blocks it in an open namespace, and would open up a namespace that restricts egress itself.

mod egress;

use std::collections::BTreeSet;

use azbind_api::v1alpha1::Exposure;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub use self::egress::{ADDRESS, Egress, Families, NAME, network_policy};
pub use crate::compat::node_metadata::Wish;

/// What to do about azbind's NetworkPolicy in one namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Apply,
    Remove,
}

/// What the WorkloadIdentityPolicies ask of one namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Desired {
    Allow,
    Block,
    /// A selector includes it, but the operator runs there and signs in as its node.
    SpareOperator,
    /// A selector that may mean it is malformed. A typo must not lift a block.
    Unclear,
}

pub fn step(desired: Desired, policies: &[Egress]) -> Option<Step> {
    let ours = policies.iter().find_map(|policy| match *policy {
        Egress::Ours { intact } => Some(intact),
        _ => None,
    });
    let alone = policies.len() == usize::from(ours.is_some());
    match (desired, ours) {
        (Desired::Block, None) if alone => Some(Step::Apply),
        (Desired::Block | Desired::Unclear, Some(intact)) if alone => {
            (!intact).then_some(Step::Apply)
        }
        (_, ours) => ours.map(|_| Step::Remove),
    }
}

/// The ways to the service from a namespace that should have none.
///
/// `host_network` holds what [`host_network_owner`] says of its live hostNetwork pods.
pub fn exposures(
    namespace: &str,
    desired: Desired,
    policies: &[Egress],
    host_network: &BTreeSet<String>,
) -> Vec<Exposure> {
    let on_host = (!host_network.is_empty()).then(|| {
        let owners = some_of(host_network.iter().map(String::as_str));
        let message = format!(
            "NetworkPolicies do not bind the hostNetwork pods of {owners}; turn hostNetwork off, \
             or take roles away from the node's identity"
        );
        ("HostNetwork", message)
    });
    (gap(desired, policies).into_iter().chain(on_host))
        .map(|(reason, message)| Exposure {
            namespace: namespace.into(),
            reason: reason.into(),
            message,
        })
        .collect()
}

/// A pod's controller, so that a DaemonSet is named once and not for every node.
pub fn host_network_owner(pod: &ObjectMeta) -> String {
    let mut owners = pod.owner_references.iter().flatten();
    match owners.find(|owner| owner.controller == Some(true) && owner.kind != "Node") {
        Some(owner) => format!("{} {}", owner.kind, owner.name),
        None => format!("Pod {}", pod.name.as_deref().unwrap_or_default()),
    }
}

fn gap(desired: Desired, policies: &[Egress]) -> Option<(&'static str, String)> {
    let (mut allowing, mut partial, mut covered) = (Vec::new(), Vec::new(), false);
    for policy in policies {
        match policy {
            Egress::Ours { intact } => covered |= intact,
            Egress::Theirs {
                name,
                allows_address: true,
                ..
            } => allowing.push(&**name),
            Egress::Theirs {
                name,
                all_pods: false,
                ..
            } => partial.push(&**name),
            Egress::Theirs { .. } => covered = true,
            Egress::Namesake => {}
        }
    }
    Some(if covered && allowing.is_empty() {
        return None;
    } else if desired == Desired::SpareOperator {
        let message = "azbind runs here and signs in as its node; move it to workload identity, \
                       or list the namespace in spec.namespaces.names to block it regardless";
        ("OperatorNeedsIt", message.into())
    } else if !allowing.is_empty() {
        let names = some_of(allowing);
        let message = format!(
            "NetworkPolicy {names} allows egress to {ADDRESS}; give each such rule an ipBlock \
             that excepts {ADDRESS}/32"
        );
        ("EgressAllowed", message)
    } else if !partial.is_empty() {
        let names = some_of(partial);
        let message = format!(
            "pods that NetworkPolicy {names} does not select may go anywhere; add an egress \
             policy for them, with an empty podSelector"
        );
        ("PodsNotSelected", message)
    } else if policies.contains(&Egress::Namesake) {
        let message = format!("somebody else's NetworkPolicy is named {NAME}; rename it");
        ("NotApplied", message)
    } else {
        let message =
            format!("NetworkPolicy {NAME} is not in place; see the policy's Ready condition");
        ("NotApplied", message)
    })
}

/// A list that stays short, whatever the cluster holds.
pub(crate) fn some_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 5;
    let names: Vec<_> = names.into_iter().collect();
    match names.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTACT: Egress = Egress::Ours { intact: true };
    const EDITED: Egress = Egress::Ours { intact: false };

    fn theirs(all_pods: bool, allows_address: bool) -> Egress {
        Egress::Theirs {
            name: "theirs".into(),
            all_pods,
            allows_address,
        }
    }

    #[test]
    fn it_writes_only_where_nothing_else_restricts_egress() {
        use {Desired::*, Step::*};
        for (desired, policies, expected) in [
            (Block, vec![], Some(Apply)),
            (Block, vec![INTACT], None),
            (Block, vec![EDITED], Some(Apply)),
            (Block, vec![theirs(false, true)], None),
            (Block, vec![Egress::Namesake], None),
            (Block, vec![INTACT, theirs(true, false)], Some(Remove)),
            (Allow, vec![], None),
            (Allow, vec![INTACT], Some(Remove)),
            (SpareOperator, vec![], None),
            (SpareOperator, vec![INTACT], Some(Remove)),
            (Unclear, vec![], None),
            (Unclear, vec![INTACT], None),
            (Unclear, vec![INTACT, theirs(true, false)], Some(Remove)),
        ] {
            assert_eq!(
                step(desired, &policies),
                expected,
                "{desired:?} with {policies:?}"
            );
        }
    }

    #[test]
    fn one_allowance_or_one_unselected_pod_exposes_a_namespace() {
        for (policies, expected) in [
            (vec![INTACT], None),
            (vec![theirs(true, false), theirs(false, false)], None),
            (
                vec![theirs(true, false), theirs(false, true)],
                Some("EgressAllowed"),
            ),
            (vec![theirs(false, false)], Some("PodsNotSelected")),
            (vec![EDITED], Some("NotApplied")),
        ] {
            let reason = gap(Desired::Block, &policies).map(|(reason, _)| reason);
            assert_eq!(reason, expected, "{policies:?}");
        }
    }

    #[test]
    fn long_lists_are_cut() {
        assert_eq!(some_of("a b c d e".split(' ')), "a, b, c, d, e");
        assert_eq!(
            some_of("a b c d e f g".split(' ')),
            "a, b, c, d, e and 2 more"
        );
    }
}
