"""The command line behind `make chaos`, `make soak` and `make planted`."""

import argparse
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from chaos import planted, seeds, soak, sweep, trials
from chaos.cases import WITH_POINTS, AzureCall
from chaos.experiment import RunOptions
from chaos.trials import Result


def run_sweep(options: RunOptions, args: argparse.Namespace) -> bool:
    points = trials.find_points(options, WITH_POINTS)
    print(f"{'scenario':40} Azure reads  Azure writes  Kubernetes writes")
    for scenario, found in points.items():
        kinds = Counter(point.is_write if isinstance(point, AzureCall) else None for point in found)
        print(f"{scenario.name:40} {kinds[False]:11} {kinds[True]:13} {kinds[None]:18}")
    cases = {}
    for trial, planned in sweep.all_cases(points).items():
        chosen = [case for case in planned if args.only.search(f"{trial.name}: {case}")]
        cases[trial] = sweep.sample(chosen, args.sample, args.seed) if args.sample else chosen
    print(f"{sum(map(len, cases.values()))} cases; seed {args.seed}")

    results: dict[str, list[Result]] = {}
    for trial, batch in sweep.sweep(options, cases):
        results.setdefault(trial.name, []).extend(batch)
        _report(trial.name, batch)
    print("\nIn all:")
    for name, all_of_trial in results.items():
        print(_summary(name, all_of_trial))
    return bool(results) and not any(one.violations for some in results.values() for one in some)


def run_soak(options: RunOptions, args: argparse.Namespace) -> bool:
    deadline, seed = time.monotonic() + args.minutes * 60, args.seed
    results: list[Result] = []
    while not results or time.monotonic() < deadline:
        batch = soak.one_round(options, seed)
        _report(f"seed {seed}", batch)
        results += batch
        seed += 1
    print(_summary("histories in all", results))
    return not any(one.violations for one in results)


def run_planted(options: RunOptions, args: argparse.Namespace) -> bool:
    bugs = [bug for bug in planted.BUGS if args.only.search(bug.name)]
    build_dir, escaped = planted.build(), False
    for bug in bugs:
        caught = planted.detect(options, build_dir, bug)
        print(f"{bug.name}: {caught or f'NOT CAUGHT by the rule {bug.rule!r}'}")
        escaped |= not caught
    return bool(bugs) and not escaped


def _report(name: str, results: list[Result]) -> None:
    print(_summary(name, results), *(one for one in results if one.violations), sep="\n  ")


def _summary(name: str, results: list[Result]) -> str:
    points, reached = sum(one.points for one in results), sum(one.reached for one in results)
    failed = sum(bool(one.violations) for one in results)
    reach = f"; {reached} of {points} points reached" if points else ""
    return f"{name:30} {len(results):4} run, {failed} with violations{reach}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m chaos", description=__doc__)
    parser.add_argument("--build-dir", help="folder of the binaries (default: target/debug)")
    parser.add_argument(
        "--timeout", "--patience", type=float, default=RunOptions.timeout, help="seconds for a wait"
    )
    commands = parser.add_subparsers(required=True)
    sweeping = commands.add_parser("sweep", help="crashes and faults at every point")
    sweeping.set_defaults(run=run_sweep)
    sweeping.add_argument("--sample", type=int, help="at most so many cases of each trial")
    soaking = commands.add_parser("soak", help="random histories")
    soaking.set_defaults(run=run_soak)
    soaking.add_argument("--minutes", type=float, default=10, help="when to start no more rounds")
    planting = commands.add_parser("planted", help="show that the checker catches planted bugs")
    planting.set_defaults(run=run_planted)
    for command in (sweeping, soaking):
        command.add_argument(
            "--seed",
            type=int,
            default=seeds.from_environment(seeds.fresh()),
            help=f"default: ${seeds.VARIABLE}, or a random one",
        )
    for command in (sweeping, planting):
        command.add_argument("--only", type=re.compile, default="", help="a regex for names")
    args = parser.parse_args()

    folder = Path(tempfile.mkdtemp(prefix="azbind-chaos-"))
    passed = args.run(RunOptions(folder, args.build_dir, timeout=args.timeout), args)
    if not any(folder.iterdir()):
        folder.rmdir()
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
