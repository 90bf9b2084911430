"""The same Azure objects made and checked by OpenTofu with azurerm, on a simulator of its own."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from bed.azure import Azure
from bed.opentofu import environment, locate
from bed.util import BedError, Json, run
from bench.calls import tally
from bench.rig import DNS_GROUP, LIKE_AZURE, UNLIMITED, Key, Rig, keys_in
from harness.simulator import lone_simulator

#: It polls each new assignment for 20 s, so at its default of 10 a fleet takes over 16 minutes.
PARALLELISM = 50
#: Seconds after which a command is stopped and reported as unfinished.
LIMIT = 600


def opentofu(rig: Rig) -> Json:
    """One binding's objects, then a fleet's, then a plan that finds no drift in those."""
    programs = locate()
    with tempfile.TemporaryDirectory(prefix="azbind-bench-") as temporary:
        folder = Path(temporary)
        with lone_simulator(folder) as (azure, pki):
            for group in ("identities", "dns"):
                azure.owner.create_group(group)
            solo = Project(programs, folder / "solo", azure, pki.ca_file, keys_in("solo", 1))
            keys = keys_in("fleet", rig.sizes.fleet)
            fleet = Project(programs, folder / "fleet", azure, pki.ca_file, keys)
            figures: Json = {"bindings": len(keys), "single": solo.run("apply", "-auto-approve")}
            figures["burst"] = fleet.run("apply", "-auto-approve")
            if figures["burst"]["finished"]:
                figures["check"] = fleet.run("plan", "-detailed-exitcode")
            return figures


class Project:
    def __init__(
        self, programs: Path, folder: Path, azure: Azure, ca_file: Path, keys: list[Key]
    ) -> None:
        self._tofu, self._folder, self._azure = programs / "bin/tofu", folder, azure
        # Nothing is inherited, so it knows of no Azure but the simulator.
        self._env = {"HOME": str(folder), **environment(azure, ca_file)}
        arm = azure.owner
        azure.configure(**UNLIMITED)
        for key in keys:
            arm.create_zone("dns", key.zone)
        azure.configure(**LIKE_AZURE)
        variables = {
            "simulator": azure.url.removeprefix("https://"),
            "dns_group": arm.id(DNS_GROUP),
            "zones": {"-".join(key): arm.id(key.zone_scope) for key in keys},
        }
        folder.mkdir()
        shutil.copy(Path(__file__).with_name("main.tf"), folder)
        (folder / "terraform.tfvars.json").write_text(json.dumps(variables))
        run(
            self._tofu, f"-chdir={folder}", "init", f"-plugin-dir={programs}/plugins", env=self._env
        )

    def run(self, *args: str) -> Json:
        command = [self._tofu, *args, "-no-color", "-input=false", f"-parallelism={PARALLELISM}"]
        offset, began, log = len(self._azure.requests()), time.time(), self._folder / "log"
        with log.open("w") as output:
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=self._folder,
                env=self._env,
                stdout=output,
                stderr=output,
            )
        limit = threading.Timer(LIMIT, os.kill, (process.pid, signal.SIGTERM))
        limit.start()
        _, status, usage = os.wait4(process.pid, 0)
        limit.cancel()
        process.returncode, seconds = os.waitstatus_to_exitcode(status), time.time() - began
        # A plan that runs out of retries is a result too.
        has_given_up = args[0] == "plan" and "429 Too Many Requests" in log.read_text()
        if process.returncode and seconds < LIMIT and not has_given_up:
            raise BedError(f"`tofu {args[0]}` failed:\n{log.read_text()[-2000:]}")
        # Its listing of resource providers is a cost of starting, and is not held against it.
        calls = [c for c in self._azure.requests(offset) if not c["path"].endswith("/providers")]
        outcome = {"finished": not process.returncode, "peakMiB": usage.ru_maxrss / 1024}
        return {"seconds": seconds, **outcome, **tally(calls)}
