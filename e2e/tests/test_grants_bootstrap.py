"""`azbind bootstrap` gives the least rights for each kind of grant, and they are enough."""

import uuid

import pytest
import yaml

from bed.azure import GRAPH_APP_ID
from bed.install import CUSTOM_ROLES, GRAPH_PERMISSIONS
from harness.targets import EVERYTHING, Targets


@pytest.fixture
def targets(tenant):
    return Targets(tenant, owners=[])


def in_arm(targets):
    return "--cosmos-scope", targets.account, "--vault-scope", targets.vault


def in_graph(targets):
    return "--entra-group", targets.group, "--api", targets.api


def bootstrap(tenant, *flags, **how):
    name = tenant.name
    places = "-g", f"{name}-ids", "--operator-group", f"{name}-operator", "-l", "westeurope"
    return tenant.azbind("bootstrap", "--cluster-name", name, *places, *flags, **how)


def act_as(tenant, values):
    """Give the tenant the profile of these values, which acts as the identity that they name."""
    profile = {"graph": None} | values["profile"]
    tenant.profile(**profile, credential={"workloadIdentity": values["credential"]}).wait()


def operator_principal(tenant):
    (own,) = tenant.arm.identities(f"{tenant.name}-operator")
    return own["properties"]["principalId"]


def graph_permissions(tenant, principal):
    graph = tenant.azure.graph
    names = {role["id"]: role["value"] for role in graph.api(GRAPH_APP_ID)["appRoles"]}
    held = graph.request("GET", f"servicePrincipals/{principal}/appRoleAssignments")["value"]
    return sorted(names[found["appRoleId"]] for found in held)


def has_asked_for_graph(tenant, values):
    tokens = tenant.azure.control("GET", "tokens")
    return any(
        token["clientId"] == values["credential"]["clientId"] and "graph" in token["scope"]
        for token in tokens
    )


def writes_since(tenant, offset, *ids):
    calls = (call for call in tenant.azure.requests(offset) if call["method"] != "GET")
    return [call for call in calls if any(one in str(call) for one in (tenant.name, *ids))]


def test_it_gives_the_beds_rights_once_and_they_are_enough(tenant, targets):
    flags = *in_arm(targets), *in_graph(targets)
    api = targets.api_principal
    offset = len(tenant.azure.requests())
    bootstrap(tenant, *flags, "--dry-run")
    assert writes_since(tenant, offset, targets.group, api) == []

    first = bootstrap(tenant, *flags)

    principal, arm = operator_principal(tenant), tenant.arm
    held = {}
    for assignment in (found["properties"] for found in arm.assignments(principal)):
        held[assignment["scope"]] = arm.get(assignment["roleDefinitionId"])["properties"]
    identities = held.pop(arm.id(f"resourceGroups/{tenant.name}-ids"))
    assert identities["roleName"] == "Managed Identity Contributor"
    assert {scope: role["permissions"][0]["actions"] for scope, role in held.items()} == {
        arm.id(targets.account): CUSTOM_ROLES["Cosmos DB Role Assigner"],
        arm.id(targets.vault): CUSTOM_ROLES["Key Vault Access Policy Writer"],
    }
    assert len(arm.assignments(principal)) == 3
    assert graph_permissions(tenant, principal) == sorted(GRAPH_PERMISSIONS)
    for owned in f"groups/{targets.group}", f"servicePrincipals/{api}":
        owners = tenant.azure.graph.request("GET", f"{owned}/owners")["value"]
        assert [owner["id"] for owner in owners] == [principal]

    offset = len(tenant.azure.requests())
    assert bootstrap(tenant, *flags).stdout == first.stdout
    assert writes_since(tenant, offset, targets.group, api, principal) == []

    values = yaml.safe_load(first.stdout)
    act_as(tenant, values)
    binding = targets.bind(profile=tenant.name)
    workload = binding.principal_id
    assert targets.held(workload) == EVERYTHING
    assert has_asked_for_graph(tenant, values)
    binding.reconcile()
    binding.wait("Synced")
    binding.delete()
    assert targets.held(workload) == set()
    assert binding.events("CleanupIncomplete") == []


def test_without_graph_no_token_for_it_is_asked_for_and_a_group_says_so(tenant, targets):
    values = yaml.safe_load(bootstrap(tenant, *in_arm(targets)).stdout)
    assert graph_permissions(tenant, operator_principal(tenant)) == []
    act_as(tenant, values)

    binding = targets.bind(profile=tenant.name, groups=[], appRoles=[])
    workload = binding.principal_id
    assert targets.held(workload) == EVERYTHING - {"group", "app role"}
    binding.update(groups=targets.spec["groups"])
    binding.wait("Ready", False, reason="InvalidSpec", message="set spec.graph.enabled: true")
    binding.delete()

    assert targets.held(workload) == set()
    client_id = values["credential"]["clientId"]
    assert not has_asked_for_graph(tenant, values)
    paths = [call["path"] for call in tenant.azure.requests() if call["clientId"] == client_id]
    assert paths and not any(path.startswith(("/v1.0", "/beta")) for path in paths)


def test_a_group_or_api_that_no_binding_could_use_is_refused_before_any_write(tenant, targets):
    create = tenant.azure.create_directory_group
    offset = len(tenant.azure.requests())
    for flags, cause in (
        (["--entra-group", "orders-db-users"], "az ad group show"),
        (["--entra-group", str(uuid.uuid4())], "does not exist"),
        (["--entra-group", create("admins", [], "roleAssignable")], "can hold directory roles"),
        (["--api", str(uuid.uuid4())], "has no service principal"),
        (["--api", GRAPH_APP_ID], "take over the tenant"),
    ):
        done = bootstrap(tenant, *in_arm(targets), *flags, check=False)

        assert done.returncode == 2
        assert cause in done.stderr
    assert writes_since(tenant, offset) == []
