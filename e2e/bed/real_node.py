"""A kubelet and containerd in private namespaces. Run as a module, this is their first process.

When that process ends the kernel ends every pod, and the mounts go with it.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from bed import cgroups, images
from bed.config import NODE_ADDRESS, NODE_NAME
from bed.handle import Bed
from bed.network import BRIDGE
from bed.supervisor import python_module
from bed.util import BedError, run, wait_for

CGROUP_RECORD = "node-cgroups"
_CNI_FOLDERS = ("/usr/lib/cni", "/opt/cni/bin", "/usr/libexec/cni")
_SEARCH_PATH = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
# The kubelet insists on these machine-wide values, so it is shown files that hold them.
_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}


def check_machine(state: Path) -> None:
    if sys.platform != "linux" or os.geteuid() != 0:
        raise BedError("a real node needs root on Linux; the default stand-in node does not")
    programs = ("containerd", "ctr", "runc", "busybox", "ip", "unshare", "nsenter")
    missing = [program for program in programs if not shutil.which(program, path=_SEARCH_PATH)]
    if missing := missing + ([] if _cni_folder() else ["the CNI plugins"]):
        raise BedError(
            f"a real node needs {', '.join(missing)}. On Debian, install "
            "containerd runc containernetworking-plugins busybox-static iproute2"
        )
    if any(state.is_relative_to(hidden) for hidden in ("/run", "/var/lib", "/var/log")):
        raise BedError(f"a real node hides /run, /var/lib and /var/log: move {state} elsewhere")


def start(bed: Bed) -> None:
    namespaces = ("--mount", "--pid", "--uts", "--ipc", "--mount-proc")
    unshare = ("unshare", *namespaces, "--fork", "--kill-child")
    bed.supervisor.start("node", [*unshare, *python_module("real_node")])


def await_ready(bed: Bed) -> None:
    def ready() -> bool:
        node = bed.kube.find("Node", NODE_NAME) or {}
        conditions = node.get("status", {}).get("conditions", [])
        return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)

    wait_for(f"the node (see {bed.supervisor.log_file('node')})", ready)
    images.import_busybox(bed)


def _cni_folder() -> str | None:
    return next((folder for folder in _CNI_FOLDERS if Path(folder, "bridge").exists()), None)


def _isolate(bed: Bed, home: Path) -> None:
    socket.sethostname(NODE_NAME)
    cgroups.isolate(f"azbind-bed-{bed.supervisor.pid}", bed.state / CGROUP_RECORD)
    # The kubelet, containerd and CNI have paths below these built in.
    run("mount", "-t", "tmpfs", "tmpfs", "/run")
    for name in ("lib", "log"):
        (home / name).mkdir(parents=True, exist_ok=True)
        run("mount", "--bind", home / name, f"/var/{name}")
    for name, value in _SYSCTLS.items():
        stand_in = Path("/run", name.replace("/", "."))
        stand_in.write_text(f"{value}\n")
        run("mount", "--bind", stand_in, f"/proc/sys/{name}")
    # unshare made every mount private first, so nothing propagates to the machine.
    run("mount", "--make-rshared", "/")


def _configure(bed: Bed) -> None:
    ipam = {"type": "host-local", "subnet": "10.244.0.0/24", "gateway": NODE_ADDRESS}
    bridge = {"type": "bridge", "bridge": BRIDGE, "isDefaultGateway": True, "ipam": ipam}
    network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}
    Path("/run/cni-config").mkdir()
    Path("/run/cni-config/pods.conflist").write_text(json.dumps(network))
    Path("/run/containerd.toml").write_text(f"""
        version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{images.PAUSE}"
        # Without CAP_SYS_RESOURCE no pod starts otherwise.
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni = {{ bin_dir = "{_cni_folder()}", conf_dir = "/run/cni-config" }}
    """)
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "cgroupDriver": "cgroupfs",
        "failSwapOn": False,
        "protectKernelDefaults": True,
        "makeIPTablesUtilChains": False,
        "resolvConf": "",
        "volumePluginDir": "/run/volume-plugins",
        "tlsCertFile": str(bed.pki.server_cert),
        "tlsPrivateKeyFile": str(bed.pki.server_key),
        "authentication": {"x509": {"clientCAFile": str(bed.pki.ca_file)}},
        "authorization": {"mode": "AlwaysAllow"},
        "evictionHard": {"memory.available": "100Mi", "nodefs.available": "100Mi"},
        # A collected image could not be pulled again.
        "imageGCHighThresholdPercent": 100,
    }
    Path("/run/kubelet.json").write_text(json.dumps(kubelet))


def _be_init(bed: Bed) -> None:
    _isolate(bed, bed.state / "node")
    _configure(bed)
    daemons = [subprocess.Popen(["containerd", "--config=/run/containerd.toml"])]
    wait_for("containerd", Path("/run/containerd/containerd.sock").exists)
    flags = ("--config=/run/kubelet.json", "--kubeconfig=kubeconfig", f"--node-ip={NODE_ADDRESS}")
    daemons.append(subprocess.Popen([str(bed.bin / "kubelet"), *flags]))
    # Reap orphans until a daemon ends. The supervisor then starts the node afresh.
    while os.wait()[0] not in [daemon.pid for daemon in daemons]:
        pass


if __name__ == "__main__":
    _be_init(Bed(Path.cwd()))
