"""docs/guides/service.md, run as written in a cluster and a subscription that have no azbind."""

import shutil

import yaml

from harness import REPO, Arm, Binding, claims, client_ids, docs, eventually, is_ready, manifests
from harness.azure_cli import AzShell
from harness.binding import Resource
from harness.examples import EXAMPLES
from harness.targets import COSMOS_ROLE_IDS, DATA_CONTRIBUTOR

PAGE = "docs/guides/service.md"
POSTGRESQL = "https://ossrdbms-aad.database.windows.net/.default"
BRIEF = {"propagationDelay": "1s", "replacementDelay": "1s", "retireAfter": "2s"}


class Shop:
    """What the guide expects to exist."""

    def __init__(self, azure):
        self.azure = azure
        self.subscription = azure.control("POST", "subscriptions")["subscriptionId"]
        self.arm = Arm(azure.https, self.subscription, azure.owner_token)
        providers = self.arm.id(f"{self.arm.create_group('shop')}/providers")
        self.account = f"{providers}/Microsoft.DocumentDB/databaseAccounts/shop"
        self.vault = f"{providers}/Microsoft.KeyVault/vaults/shop"
        for resource in self.account, self.vault:
            azure.control("POST", "resources", {"id": resource})
        self.group = azure.create_directory_group("orders-db-users", [])
        self.api = azure.create_api(["Invoices.Read", "Invoices.Write"], [], displayName="billing")

    def access(self):
        """Everybody's, so that nothing can hide under a principal that is gone."""
        state, api = self.azure.state(), self.azure.graph.api(self.api)["id"]
        (group,) = state["directoryGroups"]
        cosmos = (found["properties"] for found in state["cosmosAssignments"])
        entries = self.arm.get(self.vault)["properties"]["accessPolicies"]
        return {
            "members": group["members"],
            "api": [
                a["principalId"] for a in state["appRoleAssignments"] if a["resourceId"] == api
            ],
            "cosmos": [(c["principalId"], c["roleDefinitionId"][-36:], c["scope"]) for c in cosmos],
            "vault": [(e["objectId"], sorted(e["permissions"]["secrets"])) for e in entries],
        }

    def access_of(self, *principals):
        role, scope = COSMOS_ROLE_IDS[DATA_CONTRIBUTOR], f"{self.account}/dbs/orders"
        return {
            "members": list(principals),
            "api": list(principals),
            "cosmos": [(principal, role, scope) for principal in principals],
            "vault": [(principal, ["get", "list"]) for principal in principals],
        }


def assert_the_service_runs_with_its_claims(binding, shop):
    def pods():
        return [(is_ready(pod), client_ids(pod)["orders"]) for pod in binding.kube.list("Pod")]

    eventually(lambda: pods() == [(True, binding.client_id)])

    def token_for(scope):
        return claims(shop.azure.exchange(binding.client_id, binding.kube.token("orders"), scope))

    assert token_for(POSTGRESQL)["groups"] == [shop.group]
    assert token_for(f"api://{shop.api}/.default")["roles"] == ["Invoices.Read"]


def test_the_page_shows_the_examples_binding():
    binding, _ = manifests.load(EXAMPLES / "service/orders.yaml")
    assert yaml.safe_load(docs.block(PAGE, "kind: WorkloadIdentityBinding")) == binding


def test_from_nothing_to_four_kinds_of_access_and_back(private_bed, tmp_path):
    bed = private_bed(install=False, operator=False)
    shop = Shop(bed.azure)
    home = tmp_path / "home"
    shutil.copytree(REPO / "config", home / "config")
    shell = AzShell(bed, home, shop.subscription)
    binding = Binding(bed, "orders", "shop")

    shell.run(docs.block(PAGE, "azbind bootstrap"))
    # The stand-in node runs nothing, so the operator runs beside it, as the chart's account.
    values = yaml.safe_load((home / "values.yaml").read_text())
    Resource(bed, manifests.PROFILE, "default").update(**BRIEF)
    bed.operator.start(AZURE_CLIENT_ID=values["credential"]["clientId"])

    shown = shell.run(docs.block(PAGE, "wait wib/orders")).stdout
    first, old_client_id = binding.principal_id, binding.client_id
    assert shop.access() == shop.access_of(first)
    assert_the_service_runs_with_its_claims(binding, shop)
    for granted in shop.group, DATA_CONTRIBUTOR, "vaults/shop", "Invoices.Read":
        assert granted in shown

    shell.run(docs.block(PAGE, "patch wib/orders"))
    binding.wait_for_new_id(old_client_id)
    second = binding.principal_id
    access = shop.access()
    assert all(grant in access[kind] for kind, (grant,) in shop.access_of(second).items())
    assert_the_service_runs_with_its_claims(binding, shop)
    eventually(lambda: len(shop.arm.identities("identities")) == 1)
    assert shop.access() == shop.access_of(second)

    done = shell.run(docs.block(PAGE, "kubectl delete"))
    assert shop.access() == shop.access_of()
    assert shop.arm.identities("identities") == []
    assert "has no orphans" in done.stdout
