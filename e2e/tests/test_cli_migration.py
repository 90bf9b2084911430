"""Coming to azbind with `import`, leaving with `release`, and clearing up with `orphans`."""

import pytest
import yaml

from harness import CLIENT_ID, TENANT_ID, consistently, eventually, inspect_azure, manifests
from harness.cli import on_terminal, report
from harness.manifests import grant, role

DNS = "DNS Zone Contributor"
GROUPS = "/providers/Microsoft.Management/managementGroups"
UNKNOWN_ID = "11111111-2222-3333-4444-555555555555"


def set_up_by_hand(tenant, account="app"):
    identity = tenant.arm.create_identity(tenant.identity_group(), "by-hand")
    ids = identity["properties"]
    subject = f"system:serviceaccount:{tenant.name}:{account}"
    tenant.arm.federate(identity["id"], "by-hand", tenant.bed.issuer, subject)
    tenant.arm.assign(ids["principalId"], DNS, tenant.zone)
    tenant.arm.assign(ids["principalId"], "Reader", tenant.group)
    annotated = manifests.service_account(account, {CLIENT_ID: ids["clientId"]})
    tenant.apply(annotated, manager="terraform")
    return ids


def test_applying_what_import_wrote_changes_and_restarts_nothing(tenant):
    ids = set_up_by_hand(tenant)
    tenant.apply(manifests.deployment())
    (pod,) = tenant.wait_for_pods(client_id=ids["clientId"])
    activity = tenant.activity()

    written = tenant.azbind("import").stdout

    assert report(tenant, "validate", "--strict", "-f", "-", stdin=written)["bindings"] == 1
    tenant.apply(*yaml.safe_load_all(written))
    binding = tenant.binding()
    binding.wait()
    binding.wait("WorkloadsCurrent")
    assert binding.client_id == ids["clientId"]
    entries = {(entry["role"], entry["state"]) for entry in binding.status["roleAssignments"]}
    assert entries == {(DNS, "External"), ("Reader", "External")}
    assert not [call for call in activity.arm_writes() if call["status"] < 300]
    assert TENANT_ID not in tenant.annotations()
    consistently(lambda: [p["metadata"]["uid"] for p in tenant.pods()] == [pod["metadata"]["uid"]])
    assert "No account here has a client id and no binding" in tenant.azbind("import").stderr


def test_import_holds_back_a_restart_that_a_pod_would_be_due(tenant):
    tenant.apply(manifests.service_account("app"), manifests.deployment())
    tenant.wait_for_pods()
    set_up_by_hand(tenant)

    done = tenant.azbind("import", "app")

    *_, binding = yaml.safe_load_all(done.stdout)
    assert binding["spec"]["restart"] == {"policy": "Never"}
    assert "lacks the client id" in done.stderr


def test_import_names_what_it_skips_and_writes_the_rest(tenant):
    set_up_by_hand(tenant)
    for name, client_id in (
        ("registration", UNKNOWN_ID),
        ("typo", "${CLIENT_ID}"),
        ("operator", tenant.bed.operator.client_id),
    ):
        tenant.apply(manifests.service_account(name, {CLIENT_ID: client_id}))

    done = tenant.azbind("import", check=False)

    assert done.returncode == 1
    kinds = [document["kind"] for document in yaml.safe_load_all(done.stdout)]
    assert kinds == [manifests.POLICY, manifests.BINDING]
    assert f"registration: no managed identity has client id {UNKNOWN_ID}" in done.stderr
    assert "typo: its client id" in done.stderr
    assert "operator: its identity is the operator's own" in done.stderr


def test_a_released_binding_can_go_while_its_workload_keeps_working(tenant):
    binding, other = tenant.bind(), tenant.bind("other")
    workload, client_id = binding.sign_in(), binding.client_id

    assert report(tenant, "release", "app", "--dry-run")["bindings"] == [f"{tenant.name}/app"]
    assert binding.get()["metadata"]["finalizers"]
    tenant.azbind("release", "app")

    consistently(lambda: "finalizers" not in binding.get()["metadata"])
    assert other.get()["metadata"]["finalizers"]
    binding.delete()
    assert tenant.annotations()[CLIENT_ID] == client_id
    workload.write_record(tenant.zone, "still-working")


@pytest.mark.exclusive
def test_release_needs_no_operator_and_frees_a_stuck_deletion(bed, tenant):
    profile = tenant.profile()
    stuck, live = tenant.bind("stuck", profile=tenant.name), tenant.bind(profile=tenant.name)
    theirs = ["azbind.dev/finalizer", "example.com/theirs"]
    tenant.kube.patch(live.kind, "app", {"metadata": {"finalizers": theirs}})
    workload = stuck.sign_in()
    bed.operator.stop()
    stuck.delete(wait=False)

    tenant.azbind("release", "--all", "-A")

    assert not stuck.exists()
    assert live.get()["metadata"]["finalizers"] == ["example.com/theirs"]
    assert "finalizers" not in profile.get()["metadata"]
    workload.write_record(tenant.zone, "still-working")


