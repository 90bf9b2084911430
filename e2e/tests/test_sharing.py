"""One identity in several bindings, and one binding in several clusters."""

import pytest

from harness import beds, inspect_azure
from harness.manifests import grant, role
from harness.tenant import DNS_ROLE, Tenant
from harness.waiting import eventually, refused


@pytest.fixture
def shared(tenant):
    """Somebody else's identity, which the tenant may use."""
    identity = tenant.arm.create_identity(tenant.identity_group(), "shared", {"team": "theirs"})
    tenant.allow(existingIdentities=[identity["id"]])
    return identity


def using(identity):
    return {"identity": {"existing": {"id": identity["id"]}}}


def test_a_shared_assignment_lasts_until_its_last_owner_leaves(tenant, shared):
    principal = shared["properties"]["principalId"]
    activity = tenant.activity()
    *others, last = bindings = [tenant.declare(f"app-{n}", **using(shared)) for n in range(4)]
    for binding in bindings:
        binding.wait()
    assert 409 not in [call["status"] for call in activity.arm_calls()], "writes are serialised"
    (assignment,) = last.assignments()
    assert assignment["properties"]["description"].count(f"bed/{tenant.name}/app-") == 4

    for binding in others:
        binding.delete()
    last.sign_in().write_record(tenant.zone, "last")

    last.delete()
    assert inspect_azure.roles(tenant.bed, principal) == []
    assert inspect_azure.trust(tenant.bed, shared["id"]) == []
    assert tenant.arm.get(shared["id"])["tags"] == {"team": "theirs"}


def test_a_credential_that_two_bindings_need_lasts_until_both_leave(tenant, shared):
    spec = using(shared) | {"serviceAccounts": [{"name": "default", "mode": "FederateOnly"}]}
    first, second = tenant.bind("first", **spec), tenant.bind("second", **spec)
    credentials = first.credentials()

    first.delete()
    assert second.credentials() == credentials

    second.delete()
    assert inspect_azure.trust(tenant.bed, shared["id"]) == []


def test_the_limit_of_20_credentials_is_explained(tenant, shared):
    for n in range(20):
        tenant.arm.federate(shared["id"], f"theirs-{n}", "https://ci.test", f"repo:{n}")

    binding = tenant.declare(**using(shared))

    binding.wait("Stalled", reason="CredentialLimit", message="limit of 20")
    tenant.arm.delete(f"{shared['id']}/federatedIdentityCredentials/theirs-0")
    binding.wait()


def test_the_issuer_is_used_byte_for_byte(tenant):
    issuer = "https://Region.oic.example.test/Tenant/Cluster/"
    tenant.profile(issuer=issuer)

    binding = tenant.bind(profile=tenant.name)

    assert binding.credentials()[0]["properties"]["issuer"] == issuer


def test_one_name_in_two_differently_named_clusters_shares_nothing(tenant, tenant_on, green):
    twin = tenant_on(green, tenant.name)
    twin.profile(clusterName="another")
    ours, theirs = tenant.bind(), twin.bind(profile=twin.name)

    assert ours.client_id != theirs.client_id
    assert ours.assignments()[0]["name"] != theirs.assignments()[0]["name"]


@pytest.fixture
def green(bed, private_bed):
    """A second API server and operator, with the same cluster name and the same Azure."""
    return private_bed(azure_of=bed)


def issuer_of(bed):
    return eventually(lambda: bed.kube.get("AzureProfile", "default")["status"]["issuer"])


def test_two_live_clusters_with_one_name_share_without_fighting(tenant, tenant_on, green):
    twin = tenant_on(green, tenant.name)
    dns, reader = role(DNS_ROLE, tenant.zone), role("Reader", tenant.group)
    blue_app = tenant.bind("app", dns, reader, identity={"tags": {"colour": "blue", "b": "1"}})
    green_app = twin.bind("app", dns, identity={"tags": {"colour": "green", "g": "1"}})
    assert green_app.client_id == blue_app.client_id
    identity_id, principal = blue_app.identity_id, blue_app.principal_id
    watches = tenant.activity(), twin.activity()

    for binding in (blue_app, green_app, blue_app, green_app):
        binding.reconcile()

    assert [watch.arm_writes() for watch in watches] == [[], []]
    blue_app.sign_in().write_record(tenant.zone, "blue")
    green_app.sign_in().write_record(tenant.zone, "green")
    assert [c["issuer"] for c in blue_app.status["otherCredentials"]] == [issuer_of(green)]
    kept = green_app.status["roleAssignments"][1]
    assert (kept["state"], "another issuer still holds it" in kept["message"]) == ("Dropped", True)

    blue_app.delete()
    assert inspect_azure.roles(green, principal) == [DNS_ROLE]
    green_app.sign_in().write_record(tenant.zone, "alone")

    green_app.delete()
    assert inspect_azure.identity(green, identity_id) is None
    assert inspect_azure.roles(green, principal) == []


def test_two_clusters_share_an_existing_identity(tenant, tenant_on, green, shared):
    twin = tenant_on(green, tenant.name)
    operator = green.operator.identity["properties"]["principalId"]
    tenant.arm.assign(operator, "Managed Identity Contributor", shared["id"])
    twin.profile(clusterName="another")
    twin.allow(existingIdentities=[shared["id"]])
    ours = tenant.bind(**using(shared))
    theirs = twin.bind(profile=twin.name, **using(shared))

    ours.delete()
    theirs.sign_in().write_record(tenant.zone, "theirs")

    theirs.delete()
    assert inspect_azure.roles(green, shared["properties"]["principalId"]) == []


def issuer_tag(binding):
    return inspect_azure.identity(binding.bed, binding.identity_id)["tags"]["azbind-issuer"]


def test_a_rebuilt_cluster_finds_its_identity_and_retires_the_old_issuer(tenant, tmp_path):
    dns, reader = role(DNS_ROLE, tenant.zone), role("Reader", tenant.group)
    with beds.private(tmp_path / "old", azure_of=tenant.bed) as old:
        lost = Tenant(old, tenant.name)
        before = lost.bind("app", dns, reader)
        client_id, old_issuer = before.client_id, issuer_of(old)
        old_token = lost.kube.token("app")
        tenant.azure.exchange(client_id, old_token)

    profile = tenant.profile()
    tenant.allow(grant(DNS_ROLE, tenant.zone))
    binding = tenant.bind("app", dns, profile=tenant.name)

    assert binding.client_id == client_id
    binding.sign_in().write_record(tenant.zone, "rebuilt")
    assert [c["issuer"] for c in binding.status["otherCredentials"]] == [old_issuer]

    old_tag = issuer_tag(binding)

    profile.update(retiredIssuers=[old_issuer])

    eventually(lambda: inspect_azure.roles(tenant.bed, binding.principal_id) == [DNS_ROLE])
    eventually(lambda: not binding.status.get("otherCredentials"))
    refused(lambda: tenant.azure.exchange(client_id, old_token), "AADSTS700211")
    ours = issuer_tag(tenant.bind("neighbour", dns, profile=tenant.name))
    assert old_tag != ours
    eventually(lambda: issuer_tag(binding) == ours)
    tenant.binding("neighbour").delete()
    principal = binding.principal_id
    binding.delete()
    assert inspect_azure.identities_of(tenant.bed, tenant.name) == []
    assert inspect_azure.roles(tenant.bed, principal) == []
