"""What the charts render, and that what is generated from them is current."""

import filecmp
import json
import re
import shutil
import tomllib

import pytest
import yaml

from bed.config import OPERATOR_NAMESPACE
from bed.install import CHART
from harness import REPO, USE, eventually, manifests

GUID = "00000000-0000-0000-0000-000000000000"
PROFILE = {"clusterName": "prod", "subscriptionId": GUID, "resourceGroup": "identities"}
FOUR_VALUES = {"profile": PROFILE, "credential": {"clientId": GUID}}
EXAMPLES = REPO / "config/examples"


def template(bed, values, **how):
    command = ("helm", "template", "azbind", CHART, "-n", OPERATOR_NAMESPACE, "-f", "-")
    return bed.run(*command, stdin=json.dumps(values), **how)


def by_kind_and_name(text):
    return {(d["kind"], d["metadata"]["name"]): d for d in yaml.safe_load_all(text) if d}


def render(bed, **values):
    return by_kind_and_name(template(bed, values).stdout)


def pod_of(rendered):
    return rendered["Deployment", "azbind"]["spec"]["template"]


def env_of(rendered):
    return {v["name"]: v.get("value") for v in pod_of(rendered)["spec"]["containers"][0]["env"]}


def test_generated_manifests_are_current(bed, tmp_path):
    for folder in ("config", "crds"):
        shutil.copytree(REPO / folder, tmp_path / folder)
    bed.run(tmp_path / "config/generate.sh")
    generated = [str(p.relative_to(tmp_path)) for p in tmp_path.glob("config/**/*.yaml")]
    _, different, absent = filecmp.cmpfiles(REPO, tmp_path, generated, shallow=False)
    assert different + absent == [], "stale: run `make manifests`"


def test_the_charts_have_the_version_of_the_code():
    version = tomllib.loads((REPO / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    for name in ("azbind", "azbind-crds"):
        (chart,) = manifests.load(CHART.parent / name / "Chart.yaml")
        assert (chart["version"], chart["appVersion"]) == (version, version)


def test_the_values_schema_knows_every_field_of_a_profile():
    (crd,) = manifests.load(REPO / "crds/azureprofiles.yaml")
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    profile = json.loads((CHART / "values.schema.json").read_text())["properties"]["profile"]
    assert profile["properties"].keys() == spec["properties"].keys()


def test_four_values_give_an_operator_and_its_profile(bed):
    rendered = render(bed, **FOUR_VALUES)
    assert rendered[manifests.PROFILE, "default"]["spec"] == PROFILE
    assert env_of(rendered)["AZURE_CLIENT_ID"] == GUID
    assert rendered["Deployment", "azbind"]["spec"]["replicas"] == 2
    assert rendered["PodDisruptionBudget", "azbind"]["spec"]["maxUnavailable"] == 1
    assert USE not in pod_of(rendered)["metadata"]["labels"]


def test_without_values_there_is_no_profile(bed):
    assert (manifests.PROFILE, "default") not in render(bed)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (
            {"profile": {"clusterName": "prod"}},
            "also set profile.subscriptionId, profile.resourceGroup, credential.clientId",
        ),
        ({"profile": PROFILE}, "also set credential.clientId"),
        ({"credential": {"type": "client-secret"}}, "needs credential.secretRef.name"),
        ({"credential": {"type": "password"}}, "workload-identity"),
        ({"credential": {"clientId": "my-identity"}}, "clientId"),
        ({"profile": {"clustername": "prod"}}, "clustername"),
        ({"replicaCount": 1}, "replicaCount"),
    ],
)
def test_bad_values_are_refused_by_name(bed, values, message):
    result = template(bed, values, check=False)
    assert result.returncode != 0
    assert message in result.stderr


@pytest.mark.parametrize("part", ["guard", "confinement"])
def test_admission_policies_can_be_switched_off(bed, part):
    removed = render(bed).keys() - render(bed, **{part: {"enabled": False}}).keys()
    assert removed
    assert removed == {key for key in render(bed) if part in key[1]}


