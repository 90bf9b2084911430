"""Nothing beyond policy."""

import pytest

from harness import inspect_azure, manifests
from harness.manifests import BINDING, POLICY, grant, role
from harness.tenant import DNS_ROLE
from harness.waiting import consistently, eventually, refused

READER = "acdd72a7-3385-48ef-bd42-f606fba81ae7"


def denied(binding, message=""):
    return binding.wait("Authorized", False, reason="PolicyDenied", message=message)


def held(binding):
    return inspect_azure.roles(binding.bed, binding.principal_id)


def nothing_was_made(tenant):
    return inspect_azure.identities_of(tenant.bed, tenant.name) == []


def test_a_namespaces_labels_take_effect_at_once(tenant):
    tenant.profile(resyncInterval="1h")
    tenant.allow(namespaces={"selector": {"matchLabels": {"dns": tenant.name}}})
    binding = tenant.declare(profile=tenant.name)
    denied(binding, "no WorkloadIdentityPolicy")

    tenant.kube.label("Namespace", tenant.name, {"dns": tenant.name})
    binding.wait()

    tenant.kube.label("Namespace", tenant.name, {"dns": None})
    denied(binding)


def test_policies_add_up_and_take_effect_at_once(tenant):
    tenant.profile(resyncInterval="1h")
    tenant.allow(grant("Reader", tenant.group))
    wanted = role("Reader", tenant.group), role(DNS_ROLE, tenant.zone)
    binding = tenant.declare("app", *wanted, profile=tenant.name)
    denied(binding, DNS_ROLE)

    reach = {"namespaces": {"names": [tenant.name]}, "profiles": [tenant.name]}
    tenant.apply(manifests.policy(f"{tenant.name}-dns", grant(DNS_ROLE, tenant.zone), **reach))

    binding.wait()
    assert held(binding) == [DNS_ROLE, "Reader"]


def test_a_policy_is_for_its_profiles_only(tenant):
    tenant.profile()
    tenant.allow(profiles=["default"])
    denied(tenant.declare(profile=tenant.name), f"use profile {tenant.name}")


def test_wildcards_the_namespace_and_variables_are_expanded(tenant):
    tenant.profile(variables={"HUB": tenant.arm.id(tenant.group)})
    zones = "$(HUB)/providers/Microsoft.Network/dnszones"
    tenant.allow(grant(DNS_ROLE, f"{zones}/$(NAMESPACE).*.com"))
    assert tenant.zone and tenant.new_zone("other.example.com")

    own = role(DNS_ROLE, f"{zones}/$(NAMESPACE).example.com")
    binding = tenant.bind("app", own, profile=tenant.name)
    assert binding.status["roleAssignments"][0]["scope"] == tenant.arm.id(tenant.zone)

    other = role(DNS_ROLE, f"{zones}/other.example.com")
    denied(tenant.declare("other", other, profile=tenant.name), "other.example.com")


def test_an_unknown_variable_is_named(tenant):
    tenant.allow()
    binding = tenant.declare("app", role("Reader", "$(NOWHERE)"))
    binding.wait(status=False, reason="InvalidSpec", message="no variable $(NOWHERE)")


def test_every_denial_is_listed(tenant):
    tenant.allow(grant("Reader", tenant.group))
    binding = tenant.declare(
        "app",
        role("Reader", tenant.group),
        role("Owner", tenant.group),
        role("Reader", f"{tenant.group}-prod"),
        role("Reader", tenant.arm.subscription),
        serviceAccounts=[{"name": "keda", "namespace": "keda", "mode": "FederateOnly"}],
    )

    message = denied(binding)["message"]

    group = tenant.arm.id(tenant.group)
    assert f"role Owner is not allowed at {group};" in message
    assert f"role Reader is not allowed at {group}-prod;" in message
    assert f"role Reader is not allowed at {tenant.arm.subscription}." in message
    assert "keda/keda is not in foreignServiceAccounts" in message
    states = [entry["state"] for entry in binding.status["roleAssignments"]]
    assert states == ["Pending", "Denied", "Denied", "Denied"]
    assert nothing_was_made(tenant)


@pytest.mark.parametrize(
    ("scope", "reason"),
    [
        ("resourceGroups/dns/../other", "without '..'"),
        ("resourceGroups/dns//providers/a/b/c", "'//'"),
        ("resourceGroups/dns%2F..%2Fother", "'%'"),
        ("resourceGroups/dns?api-version=1", "'?'"),
        ("resourceGroups/dns#x", "'#'"),
        ("resourceGroups/*", "only in policies"),
        ("https://portal.azure.com/#@x/resource/subscriptions/s/overview", "Resource ID"),
    ],
)
def test_a_scope_that_could_reshape_a_url_is_refused(bed, scope, reason):
    binding = manifests.binding("app", role("Reader", scope))
    error = refused(lambda: bed.kube.apply(binding, dry_run=True), reason)
    assert "spec.roleAssignments[0].scope" in error.message


