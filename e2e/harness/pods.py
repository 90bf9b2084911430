"""What pods carry, and a record of every pod that a namespace ever had."""

from bed.kube import Kube
from bed.stand_in_node import containers
from bed.util import Json
from harness.waiting import eventually


def env_of(container: Json) -> dict[str, str | None]:
    return {variable["name"]: variable.get("value") for variable in container.get("env", [])}


def client_ids(pod: Json) -> dict[str, str | None]:
    """AZURE_CLIENT_ID by container name, init containers included."""
    return {c["name"]: env_of(c).get("AZURE_CLIENT_ID") for c in containers(pod)}


def is_ready(pod: Json) -> bool:
    conditions = pod["status"].get("conditions", [])
    return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)


class PodRecorder:
    """Sees the pods that exist now, and each later one however briefly it lives."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._pods: dict[str, Json] = {}
        self._watch = kube.watch("Pod", self._on_event)

    def pods(self, app: str | None = None) -> list[Json]:
        """Each pod as it was first seen, oldest first. It includes all that exist on the call."""
        existing = {pod["metadata"]["uid"] for pod in self._kube.list("Pod")}
        eventually(lambda: existing <= self._pods.keys(), "the recorder to catch up")
        seen = list(self._pods.values())
        return [pod for pod in seen if app in (None, pod["metadata"].get("labels", {}).get("app"))]

    def client_ids(self, app: str | None = None) -> set[str | None]:
        """Every id that any container had; None stands for a container without one."""
        return {client_id for pod in self.pods(app) for client_id in client_ids(pod).values()}

    def close(self) -> None:
        self._watch.close()

    def _on_event(self, _event: str, pod: Json) -> None:
        self._pods.setdefault(pod["metadata"]["uid"], pod)
