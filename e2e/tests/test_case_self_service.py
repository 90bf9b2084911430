"""The guides on onboarding, the CSI driver and previews, run as written, and the catalogue."""

import re
import shutil

import pytest
import yaml

from bed import install
from harness import REPO, Binding, claims, consumers, docs, eventually, examples, manifests
from harness.azure_cli import AzShell
from harness.examples import EXAMPLES
from harness.workloads import identity_exists, replica_sets

ONBOARDING, CSI, PREVIEWS = (f"docs/guides/{p}.md" for p in ("onboarding", "csi", "previews"))
GUID = r"[0-9a-f]{8}-[0-9a-f]{4}-"
DNS = "resourceGroups/dns"
ZONE = f"{DNS}/providers/Microsoft.Network/dnszones/shop.example.com"
PRIVATE_ZONE = f"{DNS}/providers/Microsoft.Network/privateDnsZones/shop.example.internal"
SHOP = "resourceGroups/shop/providers"
VAULT = f"{SHOP}/Microsoft.KeyVault/vaults/kv-shop"
ACCOUNT = f"{SHOP}/Microsoft.Storage/storageAccounts/shop"
CONTAINER = f"{ACCOUNT}/blobServices/default/containers/$web"
BUS = f"{SHOP}/Microsoft.ServiceBus/namespaces/sb-shop"
QUEUE = f"{BUS}/queues/orders"
ORDERS = {"queue": "orders"}
CATALOGUE = {
    "external-dns": ({}, {("DNS Zone Contributor", ZONE), ("Reader", DNS)}),
    "external-dns-private": ({}, {("Private DNS Zone Contributor", PRIVATE_ZONE), ("Reader", DNS)}),
    "cert-manager": ({}, {("DNS Zone Contributor", ZONE)}),
    "vault-reader": ({}, {("Key Vault Secrets User", VAULT)}),
    "blob-container": (
        {"account": "shop", "container": "$web"},
        {("Storage Blob Data Contributor", CONTAINER)},
    ),
    "queue-sender": (ORDERS, {("Azure Service Bus Data Sender", QUEUE)}),
    "queue-receiver": (ORDERS, {("Azure Service Bus Data Receiver", QUEUE)}),
    "keda": (ORDERS, {("Azure Service Bus Data Receiver", QUEUE)}),
}


@pytest.fixture
def cluster(private_bed):
    """The guides' policies select by label, which would reach other tests' namespaces."""
    return private_bed()


def shell_in_checkout(bed, tmp_path):
    home = tmp_path / "home"
    shutil.copytree(REPO / "config", home / "config")
    return AzShell(bed, home, bed.azure.owner.subscription.rpartition("/")[2])


def create(bed, *resources):
    arm = bed.azure.owner
    for resource in resources:
        arm.create_group(resource.split("/")[1])
        bed.azure.control("POST", "resources", {"id": arm.id(resource)})


def test_onboarding_the_catalogue_and_then_secrets_through_the_driver(cluster, tenant_on, tmp_path):
    create(cluster, ZONE, PRIVATE_ZONE, VAULT, ACCOUNT, CONTAINER, BUS, QUEUE)
    cluster.kube.apply(install.profile(cluster, "default", retireAfter="0s"), force=True)
    shell = shell_in_checkout(cluster, tmp_path)

    shell.run(docs.block(ONBOARDING, "config/examples/templates"))
    shell.run(docs.block(ONBOARDING, "kubectl label"))
    offered = shell.run(docs.block(ONBOARDING, "allowed")).stdout
    assert set(re.findall(r"^Template (\S+)", offered, re.M)) == set(CATALOGUE)
    assert offered.count("kind: WorkloadIdentityBinding") == len(CATALOGUE)
    assert "from template external-dns" in shell.run(docs.block(ONBOARDING, "<<YAML")).stdout
    shop = tenant_on(cluster, name="storefront")
    shop.binding("external-dns").sign_in().write_record(ZONE, "www")

    for name, (values, _) in CATALOGUE.items():
        shop.declare(name, roleAssignments=[], access=[{"template": name, "with": values}])
    for name, (_, expected) in CATALOGUE.items():
        shop.binding(name).wait()
        assert examples.granted(shop, shop.binding(name).principal_id) == expected
    shop.binding("cert-manager").sign_in().write_record(ZONE, "_acme-challenge")
    foreign = [{"template": "external-dns", "with": {"zone": "blog.example.com"}}]
    denied = shop.declare("greedy", roleAssignments=[], access=foreign)
    denied.wait("Ready", False, reason="PolicyDenied", message="allows shop.example.com or")

    # The driver comes after the operator has started, and after a binding has asked for its kind.
    binding, *_ = manifests.load(EXAMPLES / "csi/app.yaml")
    assert yaml.safe_load(docs.block(CSI, "publishTo")) == binding
    assert not re.search(GUID, (EXAMPLES / "csi/app.yaml").read_text())
    shop.apply(binding)
    app = shop.binding()
    app.wait("Ready", False, reason="ServiceAccountNotFound", message="after its CRD")
    consumers.install(shop.kube)
    client_id = shell.run(docs.block(CSI, "csi/app.yaml")).stdout.split()[-1]
    token = claims(cluster.azure.exchange(client_id, shop.kube.token("app")))
    assert examples.granted(shop, token["oid"]) == {("Key Vault Secrets User", VAULT)}
    shop.wait_for_pods()
    old = app.identity_id

    shell.run(docs.block(CSI, "patch wib/app"))
    new = app.wait_for_new_id(client_id)
    assert shop.kube.get(consumers.CLASS, "vault")["spec"]["parameters"]["clientID"] == new
    eventually(lambda: not identity_exists(shop, old))
    assert replica_sets(shop) == 2
    assert not [line for line in cluster.operator.log() if "watch failed" in line]


def test_fifty_previews_share_four_identities(cluster, tmp_path):
    arm, requests = cluster.azure.owner, range(1, 51)
    create(cluster, "resourceGroups/previews/providers/Microsoft.Storage/storageAccounts/previews")
    operator = cluster.operator.identity["properties"]["principalId"]
    federator = "Managed Identity Federated Identity Credential Contributor"
    arm.assign(operator, federator, "resourceGroups/previews")
    shell = shell_in_checkout(cluster, tmp_path)

    def for_each_request(containing):
        script = docs.block(PREVIEWS, containing)
        shell.run(f"for PR in {' '.join(map(str, requests))}; do\n{script}\ndone")

    def in_pool(of):
        return sorted(len(of(identity)) for identity in pool)

    def credentials(identity):
        return arm.credentials(identity["id"])

    def roles(identity):
        return arm.assignments(identity["properties"]["principalId"])

    shell.run(docs.block(PREVIEWS, "az identity create"))
    pool = arm.identities("previews")
    before = len(cluster.azure.state()["identities"])

    for_each_request("binding.yaml")
    for number in requests:
        Binding(cluster, "app", f"pr-{number}").wait()
    assert (in_pool(credentials), in_pool(roles)) == ([12, 12, 13, 13], [1] * 4)
    assert len(cluster.azure.state()["identities"]) == before
    Binding(cluster, "app", "pr-50").sign_in()

    for_each_request("kubectl delete namespace")
    eventually(lambda: in_pool(credentials) == in_pool(roles) == [0] * 4, timeout=300)
    assert arm.identities("previews") == pool
