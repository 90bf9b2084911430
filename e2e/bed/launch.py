"""Starts and stops beds."""

import json
import os
import secrets
import shutil
from contextlib import nullcontext
from pathlib import Path

from bed import (
    argocd,
    cgroups,
    control_plane,
    install,
    network,
    real_node,
    stand_in_node,
    tools,
    webhooks,
)
from bed.config import NODE_ADDRESS, Config, Options
from bed.handle import Bed
from bed.pki import Pki
from bed.supervisor import Supervisor, python_module
from bed.util import REPO, BedError, free_port, is_listening, wait_for

PROGRAMS = ("azbind-sim", "azbind-operator", "azbind")


def up(state: Path, options: Options) -> Bed:
    """Start a bed in `state`, replacing what an earlier one left there."""
    state = state.resolve()
    real = options.node == "real"
    if real:
        real_node.check_machine(state)
    if Supervisor(state).is_running():
        raise BedError(f"a bed is already running in {state}: run `make down` first")
    tool_folder = tools.locate(real)
    _clear(state)
    Config(
        options,
        host=NODE_ADDRESS if real else "127.0.0.1",
        api_port=443 if real else free_port(),
        etcd_port=free_port(),
        etcd_peer_port=free_port(),
        webhook_port=free_port(),
        admin_token=secrets.token_hex(16),
    ).save(state)

    bed = Bed(state)
    bed.bin.mkdir()
    for tool in (*tools.KUBERNETES_TOOLS, "etcd", "helm"):
        (bed.bin / tool).symlink_to(tool_folder / tool)
    (bed.bin / "kubectl-azbind").symlink_to("azbind")
    take_programs(bed)
    try:
        with network.created() if real else nullcontext():
            _start(bed)
    except BaseException:
        down(state)
        raise
    return bed


def down(state: Path) -> None:
    """Stop the bed in `state`, if one runs. Its logs stay."""
    Supervisor(state).shut_down()
    argocd.unlock_files(state)
    if (state / real_node.CGROUP_RECORD).exists():
        cgroups.remove(state / real_node.CGROUP_RECORD)


def reload(bed: Bed) -> None:
    """Bring a running bed up to the checkout: CRDs, chart, operator and CLI. Azure stays."""
    if not bed.supervisor.is_running():
        raise BedError(f"the bed in {bed.state} is not running: run `make up`")
    take_programs(bed)
    with bed.network():
        _start_azbind(bed)


def build_dir() -> Path:
    """Where `make build` puts the programs."""
    return Path(os.environ.get("CARGO_TARGET_DIR", REPO / "target")) / "debug"


def take_programs(bed: Bed) -> None:
    """The bed keeps its own copies, so that a rebuild does not disturb it."""
    built = Path(bed.config.options.build_dir or build_dir())
    for name in PROGRAMS:
        if not (built / name).exists():
            raise BedError(f"{built / name} does not exist: run `make build`")
        shutil.copy(built / name, bed.bin / ".new")
        (bed.bin / ".new").replace(bed.bin / name)


def _clear(state: Path) -> None:
    if (state / "bed.json").exists():
        down(state)
        shutil.rmtree(state)
    elif state.exists() and (not state.is_dir() or any(state.iterdir())):
        raise BedError(f"{state} holds something other than a bed: remove it, or name another")
    state.mkdir(parents=True, exist_ok=True)
    state.chmod(0o700)


def _start(bed: Bed) -> None:
    options = bed.config.options
    bed.supervisor.launch(options.owner_pid)
    control_plane.start_etcd(bed)
    bed.pki.create(Pki(Path(options.azure_of, "pki")) if options.azure_of else None)
    control_plane.write_kubeconfig(bed, bed.kubeconfig, bed.config.admin_token)
    if not options.azure_of:
        _start_simulator(bed)
    # An API server that finds etcd closed waits a second or more before it tries again.
    wait_for("etcd", lambda: is_listening(bed.config.etcd_port))
    control_plane.start_api_server(bed)

    wait_for(f"the simulator (see {bed.supervisor.log_file('simulator')})", lambda: bed.azure)
    bed.write_exec_script()
    install.seed_azure(bed)

    control_plane.await_api_server(bed)
    control_plane.start_controllers(bed)
    bed.supervisor.start("stand-ins", python_module("stand_ins"))
    control_plane.publish_issuer(bed)
    webhooks.register(bed)
    if bed.has_real_node:
        real_node.start(bed)
    else:
        stand_in_node.register(bed.kube)
    _start_azbind(bed)

    wait_for("the webhooks", lambda: is_listening(bed.config.webhook_port))
    wait_for("the controller manager", lambda: bed.kube.find("ServiceAccount", "default"))
    if options.install:
        wait_for("the guard", lambda: install.guard_holds(bed))
    if bed.has_real_node:
        real_node.await_ready(bed)


def _start_simulator(bed: Bed) -> None:
    folder = bed.state / "azure"
    folder.mkdir()
    settings = {"latency": "none", **bed.config.options.simulator}
    (folder / "settings.json").write_text(json.dumps(settings))
    flags = [
        "--state-dir=azure",
        "--settings=azure/settings.json",
        f"--listen={bed.config.host}:{free_port()}",
        "--tls-cert=pki/server.crt",
        "--tls-key=pki/server.key",
        "--issuer-ca=pki/ca.crt",
    ]
    bed.supervisor.start("simulator", [bed.bin / "azbind-sim", *flags])


def _start_azbind(bed: Bed) -> None:
    if bed.config.options.install:
        install.install(bed)
        if bed.config.options.operator:
            bed.operator.start()
