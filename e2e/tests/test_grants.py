"""Groups, Cosmos DB roles, vault permissions and app roles keep the promises that roles do."""

import uuid

import pytest

from harness import CLIENT_ID, consistently, eventually, inspect_azure, manifests, role
from harness.manifests import BINDING
from harness.targets import EVERYTHING, Targets

KINDS = ("Group", "CosmosRole", "KeyVaultPolicy", "AppRole")
NOTHING = {"groups": None, "cosmosRoles": None, "keyVaultPolicies": None, "appRoles": None}


@pytest.fixture
def targets(tenant):
    return Targets(tenant)


def states(binding):
    return {(entry["kind"], entry["state"]) for entry in binding.status.get("grants", [])}


def ledger(tenant, identity_id):
    return [tag for tag in inspect_azure.identity(tenant.bed, identity_id)["tags"] if ":" in tag]


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def test_one_binding_gets_every_kind_rests_and_leaves_nothing(tenant, targets):
    binding = targets.bind(roleAssignments=[role("Reader", tenant.group)])
    principal, identity = binding.principal_id, binding.identity_id

    assert targets.held(principal) == EVERYTHING
    assert states(binding) == {(kind, "Assigned") for kind in KINDS}
    token = targets.token_claims(binding)
    assert (token["groups"], token["roles"]) == ([targets.group], ["Invoices.Read"])

    activity, offset = tenant.activity_from_rest(), len(tenant.azure.requests())
    eventually(lambda: activity.drift_checks() >= 2)
    assert (activity.arm_writes(), activity.kube_writes()) == ([], [])
    # Graph's paths name no tenant.
    ids = principal, targets.group, targets.api_principal
    calls = [c for c in tenant.azure.requests(offset) if any(one in c["path"] for one in ids)]
    assert {call["method"] for call in calls} == {"GET"}

    binding.delete()
    assert (targets.held(principal), targets.vault_entries()) == (set(), [])
    assert not inspect_azure.identity(tenant.bed, identity)


@pytest.mark.parametrize("kind", KINDS)
def test_the_client_id_is_published_only_after_the_last_grant(tenant, targets, kind):
    service, path = {
        "Group": ("graph", targets.group),
        "CosmosRole": ("arm", targets.account),
        "KeyVaultPolicy": ("arm", targets.vault),
        "AppRole": ("graph", targets.api_principal),
    }[kind]
    tenant.allow(**targets.rules)
    tenant.apply(manifests.service_account("app"))

    with tenant.fault("error", status=503, service=service, path=path, writesOnly=True):
        binding = tenant.declare(**targets.spec)
        others = {(other, "Assigned") for other in KINDS if other != kind}
        eventually(lambda: others <= states(binding))
        # Longer than the propagation delay.
        consistently(lambda: CLIENT_ID not in tenant.annotations())
        assert binding.condition("RolesAssigned")["status"] == "False"

    binding.reconcile()
    binding.wait()
    assert CLIENT_ID in tenant.annotations()
    assert targets.held(binding.principal_id) == EVERYTHING


def test_drift_is_repaired_and_what_others_gave_stays(tenant, targets):
    binding = targets.bind()
    principal, stranger = binding.principal_id, str(uuid.uuid4())
    theirs = targets.entry(stranger, secrets=["get"])

    tenant.azure.graph.remove_member(targets.group, principal)
    tenant.azure.graph.remove_app_role(*targets.app_roles(principal))
    tenant.arm.delete(targets.cosmos_assignments(principal)[0]["id"])
    targets.rewrite_vault(theirs, targets.entry(principal, keys=["sign"], secrets=["set"]))
    eventually(lambda: "cosmos /dbs/orders" not in targets.held(principal))

    extra = {"keys/sign", "secrets/set"}
    eventually(lambda: targets.held(principal) == EVERYTHING | extra)
    for noun in "membership", "app role", "Cosmos DB role", "vault permission":
        eventually(lambda n=noun: any(n in e["message"] for e in binding.events("DriftRepaired")))

    binding.update(**NOTHING)
    binding.wait()
    assert targets.held(principal) == extra
    assert targets.held(stranger) == {"secrets/get"}
    assert ledger(tenant, binding.identity_id) == []
    # A removal without its `/$ref` would have deleted the principal.
    assert tenant.azure.graph.request("GET", f"servicePrincipals/{principal}")
    eventually(lambda: any("24 hours" in e["message"] for e in binding.events("RoleRevoked")))


