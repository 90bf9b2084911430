"""Every case of every trial, made from the points of a clean run."""

import random
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle

from chaos import trials
from chaos.cases import (
    ADOPTIONS,
    ASK_FOR_THEIRS,
    CREATE,
    CREATE_ALL,
    DELETE_ALL,
    DELETION,
    DENIED,
    DROP_ALL,
    DROP_THEIRS,
    EVERY_KIND,
    EXISTING_REPLACEMENT,
    JOINT_CREATE,
    LIFE_CYCLE,
    LIFE_CYCLE_OF_ALL,
    QUARANTINE,
    REPLACEMENT,
    REVOCATION,
    ROLE_CHANGE,
    SCENARIOS,
    SHARING,
    AzureCall,
    Case,
    Edit,
    Fault,
    Point,
    Scenario,
    faults_of,
)
from chaos.checker import Violation
from chaos.experiment import RunOptions
from chaos.trials import Result, Trial

#: More cells on one bed would only wait for each other.
CASES_PER_BED = 100
#: The operator's back-off doubles with each failure in a row, so more would take minutes.
FAULTS_PER_CASE = 3
_EDITS = [edit for edit in Edit if edit is not Edit.NONE]

Points = dict[Scenario, list[Point]]


def all_cases(points: Points) -> dict[Trial, list[Case]]:
    parts = _cases_of_roles, _cases_of_every_kind, _cases_of_adoptions, _cases_of_quarantines
    return {trial: cases for part in parts for trial, cases in part(points).items()}


def _at(
    points: Points, wanted: Callable[[Point], bool], scenarios: Iterable[Scenario]
) -> list[Case]:
    return [Case(s, (point,)) for s in scenarios for point in points[s] if wanted(point)]


def _is_azure_call(point: Point) -> bool:
    return isinstance(point, AzureCall)


def _is_azure_write(point: Point) -> bool:
    return isinstance(point, AzureCall) and point.is_write


def _is_write(point: Point) -> bool:
    return not isinstance(point, AzureCall) or point.is_write


def _cases_of_roles(points: Points) -> dict[Trial, list[Case]]:
    at = partial(_at, points)
    writes, azure_writes = at(_is_write, SCENARIOS), at(_is_azure_write, LIFE_CYCLE)
    faults = [case for scenario in LIFE_CYCLE for case in _faults(scenario, points[scenario])]
    undisturbed = [Case(scenario) for scenario in SCENARIOS]
    crashes = at(_is_write, LIFE_CYCLE)
    edited = list(_with_rotating_edits(azure_writes, _EDITS))
    granting = [*at(_is_azure_call, [CREATE]), *at(_is_azure_write, [ROLE_CHANGE, REPLACEMENT])]
    return {
        trials.NARROWED_POLICY: [_without_pods(c) for c in granting if not _is_delete(c.points[0])],
        trials.SHARING_LAGGING: [
            *(Case(scenario) for scenario in SHARING),
            Case(JOINT_CREATE, edit=Edit.DELETE),
            *at(_is_azure_write, SHARING),
        ],
        trials.API_RESTART: edited,
        trials.EXPIRED_WATCHES: edited,
        trials.DEPOSED_LEADER: edited,
        trials.TWO_LEADERS: undisturbed,
        trials.MID_PASS: edited,
        trials.CRASH_LAGGING: [*_with_edit(azure_writes, Edit.DELETE), *edited],
        trials.CRASH: [
            *writes,
            *map(_with_foreign_credential, [Case(REPLACEMENT), *at(_is_azure_write, [DELETION])]),
            *_with_edit(crashes, Edit.ROLES),
            *_with_edit(crashes, Edit.DELETE),
            *_with_edit(at(_is_write, [REPLACEMENT, EXISTING_REPLACEMENT]), Edit.LOSE_STATUS),
            *_with_rotating_edits(
                crashes, [e for e in _EDITS if e not in (Edit.ROLES, Edit.DELETE)]
            ),
        ],
        trials.CRASH_FLIPPED: [*undisturbed, *at(_is_azure_write, SCENARIOS)],
        # After a reset the operator is least sure of what Azure holds, so its answers matter most.
        trials.FAULT_FLIPPED: [case for case in faults if case.fault and _is_reset(case.fault)],
        trials.FAULT: faults,
    }


def _cases_of_every_kind(points: Points) -> dict[Trial, list[Case]]:
    """Only at the calls that a binding with nothing but roles does not make."""
    usual = {
        (p.method, p.pattern) for s in SCENARIOS for p in points[s] if isinstance(p, AzureCall)
    }
    calls = {
        scenario: [
            point
            for point in points[scenario]
            if isinstance(point, AzureCall)
            and ((point.method, point.pattern) not in usual or point.method == "PATCH")
        ]
        for scenario in EVERY_KIND
    }

    def writes(*scenarios: Scenario) -> list[Case]:
        return [Case(s, (call,)) for s in scenarios for call in calls[s] if call.is_write]

    crashes, with_theirs = writes(*LIFE_CYCLE_OF_ALL), writes(ASK_FOR_THEIRS, DROP_THEIRS)
    undisturbed = [Case(scenario) for scenario in EVERY_KIND]
    other_edits = [edit for edit in _EDITS if edit is not Edit.LOSE_STATUS]
    # A replacement has two operations, and the first would hold up the second.
    operations = [c for c in writes(CREATE_ALL, DROP_ALL, DELETE_ALL) if _begins_operation(c)]
    revoking = [Case(REVOCATION), *(replace(c, scenario=REVOCATION) for c in writes(DROP_ALL))]
    return {
        trials.KINDS_CRASH: [
            *(Case(scenario) for scenario in DENIED.values()),
            *crashes,
            *with_theirs,
            *_with_edit(crashes + with_theirs, Edit.LOSE_STATUS),
            *_with_rotating_edits(crashes + with_theirs, other_edits),
        ],
        trials.KINDS_OPERATION: [case for edit in Edit for case in _with_edit(operations, edit)],
        trials.KINDS_REVOKE: [*revoking, *_with_edit(revoking, Edit.LOSE_STATUS)],
        trials.KINDS_LAGGING: [
            *_with_edit(writes(CREATE_ALL), Edit.DELETE),
            *_with_rotating_edits(crashes, _EDITS),
        ],
        trials.KINDS_FLIPPED: [*undisturbed, *crashes, *with_theirs],
        trials.KINDS_FAULT: [
            *_faults(CREATE_ALL, calls[CREATE_ALL]),
            *_faults(DELETE_ALL, calls[DELETE_ALL]),
        ],
    }


