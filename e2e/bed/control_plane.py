"""etcd, the API server, the controller manager and the scheduler."""

import json
from collections.abc import Sequence
from pathlib import Path

from bed.cluster import Cluster
from bed.config import OPERATOR_USER
from bed.https import HttpError
from bed.util import BedError, wait_for, write_atomically

CONTROLLERS = (
    "clusterrole-aggregation",
    "cronjob",
    "daemonset",
    "deployment",
    "disruption",
    "garbagecollector",
    "job",
    "namespace",
    "replicaset",
    "resourcequota",
    "root-ca-cert-publisher",
    "serviceaccount",
    "statefulset",
)
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {
            "level": "Request",
            "users": [OPERATOR_USER],
            "verbs": ["create", "update", "patch", "delete", "deletecollection"],
        }
    ],
}
# Fewer collections spare the processor, which is what several beds on one machine run short of.
_GO_ENV = {"GOGC": "300"}


def write_kubeconfig(bed: Cluster, path: Path, token: str, namespace: str = "default") -> Path:
    cluster = {"server": bed.api_url, "certificate-authority": str(bed.pki.ca_file)}
    context = {"cluster": "bed", "user": "bed", "namespace": namespace}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "bed",
        "clusters": [{"name": "bed", "cluster": cluster}],
        "users": [{"name": "bed", "user": {"token": token}}],
        "contexts": [{"name": "bed", "context": context}],
    }
    write_atomically(path, json.dumps(config, indent=2))
    path.chmod(0o600)
    return path


def start_etcd(bed: Cluster) -> None:
    client = f"http://127.0.0.1:{bed.config.etcd_port}"
    peer = f"http://127.0.0.1:{bed.config.etcd_peer_port}"
    flags = [
        "--data-dir=etcd",
        "--unsafe-no-fsync",
        f"--listen-client-urls={client}",
        f"--advertise-client-urls={client}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    ]
    bed.supervisor.start("etcd", [bed.bin / "etcd", *flags], {"ETCD_UNSUPPORTED_ARCH": "arm64"})


def start_api_server(bed: Cluster, extra_flags: Sequence[str] = ()) -> None:
    # Paths are relative to the state folder, since some flags split theirs at commas.
    (bed.state / "tokens.csv").write_text(f"{bed.config.admin_token},admin,admin,system:masters\n")
    (bed.state / "audit-policy.json").write_text(json.dumps(_AUDIT_POLICY))
    flags = [
        f"--etcd-servers=http://127.0.0.1:{bed.config.etcd_port}",
        # Pods call the Service address, which is one more address of the bed's private network.
        f"--bind-address={'0.0.0.0' if bed.has_real_node else bed.config.host}",
        f"--advertise-address={bed.config.host}",
        f"--secure-port={bed.config.api_port}",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--tls-cert-file=pki/server.crt",
        "--tls-private-key-file=pki/server.key",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        f"--service-account-issuer={bed.issuer}",
        f"--service-account-jwks-uri={bed.api_url}/openid/v1/jwks",
        "--service-account-key-file=pki/service-accounts.key",
        "--service-account-signing-key-file=pki/service-accounts.key",
        "--kubelet-client-certificate=pki/server.crt",
        "--kubelet-client-key=pki/server.key",
        "--kubelet-certificate-authority=pki/ca.crt",
        "--kubelet-preferred-address-types=InternalIP",
        # No controller runs that would lift the taint from a new node.
        "--disable-admission-plugins=TaintNodesByCondition",
        # Streaming lists need a newer etcd.
        "--feature-gates=WatchList=false",
        "--audit-policy-file=audit-policy.json",
        "--audit-log-path=logs/audit.log",
        "--audit-log-maxsize=100000",
        *bed.config.options.api_server_flags,
        *extra_flags,
    ]
    bed.supervisor.start("kube-apiserver", [bed.bin / "kube-apiserver", *flags], _GO_ENV)


def await_api_server(bed: Cluster) -> None:
    def ready() -> bool:
        log = bed.supervisor.log_file("kube-apiserver").read_text(errors="replace")
        if log.count("\nError: ") > 2:
            raise BedError(f"the API server does not start:\n{log[-1000:]}")
        try:
            return bool(bed.kube.request("GET", "/readyz"))
        except HttpError:
            return False

    wait_for("the API server", ready)


def start_controllers(bed: Cluster) -> None:
    common = [
        "--kubeconfig=kubeconfig",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
    ]
    manager = [f"--controllers={','.join(CONTROLLERS)}", "--root-ca-file=pki/ca.crt"]
    for name, flags in (("kube-controller-manager", manager), ("kube-scheduler", [])):
        bed.supervisor.start(name, [bed.bin / name, *common, *flags], _GO_ENV)


def publish_issuer(bed: Cluster) -> None:
    """Let the simulator read the discovery document and keys, as Entra would: anonymously."""
    rbac = "rbac.authorization.k8s.io"
    role = "system:service-account-issuer-discovery"
    bed.kube.apply(
        {
            "apiVersion": f"{rbac}/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "bed-public-issuer"},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": role},
            "subjects": [{"apiGroup": rbac, "kind": "Group", "name": "system:unauthenticated"}],
        }
    )
