"""Clients for the simulator: Entra and ARM as any caller would use them, and its control API."""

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
LOCATION = "westeurope"
IDENTITIES = "providers/Microsoft.ManagedIdentity/userAssignedIdentities"
ASSIGNMENTS = "providers/Microsoft.Authorization/roleAssignments"
DEFINITIONS = "providers/Microsoft.Authorization/roleDefinitions"

# The first match wins, so what can hang below any resource comes first.
_API_VERSIONS = {
    "/microsoft.authorization/locks": "2016-09-01",
    "/microsoft.authorization/": "2022-04-01",
    "/microsoft.managedidentity/": "2023-01-31",
    "/microsoft.network/dnszones": "2018-05-01",
    "/microsoft.network/privatednszones": "2020-06-01",
    "/": "2021-04-01",
}


class Arm:
    """ARM as one caller. Paths are full ids, or start with `resourceGroups/` or `providers/`.

    It renews its token, and waits out throttling unless `patient` is turned off.
    """

    def __init__(self, https: Https, subscription_id: str, sign_in: Callable[[], str]) -> None:
        self.subscription = f"/subscriptions/{subscription_id}"
        self.patient = True
        self._https = https
        self._sign_in = sign_in
        self._token = ""

    def id(self, path: str) -> str:
        return path if path.startswith("/") else f"{self.subscription}/{path}".rstrip("/")

    def request(self, method: str, path: str, body: Any = None, **query: str) -> Any:
        path = self.id(path)
        if "api-version=" not in path:
            version = next(v for part, v in _API_VERSIONS.items() if part in path.lower())
            query.setdefault("api-version", version)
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

    def exchange(self, client_id: str, assertion: str) -> str:
        """Trade a ServiceAccount token for an ARM token. A refusal's `code` is its AADSTS code."""
        return self._token(
            client_id=client_id,
            client_assertion=assertion,
            client_assertion_type="urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        )

    def arm_as(self, client_id: str, assertion: str) -> Arm:
        return Arm(self.https, self.subscription_id, lambda: self.exchange(client_id, assertion))

    def control(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        """Call `/_sim/PATH`; see docs/simulator.md."""
        return self.https.request(method, f"/_sim/{path}", body, query=query)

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

    def owner_token(self) -> str:
        login = self.owner_login
        return self._token(client_id=login["clientId"], client_secret=login["clientSecret"])

    def _token(self, **form: str) -> str:
        body = urlencode({"grant_type": "client_credentials", "scope": ARM_SCOPE, **form})
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        path = f"/{self.tenant_id}/oauth2/v2.0/token"
        return str(self.https.request("POST", path, body.encode(), headers=headers)["access_token"])


def claims(token: str) -> Json:
    """The payload of a JWT, unverified."""
    payload: Json = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    return payload