def test_what_was_there_before_is_external_and_stays(tenant, targets):
    binding = targets.bind(**{field: [] for field in NOTHING}, deletionPolicy="RetainIdentity")
    principal, identity = binding.principal_id, binding.identity_id
    targets.give_by_hand(principal)
    eventually(lambda: targets.held(principal) == EVERYTHING)

    binding.update(**targets.spec)

    binding.wait()
    assert states(binding) == {(kind, "External") for kind in KINDS}
    assert ledger(tenant, identity) == []
    binding.delete()
    assert targets.held(principal) == EVERYTHING


def test_grants_that_status_and_spec_have_both_forgotten_are_removed(tenant, targets):
    binding = targets.bind()
    principal = binding.principal_id
    binding.update(suspend=True)
    binding.wait("Synced", False, reason="Suspended")
    tenant.kube.patch(BINDING, "app", {"status": None}, sub="status")
    binding.wait("Ready", False, reason="Suspended")
    assert not binding.status.get("inventory")

    binding.update(suspend=None, **NOTHING)

    binding.wait()
    eventually(lambda: targets.held(principal) == set())
    assert binding.principal_id == principal


def test_orphan_leaves_every_grant_and_retain_identity_leaves_none(tenant, targets):
    binding = targets.bind(deletionPolicy="Orphan")
    principal, identity = binding.principal_id, binding.identity_id
    binding.delete()
    assert targets.held(principal) == EVERYTHING

    # The ledger tells the next binding of this name that the grants are its own.
    binding = targets.bind(deletionPolicy="RetainIdentity")
    assert states(binding) == {(kind, "Assigned") for kind in KINDS}
    binding.delete()
    assert (targets.held(principal), ledger(tenant, identity)) == (set(), [])


def test_an_identity_deleted_in_azure_is_made_again_and_its_leftovers_go(tenant, targets):
    binding = targets.bind()
    old = binding.status

    tenant.arm.delete(old["identityId"])

    binding.wait_for_new_id(old["clientId"])
    assert targets.held(binding.principal_id) == EVERYTHING
    eventually(lambda: targets.held(old["principalId"]) == set())


def test_a_new_group_restarts_the_pods_and_a_new_vault_permission_does_not(tenant, targets):
    binding = targets.bind(groups=[], keyVaultPolicies=[], cosmosRoles=[])
    client_id = binding.client_id
    tenant.apply(manifests.deployment())
    before = uids(tenant.wait_for_pods(client_id=client_id))

    binding.update(keyVaultPolicies=targets.spec["keyVaultPolicies"])
    binding.wait()
    consistently(lambda: uids(tenant.pods()) == before)

    binding.update(groups=targets.spec["groups"])
    eventually(lambda: uids(tenant.pods()) - before)
    assert targets.token_claims(binding)["groups"] == [targets.group]
    eventually(lambda: not uids(tenant.pods()) & before)
    after = uids(tenant.wait_for_pods(client_id=client_id))
    binding.wait("WorkloadsCurrent")
    consistently(lambda: uids(tenant.pods()) == after)


@pytest.mark.exclusive
def test_revoke_takes_every_kind_away_and_gives_it_back(bed, tenant, targets):
    bed.operator.start(AZBIND_REVOKE_GRACE="1s", AZBIND_STALL_GRACE="1s")
    tenant.profile(onPolicyViolation="Revoke")
    binding = targets.bind(profile=tenant.name)
    principal = binding.principal_id

    tenant.allow(keyVaultPolicies=[{"vaults": [targets.vault], "secrets": ["get"]}])

    binding.wait("Authorized", False, reason="PolicyDenied")
    eventually(lambda: targets.held(principal) == {"secrets/get"})
    tenant.allow(**targets.rules)
    binding.wait()
    assert targets.held(principal) == EVERYTHING
