"""A node that runs nothing: it reports what a kubelet would, for pods that the scheduler gives it.

Pods become running and ready at once, and those of Jobs succeed. A pod that needs a ConfigMap stays
pending until that exists. The annotations below, on a pod or its template, change the pace.
"""

import math
import threading
import time
import traceback
from datetime import UTC, datetime

from bed.config import NODE_ADDRESS, NODE_NAME
from bed.https import HttpError
from bed.kube import Kube
from bed.util import Json

#: Seconds from start until ready, or "never".
READY_AFTER = "bed.azbind.dev/ready-after"
#: Never ready unless every container has a value for the variable that this names.
READY_NEEDS_ENV = "bed.azbind.dev/ready-needs-env"
#: Seconds from start until the pod succeeds, or "never". The default is 0 in Jobs, else never.
FINISH_AFTER = "bed.azbind.dev/finish-after"
#: Seconds that a deleted pod takes to go, or "never".
STOP_AFTER = "bed.azbind.dev/stop-after"


def register(kube: Kube) -> None:
    room = {"cpu": "100000", "memory": "1000Ti", "pods": "100000"}
    labels = {"kubernetes.io/hostname": NODE_NAME, "kubernetes.io/os": "linux"}
    status = {
        "capacity": room,
        "allocatable": room,
        "conditions": [{"type": "Ready", "status": "True", "reason": "StandIn"}],
    }
    metadata = {"name": NODE_NAME, "labels": labels}
    kube.create({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})


