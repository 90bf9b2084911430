"""A quarantine cuts access off, keeps it off, and says what is left."""

import pytest

from bed.config import OPERATOR_NAMESPACE
from harness import eventually, inspect_azure, manifests, refused
from harness.binding import Resource
from harness.cli import documents, on_terminal, report
from harness.manifests import BINDING, QUARANTINE, role
from harness.targets import EVERYTHING, Targets
from harness.tenant import DNS_ROLE


def quarantine(tenant, *bindings, **spec):
    tenant.apply(manifests.quarantine(tenant.name, tenant.name, *bindings, **spec))
    return Resource(tenant.bed, QUARANTINE, tenant.name)


def cut(tenant, name="app", *args, exit_code=0):
    tenant.delete_at_end(QUARANTINE, f"{tenant.name}.{name}")
    return report(tenant, "quarantine", name, *args, exit_code=exit_code)


def access(tenant, identity_id, principal):
    return inspect_azure.roles(tenant.bed, principal), inspect_azure.trust(tenant.bed, identity_id)


def remaining(status):
    return {(one["kind"], one["reason"]) for one in status["remaining"]}


@pytest.fixture
def shared(tenant):
    """The spec of a binding that borrows somebody else's identity."""
    identity = tenant.arm.create_identity(tenant.identity_group(), "shared")
    tenant.allow(existingIdentities=[identity["id"]])
    return {"identity": {"existing": {"id": identity["id"]}}}


def test_every_kind_is_cut_before_the_credential_and_comes_back_on_a_new_principal(tenant):
    targets = Targets(tenant)
    binding = targets.bind(roleAssignments=[role(DNS_ROLE, tenant.zone)])
    principal, identity, activity = binding.principal_id, binding.identity_id, tenant.activity()

    made = quarantine(tenant, "app", reason="leaked token")

    made.wait(message="tokens that have been issued keep 2 group(s) or app role(s)")
    assert (targets.held(principal), access(tenant, identity, principal)) == (set(), ([], []))
    assert remaining(made.status) == {("Group", "IssuedToken"), ("AppRole", "IssuedToken")}
    assert len(made.status["removed"]) == 7
    eventually(lambda: len(made.events("AccessRemoved")) == 7)
    paths = [call["path"] for call in activity.arm_writes()]
    first = {
        part: min(n for n, path in enumerate(paths) if part in path)
        for part in (
            "/roleAssignments/",
            "/sqlRoleAssignments/",
            "/accessPolicies/",
            "IdentityCredentials/",
        )
    }
    assert max(first, key=first.get) == "IdentityCredentials/"
    binding.wait("Ready", False, reason="Quarantined", message="(leaked token)")
    assert tenant.bed.operator.metrics()['azbind_quarantines{state="ready"}'] >= 1

    made.delete()

    binding.wait()
    assert binding.principal_id != principal
    assert (targets.held(binding.principal_id), targets.held(principal)) == (EVERYTHING, set())
    eventually(lambda: "quarantine" not in binding.status)
    assert binding.events("DriftRepaired") == []


def test_nothing_that_a_tenant_does_holds_it_off(tenant):
    binding = tenant.bind(deletionPolicy="Orphan")
    replaced = binding.identity_id, binding.principal_id
    tenant.apply(manifests.pod("app"))
    binding.update(identity={"name": f"{tenant.name}-second"})
    binding.wait()
    present = binding.identity_id, binding.principal_id
    binding.update(suspend=True)
    binding.wait("Synced", False, reason="Suspended")
    tenant.kube.patch(BINDING, "app", {"status": None}, sub="status")

    made = quarantine(tenant)

    made.wait()
    assert [access(tenant, *one) for one in (replaced, present)] == [([], [])] * 2
    activity = tenant.activity()
    binding.wait("Ready", False, reason="Quarantined")
    binding.update(suspend=False, identity={"name": f"{tenant.name}-third"})
    binding.wait("Ready", False, reason="Quarantined")
    tenant.kube.patch(BINDING, "app", {"metadata": {"finalizers": None}})
    binding.delete()
    tenant.kube.delete("Namespace", tenant.name)
    eventually(lambda: not tenant.kube.find("Namespace", tenant.name))
    tenant.kube.apply(manifests.manifest("v1", "Namespace", tenant.name))
    for again in tenant.declare(), tenant.declare("another"):
        again.wait("Ready", False, reason="Quarantined")
    assert activity.arm_writes() == []
    eventually(lambda: made.status["bindings"] == ["another", "app"])


