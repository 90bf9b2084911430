"""The table of the five kinds of grant. Nothing else in the sweep knows one kind from another."""

import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping

from bed.azure import ASSIGNMENTS, DEFINITIONS, Azure
from chaos.checker.evidence import Grant, Holding, Names, Request, is_at_or_below
from harness import Json, eventually, manifests

#: Holdings, by a key that is the same in the simulator's state and in its log.
Held = Mapping[str, Holding]
#: What a call gives, and with None what it takes away.
Effect = Mapping[str, Holding | None]


class Kind(ABC):
    #: Its list in a binding, and in a policy.
    field: str
    policy_field: str
    #: How its keys in the ledger begin. None if the grant itself carries azbind's mark.
    tag: str | None
    outlives_principal: bool

    @abstractmethod
    def set_up(self, azure: Azure, names: Names, grants: list[Grant], operator: str) -> None:
        """Creates the targets, and adds the ids that Azure makes up to `names`."""

    @abstractmethod
    def give(self, azure: Azure, names: Names, grant: Grant, principal: str) -> None:
        """As somebody other than the operator."""

    @abstractmethod
    def entry(self, names: Names, grant: Grant) -> Json:
        """How a binding asks for it."""

    @abstractmethod
    def rule(self, names: Names, grant: Grant) -> Json | str:
        """How a policy allows it."""

    @abstractmethod
    def asked(self, names: Names, entry: Json) -> Iterable[Grant]:
        """The reverse of `entry`."""

    @abstractmethod
    def allowed(self, names: Names, policy: Json) -> Iterable[Grant]:
        """The reverse of `rule`, for a whole policy. Each also allows what is below its target."""

    @abstractmethod
    def in_state(self, state: Json) -> Iterable[tuple[str, Json]]:
        """The simulator's objects, each with an id or a path that shows whose target it is on."""

    @abstractmethod
    def holdings(self, names: Names, found: Json) -> Held:
        """Those in one object of `in_state`."""

    @abstractmethod
    def effect(self, names: Names, call: Request, before: Held) -> Effect | None:
        """Of a successful write. None if it is not about this kind."""

    def recorded(self, names: Names, key: list[str], item: str) -> Grant:
        """The grant that an entry of the ledger stands for. `key` is split at its colons."""
        raise NotImplementedError(f"the ledger does not record {self.field}")

    def grant(self, target: str, right: str = "") -> Grant:
        return Grant(self.field, target, right)


class ArmRole(Kind):
    field, policy_field, tag, outlives_principal = "roleAssignments", "grants", None, True

    def set_up(self, azure: Azure, names: Names, grants: list[Grant], operator: str) -> None:
        """Every cell has the resource groups, and the roles are built in."""

    def give(self, azure: Azure, names: Names, grant: Grant, principal: str) -> None:
        properties = {
            "roleDefinitionId": f"/{DEFINITIONS}/{names.ids[grant.right]}",
            "principalId": principal,
            "principalType": "ServicePrincipal",
        }
        path = f"{names.scope(grant.target)}/{ASSIGNMENTS}/{uuid.uuid4()}"
        azure.owner.put(path, {"properties": properties})

    def entry(self, names: Names, grant: Grant) -> Json:
        return manifests.role(grant.right, grant.target)

    def rule(self, names: Names, grant: Grant) -> Json:
        return manifests.grant(grant.right, grant.target)

    def asked(self, names: Names, entry: Json) -> Iterator[Grant]:
        yield self.grant(names.relative(entry["scope"]), entry["role"])

    def allowed(self, names: Names, policy: Json) -> Iterator[Grant]:
        for rule in policy.get(self.policy_field, []):
            for scope in rule["scopes"]:
                yield from (self.grant(names.relative(scope), role) for role in rule["roles"])

    def in_state(self, state: Json) -> Iterable[tuple[str, Json]]:
        return ((one["id"], one) for one in state["assignments"])

    def holdings(self, names: Names, found: Json) -> Held:
        return _assignment(self, names, found["id"], found["properties"])

    def effect(self, names: Names, call: Request, before: Held) -> Effect | None:
        if call.target.split("/")[-2] != "roleassignments":
            return None
        if call.verb == "DELETE":
            # 204 can come from a replica that has not seen the assignment yet.
            return {call.target: None} if call.status == 200 else {}
        return _assignment(self, names, call.target, call.result["properties"])


