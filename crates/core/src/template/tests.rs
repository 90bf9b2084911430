use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::{
    arm::{RoleId, RoleRef, Scope, Variables},
    azure::TargetId,
    fixtures::{API, COSMOS, GROUP, SUBSCRIPTION, binding, profile, template},
    grants::{Catalog, Entry},
    request::References,
};

/// The tests spell each role as the template does.
struct NoRoles;

impl Catalog for NoRoles {
    type Unknown = ();

    fn role_id(&self, _: &RoleRef, _: &Scope) -> Result<Option<RoleId>, ()> {
        Ok(None)
    }

    fn role_of(&self, _: &TargetId, _: &str) -> Result<Option<RoleId>, ()> {
        Ok(None)
    }
}

fn variables(team: &str) -> Variables {
    let references = References::of_namespace("shop", [("team".into(), team.into())].into());
    references.variables(&profile(""), "shop")
}

fn parsed(spec: &str, team: &str) -> Template {
    Template::new(&template("t", spec), &variables(team)).unwrap()
}

fn with(values: &[(&str, &str)]) -> BTreeMap<String, String> {
    values.iter().map(|&(k, v)| (k.into(), v.into())).collect()
}

fn allows(template: &Template, entry: &Entry) -> bool {
    template.rules_for(entry).allow(entry, &NoRoles) == Ok(true)
}

/// The first entry of a binding's own spec, if it parses.
fn entry(spec: &str) -> Option<Entry> {
    let mut entries = Entry::parse_all(binding(spec).spec.grants(), &variables("").context());
    entries.remove(0).parsed.ok()
}

fn reader_at(scope: &str, condition: Option<&str>) -> Option<Entry> {
    let role = serde_json::json!({"role": "Reader", "scope": scope, "condition": condition});
    entry(&format!("roleAssignments: [{role}]"))
}

const ZONES: &str = "resourceGroups/dns/providers/Microsoft.Network/dnszones";

fn dns(team: &str) -> Template {
    let spec = format!(
        "parameters: [{{name: zone, allowed: [$(LABEL:team).com, '*.$(LABEL:team).com']}}],
         roleAssignments: [{{role: Reader, scope: {ZONES}/$(zone)}}]"
    );
    parsed(&spec, team)
}

