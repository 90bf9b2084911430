"""The Rolling restart policy, and what no policy touches."""

import pytest

from bed.stand_in_node import FINISH_AFTER, READY_NEEDS_ENV, STOP_AFTER
from harness import client_ids, consistently, eventually, is_ready, manifests, refused
from harness.workloads import reasons, replace_identity, replica_sets, reported, uids

RESTART = "azbind.dev/restart"
RECREATE = {"strategy": {"type": "Recreate"}}
SOME_ID = "00000000-0000-4000-8000-000000000001"


def running(tenant, workload, count=1, **spec):
    binding = tenant.bind(**spec)
    tenant.apply(workload, manager="kustomize-controller")
    tenant.wait_for_pods(count=count, client_id=binding.client_id)
    return binding


def stays_untouched(tenant):
    pods = uids(tenant.pods())
    consistently(lambda: uids(tenant.pods()) == pods)


def test_one_change_rolls_each_kind_once_under_azbinds_own_manager(tenant):
    binding = tenant.bind()
    seen = tenant.record_pods()
    workloads = [
        (manifests.deployment("deployment", 2, account="app"), 2),
        (manifests.stateful_set("stateful", 2, account="app"), 2),
        (manifests.daemon_set("daemon", account="app"), 1),
    ]
    for workload, count in workloads:
        tenant.apply(workload, manager="kustomize-controller")
        tenant.wait_for_pods(workload["metadata"]["name"], count)
    old = binding.client_id

    new = replace_identity(binding)

    for workload, count in workloads:
        name = workload["metadata"]["name"]
        tenant.wait_for_pods(name, count, new)
        before = tenant.kube.get(workload["kind"], name)
        after = tenant.kube.apply(workload, manager="kustomize-controller", force=True)
        assert after["spec"] == before["spec"]
        assert after["spec"]["template"]["metadata"]["annotations"] == {RESTART: new}
        managers = [m for m in after["metadata"]["managedFields"] if RESTART in str(m["fieldsV1"])]
        assert [m["manager"] for m in managers] == ["azbind/restart"]
    binding.wait("WorkloadsCurrent")
    stays_untouched(tenant)
    for workload, count in workloads:
        ids = [client_ids(pod)["main"] for pod in seen.pods(workload["metadata"]["name"])]
        assert ids == [old] * count + [new] * count
    assert reasons(binding) == {}
    assert len(binding.events("Restarted")) == len(workloads)


def test_a_stateful_set_is_freed_from_a_pod_that_will_never_be_ready(tenant):
    needy = manifests.stateful_set(replicas=2, annotations={READY_NEEDS_ENV: "AZURE_CLIENT_ID"})
    claim = {"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"]}}
    claim["spec"] |= {
        "resources": {"requests": {"storage": "1Mi"}},
        "storageClassName": tenant.name,
    }
    needy["spec"]["volumeClaimTemplates"] = [claim]
    needy["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [
        {"name": "data", "mountPath": "/data"}
    ]
    # No volume is ever provisioned here, so the pods go round the scheduler.
    needy["spec"]["template"]["spec"]["nodeName"] = tenant.kube.list("Node")[0]["metadata"]["name"]
    tenant.apply(manifests.service_account("app"), needy)
    [stuck] = eventually(tenant.pods)
    assert not is_ready(stuck)

    binding = tenant.bind()

    tenant.wait_for_pods(count=2, client_id=binding.client_id)
    binding.wait("WorkloadsCurrent")


def test_a_partition_holds_pods_back_and_is_reported(tenant):
    partition = {"updateStrategy": {"rollingUpdate": {"partition": 1}}}
    binding = running(tenant, manifests.stateful_set(replicas=2, spec=partition), 2)
    old = binding.client_id
    new = replace_identity(binding)

    assert "partition" in reported(binding, "Paused")["message"]
    eventually(lambda: [client_ids(pod)["main"] for pod in tenant.pods()] == [old, new])


