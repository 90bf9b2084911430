"""Runs a command with no route out, and without root.

    python3 -m bed.isolate PORT[,PORT...] COMMAND [ARGUMENT...]

The command gets a network namespace with nothing but loopback. This process stays outside, and
relays connections to the listed ports to the same ports of the machine's own loopback.
"""

import fcntl
import os
import socket
import struct
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from bed.network import libc
from bed.util import BedError

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def _unshare() -> None:
    uid, gid = os.getuid(), os.getgid()
    libc("unshare", _CLONE_NEWUSER | _CLONE_NEWNET, remedy="")
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", _IFF_UP))


def _run_inside(ports: list[int], command: list[str], outside: socket.socket) -> NoReturn:
    try:
        _unshare()
    except (BedError, OSError) as error:
        sys.exit(
            f"error: cannot cut `{command[0]}` off from the network, so it was not run ({error}). "
            "Allow unprivileged user namespaces; docs/testing.md says how"
        )
    # A socket stays in the network where it was made, whichever process holds it.
    listeners = [socket.create_server(("127.0.0.1", port)) for port in ports]
    socket.send_fds(outside, [b"."], [listener.fileno() for listener in listeners])
    os.execvp(command[0], command)


def _relay(listener: socket.socket) -> None:
    while True:
        inner, _ = listener.accept()
        outer = socket.create_connection(listener.getsockname())
        for ends in ((inner, outer), (outer, inner)):
            threading.Thread(target=_copy, args=ends, daemon=True).start()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(65536):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def main(ports: list[int], command: list[str]) -> int:
    ours, theirs = socket.socketpair()
    if (child := os.fork()) == 0:
        _run_inside(ports, command, theirs)
    theirs.close()
    for descriptor in socket.recv_fds(ours, 1, len(ports))[1]:
        listener = socket.socket(fileno=descriptor)
        threading.Thread(target=_relay, args=[listener], daemon=True).start()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


if __name__ == "__main__":
    sys.exit(main([int(port) for port in sys.argv[1].split(",")], sys.argv[2:]))
