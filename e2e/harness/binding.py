"""A handle on one WorkloadIdentityBinding. Every property reads it afresh."""

import secrets
from typing import Any

from bed.azure import Arm
from bed.handle import Bed
from bed.util import Json
from harness.manifests import BINDING
from harness.waiting import TIMEOUT, eventually


def condition(resource: Json, kind: str) -> Json | None:
    conditions: list[Json] = resource.get("status", {}).get("conditions", [])
    return next((found for found in conditions if found["type"] == kind), None)


class Resource:
    """An object whose status has conditions and an `observedGeneration`."""

    def __init__(self, bed: Bed, kind: str, name: str, namespace: str = "default") -> None:
        self.bed = bed
        self.kind = kind
        self.name = name
        self.namespace = namespace
        self.kube = bed.kube.within(namespace)

    def get(self) -> Json:
        return self.kube.get(self.kind, self.name)

    def exists(self) -> bool:
        return self.kube.find(self.kind, self.name) is not None

    @property
    def status(self) -> Json:
        status: Json = self.get().get("status", {})
        return status

    def condition(self, kind: str) -> Json | None:
        return condition(self.get(), kind)

    def holds(self, kind: str = "Ready") -> bool:
        return (self.condition(kind) or {}).get("status") == "True"

    def wait(
        self,
        kind: str = "Ready",
        status: bool | str = True,
        *,
        reason: str | None = None,
        message: str = "",
        timeout: float = TIMEOUT,
    ) -> Json:
        """Return the condition once it is so for the current spec. `message` is a part of it."""
        __tracebackhide__ = True

        def reached() -> Json:
            current = self.get()
            found = condition(current, kind)
            if not (
                found
                and current["status"].get("observedGeneration") == current["metadata"]["generation"]
                and found["status"] == str(status)
                and reason in (None, found["reason"])
                and message in found.get("message", "")
            ):
                raise AssertionError(found or f"no condition {kind}")
            return found

        wanted = " ".join(filter(None, (f"{kind}={status}", reason, message)))
        return eventually(reached, f"{self.kind} {self.name} has {wanted}", timeout)

    def update(self, **spec: Any) -> None:
        """Merge fields into the spec. None removes one, and a list replaces the old list."""
        self.kube.patch(self.kind, self.name, {"spec": spec})

    def delete(self, *, wait: bool = True) -> None:
        __tracebackhide__ = True
        self.kube.delete(self.kind, self.name)
        if wait:
            eventually(lambda: not self.exists(), f"{self.kind} {self.name} is gone")

    def events(self, reason: str | None = None) -> list[Json]:
        about = f"involvedObject.kind={self.kind},involvedObject.name={self.name}"
        return [e for e in self.kube.list("Event", fields=about) if reason in (None, e["reason"])]


class Binding(Resource):
    def __init__(self, bed: Bed, name: str, namespace: str) -> None:
        super().__init__(bed, BINDING, name, namespace)

    @property
    def client_id(self) -> str:
        return str(self.status["clientId"])

    @property
    def principal_id(self) -> str:
        return str(self.status["principalId"])

    @property
    def identity_id(self) -> str:
        return str(self.status["identityId"])

    def wait_for_new_id(self, old: str) -> str:
        """Wait until a client id other than `old` is published."""
        __tracebackhide__ = True
        eventually(lambda: self.client_id != old, f"{self.name} publishes a new client id")
        return self.client_id

    def reconcile(self) -> None:
        """Force a full check against Azure, and wait until it is done."""
        __tracebackhide__ = True
        request = secrets.token_hex(4)
        self.kube.annotate(self.kind, self.name, {"azbind.dev/reconcile": request})
        eventually(lambda: self.status["lastHandledReconcile"] == request, "the check is handled")

    def sign_in(self, account: str | None = None, namespace: str | None = None) -> Arm:
        """ARM as a pod on the account sees it. The first call exchanges the token."""
        token = self.kube.token(account or self.name, namespace)
        return self.bed.azure.arm_as(self.client_id, token)

    def assignments(self) -> list[Json]:
        """Of the published identity. Like `credentials`, it is free of lag and throttling."""
        principal = self.principal_id
        held = self.bed.azure.state()["assignments"]
        return [one for one in held if one["properties"]["principalId"] == principal]

    def credentials(self) -> list[Json]:
        identities = {one["id"].lower(): one for one in self.bed.azure.state()["identities"]}
        return list(identities[self.identity_id.lower()]["credentials"])
