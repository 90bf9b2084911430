use azbind_api::v1alpha1::{WorkloadAccessTemplate, WorkloadIdentityPolicy};
use azbind_core::{azure_profile::Profile, request::References};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{report::Report, text};
use crate::ui;

fn yaml<T: DeserializeOwned>(text: &str) -> T {
    serde_saphyr::from_str(text).unwrap()
}

#[test]
fn it_lists_rules_and_templates_with_an_example_of_each_that_works() {
    let policy = "{namespaces: {names: [shop]}, templates: [dns, gone, unlabelled],
        grants: [{roles: [Reader, AcrPull], scopes: ['resourceGroups/$(LABEL:team)-*']}],
        existingIdentities: [resourceGroups/shared], maxBindingsPerNamespace: 5}";
    let dns = "{description: Read a zone's group,
        parameters: [{name: zone, allowed: ['*.$(LABEL:team).com'], description: The zone},
                     {name: stage, allowed: [test, prod], default: test}],
        roleAssignments: [{role: Reader, scope: resourceGroups/$(zone)-$(stage)}]}";
    let unlabelled = "{groups: [{id: '$(LABEL:group)'}]}";
    let templates = [("dns", dns), ("unlabelled", unlabelled)].map(|(name, spec)| {
        (
            name.into(),
            WorkloadAccessTemplate::new(name, yaml(spec)).into(),
        )
    });
    let references = References {
        templates: templates.into(),
        ..References::of_namespace("shop", yaml("{team: web}"))
    };
    let profile = serde_json::from_value(json!({
        "metadata": {"name": "default"},
        "spec": {"clusterName": "prod", "subscriptionId": uuid::Uuid::nil().to_string(), "resourceGroup": "ids"},
    }));
    let profile = Profile::new(&profile.unwrap(), Some("")).unwrap();
    let policies = [WorkloadIdentityPolicy::new("teams", yaml(policy))];
    let shown = |namespace| {
        let report = Report::new(
            namespace,
            &policies,
            [profile.clone()].into_iter(),
            &references,
        );
        ui::unstyled(&text::lines(&report))
    };
    insta::assert_snapshot!(shown("shop"));
    assert!(shown("blog").starts_with("No WorkloadIdentityPolicy lets namespace blog"));
}