class Group(Kind):
    field, policy_field, tag, outlives_principal = "groups", "groups", "azbind-group", False

    def set_up(self, azure: Azure, names: Names, grants: list[Grant], operator: str) -> None:
        for name in {grant.target for grant in grants}:
            names.add_to_directory(name, azure.create_directory_group(name, [operator]))

    def give(self, azure: Azure, names: Names, grant: Grant, principal: str) -> None:
        azure.graph.add_member(names.ids[grant.target], principal)

    def entry(self, names: Names, grant: Grant) -> Json:
        return {"id": names.ids[grant.target]}

    def rule(self, names: Names, grant: Grant) -> str:
        return names.ids[grant.target]

    def asked(self, names: Names, entry: Json) -> Iterator[Grant]:
        yield self.grant(names.of(entry["id"]))

    def allowed(self, names: Names, policy: Json) -> Iterable[Grant]:
        return (self.grant(names.of(group)) for group in policy.get(self.policy_field, []))

    def in_state(self, state: Json) -> Iterable[tuple[str, Json]]:
        return ((one["id"], one) for one in state["directoryGroups"])

    def holdings(self, names: Names, found: Json) -> Held:
        grant = self.grant(names.of(found["id"]))
        return {f"{found['id']}/{member}": Holding(member, grant) for member in found["members"]}

    def effect(self, names: Names, call: Request, before: Held) -> Effect | None:
        # Without `/$ref` it would delete the member, so that stays a write of no kind.
        match call.verb, call.target.split("/")[2:]:
            case "POST", ["groups", group, "members", "$ref"]:
                member = call.sent["@odata.id"].rpartition("/")[2]
                return self.holdings(names, {"id": group, "members": [member]})
            case "DELETE", ["groups", group, "members", member, "$ref"]:
                return {f"{group}/{member}": None}
        return None

    def recorded(self, names: Names, key: list[str], item: str) -> Grant:
        return self.grant(names.of(key[0]))


class AppRole(Kind):
    field, policy_field, tag, outlives_principal = "appRoles", "appRoles", "azbind-app-role", False
    #: Users name an API by its application id, and Graph by the id of its service principal.
    _PRINCIPAL = " principal"

    def set_up(self, azure: Azure, names: Names, grants: list[Grant], operator: str) -> None:
        for name in {grant.target for grant in grants}:
            roles = [grant.right for grant in grants if grant.target == name]
            api = azure.graph.api(azure.create_api(roles, [operator]))
            names.add_to_directory(name, api["appId"])
            names.add_to_directory(name + self._PRINCIPAL, api["id"])
            names.ids |= {role["value"]: role["id"] for role in api["appRoles"]}

    def give(self, azure: Azure, names: Names, grant: Grant, principal: str) -> None:
        azure.graph.assign_app_role(principal, names.ids[grant.target], grant.right)

    def entry(self, names: Names, grant: Grant) -> Json:
        return {"api": names.ids[grant.target], "role": grant.right}

    def rule(self, names: Names, grant: Grant) -> Json:
        return {"api": names.ids[grant.target], "roles": [grant.right]}

    def asked(self, names: Names, entry: Json) -> Iterator[Grant]:
        yield self.grant(names.of(entry["api"]), entry["role"])

    def allowed(self, names: Names, policy: Json) -> Iterator[Grant]:
        for rule in policy.get(self.policy_field, []):
            yield from (self.grant(names.of(rule["api"]), role) for role in rule["roles"])

    def in_state(self, state: Json) -> Iterable[tuple[str, Json]]:
        return ((one["resourceId"], one) for one in state["appRoleAssignments"])

    def holdings(self, names: Names, found: Json) -> Held:
        api = names.of(found["resourceId"]).removesuffix(self._PRINCIPAL)
        grant = self.grant(api, names.of(found["appRoleId"]))
        return {found["id"].lower(): Holding(found["principalId"], grant)}

    def effect(self, names: Names, call: Request, before: Held) -> Effect | None:
        match call.verb, call.target.split("/")[2:]:
            case "POST", ["serviceprincipals", _, "approleassignedto" | "approleassignments"]:
                return self.holdings(names, call.result)
            case "DELETE", [_, _, "approleassignedto" | "approleassignments", assignment]:
                return {assignment: None}
        return None

    def recorded(self, names: Names, key: list[str], item: str) -> Grant:
        return self.grant(*map(names.of, key))


