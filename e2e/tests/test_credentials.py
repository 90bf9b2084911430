"""How the operator signs in, and how it reaches Azure."""

import base64
import json
import re
import select
import socket
import socketserver
import threading
import uuid

import pytest

from bed.azure import Arm
from bed.config import OPERATOR_ACCOUNT, OPERATOR_NAMESPACE
from bed.util import write_atomically
from harness import Activity, eventually, grant, manifests, role
from harness.binding import Resource


def store_secret(tenant, value):
    metadata = {"namespace": OPERATOR_NAMESPACE}
    data = {"clientSecret": value}
    tenant.kube.apply(
        manifests.manifest("v1", "Secret", tenant.name, metadata=metadata, stringData=data)
    )


def by_secret(tenant, login):
    reference = {"secretRef": {"name": tenant.name}}
    return {"clientSecret": {key: login[key] for key in ("clientId", "tenantId")} | reference}


def new_application(tenant):
    login = tenant.azure.control("POST", "servicePrincipals", {})
    tenant.arm.assign(login["principalId"], "Owner")
    return login


def rotate(tenant, login, **how):
    path = f"servicePrincipals/{login['clientId']}/secrets"
    return tenant.azure.control("POST", path, how)["clientSecret"]


def new_identity(tenant):
    identity = tenant.arm.create_identity(tenant.group.rpartition("/")[2], "actor")
    tenant.arm.assign(identity["properties"]["principalId"], "Owner")
    return identity


def sign_ins(bed, client_id):
    return [one for one in bed.azure.control("GET", "tokens") if one["clientId"] == client_id]


def checked_default(bed):
    """The profile `default`, with a changed spec so that an old status cannot satisfy a wait."""
    profile = Resource(bed, manifests.PROFILE, "default")
    profile.update(tags={"check": uuid.uuid4().hex})
    return profile


def assert_binds_as(tenant, client_id, credential, profile):
    activity = tenant.activity()
    tenant.bind(profile=profile).sign_in().write_record(tenant.zone, "hello")
    assert activity.arm_writes(client_id)
    # A request for the node's own identity names no client.
    asked = sign_ins(tenant.bed, client_id) or sign_ins(tenant.bed, "")
    assert {one["credential"] for one in asked} == {credential}


def test_a_profile_signs_in_with_a_workload_identity_of_its_own(tenant):
    identity = new_identity(tenant)
    client_id = identity["properties"]["clientId"]

    profile = tenant.profile(credential={"workloadIdentity": {"clientId": client_id}})

    refusal = profile.wait("CredentialReady", False, reason="SignInFailed", message="AADSTS70025")
    assert "the identity has no federated credential" in refusal["message"]
    assert "Trace ID" not in refusal["message"]
    subject = f"system:serviceaccount:{OPERATOR_NAMESPACE}:{OPERATOR_ACCOUNT}"
    tenant.arm.federate(identity["id"], "operator", profile.status["issuer"], subject)
    profile.wait()
    assert_binds_as(tenant, client_id, "assertion", tenant.name)


def test_a_profile_signs_in_with_a_client_secret_once_it_is_right(tenant):
    login = new_application(tenant)

    profile = tenant.profile(credential=by_secret(tenant, login))

    profile.wait("Ready", False, reason="SignInFailed", message=f"no Secret {tenant.name}")
    store_secret(tenant, "mistyped")
    profile.wait("Ready", False, reason="SignInFailed", message="the client secret is wrong")
    store_secret(tenant, login["clientSecret"] + "\n")
    profile.wait()
    assert profile.status["clientId"] == login["clientId"]
    assert_binds_as(tenant, login["clientId"], "secret", tenant.name)


