"""Read, compare, then write; and nothing foreign is touched."""

import pytest

from harness import inspect_azure, manifests
from harness.manifests import role
from harness.tenant import DNS_ROLE
from harness.waiting import consistently, eventually

CLIENT_ID = "azure.workload.identity/client-id"
CONDITION = (
    "@Resource[Microsoft.Storage/storageAccounts/blobServices/containers:name] StringEquals 'a'"
)


def repaired(binding, found):
    eventually(lambda: any(found in e["message"] for e in binding.events("DriftRepaired")), found)
    binding.wait()


def issuer_of(tenant):
    return eventually(lambda: tenant.kube.get("AzureProfile", "default")["status"]["issuer"])


def existing(tenant, name="theirs"):
    identity = tenant.arm.create_identity(tenant.identity_group(), name, {"team": "theirs"})
    tenant.allow(existingIdentities=[identity["id"]])
    return identity, {"existing": {"id": identity["id"]}}


def edit_assignment(tenant, assignment, **changes):
    kept = {
        k: assignment["properties"][k] for k in ("roleDefinitionId", "principalId", "description")
    }
    tenant.arm.put(assignment["id"], {"properties": kept | changes})


def test_a_deleted_credential_and_assignment_are_repaired_unasked(tenant):
    binding = tenant.bind()

    tenant.arm.delete(binding.credentials()[0]["id"])
    tenant.arm.delete(binding.assignments()[0]["id"])

    repaired(binding, f"credential for {tenant.name}/app was deleted")
    repaired(binding, f"role {DNS_ROLE} at {tenant.arm.id(tenant.zone)} was deleted")
    binding.sign_in().write_record(tenant.zone, "repaired")


@pytest.mark.parametrize(
    "edit",
    [{"subject": "system:serviceaccount:x:y"}, {"issuer": "https://x.test"}, {"audiences": ["x"]}],
)
def test_an_edited_credential_is_repaired(tenant, edit):
    binding = tenant.bind()
    (credential,) = binding.credentials()

    tenant.arm.put(credential["id"], {"properties": credential["properties"] | edit})

    repaired(binding, "was changed")
    assert binding.credentials() == [credential]


@pytest.mark.parametrize("edit", [{"description": "mine now"}, {"condition": CONDITION}])
def test_an_edited_assignment_is_repaired(tenant, edit):
    binding = tenant.bind()
    (before,) = binding.assignments()

    edit_assignment(tenant, before, **edit)

    repaired(binding, "was changed")
    (after,) = binding.assignments()
    assert after["properties"]["description"] == before["properties"]["description"]
    assert not after["properties"]["condition"]


def test_wiping_the_description_does_not_make_a_role_permanent(tenant):
    tenant.profile(resyncInterval="1h")
    binding = tenant.bind(profile=tenant.name)
    edit_assignment(tenant, binding.assignments()[0], description="")

    binding.update(roleAssignments=[])

    eventually(lambda: binding.assignments() == [])


def test_tags_are_repaired_and_other_peoples_things_survive(tenant):
    binding = tenant.bind(identity={"tags": {"team": "dns", "old": "x"}})
    ours = tenant.arm.get(binding.identity_id)["tags"]
    tenant.arm.federate(binding.identity_id, "github", "https://ci.test", "repo:x")
    theirs = tenant.arm.assign(binding.principal_id, "Reader", tenant.group)

    tenant.arm.request("PATCH", binding.identity_id, {"tags": {"team": "x", "cost": "42"}})

    repaired(binding, "tag: azbind-binding")
    assert tenant.arm.get(binding.identity_id)["tags"] == ours | {"cost": "42"}

    binding.update(identity={"tags": {"old": None}}, roleAssignments=[])
    binding.wait()
    del ours["old"]
    assert tenant.arm.get(binding.identity_id)["tags"] == ours | {"cost": "42"}
    assert [one["id"] for one in binding.assignments()] == [theirs["id"]]
    assert "github" in [credential["name"] for credential in binding.credentials()]


def test_an_identity_tagged_for_somebody_else_is_left_alone(tenant):
    binding = tenant.bind()
    identity_id = binding.identity_id
    tags = {"azbind-cluster": "other", "azbind-namespace": "x", "azbind-binding": "y"}

    tenant.arm.request("PATCH", identity_id, {"tags": tags})

    binding.wait("Stalled", reason="IdentityConflict", message="belongs to other/x/y")
    binding.delete()
    assert tenant.arm.get(identity_id)["tags"] == tags