#[test]
fn it_expands_into_every_kind_and_allows_what_it_expands_to() {
    let template = parsed(
        &format!(
            "parameters: [{{name: db, allowed: ['$(NAMESPACE)-*']}}, {{name: group, allowed: [{GROUP}]}},
                          {{name: rg, allowed: ['*'], default: $(LABEL:team)}}],
             roleAssignments: [{{role: Reader, scope: resourceGroups/$(rg), condition: \"x == '$(db)'\"}}],
             groups: [{{id: $(group)}}],
             cosmosRoles: [{{account: {COSMOS}, role: Writer, database: $(db), container: log}}],
             keyVaultPolicies: [{{vault: resourceGroups/$(rg)/providers/Microsoft.KeyVault/vaults/kv-$(rg), secrets: [get]}}],
             appRoles: [{{api: {API}, role: Invoices.Read}}]"
        ),
        "web",
    );
    let group = GROUP.to_string();
    let entries = template
        .expand(&with(&[("db", " shop-A "), ("group", &group)]))
        .unwrap();
    let home = format!("/subscriptions/{SUBSCRIPTION}/");
    let labels = entries
        .iter()
        .map(|e| e.label.to_string().replace(&home, ""));
    assert_eq!(
        Vec::from_iter(labels),
        [
            "role Reader at resourceGroups/web".to_owned(),
            format!("membership in group {GROUP}"),
            format!("Cosmos DB role Writer at {COSMOS}/dbs/shop-A/colls/log"),
            "vault permission secrets/get at resourceGroups/web/providers/Microsoft.KeyVault/vaults/kv-web".into(),
            format!("app role Invoices.Read on API {API}"),
        ]
    );
    assert!(
        entries
            .iter()
            .flat_map(|e| &e.parsed)
            .all(|e| allows(&template, e))
    );

    let cosmos = |rest| {
        entry(&format!(
            "cosmosRoles: [{{account: {COSMOS}, role: Writer, {rest}}}]"
        ))
    };
    let vault = "resourceGroups/a/providers/Microsoft.KeyVault/vaults";
    for beyond in [
        reader_at("resourceGroups/web", None),
        reader_at("resourceGroups/web", Some("x == 'blog-a'")),
        reader_at("resourceGroups/web", Some("x == 'shop-a' OR y == 'shop-a'")),
        reader_at("resourceGroups/web", Some("x == '$(db)'")),
        entry(&format!("groups: [{{id: {API}}}]")),
        cosmos("database: shop-a"),
        cosmos("database: Shop-a, container: log"),
        cosmos("database: shop-a, container: LOG"),
        entry(&format!(
            "keyVaultPolicies: [{{vault: {vault}/kv-b, secrets: [get]}}]"
        )),
        entry(&format!(
            "keyVaultPolicies: [{{vault: {vault}/kv-a, secrets: [set]}}]"
        )),
        entry(&format!("appRoles: [{{api: {API}, role: Invoices.Write}}]")),
    ] {
        assert!(!allows(&template, beyond.as_ref().unwrap()), "{beyond:?}");
    }
}

#[test]
fn a_wrong_value_is_refused_with_its_cause() {
    for (team, values, expected) in [
        (
            "shop",
            &[][..],
            "with.zone is missing; the template allows shop.com or *.shop.com",
        ),
        (
            "shop",
            &[("zone", "blog.com")],
            "with.zone is \"blog.com\", which is not allowed",
        ),
        ("shop", &[("zone", "a/b.shop.com")], "which is not one name"),
        ("shop", &[("zone", "*.shop.com")], "which is not one name"),
        (
            "shop",
            &[("zone", "$(NAMESPACE).com")],
            "which is not one name",
        ),
        (
            "shop",
            &[("zoen", "shop.com")],
            "with.zoen is unknown; the parameters are zone",
        ),
        ("", &[("zone", "a.com")], "the namespace has no label team"),
    ] {
        let error = dns(team).expand(&with(values)).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert!(dns("Shop").expand(&with(&[("zone", "shop.COM")])).is_ok());
}

#[test]
fn a_mistake_makes_it_invalid_and_a_missing_label_does_not() {
    let role = |role, group| {
        format!("roleAssignments: [{{role: '{role}', scope: 'resourceGroups/{group}'}}]")
    };
    for (spec, expected) in [
        (role("Reader", "$(LABEL:absent)"), None),
        (role("Reader", "$(zoen)"), Some("has no variable $(zoen)")),
        (
            role("Reader", "$(LABEL:absent)$(zoen)"),
            Some("spec.roleAssignments[0].scope"),
        ),
        (
            role("$(NAMESPACE)", "dns"),
            Some("has a variable in its role"),
        ),
        (
            "parameters: [{name: a, allowed: [a/b]}]".into(),
            Some("which is not one name"),
        ),
        (
            "parameters: [{name: a, allowed: [b], default: c}]".into(),
            Some("add it to allowed"),
        ),
    ] {
        let found = check(&template("t", &spec), &[profile("")]).map_err(|e| e.to_string());
        match (&found, expected) {
            (Ok(()), None) => assert!(parsed(&spec, "").missing_label().is_some()),
            (Err(error), Some(expected)) => assert!(error.contains(expected), "{error}"),
            _ => panic!("{spec}: {found:?}"),
        }
    }
}

#[test]
fn many_parameters_in_one_name_do_not_make_the_search_explode() {
    let names = Vec::from_iter((0..10).map(|n| format!("p{n}")));
    let parameters = Vec::from_iter(
        names
            .iter()
            .map(|n| format!("{{name: {n}, allowed: ['*']}}")),
    );
    let spec = format!(
        "parameters: [{}], roleAssignments: [{{role: Reader, scope: 'resourceGroups/$({})z'}}]",
        parameters.join(", "),
        names.join(")$(")
    );
    let almost = reader_at(&format!("resourceGroups/{}", "a".repeat(80)), None);
    assert!(!allows(&parsed(&spec, ""), &almost.unwrap()));
}

/// Mostly the pieces from which an attack on a path, a glob or a condition would be made.
fn hostile() -> impl Strategy<Value = String> {
    let piece = "shop|shop|\\.com|\\.shop\\.com|\\.|-|[a-c]|/|/\\.\\./|\\*|'| OR |\\$\\(NAMESPACE\\)|\\$|\\(|\\)|%2F|\\PC";
    prop::collection::vec(prop::string::string_regex(piece).unwrap(), 0..4).prop_map(|p| p.concat())
}

fn is_zone_of(zone: &str, team: &str) -> bool {
    let (zone, own) = (
        zone.to_ascii_lowercase(),
        format!("{}.com", team.to_ascii_lowercase()),
    );
    !team.is_empty() && !zone.contains('/') && (zone == own || zone.ends_with(&format!(".{own}")))
}

fn team_and_zone() -> impl Strategy<Value = (String, String)> {
    let team = prop_oneof![Just("shop".to_owned()), hostile()];
    (team, hostile(), 0..3).prop_map(|(team, text, shape)| {
        let zone = match shape {
            0 => text,
            1 => format!("{text}.{team}.com"),
            _ => format!("{team}.com{text}"),
        };
        (team, zone)
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn no_value_or_label_reaches_beyond_allowed((team, zone) in team_and_zone()) {
        let template = dns(&team);
        for entry in template.expand(&with(&[("zone", &zone)])).into_iter().flatten() {
            let prefix = format!("/subscriptions/{SUBSCRIPTION}/{ZONES}/");
            let reached = entry.label.target.strip_prefix(&prefix).unwrap_or_default();
            prop_assert!(is_zone_of(reached, &team), "{reached}");
            prop_assert!(allows(&template, &entry.parsed.unwrap()));
        }
    }

    #[test]
    fn policy_allows_no_scope_beyond_it_either((team, zone) in team_and_zone()) {
        if let Some(entry) = reader_at(&format!("{ZONES}/{zone}"), None)
            && allows(&dns(&team), &entry)
        {
            let target = entry.label().target;
            let reached = target.split_once("/dnszones/").unwrap_or_default().1;
            prop_assert!(is_zone_of(reached, &team), "{reached}");
        }
    }

    #[test]
    fn no_value_or_label_changes_the_form_of_a_condition(team in hostile(), value in hostile()) {
        let template = parsed(
            "parameters: [{name: box, allowed: ['*']}], roleAssignments: [{role: Reader,
             scope: resourceGroups/dns, condition: \"a StringLike '$(box)' AND b StringLike '$(LABEL:team)'\"}]",
            &team,
        );
        for entry in template.expand(&with(&[("box", &value)])).into_iter().flatten() {
            let entry = entry.parsed.unwrap();
            let condition = entry.as_role().unwrap().condition.0.clone().unwrap();
            prop_assert_eq!(condition.matches('\'').count(), 4);
            prop_assert!(!condition.contains(['*', '?', '\\', '$', '/']), "{}", condition);
            prop_assert!(allows(&template, &entry));
        }
    }
}
