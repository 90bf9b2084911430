//! azbind's NetworkPolicy, and what anybody's means for the metadata service.

use std::net::{IpAddr, Ipv4Addr};

use azbind_api::keys;
use ipnet::IpNet;
use k8s_openapi::{
    api::networking::v1::{
        IPBlock, NetworkPolicy, NetworkPolicyEgressRule, NetworkPolicyPeer, NetworkPolicyPort,
        NetworkPolicySpec,
    },
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, ObjectMeta},
        util::intstr::IntOrString,
    },
};
use kube::ResourceExt;

/// Of azbind's NetworkPolicy.
pub const NAME: &str = "azbind-node-metadata";
pub const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(169, 254, 169, 254));
/// The service speaks plain HTTP only.
const PORT: i32 = 80;

/// The address families that azbind's NetworkPolicy leaves open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Families {
    Both,
    /// Azure NPM does not enforce a policy that has an IPv6 range.
    Ipv4,
}

/// A NetworkPolicy that bears on blocking. The operator keeps one for each, so it is small.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Egress {
    Ours {
        intact: bool,
    },
    Theirs {
        name: Box<str>,
        all_pods: bool,
        allows_address: bool,
    },
    /// Somebody else's ingress policy, under azbind's name.
    Namesake,
}

impl Egress {
    /// `None` for a policy that concerns only ingress.
    pub fn of(policy: &NetworkPolicy, families: Families) -> Option<Self> {
        let (name, spec) = (policy.name_any(), policy.spec.as_ref()?);
        let all_pods = spec.pod_selector.as_ref().is_none_or(|selector| {
            (selector.match_labels.iter().flatten().next()).is_none()
                && (selector.match_expressions.iter().flatten().next()).is_none()
        });
        if name == NAME && policy.annotations().contains_key(keys::CREATED) {
            let wanted = blocking_spec(families);
            let same = spec.egress == wanted.egress && spec.policy_types == wanted.policy_types;
            return Some(Self::Ours {
                intact: all_pods && same,
            });
        }
        // The API server fills in policyTypes, and ignores the rules of a type that is not listed.
        if !spec.policy_types.iter().flatten().any(|t| t == "Egress") {
            return (name == NAME).then_some(Self::Namesake);
        }
        Some(Self::Theirs {
            name: name.into(),
            all_pods,
            allows_address: spec.egress.iter().flatten().any(allows_address),
        })
    }
}

pub fn network_policy(families: Families) -> NetworkPolicy {
    NetworkPolicy {
        metadata: ObjectMeta {
            name: Some(NAME.into()),
            annotations: Some([(keys::CREATED.into(), "true".into())].into()),
            ..ObjectMeta::default()
        },
        spec: Some(blocking_spec(families)),
    }
}

fn blocking_spec(families: Families) -> NetworkPolicySpec {
    let range = |cidr: &str, except| NetworkPolicyPeer {
        ip_block: Some(IPBlock {
            cidr: cidr.into(),
            except,
        }),
        ..NetworkPolicyPeer::default()
    };
    // Some engines never match a pod by its address.
    let pods = NetworkPolicyPeer {
        namespace_selector: Some(LabelSelector::default()),
        ..NetworkPolicyPeer::default()
    };
    let mut to = vec![
        pods,
        range("0.0.0.0/0", Some(vec![format!("{ADDRESS}/32")])),
    ];
    if families == Families::Both {
        to.push(range("::/0", None));
    }
    NetworkPolicySpec {
        pod_selector: Some(LabelSelector::default()),
        policy_types: Some(vec!["Egress".into()]),
        egress: Some(vec![NetworkPolicyEgressRule {
            to: Some(to),
            ports: None,
        }]),
        ingress: None,
    }
}

/// An empty list of peers or of ports means all of them.
fn allows_address(rule: &NetworkPolicyEgressRule) -> bool {
    let peers = rule.to.as_deref().unwrap_or_default();
    let ports = rule.ports.as_deref().unwrap_or_default();
    let mut ranges = peers.iter().filter_map(|peer| peer.ip_block.as_ref());
    (peers.is_empty() || ranges.any(holds_address))
        && (ports.is_empty() || ports.iter().any(holds_port))
}

/// A range that does not parse counts as open.
fn holds_address(block: &IPBlock) -> bool {
    let holds = |cidr: &String| cidr.parse().map(|net: IpNet| net.contains(&ADDRESS));
    let mut exceptions = block.except.iter().flatten();
    holds(&block.cidr).unwrap_or(true) && !exceptions.any(|cidr| holds(cidr) == Ok(true))
}

fn holds_port(port: &NetworkPolicyPort) -> bool {
    port.protocol
        .as_deref()
        .is_none_or(|protocol| protocol == "TCP")
        && match port.port {
            None => true,
            Some(IntOrString::Int(first)) => {
                (first..=port.end_port.unwrap_or(first)).contains(&PORT)
            }
            // Only pods have named ports.
            Some(IntOrString::String(_)) => false,
        }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_rule_must_allow_both_the_address_and_the_port() {
        let to =
            |cidr, except: &[&str]| json!({"to": [{"ipBlock": {"cidr": cidr, "except": except}}]});
        for (rule, expected) in [
            (json!({}), true),
            (json!({"to": [], "ports": []}), true),
            (to("0.0.0.0/0", &["10.0.0.0/8"]), true),
            (to("169.254.169.254/32", &[]), true),
            (to("0.0.0.0/0", &["169.254.0.0/16"]), false),
            (to("10.0.0.0/8", &[]), false),
            (to("::/0", &[]), false),
            (json!({"to": [{"namespaceSelector": {}}]}), false),
            (json!({"ports": [{"port": 80}]}), true),
            (json!({"ports": [{"protocol": "TCP"}]}), true),
            (json!({"ports": [{"port": 1, "endPort": 80}]}), true),
            (json!({"ports": [{"port": 443}, {"port": "http"}]}), false),
            (json!({"ports": [{"protocol": "UDP"}]}), false),
        ] {
            assert_eq!(
                allows_address(&from_value(rule.clone()).unwrap()),
                expected,
                "{rule}"
            );
        }
    }

    #[test]
    fn without_the_mark_its_own_policy_is_somebody_elses_that_blocks() {
        for families in [Families::Both, Families::Ipv4] {
            let mut policy = network_policy(families);
            assert_eq!(
                Egress::of(&policy, families),
                Some(Egress::Ours { intact: true })
            );
            policy.metadata.annotations = None;
            let theirs = Egress::Theirs {
                name: NAME.into(),
                all_pods: true,
                allows_address: false,
            };
            assert_eq!(Egress::of(&policy, families), Some(theirs));
        }
    }
}