def test_a_foreign_identity_under_the_derived_name_is_not_adopted(tenant):
    first = tenant.bind()
    identity_id = first.identity_id
    first.delete()
    tenant.arm.create_identity("identities", identity_id.rpartition("/")[2])
    activity = tenant.activity()

    binding = tenant.declare()

    binding.wait("Stalled", reason="IdentityConflict")
    binding.delete()
    assert activity.arm_writes() == []


@pytest.mark.parametrize(("value", "found"), [(None, "removed"), ("oops", 'changed to "oops"')])
def test_an_annotation_edited_by_hand_is_repaired(tenant, value, found):
    binding = tenant.bind()

    tenant.kubectl(
        "annotate", "sa", "app", "--overwrite", CLIENT_ID + (f"={value}" if value else "-")
    )

    repaired(binding, found)
    assert tenant.annotations()[CLIENT_ID] == binding.client_id


def test_a_deleted_account_and_an_edited_or_deleted_config_map_are_repaired(tenant):
    binding = tenant.bind(configMap={"name": "ids"})
    data, status = tenant.kube.get("ConfigMap", "ids")["data"], binding.status["configMaps"]

    tenant.kube.patch("ConfigMap", "ids", {"data": {"AZURE_TENANT_ID": "oops"}})
    repaired(binding, "AZURE_TENANT_ID changed")
    assert tenant.kube.get("ConfigMap", "ids")["data"] == data

    tenant.kube.delete("ConfigMap", "ids")
    tenant.kube.delete("ServiceAccount", "app")
    repaired(binding, "ConfigMap ids was deleted")
    repaired(binding, "ServiceAccount app was deleted")
    assert tenant.kube.get("ConfigMap", "ids")["data"] == data
    assert tenant.annotations()[CLIENT_ID] == binding.client_id
    assert binding.status["configMaps"] == status, "a repair is no reason to restart pods"


def test_equivalents_made_by_others_satisfy_the_binding_and_are_never_deleted(tenant):
    identity, spec = existing(tenant)
    principal = identity["properties"]["principalId"]
    subject = f"system:serviceaccount:{tenant.name}:app"
    tenant.arm.federate(identity["id"], "terraform", issuer_of(tenant), subject)
    theirs = tenant.arm.assign(principal, DNS_ROLE, tenant.zone)
    before = inspect_azure.identity(tenant.bed, identity["id"])
    activity = tenant.activity()

    binding = tenant.bind(identity=spec)

    (entry,) = binding.status["roleAssignments"]
    assert (entry["state"], entry["id"].lower()) == ("External", theirs["id"].lower())
    binding.delete()
    assert activity.arm_writes() == []
    assert inspect_azure.identity(tenant.bed, identity["id"]) == before
    assert inspect_azure.roles(tenant.bed, principal) == [DNS_ROLE]


@pytest.mark.exclusive
def test_an_equivalent_that_the_listing_leaves_out_causes_no_write_at_rest(bed, tenant):
    bed.azure.configure(unconfirmed={"unfilteredListStopsAtScope": True})
    identity, spec = existing(tenant)
    tenant.arm.assign(identity["properties"]["principalId"], DNS_ROLE, tenant.zone)
    tenant.bind(identity=spec)
    activity = tenant.activity()

    eventually(lambda: activity.drift_checks() >= 3)

    assert activity.arm_writes() == []


def test_an_equivalent_that_appears_unseen_is_found_and_replaced_when_it_goes(tenant):
    tenant.profile(resyncInterval="1h")
    binding = tenant.bind(profile=tenant.name, roleAssignments=[])
    binding.reconcile()
    theirs = tenant.arm.assign(binding.principal_id, DNS_ROLE, tenant.zone)

    binding.update(roleAssignments=[role(DNS_ROLE, tenant.zone)])
    binding.wait()
    assert binding.status["roleAssignments"][0]["state"] == "External"

    tenant.arm.delete(theirs["id"])
    binding.reconcile()
    binding.wait()
    assert binding.status["roleAssignments"][0]["state"] == "Assigned"


def test_an_assignment_with_a_different_condition_is_a_conflict(tenant):
    identity, spec = existing(tenant)
    principal = identity["properties"]["principalId"]
    theirs = tenant.arm.assign(principal, DNS_ROLE, tenant.zone, condition=CONDITION)

    binding = tenant.declare(identity=spec)

    binding.wait("Stalled", reason="RoleConflict", message="different condition")
    assert binding.status["roleAssignments"][0]["state"] == "Conflict"
    assert [one["id"] for one in inspect_azure.assignments(tenant.bed, principal)] == [theirs["id"]]

    binding.update(roleAssignments=[role(DNS_ROLE, tenant.zone, condition=f"{CONDITION}\n")])
    binding.wait()


