"""What has happened, and what exists, in one namespace and the subscription that goes with it."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from bed.config import OPERATOR_USER
from harness import Bed, Json
from harness.manifests import BINDING

BINDINGS = "workloadidentitybindings"
POLICIES = "workloadidentitypolicies"

_WRITES = ["create", "update", "patch", "delete", "deletecollection"]
#: A watch reports late and can miss objects. The audit log has each, with the server's own times.
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "omitManagedFields": True,
    "rules": [
        {"level": "None", "resources": [{"group": "coordination.k8s.io"}]},
        {
            "level": "RequestResponse",
            "verbs": _WRITES,
            "resources": [
                {"group": "", "resources": ["pods", "serviceaccounts"]},
                {"group": "azbind.dev", "resources": [BINDINGS, POLICIES]},
            ],
        },
        {"level": "Metadata", "verbs": _WRITES, "users": [OPERATOR_USER]},
    ],
}


@dataclass(frozen=True)
class Violation:
    rule: str
    detail: str

    def __str__(self) -> str:
        return f"[{self.rule}] {self.detail}"


@dataclass(frozen=True)
class Request:
    """A call to ARM or a write to Kubernetes. It took effect between `began` and `ended`."""

    by_operator: bool
    #: An HTTP method for ARM, a verb for Kubernetes.
    verb: str
    #: An ARM id in lower case, or a resource such as `pods` or `workloadidentitybindings/status`.
    target: str
    #: What the server made of it, whatever the caller heard. 0 if it never arrived.
    status: int
    began: float
    ended: float
    name: str = ""
    #: The object as the request left it.
    result: Json = field(default_factory=dict, repr=False)

    @property
    def succeeded(self) -> bool:
        return 200 <= self.status < 300

    def __str__(self) -> str:
        return f"{self.verb} {self.target} {self.name}".rstrip()


@dataclass
class Evidence:
    namespace: str
    subscription: str
    issuer: str
    #: GUIDs by name.
    roles: dict[str, str]
    arm: list[Request] = field(default_factory=list)
    kube: list[Request] = field(default_factory=list)
    #: The identities, credentials and assignments that exist now, by id in lower case.
    azure: dict[str, Json] = field(default_factory=dict)
    #: The objects that exist now, by kind.
    cluster: dict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))
    #: When each resource version of the policy first reached the operator.
    policy_deliveries: dict[int, float] = field(default_factory=dict)

    @property
    def bindings(self) -> dict[str, Json]:
        return {binding["metadata"]["name"]: binding for binding in self.cluster[BINDING]}

    def edits(self, resource: str, name: str) -> list[Request]:
        """The writes to an object by anybody but the operator, which never changes a spec."""
        writes = (w for w in self.kube if (w.target, w.name) == (resource, name) and w.succeeded)
        return sorted((w for w in writes if not w.by_operator), key=lambda write: write.began)

    def wanted_grants(self, spec: Json) -> set[tuple[str, str]]:
        entries = spec.get("roleAssignments", [])
        return {(self.roles[entry["role"]], self.scope(entry["scope"])) for entry in entries}

    def scope(self, relative: str) -> str:
        return f"/subscriptions/{self.subscription}/{relative}".lower()


def kind_of(arm_id: str) -> str:
    kinds = {
        "userassignedidentities": "identity",
        "federatedidentitycredentials": "credential",
        "roleassignments": "assignment",
    }
    return kinds.get(arm_id.split("/")[-2], "other")


def grant_of(assignment: Json) -> tuple[str, str]:
    """Role GUID and scope."""
    properties = assignment["properties"]
    return properties["roleDefinitionId"].rpartition("/")[2], properties["scope"].lower()


class Recorder:
    """Collects the evidence of every namespace that it tracks."""

    def __init__(
        self, bed: Bed, roles: dict[str, str], policy_deliveries: dict[str, dict[int, float]]
    ) -> None:
        self._policy_deliveries = policy_deliveries
        self._bed = bed
        self._roles = roles
        self._by_namespace: dict[str, Evidence] = {}
        self._by_subscription: dict[str, Evidence] = {}
        self._arm_offset = 0
        self._audit_offset = 0

    def track(self, namespace: str, subscription: str) -> Evidence:
        evidence = Evidence(namespace, subscription, self._bed.issuer, self._roles)
        self._by_namespace[namespace] = self._by_subscription[subscription] = evidence
        return evidence

    def refresh(self) -> None:
        """Reads the state before the logs, so that the logs account for all of it."""
        self._read_cluster()
        self._read_azure()
        self._read_arm_log()
        self._read_audit_log()
        for namespace, evidence in self._by_namespace.items():
            evidence.policy_deliveries = self._policy_deliveries.get(namespace, {}).copy()

    def _read_cluster(self) -> None:
        # Kubernetes puts these two into every namespace.
        skipped = {"ServiceAccount": "default", "ConfigMap": "kube-root-ca.crt"}
        for kind in (BINDING, "Pod", *skipped):
            fields = f"metadata.name!={skipped[kind]}" if kind in skipped else None
            listed = self._bed.kube.list(kind, "*", fields=fields)
            for evidence in self._by_namespace.values():
                evidence.cluster[kind] = []
            for found in listed:
                if owner := self._by_namespace.get(found["metadata"]["namespace"]):
                    owner.cluster[kind].append(found)

    def _read_azure(self) -> None:
        state = self._bed.azure.state()
        credentials = [one for identity in state["identities"] for one in identity["credentials"]]
        for evidence in self._by_namespace.values():
            evidence.azure.clear()
        for found in (*state["identities"], *credentials, *state["assignments"]):
            if owner := self._owner_of(found["id"]):
                owner.azure[found["id"].lower()] = found

    def _read_arm_log(self) -> None:
        operator = self._bed.operator.client_id
        for call in self._bed.azure.requests(self._arm_offset):
            self._arm_offset = call["seq"]
            if owner := self._owner_of(call["path"]):
                request = Request(
                    by_operator=call["clientId"] == operator,
                    verb=call["method"],
                    target=call["path"].lower(),
                    status=call["realStatus"] or 0,
                    began=call["startedAt"],
                    ended=call["endedAt"],
                    result=call.get("stored", {}),
                )
                owner.arm.append(request)

    def _read_audit_log(self) -> None:
        with (self._bed.state / "logs/audit.log").open("rb") as log:
            log.seek(self._audit_offset)
            lines = log.read().split(b"\n")[:-1]
        for line in lines:
            self._audit_offset += len(line) + 1
            event = json.loads(line)
            about = event.get("objectRef", {})
            owner = self._by_namespace.get(about.get("namespace") or about.get("name"))
            if owner and "dryRun=All" not in event["requestURI"]:
                owner.kube.append(_audited(event))

    def _owner_of(self, arm_id: str) -> Evidence | None:
        segments = arm_id.lower().split("/")
        return self._by_subscription.get(segments[2]) if len(segments) > 2 else None


def _audited(event: Json) -> Request:
    about, result = event["objectRef"], event.get("responseObject", {})
    return Request(
        by_operator=event["user"]["username"] == OPERATOR_USER,
        verb=event["verb"],
        target="/".join(filter(None, (about["resource"], about.get("subresource")))),
        status=event["responseStatus"]["code"],
        began=datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp(),
        ended=datetime.fromisoformat(event["stageTimestamp"]).timestamp(),
        name=result.get("metadata", {}).get("name") or about.get("name", ""),
        result=result,
    )
