"""The Evict restart policy, and workloads that other controllers own."""

import copy
import threading

import pytest

from bed.kube import schemaless_crd
from bed.stand_in_node import READY_AFTER
from harness import client_ids, consistently, eventually, is_ready, manifests
from harness.workloads import identity_exists, replace_identity, replica_sets, reported, uids

EVICT = {"policy": "Evict"}
ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}
READER = {"azwi": False, "container": {"envFrom": [{"configMapRef": {"name": "azure"}}]}}


def custom(tenant, group, kind, version="v1alpha1", **spec):
    """An object named `app`. Its definition stays, since other tests may be using it."""
    tenant.kube.apply(schemaless_crd(f"{group}/{version}", kind))
    manifest = manifests.manifest(f"{group}/{version}", kind, "app", spec=spec)
    return eventually(lambda: tenant.kube.apply(manifest))


def owned(manifest, owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    manifest["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    return manifest


def fewest_ready(tenant):
    """Follows the pods, and returns a function that says how few were ready at any moment."""
    ready = {pod["metadata"]["uid"]: is_ready(pod) for pod in tenant.pods()}
    counts = []

    def on_event(event, pod):
        staying = event != "DELETED" and "deletionTimestamp" not in pod["metadata"]
        ready[pod["metadata"]["uid"]] = staying and is_ready(pod)
        counts.append(sum(ready.values()))

    tenant.cleanup.enter_context(tenant.kube.watch("Pod", on_event))
    return lambda: min(counts)


def test_an_on_delete_workload_is_evicted_one_pod_at_a_time_and_only_on_request(tenant):
    binding = tenant.bind()
    seen = tenant.record_pods()
    tenant.apply(
        manifests.stateful_set(replicas=3, spec=ON_DELETE, annotations={READY_AFTER: "0.5"})
    )
    pods = uids(tenant.wait_for_pods(count=3))
    fewest = fewest_ready(tenant)
    new = replace_identity(binding)
    assert "restart.policy to Evict" in reported(binding, "NeedsEviction")["message"]
    assert uids(tenant.pods()) == pods

    binding.update(restart=EVICT)

    tenant.wait_for_pods(count=3, client_id=new)
    binding.wait("WorkloadsCurrent")
    assert fewest() == 2
    assert len(seen.pods()) == 6
    assert tenant.kube.get("StatefulSet", "app")["metadata"]["generation"] == 1


def test_a_deployment_that_an_operator_owns_is_evicted_within_its_budget(tenant):
    binding = tenant.bind()
    owner = custom(tenant, "example.com", "Server")
    spec = {"minAvailable": 2, "selector": {"matchLabels": {"app": "app"}}}
    budget = manifests.manifest("policy/v1", "PodDisruptionBudget", "app", spec=spec)
    tenant.apply(owned(manifests.deployment(replicas=2), owner), budget)
    pods = uids(tenant.wait_for_pods(count=2))
    fewest = fewest_ready(tenant)
    new = replace_identity(binding)
    assert "A Server controls the workload" in reported(binding, "NeedsEviction")["message"]

    binding.update(restart=EVICT)
    reported(binding, "DisruptionBudget")
    consistently(lambda: uids(tenant.pods()) == pods)

    tenant.kube.patch("PodDisruptionBudget", "app", {"spec": {"minAvailable": 0}})
    tenant.wait_for_pods(count=2, client_id=new)
    assert fewest() == 1
    assert replica_sets(tenant) == 1


def keep_pods(tenant, owner, names, template):
    """A controller of a kind that azbind does not know."""
    stop = threading.Event()

    def run():
        while not stop.wait(0.2):
            for name in names:
                if not tenant.kube.find("Pod", name):
                    pod = manifests.pod(name, account="app", labels={"app": "app"}, **template)
                    tenant.kube.create(owned(pod, owner))

    thread = threading.Thread(target=run)
    thread.start()
    tenant.cleanup.callback(thread.join)
    tenant.cleanup.callback(stop.set)


@pytest.mark.parametrize("template", [{}, READER], ids=["injected", "config-map"])
def test_pods_of_an_unknown_kind_are_evicted_one_at_a_time(tenant, template):
    binding = tenant.bind(restart=EVICT, configMap={"name": "azure"})
    seen = tenant.record_pods()
    keep_pods(tenant, custom(tenant, "example.com", "Server"), ["a", "b", "c"], template)
    old = uids(tenant.wait_for_pods(count=3))
    fewest = fewest_ready(tenant)

    replace_identity(binding)

    eventually(lambda: uids(tenant.wait_for_pods(count=3)).isdisjoint(old))
    binding.wait("WorkloadsCurrent")
    assert len(seen.pods()) == 6
    assert fewest() == 2


def test_attempts_are_bounded_until_somebody_asks_for_more(tenant):
    """A node whose clock is far behind makes every pod seem older than the ConfigMap."""
    binding = tenant.bind(restart=EVICT, configMap={"name": "azure"})
    seen = tenant.record_pods()
    # The stand-in node leaves a pod that is never scheduled to the test.
    tenant.apply(manifests.deployment(schedulerName="none", **READER))
    long_ago = {"running": {"startedAt": "2001-01-01T00:00:00Z"}}
    container = {"name": "main", "image": "", "imageID": "", "ready": True, "restartCount": 0}

    def run_with_a_slow_clock(event, pod):
        if event == "ADDED":
            status = {"status": {"containerStatuses": [container | {"state": long_ago}]}}
            tenant.kube.patch("Pod", pod["metadata"]["name"], status, sub="status")

    tenant.cleanup.enter_context(tenant.kube.watch("Pod", run_with_a_slow_clock))

    assert reported(binding, "GaveUp")["restart"]["attempts"] == 3
    consistently(lambda: len(seen.pods()) == 4)

    binding.reconcile()
    eventually(lambda: len(seen.pods()) > 4)


@pytest.mark.parametrize("own_template", [True, False], ids=["template", "workloadRef"])
def test_an_argo_rollout_gets_restart_at_once_and_no_template_change(tenant, own_template):
    """Argo's controller is not here: the test makes the ReplicaSet and deletes the pod."""
    binding = tenant.bind()
    replica_set = manifests.deployment(labels={"rollouts-pod-template-hash": "abc"})
    replica_set |= {"kind": "ReplicaSet", "metadata": {"name": "app-abc"}}
    template = copy.deepcopy(replica_set["spec"]["template"])
    spec = {"template": template} if own_template else {"workloadRef": {"name": "elsewhere"}}
    rollout = custom(tenant, "argoproj.io", "Rollout", **spec)
    tenant.apply(owned(replica_set, rollout))
    [pod] = tenant.wait_for_pods()

    new = replace_identity(binding)

    restart_at = eventually(lambda: tenant.kube.get("Rollout", "app")["spec"]["restartAt"])
    assert restart_at > pod["metadata"]["creationTimestamp"]
    assert reported(binding, "Restarting")["kind"] == "Rollout"
    consistently(
        lambda: tenant.kube.get("Rollout", "app")["spec"] == spec | {"restartAt": restart_at}
    )

    tenant.kube.delete("Pod", pod["metadata"]["name"])
    binding.wait("WorkloadsCurrent")
    assert [client_ids(pod) for pod in tenant.pods()] == [{"main": new}]


def test_the_old_identity_stays_while_a_key_vault_volume_may_sign_in_with_it(tenant):
    tenant.profile(retireAfter="1s")
    binding = tenant.bind(profile=tenant.name, restart=EVICT)
    old_id, old_client = binding.identity_id, binding.client_id
    csi = {"driver": "secrets-store.csi.k8s.io", "volumeAttributes": {"secretProviderClass": "app"}}
    tenant.apply(manifests.deployment(azwi=False, volumes=[{"name": "secrets", "csi": csi}]))
    [first] = tenant.wait_for_pods()

    def provider_class(client_id):
        kind = ("secrets-store.csi.x-k8s.io", "SecretProviderClass", "v1")
        custom(tenant, *kind, provider="azure", parameters={"clientID": client_id})

    def old_identity_stays():
        binding.wait("IdentityReady", message="until every pod has moved on")
        binding.reconcile()
        assert identity_exists(tenant, old_id)

    # With no class to read, the pod's age decides.
    new = replace_identity(binding)
    old_identity_stays()

    provider_class(old_client)
    tenant.kube.delete("Pod", first["metadata"]["name"])
    eventually(lambda: not tenant.kube.find("Pod", first["metadata"]["name"]))
    tenant.wait_for_pods()
    old_identity_stays()

    provider_class(new)
    eventually(lambda: not identity_exists(tenant, old_id))
