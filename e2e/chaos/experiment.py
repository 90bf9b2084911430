"""A private bed that runs many cells at once, and checks each of them."""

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
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from bed.azure import ASSIGNMENTS, DEFINITIONS
from bed.config import OPERATOR_ACCOUNT, OPERATOR_NAMESPACE
from bed.control_plane import write_kubeconfig
from bed.install import CUSTOM_ROLES
from bed.operator_process import Operator
from chaos import checker
from chaos.cell import ALLOWED, DNS, READER, Cell, Grants, Spec
from chaos.checker import Violation
from chaos.proxy import Proxy
from harness import Bed, Json, beds, eventually, manifests, refused
from harness.binding import condition
from harness.manifests import PROFILE

T = TypeVar("T")
#: Of a cell's binding and its peer.
Specs = tuple[Spec | None, Spec | None]
#: Cells that agree in their last specs, their pods and their policy share a control cell.
Ending = tuple[Specs, int, Grants]

#: A write that was in flight when the state converged may fall into one round, but not all.
QUIET_ROUNDS = 3


@dataclass(frozen=True)
class RunOptions:
    """The settings of a run."""

    #: Where beds live. The folder of one with a violation stays, for its logs.
    folder: Path
    build_dir: str | None = None
    operator_env: dict[str, str] = field(default_factory=dict)
    #: Seconds after which a wait ends if no further cell has finished.
    timeout: float = 150


