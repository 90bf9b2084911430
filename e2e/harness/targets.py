"""A group, an API, a Cosmos DB account and a vault for one tenant, and who has access to them."""

from typing import Any

from bed.azure import claims
from bed.util import Json
from harness.binding import Binding
from harness.tenant import Tenant
from harness.waiting import eventually

DATA_READER = "Cosmos DB Built-in Data Reader"
DATA_CONTRIBUTOR = "Cosmos DB Built-in Data Contributor"
COSMOS_ROLE_IDS = {
    DATA_READER: "00000000-0000-0000-0000-000000000001",
    DATA_CONTRIBUTOR: "00000000-0000-0000-0000-000000000002",
}
#: What `Targets.held` gives for a principal that has all of `Targets.spec`.
EVERYTHING = frozenset({"group", "app role", "cosmos /dbs/orders", "secrets/get", "secrets/list"})


class Targets:
    """The bed's operator owns the group and the API, unless `owners` names others."""

    def __init__(self, tenant: Tenant, owners: list[str] | None = None) -> None:
        self._tenant = tenant
        self._azure = azure = tenant.azure
        operator = tenant.bed.operator.identity["properties"]["principalId"]
        self.owners = [operator] if owners is None else owners
        place = tenant.group.rpartition("/")[2]
        self.group = azure.create_directory_group(tenant.name, self.owners)
        self.api = azure.create_api(
            ["Invoices.Read", "Invoices.Write"], self.owners, userRoles=["Invoices.Approve"]
        )
        self.account = azure.create_cosmos_account(place, tenant.name)
        self.vault = azure.create_vault(place, tenant.name)
        #: The id of the API's service principal, by which Graph's paths name it.
        self.api_principal: str = eventually(lambda: azure.graph.api(self.api))["id"]

    @property
    def spec(self) -> Json:
        """The fields of a binding that asks for one grant of each kind, and for no ARM role."""
        return {
            "roleAssignments": [],
            "groups": [{"id": self.group}],
            "cosmosRoles": [{"account": self.account, "role": DATA_READER, "database": "orders"}],
            "keyVaultPolicies": [{"vault": self.vault, "secrets": ["get", "list"]}],
            "appRoles": [{"api": self.api, "role": "Invoices.Read"}],
        }

    @property
    def rules(self) -> Json:
        """The fields of a policy that allows `spec`, and a little more."""
        return {
            "groups": [self.group],
            "cosmosRoles": [{"accounts": [self._tenant.group], "roles": list(COSMOS_ROLE_IDS)}],
            "keyVaultPolicies": [{"vaults": [self._tenant.group], "secrets": ["all"]}],
            "appRoles": [{"api": self.api, "roles": ["Invoices.Read", "Invoices.Write"]}],
        }

    def bind(self, name: str = "app", **changes: Any) -> Binding:
        """Allow `rules`, declare `spec` with these changes, and wait until the binding is ready."""
        __tracebackhide__ = True
        self._tenant.allow(**self.rules)
        return self._tenant.bind(name, **self.spec | changes)

    def held(self, principal_id: str) -> set[str]:
        """The principal's access to the four, in the words of `EVERYTHING`. It is free of lag."""
        state = self._azure.state()
        (group,) = (found for found in state["directoryGroups"] if found["id"] == self.group)
        held = {"group"} if principal_id in group["members"] else set()
        if self.app_roles(principal_id, state):
            held.add("app role")
        for assignment in self.cosmos_assignments(principal_id, state):
            below = assignment["properties"]["scope"][len(self._tenant.arm.id(self.account)) :]
            held.add(f"cosmos {below}".strip())
        for entry in self.vault_entries(state):
            if entry["objectId"] == principal_id:
                lists = entry["permissions"].items()
                held |= {f"{kind}/{name.lower()}" for kind, names in lists for name in names or []}
        return held

    def app_roles(self, principal_id: str, state: Json | None = None) -> list[Json]:
        return [
            found
            for found in (state or self._azure.state())["appRoleAssignments"]
            if (found["principalId"], found["resourceId"]) == (principal_id, self.api_principal)
        ]

    def cosmos_assignments(self, principal_id: str, state: Json | None = None) -> list[Json]:
        account = f"{self._tenant.arm.id(self.account)}/".lower()
        return [
            found
            for found in (state or self._azure.state())["cosmosAssignments"]
            if found["id"].lower().startswith(account)
            and found["properties"]["principalId"] == principal_id
        ]

    def vault_entries(self, state: Json | None = None) -> list[Json]:
        wanted = self._tenant.arm.id(self.vault).lower()
        resources = (state or self._azure.state())["resources"]
        (vault,) = (found for found in resources if found["id"].lower() == wanted)
        return list(vault["properties"]["accessPolicies"])

    def token_claims(self, binding: Binding) -> Json:
        """Of a new token for the API, as a pod on the binding's account would get it."""
        assertion = binding.kube.token(binding.name)
        scope = f"api://{self.api}/.default"
        return claims(self._azure.exchange(binding.client_id, assertion, scope))

    def give_by_hand(self, principal_id: str) -> None:
        """Grant all of `spec` as the Owner. The Cosmos DB role shows when its operation ends."""
        self._azure.graph.add_member(self.group, principal_id)
        self._azure.graph.assign_app_role(principal_id, self.api, "Invoices.Read")
        self.permit(principal_id, secrets=["get", "list"])
        arm = self._tenant.arm
        account = arm.id(self.account)
        properties = {
            "principalId": principal_id,
            "roleDefinitionId": f"{account}/sqlRoleDefinitions/{COSMOS_ROLE_IDS[DATA_READER]}",
            "scope": f"{account}/dbs/orders",
        }
        arm.put(f"{account}/sqlRoleAssignments/{principal_id}", {"properties": properties})

    def permit(self, principal_id: str, **permissions: list[str]) -> None:
        """Add to the principal's entry in the vault, as the Owner."""
        entries = [self.entry(principal_id, **permissions)]
        body = {"properties": {"accessPolicies": entries}}
        self._tenant.arm.put(f"{self.vault}/accessPolicies/add", body)

    def rewrite_vault(self, *entries: Json) -> None:
        """Replace the vault's whole list, as a deployment of its template does."""
        vault = self._tenant.arm.get(self.vault)
        properties = vault["properties"] | {"accessPolicies": list(entries)}
        self._tenant.arm.put(self.vault, {"location": vault["location"], "properties": properties})

    def entry(self, principal_id: str, **permissions: list[str]) -> Json:
        tenant_id = self._azure.tenant_id
        return {"tenantId": tenant_id, "objectId": principal_id, "permissions": permissions}
