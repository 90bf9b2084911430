"""The real Argo CD beside a bed: its application controller, its repo server and Redis."""

import fcntl
import os
import secrets
from pathlib import Path

from bed import tools
from bed.control_plane import write_kubeconfig
from bed.handle import Bed
from bed.kube import schemaless_crd
from bed.util import REPO, Json, free_port, is_listening, wait_for

NAMESPACE = "argocd"
HEALTH_CHECKS = REPO / "config/examples/argocd/health.yaml"
_CONTROLLER = "argocd-application-controller"
_REPO_SERVER = "argocd-repo-server"


def ensure_running(bed: Bed) -> None:
    """Start it unless it runs, so that the tests of one bed share it. It ends with the bed."""
    with (bed.state / "argocd.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _CONTROLLER not in bed.supervisor.services():
            _install(bed)
            _start(bed)
        # As docs/gitops.md has it. A bed that is kept between runs gets the latest checks.
        patch = ("patch", "configmap", "argocd-cm", "--patch-file", HEALTH_CHECKS)
        bed.run("kubectl", "-n", NAMESPACE, *patch)


def unlock_files(state: Path) -> None:
    """The repo server keeps its clones unreadable, so that only root could delete a stopped bed."""
    for parent, folders, _ in os.walk(state / "argocd"):
        for folder in folders:
            if not (path := Path(parent, folder)).is_symlink():
                path.chmod(0o700)


def _install(bed: Bed) -> None:
    def own(api_version: str, kind: str, name: str, **fields: Json) -> Json:
        metadata = {"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}

    anything = {
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    }
    for manifest in (
        schemaless_crd("argoproj.io/v1alpha1", "Application"),
        schemaless_crd("argoproj.io/v1alpha1", "AppProject"),
        own("v1", "Namespace", NAMESPACE),
        own("v1", "ConfigMap", "argocd-cm"),
        own("v1", "Secret", "argocd-secret", stringData={"server.secretkey": secrets.token_hex()}),
        own("argoproj.io/v1alpha1", "AppProject", "default", spec=anything),
    ):
        bed.kube.within(NAMESPACE).apply(manifest, manager="bed")


def _start(bed: Bed) -> None:
    home = bed.state / "argocd"
    folders = (
        "TMPDIR",
        "ARGOCD_SSH_DATA_PATH",
        "ARGOCD_TLS_DATA_PATH",
        "ARGOCD_PLUGINSOCKFILEPATH",
    )
    for name in folders:
        (home / name).mkdir(parents=True, exist_ok=True)
    kubeconfig = write_kubeconfig(bed, home / "kubeconfig", bed.config.admin_token, NAMESPACE)
    env = {
        **{name: str(home / name) for name in folders},
        "PATH": f"{bed.bin}:{os.environ.get('PATH', os.defpath)}",
        "KUBECONFIG": str(kubeconfig),
        # By default every repo server on the machine shares one. Relative, since it must be short.
        "ARGOCD_ASK_PASS_SOCK": "argocd/ask-pass.sock",
        "ARGOCD_FAKE_IN_CLUSTER": "true",
        "ARGOCD_GPG_ENABLED": "false",
    }

    def start(role: str, *flags: str) -> None:
        common = (f"--redis=127.0.0.1:{redis}", f"--metrics-port={free_port()}", "--logformat=text")
        argv = [str(tools.program("argocd")), *common, *flags]
        bed.supervisor.start(role, argv, env | {"ARGOCD_BINARY_NAME": role})

    redis, repo_server = free_port(), free_port()
    in_memory = ("--bind", "127.0.0.1", "--port", str(redis), "--save", "")
    bed.supervisor.start("redis", [tools.program("redis-server"), *in_memory])
    wait_for("Redis", lambda: is_listening(redis))
    loopback = ("--address=127.0.0.1", "--metrics-address=127.0.0.1")
    start(_REPO_SERVER, *loopback, f"--port={repo_server}", "--disable-tls")
    wait_for("Argo CD's repo server", lambda: is_listening(repo_server))
    start(
        _CONTROLLER,
        f"--repo-server=127.0.0.1:{repo_server}",
        "--repo-server-plaintext",
        "--persist-resource-health",
    )
