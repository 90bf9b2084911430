"""Gives the real node control groups of its own, which it sees as the root."""

import os
from pathlib import Path

from bed.network import libc
from bed.util import read_lines, run, wait_for

_ROOT = Path("/sys/fs/cgroup")
_CLONE_NEWCGROUP = 0x02000000


def isolate(name: str, record: Path) -> None:
    """Call in a private mount namespace. `record` lists the groups made, for `remove`."""
    if (_ROOT / "cgroup.controllers").exists():
        _isolate_v2(name, record)
    else:
        _isolate_v1(name, record)


def _enter(group: Path, record: Path) -> None:
    with record.open("a") as listing:
        print(group, file=listing)
    group.mkdir(exist_ok=True)
    # A new v1 cpuset is empty, and takes no process until it is filled.
    for setting in ("cpuset.cpus", "cpuset.mems"):
        if (group / "tasks").exists() and (group / setting).exists():
            (group / setting).write_text((group.parent / setting).read_text())
    (group / "cgroup.procs").write_text("0")


def _isolate_v1(name: str, record: Path) -> None:
    # Below the caller's own groups, so that pods stay within the caller's limits.
    hierarchies = {}
    for line in read_lines(Path("/proc/self/cgroup")):
        _, controllers, own = line.split(":", 2)
        mount = _ROOT / controllers.removeprefix("name=")
        if controllers and mount.is_dir():
            parent = mount / own.lstrip("/")
            _enter((parent if parent.is_dir() else mount) / name, record)
            hierarchies[mount] = f"none,{controllers}" if "name=" in controllers else controllers
    libc("unshare", _CLONE_NEWCGROUP)
    run("mount", "-t", "tmpfs", "tmpfs", _ROOT)
    for mount, options in hierarchies.items():
        mount.mkdir()
        run("mount", "-t", "cgroup", "-o", options, "cgroup", mount)


def _isolate_v2(name: str, record: Path) -> None:
    # A v2 group that holds processes cannot pass controllers down. So the node goes below the
    # root rather than below the caller, and then moves itself to a leaf.
    _enter(_ROOT / name, record)
    libc("unshare", _CLONE_NEWCGROUP)
    run("umount", "--lazy", _ROOT)
    run("mount", "-t", "cgroup2", "cgroup2", _ROOT)
    (_ROOT / "node").mkdir(exist_ok=True)
    (_ROOT / "node/cgroup.procs").write_text("0")
    controllers = (_ROOT / "cgroup.controllers").read_text().split()
    (_ROOT / "cgroup.subtree_control").write_text(" ".join(f"+{c}" for c in controllers))


def remove(record: Path) -> None:
    def all_removed() -> bool:
        for group in read_lines(record):
            for folder, _, _ in os.walk(group, topdown=False):
                Path(folder).rmdir()
        return True

    # A group is busy until the kernel has ended the last of its processes.
    wait_for("the node's control groups to empty", all_removed, 60)
    record.unlink(missing_ok=True)
