"""What the guard adds to admitting a pod, by the number of bindings in its namespace."""

import time
from statistics import median

from bed.util import Json, wait_for
from bench.rig import UNLIMITED, UNPACED, Process, Rig, keys_in
from harness import manifests
from harness.manifests import BINDING

SAMPLES = 50


def admission(rig: Rig) -> Json:
    """Dry runs in one namespace of each size, in turn, so that all meet the same noise."""
    teams = {count: keys_in(f"team-{count}", count) for count in rig.sizes.neighbours}
    keys = [key for team in teams.values() for key in team]
    with rig.fleet() as fleet:
        kube = fleet.bed.kube
        fleet.prepare(keys, UNLIMITED)
        fleet.start_operator(**UNPACED)
        fleet.apply(keys)
        fleet.await_ready(keys)
        largest = teams[max(teams)][0].namespace
        wait_for("the index", lambda: not kube.list(BINDING, largest, labels="!azbind.dev/indexed"))
        Process(fleet.bed).await_rest()
        fleet.bed.operator.stop()

        def admit(count: int) -> float:
            key, began = teams[count][0], time.perf_counter()
            kube.within(key.namespace).create(manifests.pod(key.name), dry_run=True)
            return (time.perf_counter() - began) * 1000

        rounds = [[admit(count) for count in teams] for _ in range(SAMPLES)]
        medians = map(median, zip(*rounds, strict=True))
        return {"bindings": list(teams), "milliseconds": list(medians)}
