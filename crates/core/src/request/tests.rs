use serde_json::Value;
use uuid::Uuid;

use super::*;
use crate::{
    arm::{ClientId, PrincipalId, TenantId},
    azure::Identity,
    azure_profile::Profile,
    cluster::Field,
    fixtures::{SUBSCRIPTION, binding, profile, shared_identity},
};

const OTHER_SUBSCRIPTION: &str = "22222222-2222-4222-8222-222222222222";

fn shop_profile() -> Profile {
    profile("variables: {GROUP: dns}, tags: {Team: platform}")
}

fn desired(spec: &str) -> Result<Desired, SpecError> {
    let labels = [("example.com/team", "web"), ("empty", ""), ("odd", "a/b")];
    let labels = labels.map(|(key, value)| (key.into(), value.into()));
    let references = References::of_namespace("shop", labels.into());
    Desired::new(&binding(spec), &shop_profile(), &references)
}

fn outputs_of(spec: &str) -> Result<Vec<Output>, SpecError> {
    let desired = desired(spec)?;
    let identity = Identity {
        id: desired.identity.clone(),
        client_id: ClientId(Uuid::from_u128(1)),
        principal_id: PrincipalId(Uuid::from_u128(2)),
        tenant_id: TenantId(Uuid::from_u128(3)),
        tags: Default::default(),
    };
    outputs(&binding(spec), &shop_profile(), &desired, &identity)
}

#[test]
fn the_spec_names_the_identity() {
    let existing = format!(
        "identity: {{existing: {{id: {}}}}}",
        shared_identity("$(NAMESPACE)")
    );
    for (name, spec, group, stem, ownership) in [
        (
            "by default it is derived",
            "",
            "identities",
            "prod-shop-app-",
            Ownership::Created,
        ),
        (
            "a name is only the stem",
            "identity: {name: web}",
            "identities",
            "web-",
            Ownership::Created,
        ),
        (
            "an existing id may use variables",
            &existing,
            "shared",
            "shop",
            Ownership::Borrowed,
        ),
    ] {
        let desired = desired(spec).unwrap();
        let id = &desired.identity;
        let without_hash = id.name().trim_end_matches(|c: char| c.is_ascii_hexdigit());
        let found = (id.group_name(), without_hash, desired.ownership);
        assert_eq!(found, (group, stem, ownership), "{name}");
    }
}

