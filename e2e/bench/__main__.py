"""The command line behind `make bench`."""

import argparse
import json
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from statistics import mean

from bed.util import REPO, BedError, Json, write_atomically
from bench import bad_days, paced, plot, table
from bench.admission import admission
from bench.kinds import kinds
from bench.opentofu import opentofu
from bench.rig import FULL, QUICK, Rig, Sizes
from bench.scale import large, scale

SCENARIOS: dict[str, Callable[[Rig], Json]] = {
    scenario.__name__: scenario
    for scenario in (
        *(paced.single, paced.burst, paced.fairness, paced.quarantine, paced.drift, paced.narrow),
        *(bad_days.profile_edit, bad_days.outage, bad_days.throttling, bad_days.missing_scopes),
        *(kinds, opentofu, scale, large, admission),
    )
}
#: These mostly wait for Azure, each on a simulator of its own, so they run side by side.
WAITERS = ("burst", "fairness", "quarantine", "drift", "narrow")
BAD_DAYS = ("profile_edit", "outage", "throttling", "missing_scopes")


def measure(rig: Rig, name: str, folder: Path) -> None:
    """Keep the scenario's result in `folder`. A failure leaves none, not even an older one."""
    print(f"{name}: started")
    kept, began, loads, over = folder / f"{name}.json", time.time(), [], threading.Event()

    def sample_load() -> None:
        while not over.wait(2):
            loads.append(os.getloadavg()[0])

    threading.Thread(target=sample_load, daemon=True).start()
    kept.unlink(missing_ok=True)
    try:
        result = SCENARIOS[name](rig)
        when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(began))
        run = {"began": when, "seconds": time.time() - began, "load": mean(loads)}
        write_atomically(kept, json.dumps(result | {"run": run}, indent=1))
        print(f"{name}: done in {run['seconds']:.0f} s")
    except Exception as error:
        cause = error if isinstance(error, BedError) else traceback.format_exc()
        print(f"{name}: FAILED: {cause}", file=sys.stderr)
    finally:
        over.set()


def measure_all(rig: Rig, names: list[str], folder: Path) -> None:
    def start(*some: str) -> list[threading.Thread]:
        threads = [
            threading.Thread(target=measure, args=(rig, name, folder), daemon=True)
            for name in some
            if name in names
        ]
        for thread in threads:
            thread.start()
        return threads

    def finish(threads: list[threading.Thread]) -> None:
        for thread in threads:
            thread.join()

    finish(start("single"))
    slowest = start("opentofu")
    finish(start(*WAITERS))
    finish(start(*BAD_DAYS))
    finish(start("scale") + slowest)
    for name in "kinds", "admission", "large":
        finish(start(name))


def report(results: table.Results, sizes: Sizes) -> None:
    numbers = {
        "fleet": sizes.fleet,
        "deadline": round(sizes.fleet * 1.1),
        "large": sizes.large,
        "largePods": sizes.large * 2,
        "least": sizes.growth[0],
        "most": sizes.growth[-1],
        "pods": sizes.growth[-1] * sizes.pods_per_binding,
    }
    print("\nAzure is simulated, and the propagation delay is zero.\n")
    print(table.render(results, {name: f"{number:,}" for name, number in numbers.items()}), "\n")
    for name, result in results.items():
        print(
            "{:14} {began}, {seconds:.0f} s, load average {load:.1f}".format(name, **result["run"])
        )
    if "opentofu" not in results:
        print("\nNO COMPARISON: OpenTofu has no result. Run `make bench ARGS=opentofu`.")


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench", description="Measure the operator.")
    add = parser.add_argument
    add("names", nargs="*", metavar="SCENARIO", help=f"of {', '.join(SCENARIOS)}; by default all")
    add("--quick", action="store_true", help="tiny sizes, for work on the benchmark itself")
    add("--report", action="store_true", help="measure nothing, and print the kept results")
    add("--plot", type=Path, metavar="FILE", help="write the plot of `scale` here")
    add("--operator", type=Path, default=REPO / "dist/azbind-operator", metavar="FILE")
    add("--results", type=Path, metavar="FOLDER", help="by default under .cache/bench")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in SCENARIOS]:
        parser.error(f"no scenario is named {unknown[0]}: choose from {', '.join(SCENARIOS)}")

    sizes = QUICK if args.quick else FULL
    folder = args.results or REPO / ".cache/bench" / ("quick" if args.quick else "full")
    folder.mkdir(parents=True, exist_ok=True)
    names = [] if args.report else args.names or list(SCENARIOS)
    measure_all(Rig(args.operator.resolve(), sizes), names, folder)

    files = {name: folder / f"{name}.json" for name in SCENARIOS}
    results = {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}
    report(results, sizes)
    if args.plot:
        if "scale" not in results:
            parser.error("the plot needs a result of `scale`")
        args.plot.write_text(plot.render(results["scale"]["steps"]))
    # A missed target is a result. Only a scenario that could not be measured is a failure.
    return int(any(name not in results for name in names))


if __name__ == "__main__":
    sys.exit(main())