def test_a_paused_deployment_is_reported_and_rolls_once_resumed(tenant):
    binding = running(tenant, manifests.deployment())
    tenant.kubectl("rollout", "pause", "deployment/app")
    new = replace_identity(binding)

    reported(binding, "Paused")
    tenant.kubectl("rollout", "resume", "deployment/app")

    tenant.wait_for_pods(client_id=new)
    assert replica_sets(tenant) == 2


def test_never_only_reports(tenant):
    binding = running(tenant, manifests.deployment(replicas=2), 2, restart={"policy": "Never"})
    old = binding.client_id
    replace_identity(binding)

    entry = reported(binding, "PolicyNever")
    assert (entry["kind"], entry["pods"]) == ("Deployment", 2)
    assert old in entry["message"]
    binding.wait("WorkloadsCurrent", False, reason="OutOfDate", message="Deployment app")
    binding.wait("Ready")
    stays_untouched(tenant)
    assert len(eventually(lambda: binding.events("PolicyNever"))) == 1

    tenant.kubectl("rollout", "restart", "deployment/app")
    binding.wait("WorkloadsCurrent")


def test_a_suspended_binding_restarts_nothing(tenant):
    binding = running(tenant, manifests.deployment(), restart={"policy": "Never"})
    new = replace_identity(binding)

    binding.update(suspend=True, restart=None)
    reported(binding, "Suspended")
    stays_untouched(tenant)

    binding.update(suspend=False)
    tenant.wait_for_pods(client_id=new)


@pytest.mark.parametrize("policy", ["Rolling", "Evict"])
def test_jobs_ownerless_pods_and_pinned_ids_are_reported_and_left_alone(tenant, policy):
    binding = tenant.bind(restart={"policy": policy})
    pinned = {"env": [{"name": "AZURE_CLIENT_ID", "value": SOME_ID}]}
    tenant.apply(
        manifests.job("job", account="app", annotations={FINISH_AFTER: "never"}),
        manifests.pod("lone", account="app"),
        manifests.deployment("pinned", account="app", container=pinned),
        manifests.deployment("unlabelled", account="app", azwi=False),
    )
    for name in ("job", "lone", "pinned", "unlabelled"):
        tenant.wait_for_pods(name)
    pods = uids(tenant.pods())

    replace_identity(binding)

    eventually(lambda: reasons(binding) == {"job": "Job", "lone": "NoOwner", "pinned": "Pinned"})
    consistently(lambda: uids(tenant.pods()) == pods)


@pytest.mark.parametrize("trouble", ["down", "absent", "stale"])
def test_nothing_restarts_while_a_new_pod_would_not_get_the_id(tenant, trouble):
    binding = running(tenant, manifests.deployment(spec=RECREATE))
    if trouble == "stale":
        tenant.freeze_azwi_cache()
    else:
        tenant.azwi(trouble)
    new = replace_identity(binding)

    assert "azure-workload-identity" in reported(binding, "NotAdmitted")["message"]
    stays_untouched(tenant)
    assert replica_sets(tenant) == 1

    tenant.thaw_azwi_cache()
    tenant.azwi("v1.6")
    tenant.wait_for_pods(client_id=new)
    assert replica_sets(tenant) == 2


def limit_pods(tenant, pods, used):
    tenant.apply(manifests.manifest("v1", "ResourceQuota", "pods", spec={"hard": {"pods": pods}}))
    wanted = {"hard": {"pods": pods}, "used": {"pods": used}}
    eventually(lambda: tenant.kube.get("ResourceQuota", "pods")["status"] == wanted)


def test_a_full_quota_neither_blocks_a_restart_nor_vouches_for_one(tenant):
    binding = running(tenant, manifests.deployment(spec=RECREATE))
    limit_pods(tenant, "1", used="1")
    tenant.freeze_azwi_cache()
    # An id that the guard does not know to be wrong, so that only the quota refuses the pod.
    cache = tenant.kube.get("Namespace", tenant.name)["metadata"]["annotations"]
    stale = {key: value.replace(binding.client_id, SOME_ID) for key, value in cache.items()}
    tenant.kube.annotate("Namespace", tenant.name, stale)
    new = replace_identity(binding)

    assert "not injecting the published client id" in reported(binding, "NotAdmitted")["message"]
    assert replica_sets(tenant) == 1

    tenant.thaw_azwi_cache()
    tenant.wait_for_pods(client_id=new)


