"""A private bed with cells on it, and the judging of those."""

import json
import secrets
import shutil
import socket
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from bed.azure import ASSIGNMENTS
from bed.config import OPERATOR_ACCOUNT, OPERATOR_NAMESPACE
from bed.control_plane import write_kubeconfig
from bed.operator_process import Operator
from chaos import checker
from chaos.cell import DNS, READER, Cell, Spec
from chaos.checker import Violation
from chaos.proxy import Proxy
from harness import Bed, Json, beds, eventually, manifests, refused
from harness.binding import condition
from harness.manifests import PROFILE

T = TypeVar("T")

#: A write that was on its way when the state came right may fall into one round, but not all.
QUIET_ROUNDS = 3


@dataclass(frozen=True)
class Rig:
    """What a run is made with."""

    #: Where beds live. The folder of one with a violation stays, for its logs.
    folder: Path
    build_dir: str | None = None
    operator_env: dict[str, str] = field(default_factory=dict)
    #: Seconds that a wait goes on after the last cell that it saw arrive.
    patience: float = 150


class Stage:
    def __init__(self, bed: Bed, rig: Rig, proxy: Proxy, decoy: socket.socket) -> None:
        self.bed = bed
        self.proxy = proxy
        #: Whether the bed's folder outlives it.
        self.keep = False
        self._rig = rig
        self._decoy = decoy
        #: Another origin, at which the operator must never call.
        self.decoy_url = f"https://127.0.0.1:{decoy.getsockname()[1]}"
        arm = bed.azure.owner
        roles = {name: arm.role_id(name).rpartition("/")[2] for name in (READER, DNS)}
        self.witness = checker.Witness(bed, roles)
        self._cells: list[Cell] = []
        self._twins: dict[tuple[Spec | None, int], Cell] = {}
        self._fault_free: dict[tuple[Spec | None, int], set[str]] = {}

    def cell(self, *, pods: int, ends_as: Iterable[Spec | None]) -> Cell:
        """A new cell. Each way that it may end gets a twin, which goes straight there."""
        for spec in ends_as:
            if (spec, pods) not in self._twins:
                self._twins[spec, pods] = self._new_cell(pods)
        return self._new_cell(pods)

    def _new_cell(self, pods: int) -> Cell:
        self._cells.append(Cell(self.bed, self.witness, f"cell-{len(self._cells):03}", pods=pods))
        return self._cells[-1]

    def open(
        self, beginnings: dict[Cell, Spec | None], simulator: Json, **env: str
    ) -> dict[Cell, list[Violation]]:
        """Starts the operator, and brings cells and twins to rest. Returns those that failed."""
        self._admit_operator_everywhere()
        each(self._cells, Cell.furnish)
        self.bed.azure.configure(**simulator)
        self._await_guard()
        self.start(self.bed.operator, **env)
        eventually(self._profiles_are_ready, timeout=self._rig.patience)

        asked = beginnings | {twin: spec for (spec, _), twin in self._twins.items()}
        each([cell for cell in asked if asked[cell]], lambda cell: cell.ask_for(asked[cell]))
        astray = self.wait(asked, unfinished)
        astray |= self._writes_at_rest([t for t in self._twins.values() if t not in astray])
        self._fault_free = {key: checker.facts(twin.evidence) for key, twin in self._twins.items()}
        for cell in asked:
            if broken := checker.broken_invariants(cell.evidence):
                astray[cell] = broken + astray.get(cell, [])
        self.proxy.count_afresh()
        return astray

    def start(self, operator: Operator, **env: str) -> None:
        """Starts a replica behind the proxy."""
        kube = self.bed.kube.within(OPERATOR_NAMESPACE)
        token = kube.token(OPERATOR_ACCOUNT, audience=None, seconds=24 * 3600)
        path = self.bed.state / f"{operator.name}-proxied.kubeconfig"
        config = json.loads(write_kubeconfig(self.bed, path, token, OPERATOR_NAMESPACE).read_text())
        config["clusters"][0]["cluster"] = {"server": self.proxy.url}
        path.write_text(json.dumps(config))
        # A rollout that is parked for a crash must not hold up those of other cells.
        tuning = {"AZBIND_MAX_ROLLOUTS": "1000", "AZBIND_STALL_GRACE": "1s"}
        operator.start(wait=True, KUBECONFIG=str(path), **tuning, **self._rig.operator_env, **env)

    def wait(
        self, cells: Iterable[Cell], amiss: Callable[[Cell], list[Violation]]
    ) -> dict[Cell, list[Violation]]:
        """Waits until nothing is amiss with any cell. Returns what still is when patience ends."""
        cells = list(cells)
        fewest, progressed = len(cells) + 1, time.monotonic()
        while True:
            began = time.monotonic()
            self.witness.look()
            left = {cell: found for cell in cells if (found := amiss(cell))}
            if len(left) < fewest:
                fewest, progressed = len(left), time.monotonic()
            none_can_pass = all(checker.broken_invariants(cell.evidence) for cell in left)
            if none_can_pass or time.monotonic() - progressed > self._rig.patience:
                return left
            time.sleep(min(0.4 + 2 * (time.monotonic() - began), 2))

    def await_fault_free_end(self, cells: Iterable[Cell]) -> dict[Cell, list[Violation]]:
        return self.wait(cells, lambda cell: unfinished(cell) or self._differences(cell))

    def judge(self, cells: list[Cell]) -> dict[Cell, list[Violation]]:
        """Call it once the faults have stopped."""
        astray = self.await_fault_free_end(cells)
        settled = [cell for cell in cells if cell not in astray]
        astray |= self._writes_at_rest(settled)
        astray |= self.await_fault_free_end(cell for cell in settled if cell not in astray)
        return {
            cell: checker.broken_invariants(cell.evidence) + astray.get(cell, []) for cell in cells
        }

    def calls_at_decoy(self) -> list[Violation]:
        try:
            self._decoy.accept()[0].close()
        except BlockingIOError:
            return []
        return [Violation("origin", "the operator followed a next link to another origin")]

    def _differences(self, cell: Cell) -> list[Violation]:
        return checker.differences(cell.evidence, self._fault_free[cell.spec, cell.pods])

    def _writes_at_rest(self, cells: list[Cell]) -> dict[Cell, list[Violation]]:
        """Forces a full check of each cell, which must write nothing."""
        noisy: dict[Cell, list[Violation]] = {}
        self.proxy.drops_events = False
        for _ in range(QUIET_ROUNDS):
            noisy = self._check_once(cells) if cells else {}
            cells = list(noisy)
        self.proxy.drops_events = True
        return noisy

    def _check_once(self, cells: list[Cell]) -> dict[Cell, list[Violation]]:
        began, request = time.time(), secrets.token_hex(4)

        def unanswered(cell: Cell) -> list[Violation]:
            binding = cell.evidence.binding
            if binding and binding.get("status", {}).get("lastHandledReconcile") != request:
                return [Violation("convergence", "a forced check was not carried out")]
            return []

        each(cells, lambda cell: cell.force_check(request))
        ignored = self.wait(cells, unanswered)
        time.sleep(1.5)
        self.witness.look()
        writes = {cell: checker.writes_since(cell.evidence, began) for cell in cells}
        return {cell: found for cell, found in writes.items() if found} | ignored

    def _admit_operator_everywhere(self) -> None:
        azure = self.bed.azure
        root = f"/providers/Microsoft.Management/managementGroups/{azure.tenant_id}"
        for name in ("Managed Identity Contributor", "Role Based Access Control Administrator"):
            properties = {
                "roleDefinitionId": azure.owner.role_id(name).removeprefix(
                    azure.owner.subscription
                ),
                "principalId": self.bed.operator.identity["properties"]["principalId"],
            }
            azure.owner.put(f"{root}/{ASSIGNMENTS}/{uuid.uuid4()}", {"properties": properties})

    def _await_guard(self) -> None:
        """An admission policy takes a moment to come into force."""
        pod = manifests.pod(account="default", guard=True)
        eventually(lambda: refused(lambda: self.bed.kube.create(pod, dry_run=True), "azbind"))

    def _profiles_are_ready(self) -> bool:
        time.sleep(0.5)
        profiles = self.bed.kube.list(PROFILE)
        return all((condition(one, "Ready") or {}).get("status") == "True" for one in profiles)


