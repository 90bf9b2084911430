"""Microsoft's own Python SDKs drive the simulator, as clients that nobody here wrote."""

import asyncio
import json
import ssl
import uuid

import httpx
import pytest
from azure.core.exceptions import (
    ClientAuthenticationError,
    HttpResponseError,
    ResourceExistsError,
    ResourceNotFoundError,
)
from azure.identity import (
    ClientSecretCredential,
    ManagedIdentityCredential,
    WorkloadIdentityCredential,
)
from azure.mgmt.authorization import AuthorizationManagementClient
from azure.mgmt.authorization.models import RoleAssignmentCreateParameters
from azure.mgmt.cosmosdb import CosmosDBManagementClient
from azure.mgmt.dns import DnsManagementClient
from azure.mgmt.dns.models import ARecord, RecordSet, Zone
from azure.mgmt.keyvault import KeyVaultManagementClient
from azure.mgmt.msi import ManagedServiceIdentityClient
from azure.mgmt.msi.models import FederatedIdentityCredential, Identity
from kiota_authentication_azure.azure_identity_authentication_provider import (
    AzureIdentityAuthenticationProvider,
)
from msgraph import GraphRequestAdapter, GraphServiceClient
from msgraph.generated.models.app_role_assignment import AppRoleAssignment
from msgraph.generated.models.o_data_errors.o_data_error import ODataError
from msgraph.generated.models.reference_create import ReferenceCreate
from msgraph_core import GraphClientFactory

from bed.azure import LOCATION
from bed.config import TOKEN_AUDIENCE
from harness.simulator import lone_simulator, served_issuer

GROUP = "main"
SUBJECT = "system:serviceaccount:dns:external-dns"


class Sdks:
    """Builds credentials and clients, every one pointed at the simulator."""

    def __init__(self, azure, pki):
        self.azure, self.pki = azure, pki
        self.entra = {"authority": azure.url, "disable_instance_discovery": True}
        self.owner = owner = self.with_secret(azure.owner_login["clientSecret"])
        self.msi = self.client(ManagedServiceIdentityClient, owner)
        self.authorization = self.client(AuthorizationManagementClient, owner)
        self.dns = self.client(DnsManagementClient, owner)

    def with_secret(self, secret):
        client_id = self.azure.owner_login["clientId"]
        return ClientSecretCredential(self.azure.tenant_id, client_id, secret, **self.entra)

    def client(self, kind, credential):
        return kind(credential, self.azure.subscription_id, base_url=self.azure.url)

    def graph(self):
        trust = ssl.create_default_context(cafile=self.pki.ca_file)
        http = httpx.AsyncClient(base_url=f"{self.azure.url}/v1.0", verify=trust, trust_env=False)
        provider = AzureIdentityAuthenticationProvider(
            self.owner, scopes=["https://graph.microsoft.com/.default"], allowed_hosts=["127.0.0.1"]
        )
        client = GraphClientFactory.create_with_default_middleware(client=http)
        adapter = GraphRequestAdapter(provider, client)
        adapter.base_url = str(http.base_url)
        return GraphServiceClient(request_adapter=adapter)

    def add_resource(self, path):
        """`path` is what follows `providers`. Gives the resource's id."""
        resource = self.azure.owner.id(f"resourceGroups/{GROUP}/providers/{path}")
        return self.azure.control("POST", "resources", {"id": resource})["id"]

    def create_identity(self, name):
        identities = self.msi.user_assigned_identities
        return identities.create_or_update(GROUP, name, Identity(location=LOCATION))

    def assign(self, identity, role, scope):
        (found,) = self.authorization.role_definitions.list(scope, filter=f"roleName eq '{role}'")
        parameters = RoleAssignmentCreateParameters(
            role_definition_id=found.id,
            principal_id=identity.principal_id,
            principal_type="ServicePrincipal",
        )
        return self.authorization.role_assignments.create(scope, str(uuid.uuid4()), parameters)


@pytest.fixture
def sdks(tmp_path, monkeypatch):
    with lone_simulator(tmp_path) as (azure, pki):
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(pki.ca_file))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        # These would lead the SDKs to a regional host or to another kind of identity endpoint.
        for name in (
            "AZURE_REGIONAL_AUTHORITY_NAME",
            "MSAL_FORCE_REGION",
            "IDENTITY_SERVER_THUMBPRINT",
        ):
            monkeypatch.delenv(name, raising=False)
        azure.owner.create_group(GROUP)
        yield Sdks(azure, pki)