def test_what_a_deleted_binding_has_orphaned_is_found_by_its_marks(tenant, shared):
    bindings = (
        tenant.bind("own", deletionPolicy="Orphan"),
        tenant.bind("borrower", roleAssignments=[], deletionPolicy="Orphan", **shared),
    )
    identities = [(binding.identity_id, binding.principal_id) for binding in bindings]
    for binding in bindings:
        binding.delete()

    quarantine(tenant, "own", "borrower").wait()

    assert [access(tenant, *one) for one in identities] == [([], [])] * 2


def test_what_it_may_not_remove_is_listed_and_holds_nothing_else_back(tenant, shared):
    locked = tenant.arm.create_group(f"{tenant.name}-locked")
    tenant.allow(
        manifests.grant([DNS_ROLE, "Reader"], tenant.group, locked),
        existingIdentities=[shared["identity"]["existing"]["id"]],
    )
    binding = tenant.bind("app", role("Reader", locked), role(DNS_ROLE, tenant.zone), **shared)
    sharer = tenant.bind("sharer", role("Reader", tenant.group), **shared)
    tenant.arm.assign(binding.principal_id, "Contributor", tenant.group)
    tenant.cleanup.callback(tenant.arm.delete, tenant.arm.lock(locked))

    found = cut(tenant, exit_code=1)

    assert found["reason"] == "AccessRemains"
    assert remaining(found) == {
        ("ArmRole", "AzureLocked"),
        ("ArmRole", "Unmanaged"),
        ("ArmRole", "OtherBinding"),
        ("FederatedCredential", "OtherBinding"),
        ("Identity", "OtherBinding"),
    }
    commands = {one["reason"]: one["command"] for one in found["remaining"]}
    assert commands["OtherBinding"] == f"azbind quarantine --namespace={tenant.name} -- sharer"
    assert commands["AzureLocked"].startswith("az role assignment delete --ids /subscriptions/")
    assert inspect_azure.roles(tenant.bed, binding.principal_id) == [
        "Contributor",
        "Reader",
        "Reader",
    ]
    assert [c["properties"]["subject"].rpartition(":")[2] for c in sharer.credentials()] == [
        "sharer"
    ]
    sharer.reconcile()
    assert sharer.holds()


def test_a_typo_does_not_look_like_success(tenant):
    binding = tenant.bind("orders")
    tenant.apply(manifests.quarantine(tenant.name, f"{tenant.name}x"))

    found = cut(tenant, "oders", exit_code=1)

    assert (found["reason"], found["message"][-20:]) == ("BindingNotFound", "did you mean orders?")
    Resource(tenant.bed, QUARANTINE, tenant.name).wait("Stalled", reason="NamespaceNotFound")
    assert binding.holds()
    lifted = tenant.azbind("quarantine", "orders", "--lift", check=False)
    assert (lifted.returncode, "is in no quarantine" in lifted.stderr) == (2, True)
    assert report(tenant, "quarantine", "oders", "--lift")["bindings"] == []


def test_a_hold_outlasts_the_quarantine_the_status_and_the_binding(tenant, shared):
    binding = tenant.bind(**shared)
    identity = binding.identity_id, binding.principal_id
    cut(tenant)

    (lifted,) = report(tenant, "quarantine", "app", "--lift")["bindings"]

    assert (lifted["reason"], "--lift --now" in lifted["message"]) == ("Quarantined", True)
    tenant.kube.patch(BINDING, "app", {"status": None}, sub="status")
    binding.wait("Ready", False, reason="Quarantined")
    binding.delete()
    for again in tenant.declare("renamed", **shared), tenant.declare(**shared):
        again.wait("Ready", False, reason="Quarantined")
    assert access(tenant, *identity) == ([], [])

    (lifted,) = report(tenant, "quarantine", "app", "--lift", "--now")["bindings"]

    assert (lifted["reason"], lifted["principalId"]) == ("Succeeded", identity[1])
    tenant.binding("renamed").wait()
    eventually(lambda: binding.sign_in().write_record(tenant.zone, "back"))


