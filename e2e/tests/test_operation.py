"""The operator as a process: how it starts, fails to start, hands over, and reports."""

import copy
import json
import re
import signal
import subprocess
import time
from datetime import datetime

import pytest

from bed.config import OPERATOR_NAMESPACE
from bed.install import CHART
from harness import CLIENT_ID, Activity, consistently, eventually, manifests
from harness.workloads import roles_of

CRD = "CustomResourceDefinition"
BINDINGS = "workloadidentitybindings.azbind.dev"


def failed_start(bed, *flags, **env):
    """What a further replica prints before it gives up."""
    replica = bed.another_operator(f"failing-{time.monotonic_ns()}")
    command, env = [replica.binary, *flags], replica.environment(**env)
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=90)
    assert done.returncode in (1, 2), done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--pace=0", "must be a number from 0.01"),
        ("--pace=NaN", "must be a number from 0.01"),
        ("--max-rollouts=0", "--max-rollouts"),
        ("--revoke-grace=5", "not a duration such as 30s"),
        ("--stall-grace=9000h", "at most a year"),
        ("--leader-election=maybe", "possible values: true, false"),
        ("--log-level=verbose", "neither a level"),
        ("--http-address=8080", "--http-address"),
        ("--pase=1", "a similar argument exists: '--pace'"),
    ],
)
def test_a_bad_flag_stops_it(bed, flag, message):
    assert message in failed_start(bed, flag)


def test_a_port_in_use_stops_it(bed):
    taken = f"127.0.0.1:{bed.config.api_port}"
    assert "choose another --http-address" in failed_start(bed, AZBIND_HTTP_ADDRESS=taken)


def test_no_cluster_stops_it(bed, tmp_path):
    assert "set KUBECONFIG" in failed_start(bed, KUBECONFIG=str(tmp_path / "absent"))


def test_the_wrong_namespace_stops_it(bed):
    log = failed_start(bed, AZBIND_NAMESPACE="default", AZBIND_LEADER_ELECTION="true")
    assert "may not get leases named azbind in default" in log


def test_a_broken_installation_stops_it(private_bed):
    bed = private_bed(operator=False)

    def stops_with(message):
        last = json.loads(failed_start(bed).splitlines()[-1])
        assert last["level"] == "ERROR"
        assert message in last["message"]

    field = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/inventory"
    bed.kube.patch(
        CRD, BINDINGS, [{"op": "remove", "path": f"{field}/items/properties/grants"}], how="json"
    )
    stops_with("lacks .status.inventory[].grants: upgrade to the azbind-crds chart")

    bed.kube.delete(CRD, BINDINGS)
    eventually(lambda: not bed.kube.find(CRD, BINDINGS))
    stops_with(f"the CRD {BINDINGS} is not installed: install the azbind-crds chart")

    rules = bed.kube.get("ClusterRole", "azbind")["rules"]
    fewer = [rule for rule in rules if rule.get("resources") != ["pods/eviction"]]
    bed.kube.patch("ClusterRole", "azbind", {"rules": fewer})
    stops_with("may not create pods/eviction: apply the RBAC of the azbind chart")


def leads(replica):
    return replica.metrics()["azbind_leader"] == 1


def lease(bed):
    return bed.kube.get("Lease", "azbind", OPERATOR_NAMESPACE)["spec"]


def seconds_until_acquired(bed, since):
    return datetime.fromisoformat(lease(bed)["acquireTime"]).timestamp() - since


@pytest.fixture
def cluster(private_bed):
    """A bed with a leader and a standby. It is private, since these tests mostly wait."""
    bed = private_bed(operator_env={"AZBIND_LEADER_ELECTION": "true"})
    eventually(lambda: leads(bed.operator))
    standby = bed.another_operator()
    standby.start()
    return bed, bed.operator, standby