class CosmosRole(Kind):
    field, policy_field = "cosmosRoles", "cosmosRoles"
    tag, outlives_principal = "azbind-cosmos-role", True
    READER, CONTRIBUTOR = "Cosmos DB Built-in Data Reader", "Cosmos DB Built-in Data Contributor"

    def at(self, group: str, account: str, database: str, role: str) -> Grant:
        path = f"resourceGroups/{group}/providers/Microsoft.DocumentDB/databaseAccounts/{account}"
        return self.grant(self._scope(path, database), role)

    def set_up(self, azure: Azure, names: Names, grants: list[Grant], operator: str) -> None:
        for account in {self._split(grant)[0] for grant in grants}:
            azure.control("POST", "resources", {"id": names.scope(account)})
        for number, role in enumerate((self.READER, self.CONTRIBUTOR), 1):
            names.ids[role] = str(uuid.UUID(int=number))

    def give(self, azure: Azure, names: Names, grant: Grant, principal: str) -> None:
        account = names.scope(self._split(grant)[0])
        properties = {
            "roleDefinitionId": f"{account}/sqlRoleDefinitions/{names.ids[grant.right]}",
            "scope": names.scope(grant.target),
            "principalId": principal,
        }
        path = f"{account}/sqlRoleAssignments/{uuid.uuid4()}"
        azure.owner.put(path, {"properties": properties})
        eventually(lambda: azure.owner.find(path), "the operation to end")

    def entry(self, names: Names, grant: Grant) -> Json:
        account, database = self._split(grant)
        narrowed = {"database": database} if database else {}
        return {"account": account, "role": grant.right, **narrowed}

    def rule(self, names: Names, grant: Grant) -> Json:
        account, database = self._split(grant)
        narrowed = {"databases": [database]} if database else {}
        return {"accounts": [account], "roles": [grant.right], **narrowed}

    def asked(self, names: Names, entry: Json) -> Iterator[Grant]:
        scope = self._scope(entry["account"], entry.get("database", ""))
        yield self.grant(names.relative(scope), entry["role"])

    def allowed(self, names: Names, policy: Json) -> Iterator[Grant]:
        for rule in policy.get(self.policy_field, []):
            for account in rule["accounts"]:
                for database in rule.get("databases", [""]):
                    scope = names.relative(self._scope(account, database))
                    yield from (self.grant(scope, role) for role in rule["roles"])

    def in_state(self, state: Json) -> Iterable[tuple[str, Json]]:
        return ((one["id"], one) for one in state["cosmosAssignments"])

    def holdings(self, names: Names, found: Json) -> Held:
        return _assignment(self, names, found["id"], found["properties"])

    def effect(self, names: Names, call: Request, before: Held) -> Effect | None:
        if call.target.split("/")[-2] != "sqlroleassignments":
            return None
        # The log does not show that a PUT's operation failed, so a 204 counts as proof of absence.
        # If it came from a replica that lags, the rule `leak` finds the assignment.
        if call.verb == "DELETE":
            return {call.target: None}
        return _assignment(self, names, call.target, call.sent["properties"])

    def recorded(self, names: Names, key: list[str], item: str) -> Grant:
        _, group, account, role, _ = key
        grant = self.at(group, account, item, names.of(role))
        return grant._replace(target=names.relative(grant.target))

    @staticmethod
    def _scope(account: str, database: str) -> str:
        return f"{account}/dbs/{database}" if database else account

    @staticmethod
    def _split(grant: Grant) -> tuple[str, str]:
        account, _, database = grant.target.partition("/dbs/")
        return account, database


