//! Schema fragments and CEL rules that several fields share.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON,
};
use schemars::Schema;
use serde_json::{Value, json};

pub(crate) fn is_false(value: &bool) -> bool {
    !value
}

pub(crate) fn unobserved() -> i64 {
    -1
}

/// Gives a new object a status, or Helm and Flux would take it for healthy.
pub(crate) fn start_unobserved(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let statuses = crd.spec.versions.iter_mut().filter_map(|version| {
        let root = version.schema.as_mut()?.open_api_v3_schema.as_mut()?;
        root.properties.as_mut()?.get_mut("status")
    });
    for status in statuses {
        status.default = Some(JSON(json!({"observedGeneration": unobserved()})));
        status.nullable = None;
    }
    crd
}

fn rule(schema: &mut Schema, rule: &str, message: &str) {
    let rules = schema.ensure_object().entry("x-kubernetes-validations");
    if let Value::Array(rules) = rules.or_insert_with(|| json!([])) {
        rules.push(json!({"rule": rule, "message": message}));
    }
}

fn text(schema: &mut Schema, max_length: usize, pattern: &str, message: &str) {
    schema.insert("maxLength".into(), max_length.into());
    rule(schema, &format!("self.matches(r'{pattern}')"), message);
}

/// Applies a fragment to every item of a list.
pub(crate) fn each(fragment: fn(&mut Schema)) -> impl FnMut(&mut Schema) {
    move |list| {
        if let Some(Ok(items)) = list.get_mut("items").map(<&mut Schema>::try_from) {
            fragment(items);
        }
    }
}

/// Lets each reconciler apply its own conditions without undoing the other's.
pub(crate) fn conditions(schema: &mut Schema) {
    schema.insert("x-kubernetes-list-type".into(), "map".into());
    schema.insert("x-kubernetes-list-map-keys".into(), json!(["type"]));
    schema.remove("default");
}

pub(crate) fn object_name(schema: &mut Schema) {
    text(
        schema,
        253,
        r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$",
        "must be a Kubernetes name: lower-case letters, digits, '-' and '.'",
    );
}

pub(crate) fn namespace_name(schema: &mut Schema) {
    text(
        schema,
        63,
        r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$",
        "must be a namespace name: lower-case letters, digits and '-'",
    );
}

pub(crate) fn account_pattern(schema: &mut Schema) {
    text(
        schema,
        317,
        r"^[-a-z0-9]+/[-a-z0-9.]+$",
        "must be namespace/name, such as keda/keda-operator",
    );
}

pub(crate) fn cluster_name(schema: &mut Schema) {
    text(
        schema,
        63,
        r"^[A-Za-z0-9][-A-Za-z0-9._]*$",
        "must be letters, digits, '-', '.' and '_', starting with a letter or digit",
    );
}

pub(crate) fn identity_stem(schema: &mut Schema) {
    text(
        schema,
        107,
        r"^[A-Za-z0-9][-A-Za-z0-9_]*$",
        "must be letters, digits, '-' and '_', starting with a letter or digit; Azure allows no dots",
    );
}

pub(crate) fn identity_name_format(schema: &mut Schema) {
    text(
        schema,
        107,
        r"^([A-Za-z0-9]|\$\((CLUSTER|NAMESPACE|NAME)\))([-A-Za-z0-9_]|\$\((CLUSTER|NAMESPACE|NAME)\))*$",
        "must be letters, digits, '-', '_', $(CLUSTER), $(NAMESPACE) and $(NAME), and not start with '-' or '_'",
    );
}

pub(crate) fn parameter_name(schema: &mut Schema) {
    text(
        schema,
        64,
        r"^[A-Za-z_][A-Za-z0-9_]*$",
        "must be letters, digits and '_', and not start with a digit",
    );
    rule(schema, "self != 'NAMESPACE'", "NAMESPACE is reserved");
}

pub(crate) fn guid(schema: &mut Schema) {
    text(
        schema,
        36,
        r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$",
        "must be a GUID such as 00000000-0000-0000-0000-000000000000",
    );
}

pub(crate) fn group_name(schema: &mut Schema) {
    text(
        schema,
        90,
        r"^[-\pL\pN_.()]*[-\pL\pN_()]$",
        "must be the name of a resource group, not its id: letters, digits, '-', '_', '.' and brackets",
    );
}

pub(crate) fn https_url(schema: &mut Schema) {
    text(
        schema,
        600,
        r"^https://[^\s/?#]+[^\s?#]*$",
        "must be an https:// URL with no query",
    );
}

pub(crate) fn role(schema: &mut Schema) {
    text(
        schema,
        512,
        r"^\s*[^\s*][^*\pC]*$",
        "must be a role's name, GUID or definition id; roles have no wildcard",
    );
}

/// The mistakes that can be seen before variables are expanded. The operator parses the rest.
fn arm_path(schema: &mut Schema, max_length: usize) {
    schema.insert("maxLength".into(), max_length.into());
    rule(
        schema,
        r"self.matches(r'(?i)^\s*/?(subscriptions|resourcegroups|providers|\$\()')",
        "must start with /subscriptions/, resourceGroups/ or a $(VARIABLE); \
         for a portal URL, use the Resource ID from the resource's Properties page",
    );
    rule(
        schema,
        r"!self.matches(r'(?i)[%?\\]|resourcegroups/[^/]*#|//|/\.+(/|\s*$)')",
        "must be a plain ARM id, without '..', '//', '%', '?' or '\\', or a '#' in a group's name",
    );
}

pub(crate) fn scope_pattern(schema: &mut Schema) {
    arm_path(schema, 512);
}

