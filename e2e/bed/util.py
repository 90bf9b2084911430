"""Small tools that the whole bed uses."""

import os
import random
import shlex
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Json = dict[str, Any]

REPO = Path(__file__).resolve().parents[2]


class BedError(Exception):
    """A failure whose message is all that the user needs."""


def wait_for(what: str, probe: Callable[[], T | None], timeout: float = 180) -> T:
    """Return the first truthy result of `probe`, which may fail to connect meanwhile."""
    deadline = time.monotonic() + timeout
    while True:
        cause = ""
        try:
            if result := probe():
                return result
        except OSError as error:
            cause = f": {error}"
        if time.monotonic() > deadline:
            raise BedError(f"gave up waiting for {what} after {timeout:g} s{cause}")
        time.sleep(0.05)


def free_port() -> int:
    """Pick below the ephemeral range, so no outgoing connection takes the port before its owner."""
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def write_atomically(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_text(text)
    draft.replace(path)


def run(*argv: str | Path, stdin: str | None = None, env: Mapping[str, str] | None = None) -> str:
    """Run a command that must succeed, and return its output."""
    try:
        done = subprocess.run(argv, input=stdin or "", env=env, capture_output=True, text=True)
    except FileNotFoundError:
        raise BedError(f"the bed needs `{argv[0]}`: install it") from None
    if done.returncode != 0:
        raise BedError(f"`{shlex.join(map(str, argv))}` failed:\n{done.stderr or done.stdout}")
    return done.stdout


def cache_dir() -> Path:
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "azbind"
    path.mkdir(parents=True, exist_ok=True)
    return path


def read_lines(path: Path) -> list[str]:
    """The complete lines of a file that may still be growing, or not exist yet."""
    return path.read_text(errors="replace").split("\n")[:-1] if path.exists() else []
