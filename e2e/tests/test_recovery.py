"""What a binding made is found again by its marks, even if status is lost as the spec moves on."""

import pytest

from harness import CLIENT_ID, Activity, consistently, eventually, inspect_azure, manifests, role
from harness.cli import documents, report
from harness.manifests import BINDING
from harness.tenant import DNS_ROLE

RENAMED = {"name": "renamed", "existing": None}


def forget(binding, **edit):
    """The operator sees the new spec only once status is gone, as after a restore."""
    binding.update(suspend=True)
    binding.wait("Synced", False, reason="Suspended")
    binding.kube.patch(BINDING, binding.name, {"status": None}, sub="status")
    binding.wait("Ready", False, reason="Suspended")
    assert not binding.status.get("inventory")
    if edit:
        binding.update(**edit)


def lend(tenant, name="theirs"):
    return tenant.arm.create_identity(tenant.identity_group(), name)["id"]


def exists(tenant, identity_id):
    return inspect_azure.identity(tenant.bed, identity_id) is not None


def inventory(binding):
    return {record["id"].lower() for record in binding.status["inventory"]}


@pytest.mark.parametrize("end", ["stays", "is deleted"])
@pytest.mark.parametrize("allowed_as", ["{id}", "{group}", "{start}*"])
def test_a_credential_on_an_existing_identity_is_found(tenant, allowed_as, end):
    lent = lend(tenant)
    tenant.arm.federate(lent, "theirs", "https://issuer.example.com", "somebody-else")
    group = f"resourceGroups/{tenant.name}-ids"
    tenant.allow(existingIdentities=[allowed_as.format(id=lent, group=group, start=lent[:-2])])
    # With no role, the credential is the only mark.
    binding = tenant.bind(identity={"existing": {"id": lent}}, roleAssignments=[])
    assert len(binding.credentials()) == 2

    forget(binding, identity=RENAMED)
    if end == "is deleted":
        binding.delete(wait=False)
    binding.update(suspend=False)

    theirs = [("https://issuer.example.com", "somebody-else")]
    eventually(lambda: inspect_azure.trust(tenant.bed, lent) == theirs)
    if end == "is deleted":
        eventually(lambda: not binding.exists())
    else:
        eventually(lambda: inventory(binding) == {binding.identity_id.lower()})


def test_a_forgotten_existing_identity_works_until_its_pods_have_moved(tenant):
    lent = lend(tenant)
    tenant.allow(existingIdentities=[lent])
    binding = tenant.bind(identity={"existing": {"id": lent}}, restart={"policy": "Never"})
    principal = binding.principal_id
    tenant.apply(manifests.deployment(guard=True))
    tenant.wait_for_pods(client_id=binding.client_id)

    forget(binding, identity=RENAMED, suspend=False)

    binding.wait("IdentityReady", message="theirs is kept until every pod has moved on")
    assert inspect_azure.roles(tenant.bed, principal) == [DNS_ROLE]
    binding.update(restart={"policy": "Rolling"})
    eventually(lambda: inspect_azure.trust(tenant.bed, lent) == [])
    assert inspect_azure.roles(tenant.bed, principal) == []


def test_a_credential_that_was_left_to_another_binding_is_not_taken_up_again(tenant):
    lent = lend(tenant)
    tenant.allow(existingIdentities=[lent])
    shared = {
        "identity": {"existing": {"id": lent}},
        "serviceAccounts": [{"name": "web", "mode": "FederateOnly"}],
    }
    maker, heir = tenant.bind("maker", **shared), tenant.bind("heir", **shared)
    maker.update(identity=RENAMED)
    eventually(lambda: lent.lower() not in inventory(maker))

    maker.reconcile()

    consistently(lambda: lent.lower() not in inventory(maker), 2)
    assert len(heir.credentials()) == 1


def test_an_identity_without_a_credential_is_found(tenant):
    binding = tenant.bind()
    old, principal = binding.identity_id, binding.principal_id
    (credential,) = binding.credentials()

    forget(binding, identity=RENAMED)
    tenant.arm.delete(credential["id"])
    binding.update(suspend=False)

    eventually(lambda: not exists(tenant, old))
    assert inspect_azure.roles(tenant.bed, principal) == []


def test_an_orphan_that_somebody_has_taken_over_is_not_taken_for_forgotten(tenant):
    binding = tenant.bind(deletionPolicy="Orphan")
    old, (credential,) = binding.identity_id, binding.credentials()
    binding.delete()
    tenant.arm.delete(credential["id"])
    tenant.arm.federate(old, "theirs", "https://issuer.example.com", "somebody-else")

    tenant.bind(identity={"name": "unrelated"}).delete()

    assert exists(tenant, old)


