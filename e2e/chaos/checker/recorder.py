"""Collects the evidence from the simulator and the API server."""

import json
import re
from datetime import datetime

from bed.config import OPERATOR_USER
from chaos.checker.evidence import (
    BINDINGS,
    POLICIES,
    QUARANTINES,
    Evidence,
    Names,
    Request,
    kind_of,
)
from chaos.checker.kinds import KINDS
from harness import Bed, Json
from harness.manifests import BINDING

_GUID = re.compile(r"[0-9a-f-]{36}")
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
                {"group": "azbind.dev", "resources": [BINDINGS, POLICIES, QUARANTINES]},
                {"group": "azbind.dev", "resources": [f"{QUARANTINES}/status"]},
            ],
        },
        {"level": "Metadata", "verbs": _WRITES, "users": [OPERATOR_USER]},
    ],
}


class Recorder:
    """Collects the evidence of every namespace that it tracks."""

    def __init__(
        self, bed: Bed, roles: dict[str, str], policy_deliveries: dict[str, dict[int, float]]
    ) -> None:
        self._policy_deliveries = policy_deliveries
        self._bed = bed
        self._roles = roles
        self._by_namespace: dict[str, Evidence] = {}
        #: By its subscription, its objects in the directory, and its principals.
        self._by_id: dict[str, Evidence] = {}
        self._call_offset = 0
        self._audit_offset = 0

    def track(self, namespace: str, subscription: str) -> Evidence:
        evidence = Evidence(namespace, Names(subscription, dict(self._roles)), self._bed.issuer)
        self._by_namespace[namespace] = self._by_id[subscription] = evidence
        return evidence

    def refresh(self) -> None:
        """Reads the state before the logs, so that the logs account for all of it."""
        for evidence in self._by_namespace.values():
            self._by_id |= dict.fromkeys(evidence.names.directory.values(), evidence)
        self._read_cluster()
        self._read_azure()
        self._read_request_log()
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
            evidence.grants.clear()
        for found in (*state["identities"], *credentials):
            if owner := self._owner_of(found["id"]):
                owner.azure[found["id"].lower()] = found
        for kind in KINDS.values():
            for place, found in kind.in_state(state):
                if owner := self._owner_of(place):
                    owner.grants.update(kind.holdings(owner.names, found))

    def _read_request_log(self) -> None:
        operator, settings = self._bed.operator.client_id, self._bed.azure.settings()
        operation = settings["operationSeconds"] / settings["clockSpeed"]
        for call in self._bed.azure.requests(self._call_offset):
            self._call_offset = call["seq"]
            if owner := self._owner_of(call["path"]):
                request = Request(
                    by_operator=call["clientId"] == operator,
                    verb=call["method"],
                    target=call["path"].lower(),
                    status=call["realStatus"] or 0,
                    began=call["startedAt"],
                    ended=call["endedAt"],
                    result=call.get("stored", {}),
                    sent=call.get("sent", {}),
                    operation=operation if call["realStatus"] == 202 else 0,
                )
                owner.calls.append(request)
                if request.result and kind_of(request.target) == "identity":
                    self._by_id[request.result["properties"]["principalId"]] = owner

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

    def _owner_of(self, path: str) -> Evidence | None:
        ids = _GUID.findall(path.lower())
        return next((self._by_id[one] for one in ids if one in self._by_id), None)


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
