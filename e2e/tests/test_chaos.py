"""A seeded sample of `make chaos`. docs/reliability.md describes the whole."""

import fcntl
import os
import pickle
from pathlib import Path

import pytest

from chaos import seeds, sweep, trials
from chaos.cases import ENDLESS_PAGES, LIFE_CYCLE, WITH_POINTS, AzureCall, KubeWrite
from chaos.experiment import RunOptions


@pytest.fixture
def options(tmp_path) -> RunOptions:
    return RunOptions(tmp_path)


@pytest.fixture
def points(options) -> sweep.Points:
    """From one clean run, which all workers share."""
    found = Path(os.environ["AZBIND_TEST_RUN_DIR"], "chaos-points")
    with found.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not found.exists():
            found.write_bytes(pickle.dumps(trials.find_points(options, WITH_POINTS)))
    return pickle.loads(found.read_bytes())


def test_a_clean_run_passes_and_shows_writes_to_both_sides(points):
    for scenario in LIFE_CYCLE:
        assert any(isinstance(p, AzureCall) and p.is_write for p in points[scenario])
        assert any(isinstance(p, KubeWrite) for p in points[scenario])


@pytest.mark.parametrize(
    "counts",
    [
        # These disturb alike, and one bed for all saves the time of two more.
        {trials.CRASH: 21, trials.KINDS_CRASH: 7, trials.ADOPTION_CRASH: 4},
        {trials.FAULT_FLIPPED: 6},
        {trials.FAULT: 24},
        {trials.API_RESTART: 6},
        {trials.NARROWED_POLICY: 4},
        {trials.SHARING_LAGGING: 8},
        {trials.QUARANTINE_CRASH: 6},
    ],
    ids=lambda counts: next(iter(counts)).name,
)
def test_the_operator_survives(options, points, counts):
    cases, seed = [], seeds.from_environment()
    for trial, count in counts.items():
        # A thousand pages are left to the full sweep.
        quick = [case for case in sweep.all_cases(points)[trial] if case.fault != ENDLESS_PAGES]
        cases += sweep.sample(quick, count, seed)

    results = trials.run(options, next(iter(counts)), cases)

    failed = [str(result) for result in results if result.violations]
    assert not failed, "\n".join([f"with {seeds.VARIABLE}={seed}:", *failed])
    # Timing decides whether some reads and status writes happen at all.
    assert sum(result.reached for result in results) > sum(result.points for result in results) / 2