def test_the_standby_takes_over(cluster, tenant_on):
    bed, first, second = cluster
    tenant = tenant_on(bed)
    binding = tenant.bind()
    assert second.metrics()["azbind_leader"] == 0
    assert not any(
        name.startswith(("azbind_bindings", "azbind_azure")) for name in second.metrics()
    )

    stopped_at = time.time()
    first.stop(signal.SIGTERM)
    eventually(lambda: leads(second))
    assert 0 < seconds_until_acquired(bed, stopped_at) < 2
    binding.reconcile()

    first.start()
    killed_at = time.time()
    second.stop(signal.SIGKILL)
    eventually(lambda: leads(first))
    assert 5 < seconds_until_acquired(bed, killed_at) < 20
    binding.reconcile()


def test_a_leader_paused_past_its_lease_writes_nothing(cluster, tenant_on):
    bed, first, second = cluster
    tenant = tenant_on(bed)
    binding = tenant.bind()
    # A write that has started may still land, so let the leader come to rest.
    Activity.from_rest(bed)

    with first.paused():
        eventually(lambda: leads(second))
        Activity.from_rest(bed)
        # With both paused, any write can only be the old leader's, which wakes to pending work.
        second.send(signal.SIGSTOP)
        holder = lease(bed)["holderIdentity"]
        tenant.arm.delete(binding.assignments()[0]["id"])
        tenant.kube.annotate("ServiceAccount", "app", {CLIENT_ID: None})
        late = tenant.declare("late")
        tenant.kube.annotate(binding.kind, "app", {"azbind.dev/reconcile": "now"})
        activity = Activity(bed)

    eventually(lambda: first.log("lost the lease"))
    consistently(lambda: not (activity.arm_writes() or activity.kube_writes()), seconds=3)
    assert lease(bed)["holderIdentity"] == holder

    second.stop(signal.SIGKILL)
    bed.kube.patch("Lease", "azbind", {"spec": {"holderIdentity": None}}, OPERATOR_NAMESPACE)
    late.wait()
    eventually(lambda: binding.assignments() and tenant.annotations()[CLIENT_ID])


def test_it_stands_by_through_an_outage_of_the_api_server(private_bed, tenant_on):
    bed = private_bed(operator_env={"AZBIND_LEADER_ELECTION": "true"})
    eventually(lambda: leads(bed.operator))
    pid = bed.operator.pid

    bed.supervisor.stop("kube-apiserver")
    eventually(lambda: bed.operator.log("lost the lease"))
    assert not leads(bed.operator)
    assert bed.operator.http("/healthz")[0] == 200

    bed.restart_api_server()
    tenant_on(bed).bind()
    assert bed.operator.pid == pid


def test_metrics_follow_the_work(private_bed, tenant_on):
    bed = private_bed(operator_env={"AZBIND_STALL_GRACE": "1s"})
    tenant = tenant_on(bed)

    def total(*parts):
        samples = bed.operator.metrics().items()
        return sum(value for series, value in samples if all(part in series for part in parts))

    binding = tenant.bind(restart={"policy": "Never"})
    tenant.declare("lost", profile="absent")
    tenant.declare("resting", suspend=True)
    for state in ("ready", "stalled", "suspended"):
        eventually(lambda state=state: total(f'azbind_bindings{{state="{state}"}}') == 1)
    assert total("azbind_bindings{") == 3
    eventually(lambda: total('azbind_profiles{state="ready"}') == 1)
    eventually(lambda: total("azbind_binding_time_to_ready_seconds_count") == 1)
    assert total("azbind_azure_calls_total", 'result="ok"') >= 3
    assert total("azbind_drift_repairs_total") == 0

    tenant.arm.delete(binding.assignments()[0]["id"])
    binding.reconcile()
    eventually(lambda: total("azbind_drift_repairs_total") == 1)

    with bed.azure.fault(fault="throttle", retryAfter=1, count=1, clientId=bed.operator.client_id):
        binding.reconcile()
        eventually(lambda: total("azbind_azure_calls_total", 'result="throttled"') == 1)

    tenant.apply(manifests.deployment(replicas=2))
    tenant.wait_for_pods(count=2, client_id=binding.client_id)
    binding.update(identity={"name": "other"})
    eventually(lambda: total("azbind_outdated_pods") == 2)
    binding.update(restart={"policy": "Rolling"})
    eventually(lambda: total("azbind_restarts_total") == 1 and total("azbind_outdated_pods") == 0)

    page = bed.operator.http("/metrics")[1]
    assert tenant.name not in page
    for shipped in (CHART / "monitoring").iterdir():
        used = set(re.findall(r"azbind_\w+", shipped.read_text()))
        assert used <= set(re.findall(r"^\w+", page, re.MULTILINE)), shipped.name
    assert all(json.loads(line)["level"] for line in bed.operator.log())


