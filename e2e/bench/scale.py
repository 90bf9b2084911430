"""One operator process while its cluster grows, with Azure's limits and latencies lifted."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

from bed.handle import Bed
from bed.util import Json, wait_for
from bench.calls import Checks
from bench.rig import PATIENCE, UNLIMITED, UNPACED, Key, Process, Rig
from harness import manifests

_POD_LISTS = re.compile(
    r'^apiserver_request_total\{code="200".*resource="pods".*verb="LIST".*\} (\d+)$', re.MULTILINE
)


def scale(rig: Rig) -> Json:
    """Running totals at each size, then the peak through a relist and two drift checks."""
    return _grow(rig, rig.sizes.growth, rig.sizes.pods_per_binding)


def large(rig: Rig) -> Json:
    """The same for the largest fleet that one operator is meant for."""
    return _grow(rig, (rig.sizes.large,), 2)


def _grow(rig: Rig, growth: tuple[int, ...], pods_per_binding: int) -> Json:
    sizes = rig.sizes
    keys = [
        Key(f"team-{number // sizes.per_namespace}", f"external-dns-{number}")
        for number in range(growth[-1])
    ]
    with rig.fleet() as fleet:
        bed = fleet.bed
        fleet.prepare(keys, UNLIMITED)
        fleet.set_profile(resyncInterval="2h")
        fleet.start_operator(**UNPACED)
        operator = Process(bed)
        steps, seconds, done = [], 0.0, 0
        for size in growth:
            added, began = keys[done:size], time.time()
            fleet.apply(added)
            seconds += fleet.await_ready(added) - began
            pods = (_pod(key, n) for key in added for n in range(pods_per_binding))
            with ThreadPoolExecutor(4) as pool:
                for _ in pool.map(bed.kube.create, pods):
                    pass
            operator.await_rest()
            usage = {"cpuSeconds": operator.cpu_seconds(), "peakMiB": operator.peak_mib()}
            steps.append({"bindings": size, "seconds": seconds, **usage})
            print(f"scale: {size} bindings, {usage['peakMiB']:.1f} MiB")
            done = size

        _relist(bed)
        operator.await_rest()
        relisted = operator.peak_mib()

        # The second check replaces the listings that the first one fetched.
        checks = Checks(bed, len(keys))
        fleet.set_profile(resyncInterval="20s")
        checks.await_round(2)
        return {
            "steps": steps,
            "pods": len(keys) * pods_per_binding,
            "perNamespace": sizes.per_namespace,
            "relistMiB": relisted,
            "checkedMiB": operator.peak_mib(),
        }


def _relist(bed: Bed) -> None:
    """A new API server has no history to resume watches from, so each has to list again."""
    # That leaves the operator as the only one who lists pods.
    bed.supervisor.stop("stand-ins")
    bed.restart_api_server()

    def pages() -> int:
        metrics = bed.kube.request("GET", "/metrics")
        return sum(map(int, _POD_LISTS.findall(metrics)))

    def has_listed() -> bool:
        before = pages()
        time.sleep(5)
        return 0 < before == pages()

    wait_for("the operator to list the pods again", has_listed, PATIENCE)


def _pod(key: Key, number: int) -> Json:
    """As a ReplicaSet would make it, but bound to a node that does not exist."""
    pod = manifests.pod(
        f"{key.name}-5d8f7c9b64-{number:05}",
        account=key.name,
        guard=True,
        labels={"app": key.name, "pod-template-hash": "5d8f7c9b64"},
        container={"args": ["--source=ingress", "--provider=azure", f"--domain-filter={key.zone}"]},
        nodeName="absent",
    )
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{key.name}-5d8f7c9b64"}
    pod["metadata"]["ownerReferences"] = [owner | {"uid": key.name, "controller": True}]
    pod["metadata"]["namespace"] = key.namespace
    return pod