class Experiment:
    def __init__(
        self, bed: Bed, options: RunOptions, proxy: Proxy, other_origin: socket.socket
    ) -> None:
        self.bed = bed
        self.proxy = proxy
        #: Whether to keep the bed's folder, for its logs.
        self.keep_logs = False
        self._options = options
        self._other_origin = other_origin
        #: Another origin, at which the operator must never call.
        self.other_origin_url = f"https://127.0.0.1:{other_origin.getsockname()[1]}"
        arm = bed.azure.owner
        roles = {name: arm.role_id(name).rpartition("/")[2] for name in (READER, DNS)}
        self.recorder = checker.Recorder(bed, roles, proxy.policy_deliveries)
        self._cells: list[Cell] = []
        self._controls: dict[Ending, Cell] = {}
        self._fault_free: dict[Ending, set[str]] = {}
        #: What a trial has found on its way, and the last state would not show.
        self.found_earlier: dict[Cell, list[Violation]] = {}

    def cell(self, *, pods: int, ends_as: Specs, allowed: Grants = ALLOWED) -> Cell:
        """A new cell. Its control cell gets the last specs at once, and no fault."""
        if (ends_as, pods, allowed) not in self._controls:
            self._controls[ends_as, pods, allowed] = self._new_cell(pods, allowed)
        return self._new_cell(pods, allowed)

    def _new_cell(self, pods: int, allowed: Grants) -> Cell:
        name = f"cell-{len(self._cells):03}"
        self._cells.append(Cell(self.bed, self.recorder, name, pods=pods, allowed=allowed))
        return self._cells[-1]

    def set_up(
        self, first_specs: dict[Cell, Specs], simulator: Json, **env: str
    ) -> dict[Cell, list[Violation]]:
        """Starts the operator, and lets all cells converge. Returns those that failed."""
        self._grant_operator_tenant_wide_roles()
        each(self._cells, Cell.set_up)
        self.bed.azure.configure(**simulator)
        self._await_guard()
        self.start(self.bed.operator, **env)
        eventually(self._profiles_are_ready, timeout=self._options.timeout)

        specs = first_specs | {control: last for (last, *_), control in self._controls.items()}
        # Peers go first, so that no control cell has a race between two bindings.
        each(specs, lambda cell: cell.apply_peer(specs[cell][1]))
        self.wait([cell for cell in specs if cell.peer_spec], unfinished)
        self._add_foreign_grants(
            {c: spec for c, (spec, _) in specs.items() if spec and spec.theirs}
        )
        each([cell for cell in specs if specs[cell][0]], lambda cell: cell.apply(specs[cell][0]))
        failed = self.wait(specs, unfinished)
        failed |= self._writes_at_rest([t for t in self._controls.values() if t not in failed])
        self._fault_free = {
            key: checker.facts(control.evidence) for key, control in self._controls.items()
        }
        for cell in specs:
            if broken := checker.broken_invariants(cell.evidence):
                failed[cell] = broken + failed.get(cell, [])
        self.proxy.reset_write_counts()
        return failed

    def _add_foreign_grants(self, specs: dict[Cell, Spec]) -> None:
        """They need a principal, so each binding first asks for nothing."""
        each(specs, lambda cell: cell.apply(replace(specs[cell], grants=())))
        failed = self.wait(specs, unfinished)
        assert not failed, list(failed.values())
        each(specs, lambda cell: cell.add_foreign_grants(specs[cell].theirs))

    def set_operation_seconds(self, seconds: float | None) -> None:
        """In simulated seconds. The recorder dates each operation by the setting that it finds."""
        self.recorder.refresh()
        self.bed.azure.configure(operationSeconds=seconds)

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
        operator.start(
            wait=True, KUBECONFIG=str(path), **tuning, **self._options.operator_env, **env
        )

    def wait(
        self, cells: Iterable[Cell], check: Callable[[Cell], list[Violation]]
    ) -> dict[Cell, list[Violation]]:
        """Waits until `check` finds nothing in any cell. Returns what it finds at the timeout."""
        cells = list(cells)
        fewest, progressed = len(cells) + 1, time.monotonic()
        while True:
            began = time.monotonic()
            self.recorder.refresh()
            left = {cell: found for cell in cells if (found := check(cell))}
            if len(left) < fewest:
                fewest, progressed = len(left), time.monotonic()
            none_can_pass = all(checker.broken_invariants(cell.evidence) for cell in left)
            if none_can_pass or time.monotonic() - progressed > self._options.timeout:
                return left
            time.sleep(min(0.4 + 2 * (time.monotonic() - began), 2))

    def await_fault_free_end(self, cells: Iterable[Cell]) -> dict[Cell, list[Violation]]:
        return self.wait(cells, lambda cell: unfinished(cell) or self._differences(cell))

    def violations(self, cells: list[Cell]) -> dict[Cell, list[Violation]]:
        """Returns each cell's violations. Call it once the faults have stopped."""
        failed = self.await_fault_free_end(cells)
        settled = [cell for cell in cells if cell not in failed]
        failed |= self._writes_at_rest(settled)
        failed |= self.await_fault_free_end(cell for cell in settled if cell not in failed)
        return {
            cell: [
                *checker.broken_invariants(cell.evidence),
                *self.found_earlier.get(cell, []),
                *failed.get(cell, []),
            ]
            for cell in cells
        }

    def calls_to_other_origin(self) -> list[Violation]:
        try:
            self._other_origin.accept()[0].close()
        except BlockingIOError:
            return []
        return [Violation("origin", "the operator followed a next link to another origin")]

    def _differences(self, cell: Cell) -> list[Violation]:
        expected = self._fault_free[(cell.spec, cell.peer_spec), cell.pods, cell.allowed]
        return checker.differences(cell.evidence, expected)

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
            return [
                Violation("convergence", f"{name}: a forced check was not carried out")
                for name, binding in cell.evidence.bindings.items()
                if binding.get("status", {}).get("lastHandledReconcile") != request
            ]

        each(cells, lambda cell: cell.force_check(request))
        ignored = self.wait(cells, unanswered)
        time.sleep(1.5)
        self.recorder.refresh()
        writes = {cell: checker.writes_since(cell.evidence, began) for cell in cells}
        return {cell: found for cell, found in writes.items() if found} | ignored

    def _grant_operator_tenant_wide_roles(self) -> None:
        azure = self.bed.azure
        root = f"/providers/Microsoft.Management/managementGroups/{azure.tenant_id}"
        built_in = ("Managed Identity Contributor", "Role Based Access Control Administrator")
        roles = [azure.owner.role_id(name).rpartition("/")[2] for name in built_in]
        # The bed's own custom roles can be assigned only in its first subscription.
        custom = {
            "roleName": "Grants in every cell",
            "assignableScopes": [root],
            "permissions": [{"actions": actions} for actions in CUSTOM_ROLES.values()],
        }
        defined = azure.owner.put(f"{root}/{DEFINITIONS}/{uuid.uuid4()}", {"properties": custom})
        for role in (*roles, defined["name"]):
            properties = {
                "roleDefinitionId": f"/{DEFINITIONS}/{role}",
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
    bindings = cell.evidence.bindings
    if bindings.keys() != cell.specs.keys():
        found = {name: condition(binding, "Ready") for name, binding in bindings.items()}
        return [Violation("convergence", f"expected bindings {[*cell.specs]}, found {found}")]
    reasons = {name: spec.stall_reason for name, spec in cell.specs.items() if spec.stall_reason}
    return checker.unfinished(cell.evidence, stall_reasons=reasons, pods=cell.pods)


def each(items: Iterable[T], act: Callable[[T], object]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(act, items))


@contextmanager
def new_experiment(options: RunOptions) -> Iterator[Experiment]:
    folder = Path(tempfile.mkdtemp(prefix="experiment-", dir=options.folder))
    policy = folder / "audit-policy.json"
    policy.write_text(json.dumps(checker.AUDIT_POLICY))
    with ExitStack() as stack:
        for bulky in ("bin", "etcd"):
            stack.callback(shutil.rmtree, folder / "bed" / bulky, ignore_errors=True)
        running = beds.private(
            folder / "bed",
            operator=False,
            build_dir=options.build_dir,
            api_server_flags=[f"--audit-policy-file={policy}"],
        )
        bed = stack.enter_context(running)
        other_origin = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        other_origin.setblocking(False)
        experiment = Experiment(
            bed, options, stack.enter_context(closing(Proxy(bed))), other_origin
        )
        yield experiment
    if not experiment.keep_logs:
        shutil.rmtree(folder)
