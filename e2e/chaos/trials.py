"""The ways of disturbing the operator. Each runs its cases side by side on one bed."""

import signal
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from bed.config import OPERATOR_NAMESPACE
from chaos.cases import FOREIGN_LINK, KEPT, AzureCall, Case, Edit, KubeWrite, Point, Scenario
from chaos.cell import ALLOWED, APP, Cell
from chaos.checker import Violation, broken_invariants
from chaos.checker.evidence import POLICIES
from chaos.checker.outcome import idle_entries
from chaos.checker.policy import IN_FLIGHT, delivered_at, still_forbidden
from chaos.checker.quarantine import is_cut_off
from chaos.experiment import Experiment, RunOptions, each, new_experiment, unfinished
from harness import Json, eventually
from harness.binding import condition

CaseByCell = dict[Cell, Case]
#: A cell for each point that was reached.
Reached = Iterable[Cell]
Check = Callable[[Cell], list[Violation]]
_HOLD_REPLY = {"fault": "hold", "when": "after"}
#: In simulated seconds. It outlasts the operator's restart.
_LONG_OPERATION = 300


@dataclass(frozen=True)
class Trial:
    name: str
    #: Starts the scenarios, injects its fault, and removes the fault again.
    disturb: Callable[[Experiment, CaseByCell], Reached]
    simulator: Json = field(default_factory=dict, compare=False)
    operator_env: dict[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Result:
    what: str
    violations: list[Violation]
    #: For a violation: its cell, and the folder of the logs.
    where: str = ""
    points: int = 0
    #: How many of the points were reached. Timing and caches can make a call unnecessary.
    reached: int = 0

    def __str__(self) -> str:
        return "\n    ".join([f"{self.what} ({self.where})", *map(str, self.violations)])


def run(options: RunOptions, trial: Trial, cases: Sequence[Case]) -> list[Result]:
    with new_experiment(options) as experiment:
        cells = _new_cells(experiment, cases)
        first_specs = {
            cell: (case.scenario.before, case.scenario.peer_before) for cell, case in cells.items()
        }
        if failed := experiment.set_up(first_specs, trial.simulator, **trial.operator_env):
            return [result(experiment, cell, "before any fault", failed[cell]) for cell in failed]
        reached = Counter(trial.disturb(experiment, cells))
        verdicts = experiment.violations(list(cells))
        misdirected = experiment.calls_to_other_origin()
        results = []
        for cell, case in cells.items():
            found = verdicts[cell] + (misdirected if case.fault == FOREIGN_LINK else [])
            verdict = result(experiment, cell, f"{trial.name}: {case}", found)
            results.append(replace(verdict, points=len(case.points), reached=reached[cell]))
        return results


def result(experiment: Experiment, cell: Cell, what: str, violations: list[Violation]) -> Result:
    experiment.keep_logs |= bool(violations)
    return Result(what, violations, f"{cell.name} in {experiment.bed.state / 'logs'}")


def find_points(options: RunOptions, scenarios: Sequence[Scenario]) -> dict[Scenario, list[Point]]:
    """Every call to Azure and write to Kubernetes that each scenario makes in a clean run."""
    points: dict[Scenario, list[Point]] = {}

    def record(experiment: Experiment, cells: CaseByCell) -> Reached:
        began, ids = time.time(), {cell: cell.graph_ids() for cell in cells}
        _begin(cells)
        experiment.await_fault_free_end(cells)
        for cell, case in cells.items():
            # What comes after the last write is a periodic check, and no part of the scenario.
            ended = max(write.began for write in cell.evidence.kube if write.by_operator)
            made = [c for c in cell.evidence.calls if c.by_operator and began < c.began < ended]
            patterns = ((call.verb, AzureCall.pattern_of(call.target, ids[cell])) for call in made)
            calls = Counter((method, pattern) for method, pattern in patterns if pattern)
            writes = {
                k: n for (name, k), n in experiment.proxy.writes.copy().items() if name == cell.name
            }
            points[case.scenario] = [
                *(AzureCall(*call, n + 1) for call in sorted(calls) for n in range(calls[call])),
                *(KubeWrite(kind, n + 1) for kind in sorted(writes) for n in range(writes[kind])),
            ]
        return ()

    results = run(options, Trial("clean run", record), [Case(scenario) for scenario in scenarios])
    if failed := [str(one) for one in results if one.violations]:
        raise AssertionError("\n".join(["the clean run is at fault:", *failed]))
    return points


def undisturbed(_experiment: Experiment, cells: CaseByCell) -> Reached:
    _begin(cells)
    return ()


def crash(experiment: Experiment, cells: CaseByCell) -> Reached:
    frozen = _kill_at_points(experiment, cells, _begin, unfinished)
    _edit(cells)
    experiment.start(experiment.bed.operator)
    return frozen


def crash_in_operation(experiment: Experiment, cells: CaseByCell) -> Reached:
    """The next operator starts while Cosmos DB is still at work on a write of the last one's."""
    experiment.set_operation_seconds(_LONG_OPERATION)
    frozen = _kill_at_points(experiment, cells, _begin, unfinished)
    experiment.set_operation_seconds(None)
    _edit(cells)
    experiment.start(experiment.bed.operator)
    now = time.time()
    return [cell for cell in frozen if any(call.earliest_end > now for call in cell.evidence.calls)]


def crash_in_revocation(experiment: Experiment, cells: CaseByCell) -> Reached:
    """`Revoke` must finish after the crash. The policy then allows everything again."""

    def narrow(cells: CaseByCell) -> None:
        each(cells, lambda cell: cell.revoke_all_but(KEPT))

    def unrevoked(cell: Cell) -> list[Violation]:
        return still_forbidden(cell.evidence) + idle_entries(cell.evidence)

    frozen = _kill_at_points(experiment, cells, narrow, unrevoked)
    _edit(cells)
    experiment.start(experiment.bed.operator, **_PROMPT_REVOKE)
    experiment.found_earlier |= experiment.wait(cells, unrevoked)
    each(cells, lambda cell: cell.allow(cell.allowed))
    return frozen


def crash_in_quarantine(experiment: Experiment, cells: CaseByCell) -> Reached:
    """The cut must finish after the crash, whatever the tenant has done. It is then lifted."""
    frozen = _kill_at_points(experiment, cells, _quarantine, _not_cut_off)
    _edit(cells)
    experiment.start(experiment.bed.operator)
    experiment.found_earlier |= experiment.wait(cells, _not_cut_off)
    each(cells, Cell.lift_quarantine)
    return frozen


def depose_leader_in_quarantine(experiment: Experiment, cells: CaseByCell) -> Reached:
    """A standby finishes the cut, and the leader wakes only once that has been lifted."""
    reached = _run_to_points(experiment, cells, begin=_quarantine, is_left=_not_cut_off)
    with _deposed(experiment, cells):
        experiment.found_earlier |= experiment.wait(cells, _not_cut_off)
        each(cells, Cell.lift_quarantine)
        experiment.await_fault_free_end(cells)
    return reached


def _quarantine(cells: CaseByCell) -> None:
    each(cells, Cell.quarantine)


def _not_cut_off(cell: Cell) -> list[Violation]:
    return [] if is_cut_off(cell.evidence) else [Violation("quarantine", "it is not ready")]


def fail_calls(experiment: Experiment, cells: CaseByCell) -> Reached:
    azure, rules = experiment.bed.azure, {}
    for cell, case in cells.items():
        for point in case.points:
            assert isinstance(point, AzureCall) and case.fault
            origin = {"origin": experiment.other_origin_url} if case.fault == FOREIGN_LINK else {}
            rule = point.selector(cell) | case.fault.rule | origin
            rules[azure.control("POST", "faults", rule)["id"]] = cell
    _begin(cells)
    experiment.await_fault_free_end(cells)
    fired = [rules[rule["id"]] for rule in azure.control("GET", "faults") if rule["fired"]]
    azure.clear_faults()
    return fired


def edit_mid_pass(experiment: Experiment, cells: CaseByCell) -> Reached:
    """Each binding changes while the operator waits for a reply, which then arrives."""

    def edit_and_release(cell: Cell) -> None:
        _edit({cell: cells[cell]})
        for held in experiment.bed.azure.control("GET", "holds"):
            if cell.is_named_in(held["path"]):
                experiment.bed.azure.control("DELETE", f"holds/{held['id']}")

    return _run_to_points(experiment, cells, edit_and_release)


def narrow_policy(experiment: Experiment, cells: CaseByCell) -> Reached:
    """The policy stops allowing the roles while the operator waits for a reply from Azure.

    The reply is released once the operator has had the new policy for longer than a write can be
    in flight. So every grant that follows was started against a policy that the operator knew.
    """

    def too_recent(cell: Cell) -> list[Violation]:
        _, *edits = cell.evidence.edits(POLICIES, cell.name)
        delivered = delivered_at(cell.evidence, edits[-1]) if edits else None
        if delivered and time.time() > delivered + IN_FLIGHT:
            return []
        return [Violation("policy", "the narrowed policy did not reach the operator")]

    def not_denied(cell: Cell) -> list[Violation]:
        authorized = condition(cell.evidence.bindings[APP], "Authorized") or {}
        if authorized.get("reason") == "PolicyDenied":
            return []
        return [Violation("policy", f"the denial is not reported: {authorized}")]

    def wait_out(check: Check) -> None:
        # A wait ends early for cells that have broken a rule, and their verdict says which.
        left = experiment.wait(reached, check)
        assert all(broken_invariants(cell.evidence) for cell in left), list(left.values())

    reached = list(_run_to_points(experiment, cells, lambda cell: cell.allow(ALLOWED[3:])))
    wait_out(too_recent)
    experiment.bed.azure.clear_faults()
    wait_out(not_denied)
    each(reached, lambda cell: cell.allow(cell.allowed))
    return reached


def share_under_lag(experiment: Experiment, cells: CaseByCell) -> Reached:
    """Each binding reads an Azure that does not show the other's write yet.

    A case with a point has a crash there. One without runs to its end, and is then edited.
    """
    experiment.bed.azure.configure(**_LAGGING)
    crashing = {cell: case for cell, case in cells.items() if case.points}
    others = {cell: case for cell, case in cells.items() if not case.points}
    edited = {cell: case for cell, case in others.items() if case.edit is not Edit.NONE}
    _begin(others)
    # Waiting for more cells would give a drift check the time to repair a lost claim.
    experiment.wait(edited, unfinished)
    _edit(edited)
    experiment.wait(others, _unsettled_bindings)
    return crash(experiment, crashing) if crashing else ()


def restart_api_server(experiment: Experiment, cells: CaseByCell) -> Reached:
    """Azure's replies arrive while the API server is down."""
    reached = _run_to_points(experiment, cells)
    experiment.bed.supervisor.stop("kube-apiserver")
    experiment.bed.azure.clear_faults()
    experiment.bed.restart_api_server()
    _edit(cells)
    return reached


def expire_watches(experiment: Experiment, cells: CaseByCell) -> Reached:
    """The operator sees no event of the edits, and then has to list everything again."""
    reached = _run_to_points(experiment, cells)
    experiment.proxy.drops_watch_events = True
    _edit(cells)
    experiment.bed.azure.clear_faults()
    time.sleep(3)
    experiment.proxy.expire_watches()
    eventually(lambda: experiment.proxy.expiries, "the API server to call a watch expired")
    return reached


def depose_leader(experiment: Experiment, cells: CaseByCell) -> Reached:
    """The leader stops mid-pass, a standby does the work, and the leader wakes with old plans."""
    reached = _run_to_points(experiment, cells)
    with _deposed(experiment, cells):
        experiment.await_fault_free_end(cells)
    return reached


@contextmanager
def _deposed(experiment: Experiment, cells: CaseByCell) -> Iterator[None]:
    bed = experiment.bed

    def holder() -> str:
        return str(bed.kube.get("Lease", "azbind", OPERATOR_NAMESPACE)["spec"]["holderIdentity"])

    with bed.operator.paused():
        leader = holder()
        bed.azure.clear_faults()
        _edit(cells)
        experiment.start(bed.another_operator(), **ELECTED)
        eventually(lambda: holder() != leader, "the standby to take over")
        yield


def run_two_leaders(experiment: Experiment, cells: CaseByCell) -> Reached:
    """No election at all: two replicas work on every binding until it is done."""
    rival = experiment.bed.another_operator()
    experiment.start(rival)
    _begin(cells)
    experiment.await_fault_free_end(cells)
    rival.stop(signal.SIGKILL)
    return ()


def _unsettled_bindings(cell: Cell) -> list[Violation]:
    """Leaves out leaks, which the last check reports and no wait would cure."""
    return [violation for violation in unfinished(cell) if violation.rule != "leak"]


def _new_cells(experiment: Experiment, cases: Sequence[Case]) -> CaseByCell:
    return {
        experiment.cell(
            pods=case.scenario.pods,
            ends_as=(case.edit.end(case.scenario), case.scenario.peer_after),
            allowed=case.scenario.allowed,
        ): case
        for case in cases
    }


def _begin(cells: CaseByCell) -> None:
    def begin(cell: Cell) -> None:
        scenario = cells[cell].scenario
        if scenario.foreign_credential:
            cell.add_foreign_credential()
        # The later of two writes wins, so this order makes an edit hit the winner of a race.
        cell.apply_peer(scenario.peer_after)
        cell.apply(scenario.after)

    each(cells, begin)


def _edit(cells: CaseByCell) -> None:
    each(cells, lambda cell: cells[cell].edit.perform(cells[cell].scenario, cell))


def _kill_at_points(
    experiment: Experiment, cells: CaseByCell, begin: Callable[[CaseByCell], None], is_left: Check
) -> set[Cell]:
    """One kill serves all: from its point on, no write of a cell gets through to either side."""
    azure, frozen = experiment.bed.azure, set[Cell]()

    def freeze(cell: Cell) -> None:
        experiment.proxy.cut.add(cell.name)
        hang = {"fault": "hang", "clientId": experiment.bed.operator.client_id}
        azure.control("POST", "faults", hang | {"path": cell.subscription})
        for object_id in cell.names.directory.values():
            azure.control("POST", "faults", hang | {"service": "graph", "path": object_id})
        frozen.add(cell)

    _run_to_points(experiment, cells, freeze, begin, is_left)
    experiment.bed.operator.stop(signal.SIGKILL)
    azure.clear_faults()
    experiment.proxy.reconnect()
    return frozen


def _run_to_points(
    experiment: Experiment,
    cells: CaseByCell,
    on_arrival: Callable[[Cell], None] = lambda _: None,
    begin: Callable[[CaseByCell], None] = _begin,
    is_left: Check = unfinished,
) -> Reached:
    """Runs each scenario until the reply at its point is being kept back, or to its end."""
    azure, arrived = experiment.bed.azure, set[Cell]()
    for cell, case in cells.items():
        match case.points:
            case (AzureCall() as call,):
                azure.control("POST", "faults", call.selector(cell) | _HOLD_REPLY)
            case (KubeWrite(kind, nth),):
                experiment.proxy.cut_after[cell.name] = (kind, nth)
    waiting = set(cells)

    def still_running(cell: Cell) -> list[Violation]:
        # `wait` checks every cell in each round, and one look at the held calls is enough.
        if cell is next(iter(cells)):
            held = " ".join(call["path"] for call in azure.control("GET", "holds"))
            for one in list(waiting):
                if one.is_named_in(held) or one.name in experiment.proxy.cut:
                    waiting.remove(one)
                    arrived.add(one)
                    on_arrival(one)
        return is_left(cell) if cell in waiting else []

    begin(cells)
    experiment.wait(cells, still_running)
    return arrived


ELECTED = {"AZBIND_LEADER_ELECTION": "true"}
_PROMPT_REVOKE = {"AZBIND_REVOKE_GRACE": "1s"}
_FLIPPED = {"flipUnconfirmed": True}
# With these on, the rights that `azbind bootstrap` gives are too few, and nothing is granted.
_MORE_RIGHTS = ("ownerCannotReadGroup", "ownedByCannotAssign", "vaultPolicyNeedsVaultWrite")
_SAME_RIGHTS = {"unconfirmed": dict.fromkeys(_MORE_RIGHTS, False)}
# In simulated seconds. Reads catch up within the profile's propagation delay, and lists do not.
_LAGGING = {"lag": {"read": 15, "list": 200, "parent": 15, "principal": 15, "directory": 15}}

CLEAN = Trial("no fault", undisturbed)
CRASH = Trial("crash", crash)
CRASH_LAGGING = Trial("crash, Azure lagging", crash, _LAGGING)
CRASH_FLIPPED = Trial("crash, answers flipped", crash, _FLIPPED)
FAULT = Trial("failed call", fail_calls)
FAULT_FLIPPED = Trial("failed call, answers flipped", fail_calls, _FLIPPED)
MID_PASS = Trial("edit in mid-pass", edit_mid_pass)
NARROWED_POLICY = Trial("policy narrowed in mid-pass", narrow_policy)
SHARING_LAGGING = Trial("sharing, Azure lagging", share_under_lag)
API_RESTART = Trial("API server restart", restart_api_server)
EXPIRED_WATCHES = Trial("expired watches", expire_watches)
DEPOSED_LEADER = Trial("deposed leader", depose_leader, operator_env=ELECTED)
TWO_LEADERS = Trial("two leaders", run_two_leaders)
# These have beds of their own, so that their longer waits hold up no other case.
KINDS_CRASH = Trial("every kind, crash", crash)
KINDS_LAGGING = Trial("every kind, Azure lagging", crash, _LAGGING)
KINDS_FLIPPED = Trial("every kind, answers flipped", crash, _FLIPPED | _SAME_RIGHTS)
KINDS_FAULT = Trial("every kind, failed call", fail_calls)
KINDS_OPERATION = Trial("every kind, operation running", crash_in_operation)
ADOPTION_CRASH = Trial("adoption, crash", crash)
ADOPTION_LAGGING = Trial("adoption, Azure lagging", crash, _LAGGING)
KINDS_REVOKE = Trial("every kind, Revoke", crash_in_revocation, operator_env=_PROMPT_REVOKE)
QUARANTINE_CRASH = Trial("quarantine, crash", crash_in_quarantine)
QUARANTINE_DEPOSED = Trial(
    "quarantine, deposed leader", depose_leader_in_quarantine, operator_env=ELECTED
)
