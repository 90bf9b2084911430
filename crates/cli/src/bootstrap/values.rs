//! The chart's values that go with what bootstrap made.

use azbind_api::v1alpha1::Cloud as CloudName;
use azbind_core::{
    azure::{Identity, Tags},
    azure_profile::{Endpoints, GraphEndpoint},
};
use serde_json::{Value, json};

use super::args::Args;

/// `identity` is `None` in a dry run that would create it.
pub(super) fn for_chart(
    args: &Args,
    endpoints: &Endpoints,
    graph: Option<&GraphEndpoint>,
    identity: Option<&Identity>,
) -> Value {
    let mut profile = json!({
        "clusterName": args.cluster_name,
        "subscriptionId": args.subscription.to_string(),
        "resourceGroup": args.resource_group,
    });
    if args.cloud != CloudName::default() {
        profile["cloud"] = json!(args.cloud);
    }
    if *endpoints != Endpoints::of_cloud(args.cloud) {
        profile["endpoints"] = json!({
            "authorityHost": endpoints.authority_host,
            "resourceManager": endpoints.resource_manager,
        });
    }
    if let Some(graph) = graph {
        profile["graph"] = json!({"enabled": true});
        if *graph != GraphEndpoint::of_cloud(args.cloud, None) {
            profile["endpoints"]["graph"] = json!(graph.url);
        }
    }
    // A policy that demands tags on the operator's identity demands them on the others too.
    if !args.tags.is_empty() {
        profile["tags"] = json!(Tags::from_iter(args.tags.iter().cloned()));
    }
    let credential = match identity {
        Some(identity) => json!({
            "clientId": identity.client_id.to_string(),
            "tenantId": identity.tenant_id.to_string(),
        }),
        None => json!({"clientId": "(known once created)"}),
    };
    json!({"profile": profile, "credential": credential})
}
