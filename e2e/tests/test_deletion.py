"""Deletion finishes, or says what blocks it and how to let go."""

import pytest

from harness import inspect_azure, manifests
from harness.manifests import BINDING, POLICY, PROFILE, role
from harness.tenant import DNS_ROLE
from harness.waiting import eventually

CLIENT_ID = "azure.workload.identity/client-id"
LET_GO = "deletionPolicy: Orphan"


def is_clean(tenant, principal):
    left = inspect_azure.identities_of(tenant.bed, tenant.name)
    return left == [] and inspect_azure.roles(tenant.bed, principal) == []


def test_delete_removes_what_azbind_created_and_only_unmarks_the_rest(tenant):
    tenant.apply(manifests.service_account("theirs", {"note": "kept"}))
    accounts = [{"name": name} for name in ("app", "theirs", "adopted")]
    binding = tenant.bind(serviceAccounts=accounts, configMap={"name": "ids"})
    principal = binding.principal_id
    assert "ownerReferences" not in tenant.kube.get("ServiceAccount", "app")["metadata"]
    tenant.apply(manifests.service_account("adopted", {"from": "git"}), manager="flux")

    binding.delete()

    assert is_clean(tenant, principal)
    assert tenant.kube.find("ServiceAccount", "app") is None
    assert tenant.kube.find("ConfigMap", "ids") is None
    assert tenant.annotations("theirs") == {"note": "kept"}
    assert tenant.annotations("adopted") == {"from": "git"}


def test_retain_identity_keeps_the_client_id_for_the_next_binding(tenant):
    binding = tenant.bind(deletionPolicy="RetainIdentity")
    status = binding.status

    binding.delete()

    assert inspect_azure.trust(tenant.bed, status["identityId"]) == []
    assert inspect_azure.roles(tenant.bed, status["principalId"]) == []

    tenant.bind(identity={"name": "unrelated"}).delete()
    assert tenant.bind().client_id == status["clientId"]


def test_orphan_leaves_everything_working(tenant):
    binding = tenant.bind(deletionPolicy="Orphan", configMap={"name": "ids"})
    workload, client_id = binding.sign_in(), binding.client_id
    activity = tenant.activity()

    binding.delete()

    workload.write_record(tenant.zone, "orphaned")
    assert activity.arm_writes() == []
    assert tenant.annotations()[CLIENT_ID] == client_id
    assert tenant.kube.get("ConfigMap", "ids")["data"]["AZURE_CLIENT_ID"] == client_id


def test_a_lock_on_a_role_is_named_and_the_rest_is_finished(tenant):
    other = tenant.new_zone("unlocked.example.com")
    binding = tenant.bind("app", role(DNS_ROLE, tenant.zone), role("Reader", other))
    principal = binding.principal_id
    lock = tenant.arm.lock(tenant.zone)

    binding.delete(wait=False)

    stalled = binding.wait("Stalled", reason="AzureLocked", message=LET_GO)
    assert f"{tenant.name}.example.com" in stalled["message"]
    assert inspect_azure.roles(tenant.bed, principal) == [DNS_ROLE]
    assert binding.credentials() == []

    tenant.arm.delete(lock)
    eventually(lambda: not binding.exists())
    assert is_clean(tenant, principal)


def test_a_lock_on_the_identity_is_named_and_orphan_lets_go(tenant):
    binding = tenant.bind()
    identity_id = binding.identity_id
    tenant.arm.lock(identity_id)

    binding.delete(wait=False)

    binding.wait("Stalled", reason="AzureLocked", message=identity_id.rpartition("/")[2])
    assert binding.assignments() == []

    binding.update(deletionPolicy="Orphan")
    eventually(lambda: not binding.exists())
    assert len(inspect_azure.trust(tenant.bed, identity_id)) == 1


def test_a_missing_right_is_named(tenant):
    group = tenant.identity_group()
    tenant.profile(resourceGroup=group)
    binding = tenant.bind(profile=tenant.name)
    operator = tenant.bed.operator.identity["properties"]["principalId"]
    rights = inspect_azure.assignments(tenant.bed, operator)
    (right,) = (one for one in rights if one["properties"]["scope"].endswith(group))
    tenant.arm.delete(right["id"])

    binding.delete(wait=False)

    stalled = binding.wait("Stalled", reason="AzureForbidden", message=LET_GO)
    assert "federatedIdentityCredentials/delete" in stalled["message"]