@pytest.fixture
def abandoned(tenant):
    """The status that the binding `gone` last had, in a cluster name with a live binding too."""
    tenant.profile(clusterName=tenant.name, resourceGroup=tenant.identity_group())
    tenant.bind("live", profile=tenant.name)
    binding = tenant.bind("gone", profile=tenant.name, deletionPolicy="Orphan")
    status = binding.status
    binding.delete()
    return status


def orphans(tenant, *flags, **how):
    return report(tenant, "orphans", "--profile", tenant.name, *flags, **how)["orphans"]


def test_orphans_are_listed_and_deleted_only_when_asked(tenant, abandoned):
    foreign = tenant.arm.create_identity(f"{tenant.name}-ids", "foreign")

    found = orphans(tenant)
    unconfirmed = tenant.azbind("orphans", "--profile", tenant.name, "--delete", check=False)

    assert [orphan["kind"] for orphan in found] == ["role", "credential", "identity"]
    assert {orphan["binding"] for orphan in found} == {f"{tenant.name}/gone"}
    assert unconfirmed.returncode == 2
    assert "add --yes" in unconfirmed.stderr
    assert tenant.arm.find(abandoned["identityId"])

    assert all(orphan["deleted"] for orphan in orphans(tenant, "--delete", "--yes"))

    assert not tenant.arm.find(abandoned["identityId"])
    assert inspect_azure.roles(tenant.bed, abandoned["principalId"]) == []
    assert tenant.arm.find(foreign["id"])
    tenant.binding("live").sign_in().write_record(tenant.zone, "untouched")
    assert orphans(tenant) == []


def test_deleting_orphans_takes_the_clusters_name_as_confirmation(tenant, abandoned):
    command = [tenant.bed.bin / "azbind", "orphans", "--profile", tenant.name, "--delete"]

    code, shown = on_terminal(command, tenant.bed.environment(), typed="yes\n")
    assert code == 1
    assert "Nothing was deleted" in shown
    assert tenant.arm.find(abandoned["identityId"])

    code, _ = on_terminal(command, tenant.bed.environment(), typed=f"{tenant.name}\n")
    assert code == 0
    assert not tenant.arm.find(abandoned["identityId"])


def test_what_a_pod_runs_with_is_spared(tenant, abandoned):
    tenant.apply(manifests.pod(account="gone"))
    tenant.wait_for_pods(client_id=abandoned["clientId"])

    found = orphans(tenant, "--delete", "--yes")

    assert ["runs with the identity" in orphan["spared"] for orphan in found] == [True] * 3
    assert inspect_azure.roles(tenant.bed, abandoned["principalId"]) == [DNS]


def test_what_another_issuer_uses_is_spared(tenant):
    place = {"clusterName": tenant.name, "resourceGroup": tenant.identity_group()}
    tenant.profile(**place)
    green = f"{tenant.name}-green"
    tenant.profile(green, issuer="https://green.example.com/", **place)
    tenant.allow(profiles=[tenant.name, green])
    for profile in (green, tenant.name):
        binding = tenant.bind(profile=profile, deletionPolicy="Orphan")
        status = binding.status
        binding.delete()
    tenant.kube.delete(manifests.PROFILE, green)
    eventually(lambda: not tenant.kube.find(manifests.PROFILE, green))

    found = orphans(tenant, "--delete", "--yes")

    outcome = sorted((orphan["kind"], orphan["deleted"]) for orphan in found)
    assert outcome == [
        *(("credential", deleted) for deleted in (False, True)),
        ("identity", False),
        *(("role", deleted) for deleted in (False, True)),
    ]
    ((issuer, _),) = inspect_azure.trust(tenant.bed, status["identityId"])
    assert issuer == "https://green.example.com/"
    assert inspect_azure.roles(tenant.bed, status["principalId"]) == [DNS]


def abandon_with_a_role_at(tenant, scope, allowed_by):
    """The last status of an orphaned binding that had a role there, and one in its own group."""
    operator = tenant.bed.operator.identity["properties"]["principalId"]
    tenant.arm.assign(operator, "Role Based Access Control Administrator", scope)
    tenant.profile(clusterName=tenant.name, resourceGroup=tenant.identity_group())
    tenant.allow(grant("Reader", allowed_by), grant(DNS, tenant.group))
    roles = role("Reader", scope), role(DNS, tenant.zone)
    binding = tenant.bind("gone", *roles, profile=tenant.name, deletionPolicy="Orphan")
    status = binding.status
    binding.delete()
    assert inspect_azure.roles(tenant.bed, status["principalId"]) == [DNS, "Reader"]
    return status


def new_subscription(tenant):
    return "/subscriptions/" + tenant.azure.control("POST", "subscriptions", {})["subscriptionId"]


