"""docs/guides/jenkins.md. A small controller stands in for the Jenkins operator."""

import json

import pytest
import yaml

from harness import consistently, eventually, examples, manifests, stand_in_charts
from harness.strict_owner import StrictOwner
from harness.workloads import identity_exists, replace_identity

EXAMPLE = examples.EXAMPLES / "jenkins"
POD = "jenkins-jenkins"
NO_CLUSTER = {"KUBECONFIG": "/dev/null"}


@pytest.mark.node
def test_the_pod_stays_up_gets_a_token_and_follows_a_replacement(bed, tenant_on, python):
    tenant = tenant_on(bed, name="jenkins")
    tenant.azwi("absent")
    examples.create_resource(tenant, "Microsoft.Storage/storageAccounts/artifacts")
    recorder = tenant.record_pods()
    container = {"image": python, "command": ["python", "/programs/sign_in.py"]}
    owner = StrictOwner(tenant, stand_in_charts.jenkins_pod(EXAMPLE / "values.yaml", container))
    eventually(lambda: "CreateContainerConfigError" in str(tenant.kube.get("Pod", POD)["status"]))

    examples.apply(tenant, EXAMPLE / "binding.yaml")

    binding = tenant.binding("jenkins")
    eventually(lambda: tenant.kube.logs(POD) == f"signed in as {binding.principal_id}\n")
    binding.wait("WorkloadsCurrent")
    pods, old = len(recorder.pods()), binding.identity_id

    replace_identity(binding)

    eventually(lambda: tenant.kube.logs(POD) == f"signed in as {binding.principal_id}\n")
    eventually(lambda: not identity_exists(tenant, old))
    assert len(recorder.pods()) > pods
    assert owner.rejected == 0


def test_doctor_recognises_the_loop_and_its_fix_ends_it(tenant):
    tenant.bind(
        serviceAccounts=[{"name": "app", "mode": "FederateOnly"}], configMap={"name": "ids"}
    )
    owner = StrictOwner(tenant, manifests.pod())

    def loops():
        report = json.loads(tenant.azbind("doctor", "app", "-o", "json", check=False).stdout)
        findings = [finding for section in report["sections"] for finding in section["findings"]]
        return [finding for finding in findings if finding["check"] == "recreate loop"]

    eventually(lambda: owner.rejected >= 3)
    (finding,) = eventually(loops)
    assert finding["verdict"] == "broken"
    assert "Jenkins jenkins has made pod app" in finding["message"]
    assert f"azbind pod-spec -n {tenant.name} app" in finding["fix"]

    spec = json.loads(tenant.azbind("pod-spec", "app", "-o", "json").stdout)
    container = {key: spec.pop(key) for key in ("env", "volumeMounts")}
    owner.pod = manifests.pod(azwi=False, container=container, **spec)
    eventually(lambda: "azbind-token" in str(tenant.kube.get("Pod", "app")["spec"]))
    (pod,) = tenant.wait_for_pods()
    consistently(lambda: tenant.pods()[0]["metadata"]["uid"] == pod["metadata"]["uid"])
    assert loops() == []


def test_the_examples_values_are_what_pod_spec_prints_without_a_cluster(bed):
    command = ("azbind", "pod-spec", "jenkins", "-f", EXAMPLE / "binding.yaml")
    printed = yaml.safe_load(bed.run(*command, env=NO_CLUSTER).stdout)
    spec = stand_in_charts.jenkins_pod(EXAMPLE / "values.yaml", {})["spec"]
    declared = spec | spec["containers"][0]
    assert printed == {
        key: declared[key] for key in ("serviceAccountName", "volumes", "volumeMounts", "env")
    }


def test_pod_spec_follows_the_profile_and_the_chosen_account(tenant):
    tenant.profile(audience="api://AzureADTokenExchangeChina")
    accounts = [{"name": "a"}, {"name": "b", "tokenExpirationSeconds": 7200}]
    tenant.declare(
        profile=tenant.name, serviceAccounts=accounts, configMap={"name": "ids"}, suspend=True
    )

    spec = yaml.safe_load(tenant.azbind("pod-spec", "app", "--service-account", "b").stdout)

    assert spec["serviceAccountName"] == "b"
    token = spec["volumes"][0]["projected"]["sources"][0]["serviceAccountToken"]
    assert (token["audience"], token["expirationSeconds"]) == (
        "api://AzureADTokenExchangeChina",
        7200,
    )


@pytest.mark.parametrize(
    ("spec", "arguments", "remedy"),
    [
        ({}, ["app"], "add `configMap: {name: app-azure}`"),
        ({"configMap": {"name": "ids"}}, ["app", "--service-account", "b"], 'no account "b"'),
        ({}, ["other"], 'no binding "other"'),
    ],
)
def test_pod_spec_says_what_it_lacks(bed, spec, arguments, remedy):
    binding = json.dumps(manifests.binding("app", **spec))
    done = bed.run("azbind", "pod-spec", "-f", "-", *arguments, stdin=binding, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert remedy in done.stderr