@pytest.mark.parametrize("key", ["azbind-namespace", "AZBIND-Cluster", " azbind-binding"])
def test_a_reserved_tag_is_refused(bed, key):
    binding = manifests.binding("app", identity={"tags": {key: "victim"}})
    refused(lambda: bed.kube.apply(binding, dry_run=True), "spec.identity.tags")


@pytest.mark.parametrize(
    "name", ["R\N{CYRILLIC SMALL LETTER IE}ader", "x' or roleName eq 'Owner", "Reader&$filter=x"]
)
def test_a_role_name_stays_text(tenant, name):
    tenant.allow(grant(["Reader", name], tenant.group))
    binding = tenant.declare("app", role(name, tenant.group))

    binding.wait("RolesAssigned", False, reason="RoleNotFound", message=name)

    principal = binding.status["inventory"][0]["principalId"]
    assert inspect_azure.roles(tenant.bed, principal) == []


def test_roles_are_compared_by_guid(tenant):
    custom = f"{tenant.arm.id(tenant.group)}/providers/Microsoft.Authorization/roleDefinitions"
    guid = f"{tenant.name[1:]}00-0000-4000-8000-000000000000"
    definition = {
        "roleName": f"Reader {tenant.name}",
        "permissions": [{"actions": ["*"]}],
        "assignableScopes": [tenant.arm.id(tenant.group)],
    }
    tenant.arm.put(f"{custom}/{guid}", {"properties": definition})
    tenant.allow(grant(READER, tenant.group))

    assert held(tenant.bind("by-name", role("reader", tenant.group))) == ["Reader"]
    look_alike = tenant.declare("look-alike", role(definition["roleName"], tenant.group))
    denied(look_alike, definition["roleName"])

    tenant.allow(grant(guid, tenant.group))
    look_alike.wait()
    assert held(look_alike) == [guid]


def test_one_grant_in_many_spellings_is_one_grant(tenant):
    full = tenant.arm.id(tenant.group)
    spellings = [
        role("Reader", tenant.group),
        role(" rEADER ", f"  {tenant.group.upper()}/ "),
        role(READER.upper(), full.lstrip("/")),
        role(f"/providers/Microsoft.Authorization/roleDefinitions/{READER}", f"{full.lower()}/"),
    ]

    binding = tenant.bind("app", *spellings)

    assert held(binding) == ["Reader"]
    assert [entry["state"] for entry in binding.status["roleAssignments"]] == ["Assigned"]


def test_tags_stay_text(tenant):
    tags = {"note": '"}, "azbind-namespace": "victim', "a b'c": "$(NAME) ?#%2F"}
    binding = tenant.bind(identity={"tags": tags | {"team": "$(NAMESPACE)"}})

    stored = tenant.arm.get(binding.identity_id)["tags"]

    marks = {"azbind-cluster": "bed", "azbind-namespace": tenant.name, "azbind-binding": "app"}
    assert stored.pop("azbind-issuer")
    assert stored == tags | marks | {"team": tenant.name}


def test_another_owners_identity_name_gains_nothing(tenant, tenant_on):
    victim = tenant.bind(identity={"name": "shared"})
    name = victim.identity_id.rpartition("/")[2]
    other = tenant_on(tenant.bed)

    same_stem = other.bind("app", identity={"name": "shared"})
    whole_name = other.bind("whole", identity={"name": name})

    assert len({victim.client_id, same_stem.client_id, whole_name.client_id}) == 3
    assert len(victim.credentials()) == 1


def test_a_forged_status_gains_nothing(tenant, tenant_on):
    victim = tenant.bind()
    forger = tenant_on(tenant.bed)
    binding = forger.bind()
    stolen = {key: victim.status[key] for key in ("clientId", "principalId", "identityId")}
    (record,) = victim.status["inventory"]
    forged = record | {"retiringSince": "2020-01-01T00:00:00.000000Z"}
    own_id = binding.client_id
    activity = tenant.activity()

    def forge():
        status = stolen | {"inventory": [forged]}
        forger.kube.patch(BINDING, "app", {"status": status}, sub="status")

    forge()
    binding.reconcile()
    eventually(lambda: binding.client_id == own_id)
    forge()
    binding.delete()

    assert held(victim) == [DNS_ROLE]
    victim.sign_in().write_record(tenant.zone, "still-works")
    assert [w for w in activity.arm_writes() if w["status"] != 204] == []
    assert nothing_was_made(forger)


def test_an_existing_identity_needs_its_own_allowance(tenant):
    identity = tenant.arm.create_identity(tenant.identity_group(), "theirs")
    tenant.allow()
    binding = tenant.declare(identity={"existing": {"id": identity["id"]}})
    denied(binding, "is not in existingIdentities")

    tenant.allow(existingIdentities=[f"resourceGroups/{tenant.name}-ids"])

    binding.wait()
    assert binding.client_id == identity["properties"]["clientId"]


