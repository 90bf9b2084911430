"""Trouble does not spread: not from another subscription, Azure's catalogue or another writer."""

import uuid

import pytest
import yaml

from bed.azure import DEFINITIONS
from harness import consistently, eventually, grant, inspect_azure, role
from harness.binding import condition
from harness.tenant import DNS_ROLE

MAX_TAG_REPAIRS = 5


def unready_reports(activity):
    """Each `Ready` other than True that the operator wrote, however briefly it stood."""
    statuses = (w.body for w in activity.kube_writes() if w.resource.endswith("bindings/status"))
    written = (condition(body, "Ready") for body in statuses)
    return [ready for ready in written if ready and ready["status"] != "True"]


def has_no_access(tenant, status):
    identity = inspect_azure.identity(tenant.bed, status["identityId"])
    roles = inspect_azure.roles(tenant.bed, status["principalId"])
    return not roles and not (identity and identity["credentials"])


def name_a_broken_subscription(tenant, fault):
    subscription = tenant.azure.control("POST", "subscriptions", {})["subscriptionId"]
    tenant.fault(fault, path=subscription)
    tenant.allow(grant(DNS_ROLE, tenant.group, f"/subscriptions/{subscription}"))


def test_a_failing_subscription_that_only_a_policy_names_does_not_block_deletion(tenant):
    binding = tenant.bind()
    status = binding.status
    name_a_broken_subscription(tenant, "error")

    binding.delete()

    assert has_no_access(tenant, status)
    assert inspect_azure.identities_of(tenant.bed, tenant.name) == []


def test_known_grants_go_while_a_search_gets_no_answer(tenant):
    binding = tenant.bind()
    status = binding.status
    name_a_broken_subscription(tenant, "hang")

    binding.delete(wait=False)

    eventually(lambda: has_no_access(tenant, status), "the role and the credential are removed")


def test_deletion_finishes_when_a_bootstrapped_scope_is_gone(tenant):
    name = tenant.name
    gone = tenant.arm.create_group(f"{name}-gone")
    places = "-g", f"{name}-ids", "--operator-group", f"{name}-operator", "-l", "westeurope"
    rights = "--scope", tenant.group, "--scope", gone, "--role", "Reader"
    output = tenant.azbind("bootstrap", "--cluster-name", name, *places, *rights).stdout
    values = yaml.safe_load(output)
    credential = {"workloadIdentity": {"clientId": values["credential"]["clientId"]}}
    tenant.profile(**values["profile"], credential=credential).wait()
    tenant.allow(grant("Reader", tenant.group, gone), profiles=[name])
    binding = tenant.bind("app", role("Reader", tenant.group), role("Reader", gone), profile=name)
    status = binding.status
    # The operator's own right on the group goes with it, so Azure answers 403 and not 404.
    tenant.arm.delete(gone)

    binding.delete()

    assert has_no_access(tenant, status)
    assert inspect_azure.identities_of(tenant.bed, name) == []


class CustomRole:
    def __init__(self, tenant, suffix=""):
        self.tenant = tenant
        self.guid = str(uuid.uuid4())
        self.name = f"Zone Auditor {tenant.name}"
        self._put(self.name + suffix)

    def rename(self):
        self._put(f"Zone Inspector {self.tenant.name}")

    def _put(self, name):
        scope = self.tenant.arm.id(self.tenant.group)
        definition = {
            "roleName": name,
            "permissions": [{"actions": ["Microsoft.Network/dnszones/read"]}],
            "assignableScopes": [scope],
        }
        self.tenant.arm.put(f"{scope}/{DEFINITIONS}/{self.guid}", {"properties": definition})


def test_a_role_that_is_renamed_in_azure_keeps_working(tenant):
    custom = CustomRole(tenant)
    tenant.allow(grant(custom.name, tenant.group))
    binding = tenant.bind("app", role(custom.name, tenant.zone))
    activity = tenant.activity()

    custom.rename()
    binding.reconcile()

    assert unready_reports(activity) == []
    assert binding.holds("Ready")
    assert activity.arm_writes() == []
    binding.sign_in().get(tenant.zone)


@pytest.mark.exclusive
def test_a_renamed_role_survives_revoke_and_a_restart(bed, tenant):
    custom = CustomRole(tenant)
    tenant.profile(onPolicyViolation="Revoke")
    tenant.allow(grant(custom.name, tenant.group))
    # The second needs the old name only to match the policy.
    bindings = [
        tenant.bind(name, role(spelling, tenant.zone), profile=tenant.name)
        for name, spelling in (("by-name", custom.name), ("by-guid", custom.guid))
    ]
    activity = tenant.activity()

    custom.rename()
    bed.operator.start(AZBIND_REVOKE_GRACE="0s")
    for binding in bindings:
        binding.reconcile()

    consistently(lambda: all(binding.assignments() for binding in bindings), what="the roles stay")
    assert unready_reports(activity) == []
    for binding in bindings:
        assert binding.holds("Ready")
        binding.sign_in().get(tenant.zone)


