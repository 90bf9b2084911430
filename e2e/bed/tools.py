"""Finds the real programs: in AZBIND_BIN_DIR, on conda-forge, or as their makers' releases.

`python3 -m bed.tools` fetches all that the tests need, ahead of them.
"""

import fcntl
import hashlib
import os
import platform
import shutil
import sys
import tarfile
import tempfile
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bed.util import BedError, cache_dir, run

#: Kubernetes and Helm, by the value of AZBIND_VERSIONS. `oldest` is what the docs promise.
VERSIONS = {"current": ("1.34.3", "4.2.0"), "oldest": ("1.30.3", "3.19.0")}
ETCD = "3.4.16"
ARGO_CD = "3.4.3"
REDIS = "8.8.0"
FLUX = "2.8.8"
JQ = "1.8.2"
TOFU = "1.11.5"
AZURERM = "4.74.0"

KUBERNETES_TOOLS = (
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubectl",
    "kubelet",
)


@dataclass(frozen=True)
class Release:
    tool: str
    url: str
    checksums_url: str
    #: The tool's path inside the download, if that is an archive.
    member: str | None = None


@dataclass(frozen=True)
class Package:
    """Programs that are fetched together, into a folder of the cache called `name`."""

    name: str
    conda: tuple[str, ...]
    #: Given a processor architecture, the downloads for a machine without conda.
    releases: Callable[[str], list[Release]] | None = None


def _kubernetes() -> Package:
    chosen = os.environ.get("AZBIND_VERSIONS") or "current"
    if chosen not in VERSIONS:
        raise BedError(f"AZBIND_VERSIONS is {chosen!r}: set it to {' or '.join(VERSIONS)}")
    version, helm_version = VERSIONS[chosen]

    def releases(arch: str) -> list[Release]:
        k8s = f"https://dl.k8s.io/release/v{version}/bin/linux/{arch}"
        etcd = f"https://github.com/etcd-io/etcd/releases/download/v{ETCD}"
        folder = f"etcd-v{ETCD}-linux-{arch}"
        helm = f"https://get.helm.sh/helm-v{helm_version}-linux-{arch}.tar.gz"
        return [
            *(Release(tool, f"{k8s}/{tool}", f"{k8s}/{tool}.sha256") for tool in KUBERNETES_TOOLS),
            Release("etcd", f"{etcd}/{folder}.tar.gz", f"{etcd}/SHA256SUMS", f"{folder}/etcd"),
            Release("helm", helm, f"{helm}.sha256sum", f"linux-{arch}/helm"),
        ]

    parts = (f"kubernetes-{part}={version}" for part in ("server", "client", "node"))
    return Package(
        f"kubernetes-{version}-etcd-{ETCD}-helm-{helm_version}",
        (*parts, f"etcd={ETCD}", f"kubernetes-helm={helm_version}"),
        releases,
    )


def _argo_cd_releases(arch: str) -> list[Release]:
    page = f"https://github.com/argoproj/argo-cd/releases/download/v{ARGO_CD}"
    return [Release("argocd", f"{page}/argocd-linux-{arch}", f"{page}/cli_checksums.txt")]


def _flux_releases(arch: str) -> list[Release]:
    stem = f"https://github.com/fluxcd/flux2/releases/download/v{FLUX}/flux_{FLUX}"
    return [Release("flux", f"{stem}_linux_{arch}.tar.gz", f"{stem}_checksums.txt", "flux")]


def _jq_releases(arch: str) -> list[Release]:
    page = f"https://github.com/jqlang/jq/releases/download/jq-{JQ}"
    return [Release("jq", f"{page}/jq-linux-{arch}", f"{page}/sha256sum.txt")]


#: What some tests need beside the bed. Redis releases no binaries.
PROGRAMS = {
    "argocd": Package(f"argocd-{ARGO_CD}", (f"argocd-cli={ARGO_CD}",), _argo_cd_releases),
    "redis-server": Package(f"redis-{REDIS}", (f"redis-server={REDIS}",)),
    "flux": Package(f"flux-{FLUX}", (f"flux={FLUX}",), _flux_releases),
    "jq": Package(f"jq-{JQ}", (f"jq={JQ}",), _jq_releases),
}
#: It is of no use without its provider, so it has no single program to look for.
OPENTOFU = Package(
    f"opentofu-{TOFU}-azurerm-{AZURERM}",
    (f"opentofu={TOFU}", f"terraform-provider-azurerm={AZURERM}"),
)


def locate(real_node: bool = False) -> Path:
    """Return a folder that holds etcd, Kubernetes and Helm, fetching them the first time."""
    if named := os.environ.get("AZBIND_BIN_DIR"):
        folder = Path(named).resolve()
        needed = {*KUBERNETES_TOOLS, "etcd", "helm"} - (set() if real_node else {"kubelet"})
        if missing := sorted(tool for tool in needed if not os.access(folder / tool, os.X_OK)):
            raise BedError(
                f"AZBIND_BIN_DIR ({folder}) lacks {', '.join(missing)}: "
                "add them, or unset it to have them fetched"
            )
        return folder
    return fetch(_kubernetes())


def program(name: str) -> Path:
    """Return the path of one of `PROGRAMS`, fetching it the first time."""
    if named := shutil.which(name, path=os.environ.get("AZBIND_BIN_DIR", "")):
        return Path(named).resolve()
    package = PROGRAMS[name]
    if not (package.releases or _conda()) and (installed := shutil.which(name)):
        return Path(installed)
    return fetch(package) / name


def fetch(package: Package) -> Path:
    """Return the folder of the package's programs, which are downloaded only once."""
    prefix = cache_dir() / package.name
    with (cache_dir() / "tools.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            _install(package, prefix)
            (prefix / "complete").touch()
    return prefix / "bin"


def _conda() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def _install(package: Package, prefix: Path) -> None:
    if conda := _conda():
        print(f"Fetching {package.name} from conda-forge into {prefix}", file=sys.stderr)
        channel = ("--override-channels", "-c", "conda-forge")
        run(conda, "create", "-y", "-p", prefix, *channel, *package.conda)
    elif package.releases:
        print(f"Fetching {package.name} from its release pages into {prefix}", file=sys.stderr)
        for release in package.releases(_architecture()):
            download(release, prefix / "bin")
    else:
        raise BedError(
            f"install {package.conda[0].partition('=')[0]}, or micromamba to have it fetched"
        )


def _architecture() -> str:
    arch = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine())
    if platform.system() != "Linux" or not arch:
        raise BedError(
            "Kubernetes releases its servers for Linux only: "
            "install micromamba, or name a folder of binaries in AZBIND_BIN_DIR"
        )
    return arch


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


if __name__ == "__main__":
    try:
        locate()
        for wanted in PROGRAMS:
            program(wanted)
        if _conda():
            fetch(OPENTOFU)
    except BedError as error:
        sys.exit(f"error: {error}")
