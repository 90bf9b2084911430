"""The private network of a bed with a real node: one bridge, and no route out."""

import ctypes
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bed.config import API_SERVICE_ADDRESS, NODE_ADDRESS
from bed.util import BedError, run

BRIDGE = "cni0"
_CLONE_NEWNET = 0x40000000
_NEEDS_ROOT = ". A real node needs root, with CAP_SYS_ADMIN"


def libc(function: str, *arguments: int, remedy: str = _NEEDS_ROOT) -> None:
    """Python has `os.unshare` and `os.setns` only from 3.12."""
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        cause = os.strerror(ctypes.get_errno())
        raise BedError(f"{function}: {cause}{remedy}")


@contextmanager
def _coming_back() -> Iterator[None]:
    with Path("/proc/thread-self/ns/net").open() as origin:
        try:
            yield
        finally:
            libc("setns", origin.fileno(), _CLONE_NEWNET)


@contextmanager
def joined(pid: int) -> Iterator[None]:
    """Put this thread, and the threads and processes that it starts, in the network of `pid`."""
    with _coming_back(), Path(f"/proc/{pid}/ns/net").open() as target:
        libc("setns", target.fileno(), _CLONE_NEWNET)
        yield


@contextmanager
def created() -> Iterator[None]:
    """Like `joined`, with a new network that lasts as long as any process in it."""
    with _coming_back():
        libc("unshare", _CLONE_NEWNET)
        # A fixed MAC address, or the bridge would take that of whichever pod came last.
        commands = f"""
            link set lo up
            link add {BRIDGE} address 02:00:00:00:00:01 type bridge
            address add {NODE_ADDRESS}/24 dev {BRIDGE}
            address add {API_SERVICE_ADDRESS}/32 dev {BRIDGE}
            link set {BRIDGE} up
        """
        run(shutil.which("ip") or "/sbin/ip", "-batch", "-", stdin=commands.strip())
        yield