def test_the_bindings_own_condition_is_changed_in_place(tenant):
    binding = tenant.bind("app", role(DNS_ROLE, tenant.zone, condition=CONDITION))
    (before,) = binding.assignments()
    assert before["properties"]["condition"] == CONDITION

    binding.update(roleAssignments=[role(DNS_ROLE, tenant.zone)])

    binding.wait()
    (after,) = binding.assignments()
    assert (after["id"], after["properties"]["condition"]) == (before["id"], None)


@pytest.mark.exclusive
def test_a_404_just_after_a_write_is_lag_and_not_deletion(bed, tenant):
    bed.operator.start(AZBIND_LAG_GRACE="5m")
    tenant.profile(resyncInterval="1h")
    assert tenant.zone
    activity = tenant.activity()
    with tenant.fault("stale", seconds=600):
        binding = tenant.bind(profile=tenant.name)
        client_id = binding.client_id
        binding.reconcile()

    assert 404 in [call["status"] for call in activity.arm_calls()[1:]]
    assert (binding.holds(), binding.client_id) == (True, client_id)
    assert len(activity.arm_writes()) == 3
    assert binding.events("DriftRepaired") == []


def test_a_principal_that_has_not_replicated_is_retried(tenant):
    assert tenant.zone
    lagging = {"path": f"{tenant.name}.example.com", "method": "PUT", "count": 3}
    tenant.fault("error", status=400, code="PrincipalNotFound", **lagging)

    assert len(tenant.bind().assignments()) == 1


def test_an_existing_identity_is_waited_for(tenant):
    group = tenant.identity_group()
    tenant.allow(existingIdentities=[f"resourceGroups/{group}"])
    path = f"resourceGroups/{group}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/late"
    binding = tenant.declare(identity={"existing": {"id": path}})
    binding.wait("Reconciling", reason="IdentityNotFound")

    tenant.arm.create_identity(group, "late")

    binding.wait()


def test_a_recreated_identity_gets_new_assignments_and_the_old_ones_go(tenant):
    binding = tenant.bind()
    old_client, old_principal = binding.client_id, binding.principal_id

    tenant.arm.delete(binding.identity_id)

    binding.wait_for_new_id(old_client)
    repaired(binding, "was deleted in Azure")
    binding.sign_in().write_record(tenant.zone, "again")
    eventually(lambda: inspect_azure.roles(tenant.bed, old_principal) == [])
    assert binding.status["previousClientIds"] == [old_client]


def test_a_suspended_binding_changes_nothing_until_it_is_cleared(tenant):
    binding = tenant.bind()
    binding.update(suspend=True)
    binding.wait("Synced", False, reason="Suspended")
    activity = tenant.activity()

    tenant.arm.delete(binding.credentials()[0]["id"])
    tenant.kube.annotate("ServiceAccount", "app", {CLIENT_ID: None})
    binding.update(roleAssignments=[])
    binding.reconcile()
    assert activity.arm_writes() == []
    assert CLIENT_ID not in tenant.annotations()

    binding.update(suspend=False)
    eventually(lambda: len(binding.credentials()) == 1 and binding.assignments() == [])
    eventually(lambda: tenant.annotations()[CLIENT_ID] == binding.client_id)


def test_the_reconcile_annotation_forces_a_full_check(tenant):
    tenant.profile(resyncInterval="1h")
    binding = tenant.bind(profile=tenant.name)
    binding.reconcile()
    tenant.arm.delete(binding.assignments()[0]["id"])
    consistently(lambda: binding.assignments() == [], 1)

    binding.reconcile()

    assert len(binding.assignments()) == 1


def test_a_failing_check_leaves_the_binding_ready_with_a_stable_message(tenant):
    binding = tenant.bind()
    roles = binding.status["roleAssignments"]

    with tenant.fault("error", status=503):
        binding.wait("Synced", False, reason="AzureUnavailable")
        eventually(lambda: binding.holds("WorkloadsCurrent"))
        activity = tenant.activity_from_rest()
        eventually(lambda: len(activity.arm_calls()) >= 2)
        assert (binding.holds(), binding.status["roleAssignments"]) == (True, roles)
        assert [w for w in activity.kube_writes() if w.resource != "events"] == []

    binding.wait("Synced")


def test_a_change_in_the_cluster_costs_no_call_to_azure(tenant):
    tenant.profile(resyncInterval="1h")
    binding = tenant.bind(profile=tenant.name)
    binding.reconcile()
    activity = tenant.activity()

    tenant.apply(manifests.deployment())
    tenant.kube.annotate("ServiceAccount", "app", {CLIENT_ID: None})

    repaired(binding, "removed")
    assert activity.arm_calls() == []