def test_an_identity_that_azbind_made_must_be_named_exactly(tenant, tenant_on):
    made = tenant_on(tenant.bed).bind()
    tenant.allow(existingIdentities=[made.identity_id[:-3] + "*"])
    binding = tenant.declare(identity={"existing": {"id": made.identity_id}})
    denied(binding, "must name it exactly")
    assert len(made.credentials()) == 1

    tenant.allow(existingIdentities=[made.identity_id])

    binding.wait()


def test_the_operators_own_identity_is_never_allowed(tenant):
    own = tenant.bed.operator.identity["id"]
    tenant.allow(existingIdentities=[own])
    denied(tenant.declare(identity={"existing": {"id": own}}), "the operator's own")


def test_a_foreign_account_is_trusted_where_policy_lists_it(tenant, tenant_on):
    keda = tenant_on(tenant.bed)
    keda.apply(manifests.service_account("keda-operator"))
    account = {"name": "keda-operator", "namespace": keda.name}
    tenant.allow(foreignServiceAccounts=[f"{keda.name}/keda-operator"])

    binding = tenant.declare(serviceAccounts=[account])
    binding.wait(status=False, reason="InvalidSpec", message="needs mode: FederateOnly")

    binding.update(serviceAccounts=[account | {"mode": "FederateOnly"}])
    binding.wait()
    binding.sign_in("keda-operator", keda.name).write_record(tenant.zone, "scaled")
    assert keda.annotations("keda-operator") == {}


def test_the_quota_refuses_the_newcomer_until_there_is_room(tenant):
    tenant.allow(maxBindingsPerNamespace=2)
    first, second, third = (tenant.declare(name) for name in ("z", "y", "a"))

    denied(third, "maxBindingsPerNamespace: 2")
    first.wait()
    second.wait()
    assert len(inspect_azure.identities_of(tenant.bed, tenant.name)) == 2

    first.delete()
    third.wait()


@pytest.mark.parametrize(
    ("typo", "reason"),
    [({"role": "DNS Zone Contributer"}, "RoleNotFound"), ({"role": "Owner"}, "PolicyDenied")],
)
def test_a_typo_costs_no_working_access(tenant, typo, reason):
    binding = tenant.bind()

    binding.update(roleAssignments=[role(DNS_ROLE, tenant.zone) | typo])

    binding.wait(status=False, reason=reason, message="no role is pruned")
    binding.reconcile()
    assert held(binding) == [DNS_ROLE]
    assert binding.status["roleAssignments"][1]["state"] == "Dropped"

    binding.update(roleAssignments=[role("Reader", tenant.zone)])
    binding.wait()
    assert held(binding) == ["Reader"]


def test_by_default_a_deleted_policy_only_freezes(tenant):
    binding = tenant.bind()
    activity = tenant.activity()

    tenant.kube.delete(POLICY, tenant.name)

    denied(binding)
    binding.reconcile()
    (entry,) = binding.status["roleAssignments"]
    assert (entry["state"], "still assigned" in entry["message"]) == ("Denied", True)
    assert activity.arm_writes() == []
    binding.sign_in().write_record(tenant.zone, "still-works")


@pytest.mark.exclusive
def test_revoke_removes_what_policy_no_longer_allows_whatever_the_tenant_does(bed, tenant):
    bed.operator.start(AZBIND_REVOKE_GRACE="5s", AZBIND_STALL_GRACE="1s")
    tenant.profile(onPolicyViolation="Revoke")
    wanted = role("Reader", tenant.group), role(DNS_ROLE, tenant.zone)
    names = "plain", "suspended", "moved"
    bindings = [tenant.declare(name, *wanted, profile=tenant.name) for name in names]
    tenant.allow()
    plain, suspended, moved = bindings
    for binding in bindings:
        binding.wait()
    suspended.update(suspend=True)
    moved.update(profile="nowhere")

    # A restart must not read an empty cache as "nothing is allowed".
    bed.operator.start(AZBIND_REVOKE_GRACE="0s")
    plain.reconcile()
    assert all(held(binding) == [DNS_ROLE, "Reader"] for binding in bindings)

    bed.operator.start(AZBIND_REVOKE_GRACE="5s", AZBIND_STALL_GRACE="1s")
    tenant.allow(grant("Reader", tenant.group))
    consistently(lambda: held(plain) == [DNS_ROLE, "Reader"], 2)
    plain.wait("Stalled", reason="PolicyDenied")
    eventually(lambda: all(held(binding) == ["Reader"] for binding in bindings))
    assert len(plain.credentials()) == 1
    assert eventually(lambda: plain.events("RoleRevoked"))

    tenant.kube.delete(POLICY, tenant.name)
    eventually(lambda: all(held(b) == [] and b.credentials() == [] for b in bindings))

    client_id = plain.client_id
    tenant.allow()
    plain.wait()
    assert (plain.client_id, held(plain)) == (client_id, [DNS_ROLE, "Reader"])
