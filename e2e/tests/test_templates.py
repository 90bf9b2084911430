"""Templates and labels, where the operator's watches, the CRDs or the CLI take part."""

import pytest
import yaml

from harness import REPO, cli, eventually, examples, manifests, refused
from harness.binding import Resource
from harness.manifests import TEMPLATE, role
from harness.targets import EVERYTHING, Targets

DNS = "DNS Zone Contributor"


def zone_template(tenant, *more, name=DNS):
    scope = f"{tenant.group}/providers/Microsoft.Network/dnszones/$(zone)"
    zone = {"name": "zone", "allowed": ["*.example.com"], "default": "$(LABEL:team).example.com"}
    return manifests.template(tenant.name, role(name, scope), *more, parameters=[zone])


@pytest.fixture
def binding(tenant):
    """It has DNS rights on the tenant's zone, by template and label."""
    assert tenant.zone
    tenant.kube.label("Namespace", tenant.name, {"team": tenant.name})
    tenant.apply(zone_template(tenant))
    tenant.allow(templates=[tenant.name], grants=[])
    return tenant.bind(roleAssignments=[], access=[{"template": tenant.name}])


def held(tenant, binding):
    return examples.granted(tenant, binding.principal_id)


def test_an_edit_of_the_template_or_the_label_is_planned_and_then_carried_out(tenant, binding):
    assert held(tenant, binding) == {(DNS, tenant.zone)}
    wider = zone_template(tenant, role("Reader", tenant.group))
    other = tenant.new_zone("other.example.com")
    relabelled = manifests.manifest("v1", "Namespace", tenant.name)
    relabelled["metadata"]["labels"] = {"team": "other"}

    def planned(manifest):
        report = cli.report(tenant, "plan", "-f", "-", stdin=cli.documents(manifest))
        (plan,) = report["bindings"]
        return sorted((change["action"], change["template"]) for change in plan["changes"])

    assert planned(wider) == [("create", tenant.name)]
    assert planned(relabelled) == [("create", tenant.name), ("delete", tenant.name)]

    tenant.apply(wider)
    eventually(lambda: held(tenant, binding) == {(DNS, tenant.zone), ("Reader", tenant.group)})
    tenant.apply(relabelled)
    eventually(lambda: held(tenant, binding) == {(DNS, other), ("Reader", tenant.group)})


def test_every_report_names_the_template(tenant, binding):
    (entry,) = binding.status["roleAssignments"]
    assert (entry["template"], entry["allowedBy"]) == (tenant.name, tenant.name)
    for command in "status", "access":
        assert f"from template {tenant.name}" in tenant.azbind(command).stdout
    assert f"template {tenant.name} stands for {DNS}" in tenant.azbind("doctor", check=False).stdout


def test_its_status_counts_its_bindings_and_says_when_it_is_broken(tenant, binding):
    template = Resource(tenant.bed, TEMPLATE, tenant.name)
    template.wait()
    eventually(lambda: template.status["bindings"] == 1)

    tenant.apply(zone_template(tenant, role("Reader", "resourceGroups/$(typo)")))
    template.wait("Ready", False, reason="InvalidSpec", message="roleAssignments[1].scope")
    binding.wait("Ready", False, reason="TemplateInvalid", message="no variable $(typo)")
    template.delete()
    binding.wait("Ready", False, reason="TemplateNotFound")
    assert held(tenant, binding) == {(DNS, tenant.zone)}

    tenant.apply(zone_template(tenant))
    binding.wait()
    binding.delete()
    eventually(lambda: template.status["bindings"] == 0)


def test_a_template_gives_the_other_four_kinds(tenant):
    targets = Targets(tenant)
    tenant.apply(manifests.template(tenant.name, **targets.spec))
    tenant.allow(templates=[tenant.name], grants=[])
    binding = tenant.bind(roleAssignments=[], access=[{"template": tenant.name}])
    assert targets.held(binding.principal_id) == EVERYTHING
    assert {entry["template"] for entry in binding.status["grants"]} == {tenant.name}

    binding.update(access=[])
    eventually(lambda: not targets.held(binding.principal_id))


def test_a_convention_names_the_identity_and_is_frozen_with_it(tenant):
    tenant.kube.label("Namespace", tenant.name, {"example.com/cost": "4711"})
    tags = {"cost": "$(LABEL:example.com/cost)-$(NAMESPACE)"}
    profile = tenant.profile(identityName="id-$(NAME)-$(NAMESPACE)", tags=tags)
    binding = tenant.bind(profile=tenant.name)
    identity = tenant.arm.get(binding.identity_id)
    assert identity["name"].rpartition("-")[0] == f"id-app-{tenant.name}"
    assert identity["tags"]["cost"] == f"4711-{tenant.name}"
    for value in "other-$(NAME)", None:
        refused(lambda value=value: profile.update(identityName=value), "is frozen")


def test_a_tenant_can_ask_what_it_may_have_once_it_has_the_charts_role(tenant, binding):
    env = {"KUBECONFIG": str(tenant.kubeconfig_of("default"))}
    assert "policyReader" in tenant.azbind("allowed", env=env, check=False).stderr

    values = [
        "policyReader.enabled=true",
        f"policyReader.groups={{system:serviceaccounts:{tenant.name}}}",
    ]
    chart = REPO / "config/charts/azbind"
    rendered = tenant.helm(
        "template", chart, "-s", "templates/user-roles.yaml", "--set", ",".join(values)
    )
    tenant.apply(
        *(o for o in yaml.safe_load_all(rendered.stdout) if "reader" in o["metadata"]["name"])
    )

    (profile,) = eventually(lambda: cli.report(tenant, "allowed", env=env))["profiles"]
    (template,) = profile["templates"]
    tenant.apply(template["example"])
    assert held(tenant, tenant.bind(tenant.name, **template["example"]["spec"], roleAssignments=[]))


def test_validate_holds_values_against_the_template_and_doubts_what_the_files_lack(tenant):
    namespace = manifests.manifest("v1", "Namespace", tenant.name)
    namespace["metadata"]["labels"] = {"team": "shop"}
    policy = manifests.policy("p", namespaces={"selector": {}}, templates=[tenant.name])
    platform = [zone_template(tenant), policy]

    def problems(files, exit_code=0, **values):
        binding = manifests.binding("app", access=[{"template": tenant.name, "with": values}])
        text = cli.documents(*files, binding)
        report = cli.report(
            tenant, "validate", "-n", tenant.name, "-f", "-", stdin=text, exit_code=exit_code
        )
        return " ".join(problem["message"] for problem in report["problems"])

    assert problems([*platform, namespace]) == problems([]) == ""
    assert "the template allows *.example.com" in problems([*platform, namespace], 1, zone="a.org")
    assert "give its Namespace manifest too" in problems(platform)
    assert "have no WorkloadAccessTemplate" in problems([policy])
