"""Coming to azbind with `import`, leaving with `release`, and clearing up with `orphans`."""

import pytest
import yaml

from harness import CLIENT_ID, TENANT_ID, consistently, eventually, inspect_azure, manifests
from harness.cli import on_terminal, report

DNS = "DNS Zone Contributor"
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
