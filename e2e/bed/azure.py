"""Clients for the simulator: Entra, ARM and Graph as any caller uses them, and its control API."""

import base64
import json
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from bed.config import TOKEN_AUDIENCE
from bed.https import HttpError, Https
from bed.util import Json

ARM_SCOPE = "https://management.azure.com/.default"
GRAPH_SCOPE = "https://graph.microsoft.com/.default"
#: The application id of Microsoft Graph, whose app roles are its permissions.
GRAPH_APP_ID = "00000003-0000-0000-c000-000000000000"
LOCATION = "westeurope"
IDENTITIES = "providers/Microsoft.ManagedIdentity/userAssignedIdentities"
ASSIGNMENTS = "providers/Microsoft.Authorization/roleAssignments"
DEFINITIONS = "providers/Microsoft.Authorization/roleDefinitions"

# The first match wins, so what can hang below any resource comes first.
_API_VERSIONS = {
    "/microsoft.authorization/locks": "2016-09-01",
    "/microsoft.authorization/": "2022-04-01",
    "/microsoft.managedidentity/": "2023-01-31",
    "/microsoft.documentdb/": "2024-11-15",
    "/microsoft.keyvault/": "2026-02-01",
    "/microsoft.network/dnszones": "2018-05-01",
    "/microsoft.network/privatednszones": "2020-06-01",
    "/": "2021-04-01",
}


class Caller:
    """Calls with a token. It renews that, and waits out throttling unless `patient` is off."""

    def __init__(self, https: Https, sign_in: Callable[[], str]) -> None:
        self.patient = True
        self._https = https
        self._sign_in = sign_in
        self._token = ""

    def _send(self, method: str, path: str, body: Any, query: dict[str, str]) -> Any:
        deadline = time.monotonic() + 120
        renewed = False
        while True:
            self._token = self._token or self._sign_in()
            headers = {"Authorization": f"Bearer {self._token}"}
            try:
                return self._https.request(method, path, body, query=query, headers=headers)
            except HttpError as error:
                if error.status == 401 and not renewed:
                    self._token, renewed = "", True
                elif error.status == 429 and self.patient and time.monotonic() < deadline:
                    time.sleep(0.2)
                else:
                    raise


class Graph(Caller):
    """Microsoft Graph as one caller. Paths are below `/v1.0/`."""

    def request(self, method: str, path: str, body: Any = None) -> Any:
        return self._send(method, f"/v1.0/{path}", body, {})

    def add_member(self, group_id: str, principal_id: str) -> None:
        self.request("POST", f"groups/{group_id}/members/$ref", self._reference(principal_id))

    def remove_member(self, group_id: str, principal_id: str) -> None:
        self.request("DELETE", f"groups/{group_id}/members/{principal_id}/$ref")

    def api(self, app_id: str) -> Json:
        """The service principal of the API with this application id."""
        found: Json = self.request("GET", f"servicePrincipals(appId='{app_id}')")
        return found

    def assign_app_role(self, principal_id: str, app_id: str, role: str) -> Json:
        api = self.api(app_id)
        (role_id,) = (found["id"] for found in api["appRoles"] if found["value"] == role)
        body = {"principalId": principal_id, "resourceId": api["id"], "appRoleId": role_id}
        path = f"servicePrincipals/{api['id']}/appRoleAssignedTo"
        assignment: Json = self.request("POST", path, body)
        return assignment

    def remove_app_role(self, assignment: Json) -> None:
        assigned = f"servicePrincipals/{assignment['resourceId']}/appRoleAssignedTo"
        self.request("DELETE", f"{assigned}/{assignment['id']}")

    def _reference(self, object_id: str) -> Json:
        return {"@odata.id": f"{self._https.url}/v1.0/directoryObjects/{object_id}"}


