"""The beds of a test run: one that all workers share, and private ones."""

import fcntl
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bed import install, launch, webhooks
from bed.config import OPERATOR_NAMESPACE, Options
from bed.handle import Bed
from bed.util import BedError
from harness.manifests import POLICY, PROFILE
from harness.waiting import eventually

#: How much faster than Azure's the simulator's clock runs in tests.
CLOCK_SPEED = 20


def start(state: Path, **options: Any) -> Bed:
    """Start a bed with the tests' clock. `options` are fields of `bed.config.Options`."""
    options["simulator"] = {"clockSpeed": CLOCK_SPEED, **options.get("simulator", {})}
    options.setdefault("owner_pid", os.getpid())
    if isinstance(first := options.get("azure_of"), Bed):
        options["azure_of"] = str(first.state)
    return launch.up(state, Options(**options))


@contextmanager
def private(state: Path, **options: Any) -> Iterator[Bed]:
    bed = start(state, **options)
    try:
        with bed.network():
            yield bed
    finally:
        launch.down(state)


class SharedBed:
    """Started by the first worker that needs it. Tests hold it together, or one alone."""

    def __init__(self, run_dir: Path, node: str, owner_pid: int) -> None:
        self._folder = run_dir / node
        self._folder.mkdir(exist_ok=True)
        kept = os.environ.get("AZBIND_BED")
        is_kept = kept and Bed(Path(kept)).config.options.node == node
        state = Path(kept) if kept and is_kept else self._folder / "bed"
        outcome = self._folder / "outcome"
        with self._lock("start", fcntl.LOCK_EX):
            if not outcome.exists():
                try:
                    if is_kept:
                        launch.reload(Bed(state))
                    else:
                        start(state, node=node, owner_pid=owner_pid)
                    outcome.write_text("")
                except Exception as error:
                    outcome.write_text(f"the shared bed did not start: {error}")
        if failure := outcome.read_text():
            raise BedError(failure)
        self.bed = Bed(state)

    @contextmanager
    def use(self, *, exclusive: bool) -> Iterator[Bed]:
        with self.bed.network(), self._lock("use", fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH):
            if exclusive:
                with restored_afterwards(self.bed):
                    yield self.bed
            else:
                yield self.bed

    @contextmanager
    def _lock(self, name: str, how: int) -> Iterator[None]:
        with (self._folder / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, how)
            yield


@contextmanager
def restored_afterwards(bed: Bed) -> Iterator[None]:
    settings = bed.azure.settings()
    services = bed.supervisor.services()
    api_server = bed.state / "services/kube-apiserver.json"
    api_server_flags = api_server.read_text()
    try:
        yield
    finally:
        for name in {*bed.supervisor.services()} - {*services} | {"operator"}:
            bed.supervisor.stop(name, signal.SIGKILL)
        if not api_server.exists() or api_server.read_text() != api_server_flags:
            bed.restart_api_server()
        bed.azure.clear_faults()
        bed.azure.configure(unconfirmed=None)
        bed.azure.configure(**settings)
        webhooks.register(bed)
        _reinstall(bed)
        if bed.config.options.operator:
            bed.operator.start()


def _reinstall(bed: Bed) -> None:
    def finish_deletions() -> bool:
        """An object on its way out cannot be applied again, so let each go first."""
        leaving = False
        for crd in bed.kube.list("CustomResourceDefinition"):
            kind = crd["spec"]["names"]["kind"]
            crd_leaving = "deletionTimestamp" in crd["metadata"]
            leaving |= crd_leaving
            for held in (
                bed.kube.list(kind, "*") if crd_leaving or kind in (POLICY, PROFILE) else []
            ):
                metadata = held["metadata"]
                if "deletionTimestamp" in metadata:
                    free = {"metadata": {"finalizers": None}}
                    bed.kube.patch(kind, metadata["name"], free, metadata.get("namespace"))
        return not leaving

    eventually(finish_deletions)
    install.install(bed)
    spec = {"op": "replace", "path": "/spec", "value": install.profile(bed, "default")["spec"]}
    bed.kube.patch(PROFILE, "default", [spec], how="json")
    bed.kube.request("DELETE", bed.kube.path("Lease", namespace=OPERATOR_NAMESPACE))
