"""Replacing an identity is make-before-break, however it comes about."""

import threading
from contextlib import contextmanager

import pytest

from bed.stand_in_node import READY_AFTER, STOP_AFTER
from harness import CLIENT_ID, HttpError, client_ids, consistently, eventually, manifests, role
from harness.tenant import DNS_ROLE
from harness.workloads import (
    identity_exists,
    replace_identity,
    replica_sets,
    reported,
    roles_of,
    uids,
)

# Longer than the simulator takes, at the tests' clock speed, to honour a credential and a role.
PATIENT = {"propagationDelay": "3s", "replacementDelay": "3s"}
WORKLOAD = manifests.deployment(
    replicas=2, guard=True, annotations={READY_AFTER: "0.5", STOP_AFTER: "1"}
)


def running(tenant, name="app", **spec):
    binding = tenant.bind(name, **spec)
    tenant.apply(WORKLOAD, manager="kustomize-controller")
    tenant.wait_for_pods(count=2, client_id=binding.client_id)
    return binding


@contextmanager
def no_call_fails(tenant):
    """Signs in and reads the zone without pause, with the client id of every pod that exists."""
    stop, used, failures = threading.Event(), set(), []
    token = tenant.kube.token("app")

    def carried():
        return {client_ids(pod)["main"] for pod in tenant.kube.list("Pod")}

    def call():
        while not stop.wait(0.1):
            for client_id in carried():
                try:
                    tenant.azure.arm_as(client_id, token).get(tenant.zone)
                    used.add(client_id)
                except HttpError as error:
                    # The last pod with this id may have gone since the list was made.
                    if client_id in carried():
                        failures.append(f"{client_id}: {error}")

    thread = threading.Thread(target=call)
    thread.start()
    try:
        eventually(lambda: used)
        yield
        eventually(lambda: len(used) == 2, "calls with the old and the new id")
    finally:
        stop.set()
        thread.join()
    assert failures == []


def new_name(_tenant):
    return {"identity": {"name": "second"}}


def existing_identity(tenant):
    identity = tenant.arm.create_identity(tenant.identity_group(), "theirs")
    tenant.allow(existingIdentities=[identity["id"]])
    return {"identity": {"existing": {"id": identity["id"]}}}


def other_profile(tenant):
    other = f"{tenant.name}-other"
    tenant.profile(other, resourceGroup=tenant.identity_group(), **PATIENT)
    tenant.allow(profiles=[tenant.name, other])
    return {"profile": other}


@pytest.mark.parametrize("change", [new_name, existing_identity, other_profile])
def test_a_planned_replacement_fails_no_call_and_rolls_once(tenant, change):
    tenant.profile(**PATIENT)
    binding = running(tenant, profile=tenant.name)
    old = binding.status
    seen = tenant.record_pods()
    spec = {"profile": tenant.name} | change(tenant)

    with no_call_fails(tenant):
        tenant.declare(**spec)
        new = binding.wait_for_new_id(old["clientId"])
        tenant.wait_for_pods(count=2, client_id=new)
        eventually(lambda: not identity_exists(tenant, old["identityId"]))

    assert roles_of(tenant, old["principalId"]) == []
    assert binding.status["previousClientIds"] == [old["clientId"]]
    tenant.declare(**spec)
    tenant.apply(WORKLOAD, manager="kustomize-controller")
    binding.reconcile()
    binding.wait("WorkloadsCurrent")
    assert replica_sets(tenant) == 2
    assert len(seen.pods()) == 4


def test_leaving_an_existing_identity_removes_only_what_azbind_added(tenant):
    binding = running(tenant, **existing_identity(tenant))
    old = binding.status

    binding.update(identity=None)

    tenant.wait_for_pods(count=2, client_id=binding.wait_for_new_id(old["clientId"]))
    eventually(lambda: not roles_of(tenant, old["principalId"]))
    eventually(lambda: not tenant.arm.credentials(old["identityId"]))
    assert identity_exists(tenant, old["identityId"])


def test_going_back_reuses_the_previous_identity(tenant):
    tenant.profile(retireAfter="1h", **PATIENT)
    binding = running(tenant, profile=tenant.name)
    first = binding.client_id
    second = replace_identity(binding)
    tenant.wait_for_pods(count=2, client_id=second)
    binding.wait("WorkloadsCurrent")

    with no_call_fails(tenant):
        binding.update(identity=None)
        tenant.wait_for_pods(count=2, client_id=first)

    eventually(lambda: binding.status["previousClientIds"] == [second])
    binding.wait("WorkloadsCurrent")
    assert replica_sets(tenant) == 3


def test_the_old_identity_stays_while_a_pod_carries_it_but_loses_revoked_roles(tenant):
    dns, reader = role(DNS_ROLE, tenant.zone), role("Reader", tenant.group)
    binding = running(tenant, roleAssignments=[dns, reader], restart={"policy": "Never"})
    old = binding.status
    replace_identity(binding)
    reported(binding, "PolicyNever")

    binding.update(roleAssignments=[dns])
    eventually(lambda: len(roles_of(tenant, old["principalId"])) == 1)
    consistently(lambda: identity_exists(tenant, old["identityId"]), seconds=4)

    binding.update(restart=None)
    eventually(lambda: not identity_exists(tenant, old["identityId"]))


def test_the_old_identity_stays_until_the_new_pods_are_ready(tenant):
    binding = running(tenant, restart={"policy": "Never"})
    old_identity = binding.identity_id
    replace_identity(binding)
    tenant.apply(manifests.pod("slow", account="app", annotations={READY_AFTER: "never"}))
    tenant.kube.delete("Deployment", "app")
    eventually(lambda: len(tenant.kube.list("Pod")) == 1)

    consistently(lambda: identity_exists(tenant, old_identity), seconds=4)

    tenant.kube.annotate("Pod", "slow", {READY_AFTER: "0"})
    eventually(lambda: not identity_exists(tenant, old_identity))


def test_renaming_a_binding_hands_the_account_over(tenant):
    tenant.profile(**PATIENT)
    spec = {
        "profile": tenant.name,
        "serviceAccounts": [{"name": "app"}],
        "configMap": {"name": "azure"},
    }
    before = running(tenant, "before", **spec)
    old = before.status
    account = tenant.kube.get("ServiceAccount", "app")
    seen = tenant.record_pods()

    with no_call_fails(tenant):
        after = tenant.declare("after", **spec)
        before.delete(wait=False)
        after.wait()
        tenant.wait_for_pods(count=2, client_id=after.client_id)
        eventually(lambda: not before.exists())

    assert not identity_exists(tenant, old["identityId"])
    assert uids([tenant.kube.get("ServiceAccount", "app")]) == uids([account])
    assert tenant.annotations()[CLIENT_ID] == after.client_id
    assert tenant.kube.get("ConfigMap", "azure")["data"]["AZURE_CLIENT_ID"] == after.client_id
    assert len(seen.pods()) == 4


def test_an_identity_deleted_in_azure_comes_back_with_its_roles_and_pods(tenant):
    binding = running(tenant)
    old = binding.status

    tenant.arm.delete(old["identityId"])

    new = binding.wait_for_new_id(old["clientId"])
    tenant.wait_for_pods(count=2, client_id=new)
    assert binding.identity_id == old["identityId"]
    assert eventually(lambda: binding.sign_in().get(tenant.zone))
    eventually(lambda: not roles_of(tenant, old["principalId"]))
    assert len(binding.assignments()) == 1
    assert replica_sets(tenant) == 2
