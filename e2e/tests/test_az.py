"""docs/install.md with the real Azure CLI, which can reach nothing but the bed."""

import socket
import sys
import textwrap

import pytest
import yaml

from bed.config import OPERATOR_ACCOUNT, OPERATOR_NAMESPACE
from harness import REPO, Arm, docs, refused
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
