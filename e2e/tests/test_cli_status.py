"""`azbind status` and `reconcile`, and how the command line reaches the cluster and Azure."""

import json
import subprocess

import pytest
import yaml

from bed.util import free_port
from harness import eventually, manifests, role
from harness.cli import SIGNED_OUT, documents, on_terminal, report


def test_the_chain_is_a_tree(tenant):
    binding = tenant.bind(configMap={"name": "ids"})
    tenant.apply(manifests.deployment(replicas=2))
    tenant.wait_for_pods(count=2, client_id=binding.client_id)
    identity = binding.identity_id.rpartition("/")[2]

    assert tenant.azbind("status", "app").stdout.splitlines() == [
        f"✓ {tenant.name}/app  Ready",
        "├─ identity",
        f"│  └─ ✓ identities/{identity}  client id {binding.client_id}",
        "├─ credentials",
        f"│  └─ ✓ system:serviceaccount:{tenant.name}:app",
        "├─ roles",
        f"│  └─ ✓ DNS Zone Contributor at {tenant.zone}",
        "├─ accounts",
        "│  └─ ✓ app",
        "├─ config map",
        "│  └─ ✓ ids",
        "└─ workloads",
        "   └─ ✓ Deployment app  2 pods",
    ]


def test_it_shows_which_link_is_broken_as_json_and_yaml(tenant):
    tenant.allow()
    tenant.declare("app", role("Owner", tenant.group)).wait("Stalled")

    data = report(tenant, "status")

    (chain,) = data["bindings"]
    assert (chain["health"], chain["reason"]) == ("broken", "PolicyDenied")
    assert [link["detail"] for link in chain["roles"]] == ["denied by policy"]
    assert yaml.safe_load(tenant.azbind("status", "-o", "yaml").stdout) == data


def test_kubectl_get_fits_a_terminal_and_keeps_the_message_for_wide_output(tenant):
    tenant.allow()
    binding = tenant.declare("external-dns", role("Owner", tenant.group))
    binding.wait("Stalled")

    narrow = tenant.kubectl("get", "wib").stdout

    assert "PolicyDenied" in narrow
    assert max(map(len, narrow.splitlines())) <= 80
    assert binding.condition("Ready")["message"] in tenant.kubectl("get", "wib", "-owide").stdout


def test_watch_follows_a_binding_to_ready(tenant, tmp_path):
    binding = tenant.declare()
    binding.wait("Ready", False, reason="PolicyDenied")
    output = tmp_path / "output"
    command = [tenant.bed.bin / "azbind", "status", "--watch", "-n", tenant.name]
    with output.open("w") as file:
        watch = subprocess.Popen(command, env=tenant.bed.environment(), stdout=file)
    tenant.cleanup.callback(watch.wait)
    tenant.cleanup.callback(watch.terminate)
    eventually(lambda: "app  PolicyDenied" in output.read_text())

    tenant.allow()

    eventually(lambda: f"✓ {tenant.name}/app  Ready" in output.read_text())


def test_it_follows_kubectls_habits_and_runs_as_its_plugin(tenant):
    tenant.bind()
    ours = f"{tenant.name}/app"
    context = tenant.kubectl("config", "current-context").stdout.strip()
    elsewhere = {"KUBECONFIG": "/nonexistent"}

    assert ours not in tenant.azbind("status", "-n", "default").stdout
    assert ours in tenant.azbind("status", "-n", "default", "-A").stdout
    flags = "--kubeconfig", tenant.kubeconfig, "--context", context
    assert ours in tenant.azbind("status", *flags, env=elsewhere).stdout
    assert ours in tenant.kubectl("azbind", "status").stdout
    assert "Usage: kubectl azbind" in tenant.kubectl("azbind", "--help").stdout


def test_each_kind_of_failure_has_its_exit_code(tenant, tmp_path):
    tenant.declare("external-dns", roleAssignments=[])
    unreachable = tmp_path / "kubeconfig"
    closed = f"https://127.0.0.1:{free_port()}"
    unreachable.write_text(tenant.kubeconfig.read_text().replace(tenant.bed.api_url, closed))

    for args, code, words in (
        (["status", "external-dsn"], 2, "did you mean external-dns?"),
        (["status", "--context", "absent"], 2, "no cluster is configured"),
        (["status", "../../secrets"], 2, "is not the name of"),
        (["status", "--kubeconfig", unreachable], 3, "the API server cannot be reached"),
    ):
        done = tenant.azbind(*args, check=False)
        assert (done.returncode, done.stdout) == (code, "")
        assert words in done.stderr


def test_control_characters_from_the_cluster_never_reach_the_terminal(tenant):
    binding = tenant.declare(suspend=True)
    binding.wait("Ready", False)
    forged = {"role": "\x1b]0;title\x07", "scope": "a\nb", "state": "Assigned"}
    patch = json.dumps({"status": {"roleAssignments": [forged]}})
    tenant.kubectl("patch", "wib", "app", "--subresource=status", "--type=merge", "-p", patch)

    command = [tenant.bed.bin / "azbind", "status", "-n", tenant.name]
    _, shown = on_terminal(command, tenant.bed.environment())

    assert "\\u001b]0;title\\u0007 at a\\u000ab" in shown
    assert "\x1b]" not in shown


def test_without_variables_it_asks_az_and_says_what_to_do_if_that_fails(tenant, tmp_path):
    tenant.allow()
    az = tmp_path / "az"
    token = {"accessToken": tenant.azure.owner_token(), "expires_on": 2**32, "tokenType": "Bearer"}
    env = {**SIGNED_OUT, "PATH": f"{tmp_path}:{tenant.bed.bin}:/bin"}
    text = documents(manifests.binding("app"))

    az.write_text("#!/bin/sh\necho \"ERROR: Please run 'az login'\" >&2; exit 1\n")
    az.chmod(0o755)
    refused = tenant.azbind("plan", "-f", "-", stdin=text, env=env, check=False)
    az.write_text(f"#!/bin/sh\necho '{json.dumps(token)}'\n")
    planned = tenant.azbind("plan", "-f", "-", stdin=text, env=env)

    assert refused.returncode == 3
    assert "run `az login`, or set AZURE_TENANT_ID" in refused.stderr
    assert "+ identity" in planned.stdout


def test_reconcile_returns_once_the_drift_is_repaired(tenant):
    tenant.profile(resyncInterval="1h")
    binding = tenant.bind(profile=tenant.name)
    # Until a read has shown the credential, its absence passes for Azure's lag.
    binding.reconcile()
    tenant.arm.delete(binding.credentials()[0]["id"])

    assert report(tenant, "reconcile", "app")["succeeded"]

    assert len(binding.credentials()) == 1


def test_reconcile_fails_with_the_bindings_reason(tenant):
    binding = tenant.bind()
    with tenant.fault("error", status=403, code="AuthorizationFailed"):
        result = report(tenant, "reconcile", "app", exit_code=1)

    assert result["reason"] == "AzureForbidden"
    assert binding.holds("Ready")


@pytest.mark.exclusive
def test_reconcile_times_out_without_an_operator(bed, tenant):
    tenant.bind()
    bed.operator.stop()

    result = report(tenant, "reconcile", "app", "--timeout", "1s", exit_code=1)

    assert result["reason"] == "TimedOut"