def test_a_suspended_binding_waits_and_says_so(tenant):
    binding = tenant.bind()
    principal = binding.principal_id
    binding.update(suspend=True)

    binding.delete(wait=False)

    binding.wait("Stalled", reason="Suspended", message="clear spec.suspend")
    assert len(binding.assignments()) == 1
    binding.update(suspend=False)
    eventually(lambda: not binding.exists())
    assert is_clean(tenant, principal)


def test_bindings_that_never_worked_go_at_once(tenant):
    tenant.profile(resourceGroup=tenant.group.rpartition("/")[2])
    unplaced = tenant.declare("unplaced", profile="nowhere")
    denied = tenant.declare("denied", role("Owner", tenant.group))
    forbidden = tenant.declare("forbidden", profile=tenant.name)
    tenant.allow()
    unplaced.wait(status=False, reason="ProfileNotFound")
    denied.wait(status=False, reason="PolicyDenied")
    forbidden.wait(status=False, reason="AzureForbidden")

    for binding in (unplaced, denied, forbidden):
        binding.delete()


def test_deletion_finishes_when_the_groups_are_already_gone(tenant):
    group = tenant.identity_group()
    tenant.profile(resourceGroup=group, resyncInterval="1h")
    binding = tenant.bind(profile=tenant.name)
    binding.reconcile()
    principal = binding.principal_id
    tenant.arm.delete(f"resourceGroups/{group}")

    binding.delete()

    assert is_clean(tenant, principal)


def test_lost_status_leaks_nothing(tenant):
    tenant.profile(resyncInterval="1h")
    binding = tenant.bind(profile=tenant.name)
    principal = binding.principal_id
    binding.update(suspend=True)
    binding.wait("Synced", False)
    binding.update(roleAssignments=[], identity={"name": "renamed"})
    binding.wait("Synced", False)
    tenant.kube.patch(BINDING, "app", {"status": None}, sub="status")

    binding.delete(wait=False)
    binding.update(suspend=False)

    eventually(lambda: not binding.exists())
    assert is_clean(tenant, principal)
    assert tenant.kube.find("ServiceAccount", "app") is None


def test_a_whole_namespace_deletes_cleanly(tenant):
    binding = tenant.bind(configMap={"name": "ids"})
    principal = binding.principal_id
    tenant.apply(manifests.deployment())
    tenant.wait_for_pods()

    tenant.kube.delete("Namespace", tenant.name)

    eventually(lambda: tenant.kube.find("Namespace", tenant.name) is None)
    assert is_clean(tenant, principal)


def test_a_repository_with_profile_policy_and_binding_deletes_cleanly(tenant):
    profile = tenant.profile()
    binding = tenant.bind(profile=tenant.name)
    principal = binding.principal_id

    tenant.kube.delete(PROFILE, tenant.name)
    tenant.kube.delete(POLICY, tenant.name)
    binding.wait(status=False, reason="PolicyDenied")
    tenant.kube.delete(BINDING, "app", propagationPolicy="Foreground")

    eventually(lambda: not binding.exists() and not profile.exists())
    assert is_clean(tenant, principal)


@pytest.mark.exclusive
def test_deleting_the_crd_deletes_nothing_else(bed, tenant):
    binding = tenant.bind(configMap={"name": "ids"})
    workload, client_id = binding.sign_in(), binding.client_id
    activity = tenant.activity()
    crd = "CustomResourceDefinition", "workloadidentitybindings.azbind.dev"

    bed.kube.delete(*crd)

    eventually(lambda: bed.kube.find(*crd) is None)
    assert activity.arm_writes() == []
    assert tenant.annotations()[CLIENT_ID] == client_id
    assert tenant.kube.get("ConfigMap", "ids")["data"]["AZURE_CLIENT_ID"] == client_id
    workload.write_record(tenant.zone, "uninstalled")