@pytest.mark.exclusive
def test_a_hold_ends_by_itself_also_across_a_crash_and_is_then_deleted(bed, tenant, shared):
    bed.operator.start(AZBIND_QUARANTINE_HOLD="10s")
    binding = tenant.bind(**shared)
    made = quarantine(tenant, "app")
    eventually(lambda: access(tenant, binding.identity_id, binding.principal_id) == ([], []))
    made.delete()
    bed.operator.crash()

    def holds():
        found = bed.kube.list("ConfigMap", OPERATOR_NAMESPACE, labels="azbind.dev/hold")
        return [one for one in found if one["data"]["namespace"] == tenant.name]

    assert holds()[0]["data"]["until"] in binding.wait("Ready", False, message="until")["message"]
    binding.wait()
    assert inspect_azure.roles(bed, binding.principal_id) == [DNS_ROLE]
    eventually(lambda: holds() == [])


def test_the_other_commands_show_it(tenant):
    binding = tenant.bind()
    cut(tenant, "app", "--reason", "leaked token")
    binding.wait("Ready", False, reason="Quarantined")
    name, manifest = f"{tenant.name}.app", manifests.binding("app", role("Reader", tenant.group))

    (shown,) = report(tenant, "status", "app")["bindings"]
    assert (shown["reason"], shown["roles"][0]["detail"]) == ("Quarantined", "quarantined")
    (finding,) = report(tenant, "doctor", "app", exit_code=1)["sections"][-1]["findings"]
    assert (finding["check"], "leaked token" in finding["message"]) == ("quarantine", True)
    (planned,) = report(tenant, "plan", "-f", "-", stdin=documents(manifest), exit_code=1)[
        "bindings"
    ]
    assert (planned["blocked"]["reason"], planned["changes"]) == ("Quarantined", [])
    assert report(tenant, "access", "app")["identities"][0]["quarantine"] == name
    refusal = tenant.azbind("rotate", "app", "--yes", check=False)
    assert (refusal.returncode, f"it is in quarantine {name}" in refusal.stderr) == (2, True)


def test_an_operator_that_does_not_know_quarantines_cannot_write_status(tenant):
    binding = tenant.bind()
    quarantine(tenant).wait()
    # With nothing in its inventory, such an operator has to write status before it grants.
    eventually(lambda: not binding.status["inventory"][0].keys() & {"accounts", "grants"})

    without = {"status": {"quarantine": None}}
    refused(lambda: tenant.kube.patch(BINDING, "app", without, sub="status"), "too old")


def test_rotate_asks_and_then_replaces_the_principal(tenant, shared):
    binding = tenant.bind()
    tenant.apply(manifests.deployment("app"))
    old = binding.client_id
    tenant.wait_for_pods(client_id=old)
    tenant.delete_at_end(QUARANTINE, f"{tenant.name}.app")
    command = [tenant.bed.bin / "azbind", "rotate", "app", "-n", tenant.name]

    assert "add --yes" in tenant.azbind("rotate", "app", check=False).stderr
    code, shown = on_terminal(command, tenant.bed.environment(), "no\n")
    assert (code, "Nothing was changed" in shown) == (1, True)
    assert tenant.kube.find(QUARANTINE, f"{tenant.name}.app") is None

    code, shown = on_terminal(command, tenant.bed.environment(), "app\n")

    assert code == 0, shown
    steps = [
        "removed ArmRole",
        "removed FederatedCredential",
        "Deleted quarantine",
        "Nothing remains",
    ]
    assert sorted(steps, key=shown.index) == steps
    assert binding.client_id != old
    tenant.wait_for_pods(client_id=binding.client_id)

    tenant.bind("borrower", **shared)
    refusal = tenant.azbind("rotate", "borrower", "--yes", check=False)
    assert (refusal.returncode, "did not create its identity" in refusal.stderr) == (2, True)


def test_a_policy_can_require_a_condition_and_forbid_orphaning(tenant):
    condition = "@Resource[Microsoft.Storage/storageAccounts:name] StringEquals '$(NAMESPACE)'"
    expanded = condition.replace("$(NAMESPACE)", tenant.name)
    rule = manifests.grant("Reader", tenant.group) | {"condition": condition}
    tenant.allow(rule, deletionPolicies=["Delete", "RetainIdentity"])

    binding = tenant.declare("app", role("Reader", tenant.group))
    binding.wait("Authorized", False, message=f"only with the condition {expanded}")
    binding.update(roleAssignments=[role("Reader", tenant.group, condition=expanded)])
    binding.wait()
    assert binding.assignments()[0]["properties"]["condition"] == expanded

    identity = binding.identity_id, binding.principal_id
    binding.update(deletionPolicy="Orphan")
    binding.wait("Authorized", False, message="choose Delete or RetainIdentity")
    binding.delete()
    assert access(tenant, *identity) == ([], [])
