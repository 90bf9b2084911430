"""What the operator does not repeat for each binding. These count calls, so they run alone."""

import re
import time
from collections import Counter

import pytest

from harness import eventually
from harness.activity import Activity
from harness.binding import Resource
from harness.manifests import BINDING, PROFILE, grant, role

FLEET = 24
pytestmark = pytest.mark.exclusive


@pytest.fixture
def fleet(bed, tenant):
    """Settled, and with no drift check for a long while."""
    Resource(bed, PROFILE, "default").update(resyncInterval="1h")
    tenant.allow()
    reader = role("Reader", tenant.group)
    bindings = [tenant.declare(f"app-{number}", reader) for number in range(FLEET)]
    for binding in bindings:
        binding.wait()
    eventually(lambda: not tenant.kube.list(BINDING, labels="!azbind.dev/indexed"))
    tenant.activity_from_rest()
    return bindings


def requests(bed, verb, resource):
    """How many the API server has answered since it started."""
    line = rf'^apiserver_request_total{{.*resource="{resource}".*verb="{verb}".*}} (\d+)$'
    return sum(map(int, re.findall(line, bed.kube.request("GET", "/metrics"), re.M)))


def conditions(tenant, kind):
    found = (c for b in tenant.kube.list(BINDING) for c in b["status"].get("conditions", []))
    return Counter(c["reason"] for c in found if c["type"] == kind)


def test_an_outage_is_probed_and_logged_once_and_everybody_recovers(bed, tenant, fleet):
    logged = len(bed.operator.log())
    with bed.azure.fault(fault="error", status=503, clientId=bed.operator.client_id):
        for binding in fleet:
            binding.update(identity={"tags": {"edited": "yes"}})
        eventually(lambda: conditions(tenant, "Synced") == {"AzureUnavailable": FLEET})
        eventually(lambda: bed.operator.log("holding calls back"))
        tenant.activity_from_rest()
        activity, lines = Activity(bed), len(bed.operator.log())
        eventually(lambda: len(activity.arm_calls()) >= 5)
        probed = {call["path"] for call in activity.arm_calls()}
        assert (probed, len(bed.operator.log())) == ({tenant.arm.subscription}, lines)

    eventually(lambda: conditions(tenant, "Synced") == {"Succeeded": FLEET})
    said = "\n".join(bed.operator.log()[logged:])
    assert (said.count("holding calls back"), said.count("Azure answers again")) == (1, 1)


def test_one_tenants_failures_are_no_outage(bed, tenant, tenant_on, fleet):
    logged = len(bed.operator.log("holding calls back"))
    with tenant.fault("error", status=503):
        for binding in fleet:
            binding.update(identity={"tags": {"edited": "yes"}})
        eventually(lambda: conditions(tenant, "Synced") == {"AzureUnavailable": FLEET})
        tenant_on(bed).bind()
    assert len(bed.operator.log("holding calls back")) == logged


def test_a_policy_edit_and_a_relist_read_only_the_bindings_that_they_change(bed, tenant, fleet):
    zoned = tenant.bind("zoned")
    tenant.activity_from_rest()
    before = requests(bed, "GET", "serviceaccounts"), requests(bed, "GET", f"{BINDING.lower()}s")
    tenant.allow(grant("Reader", tenant.group))
    eventually(lambda: conditions(tenant, "Authorized") == {"Succeeded": FLEET, "PolicyDenied": 1})
    tenant.activity_from_rest()
    assert requests(bed, "GET", "serviceaccounts") - before[0] < FLEET / 4
    assert requests(bed, "GET", f"{BINDING.lower()}s") - before[1] < FLEET / 4

    bed.restart_api_server()
    tenant.kube.delete("ServiceAccount", "app-0")
    eventually(lambda: tenant.kube.list("ServiceAccount", fields="metadata.name=app-0"))
    tenant.activity_from_rest()
    assert requests(bed, "GET", f"{BINDING.lower()}s") < FLEET / 2
    assert not zoned.holds()


def test_a_restore_and_a_mass_deletion_share_their_searches(bed, tenant, fleet):
    def searches(activity):
        """Listings that name no principal and no identity."""
        calls = (c for c in activity.arm_calls() if "principalId" not in str(c.get("query")))
        return sum(c["path"].endswith(("roleAssignments", "AssignedIdentities")) for c in calls)

    bed.operator.stop()
    for binding in fleet:
        tenant.kube.patch(BINDING, binding.name, {"status": None}, sub="status")
    activity, lists = Activity(bed), requests(bed, "LIST", "serviceaccounts")
    bed.operator.start()
    eventually(lambda: conditions(tenant, "Ready") == {"Succeeded": FLEET})
    assert (searches(activity) <= 4, activity.arm_writes()) == (True, [])
    assert requests(bed, "LIST", "serviceaccounts") - lists < FLEET / 4

    activity = Activity(bed)
    for binding in fleet:
        binding.delete(wait=False)
    eventually(lambda: not tenant.kube.list(BINDING))
    assert searches(activity) <= 4
    eventually(lambda: not tenant.kube.list("GuardIndex"))


def test_a_loop_of_reconcile_requests_is_limited_and_status_says_so(bed, tenant, tenant_on):
    bed.operator.start(AZBIND_CLOCK_SPEED="1")
    binding, neighbour = tenant.bind(), tenant_on(bed).bind()
    numbers = iter(range(10_000))

    def ask_until_limited():
        tenant.kube.annotate(BINDING, "app", {"azbind.dev/reconcile": str(next(numbers))})
        return binding.condition("ReconcileLimited")

    assert eventually(ask_until_limited)["reason"] == "RateLimited"
    activity = tenant.activity()
    began = time.monotonic()
    for _ in range(50):
        ask_until_limited()
    # One turn in six seconds, and one that may have been under way.
    assert activity.drift_checks() <= 2 + (time.monotonic() - began) / 6 and binding.holds()
    neighbour.reconcile()

    last = binding.get()["metadata"]["annotations"]["azbind.dev/reconcile"]
    eventually(lambda: binding.status.get("lastHandledReconcile") == last)
    assert not binding.condition("ReconcileLimited")


def test_a_huge_denied_binding_is_served_once_a_policy_allows_it(tenant):
    condition = f"@Resource[Microsoft.Storage/storageAccounts:name] StringEquals '{'a' * 8000}'"
    binding = tenant.declare("app", *[role("Reader", tenant.group, condition=condition)] * 100)
    binding.wait("Ready", False, reason="PolicyDenied")
    tenant.allow()
    binding.wait("Authorized")
