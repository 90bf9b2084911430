"""What every scenario starts from: the programs, the sizes, and a bed with bindings to time."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bed import install, launch
from bed.handle import Bed
from bed.util import BedError, Json, wait_for
from harness import beds, manifests
from harness.manifests import BINDING, PROFILE, grant, role
from harness.tenant import DNS_ROLE

DNS_GROUP = "resourceGroups/dns"
#: Simulator settings: documented limits and recorded latencies, in real time.
LIKE_AZURE = {"clockSpeed": 1, "latency": "recorded", "throttling": True}
UNLIMITED = {
    "clockSpeed": 1,
    "latency": "none",
    "throttling": False,
    "quotas": {"assignmentsPerSubscription": 1_000_000},
}
#: Lifts the operator's own pacing, to go with `UNLIMITED`.
UNPACED = {"AZBIND_PACE": "1000", "AZBIND_CLOCK_SPEED": "1000"}
PATIENCE = 1800


@dataclass(frozen=True)
class Sizes:
    #: How often a single binding is timed.
    samples: int
    fleet: int
    #: Seconds between drift checks. It must outlast a check of the fleet.
    resync: int
    growth: tuple[int, ...]
    per_namespace: int = 20
    pods_per_binding: int = 5
    #: The bindings of `large`, which have two pods each.
    large: int = 10_000
    #: The sizes of the namespaces in which pods are admitted.
    neighbours: tuple[int, ...] = (1, 5, 100, 500)
    #: Seconds for which Azure is down, once every binding has noticed.
    outage: int = 30


FULL = Sizes(samples=7, fleet=200, resync=120, growth=(200, 500, 1000, 2000))
QUICK = Sizes(
    samples=2, fleet=10, resync=20, growth=(20, 40), large=60, neighbours=(1, 10), outage=2
)


class Key(NamedTuple):
    namespace: str
    name: str

    @property
    def zone(self) -> str:
        return f"{self.name}.{self.namespace}.example.com"

    @property
    def zone_scope(self) -> str:
        return f"{DNS_GROUP}/providers/Microsoft.Network/dnszones/{self.zone}"


def keys_in(namespace: str, count: int) -> list[Key]:
    return [Key(namespace, f"external-dns-{number}") for number in range(count)]


class Fleet:
    """Bindings of the external-dns case, each with a zone of its own, on one bed."""

    def __init__(self, bed: Bed) -> None:
        self.bed = bed
        #: When a watch first showed each binding as ready, in Unix seconds.
        self.ready_at: dict[Key, float] = {}

    def prepare(self, keys: Sequence[Key], settings: Json) -> None:
        """Make the namespaces and zones, and leave the simulator with these settings."""
        self.bed.azure.configure(**UNLIMITED)
        for namespace in {key.namespace for key in keys}:
            self.bed.kube.apply(manifests.manifest("v1", "Namespace", namespace))
        for key in keys:
            self.bed.azure.owner.create_zone("dns", key.zone)
        self.bed.azure.configure(**settings)

    def set_profile(self, **spec: Any) -> None:
        usual = {"propagationDelay": "0s", "resyncInterval": "10m"}
        profile = install.profile(self.bed, "default", **usual | spec)
        self.bed.kube.apply(profile, manager="bed", force=True)

    def start_operator(self, **env: str) -> None:
        self.bed.operator.start(wait=True, **env)
        wait_for("the profile", lambda: _is_ready(self.bed.kube.get(PROFILE, "default")))

    def apply(self, keys: Sequence[Key]) -> None:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self._apply, keys))

    def await_ready(self, keys: Sequence[Key]) -> float:
        """Returns when the last of them became ready."""
        wait_for(f"{len(keys)} bindings", lambda: self.ready_at.keys() >= {*keys}, PATIENCE)
        return max(self.ready_at[key] for key in keys)

    def time_one(self, key: Key) -> float:
        """Seconds from apply to Ready."""
        began = time.time()
        self._apply(key)
        return self.await_ready([key]) - began

    def note(self, _event: str, binding: Json) -> None:
        if _is_ready(binding):
            key = Key(binding["metadata"]["namespace"], binding["metadata"]["name"])
            self.ready_at.setdefault(key, time.time())

    def _apply(self, key: Key) -> None:
        roles = role(DNS_ROLE, key.zone_scope), role("Reader", DNS_GROUP)
        binding = manifests.binding(key.name, *roles)
        binding["metadata"]["namespace"] = key.namespace
        self.bed.kube.apply(binding)


@dataclass(frozen=True)
class Rig:
    operator: Path
    sizes: Sizes

    @contextmanager
    def fleet(self) -> Iterator[Fleet]:
        """A bed of its own with the operator not yet started. A failure leaves its logs behind."""
        if not self.operator.is_file():
            raise BedError(f"{self.operator} does not exist: run `make release`")
        folder = Path(tempfile.mkdtemp(prefix="azbind-bench-"))
        for program in launch.PROGRAMS:
            built = launch.build_dir() / program
            (folder / program).symlink_to(self.operator if "operator" in program else built)
        options = {"operator": False, "simulator": UNLIMITED, "build_dir": str(folder)}
        with beds.private(folder / "bed", **options) as bed:
            # Nothing here needs them, and they would compete for the processor.
            for service in ("kube-scheduler", "kube-controller-manager"):
                bed.supervisor.stop(service)
            fleet = Fleet(bed)
            fleet.set_profile()
            allowed = grant([DNS_ROLE, "Reader"], DNS_GROUP)
            bed.kube.apply(manifests.policy("bench", allowed, namespaces={"selector": {}}))
            with bed.kube.watch(BINDING, fleet.note, "*"):
                yield fleet
        shutil.rmtree(folder)


class Process:
    """The kernel's account of the running operator. Asking fails once that process has ended."""

    def __init__(self, bed: Bed) -> None:
        self._proc = Path(f"/proc/{bed.operator.pid}")

    def peak_mib(self) -> float:
        status = dict(line.split(":", 1) for line in self._read("status").splitlines())
        return int(status["VmHWM"].split()[0]) / 1024

    def cpu_seconds(self) -> float:
        user, system = self._read("stat").rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def await_rest(self) -> None:
        def rests() -> bool:
            before = self.cpu_seconds()
            time.sleep(2)
            return self.cpu_seconds() - before < 0.015

        wait_for("the operator to rest", rests, PATIENCE)

    def _read(self, name: str) -> str:
        try:
            return (self._proc / name).read_text()
        except FileNotFoundError:
            raise BedError("the operator ended during the measurement") from None


def _is_ready(resource: Json) -> bool:
    conditions = resource.get("status", {}).get("conditions", [])
    return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)