def unfinished(cell: Cell) -> list[Violation]:
    if (cell.spec is None) != (cell.evidence.binding is None):
        status = (cell.evidence.binding or {}).get("status", {})
        ready = condition({"status": status}, "Ready") or {}
        return [Violation("convergence", f"the binding is not as asked for: {ready}")]
    refusal = cell.spec.refusal if cell.spec else None
    return checker.unfinished(cell.evidence, refusal=refusal, pods=cell.pods)


def each(items: Iterable[T], act: Callable[[T], object]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(act, items))


@contextmanager
def staged(rig: Rig) -> Iterator[Stage]:
    folder = Path(tempfile.mkdtemp(prefix="stage-", dir=rig.folder))
    policy = folder / "audit-policy.json"
    policy.write_text(json.dumps(checker.AUDIT_POLICY))
    with ExitStack() as stack:
        for bulky in ("bin", "etcd"):
            stack.callback(shutil.rmtree, folder / "bed" / bulky, ignore_errors=True)
        running = beds.private(
            folder / "bed",
            operator=False,
            build_dir=rig.build_dir,
            api_server_flags=[f"--audit-policy-file={policy}"],
        )
        bed = stack.enter_context(running)
        decoy = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        decoy.setblocking(False)
        stage = Stage(bed, rig, stack.enter_context(closing(Proxy(bed))), decoy)
        yield stage
    if not stage.keep:
        shutil.rmtree(folder)