@pytest.mark.exclusive
def test_a_role_is_found_where_a_subscriptions_listing_does_not_reach(bed, tenant):
    bed.azure.configure(unconfirmed={"unfilteredListStopsAtScope": True})
    lent = lend(tenant)
    tenant.allow(existingIdentities=[lent])
    binding = tenant.bind("app", role("Reader", tenant.group), identity={"existing": {"id": lent}})
    principal, (credential,) = binding.principal_id, binding.credentials()

    forget(binding, identity=RENAMED, roleAssignments=[])
    tenant.arm.delete(credential["id"])
    binding.update(suspend=False)

    eventually(lambda: inspect_azure.roles(bed, principal) == [])


def test_an_identity_of_an_earlier_profile_is_found(tenant):
    tenant.profile(resourceGroup=tenant.identity_group())
    binding = tenant.bind(profile=tenant.name)
    old = binding.identity_id

    forget(binding, profile="default", suspend=False)

    eventually(lambda: not exists(tenant, old))


def test_a_broken_profile_holds_up_no_binding_of_another(tenant):
    broken = tenant.profile(resourceGroup=tenant.identity_group())
    broken.wait()
    binding = tenant.bind()
    tenant.fault("error", status=503, path=f"{tenant.name}-ids")
    broken.wait("Synced", False)

    binding.reconcile()

    assert binding.holds("Synced")
    binding.delete()


@pytest.mark.parametrize("end", ["stays", "is deleted"])
def test_accounts_and_config_maps_that_left_the_spec_are_found(tenant, end):
    tenant.apply(manifests.service_account("theirs", {"note": "kept"}))
    accounts = [{"name": name} for name in ("app", "made", "theirs")]
    binding = tenant.bind(serviceAccounts=accounts, configMap={"name": "ids"})
    neighbour = tenant.bind("neighbour")

    forget(binding, serviceAccounts=accounts[:1], configMap=None)
    if end == "is deleted":
        binding.delete(wait=False)
    binding.update(suspend=False)

    eventually(lambda: binding.wait() if end == "stays" else not binding.exists())
    assert tenant.kube.find("ServiceAccount", "made") is None
    assert tenant.kube.find("ConfigMap", "ids") is None
    assert tenant.annotations("theirs") == {"note": "kept"}
    assert tenant.annotations("neighbour")[CLIENT_ID] == neighbour.client_id


def test_a_plan_shows_what_would_be_found(tenant):
    binding = tenant.bind(configMap={"name": "forgotten"})
    forget(binding)

    manifest = manifests.binding("app", role(DNS_ROLE, tenant.zone))
    (forecast,) = report(tenant, "plan", "-f", "-", stdin=documents(manifest))["bindings"]

    changes = [(change["action"], change["kind"], change["id"]) for change in forecast["changes"]]
    assert changes == [("delete", "configMap", "forgotten")]


@pytest.mark.parametrize("is_same_cloud", [True, False])
def test_a_plan_searches_no_profile_that_needs_another_sign_in(tenant, is_same_cloud):
    endpoints = {"authorityHost": tenant.azure.url, "resourceManager": tenant.azure.url}
    if not is_same_cloud:
        endpoints["resourceManagerAudience"] = "https://management.azure.com"
    tenant.profile(resourceGroup=tenant.identity_group(), endpoints=endpoints).wait("Synced")
    tenant.bind()
    in_its_group = Activity(tenant.bed, f"{tenant.name}-ids")

    report(tenant, "plan", "--delete", "-f", "-", stdin=documents(manifests.binding("app")))

    assert bool(in_its_group.arm_calls(tenant.azure.owner_login["clientId"])) == is_same_cloud


@pytest.mark.exclusive
def test_revoke_reaches_an_existing_identity_that_status_has_forgotten(bed, tenant):
    bed.operator.start(AZBIND_REVOKE_GRACE="1s")
    lent = lend(tenant)
    tenant.profile(onPolicyViolation="Revoke")
    tenant.allow(existingIdentities=[lent])
    binding = tenant.bind(profile=tenant.name, identity={"existing": {"id": lent}})
    principal = binding.principal_id
    bed.operator.stop()
    tenant.allow()
    tenant.kube.patch(BINDING, "app", {"status": None}, sub="status")

    bed.operator.start(AZBIND_REVOKE_GRACE="1s")

    eventually(lambda: inspect_azure.trust(bed, lent) == [])
    eventually(lambda: inspect_azure.roles(bed, principal) == [])


def test_a_full_set_of_tags_leaves_no_room_for_the_issuer_tag(tenant):
    binding = tenant.bind()
    assert "azbind-issuer" in tenant.arm.get(binding.identity_id)["tags"]

    binding.update(identity={"tags": {f"t{n}": "x" for n in range(47)}})

    binding.wait()
    tags = tenant.arm.get(binding.identity_id)["tags"]
    assert (len(tags), "azbind-issuer" in tags) == (50, False)
