"""An Argo CD Application on a Git repository of its own."""

import shutil
from pathlib import Path

import yaml

from bed import argocd
from bed.util import Json, run
from harness import manifests
from harness.examples import EXAMPLES
from harness.tenant import Tenant
from harness.waiting import TIMEOUT, eventually

_GIT_ENV = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}


class Repository:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.url = f"file://{folder}"
        folder.mkdir()
        self._git("init")

    def write(self, path: str, *objects: Json) -> None:
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(yaml.safe_dump_all(objects))

    def copy(self, source: Path, path: str) -> None:
        shutil.copytree(source, self.folder / path)

    def commit(self) -> str:
        self._git("add", "--all")
        self._git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "-")
        return self._git("rev-parse", "HEAD").strip()

    def _git(self, *args: str) -> str:
        return run(shutil.which("git") or "git", "-C", self.folder, *args, env=_GIT_ENV)


class Application:
    """One of the examples' Applications, pointed at `folder`. It goes when the test ends."""

    def __init__(self, tenant: Tenant, folder: Path, example: str = "argocd/apps.yaml") -> None:
        argocd.ensure_running(tenant.bed)
        self.repository = Repository(folder)
        (self.manifest,) = manifests.load(EXAMPLES / example)
        self.name = self.manifest["metadata"]["name"] = f"{tenant.name}-{folder.name}"
        self.spec: Json = self.manifest["spec"]
        self.spec["destination"].setdefault("namespace", tenant.name)
        for source in self.spec.get("sources") or [self.spec["source"]]:
            source["repoURL"] = self.repository.url
        self._kube = tenant.bed.kube.within(argocd.NAMESPACE)
        tenant.cleanup.callback(self._kube.delete, "Application", self.name)

    @property
    def status(self) -> Json:
        status: Json = self._kube.get("Application", self.name).get("status", {})
        return status

    @property
    def operation(self) -> Json:
        """The state of the sync that is running, or ran last."""
        operation: Json = self.status["operationState"]
        return operation

    def push(self, *objects: Json) -> str:
        """Commit, with `objects` as all of its manifests if given, and tell Argo CD at once."""
        if objects:
            self.repository.write(f"{self.spec['source']['path']}/all.yaml", *objects)
        revision = self.repository.commit()
        self._kube.apply(self.manifest)
        self._request_refresh()
        return revision

    def refresh(self) -> Json:
        """Have it compare Git with the cluster afresh, and return the status after that."""

        def compared() -> bool:
            metadata = self._kube.get("Application", self.name)["metadata"]
            return "argocd.argoproj.io/refresh" not in metadata.get("annotations", {})

        self._request_refresh()
        eventually(compared)
        return self.status

    def wait_for_sync(
        self, revision: str, phase: str = "Succeeded", timeout: float = TIMEOUT
    ) -> Json:
        """Return the operation once the sync of this commit has ended in `phase`."""
        __tracebackhide__ = True

        def ended() -> Json:
            status = self.status
            operation: Json = status.get("operationState", {})
            result = operation.get("syncResult", {})
            revisions = result.get("revisions") or [result.get("revision")]
            if revision not in revisions or operation["phase"] != phase:
                raise AssertionError(yaml.safe_dump(status))
            return operation

        return eventually(ended, f"the sync of {revision} has {phase}", timeout)

    def wait_until_healthy(self) -> None:
        __tracebackhide__ = True

        def healthy() -> bool:
            status = self.status
            if (status["sync"]["status"], status["health"]["status"]) != ("Synced", "Healthy"):
                raise AssertionError(yaml.safe_dump(status))
            return True

        eventually(healthy, f"{self.name} is Synced and Healthy")

    def health_of(self, kind: str) -> Json:
        """Argo CD's verdict on its only object of this kind."""
        (found,) = (one for one in self.status["resources"] if one["kind"] == kind)
        health: Json = found["health"]
        return health

    def _request_refresh(self) -> None:
        self._kube.annotate("Application", self.name, {"argocd.argoproj.io/refresh": "hard"})
