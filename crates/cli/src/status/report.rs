//! The result of `azbind status`, and its form as text.

use std::collections::BTreeMap;

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_core::restart::PodSummary;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde::Serialize;

use super::chain::{Chain, Link};
use crate::ui::{BOLD, DIM, Health, Line};

#[derive(PartialEq, Serialize)]
pub(super) struct Report {
    bindings: Vec<Chain>,
}

impl Report {
    /// `pods` is `None` for somebody who may not list them.
    pub fn new<'a>(
        bindings: impl IntoIterator<Item = &'a WorkloadIdentityBinding>,
        pods: Option<impl IntoIterator<Item = &'a Pod>>,
    ) -> Self {
        let pods = pods.map(|pods| {
            let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
            for pod in pods {
                by_namespace
                    .entry(pod.namespace())
                    .or_default()
                    .extend(PodSummary::of(pod));
            }
            by_namespace
        });
        let chain = |binding: &WorkloadIdentityBinding| {
            let beside = |pods: &'_ BTreeMap<_, Vec<_>>| {
                pods.get(&binding.metadata.namespace)
                    .cloned()
                    .unwrap_or_default()
            };
            Chain::of(binding, pods.as_ref().map(beside).as_deref())
        };
        let mut bindings: Vec<_> = bindings.into_iter().map(chain).collect();
        bindings.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        Self { bindings }
    }
}

pub(super) fn lines(report: &Report) -> Vec<Line> {
    if report.bindings.is_empty() {
        return vec![Line::new().plain("There is no binding here. -A looks in every namespace.")];
    }
    let trees: Vec<_> = report.bindings.iter().map(tree).collect();
    trees.join(&Line::new())
}

fn tree(chain: &Chain) -> Vec<Line> {
    let title = (chain.health.mark())
        .styled(BOLD, format_args!("{}/{}  ", chain.namespace, chain.name))
        .styled(chain.health.style(), &chain.reason);
    let mut lines = vec![match chain.health {
        Health::Ok => title,
        _ => title.plain(format_args!(": {}", chain.message)),
    }];
    let mut branches = vec![
        ("identity", &chain.identities),
        ("credentials", &chain.credentials),
        ("roles", &chain.roles),
        ("other grants", &chain.grants),
        ("unmanaged", &chain.unmanaged),
        ("accounts", &chain.accounts),
        ("config map", &chain.config_maps),
        ("published to", &chain.publish_to),
        ("workloads", &chain.workloads),
    ];
    branches.retain(|(_, links)| !links.is_empty());
    for (index, (title, links)) in branches.iter().enumerate() {
        let (fork, trunk) = connectors(index, branches.len());
        lines.push(Line::new().styled(DIM, fork).plain(title));
        for (
            index,
            Link {
                name,
                health,
                detail,
                template,
            },
        ) in links.iter().enumerate()
        {
            let (fork, _) = connectors(index, links.len());
            let line = Line::new()
                .styled(DIM, format_args!("{trunk}{fork}"))
                .then(&health.mark())
                .plain(name);
            let line = match template {
                Some(template) => line.styled(DIM, format_args!("  from template {template}")),
                None => line,
            };
            let style = if *health == Health::Ok {
                DIM
            } else {
                health.style()
            };
            lines.push(if detail.is_empty() {
                line
            } else {
                line.styled(style, format_args!("  {detail}"))
            });
        }
    }
    lines
}

/// What leads to an entry, and what runs past the entries below it.
fn connectors(index: usize, of: usize) -> (&'static str, &'static str) {
    if index + 1 == of {
        ("└─ ", "   ")
    } else {
        ("├─ ", "│  ")
    }
}
