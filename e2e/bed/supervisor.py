"""Keeps a bed's processes running.

A service is a file `services/NAME.json`. The supervisor runs what the files describe, restarts
what dies, and ends what gains a `NAME.stop`, so any process can steer it. All share one process
group and inherit one lock, which is therefore free exactly when nothing is left.
"""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bed.util import REPO, BedError, wait_for, write_atomically

TICK = 0.05
#: A service that lived for less than this waits out the rest before its restart.
MIN_LIFE = 1.0


def python_module(name: str) -> list[str]:
    return [sys.executable, "-m", f"bed.{name}"]


class Supervisor:
    """A handle on the supervisor of the bed in `state`."""

    def __init__(self, state: Path) -> None:
        self._state = state

    @property
    def pid(self) -> int:
        return int((self._state / "supervisor.pid").read_text())

    def launch(self, owner_pid: int | None) -> None:
        for folder in ("services", "logs"):
            (self._state / folder).mkdir()
        with (self._state / "supervisor.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            arguments = (str(lock.fileno()), str(owner_pid or 0))
            with self.log_file("supervisor").open("w") as log:
                process = subprocess.Popen(
                    [*python_module("supervisor"), *arguments],
                    cwd=self._state,
                    env=self._base_env(),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,
                )
        write_atomically(self._state / "supervisor.pid", str(process.pid))

    def is_running(self) -> bool:
        try:
            with (self._state / "supervisor.lock").open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except (FileNotFoundError, NotADirectoryError):
            pass
        return False

    def shut_down(self) -> None:
        # While the lock is held the group exists, so its id cannot have gone to a stranger.
        # Asked first, the supervisor also reaps its children.
        for send, how, patience in ((os.kill, signal.SIGTERM, 5), (os.killpg, signal.SIGKILL, 60)):
            if self.is_running():
                with suppress(ProcessLookupError, BedError):
                    send(self.pid, how)
                    wait_for("the bed to stop", lambda: not self.is_running(), patience)
        if self.is_running():
            raise BedError(f"some process still holds {self._state / 'supervisor.lock'}")
        for pid_file in self._state.glob("*.pid"):
            pid_file.unlink()

    def start(
        self, name: str, argv: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> None:
        """Run a service with `env` and next to nothing of the user's environment."""
        service = {"argv": list(map(str, argv)), "env": {**self._base_env(), **(env or {})}}
        write_atomically(self._state / "services" / f"{name}.json", json.dumps(service))

    def stop(self, name: str, how: signal.Signals = signal.SIGKILL) -> None:
        """End a service and keep it down."""
        write_atomically(self._state / "services" / f"{name}.stop", str(how.value))
        wait_for(f"{name} to stop", lambda: not (self._state / f"services/{name}.stop").exists())

    def services(self) -> list[str]:
        return sorted(path.stem for path in (self._state / "services").glob("*.json"))

    def pid_of(self, name: str) -> int | None:
        try:
            return int((self._state / f"{name}.pid").read_text())
        except FileNotFoundError:
            return None

    def log_file(self, name: str) -> Path:
        return self._state / "logs" / f"{name}.log"

    def _base_env(self) -> dict[str, str]:
        return {
            "PATH": f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin",
            "HOME": str(self._state),
            "PYTHONPATH": str(REPO / "e2e"),
            "PYTHONUNBUFFERED": "1",
        }


@dataclass
class _Child:
    process: "subprocess.Popen[bytes]"
    started: float
    signalled: bool = False


def _spawn(name: str, lock: int) -> _Child:
    service = json.loads(Path(f"services/{name}.json").read_text())
    with Path(f"logs/{name}.log").open("a") as log:
        process = subprocess.Popen(
            service["argv"], env=service["env"], stdout=log, stderr=log, pass_fds=[lock]
        )
    write_atomically(Path(f"{name}.pid"), f"{process.pid}\n")
    return _Child(process, time.monotonic())


def _tend(name: str, children: dict[str, _Child], lock: int) -> None:
    child = children.get(name)
    stop = Path(f"services/{name}.stop")
    if child and child.process.poll() is None:
        if not child.signalled and stop.exists():
            child.process.send_signal(int(stop.read_text()))
            child.signalled = True
        return
    Path(f"{name}.pid").unlink(missing_ok=True)
    if stop.exists():
        children.pop(name, None)
        Path(f"services/{name}.json").unlink(missing_ok=True)
        stop.unlink()
    elif not child or time.monotonic() - child.started > MIN_LIFE:
        if child:
            print(f"{name} ended with status {child.process.returncode}; restarting it")
        children[name] = _spawn(name, lock)


def _supervise(lock: int, owner_pid: int) -> None:
    children: dict[str, _Child] = {}
    try:
        # This ends by an exception: on SIGTERM, or once the owner or the state folder is gone.
        while True:
            if owner_pid:
                os.kill(owner_pid, 0)
            files = os.listdir("services")
            for name in {file.rpartition(".")[0] for file in files if not file.startswith(".")}:
                _tend(name, children, lock)
            time.sleep(TICK)
    except BaseException as reason:
        print(f"stopping the bed: {reason!r}")
        for child in children.values():
            child.process.kill()
        for child in children.values():
            child.process.wait()
    finally:
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("asked to"))
    _supervise(*map(int, sys.argv[1:]))
