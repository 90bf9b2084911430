"""Nothing is hidden: `status.unmanagedGrants` and `azbind access`."""

import csv

import pytest

from harness import eventually, manifests
from harness.cli import on_terminal, report
from harness.targets import Targets

DNS = "DNS Zone Contributor"


def grants(found):
    return {
        (grant["kind"], grant["role"], grant["managed"])
        for identity in found["identities"]
        for grant in identity["grants"]
    }


def test_a_role_from_the_portal_shows_everywhere_and_stays(tenant):
    binding = tenant.bind()
    owner = tenant.arm.assign(binding.principal_id, "Owner", tenant.group)

    (listed,) = eventually(lambda: binding.status["unmanagedGrants"])

    assert (listed["kind"], listed["id"].lower()) == ("ArmRole", owner["id"].lower())
    (event,) = eventually(lambda: binding.events("UnmanagedGrant"))
    assert (event["type"], tenant.group in event["message"]) == ("Warning", True)
    assert tenant.bed.operator.metrics()["azbind_unmanaged_grants"] >= 1
    for command in "status", "doctor":
        assert "role Owner at" in tenant.azbind(command, "app", check=False).stdout
    activity = tenant.activity_from_rest()
    eventually(lambda: activity.drift_checks() >= 2)
    assert binding.holds()
    assert (activity.arm_writes(), activity.kube_writes()) == ([], [])

    tenant.arm.delete(owner["id"])
    eventually(lambda: not binding.status.get("unmanagedGrants"))


def test_access_lists_every_kind_managed_or_not(tenant):
    targets = Targets(tenant)
    binding = targets.bind(roleAssignments=[manifests.role(DNS, tenant.zone)])
    tenant.apply(manifests.deployment())
    tenant.wait_for_pods()
    tenant.arm.assign(binding.principal_id, "Owner", tenant.zone)
    tenant.arm.assign(targets.group, "Reader", tenant.group, principalType="Group")
    targets.permit(binding.principal_id, keys=["sign"])
    roles = {("ArmRole", DNS, True), ("ArmRole", "Owner", False), ("ArmRole", "Reader", True)}
    others = {
        ("Group", None, True),
        ("AppRole", "Invoices.Read", True),
        ("CosmosRole", "Cosmos DB Built-in Data Reader", True),
        *(
            ("KeyVaultPolicy", name, name != "keys/sign")
            for name in ("secrets/get", "secrets/list", "keys/sign")
        ),
    }

    eventually(lambda: grants(report(tenant, "access")) == roles | others)

    assert eventually(lambda: binding.sign_in().get(tenant.group)), "the group's role works"
    assert grants(report(tenant, "access", "app", "--scope", tenant.zone)) == roles
    rows = list(csv.DictReader(tenant.azbind("access", "-o", "csv").stdout.splitlines()))
    (dns,) = (row for row in rows if row["role"] == DNS)
    assert (dns["workloads"], dns["account"]) == ("Deployment app", f"{tenant.name}/app")
    assert (dns["allowedBy"], dns["since"]) == (
        tenant.name,
        binding.status["roleAssignments"][0]["since"],
    )
    assert '-.->|"unmanaged Owner"|' in tenant.azbind("access", "-o", "mermaid").stdout
    command = [tenant.bed.bin / "azbind", "access", "-n", tenant.name]
    assert "Listing " in on_terminal(command, tenant.bed.environment())[1]


def test_access_says_where_it_could_not_look(tenant):
    binding = tenant.bind()
    login = tenant.azure.control("POST", "servicePrincipals", {})
    tenant.arm.assign(login["principalId"], "Reader", tenant.group)
    env = {"AZURE_CLIENT_ID": login["clientId"], "AZURE_CLIENT_SECRET": login["clientSecret"]}

    found = eventually(lambda: (r := report(tenant, "access", env=env)) and grants(r) and r)

    assert grants(found) == {("ArmRole", DNS, True)}
    assert found["identities"][0]["clientId"] == binding.client_id
    assert f"role assignments at {tenant.arm.id(tenant.group)}" in found["searched"]
    refusal = f"role assignments at {tenant.arm.subscription}, which you may not list"
    assert refusal in found["unsearched"]
    assert "The search was partial" in tenant.azbind("access", env=env).stdout


@pytest.mark.exclusive
def test_more_bindings_cost_access_no_more_calls_for_roles(tenant):
    def calls():
        since = len(tenant.azure.requests())
        identities = report(tenant, "access")["identities"]
        user = tenant.azure.owner_login["clientId"]
        made = [c for c in tenant.azure.requests(since) if c.get("clientId") == user]
        return len(identities), sorted(c["path"] for c in made if "roleAssignments" in c["path"])

    tenant.bind()
    _, for_one = calls()
    for binding in [tenant.declare(f"app-{number}") for number in range(4)]:
        binding.wait()

    eventually(lambda: calls() == (5, for_one))


def test_only_access_prints_csv(tenant):
    done = tenant.azbind("release", "--all", "-o", "csv", check=False)
    assert (done.returncode, "only `azbind access`" in done.stderr) == (2, True)