def test_a_pod_that_the_quota_would_not_let_back_in_is_kept(tenant):
    binding = running(tenant, manifests.deployment(spec=RECREATE))
    limit_pods(tenant, "0", used="1")
    replace_identity(binding)

    assert "exceeded quota" in reported(binding, "NotAdmitted")["message"]
    assert replica_sets(tenant) == 1


def test_two_bindings_with_one_identity_cause_one_rollout(tenant):
    identity = tenant.arm.create_identity(tenant.identity_group(), "shared")
    tenant.allow(existingIdentities=[identity["id"]])
    tenant.apply(manifests.service_account("app"), manifests.deployment())
    tenant.wait_for_pods()
    shared = {
        "identity": {"existing": {"id": identity["id"]}},
        "serviceAccounts": [{"name": "app"}],
    }

    bindings = [tenant.declare(name, **shared) for name in ("first", "second")]

    tenant.wait_for_pods(client_id=identity["properties"]["clientId"])
    for binding in bindings:
        binding.wait()
        binding.wait("WorkloadsCurrent")
    stays_untouched(tenant)
    assert replica_sets(tenant) == 2


@pytest.mark.exclusive
def test_few_workloads_roll_at_once_and_a_crash_neither_loses_nor_repeats_one(
    bed, tenant, tenant_on
):
    bed.operator.start(AZBIND_MAX_ROLLOUTS="1")
    # A rollout lasts until the test lets its old pod go.
    slow = manifests.deployment(annotations={STOP_AFTER: "never"})
    other = tenant_on(bed)
    first, second = running(tenant, slow), running(other, manifests.deployment())
    [old_pod] = tenant.pods()

    tenant.wait_for_pods(client_id=replace_identity(first))
    second_id = replace_identity(second)
    reported(second, "Queued")
    bed.operator.crash()
    consistently(
        lambda: (reasons(first), reasons(second)) == ({"app": "Restarting"}, {"app": "Queued"})
    )

    tenant.kube.delete("Pod", old_pod["metadata"]["name"], gracePeriodSeconds=0)

    other.wait_for_pods(client_id=second_id)
    for binding in (first, second):
        binding.wait("WorkloadsCurrent")
    assert (replica_sets(tenant), replica_sets(other)) == (2, 2)
    tenant.kube.delete("Deployment", "app")
    for pod in tenant.kube.list("Pod"):
        tenant.kube.delete("Pod", pod["metadata"]["name"], gracePeriodSeconds=0)


def test_the_dry_run_passes_a_policy_that_the_workloads_own_pods_pass(tenant):
    rule = (
        "object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'ReplicaSet')"
        " && object.metadata.name.startsWith('app-')"
        " && 'pod-template-hash' in object.metadata.labels"
    )
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    policy = {
        "matchConstraints": {
            "resourceRules": [pods | {"operations": ["CREATE"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": tenant.name}},
        },
        "validations": [{"expression": rule, "message": "only a Deployment may make pods"}],
    }
    api, kind = "admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy"
    in_force = {"policyName": tenant.name, "validationActions": ["Deny"]}
    tenant.apply(
        manifests.manifest(api, kind, tenant.name, spec=policy),
        manifests.manifest(api, f"{kind}Binding", tenant.name, spec=in_force),
    )
    bare = manifests.pod("bare", account="default", azwi=False)
    eventually(lambda: refused(lambda: tenant.kube.create(bare, dry_run=True), "only a Deployment"))
    binding = running(tenant, manifests.deployment())

    new = replace_identity(binding)

    tenant.wait_for_pods(client_id=new)
