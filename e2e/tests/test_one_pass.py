"""A binding and its workload, applied together, end up running with the identity."""

import itertools

import pytest

from bed.stand_in_node import FINISH_AFTER
from bed.webhooks import SIDECAR
from harness import client_ids, consistently, eventually, manifests, role
from harness.charts import write_chart
from harness.tenant import DNS_ROLE
from harness.workloads import refusal, replica_sets, uids

WAKE = "azbind.dev/wake"
CHARTS_ACCOUNT = [{"name": "app", "mode": "Annotate"}]


def binding_for(tenant, name="app", **spec):
    return manifests.binding(name, role(DNS_ROLE, tenant.zone), **spec)


@pytest.mark.parametrize("sidecar", ["before", "after"])
def test_helm_installs_in_one_pass(tenant, tmp_path, sidecar):
    tenant.allow()
    seen = tenant.record_pods()
    chart = write_chart(
        tmp_path,
        manifests.service_account("app"),
        manifests.deployment(replicas=2, guard=True, labels={SIDECAR: sidecar}),
        binding_for(tenant, serviceAccounts=CHARTS_ACCOUNT),
    )

    tenant.helm("install", "app", chart, "--wait", "--timeout=120s")

    client_id = tenant.binding().client_id
    assert [client_ids(pod) for pod in seen.pods()] == [
        {"main": client_id, "sidecar": client_id}
    ] * 2
    assert replica_sets(tenant) == 1


def test_helm_runs_a_job_once_on_an_account_that_azbind_creates(tenant, tmp_path):
    tenant.allow()
    seen = tenant.record_pods()
    chart = write_chart(tmp_path, manifests.job(guard=True), binding_for(tenant))

    tenant.helm("install", "app", chart, "--wait", "--wait-for-jobs", "--timeout=120s")

    eventually(lambda: tenant.kube.get("Job", "app")["status"]["succeeded"] == 1)
    assert [client_ids(pod) for pod in seen.pods()] == [{"main": tenant.binding().client_id}]


def test_every_apply_order_works_as_flux_applies(tenant):
    tenant.allow()
    seen = tenant.record_pods()
    orders = {"-".join(o): o for o in itertools.permutations(["account", "workload", "binding"])}

    def apply(name, part):
        manifest = {
            "account": manifests.service_account(name),
            "workload": manifests.deployment(name, guard=True),
            "binding": binding_for(tenant, name),
        }[part]
        tenant.kube.apply(manifest, manager="kustomize-controller", force=True, dry_run=True)
        tenant.apply(manifest, manager="kustomize-controller")

    for name, order in orders.items():
        for part in order:
            apply(name, part)

    for name, order in orders.items():
        binding = tenant.binding(name)
        binding.wait()
        tenant.wait_for_pods(name, client_id=binding.client_id)
        for part in order:
            apply(name, part)
        binding.wait("WorkloadsCurrent")
    for name in orders:
        assert [client_ids(p) for p in seen.pods(name)] == [
            {"main": tenant.binding(name).client_id}
        ]
        assert replica_sets(tenant, name) == 1


def test_publishing_wakes_every_kind_and_again_while_it_stays_short(tenant):
    seen = tenant.record_pods()
    common = {"account": "app", "guard": True}
    names = ("deployment", "stateful", "daemon", "job")
    tenant.apply(
        manifests.service_account("app"),
        manifests.deployment("deployment", **common),
        manifests.stateful_set("stateful", **common),
        manifests.daemon_set("daemon", **common),
        manifests.job("job", annotations={FINISH_AFTER: "never"}, **common),
    )
    for name in names:
        assert "waiting for a WorkloadIdentityBinding" in refusal(tenant, name)
    tenant.freeze_azwi_cache()

    binding = tenant.bind()

    def wakes(kind):
        [maker] = tenant.kube.list(kind)
        return int(maker["metadata"]["annotations"][WAKE].rpartition(".")[2])

    eventually(lambda: min(map(wakes, ("ReplicaSet", "StatefulSet", "DaemonSet", "Job"))) >= 2)
    tenant.thaw_azwi_cache()
    for name in names:
        tenant.wait_for_pods(name, client_id=binding.client_id)
    assert len(seen.pods()) == len(names)
    assert replica_sets(tenant, "deployment") == 1


@pytest.mark.parametrize("trouble", ["stale", "absent"])
def test_no_guarded_pod_starts_without_the_id_while_the_webhook_is_in_trouble(tenant, trouble):
    seen = tenant.record_pods()
    tenant.apply(manifests.service_account("app"))
    if trouble == "stale":
        tenant.freeze_azwi_cache()
    else:
        tenant.azwi("absent")
    tenant.apply(manifests.deployment(guard=True))
    binding = tenant.bind()

    eventually(lambda: binding.events("Woke"))
    consistently(lambda: not seen.pods())
    tenant.thaw_azwi_cache()
    tenant.azwi("v1.6")

    tenant.wait_for_pods(client_id=binding.client_id)
    assert seen.client_ids() == {binding.client_id}


def test_an_unguarded_pod_that_came_first_is_healed_by_one_restart(tenant):
    seen = tenant.record_pods()
    tenant.apply(manifests.service_account("app"), manifests.deployment())
    tenant.wait_for_pods()

    binding = tenant.bind()

    tenant.wait_for_pods(client_id=binding.client_id)
    binding.wait("WorkloadsCurrent")
    assert [client_ids(pod)["main"] for pod in seen.pods()] == [None, binding.client_id]


def test_a_workload_at_rest_causes_no_write(tenant):
    binding = tenant.bind()
    tenant.apply(manifests.deployment(guard=True))
    tenant.wait_for_pods(client_id=binding.client_id)
    binding.wait("WorkloadsCurrent")
    activity = tenant.activity_from_rest()

    tenant.kubectl("scale", "deployment/app", "--replicas=3")
    pods = uids(tenant.wait_for_pods(count=3))

    consistently(lambda: uids(tenant.pods()) == pods)
    assert [w for w in activity.kube_writes(dry_runs=True) if w.resource != "events"] == []


@pytest.mark.exclusive
def test_pods_start_with_the_operator_stopped_and_azure_down(bed, tenant):
    binding = tenant.bind()
    with bed.operator.stopped(), bed.azure.fault(fault="outage"):
        tenant.apply(manifests.deployment(guard=True))
        assert tenant.wait_for_pods(client_id=binding.client_id)
