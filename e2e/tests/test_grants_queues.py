"""A Cosmos DB account runs one operation at a time, and a vault takes one write at a time."""

import json
from urllib.parse import parse_qs

import pytest

from harness import Activity, eventually
from harness.targets import EVERYTHING, Targets

ONLY_COSMOS = {"groups": [], "keyVaultPolicies": [], "appRoles": []}
A_DAY = 24 * 3600


def polls(activity):
    return [call for call in activity.arm_calls() if "/operationsStatus/" in call["path"]]


def test_bindings_that_share_an_account_and_a_vault_take_turns(tenant):
    targets = Targets(tenant)
    tenant.allow(**targets.rules)
    activity = tenant.activity()

    bindings = [tenant.declare(f"app-{number}", **targets.spec) for number in range(4)]

    for binding in bindings:
        binding.wait()
        assert targets.held(binding.principal_id) == EVERYTHING
    writes = activity.arm_writes()
    # A write out of turn gets 412 from the account, and 409 from the vault.
    assert [w["status"] for w in writes if "/sqlRoleAssignments/" in w["path"]] == [202] * 4
    assert [w["status"] < 300 for w in writes if "/accessPolicies/" in w["path"]] == [True] * 4


@pytest.mark.exclusive
def test_a_slow_account_delays_nobody_else_and_an_operation_survives_a_crash(bed, tenant_on):
    stuck, tenant = tenant_on(bed), tenant_on(bed)
    slow, targets = Targets(stuck), Targets(tenant)
    bed.operator.start(RUST_LOG="debug")
    everything = Activity(bed)
    bed.azure.configure(operationSeconds=A_DAY)
    stuck.allow(**slow.rules)
    waiting = [stuck.declare(f"app-{n}", **slow.spec | ONLY_COSMOS) for n in range(3)]
    for binding in waiting:
        binding.wait("RolesAssigned", False, message="one such change at a time")

    # Long enough for the crash to come before its end.
    bed.azure.configure(operationSeconds=120)
    activity = tenant.activity()
    tenant.allow(**targets.rules)
    binding = tenant.declare(**targets.spec)
    eventually(lambda: any(write["status"] == 202 for write in activity.arm_writes()))
    eventually(lambda: polls(everything))
    shown = [found.get() for found in (binding, *waiting)]
    bed.operator.crash()

    binding.wait()
    assert targets.held(binding.principal_id) == EVERYTHING
    assert len(targets.cosmos_assignments(binding.principal_id)) == 1
    assert not any(found.holds() for found in waiting)

    # An error is where a URL would most likely be quoted.
    bed.azure.configure(operationSeconds=20)
    with bed.azure.fault(fault="reset", path="/operationsStatus/", count=8):
        binding.update(cosmosRoles=[])
        binding.wait()
    assert targets.cosmos_assignments(binding.principal_id) == []

    shown += [write.body for write in everything.kube_writes()]
    text = json.dumps([shown, bed.kube.list("Event", "*"), bed.operator.log()])
    assert "operationsStatus" not in text and "operationResults/" not in text
    for poll in polls(everything):
        assert poll["status"] in (0, 200)
        assert parse_qs(poll["query"])["h"][0] not in text
    for found in waiting:
        found.update(deletionPolicy="Orphan")
