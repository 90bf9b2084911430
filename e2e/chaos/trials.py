"""The ways of disturbing the operator. Each runs its cases side by side on one bed."""

import signal
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from bed.config import OPERATOR_NAMESPACE
from chaos.cases import FOREIGN_LINK, AzureCall, Case, KubeWrite, Point, Scenario
from chaos.cell import Cell
from chaos.checker import Violation
from chaos.stage import Rig, Stage, each, staged, unfinished
from harness import Json, eventually

Cast = dict[Cell, Case]
#: A cell for each point that was reached.
Struck = Iterable[Cell]
_PARK = {"fault": "hold", "when": "after"}


@dataclass(frozen=True)
class Trial:
    name: str
    #: Sets the scenarios going, does its harm, and ends that.
    disturb: Callable[[Stage, Cast], Struck]
    simulator: Json = field(default_factory=dict, compare=False)
    operator_env: dict[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Result:
    what: str
    violations: list[Violation]
    #: For a violation: its cell, and the folder of the logs.
    where: str = ""
    points: int = 0
    #: Fewer where the run did without a call, as timing and caches allow.
    struck: int = 0

    def __str__(self) -> str:
        return "\n    ".join([f"{self.what} ({self.where})", *map(str, self.violations)])


def run(rig: Rig, trial: Trial, cases: Sequence[Case]) -> list[Result]:
    with staged(rig) as stage:
        cast = _cast(stage, cases)
        beginnings = {cell: case.scenario.before for cell, case in cast.items()}
        if astray := stage.open(beginnings, trial.simulator, **trial.operator_env):
            return [result(stage, cell, "before any fault", astray[cell]) for cell in astray]
        struck = Counter(trial.disturb(stage, cast))
        verdicts = stage.judge(list(cast))
        strayed = stage.calls_at_decoy()
        results = []
        for cell, case in cast.items():
            found = verdicts[cell] + (strayed if case.fault == FOREIGN_LINK else [])
            verdict = result(stage, cell, f"{trial.name}: {case}", found)
            results.append(replace(verdict, points=len(case.points), struck=struck[cell]))
        return results


def result(stage: Stage, cell: Cell, what: str, violations: list[Violation]) -> Result:
    stage.keep |= bool(violations)
    return Result(what, violations, f"{cell.name} in {stage.bed.state / 'logs'}")


def find_points(rig: Rig, scenarios: Sequence[Scenario]) -> dict[Scenario, list[Point]]:
    """Every call to Azure and write to Kubernetes that each scenario makes in a clean run."""
    points: dict[Scenario, list[Point]] = {}

    def record(stage: Stage, cast: Cast) -> Struck:
        began = time.time()
        _begin(cast)
        stage.await_fault_free_end(cast)
        for cell, case in cast.items():
            # What comes after the last write is a periodic check, and no part of the scenario.
            ended = max(write.began for write in cell.evidence.kube if write.by_operator)
            made = [c for c in cell.evidence.arm if c.by_operator and began < c.began < ended]
            calls = Counter((call.verb, AzureCall.pattern_of(call.target)) for call in made)
            writes = {
                k: n for (name, k), n in stage.proxy.writes.copy().items() if name == cell.name
            }
            points[case.scenario] = [
                *(AzureCall(*call, n + 1) for call in sorted(calls) for n in range(calls[call])),
                *(KubeWrite(kind, n + 1) for kind in sorted(writes) for n in range(writes[kind])),
            ]
        return ()

    results = run(rig, Trial("clean run", record), [Case(scenario) for scenario in scenarios])
    if failed := [str(one) for one in results if one.violations]:
        raise AssertionError("\n".join(["the clean run is at fault:", *failed]))
    return points


def undisturbed(_stage: Stage, cast: Cast) -> Struck:
    _begin(cast)
    return ()


def crash(stage: Stage, cast: Cast) -> Struck:
    """One kill serves all: from its point on, nothing of a cell gets through to either side."""
    azure, frozen = stage.bed.azure, set[Cell]()

    def freeze(cell: Cell) -> None:
        stage.proxy.cut.add(cell.name)
        mine = {"clientId": stage.bed.operator.client_id, "path": cell.subscription}
        azure.control("POST", "faults", {"fault": "hang", **mine})
        frozen.add(cell)

    _run_to_points(stage, cast, freeze)
    stage.bed.operator.stop(signal.SIGKILL)
    azure.clear_faults()
    stage.proxy.mend()
    _edit(cast)
    stage.start(stage.bed.operator)
    return frozen


def fail_calls(stage: Stage, cast: Cast) -> Struck:
    azure, rules = stage.bed.azure, {}
    for cell, case in cast.items():
        for point in case.points:
            assert isinstance(point, AzureCall) and case.fault
            origin = {"origin": stage.decoy_url} if case.fault == FOREIGN_LINK else {}
            rule = point.selector(cell) | case.fault.rule | origin
            rules[azure.control("POST", "faults", rule)["id"]] = cell
    _begin(cast)
    stage.await_fault_free_end(cast)
    fired = [rules[rule["id"]] for rule in azure.control("GET", "faults") if rule["fired"]]
    azure.clear_faults()
    return fired


def edit_mid_pass(stage: Stage, cast: Cast) -> Struck:
    """Each binding changes while the operator waits for a reply, which then arrives."""

    def edit_and_release(cell: Cell) -> None:
        _edit({cell: cast[cell]})
        for held in stage.bed.azure.control("GET", "holds"):
            if cell.subscription in held["path"]:
                stage.bed.azure.control("DELETE", f"holds/{held['id']}")

    return _run_to_points(stage, cast, edit_and_release)


def restart_api_server(stage: Stage, cast: Cast) -> Struck:
    """Azure's replies arrive while the API server is down."""
    struck = _run_to_points(stage, cast)
    stage.bed.supervisor.stop("kube-apiserver")
    stage.bed.azure.clear_faults()
    stage.bed.restart_api_server()
    _edit(cast)
    return struck


def expire_watches(stage: Stage, cast: Cast) -> Struck:
    """The operator sees no event of the edits, and then has to list everything again."""
    struck = _run_to_points(stage, cast)
    stage.proxy.blind = True
    _edit(cast)
    stage.bed.azure.clear_faults()
    time.sleep(3)
    stage.proxy.expire_watches()
    eventually(lambda: stage.proxy.expiries, "the API server to call a watch expired")
    return struck


def depose_leader(stage: Stage, cast: Cast) -> Struck:
    """The leader stops mid-pass, a standby does the work, and the leader wakes with old plans."""
    bed = stage.bed

    def holder() -> str:
        return str(bed.kube.get("Lease", "azbind", OPERATOR_NAMESPACE)["spec"]["holderIdentity"])

    struck = _run_to_points(stage, cast)
    with bed.operator.paused():
        leader = holder()
        bed.azure.clear_faults()
        _edit(cast)
        stage.start(bed.another_operator(), **ELECTED)
        eventually(lambda: holder() != leader, "the standby to take over")
        stage.await_fault_free_end(cast)
    return struck


def run_two_leaders(stage: Stage, cast: Cast) -> Struck:
    """No election at all: two replicas work on every binding until it is done."""
    rival = stage.bed.another_operator()
    stage.start(rival)
    _begin(cast)
    stage.await_fault_free_end(cast)
    rival.stop(signal.SIGKILL)
    return ()


def _cast(stage: Stage, cases: Sequence[Case]) -> Cast:
    return {
        stage.cell(pods=case.scenario.pods, ends_as=[case.edit.end(case.scenario)]): case
        for case in cases
    }


def _begin(cast: Cast) -> None:
    each(cast, lambda cell: cell.ask_for(cast[cell].scenario.after))


def _edit(cast: Cast) -> None:
    each(cast, lambda cell: cast[cell].edit.carry_out(cast[cell].scenario, cell))


def _run_to_points(
    stage: Stage, cast: Cast, on_arrival: Callable[[Cell], None] = lambda _: None
) -> Struck:
    """Runs each scenario until the reply at its point is being kept back, or to its end."""
    azure, arrived = stage.bed.azure, set[Cell]()
    for cell, case in cast.items():
        match case.points:
            case (AzureCall() as call,):
                azure.control("POST", "faults", call.selector(cell) | _PARK)
            case (KubeWrite(kind, nth),):
                stage.proxy.traps[cell.name] = (kind, nth)
    waiting = set(cast)

    def on_its_way(cell: Cell) -> list[Violation]:
        # Once for each round, which asks about every cell.
        if cell is next(iter(cast)):
            held = " ".join(call["path"] for call in azure.control("GET", "holds"))
            for one in list(waiting):
                if one.subscription in held or one.name in stage.proxy.cut:
                    waiting.remove(one)
                    arrived.add(one)
                    on_arrival(one)
        return unfinished(cell) if cell in waiting else []

    _begin(cast)
    stage.wait(cast, on_its_way)
    return arrived


ELECTED = {"AZBIND_LEADER_ELECTION": "true"}
_FLIPPED = {"flipUnconfirmed": True}
# In simulated seconds. Reads catch up within the profile's propagation delay, and lists do not.
_LAGGING = {"lag": {"read": 15, "list": 200, "parent": 15, "principal": 15}}

CLEAN = Trial("no fault", undisturbed)
CRASH = Trial("crash", crash)
CRASH_LAGGING = Trial("crash, Azure lagging", crash, _LAGGING)
CRASH_FLIPPED = Trial("crash, answers flipped", crash, _FLIPPED)
FAULT = Trial("failed call", fail_calls)
FAULT_FLIPPED = Trial("failed call, answers flipped", fail_calls, _FLIPPED)
MID_PASS = Trial("edit in mid-pass", edit_mid_pass)
API_RESTART = Trial("API server restart", restart_api_server)
EXPIRED_WATCHES = Trial("expired watches", expire_watches)
DEPOSED_LEADER = Trial("deposed leader", depose_leader, operator_env=ELECTED)
TWO_LEADERS = Trial("two leaders", run_two_leaders)