def test_nothing_is_granted_or_revoked_while_the_watch_on_policies_fails(private_bed, tenant_on):
    bed = private_bed()
    tenant = tenant_on(bed)
    policy = tenant.allow()
    working = tenant.bind("working")
    stale = 'azbind_cache_stale{kind="policies"}'
    rules = bed.kube.get("ClusterRole", "azbind")["rules"]
    blind = copy.deepcopy(rules)
    blind[0]["resources"].remove("workloadidentitypolicies")

    bed.kube.patch("ClusterRole", "azbind", {"rules": blind})
    # A watch that is open outlives the right to it.
    bed.restart_api_server()
    only_policies = (503, "the watch on policies is failing; see the log\n")
    eventually(lambda: bed.operator.http("/readyz") == only_policies)
    assert bed.operator.metrics()[stale] == 1
    activity = tenant.activity()
    policy.delete()
    late = tenant.declare("late")
    consistently(lambda: not activity.arm_writes() and working.holds("Ready"), seconds=5)
    assert bed.operator.http("/healthz")[0] == 200

    bed.kube.patch("ClusterRole", "azbind", {"rules": rules})
    late.wait("Authorized", False, reason="PolicyDenied")
    assert activity.arm_writes() == []
    assert bed.operator.http("/readyz")[0] == 200
    assert bed.operator.metrics()[stale] == 0


@pytest.mark.exclusive
def test_narrowing_a_policy_stops_the_writes_that_wait_in_the_pacer(tenant):
    zones = [tenant.new_zone(f"z{n}.example.com") for n in range(100)]
    policy = tenant.allow()
    # At this pace the first window of the rate limit holds a part of the writes, and the next
    # one opens long after the test has ended.
    tenant.bed.operator.start(AZBIND_PACE="0.05")
    activity = tenant.activity()

    def granted():
        return [w for w in activity.arm_writes() if "/roleAssignments/" in w["path"]]

    binding = tenant.declare("app", *(manifests.role("Reader", zone) for zone in zones))
    eventually(granted)
    policy.update(grants=[manifests.grant("Reader", zones[0])])

    binding.wait("Authorized", False, reason="PolicyDenied")
    count = len(granted())
    assert count < len(zones)
    consistently(lambda: len(granted()) == count)
    tenant.bed.operator.start()


def test_a_binding_with_the_longest_name_works_and_has_events(tenant):
    binding = tenant.bind("a" * 235 + "." + "b" * 17, configMap={"name": "c" * 253})
    eventually(lambda: binding.events("Ready") and binding.events("IdentityCreated"))

    for count in (1, 2):
        tenant.arm.delete(binding.assignments()[0]["id"])
        binding.reconcile()
        eventually(
            lambda count=count: (
                [e.get("series", {"count": 1})["count"] for e in binding.events("DriftRepaired")]
                == [count]
            )
        )
    binding.delete()


@pytest.mark.parametrize(
    ("parent", "child"),
    [
        ("Microsoft.Storage/storageAccounts/site", "blobServices/default/containers/$web"),
        ("Microsoft.Sql/servers/main", "databases/C# + O'Brien; [été]"),
    ],
)
def test_a_scope_may_have_any_name_that_azure_allows(tenant, parent, child):
    parent = tenant.arm.id(f"{tenant.group}/providers/{parent}")
    scope = f"{parent}/{child}"
    for resource in (parent, scope):
        tenant.azure.control("POST", "resources", {"id": resource})
    tenant.allow(manifests.grant("Reader", scope))

    binding = tenant.bind("app", manifests.role("Reader", scope))

    assert [one["properties"]["scope"] for one in binding.assignments()] == [scope]
    activity, principal = tenant.activity_from_rest(), binding.principal_id
    binding.reconcile()
    assert activity.arm_writes() == []
    binding.delete()
    assert roles_of(tenant, principal) == []