class StandInNode:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._changed = threading.Condition()
        #: By UID: when to look at the pod next, and its latest state.
        self._due: dict[str, tuple[float, Json]] = {}
        #: By UID: when the pod started, and when it was first seen deleted.
        self._since: dict[str, dict[str, float]] = {}

    def run(self) -> None:
        self._kube.watch("Pod", self._on_event, "*", fields=f"spec.nodeName={NODE_NAME}")
        while True:
            for pod in self._take_due():
                try:
                    wait = self._advance(pod)
                except HttpError as error:
                    # The pod changed or went meanwhile, and that raises an event of its own.
                    wait = math.inf if error.status in (404, 409) else 1
                except (OSError, ValueError):
                    traceback.print_exc()
                    wait = 1
                if wait < math.inf:
                    with self._changed:
                        self._due.setdefault(pod["metadata"]["uid"], (time.time() + wait, pod))

    def _on_event(self, event: str, pod: Json) -> None:
        uid = pod["metadata"]["uid"]
        with self._changed:
            if event == "DELETED":
                self._due.pop(uid, None)
                self._since.pop(uid, None)
            else:
                self._due[uid] = (0, pod)
                self._changed.notify()

    def _take_due(self) -> list[Json]:
        with self._changed:
            while True:
                now = time.time()
                if due := [uid for uid, (at, _) in self._due.items() if at <= now]:
                    return [self._due.pop(uid)[1] for uid in due]
                self._changed.wait(min((at - now for at, _ in self._due.values()), default=None))

    def _advance(self, pod: Json) -> float:
        """Bring the pod's status up to date, and return the seconds until it changes by itself."""
        metadata = pod["metadata"]
        name, namespace = metadata["name"], metadata["namespace"]
        since = self._since.setdefault(metadata["uid"], {})
        now = time.time()

        if "deletionTimestamp" in metadata:
            left = since.setdefault("deleted", now) + _seconds(pod, STOP_AFTER, 0) - now
            if left > 0:
                return left
            if metadata.get("deletionGracePeriodSeconds"):
                same_pod = {"uid": metadata["uid"]}
                self._kube.delete(
                    "Pod", name, namespace, gracePeriodSeconds=0, preconditions=same_pod
                )
            return math.inf

        if pod["status"]["phase"] in ("Succeeded", "Failed"):
            return math.inf
        if pod["status"]["phase"] == "Pending" and (missing := self._missing_config_map(pod)):
            message = f'configmap "{missing}" not found'
            waiting = {"reason": "CreateContainerConfigError", "message": message}
            self._report(pod, "Pending", {"waiting": waiting}, ready=False)
            return 0.2

        # Read again, since a pod must not seem to have started before its ConfigMap was there.
        now = time.time()
        age = now - since.setdefault("started", now)
        in_job = any(owner["kind"] == "Job" for owner in metadata.get("ownerReferences", []))
        finish_after = _seconds(pod, FINISH_AFTER, 0 if in_job else math.inf)
        ready_after = _seconds(pod, READY_AFTER, 0) if _has_needed_env(pod) else math.inf
        started = {"startedAt": _timestamp(since["started"])}
        if age >= finish_after:
            ended = {"exitCode": 0, "reason": "Completed", "finishedAt": _timestamp(now)}
            self._report(pod, "Succeeded", {"terminated": started | ended}, ready=False)
            return math.inf
        self._report(pod, "Running", {"running": started}, ready=age >= ready_after)
        return min(at - age for at in (ready_after, finish_after, math.inf) if at > age)

    def _missing_config_map(self, pod: Json) -> str | None:
        references = [volume.get("configMap") for volume in pod["spec"].get("volumes", [])]
        for container in containers(pod):
            references += [source.get("configMapRef") for source in container.get("envFrom", [])]
            sources = [variable.get("valueFrom", {}) for variable in container.get("env", [])]
            references += [source.get("configMapKeyRef") for source in sources]
        names = {ref["name"] for ref in references if ref and not ref.get("optional")}
        kube = self._kube.within(pod["metadata"]["namespace"])
        return next((name for name in sorted(names) if not kube.find("ConfigMap", name)), None)

    def _report(self, pod: Json, phase: str, state: Json, *, ready: bool) -> None:
        old = pod["status"]
        shown = old.get("containerStatuses")
        if shown and old["phase"] == phase and shown[0]["ready"] == ready:
            return
        now = _timestamp(time.time())

        def container_status(container: Json) -> Json:
            identity = {"name": container["name"], "image": container["image"], "imageID": ""}
            progress = {"state": state, "ready": ready, "started": phase == "Running"}
            return identity | progress | {"restartCount": 0}

        def init_status(container: Json) -> Json:
            if phase == "Pending" or container.get("restartPolicy") == "Always":
                return container_status(container)
            done = {"exitCode": 0, "reason": "Completed", "startedAt": now, "finishedAt": now}
            return container_status(container) | {"state": {"terminated": done}, "started": False}

        ours = {"Initialized": phase != "Pending", "ContainersReady": ready, "Ready": ready}
        conditions = [c for c in old.get("conditions", []) if c["type"] not in ours]
        for kind, holds in ours.items():
            conditions.append({"type": kind, "status": str(holds), "lastTransitionTime": now})
        status = {
            "phase": phase,
            "hostIP": NODE_ADDRESS,
            "startTime": old.get("startTime", now),
            "conditions": conditions,
            "containerStatuses": [container_status(c) for c in pod["spec"]["containers"]],
            "initContainerStatuses": [
                init_status(c) for c in pod["spec"].get("initContainers", [])
            ],
        }
        metadata = pod["metadata"]
        patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
        self._kube.patch(
            "Pod", metadata["name"], patch, metadata["namespace"], sub="status", manager="kubelet"
        )


def containers(pod: Json) -> list[Json]:
    return [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]


def _seconds(pod: Json, annotation: str, default: float) -> float:
    value = pod["metadata"].get("annotations", {}).get(annotation, default)
    return math.inf if value == "never" else float(value)


def _has_needed_env(pod: Json) -> bool:
    needed = pod["metadata"].get("annotations", {}).get(READY_NEEDS_ENV)
    return not needed or all(
        any(v["name"] == needed and (v.get("value") or "valueFrom" in v) for v in c.get("env", []))
        for c in containers(pod)
    )


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
