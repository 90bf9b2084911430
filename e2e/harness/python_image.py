"""An image with this interpreter and Microsoft's SDKs, for pods on the real node."""

import fcntl
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from bed.handle import Bed
from bed.images import Layer, import_layer

PYTHON = "bed.test/python:1"
#: Holds the files of `pod_programs/`.
PROGRAMS = Path("/programs")

_SDKS = ("azure-identity", "azure-mgmt-dns", "azure-mgmt-privatedns")
_PACKAGES = Path("/packages")
_CA_FILE = Path("/etc/ssl/certs/ca-certificates.crt")
_UNUSED = {"site-packages", "dist-packages", "test", "idlelib", "tkinter", "lib2to3", "ensurepip"}


def ensure_imported(bed: Bed) -> str:
    with (bed.state / "python-image").open("a+") as done:
        fcntl.flock(done, fcntl.LOCK_EX)
        programs = sorted(Path(__file__).with_name("pod_programs").glob("*.py"))
        version = str([(program.name, program.stat().st_mtime) for program in programs])
        done.seek(0)
        if done.read() != version:
            _import(bed, programs)
            done.truncate(0)
            done.write(version)
    return PYTHON


def _import(bed: Bed, programs: list[Path]) -> None:
    interpreter = Path(sys.executable).resolve()
    stdlib = Path(sysconfig.get_path("stdlib"))
    files = {interpreter: interpreter, _CA_FILE: bed.pki.ca_file}
    files |= {PROGRAMS / program.name: program for program in programs}
    for entry in stdlib.iterdir():
        if entry.name not in _UNUSED and not entry.name.startswith("config-"):
            files |= {path: path for path in (entry, *entry.rglob("*")) if ".opt-" not in path.name}
    for distribution in _with_dependencies(_SDKS):
        inside = [file for file in distribution.files or [] if ".." not in file.parts]
        files |= {_PACKAGES / file: Path(file.locate()) for file in inside}

    layer = Layer()
    layer.add_busybox()
    layer.link(Path("/bin/python"), str(interpreter))
    for path, source in files.items():
        if source.is_file():
            layer.copy(source, path)
    layer.copy_libraries_of([interpreter, *(f for f in files.values() if f.suffix == ".so")])
    env = {
        "PYTHONPATH": str(_PACKAGES),
        "PYTHONUNBUFFERED": "1",
        "SSL_CERT_FILE": str(_CA_FILE),
        "REQUESTS_CA_BUNDLE": str(_CA_FILE),
        "AZURE_RESOURCE_MANAGER_ENDPOINT": bed.azure.url,
    }
    import_layer(bed, PYTHON, layer, ["python"], env)


def _with_dependencies(names: tuple[str, ...]) -> list[metadata.Distribution]:
    found: dict[str, metadata.Distribution] = {}
    pending = list(names)
    while pending:
        distribution = metadata.distribution(pending.pop())
        if found.setdefault(distribution.name, distribution) is distribution:
            requirements = map(Requirement, distribution.requires or [])
            pending += [r.name for r in requirements if not r.marker or r.marker.evaluate()]
    return list(found.values())