def tags_of(binding):
    return inspect_azure.identity(binding.bed, binding.identity_id)["tags"]


def test_a_tag_that_another_writer_keeps_changing_is_left_alone_and_reported(tenant):
    tenant.profile(resyncInterval="1s")
    binding = tenant.bind(profile=tenant.name, identity={"tags": {"cost-centre": "shop"}})
    activity = tenant.activity()

    def has_given_up():
        return (binding.condition("Synced") or {}).get("reason") == "TagConflict"

    # As an Azure Policy with the modify effect does, after each of azbind's writes.
    for _ in range(MAX_TAG_REPAIRS + 1):
        theirs = tags_of(binding) | {"cost-centre": "finance"}
        tenant.arm.request("PATCH", binding.identity_id, {"tags": theirs})
        eventually(lambda: tags_of(binding)["cost-centre"] == "shop" or has_given_up())
        if tags_of(binding)["cost-centre"] == "finance":
            break

    assert tags_of(binding)["cost-centre"] == "finance", "azbind still fights for the tag"
    binding.wait("Synced", False, reason="TagConflict", message="cost-centre")
    afterwards = tenant.activity()
    eventually(lambda: afterwards.drift_checks() >= 2)
    assert afterwards.arm_writes() == []
    assert unready_reports(activity) == []
    binding.wait("Synced", False, reason="TagConflict")


def test_a_binding_stays_ready_while_a_new_tag_of_its_profile_is_written(tenant):
    profile = tenant.profile()
    binding = tenant.bind(profile=tenant.name)
    activity = tenant.activity()

    profile.update(tags={"environment": "test"})

    eventually(lambda: tags_of(binding).get("environment") == "test")
    binding.reconcile()
    assert unready_reports(activity) == []


@pytest.mark.parametrize("spell", [str.upper, "  {} ".format], ids=["case", "spaces"])
def test_a_role_name_in_another_spelling_is_the_same_role(tenant, spell):
    custom = CustomRole(tenant)
    names = DNS_ROLE, custom.name
    tenant.allow(grant([spell(name) for name in names], tenant.group))
    binding = tenant.bind("app", *(role(name, tenant.zone) for name in names))
    activity = tenant.activity()

    binding.update(roleAssignments=[role(spell(name), tenant.zone) for name in names])
    tenant.allow(grant(names, tenant.group))

    binding.wait()
    binding.reconcile()
    assert activity.arm_writes() == []
    assert len(binding.assignments()) == 2


def test_a_role_whose_name_in_azure_ends_in_a_space_is_found(tenant):
    custom = CustomRole(tenant, suffix=" ")
    tenant.allow(grant(custom.name, tenant.group))

    binding = tenant.bind("app", role(custom.name, tenant.zone))

    (assignment,) = binding.assignments()
    assert assignment["properties"]["roleDefinitionId"].endswith(custom.guid)


READ = "Microsoft.Storage/storageAccounts/blobServices/containers/blobs/read"
NAME = "@Resource[Microsoft.Storage/storageAccounts/blobServices/containers:name]"
CONDITION = f"((!(ActionMatches{{'{READ}'}})) OR ({NAME} StringEquals 'Or b'))"
SAME_CONDITIONS = {
    "layout": CONDITION.replace("(", "(\n  ").replace(")", "\n)"),
    "keywords": f"((!(actionmatches{{'{READ}'}})) or ({NAME} stringequals 'Or b'))",
}


def bind_beside_a_foreign_assignment(tenant, text):
    identity = tenant.arm.create_identity(tenant.identity_group(), "theirs")
    principal = identity["properties"]["principalId"]
    tenant.arm.assign(principal, "Reader", tenant.group, condition=CONDITION)
    tenant.allow(existingIdentities=[identity["id"]])
    entry = role("Reader", tenant.group, condition=text)
    return tenant.declare("app", entry, identity={"existing": {"id": identity["id"]}})


@pytest.mark.parametrize("text", SAME_CONDITIONS.values(), ids=SAME_CONDITIONS)
def test_a_foreign_assignment_with_the_same_condition_in_other_words_is_no_conflict(tenant, text):
    binding = bind_beside_a_foreign_assignment(tenant, text)

    binding.wait()
    assert [entry["state"] for entry in binding.status["roleAssignments"]] == ["External"]


@pytest.mark.parametrize("text", SAME_CONDITIONS.values(), ids=SAME_CONDITIONS)
def test_respelling_a_condition_writes_nothing(tenant, text):
    binding = tenant.bind("app", role("Reader", tenant.group, condition=CONDITION))
    activity = tenant.activity()

    binding.update(roleAssignments=[role("Reader", tenant.group, condition=text)])

    binding.wait()
    assert [call["method"] for call in activity.arm_writes()] == []


@pytest.mark.parametrize("value", ["'or b'", "'Or  b'"])
def test_case_and_spaces_count_within_a_quoted_value(tenant, value):
    binding = bind_beside_a_foreign_assignment(tenant, CONDITION.replace("'Or b'", value))

    binding.wait(status=False, reason="RoleConflict", message="different condition")
