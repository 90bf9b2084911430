"""A new binding beside a fleet that is in trouble, and on the same operator while it is idle."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from bed.https import HttpError
from bed.util import Json, wait_for
from bench.rig import LIKE_AZURE, PATIENCE, UNLIMITED, UNPACED, Fleet, Key, Process, Rig, keys_in
from harness.activity import Activity
from harness.binding import condition
from harness.manifests import BINDING

Trouble = Callable[[Fleet, list[Key]], AbstractContextManager[None]]
SAMPLES = 3
#: The seconds that Azure asks for when it throttles writes of identities.
RETRY_AFTER = 20


def profile_edit(rig: Rig) -> Json:
    """Just after an edit that has every identity tagged anew."""

    @contextmanager
    def trouble(fleet: Fleet, _crowd: list[Key]) -> Iterator[None]:
        fleet.set_profile(tags={"edited": "yes"})
        yield

    return _measure(rig, trouble, is_settled=True)


def outage(rig: Rig) -> Json:
    """From the moment that an outage ends, during which the fleet was applied."""

    @contextmanager
    def trouble(fleet: Fleet, crowd: list[Key]) -> Iterator[None]:
        with fleet.bed.azure.fault(fault="outage"):
            fleet.apply(crowd)
            _await_reason(fleet, crowd, "AzureUnavailable")
            time.sleep(rig.sizes.outage)
        yield

    return _measure(rig, trouble)


def throttling(rig: Rig) -> Json:
    """From the first 429 after that edit, while another client takes a quarter of the rate."""

    @contextmanager
    def trouble(fleet: Fleet, _crowd: list[Key]) -> Iterator[None]:
        over, activity = threading.Event(), Activity(fleet.bed)

        def write(number: int) -> None:
            # It is throttled too, and the last writes outlive the simulator.
            with suppress(HttpError, OSError):
                fleet.bed.azure.owner.create_identity("dns", f"rival-{number}")

        def rival() -> None:
            for number in itertools.takewhile(lambda _: not over.wait(2), itertools.count()):
                threading.Thread(target=write, args=(number,), daemon=True).start()

        threading.Thread(target=rival, daemon=True).start()
        try:
            fleet.set_profile(tags={"edited": "yes"})
            wait_for("a 429", lambda: any(c["status"] == 429 for c in activity.arm_calls()), 300)
            yield
        finally:
            over.set()

    return _measure(rig, trouble, is_settled=True)


def missing_scopes(rig: Rig) -> Json:
    """While the whole fleet retries roles at zones that do not exist."""

    @contextmanager
    def trouble(fleet: Fleet, crowd: list[Key]) -> Iterator[None]:
        fleet.bed.azure.configure(**UNLIMITED)
        for key in crowd:
            fleet.bed.azure.owner.delete(key.zone_scope)
        fleet.start_operator(**UNPACED)
        fleet.apply(crowd)
        _await_reason(fleet, crowd, "ScopeNotFound")
        fleet.bed.operator.stop()
        fleet.bed.azure.configure(**LIKE_AZURE)
        fleet.start_operator()
        yield

    return _measure(rig, trouble)


def _measure(rig: Rig, trouble: Trouble, *, is_settled: bool = False) -> Json:
    crowd = [Key(f"crowd-{n % 20}", f"external-dns-{n}") for n in range(rig.sizes.fleet)]
    alone, late = keys_in("alone", SAMPLES), keys_in("late", SAMPLES)
    with rig.fleet() as fleet:
        fleet.prepare(crowd + alone + late, LIKE_AZURE)
        fleet.start_operator()
        idle = [fleet.time_one(key) for key in alone]
        if is_settled:
            _settle(fleet, crowd)
        activity, busy, paused = Activity(fleet.bed), [], []
        with trouble(fleet, crowd):
            for key in late:
                busy.append(fleet.time_one(key))
                end = fleet.ready_at[key]
                paused.append(_paused(activity, end - busy[-1], end))
        return {"idle": idle, "busy": busy, "paused": paused}


def _paused(activity: Activity, start: float, end: float) -> float:
    """For how much of that time Azure had told the operator to write no identity."""
    seconds = 0.0
    for at in sorted(call["endedAt"] for call in activity.arm_calls() if call["status"] == 429):
        until = min(at + RETRY_AFTER, end)
        seconds += max(0, until - max(at, start))
        start = max(start, until)
    return seconds


def _settle(fleet: Fleet, crowd: list[Key]) -> None:
    fleet.bed.azure.configure(**UNLIMITED)
    fleet.start_operator(**UNPACED)
    fleet.apply(crowd)
    fleet.await_ready(crowd)
    Process(fleet.bed).await_rest()
    fleet.bed.operator.stop()
    fleet.bed.azure.configure(**LIKE_AZURE)
    fleet.start_operator()
    Process(fleet.bed).await_rest()


def _await_reason(fleet: Fleet, keys: list[Key], reason: str) -> None:
    def all_have_it() -> bool:
        found = (condition(b, "Ready") for b in fleet.bed.kube.list(BINDING, namespace="*"))
        return sum(bool(ready and ready["reason"] == reason) for ready in found) >= len(keys)

    wait_for(f"{len(keys)} bindings with {reason}", all_have_it, PATIENCE)
