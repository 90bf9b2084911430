"""What the operator has done since a moment, to Azure and to Kubernetes."""

import json
import time
from dataclasses import dataclass, field
from datetime import datetime

from bed.handle import Bed
from bed.util import Json
from harness.waiting import consistently, eventually


@dataclass(frozen=True)
class KubeWrite:
    verb: str
    #: Such as `serviceaccounts` or `workloadidentitybindings/status`.
    resource: str
    namespace: str | None
    name: str | None
    status: int
    dry_run: bool
    #: When the API server received it, in Unix seconds.
    at: float
    body: object = field(repr=False)


class Activity:
    """Starts now. With `about`, it sees only calls whose path or object name has that text."""

    def __init__(self, bed: Bed, about: str = "") -> None:
        self._bed = bed
        self._about = about.lower()
        # A write is logged after it can be seen, so an earlier one may lie past the offset.
        self._since = time.time()
        self._audit_log = bed.state / "logs/audit.log"
        self._audit_offset = self._audit_log.stat().st_size
        self._arm_offset = len(bed.azure.requests())

    @classmethod
    def from_rest(cls, bed: Bed, about: str = "") -> "Activity":
        """Starts with a second without writes. A condition shows before its pass has ended."""

        def rests() -> Activity:
            activity = cls(bed, about)
            consistently(lambda: not (activity.arm_writes() or activity.kube_writes()), seconds=1)
            return activity

        return eventually(rests)

    def arm_calls(self, client_id: str | None = None) -> list[Json]:
        """Entries of the simulator's request log: the operator's, or those of `client_id`."""
        caller = client_id or self._bed.operator.client_id
        return [
            call
            for call in self._bed.azure.requests(self._arm_offset)
            if call.get("clientId") == caller and self._about in call["path"].lower()
        ]

    def arm_writes(self, client_id: str | None = None) -> list[Json]:
        """Attempts count, whether or not they succeeded."""
        return [call for call in self.arm_calls(client_id) if call["method"] not in ("GET", "HEAD")]

    def drift_checks(self) -> int:
        """Each one lists the credentials of a binding's identity."""
        return sum(call["path"].endswith("IdentityCredentials") for call in self.arm_calls())

    def kube_writes(self, *, dry_runs: bool = False) -> list[KubeWrite]:
        """From the API server's audit log, without the renewals of the leader's lease."""
        with self._audit_log.open("rb") as log:
            # From one byte back, the first piece is always the end of an earlier line.
            log.seek(max(self._audit_offset - 1, 0))
            lines = log.read().split(b"\n")[bool(self._audit_offset) : -1]
        writes = (_parse(json.loads(line)) for line in lines)
        return [
            write
            for write in writes
            if write.at >= self._since
            and self._about in f"{write.namespace}/{write.name}"
            and write.resource != "leases"
            and not write.resource.endswith("reviews")
            and (dry_runs or not write.dry_run)
        ]


def _parse(event: Json) -> KubeWrite:
    target = event.get("objectRef", {})
    return KubeWrite(
        verb=event["verb"],
        resource="/".join(filter(None, (target.get("resource"), target.get("subresource")))),
        namespace=target.get("namespace"),
        name=target.get("name"),
        status=event["responseStatus"]["code"],
        dry_run="dryRun=All" in event["requestURI"],
        at=datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp(),
        body=event.get("requestObject"),
    )