def test_with_every_option_the_pod_is_restricted_and_the_operator_knows_its_settings(
    bed, tenant_on
):
    rendered = render(
        bed,
        credential={"type": "client-secret", "clientId": GUID, "tenantId": GUID}
        | {"secretRef": {"name": "login"}},
        caBundle={"configMap": "roots"},
        proxy={"httpsProxy": "http://proxy.test:3128", "noProxy": ".test"},
        tuning={"pace": 0.5},
        extraEnv=[{"name": "RUST_LOG", "value": "debug"}],
    )
    env = env_of(rendered)
    assert (env["AZBIND_PACE"], env["RUST_LOG"]) == ("0.5", "debug")
    flags = bed.run(bed.operator.binary, "--help").stdout
    assert env.keys() - set(re.findall(r"env: (\w+)", flags)) == {"HTTPS_PROXY", "NO_PROXY"}

    tenant = tenant_on(bed, labels={"pod-security.kubernetes.io/enforce": "restricted"})
    tenant.apply(manifests.service_account("azbind"))
    pod = manifests.manifest("v1", "Pod", "azbind", **pod_of(rendered))
    eventually(lambda: tenant.kube.apply(pod, dry_run=True))


def test_for_openshift_the_pod_names_no_user_or_group_and_stays_restricted(bed, tenant_on):
    assert pod_of(render(bed))["spec"]["securityContext"]["runAsUser"] == 65532

    template = pod_of(render(bed, openshift={"enabled": True}, podSecurityContext={"fsGroup": 1}))

    assert not re.search("runAsUser|runAsGroup|fsGroup", json.dumps(template))
    tenant = tenant_on(bed, labels={"pod-security.kubernetes.io/enforce": "restricted"})
    tenant.apply(manifests.service_account("azbind"))
    pod = manifests.manifest("v1", "Pod", "azbind", **template)
    eventually(lambda: tenant.kube.apply(pod, dry_run=True))


def test_monitoring_objects_render(bed):
    on = {"enabled": True, "labels": {"release": "monitoring"}}
    rendered = render(bed, monitoring={"serviceMonitor": on, "alerts": on, "dashboard": on})
    monitor, service = rendered["ServiceMonitor", "azbind"], rendered["Service", "azbind"]
    assert (
        monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    )
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]

    rules = rendered["PrometheusRule", "azbind"]["spec"]["groups"][0]["rules"]
    panels = json.loads(rendered["ConfigMap", "azbind-dashboard"]["data"]["azbind.json"])["panels"]
    assert rules == manifests.load(CHART / "monitoring/alerts.yaml")[0]["groups"][0]["rules"]
    assert panels == json.loads((CHART / "monitoring/dashboard.json").read_text())["panels"]


def test_the_gitops_examples_have_values_that_the_chart_accepts(bed):
    flux = manifests.load(EXAMPLES / "flux/azbind.yaml")[-1]["spec"]["values"]
    argo = manifests.load(EXAMPLES / "argocd/azbind.yaml")[0]["spec"]["sources"][-1]
    for values in (flux, argo["helm"]["valuesObject"]):
        assert render(bed, **values)[manifests.PROFILE, "default"]["spec"] == PROFILE


def test_kustomize_builds_what_the_api_server_accepts(bed):
    def build(folder):
        return by_kind_and_name(bed.run("kubectl", "kustomize", folder).stdout)

    base, overlay = build(REPO / "config/kustomize"), build(EXAMPLES / "kustomize")
    assert sum(kind == "CustomResourceDefinition" for kind, _ in base) == 6
    assert "AZURE_CLIENT_ID" in env_of(overlay)
    assert pod_of(overlay)["spec"]["containers"][0]["image"].startswith("registry.example.com/")
    # The bed's own profile of that name is frozen.
    overlay[manifests.PROFILE, "default"]["metadata"]["name"] = "from-kustomize"
    for manifest in (base | overlay).values():
        bed.kube.apply(manifest, force=True, dry_run=True)
