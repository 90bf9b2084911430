"""The scenarios under Azure's documented limits and recorded latencies."""

import time

from bed.util import BedError, Json, wait_for
from bench.calls import Checks, critical_path, tally
from bench.rig import DNS_GROUP, LIKE_AZURE, UNLIMITED, UNPACED, Fleet, Key, Process, Rig, keys_in
from harness import manifests
from harness.activity import Activity
from harness.manifests import BINDING

RBAC_ROLE = "Role Based Access Control Administrator"
#: Has the operator sign in and look up the role names before anything is timed.
WARM_UP = Key("warm-up", "external-dns")


def single(rig: Rig) -> Json:
    """One binding at a time, and the operator's memory when it is idle afterwards."""
    keys = keys_in("solo", rig.sizes.samples)
    with rig.fleet() as fleet:
        _warm_up(fleet, keys)
        operator, samples = Process(fleet.bed), []
        for key in keys:
            activity = Activity(fleet.bed)
            seconds = fleet.time_one(key)
            operator.await_rest()
            calls = activity.arm_calls()
            samples.append({"seconds": seconds, "azure": critical_path(calls), **tally(calls)})
        return {"samples": samples, "peakMiB": operator.peak_mib()}


def burst(rig: Rig) -> Json:
    """A fleet applied at once."""
    keys = keys_in("fleet", rig.sizes.fleet)
    with rig.fleet() as fleet:
        fleet.prepare(keys, LIKE_AZURE)
        fleet.start_operator()
        activity, began = Activity(fleet.bed), time.time()
        fleet.apply(keys)
        seconds = fleet.await_ready(keys) - began
        usage = {"peakMiB": Process(fleet.bed).peak_mib(), **tally(activity.arm_calls())}
        return {"bindings": len(keys), "seconds": seconds, **usage}


def fairness(rig: Rig) -> Json:
    """New bindings on an idle operator, and then behind another namespace's fleet."""
    alone, late = keys_in("alone", rig.sizes.samples), keys_in("late", rig.sizes.samples)
    # About one a second gets through, so there are enough for a whole fleet to wait throughout.
    crowd = keys_in("crowd", rig.sizes.fleet + 15 * len(late))
    with rig.fleet() as fleet:
        _warm_up(fleet, alone + late + crowd)
        idle = [fleet.time_one(key) for key in alone]
        fleet.apply(crowd)
        crowded = [fleet.time_one(key) for key in late]
        waiting = len({*crowd} - {*fleet.ready_at})
        return {"idle": idle, "crowded": crowded, "waiting": waiting}


def quarantine(rig: Rig) -> Json:
    """From the creation of a quarantine to its first DELETE, behind its own namespace's fleet."""
    victims = keys_in("crowd", rig.sizes.samples)
    crowd = keys_in("crowd", rig.sizes.fleet + 10 * len(victims))[len(victims) :]
    with rig.fleet() as fleet:
        _warm_up(fleet, victims + crowd)
        fleet.apply(victims)
        fleet.await_ready(victims)
        fleet.apply(crowd)
        seconds = [_time_cut(fleet, key) for key in victims]
        return {"seconds": seconds, "waiting": len({*crowd} - {*fleet.ready_at})}


def _time_cut(fleet: Fleet, key: Key) -> float:
    status = fleet.bed.kube.get(BINDING, key.name, key.namespace)["status"]
    roles = {role["id"].lower() for role in status["roleAssignments"]}
    activity, began = Activity(fleet.bed), time.time()
    fleet.bed.kube.create(manifests.quarantine(key.name, key.namespace, key.name))

    def deletes() -> list[float] | None:
        calls = [call for call in activity.arm_writes() if call["path"].lower() in roles]
        return [call["startedAt"] for call in calls] if len(calls) >= len(roles) else None

    return min(wait_for("the roles to be deleted", deletes)) - began


def drift(rig: Rig) -> Json:
    """A settled fleet through a restart and the next drift check, and new bindings during one."""
    keys, late = keys_in("fleet", rig.sizes.fleet), keys_in("late", rig.sizes.samples)
    with rig.fleet() as fleet:
        fleet.prepare(late, UNLIMITED)
        figures = _restart_and_check(fleet, keys, rig.sizes.resync)

        # A restart queues every binding at once, which makes for the densest check.
        fleet.bed.operator.stop()
        checks, during = Checks(fleet.bed, len(keys)), []
        fleet.start_operator()
        for key in late:
            during.append(fleet.time_one(key))
            if checks.rounds():
                break
        return figures | {"during": during}


def narrow(rig: Rig) -> Json:
    """The same check by an operator that may manage assignments in the zones' group only."""
    with rig.fleet() as fleet:
        arm = fleet.bed.azure.owner
        principal = fleet.bed.operator.identity["properties"]["principalId"]
        for assignment in arm.assignments(principal):
            if assignment["properties"]["scope"] == arm.subscription:
                arm.delete(assignment["id"])
        arm.assign(principal, RBAC_ROLE, DNS_GROUP)
        return _restart_and_check(fleet, keys_in("fleet", rig.sizes.fleet), rig.sizes.resync)


def _warm_up(fleet: Fleet, keys: list[Key]) -> None:
    fleet.prepare([WARM_UP, *keys], LIKE_AZURE)
    fleet.start_operator()
    fleet.time_one(WARM_UP)


def _restart_and_check(fleet: Fleet, keys: list[Key], resync: int) -> Json:
    bed = fleet.bed
    fleet.prepare(keys, UNLIMITED)
    fleet.start_operator(**UNPACED)
    fleet.apply(keys)
    fleet.await_ready(keys)
    Process(bed).await_rest()
    # The running operator takes in the new interval, or its successor would have that to report.
    fleet.set_profile(resyncInterval=f"{resync}s")
    Process(bed).await_rest()
    bed.operator.stop()
    bed.azure.configure(**LIKE_AZURE)

    checks, activity = Checks(bed, len(keys)), Activity(bed)
    fleet.start_operator()
    operator = Process(bed)

    def one_round(number: int, activity: Activity) -> Json:
        checks.await_round(number)
        operator.await_rest()
        calls = activity.arm_calls()
        if checks.rounds() > number or not calls:
            raise BedError(f"drift checks {resync} s apart ran into each other")
        seconds = calls[-1]["endedAt"] - calls[0]["startedAt"]
        return {"seconds": seconds, "kubeWrites": len(activity.kube_writes()), **tally(calls)}

    restart = one_round(1, activity)
    check = one_round(2, Activity(bed))
    peak = operator.peak_mib()
    return {"bindings": len(keys), "restart": restart, "check": check, "peakMiB": peak}
