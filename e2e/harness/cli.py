"""Running the azbind command line, and reading what it prints."""

import json
import os
import pty
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from bed.util import Json
from harness.tenant import Tenant

#: Changes to the environment that leave the user with no Azure credential in it.
SIGNED_OUT = {"AZURE_CLIENT_ID": None, "AZURE_CLIENT_SECRET": None}


def documents(*objects: Json) -> str:
    return yaml.safe_dump_all(objects, sort_keys=False)


def report(tenant: Tenant, *args: str | Path, exit_code: int = 0, **how: Any) -> Json:
    """The command's output as data, once it has ended with this code."""
    __tracebackhide__ = True
    done = tenant.azbind(*args, "-o", "json", check=False, **how)
    if done.returncode != exit_code:
        raise AssertionError(f"ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    data: Json = json.loads(done.stdout)
    return data


def on_terminal(argv: list[str | Path], env: Mapping[str, str], typed: str = "") -> tuple[int, str]:
    """The exit code and all output of a command that runs on a pseudo-terminal."""
    ours, theirs = pty.openpty()
    env = {name: value for name, value in env.items() if name != "NO_COLOR"} | {"TERM": "xterm"}
    with subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        os.write(ours, typed.encode())
        shown = b""
        # Linux reports the end of a terminal's output as an error.
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return process.returncode, shown.decode()
