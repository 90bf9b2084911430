//! Folders as GitOps repositories have them.

use insta::assert_snapshot;

use super::{BINDING, Folder, policy};
use crate::exit::Exit;

const TEMPLATE: &str = "{{- if .Values.on }}\nkind: Service\n{{- end }}\n";

fn allowing(role: &str) -> String {
    policy(role, "resourceGroups/dns")
}

#[test]
fn other_tools_files_hide_no_denial_and_fail_no_check() {
    let row = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(10));
    let aliases = format!("a0: &a0 x\n{}", (1..7).map(row).collect::<String>());
    let chart_binding = BINDING.replace(
        "{name: app, namespace: team}",
        "\n  name: {{ .Values.name }}",
    );
    let with_policy = |role| {
        let folder = Folder::new(&[
            ("aliases.yaml", &aliases),
            ("chart/Chart.yaml", "apiVersion: v2\nname: shop\n"),
            ("chart/templates/binding.yaml", &chart_binding),
            ("chart/templates/service.yaml", TEMPLATE),
            ("chart/values.yaml", "metadata: {a: b}\nitems: {c: d}\n"),
            ("list.json", "[1, \"two\"]"),
            ("settings.yaml", "level: info\nlevel: debug\n"),
            ("team.yaml", &format!("{BINDING}---\n{}", allowing(role))),
            ("template.yaml", TEMPLATE),
        ]);
        folder.validate(&[""])
    };
    let (exit, text) = with_policy("Owner");
    assert_eq!(
        (exit, with_policy("Reader").0),
        (Exit::Problem, Exit::Success)
    );
    assert_snapshot!(text);
}

#[test]
fn a_binding_that_cannot_be_read_is_never_just_skipped() {
    let folder = Folder::new(&[
        (
            "broken.yaml",
            &format!("# {{{{ not a template }}}}\n{BINDING}  suspend: [\n"),
        ),
        ("team.yaml", &format!("{BINDING}---\n{}", allowing("Owner"))),
    ]);
    let (exit, text) = folder.validate(&[""]);
    assert_eq!(exit, Exit::BadInput);
    assert_snapshot!(text);
    assert!(
        folder
            .files(&[""], false)
            .read()
            .unwrap_err()
            .0
            .contains("broken.yaml")
    );
}

#[test]
fn each_definition_of_a_policy_is_tried_in_any_order() {
    let folder = Folder::new(&[
        ("base/binding.yaml", BINDING),
        ("base/policy.yaml", &allowing("Owner")),
        ("dev/policy.yaml", &allowing("Reader")),
    ]);
    let denial = "base/binding.yaml:6: warning: spec.roleAssignments[0]: no policy allows role Reader \
                  at resourceGroups/dns, if WorkloadIdentityPolicy teams is the one in base/policy.yaml";
    for order in [["base", "dev"], ["dev", "base"]] {
        let (_, text) = folder.validate(&order);
        assert!(text.starts_with(denial), "{text}");
    }
}

#[test]
fn each_clusters_binding_meets_its_own_policy() {
    let resources = "resources: [binding.yaml, policy.yaml]";
    let folder = Folder::new(&[
        ("dev/kustomization.yaml", resources),
        ("dev/binding.yaml", BINDING),
        ("dev/policy.yaml", &allowing("Reader")),
        ("prod/kustomization.yaml", resources),
        ("prod/binding.yaml", BINDING),
        ("prod/policy.yaml", &allowing("Owner")),
    ]);
    for order in [["dev", "prod"], ["prod", "dev"]] {
        let (exit, text) = folder.validate(&order);
        assert_eq!(exit, Exit::Problem);
        assert!(text.starts_with("prod/binding.yaml:6: error: "), "{text}");
        assert!(text.ends_with("1 error, 0 warnings"), "{text}");
    }
}

#[test]
fn a_kustomization_gives_its_namespace_and_its_patches_are_not_whole_objects() {
    let profile =
        "apiVersion: azbind.dev/v1alpha1\nkind: AzureProfile\nmetadata: {name: default}\nspec:\n";
    let workload = "kind: Deployment\nmetadata: {name: app}\nspec:\n  template:\n    \
                    spec: {serviceAccountName: app, containers: [{name: main}]}\n";
    let overlay = "\
namespace: team
resources: [../base]
patchesStrategicMerge: [profile.yaml]
patches:
  - {path: label.yaml, target: {kind: Deployment}}
  - target: {kind: WorkloadIdentityBinding}
    patch: '[{op: replace, path: /spec/roleAssignments/1/role, value: Reader}]'
";
    let binding = BINDING.replace(", namespace: team", "")
        + &"    - {role: Owner, scope: resourceGroups/dns}\n".repeat(2);
    let id = "00000000-0000-4000-8000-000000000001";
    let folder = Folder::new(&[
        (
            "base/kustomization.yaml",
            "resources: [binding.yaml, profile.yaml, workload.yaml]",
        ),
        ("base/binding.yaml", &binding),
        (
            "base/profile.yaml",
            &format!("{profile}  resourceGroup: a\n  subscriptionId: {id}\n"),
        ),
        ("base/workload.yaml", workload),
        ("policy.yaml", &allowing("Reader")),
        ("prod/kustomization.yaml", overlay),
        (
            "prod/label.yaml",
            "- {op: add, path: /spec/template/metadata/labels/azure.workload.identity~1use, value: 'true'}",
        ),
        (
            "prod/profile.yaml",
            &format!("{profile}  $patch: merge\n  clusterName: prod\n  locaton: x\n"),
        ),
    ]);
    assert_snapshot!(folder.validate(&[""]).1);
}

#[test]
fn kustomizations_that_include_each_other_hide_nothing() {
    let folder = Folder::new(&[
        ("a/kustomization.yaml", "resources: [../b, binding.yaml]"),
        (
            "a/binding.yaml",
            &format!("{BINDING}---\n{}", allowing("Owner")),
        ),
        ("b/kustomization.yaml", "resources: [../a]"),
    ]);
    assert_eq!(folder.validate(&[""]).0, Exit::Problem);
}

#[test]
fn a_role_that_only_a_patch_file_asks_for_is_held_against_policy() {
    let base = BINDING.replace(", namespace: team", "");
    let folder = Folder::new(&[
        ("base/kustomization.yaml", "resources: [binding.yaml]"),
        ("base/binding.yaml", &base),
        ("policy.yaml", &allowing("Reader")),
        (
            "prod/kustomization.yaml",
            "{namespace: team, resources: [../base], patches: [path: more.yaml]}",
        ),
        ("prod/more.yaml", &base.replace("Reader", "Owner")),
    ]);
    assert_snapshot!(folder.validate(&[""]).1);
}