class Arm(Caller):
    """ARM as one caller. Paths are full ids, or start with `resourceGroups/` or `providers/`."""

    def __init__(self, https: Https, subscription_id: str, sign_in: Callable[[], str]) -> None:
        super().__init__(https, sign_in)
        self.subscription = f"/subscriptions/{subscription_id}"

    def id(self, path: str) -> str:
        return path if path.startswith("/") else f"{self.subscription}/{path}".rstrip("/")

    def request(self, method: str, path: str, body: Any = None, **query: str) -> Any:
        path = self.id(path)
        if "api-version=" not in path:
            version = next(v for part, v in _API_VERSIONS.items() if part in path.lower())
            query.setdefault("api-version", version)
        return self._send(method, path, body, query)

    def get(self, path: str) -> Json:
        found: Json = self.request("GET", path)
        return found

    def find(self, path: str) -> Json | None:
        try:
            return self.get(path)
        except HttpError as error:
            if error.status != 404:
                raise
            return None

    def all(self, path: str, odata_filter: str | None = None) -> list[Json]:
        """Every item of a list, across its pages."""
        page = self.request("GET", path, **({"$filter": odata_filter} if odata_filter else {}))
        items: list[Json] = page["value"]
        while link := page.get("nextLink"):
            page = self.get(link.removeprefix(self._https.url))
            items += page["value"]
        return items

    def put(self, path: str, body: Json) -> Json:
        stored: Json = self.request("PUT", path, body)
        return stored

    def delete(self, path: str) -> None:
        self.request("DELETE", path)

    def create_group(self, name: str) -> str:
        """Returns the scope as a binding would write it: `resourceGroups/NAME`."""
        self.put(f"resourceGroups/{name}", {"location": LOCATION})
        return f"resourceGroups/{name}"

    def create_zone(self, group: str, name: str, *, private: bool = False) -> str:
        kind = "privateDnsZones" if private else "dnszones"
        scope = f"resourceGroups/{group}/providers/Microsoft.Network/{kind}/{name}"
        self.put(scope, {"location": "global"})
        return scope

    def write_record(self, zone: str, name: str, text: str = "written") -> Json:
        """Write a TXT record into the public zone with this scope."""
        record = {"TTL": 60, "TXTRecords": [{"value": [text]}]}
        return self.put(f"{zone}/TXT/{name}", {"properties": record})

    def create_identity(self, group: str, name: str, tags: dict[str, str] | None = None) -> Json:
        body = {"location": LOCATION, "tags": tags or {}}
        return self.put(f"resourceGroups/{group}/{IDENTITIES}/{name}", body)

    def identities(self, group: str) -> list[Json]:
        return self.all(f"resourceGroups/{group}/{IDENTITIES}")

    def federate(self, identity_id: str, name: str, issuer: str, subject: str) -> Json:
        trust = {"issuer": issuer, "subject": subject, "audiences": [TOKEN_AUDIENCE]}
        return self.put(f"{identity_id}/federatedIdentityCredentials/{name}", {"properties": trust})

    def credentials(self, identity_id: str) -> list[Json]:
        return self.all(f"{identity_id}/federatedIdentityCredentials")

    def role_id(self, name: str) -> str:
        (definition,) = self.all(DEFINITIONS, f"roleName eq '{name}'")
        return str(definition["id"])

    def define_role(self, name: str, actions: list[str]) -> None:
        """Make or replace a custom role for the subscription."""
        properties = {
            "roleName": name,
            "assignableScopes": [self.subscription],
            "permissions": [{"actions": actions}],
        }
        guid = uuid.uuid5(uuid.NAMESPACE_URL, f"{self.subscription}/{name}")
        self.put(f"{DEFINITIONS}/{guid}", {"properties": properties})

    def assign(self, principal_id: str, role: str, scope: str = "", **properties: str) -> Json:
        """Assign a role by name. The default scope is the subscription."""
        properties = {
            "roleDefinitionId": self.role_id(role),
            "principalId": principal_id,
            "principalType": "ServicePrincipal",
            **properties,
        }
        path = f"{self.id(scope)}/{ASSIGNMENTS}/{uuid.uuid4()}"
        return self.put(path, {"properties": properties})

    def assignments(self, principal_id: str) -> list[Json]:
        return self.all(ASSIGNMENTS, f"principalId eq '{principal_id}'")

    def lock(self, scope: str, level: str = "CanNotDelete") -> str:
        """Returns the lock's path, for `delete`."""
        path = f"{self.id(scope)}/providers/Microsoft.Authorization/locks/test"
        self.put(path, {"properties": {"level": level}})
        return path


