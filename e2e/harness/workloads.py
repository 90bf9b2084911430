"""Replacing an identity, and reading what the restart policy made of it."""

import secrets

from bed.util import Json
from harness.binding import Binding
from harness.tenant import Tenant
from harness.waiting import eventually


def replace_identity(binding: Binding) -> str:
    """Give the binding a new identity, and return its client id once that is published."""
    __tracebackhide__ = True
    old = binding.client_id
    binding.update(identity={"name": f"{binding.namespace}-{secrets.token_hex(2)}"})
    return binding.wait_for_new_id(old)


def reasons(binding: Binding) -> dict[str, str]:
    """Of `status.outdatedWorkloads`, by workload name."""
    return {entry["name"]: entry["reason"] for entry in binding.status.get("outdatedWorkloads", [])}


def reported(binding: Binding, reason: str, name: str = "app") -> Json:
    """Wait until status lists the workload with this reason, and return its entry."""
    __tracebackhide__ = True

    def entry() -> Json:
        entries: list[Json] = binding.status["outdatedWorkloads"]
        found = [e for e in entries if (e["name"], e["reason"]) == (name, reason)]
        assert found, entries
        return found[0]

    return eventually(entry, f"{name} is reported as {reason}")


def replica_sets(tenant: Tenant, app: str = "app") -> int:
    """One more than the rollouts that a Deployment has had."""
    return len(tenant.kube.list("ReplicaSet", labels=f"app={app}"))


def uids(pods: list[Json]) -> set[str]:
    return {pod["metadata"]["uid"] for pod in pods}


def refusal(tenant: Tenant, name: str = "app") -> str:
    """Wait until the controller of the workload has been refused a pod, and return why."""
    __tracebackhide__ = True

    def messages() -> list[str]:
        events = tenant.kube.list("Event", fields="reason=FailedCreate")
        return [e["message"] for e in events if e["involvedObject"]["name"].startswith(name)]

    return eventually(messages, f"a pod of {name} is refused")[-1]


def identity_exists(tenant: Tenant, identity_id: str) -> bool:
    identities = tenant.azure.state()["identities"]
    return any(identity["id"].lower() == identity_id.lower() for identity in identities)


def roles_of(tenant: Tenant, principal_id: str) -> list[Json]:
    assignments = tenant.azure.state()["assignments"]
    return [one for one in assignments if one["properties"]["principalId"] == principal_id]