class VaultPolicy(Kind):
    """Each permission is a grant, such as `secrets/get`, since several parties share an entry."""

    field, policy_field = "keyVaultPolicies", "keyVaultPolicies"
    tag, outlives_principal = "azbind-vault", True
    _OBJECTS = ("secrets", "keys", "certificates", "storage")

    def at(self, group: str, vault: str, permission: str) -> Grant:
        path = f"resourceGroups/{group}/providers/Microsoft.KeyVault/vaults/{vault}"
        return self.grant(path, permission)

    def set_up(self, azure: Azure, names: Names, grants: list[Grant], operator: str) -> None:
        for vault in {grant.target for grant in grants}:
            azure.control("POST", "resources", {"id": names.scope(vault)})

    def give(self, azure: Azure, names: Names, grant: Grant, principal: str) -> None:
        entry = {
            "tenantId": azure.tenant_id,
            "objectId": principal,
            "permissions": self._permissions(grant),
        }
        path = f"{names.scope(grant.target)}/accessPolicies/add"
        azure.owner.put(path, {"properties": {"accessPolicies": [entry]}})

    def entry(self, names: Names, grant: Grant) -> Json:
        return {"vault": grant.target, **self._permissions(grant)}

    def rule(self, names: Names, grant: Grant) -> Json:
        return {"vaults": [grant.target], **self._permissions(grant)}

    def asked(self, names: Names, entry: Json) -> Iterator[Grant]:
        return self._grants(names.relative(entry["vault"]), entry)

    def allowed(self, names: Names, policy: Json) -> Iterator[Grant]:
        for rule in policy.get(self.policy_field, []):
            for vault in rule["vaults"]:
                yield from self._grants(names.relative(vault), rule)

    def in_state(self, state: Json) -> Iterable[tuple[str, Json]]:
        return ((one["id"], one) for one in state["resources"] if "/vaults/" in one["id"].lower())

    def holdings(self, names: Names, found: Json) -> Held:
        return {
            f"{found['id'].lower()}/{entry['objectId']}/{grant.right}": Holding(
                entry["objectId"], grant
            )
            for entry in found["properties"]["accessPolicies"]
            for grant in self._grants(names.relative(found["id"]), entry["permissions"])
        }

    def effect(self, names: Names, call: Request, before: Held) -> Effect | None:
        """The reply has what the named principals are left with, whatever the operation was."""
        found = re.fullmatch(r"(.+/vaults/[^/]+)/accesspolicies/[^/]+", call.target)
        if not found:
            return None
        after = self.holdings(names, call.result | {"id": found[1]})
        named = [f"{found[1]}/{e['objectId']}" for e in call.sent["properties"]["accessPolicies"]]
        return {
            key: after.get(key)
            for key in sorted(before.keys() ^ after.keys())
            if any(is_at_or_below(key, entry) for entry in named)
        }

    def recorded(self, names: Names, key: list[str], item: str) -> Grant:
        _, group, vault, objects = key
        grant = self.at(group, vault, f"{objects}/{item.lower()}")
        return grant._replace(target=names.relative(grant.target))

    def _grants(self, vault: str, permissions: Json) -> Iterator[Grant]:
        for objects in self._OBJECTS:
            for name in permissions.get(objects, []):
                yield self.grant(vault, f"{objects}/{name.lower()}")

    @staticmethod
    def _permissions(grant: Grant) -> Json:
        objects, _, name = grant.right.partition("/")
        return {objects: [name]}


def _assignment(kind: Kind, names: Names, key: str, properties: Json) -> Held:
    role = names.of(properties["roleDefinitionId"].rpartition("/")[2])
    grant = kind.grant(names.relative(properties["scope"]), role)
    terms = (properties.get("description"), properties.get("condition"))
    return {key.lower(): Holding(properties["principalId"], grant, terms)}


ARM_ROLE, GROUP, APP_ROLE = ArmRole(), Group(), AppRole()
COSMOS_ROLE, VAULT_POLICY = CosmosRole(), VaultPolicy()
KINDS: dict[str, Kind] = {
    kind.field: kind for kind in (ARM_ROLE, GROUP, APP_ROLE, COSMOS_ROLE, VAULT_POLICY)
}


def binding_lists(names: Names, grants: Iterable[Grant]) -> Json:
    lists: Json = {ARM_ROLE.field: []}
    for grant in grants:
        lists.setdefault(grant.kind, []).append(KINDS[grant.kind].entry(names, grant))
    return lists


def policy_lists(names: Names, grants: Iterable[Grant]) -> Json:
    lists: Json = {}
    for grant in grants:
        kind = KINDS[grant.kind]
        lists.setdefault(kind.policy_field, []).append(kind.rule(names, grant))
    return lists


def wanted(names: Names, spec: Json) -> set[Grant]:
    entries = ((kind, entry) for kind in KINDS.values() for entry in spec.get(kind.field, []))
    return {grant for kind, entry in entries for grant in kind.asked(names, entry)}


def allows(names: Names, policy: Json, grant: Grant) -> bool:
    return any(
        rule.right == grant.right and is_at_or_below(grant.target, rule.target)
        for rule in KINDS[grant.kind].allowed(names, policy)
    )
