"""Every case of every trial, made from the points of a clean run."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle

from chaos import trials
from chaos.cases import (
    LIFE_CYCLE,
    SCENARIOS,
    AzureCall,
    Case,
    Edit,
    Point,
    Scenario,
    faults_of,
)
from chaos.stage import Rig
from chaos.trials import Result, Trial

#: More cells on one bed would only wait for each other.
CASES_PER_BED = 60

Points = dict[Scenario, list[Point]]


def all_cases(points: Points) -> dict[Trial, list[Case]]:
    def at(wanted: Callable[[Point], bool], scenarios: Iterable[Scenario]) -> list[Case]:
        return [Case(s, point) for s in scenarios for point in points[s] if wanted(point)]

    def is_azure_write(point: Point) -> bool:
        return isinstance(point, AzureCall) and point.is_write

    def is_write(point: Point) -> bool:
        return not isinstance(point, AzureCall) or point.is_write

    writes, azure_writes = at(is_write, SCENARIOS), at(is_azure_write, LIFE_CYCLE)
    faults = [
        Case(scenario, point, fault=fault)
        for scenario in LIFE_CYCLE
        for point in points[scenario]
        if isinstance(point, AzureCall)
        for fault in faults_of(point)
    ]
    # With these the operator is least sure of what Azure holds, so Azure's answers matter most.
    unsure = [case for case in faults if case.fault and case.fault.name.startswith("reset")]
    undisturbed = [Case(scenario) for scenario in SCENARIOS]
    return {
        trials.CRASH: [*writes, *_with_every_edit(at(is_write, LIFE_CYCLE))],
        trials.CRASH_LAGGING: [*azure_writes, *_with_every_edit(azure_writes, [Edit.DELETE])],
        trials.FAULT: faults,
        trials.MID_PASS: list(_with_edits_in_turn(azure_writes * 2)),
        trials.API_RESTART: list(_with_edits_in_turn(azure_writes)),
        trials.EXPIRED_WATCHES: list(_with_edits_in_turn(azure_writes)),
        trials.DEPOSED_LEADER: list(_with_edits_in_turn(azure_writes)),
        trials.TWO_LEADERS: undisturbed,
        trials.CLEAN_FLIPPED: undisturbed,
        trials.CRASH_FLIPPED: at(is_azure_write, SCENARIOS),
        trials.FAULT_FLIPPED: unsure,
    }


def _with_every_edit(cases: list[Case], edits: Iterable[Edit] = Edit) -> Iterator[Case]:
    for edit in edits:
        if edit is not Edit.NONE:
            yield from (Case(c.scenario, c.point, edit) for c in cases if edit.suits(c.scenario))


def _with_edits_in_turn(cases: list[Case]) -> Iterator[Case]:
    edits = cycle(edit for edit in Edit if edit is not Edit.NONE)
    for case in cases:
        yield Case(case.scenario, case.point, next(e for e in edits if e.suits(case.scenario)))


def sample(cases: Sequence[Case], count: int, seed: int) -> list[Case]:
    """So many cases, with every kind of fault and edit once before any comes twice."""
    shuffled = random.Random(seed).sample(cases, len(cases))
    seen: dict[object, int] = {}

    def turn(case: Case) -> int:
        kind = (case.fault and case.fault.name.partition(",")[0], case.edit)
        seen[kind] = seen.get(kind, 0) + 1
        return seen[kind]

    return sorted(shuffled, key=turn)[:count]


def in_batches(cases: Sequence[Case]) -> list[Sequence[Case]]:
    count = -(-len(cases) // CASES_PER_BED)
    return [cases[i * len(cases) // count : (i + 1) * len(cases) // count] for i in range(count)]


def sweep(rig: Rig, cases: dict[Trial, list[Case]]) -> Iterator[tuple[Trial, list[Result]]]:
    for trial, planned in cases.items():
        for batch in in_batches(planned):
            yield trial, trials.run(rig, trial, batch)
