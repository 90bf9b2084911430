"""Nothing beyond policy: no earlier choice and no other entry shields a role."""

import pytest

from harness import consistently, eventually, grant, inspect_azure, role
from harness.tenant import DNS_ROLE

#: Longer than the bed's `retireAfter`.
RETIREMENT = 4


def orphan_an_identity(tenant, kind):
    """Replaces an identity under `Orphan`. Returns the binding and its old status."""
    group = tenant.identity_group()
    tenant.allow(existingIdentities=[f"resourceGroups/{group}"])
    if kind == "existing":
        identity = {"existing": {"id": tenant.arm.create_identity(group, "theirs")["id"]}}
    else:
        identity = {"name": "first"}
    roles = role(DNS_ROLE, tenant.zone), role("Reader", tenant.group)
    spec = {"profile": tenant.name, "deletionPolicy": "Orphan"}
    binding = tenant.bind("app", *roles, identity=identity, **spec)
    old = binding.status

    tenant.declare("app", *roles, identity={"name": "second"}, **spec)

    binding.wait_for_new_id(old["clientId"])
    consistently(lambda: roles_of(tenant, old) == [DNS_ROLE, "Reader"], RETIREMENT)
    binding.reconcile()
    return binding, old


def roles_of(tenant, status):
    return inspect_azure.roles(tenant.bed, status["principalId"])


def inventory(binding):
    return [record["id"].lower() for record in binding.status["inventory"]]


@pytest.mark.parametrize("kind", ["created", "existing"])
def test_an_orphaned_identity_stays_in_the_inventory(tenant, kind):
    tenant.profile()

    binding, old = orphan_an_identity(tenant, kind)

    assert old["identityId"].lower() in inventory(binding)


@pytest.mark.exclusive
@pytest.mark.parametrize("kind", ["created", "existing"])
def test_revoke_reaches_an_orphaned_identity(bed, tenant, kind):
    bed.operator.start(AZBIND_REVOKE_GRACE="0s")
    tenant.profile(onPolicyViolation="Revoke")
    binding, old = orphan_an_identity(tenant, kind)
    # The binding stays within policy, so only the old identity is in breach of it.
    binding.update(roleAssignments=[role("Reader", tenant.group)])
    binding.wait()

    tenant.allow(
        grant("Reader", tenant.group), existingIdentities=[f"resourceGroups/{tenant.name}-ids"]
    )

    eventually(lambda: roles_of(tenant, old) == ["Reader"], "the old identity loses the role")
    binding.reconcile()
    assert old["identityId"].lower() in inventory(binding)


@pytest.mark.parametrize(
    ("name", "reason"), [("Owner", "PolicyDenied"), ("DNS Zone Contributer", "RoleNotFound")]
)
def test_a_dropped_role_is_revoked_beside_a_bad_entry_for_another_scope(tenant, name, reason):
    kept, dropped = role(DNS_ROLE, tenant.zone), role("Reader", tenant.zone)
    bad = role(name, tenant.new_zone("other.example.com"))
    binding = tenant.bind("app", kept, dropped)
    binding.update(roleAssignments=[kept, dropped, bad])
    binding.wait(status=False, reason=reason)

    binding.update(roleAssignments=[kept, bad])

    eventually(lambda: roles_of(tenant, binding.status) == [DNS_ROLE], "Reader is revoked")
    binding.wait(status=False, reason=reason)
