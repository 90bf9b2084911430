"""Made-up evidence, to show the checker a history."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from chaos import checker
from chaos.checker.evidence import BINDINGS, POLICIES, Evidence, Names, Request
from chaos.checker.replay import replay
from harness import CLIENT_ID, Json, grant, manifests, role

GROUP = "/subscriptions/s/resourcegroups/data"
IDENTITY = f"{GROUP}/providers/microsoft.managedidentity/userassignedidentities/app"
CREDENTIAL = f"{IDENTITY}/federatedidentitycredentials/c"
ASSIGNMENT = f"{GROUP}/providers/microsoft.authorization/roleassignments/a"


class Timeline:
    """Requests that follow each other, a second apart."""

    def __init__(self) -> None:
        self.evidence = Evidence("ns", Names("s", {"Reader": "r", "Owner": "o"}), "https://issuer")
        self.now = 0
        self.allow("Reader")
        self.declare()

    def declare(self, name: str = "app", roles: Sequence[str] = ("Reader",)) -> None:
        wanted = (role(one, "resourceGroups/data") for one in roles)
        self.kube("patch", BINDINGS, manifests.binding(name, *wanted), operator=False)

    def arm(self, verb: str, target: str, *, operator: bool = True, **properties: str) -> None:
        result = {"properties": properties} if properties else {}
        self.call(verb, target, result, operator=operator)

    def call(
        self,
        verb: str,
        target: str,
        result: Json,
        *,
        operator: bool = True,
        status: int = 200,
        **more: Any,
    ) -> None:
        """Azure's state follows from the log here. On a bed the two are read apart."""
        request = self._request(operator, verb, target, status, result)
        self.evidence.calls.append(replace(request, **more))
        *_, last = replay(self.evidence)
        objects, grants = last.after.objects.items(), last.after.grants.items()
        self.evidence.azure = {key: {"name": "app", "tags": {}} | one.value for key, one in objects}
        self.evidence.grants = {key: one.holding for key, one in grants}

    def kube(self, verb: str, target: str, result: Json, *, operator: bool = True) -> None:
        status = 201 if verb == "create" else 200
        self.evidence.kube.append(self._request(operator, verb, target, status, result))

    def allow(self, name: str, existing: Sequence[str] = (), **lists: Any) -> None:
        policy = manifests.policy("ns", grant(name, "resourceGroups/data"))
        policy["spec"] |= {"existingIdentities": existing, **lists}
        policy["metadata"]["resourceVersion"] = str(self.now)
        self.kube("patch", POLICIES, policy, operator=False)

    def deliver_policy(self) -> None:
        self.evidence.policy_deliveries[self.now] = self.now + 0.5

    def identity(self, *, operator: bool = True) -> None:
        self.arm("PUT", IDENTITY, operator=operator, clientId="client", principalId="principal")

    def trust(self, subject: str = "system:serviceaccount:ns:app") -> None:
        self.arm("PUT", CREDENTIAL, issuer="https://issuer", subject=subject)

    def trust_pipeline(self) -> None:
        self.arm("PUT", f"{CREDENTIAL}i", operator=False, issuer="https://ci", subject="repo")

    def assign(self, guid: str = "r", scope: str = GROUP) -> None:
        self.arm("PUT", ASSIGNMENT, roleDefinitionId=guid, scope=scope, principalId="principal")

    def publish(self, name: str = "app") -> None:
        account = manifests.service_account(name, {CLIENT_ID: "client"})
        self.kube("patch", "serviceaccounts", account)

    def pod(self, verb: str = "create", client_id: str | None = "client") -> None:
        env = [{"name": "AZURE_CLIENT_ID", "value": client_id}] if client_id else []
        self.kube(verb, "pods", manifests.pod(guard=True, container={"env": env}), operator=False)

    def provision(self) -> None:
        for step in (self.identity, self.trust, self.assign, self.publish, self.pod):
            step()

    def broken(self) -> list[str]:
        return [violation.rule for violation in checker.broken_invariants(self.evidence)]

    def _request(
        self, operator: bool, verb: str, target: str, status: int, result: Json
    ) -> Request:
        self.now += 1
        name = result.get("metadata", {}).get("name", "app")
        return Request(operator, verb, target, status, self.now, self.now + 0.5, name, result)
