"""The bed keeps the promises that other tests, and its users, rely on."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from bed import launch
from bed.azwi import (
    INJECT_PROXY,
    PROXY_PORT,
    SKIP_CONTAINERS,
    TOKEN_EXPIRATION,
    USE_IDENTITY_BINDING,
)
from bed.stand_in_node import FINISH_AFTER, READY_AFTER, READY_NEEDS_ENV
from bed.util import BedError
from bed.webhooks import AZWI_CONFIGURATION, SIDECAR
from harness import (
    CLIENT_ID,
    REPO,
    TENANT_ID,
    Bed,
    beds,
    claims,
    client_ids,
    eventually,
    is_ready,
    manifests,
    refused,
)
from harness.pods import env_of


def admit(tenant, **template):
    return tenant.kube.create(manifests.pod(**template), dry_run=True)


def test_the_node_runs_and_removes_every_kind_of_workload(tenant):
    recorder = tenant.record_pods()
    tenant.apply(
        manifests.deployment("web", 2, account="default"),
        manifests.stateful_set("db", 2, account="default"),
        manifests.daemon_set("agent", account="default"),
        manifests.job("once", account="default"),
    )
    for app, count in {"web": 2, "db": 2, "agent": 1}.items():
        tenant.wait_for_pods(app, count)
    eventually(lambda: tenant.kube.get("Job", "once")["status"]["succeeded"] == 1)

    tenant.kube.delete("Deployment", "web")
    eventually(lambda: not tenant.kube.list("Pod", labels="app=web"))
    assert len(recorder.pods("web")) == 2


def test_annotations_hold_pods_back(tenant):
    held = {"never": {READY_AFTER: "never"}, "no-id": {READY_NEEDS_ENV: "AZURE_CLIENT_ID"}}
    for name, annotations in held.items():
        tenant.apply(manifests.pod(name, account="default", annotations=annotations))
    tenant.apply(
        manifests.job("endless", account="default", annotations={FINISH_AFTER: "never"}),
        manifests.pod("slow", account="default", annotations={READY_AFTER: "1"}),
    )

    tenant.wait_for_pods("slow")
    tenant.wait_for_pods("endless")
    for name in held:
        eventually(lambda name=name: tenant.pods(name)[0]["status"]["phase"] == "Running")
        assert not is_ready(tenant.pods(name)[0])


def test_a_pod_waits_for_its_config_map(tenant):
    reads = {"envFrom": [{"configMapRef": {"name": "late"}}]}
    tenant.apply(manifests.pod(account="default", container=reads))
    waiting = eventually(lambda: tenant.pods()[0]["status"]["containerStatuses"][0]["state"])
    assert waiting["waiting"]["reason"] == "CreateContainerConfigError"

    tenant.apply(manifests.config_map("late"))
    tenant.wait_for_pods()


@pytest.mark.parametrize(
    ("version", "token_file"),
    [
        ("v1.6", "/var/run/secrets/azure/wi/token/azure-identity-token"),
        ("v1.5", "/var/run/secrets/azure/tokens/azure-identity-token"),
    ],
)
def test_azwi_injects_in_the_layout_of_its_version(tenant, version, token_file):
    tenant.azwi(version)
    tenant.apply(manifests.service_account("app", {CLIENT_ID: "id", TOKEN_EXPIRATION: "7200"}))

    spec = admit(tenant)["spec"]

    assert env_of(spec["containers"][0]) == {
        "AZURE_CLIENT_ID": "id",
        "AZURE_TENANT_ID": tenant.azure.tenant_id,
        "AZURE_FEDERATED_TOKEN_FILE": token_file,
        "AZURE_AUTHORITY_HOST": f"{tenant.azure.url}/",
    }
    mount = spec["containers"][0]["volumeMounts"][-1]
    token = spec["volumes"][-1]["projected"]["sources"][0]["serviceAccountToken"]
    assert f"{mount['mountPath']}/{token['path']}" == token_file
    assert (token["audience"], token["expirationSeconds"]) == ("api://AzureADTokenExchange", 7200)


def test_azwi_leaves_alone_what_it_is_told_to(tenant):
    tenant.apply(manifests.service_account("app", {CLIENT_ID: "id", TENANT_ID: ""}))
    pod = admit(
        tenant,
        annotations={SKIP_CONTAINERS: "other; skipped"},
        container={"env": [{"name": "AZURE_CLIENT_ID", "value": "own"}]},
        initContainers=[{"name": name, "image": "any:1"} for name in ("init", "skipped")],
    )

    assert client_ids(pod) == {"init": "id", "skipped": None, "main": "own"}
    assert "AZURE_TENANT_ID" not in env_of(pod["spec"]["containers"][0])
    assert client_ids(admit(tenant, azwi=False)) == {"main": None}
    refused(lambda: admit(tenant, annotations={TOKEN_EXPIRATION: "60"}), "token expiration 60")


def test_azwi_adds_its_proxy_around_the_init_containers(tenant):
    tenant.apply(manifests.service_account("app", {CLIENT_ID: "id"}))
    proxied = {INJECT_PROXY: "false"}

    # The later webhook has azwi called again, which must add nothing twice.
    own = [{"name": "init", "image": "any:1"}]
    pod = admit(tenant, annotations=proxied, initContainers=own, labels={SIDECAR: "after"})

    order = ["azwi-proxy", "init", "azwi-proxy-init", "main", "sidecar"]
    assert list(client_ids(pod).items()) == [(name, "id") for name in order]
    assert pod["spec"]["initContainers"][0]["restartPolicy"] == "Always"
    refused(lambda: admit(tenant, annotations=proxied, hostNetwork=True), "hostNetwork")
    refused(lambda: admit(tenant, annotations=proxied | {PROXY_PORT: "http"}), "sidecar port")


@pytest.mark.parametrize(
    ("version", "audience"),
    [("v1.6", "api://AKSIdentityBinding"), ("v1.5", "api://AzureADTokenExchange")],
)
def test_azwi_knows_identity_bindings_from_v1_6(tenant, version, audience):
    tenant.azwi(version)
    tenant.apply(manifests.service_account("app", {CLIENT_ID: "id", TOKEN_EXPIRATION: "7200"}))

    spec = admit(tenant, annotations={USE_IDENTITY_BINDING: "true", TOKEN_EXPIRATION: ""})["spec"]

    token = spec["volumes"][-1]["projected"]["sources"][0]["serviceAccountToken"]
    assert (token["audience"], token["expirationSeconds"]) == (audience, 7200)


def test_azwi_can_be_stale_down_or_absent(tenant):
    tenant.apply(manifests.service_account("app"))
    tenant.freeze_azwi_cache()
    for name in ("app", "new"):
        tenant.apply(manifests.service_account(name, {CLIENT_ID: "id"}))
    assert client_ids(admit(tenant)) == {"main": None}
    assert client_ids(admit(tenant, account="new")) == {"main": "id"}

    tenant.thaw_azwi_cache()
    assert client_ids(admit(tenant)) == {"main": "id"}
    tenant.azwi("down")
    refused(lambda: admit(tenant), 'failed calling webhook "mutation.azure-workload-identity.io"')
    tenant.azwi("absent")
    assert client_ids(admit(tenant)) == {"main": None}


@pytest.mark.parametrize("order", ["before", "after"])
def test_a_sidecar_gets_the_id_in_either_order(tenant, order):
    tenant.apply(manifests.service_account("app", {CLIENT_ID: "id"}))
    assert client_ids(admit(tenant, labels={SIDECAR: order})) == {"main": "id", "sidecar": "id"}


def test_the_simulator_trusts_the_cluster_as_an_issuer(tenant):
    assert tenant.group
    identity = tenant.arm.create_identity(tenant.name, "by-hand")
    subject = f"system:serviceaccount:{tenant.name}:default"
    tenant.arm.federate(identity["id"], "default", tenant.bed.issuer, subject)

    assertion = tenant.kube.token("default")
    token = eventually(lambda: tenant.azure.exchange(identity["properties"]["clientId"], assertion))

    assert claims(token)["oid"] == identity["properties"]["principalId"]


def processes_in(folder: Path) -> list[str]:
    def works_there(process: Path) -> bool:
        try:
            return (process / "cwd").readlink() == folder
        except OSError:
            return False

    return [process.name for process in Path("/proc").glob("[0-9]*") if works_there(process)]


def test_a_bed_comes_up_as_documented_and_leaves_nothing_running(tmp_path):
    state = tmp_path / "it's an odd, long path" / ("x" * 100)
    users_config = tmp_path / "kubeconfig"
    users_config.write_text("not even YAML: [")
    users = {"KUBECONFIG": str(users_config), "AZURE_FEDERATED_TOKEN_FILE": "/users/token"}
    env = {**os.environ, **users, "PYTHONPATH": str(REPO / "e2e")}

    def run(*argv):
        return subprocess.run(argv, env=env, capture_output=True, text=True)

    command = (sys.executable, "-m", "bed", "--state", state)
    try:
        started = run(*command, "up", "--clock-speed=20")
        assert started.returncode == 0, started.stderr
        assert "already running" in run(*command, "up").stderr

        listed = run(state / "exec", "kubectl", "get", "azureprofiles", "-o", "json")
        assert [p["metadata"]["name"] for p in json.loads(listed.stdout)["items"]] == ["default"]
        assert "/users/token" not in run(state / "exec", "env").stdout
        bed = Bed(state)
        assert bed.azure.owner.identities("identities") == []
        zone = "resourceGroups/dns/providers/Microsoft.Network/dnszones/example.com"
        assert bed.azure.owner.get(zone)["name"] == "example.com"

        first = int((state / "operator.pid").read_text())
        bed.operator.crash()
        assert int((state / "operator.pid").read_text()) != first
        assert processes_in(state)
    finally:
        assert run(*command, "down").returncode == 0
    assert processes_in(state) == []
    assert users_config.read_text() == "not even YAML: ["


def test_a_folder_that_is_not_a_bed_is_left_alone(tmp_path):
    (tmp_path / "precious").touch()
    with pytest.raises(BedError, match="holds something other than a bed"):
        launch.up(tmp_path, launch.Options())
    assert (tmp_path / "precious").exists()


def test_a_second_cluster_shares_azure_but_not_the_issuer(bed, private_bed, tenant_on):
    second = private_bed(azure_of=bed, operator=False)
    tenant = tenant_on(second)

    assert second.issuer != bed.issuer
    assert bed.azure.owner.get(tenant.group)["name"] == tenant.name
    own_token = second.kube.token("azbind", "azbind-system")
    assert eventually(lambda: bed.azure.exchange(second.operator.client_id, own_token))
    refused(lambda: bed.azure.exchange(bed.operator.client_id, own_token), "AADSTS700211")


@pytest.mark.exclusive
def test_whatever_an_exclusive_test_breaks_is_restored(bed, tenant_on):
    settings, profile = bed.azure.settings(), bed.kube.get("AzureProfile", "default")["spec"]
    with beds.restored_afterwards(bed):
        bed.another_operator().start()
        bed.operator.stop()
        bed.azure.configure(pageSize=1, lag={"role": 5}, unconfirmed={"smallPages": True})
        bed.azure.control("POST", "faults", {"fault": "outage"})
        bed.kube.patch("AzureProfile", "default", {"spec": {"tags": {"left": "over"}}})
        bed.kube.delete("MutatingWebhookConfiguration", AZWI_CONFIGURATION)
        bed.kube.delete("CustomResourceDefinition", "workloadidentitybindings.azbind.dev")
        bed.restart_api_server("--enable-admission-plugins=AlwaysPullImages")

    assert bed.azure.settings() == settings
    assert bed.kube.get("AzureProfile", "default")["spec"] == profile
    assert bed.another_operator().pid is None
    tenant = tenant_on(bed)
    binding = tenant.bind()
    tenant.apply(manifests.deployment())
    (pod,) = tenant.wait_for_pods(client_id=binding.client_id)
    assert pod["spec"]["containers"][0]["imagePullPolicy"] != "Always"
