"""The real Azure CLI, which can reach nothing but the bed."""

import socket
import sys
import textwrap

import pytest
import yaml

from bed.config import OPERATOR_ACCOUNT, OPERATOR_NAMESPACE
from harness import REPO, Arm, docs, eventually, refused
from harness.azure_cli import AzShell

PAGE = "docs/install.md"


@pytest.fixture
def subscription(bed):
    """An empty one, since the page's commands use fixed names."""
    return bed.azure.control("POST", "subscriptions")["subscriptionId"]


@pytest.fixture
def shell(bed, subscription, tmp_path):
    return AzShell(bed, tmp_path, subscription)


def assert_fit_for_the_operator(bed, subscription, client_id):
    """The operator's account can sign in and do the job, and Azure holds it to the listed roles."""
    azure, token = bed.azure, bed.kube.token(OPERATOR_ACCOUNT, OPERATOR_NAMESPACE)
    operator = Arm(azure.https, subscription, lambda: azure.exchange(client_id, token))

    identity = operator.create_identity("identities", "app")
    operator.federate(identity["id"], "app", bed.issuer, "system:serviceaccount:app:app")
    principal = identity["properties"]["principalId"]
    operator.delete(operator.assign(principal, "Reader")["id"])

    denied = "AuthorizationFailed"
    refused(lambda: operator.assign(principal, "Owner"), denied)
    refused(lambda: operator.assign(principal, "Reader", principalType="User"), denied)
    refused(lambda: operator.create_group("more"), denied)


def test_the_commands_by_hand_make_the_operators_identity(bed, subscription, shell):
    script = docs.block(PAGE, "az identity federated-credential create")

    client_id = shell.run(f'{script}\necho "$CLIENT_ID"').stdout.split()[-1]

    assert_fit_for_the_operator(bed, subscription, client_id)


def test_bootstrap_signs_in_through_az_login(bed, subscription, shell, tmp_path):
    script = docs.block(PAGE, "azbind bootstrap")

    # The bed has the CLI already.
    shell.run(script[script.index("azbind bootstrap") :])

    values = yaml.safe_load((tmp_path / "values.yaml").read_text())
    assert values["profile"]["subscriptionId"] == subscription
    assert_fit_for_the_operator(bed, subscription, values["credential"]["clientId"])


def test_it_grants_a_group_an_app_role_a_vault_policy_and_a_cosmos_role(bed, subscription, shell):
    azure = bed.azure
    owner = Arm(azure.https, subscription, azure.owner_token)
    providers = owner.id(f"{owner.create_group('shop')}/providers")
    vault = f"{providers}/Microsoft.KeyVault/vaults/shop"
    for resource in vault, f"{providers}/Microsoft.DocumentDB/databaseAccounts/shop":
        azure.control("POST", "resources", {"id": resource})
    principal = owner.create_identity("shop", "app")["properties"]["principalId"]
    name = f"orders of {subscription}"
    group = azure.control("POST", "directoryGroups", {"displayName": name})["id"]
    api = azure.control("POST", "apis", {"roles": ["Invoices.Read"]})["principalId"]

    script = """
        az ad group member add --group "$GROUP_NAME" --member-id "$APP"
        URL=$GRAPH/servicePrincipals/$API
        ROLE=$(az rest --url "$URL" --resource "${GRAPH%/*}" --query 'appRoles[0].id' -o tsv)
        az rest --method post --url "$URL/appRoleAssignedTo" --resource "${GRAPH%/*}" \\
          --body "{'principalId': '$APP', 'resourceId': '$API', 'appRoleId': '$ROLE'}"
        az keyvault set-policy -g shop -n shop --object-id "$APP" --secret-permissions get list
        az cosmosdb sql role assignment create -g shop -a shop --principal-id "$APP" --no-wait \\
          --role-definition-name 'Cosmos DB Built-in Data Reader' --scope /dbs/orders
    """
    shell.run(script, APP=principal, API=api, GROUP_NAME=name, GRAPH=f"{azure.url}/v1.0")

    def cosmos_scopes():
        grants = (found["properties"] for found in azure.state()["cosmosAssignments"])
        return [grant["scope"] for grant in grants if grant["principalId"] == principal]

    (scope,) = eventually(cosmos_scopes)
    assert scope.endswith("/databaseAccounts/shop/dbs/orders")
    state = azure.state()
    assert [g["members"] for g in state["directoryGroups"] if g["id"] == group] == [[principal]]
    assignments = state["appRoleAssignments"]
    assert [a["principalId"] for a in assignments if a["resourceId"] == api] == [principal]
    (entry,) = owner.get(vault)["properties"]["accessPolicies"]
    assert entry["objectId"] == principal
    assert sorted(entry["permissions"]["secrets"]) == ["get", "list"]


def test_an_isolated_command_reaches_only_the_ports_that_it_is_given(bed):
    probe = textwrap.dedent("""
        import socket, sys
        for port in sys.argv[1:]:
            print(socket.socket().connect_ex(("127.0.0.1", int(port))) == 0)
        print(len(open("/proc/net/route").read().splitlines()[1:]), "routes")
    """)
    with (
        socket.create_server(("127.0.0.1", 0)) as given,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        ports = [str(server.getsockname()[1]) for server in (given, other)]
        isolated = (sys.executable, "-m", "bed.isolate", ports[0])
        done = bed.run(
            *isolated, sys.executable, "-c", probe, *ports, env={"PYTHONPATH": str(REPO / "e2e")}
        )

    assert done.stdout.splitlines() == ["True", "False", "0 routes"]