def test_a_federated_identity_writes_to_its_own_zone_only(sdks, tmp_path):
    zone = sdks.dns.zones.create_or_update(GROUP, "example.com", Zone(location="global"))
    sdks.dns.zones.create_or_update(GROUP, "example.org", Zone(location="global"))
    identity = sdks.create_identity("external-dns")
    assignment = sdks.assign(identity, "DNS Zone Contributor", zone.id)
    record = RecordSet(ttl=60, a_records=[ARecord(ipv4_address="192.0.2.1")])

    with served_issuer(tmp_path / "issuer", sdks.pki) as issuer:
        trust = FederatedIdentityCredential(
            issuer=issuer.url, subject=SUBJECT, audiences=[TOKEN_AUDIENCE]
        )
        sdks.msi.federated_identity_credentials.create_or_update(GROUP, identity.name, "k8s", trust)

        def records_as(subject):
            token_file = tmp_path / subject
            token_file.write_text(issuer.sign(subject))
            credential = WorkloadIdentityCredential(
                tenant_id=identity.tenant_id,
                client_id=identity.client_id,
                token_file_path=str(token_file),
                **sdks.entra,
            )
            return sdks.client(DnsManagementClient, credential).record_sets

        records = records_as(SUBJECT)
        written = records.create_or_update(GROUP, "example.com", "www", "A", record)
        with pytest.raises(ClientAuthenticationError, match="AADSTS700213"):
            records_as(f"{SUBJECT}-other").get(GROUP, "example.com", "www", "A")

    assert written.fqdn == "www.example.com."
    (listed,) = sdks.dns.record_sets.list_by_type(GROUP, "example.com", "A")
    assert listed.a_records[0].ipv4_address == "192.0.2.1"
    with pytest.raises(HttpResponseError, match="AuthorizationFailed"):
        records.create_or_update(GROUP, "example.org", "www", "A", record)
    sdks.authorization.role_assignments.delete_by_id(assignment.id)
    with pytest.raises(HttpResponseError, match="AuthorizationFailed"):
        records.delete(GROUP, "example.com", "www", "A")


def test_pagers_follow_next_links_past_empty_pages(sdks):
    names = [f"app-{n}" for n in range(5)]
    for name in names:
        sdks.create_identity(name)
    sdks.azure.configure(pageSize=2)
    with sdks.azure.fault(fault="emptyPage"):
        pages = sdks.msi.user_assigned_identities.list_by_resource_group(GROUP).by_page()
        found = [[identity.name for identity in page] for page in pages]
    assert found == [[], names[:2], names[2:4], names[4:]]


def test_errors_arrive_as_the_sdks_own_exceptions(sdks):
    identity, scope = sdks.create_identity("app"), sdks.azure.owner.id(f"resourceGroups/{GROUP}")
    first = sdks.assign(identity, "Reader", scope)
    with pytest.raises(ResourceExistsError, match="RoleAssignmentExists"):
        sdks.assign(identity, "Reader", scope)

    sdks.msi.user_assigned_identities.delete(GROUP, "app")
    with pytest.raises(ResourceNotFoundError, match="ResourceNotFound"):
        sdks.msi.user_assigned_identities.get(GROUP, "app")
    held = f"principalId eq '{identity.principal_id}'"
    (orphan,) = sdks.authorization.role_assignments.list_for_subscription(filter=held)
    assert (orphan.id, orphan.created_on) == (first.id, first.updated_on)

    with pytest.raises(ClientAuthenticationError, match="AADSTS7000215"):
        next(sdks.client(DnsManagementClient, sdks.with_secret("wrong")).zones.list())


def test_the_retry_policy_waits_as_long_as_a_throttled_reply_asks(sdks):
    with sdks.azure.fault(fault="throttle", retryAfter=1, count=1):
        sdks.create_identity("app")
    throttled, retried = sdks.azure.requests()[-2:]
    assert (throttled["status"], retried["status"]) == (429, 201)
    assert retried["startedAt"] - throttled["startedAt"] >= 1


def test_a_managed_identity_signs_in_through_the_identity_endpoint(sdks, tmp_path, monkeypatch):
    facts = json.loads((tmp_path / "sim.json").read_text())
    monkeypatch.setenv("IDENTITY_ENDPOINT", facts["identityEndpoint"])
    monkeypatch.setenv("IDENTITY_HEADER", facts["identityHeader"])
    node = sdks.create_identity("node")
    sdks.assign(node, "Managed Identity Operator", node.id)
    sdks.azure.control("PUT", "nodeIdentities", [node.client_id])

    credential = ManagedIdentityCredential(client_id=node.client_id)
    identities = sdks.client(ManagedServiceIdentityClient, credential).user_assigned_identities
    assert identities.get(GROUP, "node").principal_id == node.principal_id


