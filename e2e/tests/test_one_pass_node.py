"""One pass and a planned replacement, in real pods that use Microsoft's SDKs."""

import pytest

from bed.webhooks import SIDECAR
from harness import client_ids, eventually, manifests, role
from harness.charts import write_chart
from harness.tenant import DNS_ROLE
from harness.workloads import identity_exists, replace_identity, replica_sets

pytestmark = pytest.mark.node

# Longer than the simulator takes, at the tests' clock speed, to honour a credential and a role.
PATIENT = {"propagationDelay": "4s", "replacementDelay": "4s"}


def program(image, name, *args, ready_file):
    probe = {"exec": {"command": ["test", "-e", ready_file]}, "periodSeconds": 1}
    command = ["python", f"/programs/{name}.py", *args]
    return {"image": image, "command": command, "readinessProbe": probe | {"timeoutSeconds": 30}}


def crashes(pod):
    statuses = pod["status"].get("containerStatuses", [])
    return [
        s
        for s in statuses
        if s["restartCount"] or s["state"].get("terminated", {}).get("exitCode") == 1
    ]


@pytest.mark.parametrize("sidecar", ["before", "after"])
def test_after_helm_install_each_container_writes_a_record(tenant, python, tmp_path, sidecar):
    tenant.allow()
    tenant.profile(**PATIENT)
    seen = tenant.record_pods()
    zone = tenant.arm.id(tenant.zone)
    writer = program(python, "write_record", zone, "a", "--stay", ready_file="/tmp/written")
    accounts = [{"name": "app", "mode": "Annotate"}]
    chart = write_chart(
        tmp_path,
        manifests.service_account("app"),
        manifests.deployment(guard=True, container=writer, labels={SIDECAR: sidecar}),
        manifests.binding(
            "app", role(DNS_ROLE, zone), profile=tenant.name, serviceAccounts=accounts
        ),
    )

    tenant.helm("install", "app", chart, "--wait", "--timeout=200s")

    client_id = tenant.binding().client_id
    assert [client_ids(pod) for pod in seen.pods()] == [{"main": client_id, "sidecar": client_id}]
    [pod] = tenant.wait_for_pods()
    assert not crashes(pod)
    for container in ("main", "sidecar"):
        log = tenant.kube.logs(pod["metadata"]["name"], container)
        assert log == f"wrote a.{tenant.name}.example.com\n"
    assert tenant.arm.get(f"{zone}/TXT/a")["properties"]["TXTRecords"] == [{"value": [client_id]}]


def test_a_planned_replacement_fails_no_call(tenant, python):
    tenant.profile(**PATIENT)
    binding = tenant.bind(profile=tenant.name)
    old, old_identity = binding.client_id, binding.identity_id
    crashed = []
    tenant.cleanup.enter_context(tenant.kube.watch("Pod", lambda _, p: crashed.extend(crashes(p))))
    activity = tenant.activity()
    reader = program(python, "keep_reading", tenant.arm.id(tenant.zone), ready_file="/tmp/working")
    tenant.apply(manifests.deployment(guard=True, container=reader))
    tenant.wait_for_pods(client_id=old)

    new = replace_identity(binding)

    tenant.wait_for_pods(client_id=new)
    eventually(lambda: not identity_exists(tenant, old_identity))
    calls = len(activity.arm_calls(new))
    eventually(lambda: len(activity.arm_calls(new)) > calls)
    assert not crashed
    for client_id in (old, new):
        assert {call["status"] for call in activity.arm_calls(client_id)} == {200}
    assert replica_sets(tenant) == 2
