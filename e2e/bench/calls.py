"""Figures from the simulator's log of ARM calls."""

import time
from collections import Counter
from collections.abc import Sequence

from bed.handle import Bed
from bed.util import BedError, Json
from bench.rig import PATIENCE


def tally(calls: Sequence[Json]) -> Json:
    reads = sum(call["method"] == "GET" for call in calls)
    throttled = sum(call["status"] == 429 for call in calls)
    return {"reads": reads, "writes": len(calls) - reads, "throttled": throttled}


def critical_path(calls: Sequence[Json]) -> float:
    """Seconds that Azure took for the ownership read, the identity, and the slowest other write."""

    def seconds(method: str, *kinds: str) -> float:
        chosen = [c for c in calls if c["method"] == method and c["path"].split("/")[-2] in kinds]
        return max(float(call["endedAt"] - call["startedAt"]) for call in chosen)

    return (
        seconds("GET", "userAssignedIdentities")
        + seconds("PUT", "userAssignedIdentities")
        + seconds("PUT", "federatedIdentityCredentials", "roleAssignments")
    )


class Checks:
    """Follows drift checks from now on. Each lists the credentials of one binding's identity."""

    def __init__(self, bed: Bed, bindings: int) -> None:
        self._azure, self._bindings = bed.azure, bindings
        self._read = len(bed.azure.requests())
        self._listed: Counter[str] = Counter()

    def rounds(self) -> int:
        """How often every binding has been checked."""
        for call in self._azure.requests(self._read):
            self._read += 1
            if call["path"].endswith("/federatedIdentityCredentials") and call["status"] == 200:
                self._listed[call["path"].lower()] += 1
        counts = sorted(self._listed.values(), reverse=True)
        return counts[self._bindings - 1] if len(counts) >= self._bindings else 0

    def await_round(self, number: int) -> None:
        deadline = time.monotonic() + PATIENCE
        while self.rounds() < number:
            if time.monotonic() > deadline:
                raise BedError(f"drift check {number} did not end within {PATIENCE} s")
            time.sleep(0.5)