#[test]
fn a_mistake_names_its_field() {
    for (spec, expected) in [
        (
            "identity: {existing: {id: resourceGroups/shared}}",
            "spec.identity.existing.id is \"resourceGroups/shared\", but it does not end in",
        ),
        (
            "identity: {tags: {AZBIND-binding: other}}",
            "spec.identity.tags has \"AZBIND-binding\", but the prefix azbind- is reserved",
        ),
        (
            "serviceAccounts: [{name: ci, namespace: tools}]",
            "spec.serviceAccounts[0] is in another namespace",
        ),
        (
            "serviceAccounts: [{name: a}, {name: a, namespace: shop}]",
            "spec.serviceAccounts[1] is listed twice",
        ),
    ] {
        let error = desired(spec).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn a_mistake_in_one_role_does_not_hide_the_others() {
    let desired = desired(
        "roleAssignments: [
            {role: '*', scope: resourceGroups/dns},
            {role: Reader, scope: resourceGroups/$(GROUP)},
            {role: Reader, scope: resourceGroups/$(TYPO)}]",
    );
    let parsed = Vec::from_iter(desired.unwrap().grants.into_iter().map(|grant| {
        (grant.parsed)
            .map(|entry| entry.label().target)
            .map_err(|error| error.field)
    }));
    let expected = [
        Err("spec.roleAssignments[0].role".into()),
        Ok(format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/dns")),
        Err("spec.roleAssignments[2].scope".into()),
    ];
    assert_eq!(parsed, expected);
}

#[test]
fn the_profiles_tags_win_whatever_their_case() {
    let tags = desired("identity: {tags: {team: shop, tier: web}}")
        .unwrap()
        .tags;
    let tags = Vec::from_iter(tags.iter().map(|(key, value)| format!("{key}={value}")));
    assert_eq!(tags, ["Team=platform", "tier=web"]);
}

#[test]
fn an_account_gets_the_annotations_that_it_asks_for() {
    for (name, account, expected) in [
        ("both ids by default", "", &["client-id", "tenant-id"][..]),
        (
            "the tenant can be left out",
            "omitTenantId: true",
            &["client-id"],
        ),
        (
            "a lifetime can be added",
            "tokenExpirationSeconds: 7200",
            &["client-id", "service-account-token-expiration", "tenant-id"],
        ),
        ("FederateOnly gets none", "mode: FederateOnly", &[]),
    ] {
        let outputs = outputs_of(&format!("serviceAccounts: [{{name: app, {account}}}]")).unwrap();
        let fields = outputs.iter().flat_map(|output| output.fields.keys());
        let keys = fields.map(|field| field.key().trim_start_matches("azure.workload.identity/"));
        assert_eq!(Vec::from_iter(keys), expected, "{name}");
    }
}

#[test]
fn azure_json_takes_its_group_from_the_dns_zones() {
    let group = |name| format!("resourceGroups/{name}");
    let zone = |name| format!("{}/providers/Microsoft.Network/dnszones/a.com", group(name));
    let elsewhere = format!("/subscriptions/{OTHER_SUBSCRIPTION}/{}", zone("dns"));
    let here = |group| Ok((SUBSCRIPTION, group));
    for (name, scopes, settings, expected) in [
        (
            "a zone counts before other scopes",
            vec![group("data"), zone("dns")],
            "",
            here("dns"),
        ),
        (
            "a role on the whole group will do",
            vec![group("dns")],
            "",
            here("dns"),
        ),
        (
            "the subscription is the zone's",
            vec![elsewhere.clone()],
            "",
            Ok((OTHER_SUBSCRIPTION, "dns")),
        ),
        (
            "the spec can choose",
            vec![zone("a"), zone("b")],
            "resourceGroup: b",
            here("b"),
        ),
        (
            "it must among two groups",
            vec![zone("a"), zone("b")],
            "",
            Err("resourceGroup"),
        ),
        ("and without any", vec![], "", Err("resourceGroup")),
        (
            "and among two subscriptions",
            vec![zone("dns"), elsewhere],
            "resourceGroup: dns",
            Err("subscriptionId"),
        ),
    ] {
        let roles = scopes
            .iter()
            .map(|scope| format!("{{role: Reader, scope: {scope}}}"));
        let spec = format!(
            "roleAssignments: [{}],
             configMap: {{name: a, azureJson: {{enabled: true, {settings}}}}}",
            Vec::from_iter(roles).join(", ")
        );
        let document = outputs_of(&spec).map(|outputs| {
            let text = &outputs[1].fields[&Field::Data("azure.json".into())];
            serde_json::from_str::<Value>(text).unwrap()
        });
        let found = match &document {
            Ok(json) => Ok((
                json["subscriptionId"].as_str().unwrap(),
                json["resourceGroup"].as_str().unwrap(),
            )),
            Err(error) => Err(error.field.trim_start_matches("spec.configMap.azureJson.")),
        };
        assert_eq!(found, expected, "{name}");
    }
}

#[test]
fn a_label_stands_wherever_the_namespace_does() {
    let scope = |text: &str| {
        let desired = desired(&format!(
            "roleAssignments: [{{role: Reader, scope: '{text}'}}]"
        ));
        let entry = desired.unwrap().grants.remove(0);
        entry
            .parsed
            .map(|_| entry.label.target)
            .map_err(|e| e.problem)
    };
    let found = scope("resourceGroups/$(LABEL:example.com/team)-$(NAMESPACE)").unwrap();
    assert!(found.ends_with("/resourceGroups/web-shop"), "{found}");
    for key in ["absent", "empty", "odd", "*"] {
        let problem = scope(&format!("resourceGroups/a$(LABEL:{key})")).unwrap_err();
        assert!(
            problem.contains(&format!("has no label {key};")),
            "{problem}"
        );
    }
}

#[test]
fn a_tag_takes_the_namespace_and_its_labels_and_no_other_variable() {
    let tags =
        "a: '$(NAMESPACE)/$(LABEL:example.com/team)', b: '$(GROUP) $(', c: 'x$(LABEL:absent)'";
    let tags = desired(&format!("identity: {{tags: {{{tags}}}}}"))
        .unwrap()
        .tags;
    let expected = [
        ("Team", "platform"),
        ("a", "shop/web"),
        ("b", "$(GROUP) $("),
    ];
    assert_eq!(tags, expected.map(|(k, v)| (k.into(), v.into())).into());
}

#[test]
fn the_profiles_convention_names_an_identity_unless_the_binding_does() {
    let profile = profile("identityName: 'id-$(NAMESPACE)-$(NAME)_$(CLUSTER)'");
    let owner = profile.owner("shop", "web.app");
    for (own, stem) in [(None, "id-shop-web-app_prod"), (Some("blue"), "blue")] {
        assert_eq!(
            profile.identity_name(&owner, own),
            owner.identity_name(Some(stem))
        );
    }
    assert_eq!(
        shop_profile().identity_name(&owner, None),
        owner.identity_name(None)
    );
}

#[test]
fn further_keys_of_the_config_map_take_the_identitys_names() {
    let data = "{PGUSER: $(IDENTITY_NAME), RUN: '$$(date) $$(CLIENT_ID) $5 $(SUBSCRIPTION_ID)'}";
    let spec = format!("identity: {{name: blue}}, configMap: {{name: c, data: {data}}}");
    let fields = outputs_of(&spec).unwrap().pop().unwrap().fields;
    let value = |key: &str| &fields[&Field::Data(key.into())];
    assert_eq!(value("PGUSER"), desired(&spec).unwrap().identity.name());
    assert_eq!(
        *value("RUN"),
        format!("$(date) $(CLIENT_ID) $5 {SUBSCRIPTION}")
    );

    for (data, problem) in [
        (
            "{A: $(CLIENTID)}",
            "spec.configMap.data.A uses $(CLIENTID), which is none of CLIENT_ID",
        ),
        (
            "{AZURE_CLIENT_ID: x}",
            "AZURE_CLIENT_ID is a key that azbind writes itself",
        ),
    ] {
        let error = desired(&format!("configMap: {{name: c, data: {data}}}")).unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
    }
}
