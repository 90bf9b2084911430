"""The command behind `make up`, `make reload` and `make down`."""

import argparse
import json
import os
import sys
from pathlib import Path

from bed import launch
from bed.config import Options
from bed.handle import Bed
from bed.https import HttpError
from bed.util import REPO, BedError, Json


def json_object(text: str) -> Json:
    if not isinstance(parsed := json.loads(text), dict):
        raise ValueError(text)
    return parsed


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bed", description="azbind's test bed")
    parser.add_argument("--state", type=Path, default=REPO / ".bed", help="the bed's folder")
    commands = parser.add_subparsers(dest="command", required=True)
    up = commands.add_parser("up", help="start a bed in the background")
    up.add_argument("--node", choices=("stand-in", "real"), default="stand-in")
    up.add_argument("--simulator", type=json_object, default={}, help="its settings, as JSON")
    up.add_argument("--clock-speed", type=int, help="run the simulator's clock this much faster")
    up.add_argument("--no-operator", action="store_true", help="do not run the operator")
    up.add_argument("--no-install", action="store_true", help="nor install CRDs, RBAC and profile")
    up.add_argument("--build-dir", type=os.path.abspath, help="folder of the azbind binaries")
    commands.add_parser("reload", help="take up a rebuilt operator and CLI, the CRDs and the chart")
    commands.add_parser("down", help="stop the bed and all that it started")
    return parser.parse_args()


def up(arguments: argparse.Namespace) -> None:
    speed = {"clockSpeed": arguments.clock_speed} if arguments.clock_speed else {}
    options = Options(
        node=arguments.node,
        install=not arguments.no_install,
        operator=not arguments.no_operator,
        simulator=arguments.simulator | speed,
        build_dir=arguments.build_dir,
    )
    bed = launch.up(arguments.state, options)
    folder = os.path.relpath(bed.state)
    print(f"Kubernetes is at {bed.api_url}, and a simulated Azure at {bed.azure.url}.")
    print(f"Try `{folder}/exec kubectl get azureprofiles`. Logs are in {folder}/logs.")


def main() -> None:
    arguments = parse()
    try:
        match arguments.command:
            case "up":
                up(arguments)
            case "reload":
                launch.reload(Bed(arguments.state))
            case "down":
                launch.down(arguments.state)
    except (BedError, HttpError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
