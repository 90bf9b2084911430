//! Checks at start, so that a broken installation fails at once and says what to do.

use anyhow::{Context as _, bail};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::{
    api::authorization::v1::{
        ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{
        CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
    },
};
use kube::{Api, Client, ResourceExt, api::PostParams};

use crate::leader::LEASE_NAME;

const REVIEWS_AT_ONCE: usize = 4;
const UNREACHABLE: &str = "cannot ask the API server; check its address, the network and the token";

/// Verbs on resources of one API group. The chart gives the reason for each.
type Rule = (&'static str, &'static str, &'static str);

#[rustfmt::skip]
const CLUSTER_RULES: &[Rule] = &[
    ("get list watch", "azbind.dev", "workloadidentitybindings azureprofiles workloadidentitypolicies"),
    ("get list watch", "azbind.dev", "workloadidentityquarantines workloadaccesstemplates"),
    ("patch", "azbind.dev", "workloadidentitybindings azureprofiles"),
    ("patch", "azbind.dev", "workloadidentitybindings/status azureprofiles/status"),
    ("patch", "azbind.dev", "workloadidentitypolicies/status workloadidentityquarantines/status"),
    ("patch", "azbind.dev", "workloadaccesstemplates/status"),
    ("list watch create patch delete", "azbind.dev", "guardindexes"),
    ("list watch", "", "namespaces"),
    ("list watch", "networking.k8s.io", "networkpolicies"),
    ("get list watch create patch delete", "", "serviceaccounts configmaps"),
    ("get list watch create", "", "pods"),
    ("create", "", "pods/eviction"),
    ("get patch", "apps", "deployments"),
    ("get list watch patch", "apps", "replicasets statefulsets daemonsets"),
    ("list watch patch", "batch", "jobs"),
    ("create patch", "events.k8s.io", "events"),
];
const DEFINITIONS: Rule = ("get", "apiextensions.k8s.io", "customresourcedefinitions");
const LEASE: Rule = ("get list watch update", "coordination.k8s.io", "leases");
const NEW_LEASE: Rule = ("create", "coordination.k8s.io", "leases");

/// Leaves out what only some clusters need, such as Secrets and Argo Rollouts: an administrator
/// may withhold those, and whoever needs one is told in its status.
pub(crate) async fn check(client: &Client, lease_namespace: Option<&str>) -> anyhow::Result<()> {
    let definitions = azbind_api::all_definitions();
    let mut needs: Vec<_> = CLUSTER_RULES
        .iter()
        .flat_map(|&rule| expand(rule, None, None))
        .collect();
    for definition in &definitions {
        needs.extend(expand(
            DEFINITIONS,
            None,
            definition.metadata.name.as_deref(),
        ));
    }
    if lease_namespace.is_some() {
        needs.extend(expand(LEASE, lease_namespace, Some(LEASE_NAME)));
        needs.extend(expand(NEW_LEASE, lease_namespace, None));
    }
    check_access(client, needs).await?;
    for definition in &definitions {
        check_definition(client, definition).await?;
    }
    Ok(())
}

fn expand(rule: Rule, namespace: Option<&str>, name: Option<&str>) -> Vec<ResourceAttributes> {
    let (verbs, group, resources) = rule;
    let need = |verb: &str, resource: &str| {
        let mut path = resource.split('/').map(String::from);
        ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(group.into()),
            resource: path.next(),
            subresource: path.next(),
            namespace: namespace.map(String::from),
            name: name.map(String::from),
            ..ResourceAttributes::default()
        }
    };
    resources
        .split(' ')
        .flat_map(|resource| verbs.split(' ').map(move |verb| need(verb, resource)))
        .collect()
}

async fn check_access(client: &Client, needs: Vec<ResourceAttributes>) -> anyhow::Result<()> {
    let denied: Vec<_> = stream::iter(needs)
        .map(|need| denial(client, need))
        .buffered(REVIEWS_AT_ONCE)
        .try_filter_map(async |denial| Ok(denial))
        .try_collect()
        .await
        .context(UNREACHABLE)?;
    if !denied.is_empty() {
        bail!(
            "the operator's account may not {}: apply the RBAC of the azbind chart, version {}",
            denied.join(", "),
            env!("CARGO_PKG_VERSION"),
        );
    }
    Ok(())
}

/// The need in words, unless it is met.
async fn denial(client: &Client, need: ResourceAttributes) -> kube::Result<Option<String>> {
    let parts = [
        ("", &need.verb),
        (" ", &need.resource),
        ("/", &need.subresource),
        (" named ", &need.name),
        (" in ", &need.namespace),
    ];
    let words = parts
        .iter()
        .filter_map(|(joint, part)| Some(format!("{joint}{}", part.as_ref()?)))
        .collect();
    let review = SelfSubjectAccessReview {
        spec: SelfSubjectAccessReviewSpec {
            resource_attributes: Some(need),
            non_resource_attributes: None,
        },
        ..SelfSubjectAccessReview::default()
    };
    let reviews = Api::all(client.clone());
    let answer = reviews.create(&PostParams::default(), &review).await?;
    let allowed = answer.status.is_some_and(|status| status.allowed);
    Ok((!allowed).then_some(words))
}

/// The API server silently drops fields that a definition lacks, so an old one would lose the
/// records that clean-up depends on. A newer one is fine, which allows a rollback.
async fn check_definition(client: &Client, ours: &CustomResourceDefinition) -> anyhow::Result<()> {
    let name = ours.name_any();
    let chart = concat!("the azbind-crds chart, version ", env!("CARGO_PKG_VERSION"));
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    let Some(installed) = definitions.get_opt(&name).await.context(UNREACHABLE)? else {
        bail!("the CRD {name} is not installed: install {chart}");
    };
    for version in ours.spec.versions.iter().map(|version| &version.name) {
        let lacking = match (schema(ours, version), schema(&installed, version)) {
            (Some(ours), Some(installed)) => missing_field(ours, installed),
            _ => Some(version.clone()),
        };
        if let Some(lacking) = lacking {
            bail!("the CRD {name} is out of date, as it lacks {lacking}: upgrade to {chart}");
        }
    }
    Ok(())
}

fn schema<'a>(crd: &'a CustomResourceDefinition, version: &str) -> Option<&'a JSONSchemaProps> {
    let mut served = crd.spec.versions.iter().filter(|v| v.served);
    let validation = served.find(|v| v.name == version)?.schema.as_ref()?;
    validation.open_api_v3_schema.as_ref()
}

fn missing_field(ours: &JSONSchemaProps, installed: &JSONSchemaProps) -> Option<String> {
    use JSONSchemaPropsOrArray::Schema;
    if let (Some(Schema(ours)), Some(Schema(installed))) = (&ours.items, &installed.items) {
        return missing_field(ours, installed).map(|field| format!("[]{field}"));
    }
    ours.properties.iter().flatten().find_map(|(name, ours)| {
        let below = match installed.properties.as_ref().and_then(|p| p.get(name)) {
            Some(installed) => missing_field(ours, installed)?,
            None => String::new(),
        };
        Some(format!(".{name}{below}"))
    })
}
