"""Nothing foreign is touched, and nothing leaks."""

import pytest

from bed.azure import IDENTITIES, LOCATION
from harness import beds, eventually, grant, inspect_azure, role

#: In real seconds. That is a minute on the simulator's clock, and within the bed's lag grace.
LAG = 3
RENAMES = 12
MAX_REPLACED = 3
CONTAINER = "@Resource[Microsoft.Storage/storageAccounts/blobServices/containers:name]"


def test_an_identity_with_a_foreign_credential_is_stripped_and_kept(tenant):
    binding = tenant.bind()
    identity, principal = binding.identity_id, binding.principal_id
    pipeline = "https://ci.example.com", "repo:shop"
    tenant.arm.federate(identity, "pipeline", *pipeline)

    binding.delete()

    assert inspect_azure.identity(tenant.bed, identity), "the identity was deleted"
    assert inspect_azure.trust(tenant.bed, identity) == [pipeline]
    assert inspect_azure.roles(tenant.bed, principal) == []
    (event,) = eventually(lambda: binding.events("IdentityKept"))
    assert "pipeline" in event["message"]


class SharedRole:
    """An existing identity in a subscription of its own, so that its lag affects no other test."""

    def __init__(self, tenant):
        self.tenant = tenant
        self.subscription = tenant.azure.control("POST", "subscriptions", {})["subscriptionId"]
        root = f"/subscriptions/{self.subscription}"
        self.scope = f"{root}/resourceGroups/{tenant.name}"
        operator = tenant.bed.operator.identity["properties"]["principalId"]
        for name in ("Managed Identity Contributor", "Role Based Access Control Administrator"):
            tenant.arm.assign(operator, name, root)
        tenant.arm.put(self.scope, {"location": LOCATION})
        self.identity = tenant.arm.put(f"{self.scope}/{IDENTITIES}/shared", {"location": LOCATION})
        # A drift check would hide a lost claim, or a role that went too early.
        place = {"subscriptionId": self.subscription, "resourceGroup": tenant.name}
        tenant.profile(resyncInterval="1h", **place)
        tenant.allow(grant("Reader", self.scope), existingIdentities=[self.identity["id"]])

    def declare(self, name, **fields):
        identity = {"existing": {"id": self.identity["id"]}}
        entry = role("Reader", self.scope, **fields)
        return self.tenant.declare(name, entry, identity=identity, profile=self.tenant.name)

    def bind(self, name, **fields):
        binding = self.declare(name, **fields)
        binding.wait()
        return binding

    def assignments(self):
        return inspect_azure.assignments(
            self.tenant.bed, self.identity["properties"]["principalId"]
        )

    def start_lag(self):
        seconds = LAG * beds.CLOCK_SPEED
        lag = self.tenant.azure.fault(fault="stale", seconds=seconds, path=self.subscription)
        self.tenant.cleanup.enter_context(lag)
        self.await_reads()

    def await_reads(self):
        """Waits until the lagging reads show all that has been written so far."""
        arm = self.tenant.arm
        marker = arm.put(f"{self.scope}/{IDENTITIES}/marker", {"location": LOCATION})
        principal = marker["properties"]["principalId"]
        eventually(lambda: arm.get(marker["id"])["properties"]["principalId"] == principal)
        arm.delete(marker["id"])


@pytest.fixture
def shared(tenant):
    return SharedRole(tenant)


def test_a_shared_role_goes_when_both_holders_leave_at_once_under_lag(shared):
    bindings = shared.bind("first"), shared.bind("second")
    shared.start_lag()

    for binding in bindings:
        binding.delete(wait=False)

    eventually(lambda: not any(binding.exists() for binding in bindings))
    assert shared.assignments() == []
    assert inspect_azure.trust(shared.tenant.bed, shared.identity["id"]) == []


def test_a_role_that_two_bindings_claim_at_once_under_lag_lasts_until_both_leave(tenant, shared):
    shared.start_lag()
    bindings = [shared.declare("first"), shared.declare("second")]
    for binding in bindings:
        binding.wait()
    shared.await_reads()
    # If one claim overwrote the other, the harm comes when the binding that won leaves.
    (assignment,) = shared.assignments()
    claims = assignment["properties"]["description"]
    leaving, staying = sorted(bindings, key=lambda binding: f"/{binding.name}@" not in claims)
    activity = tenant.activity()

    leaving.delete()

    deleted = [call["path"] for call in activity.arm_writes() if call["method"] == "DELETE"]
    assert not [path for path in deleted if path.endswith(assignment["name"])]
    assert staying.holds("Ready")
    staying.delete()
    assert shared.assignments() == []
    assert inspect_azure.trust(tenant.bed, shared.identity["id"]) == []


def test_both_holders_can_change_a_shared_roles_condition(shared):
    before, after = (f"{CONTAINER} StringEquals '{name}'" for name in ("old", "new"))
    for name in ("first", "second"):
        shared.bind(name, condition=before)

    bindings = [shared.declare(name, condition=after) for name in ("first", "second")]

    for binding in bindings:
        binding.wait()
    assert [one["properties"]["condition"] for one in shared.assignments()] == [after]


def stems(tenant):
    identities = inspect_azure.identities_of(tenant.bed, tenant.name)
    return {identity["name"].rpartition("-")[0] for identity in identities}


def assert_only_live_identities_have_roles(tenant):
    identities = inspect_azure.identities_of(tenant.bed, tenant.name)
    assignments = (one["properties"] for one in tenant.azure.state()["assignments"])
    holders = {one["principalId"] for one in assignments if one["scope"].endswith(tenant.zone)}
    assert holders == {identity["properties"]["principalId"] for identity in identities}


def test_an_identity_that_was_never_published_goes_at_once(tenant):
    tenant.profile(replacementDelay="1h", retireAfter="24h")
    binding = tenant.bind(profile=tenant.name, identity={"name": "published"})
    client_id = binding.client_id

    for number in range(RENAMES):
        binding.update(identity={"name": f"rename{number}"})
        binding.wait("RolesAssigned")

    last = f"rename{RENAMES - 1}"
    eventually(lambda: stems(tenant) == {"published", last}, "only two identities are left")
    assert_only_live_identities_have_roles(tenant)
    assert binding.client_id == client_id
    binding.sign_in().write_record(tenant.zone, "still-works")


def test_a_binding_keeps_only_its_latest_replaced_identities(tenant):
    tenant.profile(propagationDelay="0s", replacementDelay="0s", retireAfter="24h")
    binding = tenant.bind(profile=tenant.name)
    names = [f"rename{number}" for number in range(RENAMES)]

    for name in names:
        old = binding.client_id
        binding.update(identity={"name": name})
        binding.wait_for_new_id(old)

    latest = set(names[-1 - MAX_REPLACED :])
    eventually(lambda: stems(tenant) <= latest, f"at most {MAX_REPLACED} replaced ones are left")
    assert stems(tenant) >= set(names[-2:]), "going back one step must still reuse the identity"
    assert_only_live_identities_have_roles(tenant)
    binding.wait()
