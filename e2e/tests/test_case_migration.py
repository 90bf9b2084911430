"""docs/guides/migration.md, run as written with the real OpenTofu."""

import os
import shutil
import sys
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import yaml

from bed import opentofu
from harness import CLIENT_ID, REPO, HttpError, docs, eventually, inspect_azure, manifests, refused
from harness.examples import EXAMPLES

PAGE = "docs/guides/migration.md"
ZONE = "resourceGroups/dns/providers/Microsoft.Network/dnszones/example.com"
DNS = "DNS Zone Contributor"


def shell_in(bed, home):
    """Its commands can reach the bed and nothing else."""
    programs = opentofu.locate()
    env = {
        **opentofu.environment(bed.azure, bed.pki.ca_file),
        "HOME": str(home),
        "PATH": f"{bed.bin}:{programs}/bin:{os.environ['PATH']}",
        "PYTHONPATH": str(REPO / "e2e"),
        "TF_VAR_issuer": bed.issuer,
        "TF_VAR_dns_group": bed.azure.owner.id("resourceGroups/dns"),
        "TF_CLI_ARGS_init": f"-plugin-dir={programs}/plugins",
        "TF_CLI_ARGS_apply": "-parallelism=50",
    }
    ports = f"{urlsplit(bed.azure.url).port},{bed.config.api_port}"

    def run(script):
        bash = ("bash", "-euo", "pipefail", "-c", f"cd\n{script}")
        return bed.run(sys.executable, "-m", "bed.isolate", ports, *bash, env=env, timeout=400)

    return run


@contextmanager
def calling(call, names):
    """Calls for one name after another until the block ends. None of them may fail."""
    stop, calls, failures = threading.Event(), [], []

    def loop():
        while not stop.wait(0.1):
            calls.append(name := names[len(calls) % len(names)])
            try:
                call(name)
            except (HttpError, OSError) as error:
                failures.append(f"{name}: {error}")

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
        last_round = len(calls) + len(names)
        eventually(lambda: len(calls) > last_round)
    finally:
        stop.set()
        thread.join()
    assert failures == []


def test_twenty_identities_move_from_opentofu_while_their_workloads_call(
    private_bed, tenant_on, tmp_path
):
    bed = private_bed(operator=False, cluster_name="prod")
    shop, arm, run = tenant_on(bed, "shop"), bed.azure.owner, shell_in(bed, tmp_path)
    shutil.copytree(EXAMPLES / "migration", tmp_path / "terraform")
    arm.create_group("shop-identities")
    run("git init -q gitops; cd gitops; git config user.name test; git config user.email test")
    run("cd terraform; tofu init; tofu apply -auto-approve")
    ids = {one["name"]: one["properties"] for one in arm.identities("shop-identities")}
    assert len(ids) == 20
    shop.apply(*(manifests.service_account(n, {CLIENT_ID: ids[n]["clientId"]}) for n in ids))
    shop.apply(manifests.deployment("app-01"))
    (pod,) = shop.wait_for_pods("app-01", client_id=ids["app-01"]["clientId"])
    tokens = {name: shop.kube.token(name) for name in ids}

    def sign_in(name):
        return bed.azure.arm_as(ids[name]["clientId"], tokens[name])

    def call(name):
        workload = sign_in(name)
        return workload.get("resourceGroups/dns") and workload.write_record(ZONE, name)

    def assignments():
        held = (inspect_azure.assignments(bed, one["principalId"]) for one in ids.values())
        return {assignment["id"] for own in held for assignment in own}

    eventually(lambda: all(call(name) for name in ids))
    before = assignments()

    with calling(call, list(ids)):
        imported = run(docs.block(PAGE, "azbind import"))
        assert "Plan: 20 to update, 80 to adopt." in imported.stdout

        run(docs.block(PAGE, "azbind bootstrap"))
        values = yaml.safe_load((tmp_path / "values.yaml").read_text())
        bed.operator.start(AZURE_CLIENT_ID=values["credential"]["clientId"])

        # The other way to let go, on a copy of the state.
        printed = imported.stderr[imported.stderr.index("for id in") :]
        copy = "cp -r terraform copy; cd copy\n"
        run(copy + printed.replace("terraform state", "tofu state"))
        assert run("cd copy; tofu state list").stdout == ""

        run(docs.block(PAGE, "removed {"))
        assert run("cd terraform; tofu state list").stdout == ""

        shown = run(docs.block(PAGE, "wait wib")).stdout
        assert "40 grants, 0 unmanaged" in shown
        assert shown.count("  managed ") == 40
    assert assignments() == before
    assert {name: shop.binding(name).client_id for name in ids} == {
        name: one["clientId"] for name, one in ids.items()
    }

    manifest = tmp_path / "gitops/shop.yaml"
    objects = list(yaml.safe_load_all(manifest.read_text()))
    (edited,) = (one["spec"] for one in objects if one["metadata"]["name"] == "app-01")
    edited["roleAssignments"] = [r for r in edited["roleAssignments"] if r["role"] != "Reader"]
    manifest.write_text(yaml.safe_dump_all(objects))
    run(docs.block(PAGE, "Take Reader"))

    assert inspect_azure.roles(bed, ids["app-01"]["principalId"]) == [DNS]
    assert len(before - assignments()) == 1
    read = "resourceGroups/dns"
    eventually(lambda: refused(lambda: sign_in("app-01").get(read), "AuthorizationFailed"))
    assert [one["metadata"]["uid"] for one in shop.pods()] == [pod["metadata"]["uid"]]