class Azure:
    """The simulator that keeps its state in `folder`."""

    def __init__(self, folder: Path, ca_file: Path) -> None:
        facts = json.loads((folder / "sim.json").read_text())
        self.url: str = facts["url"]
        self.tenant_id: str = facts["tenantId"]
        self.subscription_id: str = facts["subscriptionId"]
        #: `clientId`, `clientSecret` and `principalId`.
        self.owner_login: dict[str, str] = facts["owner"]
        self.https = Https(self.url, ca_file)
        self.owner = Arm(self.https, self.subscription_id, self.owner_token)
        self.graph = Graph(self.https, lambda: self.owner_token(GRAPH_SCOPE))

    def exchange(self, client_id: str, assertion: str, scope: str = ARM_SCOPE) -> str:
        """Trade a ServiceAccount token for Azure's. A refusal's `code` is its AADSTS code."""
        return self._token(
            scope,
            client_id=client_id,
            client_assertion=assertion,
            client_assertion_type="urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        )

    def arm_as(self, client_id: str, assertion: str) -> Arm:
        return Arm(self.https, self.subscription_id, lambda: self.exchange(client_id, assertion))

    def control(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        """Call `/_sim/PATH`; see docs/simulator.md."""
        return self.https.request(method, f"/_sim/{path}", body, query=query)

    def create_directory_group(self, name: str, owners: list[str], kind: str = "security") -> str:
        """Returns the group's object id."""
        group = {"displayName": name, "owners": owners, "kind": kind}
        return str(self.control("POST", "directoryGroups", group)["id"])

    def create_api(self, roles: list[str], owners: list[str], **more: Any) -> str:
        """Returns the API's application id."""
        api = {"roles": roles, "owners": owners, **more}
        return str(self.control("POST", "apis", api)["appId"])

    def create_cosmos_account(self, group: str, name: str) -> str:
        """Returns the account as a binding would write it."""
        return self._create(group, f"Microsoft.DocumentDB/databaseAccounts/{name}", {})

    def create_vault(self, group: str, name: str, **properties: Any) -> str:
        """Returns the vault as a binding would write it. By default it uses access policies."""
        return self._create(group, f"Microsoft.KeyVault/vaults/{name}", properties)

    def state(self) -> Json:
        state: Json = self.control("GET", "state")
        return state

    def requests(self, since: int = 0) -> list[Json]:
        """The ARM and Graph calls after the first `since`."""
        return list(self.control("GET", "requests", since=since))

    def settings(self) -> Json:
        settings: Json = self.control("GET", "settings")
        return settings

    def configure(self, **settings: Any) -> None:
        self.control("PATCH", "settings", settings)

    @contextmanager
    def fault(self, **rule: Any) -> Iterator[Json]:
        """Have a fault in force inside the block. docs/simulator.md lists the fields."""
        added = self.control("POST", "faults", rule)
        try:
            yield added
        finally:
            self.control("DELETE", f"faults/{added['id']}")

    def clear_faults(self) -> None:
        self.control("DELETE", "faults")

    def owner_token(self, scope: str = ARM_SCOPE) -> str:
        login = self.owner_login
        return self._token(scope, client_id=login["clientId"], client_secret=login["clientSecret"])

    def _create(self, group: str, resource: str, properties: Json) -> str:
        path = f"resourceGroups/{group}/providers/{resource}"
        self.control("POST", "resources", {"id": self.owner.id(path), "properties": properties})
        return path

    def _token(self, scope: str, **form: str) -> str:
        body = urlencode({"grant_type": "client_credentials", "scope": scope, **form})
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        path = f"/{self.tenant_id}/oauth2/v2.0/token"
        return str(self.https.request("POST", path, body.encode(), headers=headers)["access_token"])


def claims(token: str) -> Json:
    """The payload of a JWT, unverified."""
    payload: Json = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    return payload