def new_user(tenant, scope):
    """The environment in which the command signs in as a new Owner of the scope."""
    login = tenant.azure.control("POST", "servicePrincipals", {})
    tenant.arm.assign(login["principalId"], "Owner", scope)
    return {"AZURE_CLIENT_ID": login["clientId"], "AZURE_CLIENT_SECRET": login["clientSecret"]}


@pytest.mark.parametrize("place", ["dropped subscription", "dropped group", "wildcard"])
def test_orphaned_roles_are_found_where_no_policy_points(tenant, place):
    if place == "dropped group":
        scope = tenant.azure.control("POST", "managementGroups", {"name": tenant.name})["id"]
    else:
        scope = new_subscription(tenant)
    allowed_by = "/subscriptions/*" if place == "wildcard" else scope
    left = abandon_with_a_role_at(tenant, scope, allowed_by)
    if place != "wildcard":
        tenant.allow()

    orphans(tenant, "--delete", "--yes")

    assert inspect_azure.roles(tenant.bed, left["principalId"]) == []
    assert not tenant.arm.find(left["identityId"])


@pytest.mark.parametrize(
    "fault",
    [
        {"fault": "error", "status": 403, "code": "AuthorizationFailed"},
        {"fault": "error", "status": 500},
        {"fault": "reset"},
    ],
    ids=["403", "500", "reset"],
)
def test_an_identity_outlasts_a_search_that_fails_somewhere(tenant, fault):
    scope = new_subscription(tenant)
    left = abandon_with_a_role_at(tenant, scope, "/subscriptions/*")
    command = ["orphans", "--profile", tenant.name, "--delete", "--yes"]
    user = new_user(tenant, f"{GROUPS}/{tenant.azure.tenant_id}")

    with tenant.azure.fault(path=scope, clientId=user["AZURE_CLIENT_ID"], **fault):
        done = tenant.azbind(*command, env=user, check=False)

    assert tenant.arm.find(left["identityId"])
    assert done.returncode == 3
    assert f"role assignments at {scope}" in done.stderr
    assert "--allow-partial-search" in done.stderr

    tenant.azbind(*command, env=user)

    assert inspect_azure.roles(tenant.bed, left["principalId"]) == []
    assert not tenant.arm.find(left["identityId"])


def test_a_user_who_cannot_see_the_whole_tenant_has_to_accept_a_partial_search(tenant):
    left = abandon_with_a_role_at(tenant, new_subscription(tenant), "/subscriptions/*")
    user = new_user(tenant, tenant.arm.subscription)
    command = ["orphans", "--profile", tenant.name, "--delete", "--yes"]

    refused = report(tenant, *command, env=user, exit_code=3)

    assert any(f"{GROUPS}/{tenant.azure.tenant_id}" in gap for gap in refused["unsearched"])
    assert tenant.arm.find(left["identityId"])

    tenant.azbind(*command, "--allow-partial-search", env=user)

    assert not tenant.arm.find(left["identityId"])
    assert inspect_azure.roles(tenant.bed, left["principalId"]) == ["Reader"]

    # Somebody who sees more can still clear up.
    tenant.azbind(*command)
    assert inspect_azure.roles(tenant.bed, left["principalId"]) == []


def test_only_what_is_azbinds_comes_off_an_identity_with_a_foreign_credential(tenant, abandoned):
    identity_id, pipeline = abandoned["identityId"], ("https://ci.example.com", "repo:shop")
    tenant.arm.federate(identity_id, "pipeline", *pipeline)

    found = {orphan["kind"]: orphan for orphan in orphans(tenant, "--delete", "--yes")}

    assert inspect_azure.trust(tenant.bed, identity_id) == [pipeline]
    assert inspect_azure.roles(tenant.bed, abandoned["principalId"]) == []
    assert not [key for key in tenant.arm.get(identity_id)["tags"] if key.startswith("azbind-")]
    assert "credential pipeline is somebody else's" in found["identity"]["spared"]
    assert orphans(tenant) == []


def test_what_a_live_binding_left_behind_is_shown_and_spared(tenant):
    tenant.profile(clusterName=tenant.name, resourceGroup=tenant.identity_group())
    binding = tenant.bind(profile=tenant.name, deletionPolicy="Orphan")
    old = binding.status
    binding.update(identity={"name": "new"})
    eventually(lambda: binding.client_id != old["clientId"])
    binding.wait()

    found = eventually(lambda: orphans(tenant, "--delete", "--yes"))

    assert [orphan["kind"] for orphan in found] == ["role", "credential", "identity"]
    assert all(f"binding {tenant.name}/app" in orphan["spared"] for orphan in found)
    assert found[2]["id"].lower() == old["identityId"].lower()
    assert inspect_azure.roles(tenant.bed, old["principalId"]) == [DNS]

    binding.delete()

    assert [orphan["deleted"] for orphan in orphans(tenant, "--delete", "--yes")] == [True] * 6