def test_the_cosmos_db_poller_follows_an_operation_to_its_end(sdks):
    account = sdks.add_resource("Microsoft.DocumentDB/databaseAccounts/shop")
    sql = sdks.client(CosmosDBManagementClient, sdks.owner).sql_resources
    reader, _ = sql.list_sql_role_definitions(GROUP, "shop")
    principal, guid = sdks.create_identity("app").principal_id, str(uuid.uuid4())
    scope = f"{account}/dbs/Orders"

    def assign(name, principal):
        grant = {"roleDefinitionId": reader.id, "scope": scope, "principalId": principal}
        return sql.begin_create_update_sql_role_assignment(
            role_assignment_id=name,
            resource_group_name=GROUP,
            account_name="shop",
            create_update_sql_role_assignment_parameters={"properties": grant},
            polling_interval=0.05,
        )

    sdks.azure.configure(clockSpeed=0.001)
    running = assign(guid, principal)
    with pytest.raises(HttpResponseError, match="PreconditionFailed"):
        assign(str(uuid.uuid4()), principal)
    sdks.azure.configure(clockSpeed=100)
    assert (running.result().name, running.result().scope) == (guid, scope)

    with pytest.raises(HttpResponseError, match="was not found in the tenant"):
        assign(str(uuid.uuid4()), str(uuid.uuid4())).result()
    sql.begin_delete_sql_role_assignment(
        role_assignment_id=guid,
        resource_group_name=GROUP,
        account_name="shop",
        polling_interval=0.05,
    ).result()
    assert list(sql.list_sql_role_assignments(GROUP, "shop")) == []


def test_a_vaults_access_policy_is_added_and_removed(sdks):
    sdks.add_resource("Microsoft.KeyVault/vaults/shop")
    vaults = sdks.client(KeyVaultManagementClient, sdks.owner).vaults
    identity = sdks.create_identity("app")

    def update(operation, *secrets):
        entry = {"tenantId": identity.tenant_id, "objectId": identity.principal_id}
        policies = {"accessPolicies": [{**entry, "permissions": {"secrets": list(secrets)}}]}
        vaults.update_access_policy(GROUP, "shop", operation, {"properties": policies})
        entries = vaults.get(GROUP, "shop").properties.access_policies
        return {entry.object_id: entry.permissions.secrets for entry in entries}

    assert update("add", "get") == {identity.principal_id: ["get"]}
    assert update("add", "list") == {identity.principal_id: ["get", "list"]}
    assert update("remove", "get", "list") == {}


def test_graph_adds_and_removes_a_member_and_an_app_role(sdks):
    principal = sdks.create_identity("app").principal_id
    group = sdks.azure.control("POST", "directoryGroups", {"displayName": "orders"})["id"]
    app_id = sdks.azure.control("POST", "apis", {"roles": ["Invoices.Read"]})["appId"]

    async def run(graph):
        own = graph.service_principals.by_service_principal_id(principal)
        members = graph.groups.by_group_id(group).members
        reference = ReferenceCreate(odata_id=f"{sdks.azure.url}/v1.0/directoryObjects/{principal}")
        await members.ref.post(reference)
        with pytest.raises(ODataError, match="already exist"):
            await members.ref.post(reference)
        assert [found.display_name for found in (await own.member_of.get()).value] == ["orders"]
        await members.by_directory_object_id(principal).ref.delete()
        assert (await own.member_of.get()).value == []

        api = await graph.service_principals_with_app_id(app_id).get()
        assigned_to = graph.service_principals.by_service_principal_id(api.id).app_role_assigned_to
        (role,) = api.app_roles
        made = await assigned_to.post(
            AppRoleAssignment(
                principal_id=uuid.UUID(principal),
                resource_id=uuid.UUID(api.id),
                app_role_id=role.id,
            )
        )
        (held,) = (await own.app_role_assignments.get()).value
        assert (held.id, held.app_role_id) == (made.id, role.id)
        await assigned_to.by_app_role_assignment_id(made.id).delete()
        assert (await own.app_role_assignments.get()).value == []

    asyncio.run(run(sdks.graph()))