def test_managed_identity_for_the_operator_and_for_a_profile(private_bed, tenant_on):
    # On a bed of its own: an operator without IDENTITY_ENDPOINT would ask the real node.
    bed = private_bed()
    first, second = tenant_on(bed), tenant_on(bed)
    system, assigned = (new_identity(one)["properties"]["clientId"] for one in (first, second))
    bed.azure.control("PUT", "nodeIdentities", [system, assigned])
    facts = json.loads(next(bed.state.glob("*/sim.json")).read_text())
    bed.operator.start(
        AZBIND_CREDENTIAL="managed-identity",
        AZURE_CLIENT_ID=None,
        IDENTITY_ENDPOINT=facts["identityEndpoint"],
        IDENTITY_HEADER=facts["identityHeader"],
    )

    default = checked_default(bed)
    default.wait()
    assert default.status["clientId"] == system
    assert_binds_as(first, system, "managedIdentity", "default")

    profile = second.profile(credential={"managedIdentity": {"clientId": str(uuid.uuid4())}})
    profile.wait("CredentialReady", False, reason="SignInFailed")
    second.profile(credential={"managedIdentity": {"clientId": assigned}}).wait()
    assert_binds_as(second, assigned, "managedIdentity", second.name)


def test_no_binding_gets_an_existing_identity_while_the_operators_own_is_unknown(
    private_bed, tenant_on
):
    # On a bed of its own: an operator without IDENTITY_ENDPOINT would ask the real node.
    bed = private_bed()
    tenant = tenant_on(bed)
    node, other = new_identity(tenant), tenant.arm.create_identity(tenant.name, "other")
    operator = bed.operator.identity["properties"]["principalId"]
    tenant.arm.assign(operator, "Managed Identity Contributor", tenant.group)
    tenant.allow(existingIdentities=[f"resourceGroups/{tenant.name}"])
    working = tenant.bind("working", identity={"existing": {"id": other["id"]}})
    facts = json.loads(next(bed.state.glob("*/sim.json")).read_text())
    endpoint = {
        "IDENTITY_ENDPOINT": facts["identityEndpoint"],
        "IDENTITY_HEADER": facts["identityHeader"],
    }
    bed.operator.start(**endpoint)
    # The node has no identity yet, so this profile cannot sign in.
    tenant.profile(credential={"managedIdentity": {}}).wait("CredentialReady", False)

    greedy = tenant.declare("greedy", identity={"existing": {"id": node["id"]}})

    greedy.wait("Ready", False, message="it may be the operator's own")
    tenant.bind("created")
    working.reconcile()
    assert working.holds("Ready") and working.holds("Synced")

    bed.azure.control("PUT", "nodeIdentities", [node["properties"]["clientId"]])
    greedy.wait("Authorized", False, reason="PolicyDenied", message="is the operator's own")
    assert tenant.arm.credentials(node["id"]) == []

    # The first pass after a start comes before the operator's first sign-in has ended.
    with bed.azure.fault(fault="hold", service="entra", when="before"):
        bed.operator.start(AZBIND_CREDENTIAL="managed-identity", AZURE_CLIENT_ID=None, **endpoint)
        early = tenant.declare("early", identity={"existing": {"id": node["id"]}})
        eventually(lambda: early.get()["metadata"].get("finalizers"))
    early.wait("Authorized", False, reason="PolicyDenied", message="is the operator's own")
    assert tenant.arm.credentials(node["id"]) == []


@pytest.mark.exclusive
def test_the_operator_signs_in_with_a_client_secret_and_falls_back_to_nothing(tenant):
    bed, login = tenant.bed, new_application(tenant)
    own = {"AZBIND_CREDENTIAL": "client-secret", "AZURE_CLIENT_ID": login["clientId"]}

    bed.operator.start(**own)
    checked_default(bed).wait("Ready", False, reason="SignInFailed", message="AZURE_CLIENT_SECRET")
    assert sign_ins(bed, login["clientId"]) == []

    bed.operator.start(**own, AZURE_CLIENT_SECRET=login["clientSecret"])
    assert_binds_as(tenant, login["clientId"], "secret", "default")