pub(crate) fn scope(schema: &mut Schema) {
    arm_path(schema, 1024);
    rule(
        schema,
        "!self.contains('*')",
        "must name one scope: '*' works only in policies",
    );
    rule(
        schema,
        r"self.contains('$(') || self.matches(r'(?i)^\s*/?((subscriptions/[0-9a-f-]{36}|resourcegroups/[^/]+|subscriptions/[0-9a-f-]{36}/resourcegroups/[^/]+)(/providers/[^/]+(/[^/]+/[^/]+)+)?|providers/microsoft.management/managementgroups/[^/]+)/?\s*$')",
        "must be a whole ARM id, such as /subscriptions/GUID, resourceGroups/NAME \
         or resourceGroups/NAME/providers/NAMESPACE/TYPE/NAME",
    );
}

pub(crate) fn identity_id(schema: &mut Schema) {
    scope(schema);
    rule(
        schema,
        r"self.contains('$(') || self.matches(r'(?i)/providers/microsoft.managedidentity/userassignedidentities/[^/]+/?\s*$')",
        "must end in /providers/Microsoft.ManagedIdentity/userAssignedIdentities/NAME",
    );
}

fn resource_id(schema: &mut Schema, resource_type: &str) {
    arm_path(schema, 512);
    rule(
        schema,
        &format!(
            r"self.contains('$(') || self.matches(r'(?i)/providers/{resource_type}/[-a-z0-9]+/?\s*$')"
        ),
        &format!("must end in /providers/{resource_type}/NAME"),
    );
}

pub(crate) fn cosmos_account(schema: &mut Schema) {
    resource_id(schema, "Microsoft.DocumentDB/databaseAccounts");
}

pub(crate) fn vault(schema: &mut Schema) {
    resource_id(schema, "Microsoft.KeyVault/vaults");
}

/// Both a database's and a container's name must fit in one tag of the ledger.
pub(crate) fn cosmos_name(schema: &mut Schema) {
    text(
        schema,
        100,
        r"^\s*(\$\(LABEL:[-\w./]+\)|[^\s/\\?#*])(\$\(LABEL:[-\w./]+\)|[^/\\?#*])*$",
        "must be the plain name of one database or container, without any of / \\ ? # *",
    );
}

const GUID_OR_VARIABLE: &str =
    r"^\s*([0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|\$\((\w+|LABEL:[-\w./]+)\))\s*$";

pub(crate) fn group_id(schema: &mut Schema) {
    text(
        schema,
        256,
        GUID_OR_VARIABLE,
        "must be the group's object id or a $(VARIABLE), since names are not unique; \
         az ad group show --group NAME --query id gives it",
    );
}

pub(crate) fn application_id(schema: &mut Schema) {
    text(
        schema,
        256,
        GUID_OR_VARIABLE,
        "must be the API's application id or a $(VARIABLE), not its name or api:// URI; \
         az ad sp list --display-name NAME --query [].appId gives it",
    );
}

/// A list of some of these words. Azure's tools spell them in any case.
pub(crate) fn one_of_each(words: &'static [&str]) -> impl FnMut(&mut Schema) {
    move |list| {
        list.insert("maxItems".into(), words.len().into());
        if let Some(Ok(item)) = list.get_mut("items").map(<&mut Schema>::try_from) {
            let pattern = format!(r"(?i)^\s*({})\s*$", words.join("|"));
            text(
                item,
                32,
                &pattern,
                &format!("must be one of {}", words.join(", ")),
            );
        }
    }
}

pub(crate) fn some_vault_permission(schema: &mut Schema) {
    rule(
        schema,
        "has(self.secrets) && size(self.secrets) > 0 || has(self.keys) && size(self.keys) > 0 || \
         has(self.certificates) && size(self.certificates) > 0",
        "list at least one permission under secrets, keys or certificates",
    );
}

fn map_of_text(schema: &mut Schema, max_entries: usize, max_length: usize) {
    schema.insert("maxProperties".into(), max_entries.into());
    schema.insert(
        "additionalProperties".into(),
        json!({"type": "string", "maxLength": max_length}),
    );
}

/// The operator parses the values, and says which parameter is wrong.
pub(crate) fn arguments(schema: &mut Schema) {
    map_of_text(schema, 10, 253);
}

pub(crate) fn config_data(schema: &mut Schema) {
    map_of_text(schema, 32, 4096);
    rule(
        schema,
        r"self.all(k, size(k) <= 253 && k.matches(r'^\.?[-\w][-\w.]*$'))",
        "a ConfigMap's keys are letters, digits, '-', '_' and '.'",
    );
}

/// Azure allows 50 tags, and azbind's ownership marks need three.
pub(crate) fn tags(schema: &mut Schema) {
    map_of_text(schema, 47, 256);
    rule(
        schema,
        r"self.all(k, !k.matches(r'(?i)^azbind-'))",
        "the tag prefix azbind- is reserved for ownership marks",
    );
    rule(
        schema,
        r"self.all(k, size(k) <= 512 && k.matches(r'^[^<>%&\\?/\pC ][^<>%&\\?/\pC]*$'))",
        "tag keys are 1 to 512 characters, without a leading space or any of < > % & \\ ? /",
    );
}

pub(crate) fn variables(schema: &mut Schema) {
    map_of_text(schema, 100, 512);
    rule(
        schema,
        r"self.all(k, k != 'NAMESPACE' && k.matches(r'^[A-Za-z_][A-Za-z0-9_]*$'))",
        "variable names are letters, digits and '_', and NAMESPACE is reserved",
    );
    rule(
        schema,
        r"self.all(k, !self[k].matches(r'[*%?\\]|//|^\s*$'))",
        "a variable is a part of an ARM id: not empty, and without '*', '//', '%', '?' or '\\'",
    );
}
