"""Builds one-layer images from this machine's files and hands them to the real node."""

import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from bed.handle import Bed
from bed.util import run

PAUSE = "bed.test/pause:1"
BUSYBOX = "bed.test/busybox:1"


class Layer:
    """A root file system. Paths are absolute, and the first entry for a path wins."""

    def __init__(self) -> None:
        self._entries: dict[Path, Path | str] = {}

    def copy(self, source: Path, to: Path | None = None) -> None:
        self._entries.setdefault(to or source, source)

    def link(self, path: Path, target: str) -> None:
        self._entries.setdefault(path, target)

    def copy_libraries_of(self, programs: Iterable[Path]) -> None:
        # ldd fails for a static program, which needs none.
        listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
        for library in re.findall(r"^\s+(?:\S+ => )?(/.+) \(0x", listing, re.MULTILINE):
            self.copy(Path(library))

    def add_busybox(self) -> None:
        busybox = Path(shutil.which("busybox") or "/bin/busybox")
        self.copy(busybox, Path("/bin/busybox"))
        self.copy_libraries_of([busybox])
        for applet in run(busybox, "--list").split():
            self.link(Path("/bin", applet), "busybox")

    def pack(self) -> bytes:
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
            parents = {parent for path in self._entries for parent in path.parents[:-1]}
            for folder in sorted({Path("/tmp"), *parents}):
                entry = tarfile.TarInfo(str(folder).lstrip("/"))
                entry.type, entry.mode = tarfile.DIRTYPE, 0o1777 if entry.name == "tmp" else 0o755
                archive.addfile(entry)
            for path, source in self._entries.items():
                entry = tarfile.TarInfo(str(path).lstrip("/"))
                entry.mode = 0o755
                if isinstance(source, str):
                    entry.type, entry.linkname = tarfile.SYMTYPE, source
                    archive.addfile(entry)
                    continue
                # Python trusts its compiled files only while their sources keep their times.
                entry.size, entry.mtime = source.stat().st_size, int(source.stat().st_mtime)
                with source.open("rb") as content:
                    archive.addfile(entry, content)
        return packed.getvalue()


def ctr(bed: Bed, *args: str | Path) -> None:
    """Run containerd's client on the real node."""
    node = f"/proc/{bed.supervisor.pid_of('node')}/ns"
    enter = ("nsenter", f"--mount={node}/mnt", f"--pid={node}/pid_for_children")
    run(*enter, "ctr", "--namespace=k8s.io", *args)


def import_archive(bed: Bed, archive: Path) -> None:
    """Import an OCI or Docker archive. Avoid the tag `latest`, which the kubelet would pull."""
    ctr(bed, "images", "import", archive.resolve())


def import_layer(
    bed: Bed, name: str, layer: Layer, command: Sequence[str], env: Mapping[str, str] | None = None
) -> None:
    packed = layer.pack()
    variables = [f"{key}={value}" for key, value in {"PATH": "/bin", **(env or {})}.items()]
    config = {
        "architecture": "arm64" if platform.machine() == "aarch64" else "amd64",
        "os": "linux",
        "config": {"Cmd": command, "Env": variables},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(packed).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    files = {
        "manifest.json": json.dumps(manifest).encode(),
        "config.json": json.dumps(config).encode(),
        "layer.tar": packed,
    }
    with tempfile.NamedTemporaryFile(dir=bed.state) as image:
        with tarfile.open(image.name, "w") as archive:
            for file, content in files.items():
                entry = tarfile.TarInfo(file)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
        import_archive(bed, Path(image.name))


def import_busybox(bed: Bed) -> None:
    layer = Layer()
    layer.add_busybox()
    # A first process gets no signal that it does not handle, and would sit out its grace period.
    idle = ["/bin/sh", "-c", "trap exit TERM; sleep 2147483647 & wait"]
    for name in (PAUSE, BUSYBOX):
        import_layer(bed, name, layer, idle)