@pytest.mark.exclusive
def test_the_tenant_and_the_client_id_may_be_left_out(bed):
    bed.operator.start(AZURE_TENANT_ID=None)
    checked_default(bed).wait()

    bed.operator.start(AZURE_CLIENT_ID=None)
    checked_default(bed).wait("Ready", False, reason="SignInFailed", message="no AZURE_CLIENT_ID")


@pytest.mark.parametrize(
    "fault",
    [{"fault": "hang"}, {"fault": "throttle", "retryAfter": 600}],
    ids=["hung", "throttled"],
)
def test_profiles_in_two_tenants_work_side_by_side(tenant, tenant_on, fault):
    azure, abroad = tenant.azure, tenant_on(tenant.bed)
    directory = azure.control("POST", "tenants", {})
    login = directory["owner"] | {"tenantId": directory["tenantId"]}
    subscription = azure.control("POST", "subscriptions", {"tenantId": login["tenantId"]})

    def token():
        form = f"client_id={login['clientId']}&client_secret={login['clientSecret']}"
        form += "&grant_type=client_credentials&scope=https://management.azure.com/.default"
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        path = f"/{login['tenantId']}/oauth2/v2.0/token"
        return azure.https.request("POST", path, form.encode(), headers=headers)["access_token"]

    group = Arm(azure.https, subscription["subscriptionId"], token).create_group("identities")
    store_secret(abroad, login["clientSecret"])
    abroad.profile(
        subscriptionId=subscription["subscriptionId"], credential=by_secret(abroad, login)
    )
    abroad.allow(grant("Reader", group))
    working = abroad.bind("app", role("Reader", group), profile=abroad.name)
    assert working.status["tenantId"] == login["tenantId"]

    with azure.fault(clientId=login["clientId"], **fault) as rule:
        stuck = [
            abroad.declare(f"stuck-{n}", role("Reader", group), profile=abroad.name)
            for n in range(5)
        ]
        eventually(
            lambda: any(r["fired"] for r in azure.control("GET", "faults") if r["id"] == rule["id"])
        )
        assert tenant.bind().status["tenantId"] == azure.tenant_id
        assert not any(binding.holds() for binding in stuck)
        assert working.holds()


@pytest.mark.exclusive
@pytest.mark.parametrize("source", ["token file", "secret file", "Secret"])
def test_it_outlives_its_tokens_and_picks_up_rotations(tenant, tmp_path, source):
    bed, login = tenant.bed, new_application(tenant)
    bed.azure.configure(tokenLifetimeSeconds=4)
    file = tmp_path / "proof"
    client_id, spec = login["clientId"], {}

    def renew():
        if source == "token file":
            write_atomically(file, bed.kube.token(OPERATOR_ACCOUNT, OPERATOR_NAMESPACE))
        elif source == "secret file":
            write_atomically(file, rotate(tenant, login, keepOld=True))
        else:
            store_secret(tenant, rotate(tenant, login, keepOld=True))

    renew()
    if source == "token file":
        client_id = bed.operator.client_id
        bed.operator.start(AZURE_FEDERATED_TOKEN_FILE=str(file))
    elif source == "secret file":
        bed.operator.start(
            AZBIND_CREDENTIAL="client-secret",
            AZURE_CLIENT_ID=client_id,
            AZBIND_CLIENT_SECRET_FILE=str(file),
        )
    else:
        spec = {"credential": by_secret(tenant, login)}
    profile = tenant.profile(resyncInterval="1s", **spec)
    ready, pid = profile.wait(), bed.operator.pid
    before, activity = len(sign_ins(bed, client_id)), Activity(bed)

    for renewals in range(1, 4):
        renew()
        eventually(lambda n=renewals: len(sign_ins(bed, client_id)) >= before + n)
    assert {one["status"] for one in sign_ins(bed, client_id)[before:]} == {200}
    # One may be late on a busy machine, and is repeated; waiting for refusals would give three.
    assert [call["status"] for call in activity.arm_calls(client_id)].count(401) <= 1
    assert profile.condition("Ready") == ready

    # Only a proof that is read anew each time can break, and then mend.
    if source == "Secret":
        store_secret(tenant, "withdrawn")
    else:
        write_atomically(file, "withdrawn")
    profile.wait("Ready", False, reason="SignInFailed")
    renew()
    profile.wait()
    assert bed.operator.pid == pid


