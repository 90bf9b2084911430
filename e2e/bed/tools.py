"""Finds etcd, Kubernetes and Helm: in AZBIND_BIN_DIR, on conda-forge, or as official releases."""

import fcntl
import hashlib
import os
import platform
import shutil
import sys
import tarfile
import tempfile
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from bed.util import BedError, cache_dir, run

KUBERNETES = "1.34.3"
ETCD = "3.4.16"
HELM = "4.2.0"

KUBERNETES_TOOLS = (
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubectl",
    "kubelet",
)
CONDA_PACKAGES = (
    f"kubernetes-server={KUBERNETES}",
    f"kubernetes-client={KUBERNETES}",
    f"kubernetes-node={KUBERNETES}",
    f"etcd={ETCD}",
    f"kubernetes-helm={HELM}",
)


@dataclass(frozen=True)
class Release:
    tool: str
    url: str
    checksums_url: str
    #: The tool's path inside the download, if that is an archive.
    member: str | None = None


def locate(real_node: bool = False) -> Path:
    """Return a folder that holds all the tools, fetching them the first time."""
    if named := os.environ.get("AZBIND_BIN_DIR"):
        folder = Path(named).resolve()
        needed = {*KUBERNETES_TOOLS, "etcd", "helm"} - (set() if real_node else {"kubelet"})
        if missing := sorted(tool for tool in needed if not os.access(folder / tool, os.X_OK)):
            raise BedError(
                f"AZBIND_BIN_DIR ({folder}) lacks {', '.join(missing)}: "
                "add them, or unset it to have them fetched"
            )
        return folder

    prefix = cache_dir() / f"kubernetes-{KUBERNETES}-etcd-{ETCD}-helm-{HELM}"
    with (cache_dir() / "tools.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            _fetch(prefix)
            (prefix / "complete").touch()
    return prefix / "bin"


def _fetch(prefix: Path) -> None:
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    source = "conda-forge" if conda else "their release pages"
    print(f"Fetching Kubernetes, etcd and Helm from {source} into {prefix}", file=sys.stderr)
    if conda:
        channel = ("--override-channels", "-c", "conda-forge")
        run(conda, "create", "-y", "-p", prefix, *channel, *CONDA_PACKAGES)
    else:
        for release in releases():
            download(release, prefix / "bin")


def releases() -> list[Release]:
    arch = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine())
    if platform.system() != "Linux" or not arch:
        raise BedError(
            "Kubernetes releases its servers for Linux only: "
            "install micromamba, or name a folder of binaries in AZBIND_BIN_DIR"
        )
    kubernetes = f"https://dl.k8s.io/release/v{KUBERNETES}/bin/linux/{arch}"
    etcd = f"https://github.com/etcd-io/etcd/releases/download/v{ETCD}"
    etcd_name = f"etcd-v{ETCD}-linux-{arch}"
    helm = f"https://get.helm.sh/helm-v{HELM}-linux-{arch}.tar.gz"
    return [
        *(Release(t, f"{kubernetes}/{t}", f"{kubernetes}/{t}.sha256") for t in KUBERNETES_TOOLS),
        Release("etcd", f"{etcd}/{etcd_name}.tar.gz", f"{etcd}/SHA256SUMS", f"{etcd_name}/etcd"),
        Release("helm", helm, f"{helm}.sha256sum", f"linux-{arch}/helm"),
    ]


def download(release: Release, folder: Path) -> None:
    """Put the tool into `folder`, but only if the download matches its published checksum."""
    with tempfile.TemporaryFile() as received:
        try:
            with urllib.request.urlopen(release.checksums_url, timeout=60) as response:
                expected = _published_checksum(release, response.read().decode(errors="replace"))
            with urllib.request.urlopen(release.url, timeout=60) as response:
                shutil.copyfileobj(response, received)
        except OSError as error:
            raise BedError(
                f"cannot download {release.url} ({error}): "
                "install micromamba, or name a folder of binaries in AZBIND_BIN_DIR"
            ) from None
        received.seek(0)
        actual = hashlib.file_digest(received, "sha256").hexdigest()
        if actual != expected:
            raise BedError(f"{release.url} has SHA-256 {actual}, but {expected} is published")

        received.seek(0)
        folder.mkdir(parents=True, exist_ok=True)
        if release.member:
            with tarfile.open(fileobj=received) as archive:
                member = archive.extractfile(release.member)
                if member is None:
                    raise BedError(f"{release.member} in {release.url} is not a file")
                content = member.read()
        else:
            content = received.read()
    (folder / release.tool).write_bytes(content)
    (folder / release.tool).chmod(0o755)


def _published_checksum(release: Release, listing: str) -> str:
    """Read either a bare digest or the output of sha256sum."""
    name = release.url.rpartition("/")[2]
    for digest, *names in filter(None, map(str.split, listing.splitlines())):
        if not names or names[0].lstrip("*") == name:
            return digest.lower()
    raise BedError(f"{release.checksums_url} has no checksum for {name}")