def _cases_of_adoptions(points: Points) -> dict[Trial, list[Case]]:
    writes = _at(points, _is_azure_write, ADOPTIONS)
    without_status = list(_with_edit(writes, Edit.LOSE_STATUS))
    other_edits = [edit for edit in _EDITS if edit is not Edit.LOSE_STATUS]
    return {
        trials.ADOPTION_CRASH: [
            *writes,
            *without_status,
            *_with_rotating_edits(writes, other_edits),
        ],
        trials.ADOPTION_LAGGING: [*writes, *without_status],
    }


def _cases_of_quarantines(points: Points) -> dict[Trial, list[Case]]:
    """A cut makes the writes of a deletion, but for the last, which deletes the identity."""
    writes = [
        replace(case, scenario=QUARANTINE) for case in _at(points, _is_azure_write, [DELETE_ALL])
    ]
    writes = [case for case in writes if not _deletes_identity(case.points[0])]
    edits = Edit.ROLES, Edit.IDENTITY, Edit.DELETE, Edit.LOSE_STATUS, Edit.RECREATE
    return {
        trials.QUARANTINE_CRASH: [
            *writes,
            *(c for edit in edits for c in _with_edit(writes, edit)),
        ],
        trials.QUARANTINE_DEPOSED: list(_with_rotating_edits(writes, edits)),
    }


def _deletes_identity(point: Point) -> bool:
    is_identity = (
        isinstance(point, AzureCall) and point.pattern.split("/")[-2] == "userassignedidentities"
    )
    return is_identity and _is_delete(point)


def _begins_operation(case: Case) -> bool:
    (call,) = case.points
    return isinstance(call, AzureCall) and "/sqlroleassignments/" in call.pattern


def _with_foreign_credential(case: Case) -> Case:
    name = f"{case.scenario.name} with a foreign credential"
    return replace(case, scenario=replace(case.scenario, name=name, foreign_credential=True))


def _without_pods(case: Case) -> Case:
    return replace(case, scenario=replace(case.scenario, pods=0))


def _is_delete(point: Point) -> bool:
    return isinstance(point, AzureCall) and point.method == "DELETE"


def _faults(scenario: Scenario, points: Sequence[Point]) -> Iterator[Case]:
    """Every call with every fault that suits it."""
    packs: dict[Fault, list[list[AzureCall]]] = defaultdict(list)
    for call in (point for point in points if isinstance(point, AzureCall)):
        for fault in faults_of(call):
            # A retry would pass for the next call of the same kind, so those go apart.
            with_room = (
                pack
                for pack in packs[fault]
                if len(pack) < FAULTS_PER_CASE
                and all(
                    (other.method, other.pattern) != (call.method, call.pattern) for other in pack
                )
            )
            if pack := next(with_room, None):
                pack.append(call)
            else:
                packs[fault].append([call])
    for fault, packed in packs.items():
        # Pods cost more than all the rest of a case, and cannot tell one failure from another.
        variant = scenario if _is_reset(fault) else replace(scenario, pods=0)
        yield from (Case(variant, tuple(pack), fault=fault) for pack in packed)


def _is_reset(fault: Fault) -> bool:
    return bool(fault.rule["fault"] == "reset")


def _with_edit(cases: list[Case], edit: Edit) -> Iterator[Case]:
    return (replace(case, edit=edit) for case in cases if edit.applies_to(case.scenario))


def _with_rotating_edits(cases: list[Case], edits: Sequence[Edit]) -> Iterator[Case]:
    rotation = cycle(edits)
    for case in cases:
        yield replace(case, edit=next(edit for edit in rotation if edit.applies_to(case.scenario)))


def sample(cases: Sequence[Case], count: int, seed: int) -> list[Case]:
    """Picks `count` cases, with every kind of fault and edit once before any comes twice."""
    shuffled = random.Random(seed).sample(cases, len(cases))
    seen: dict[object, int] = {}

    def repetition(case: Case) -> int:
        kind = (case.fault and case.fault.name.partition(",")[0], case.edit)
        seen[kind] = seen.get(kind, 0) + 1
        return seen[kind]

    return sorted(shuffled, key=repetition)[:count]


def in_batches(cases: Sequence[Case]) -> list[Sequence[Case]]:
    count = -(-len(cases) // CASES_PER_BED)
    return [cases[i * len(cases) // count : (i + 1) * len(cases) // count] for i in range(count)]


def sweep(
    options: RunOptions, cases: dict[Trial, list[Case]]
) -> Iterator[tuple[Trial, list[Result]]]:
    for trial, planned in cases.items():
        for batch in in_batches(planned):
            try:
                results = trials.run(options, trial, batch)
            except Exception:
                # It fails the sweep, but the other batches still run.
                broke = Violation("not run", traceback.format_exc())
                results = [Result(f"{trial.name}: {len(batch)} cases", [broke])]
            yield trial, results