@pytest.mark.exclusive
@pytest.mark.parametrize("cloud", ["AzureUSGovernment", "AzureChina"])
def test_a_sovereign_cloud_gets_tokens_for_its_own_audience(tenant, cloud):
    bed = tenant.bed
    tenant.allow()
    bed.azure.configure(cloud=cloud)

    # Both hosts stay the simulator's; the cloud still chooses the audience.
    tenant.profile(cloud=cloud).wait()
    tenant.bind(profile=tenant.name, roleAssignments=[])

    bed.operator.start()
    checked_default(bed).wait("CredentialReady", False, reason="SignInFailed")


@pytest.mark.exclusive
def test_a_private_ca_is_trusted_only_when_given(bed, tmp_path):
    other_ca = tmp_path / "other.crt"
    request = ["-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=other"]
    bed.run("openssl", "req", *request, "-keyout", tmp_path / "key", "-out", other_ca)

    bed.operator.start(SSL_CERT_FILE=str(other_ca))
    checked_default(bed).wait("Ready", False, reason="AzureUnavailable", message="certificate")

    bed.operator.start(SSL_CERT_FILE=str(other_ca), AZBIND_CA_BUNDLE=str(bed.pki.ca_file))
    checked_default(bed).wait()


class Proxy(socketserver.ThreadingTCPServer):
    """Tunnels to the bed's own host, and records where to."""

    daemon_threads = True

    def __init__(self, host):
        self.host, self.targets = host, []
        super().__init__(("127.0.0.1", 0), Tunnel)


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        target = self.rfile.readline().split()[1].decode()
        while self.rfile.readline().strip():
            pass
        self.server.targets.append(target)
        with socket.create_connection((self.server.host, int(target.rpartition(":")[2]))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            peer = {self.connection: far, far: self.connection}
            while data := (ready := select.select(list(peer), [], [])[0][0]).recv(65536):
                peer[ready].sendall(data)


@pytest.fixture
def proxy(bed):
    with Proxy(bed.config.host) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.exclusive
def test_https_proxy_and_no_proxy(bed, proxy):
    address = f"http://127.0.0.1:{proxy.server_address[1]}"
    unset = {"https_proxy": None, "no_proxy": None}

    bed.operator.start(HTTPS_PROXY=address, NO_PROXY=bed.config.host, **unset)
    checked_default(bed).wait()
    simulator = bed.azure.url.removeprefix("https://")
    assert simulator not in proxy.targets

    bed.operator.start(HTTPS_PROXY=address, NO_PROXY=None, **unset)
    checked_default(bed).wait()
    assert simulator in proxy.targets


@pytest.mark.exclusive
def test_no_token_or_secret_shows_in_a_log_an_event_or_a_status(tenant):
    bed, login = tenant.bed, new_application(tenant)
    wrong = f"wrong-{uuid.uuid4()}"
    bed.operator.start(RUST_LOG="trace")
    store_secret(tenant, wrong)
    profile = tenant.profile(credential=by_secret(tenant, login))
    refusal = profile.wait("Ready", False, reason="SignInFailed", message="AADSTS")
    store_secret(tenant, login["clientSecret"])
    profile.wait()
    checked_default(bed).wait()
    binding = tenant.bind(profile=tenant.name)

    events = tenant.kube.list("Event", "*")
    shown = "\n".join(
        [json.dumps([refusal, profile.get(), binding.get(), events]), *bed.operator.log()]
    )
    assert "Azure call" in shown
    for secret in (wrong, login["clientSecret"]):
        assert secret not in shown
        assert base64.b64encode(secret.encode()).decode() not in shown
    assert not re.search(r"eyJ[\w-]+\.eyJ", shown)
