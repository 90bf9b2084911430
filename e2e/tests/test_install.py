"""The real image and charts on a real node, from `helm install` to `helm uninstall`."""

import json
import socket
import tarfile
import threading
from contextlib import contextmanager

import pytest

from bed import images, install
from bed.config import NODE_ADDRESS, OPERATOR_NAMESPACE
from harness import CLIENT_ID, REPO, Activity, eventually, is_ready, manifests, python_image
from harness.binding import Resource

pytestmark = pytest.mark.node

ARCHIVE = REPO / "dist/azbind-image.tar"
OPERATOR_PODS = "app.kubernetes.io/name=azbind"
# The only name on the bed's certificate that takes a DNS query.
SIMULATOR_NAME = "kubernetes.default.svc"


@pytest.fixture
def image():
    """The image's name, configuration and files."""
    assert ARCHIVE.exists(), "run `make image`"
    with tarfile.open(ARCHIVE) as archive:
        (manifest,) = json.load(archive.extractfile("manifest.json"))
        config = json.load(archive.extractfile(manifest["Config"]))["config"]
        layers = [tarfile.open(fileobj=archive.extractfile(name)) for name in manifest["Layers"]]  # noqa: SIM115
        files = {entry.name: entry.size for layer in layers for entry in layer if entry.isfile()}
    return manifest["RepoTags"][0], config, files


def test_the_image_is_one_small_binary_and_ca_roots(image):
    _, config, files = image
    assert files.keys() == {"LICENSE", "azbind-operator", "etc/ssl/certs/ca-certificates.crt"}
    assert files["etc/ssl/certs/ca-certificates.crt"] > 100_000
    assert sum(files.values()) <= 25_000_000
    assert config["User"] == "65532:65532"


@contextmanager
def name_server():
    """Answers every query for an IPv4 address with the node's, inside the bed's own network."""

    def serve():
        while (received := server.recvfrom(512))[0]:
            query, asker = received
            question = query[12 : query.index(0, 12) + 5]
            wants_ipv4 = question.endswith(b"\0\1\0\1")
            header = query[:2] + bytes([0x81, 0x80, 0, 1, 0, wants_ipv4, 0, 0, 0, 0])
            record = b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + socket.inet_aton(NODE_ADDRESS)
            server.sendto(header + question + record * wants_ipv4, asker)

    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind((NODE_ADDRESS, 53))
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.sendto(b"", server.getsockname())
            thread.join()


class Release:
    def __init__(self, bed, image_name):
        self.bed = bed
        self.kube = bed.kube.within(OPERATOR_NAMESPACE)
        repository, _, tag = image_name.rpartition(":")
        by_name = bed.azure.url.replace(NODE_ADDRESS, SIMULATOR_NAME)
        endpoints = {"authorityHost": bed.azure.url, "resourceManager": by_name}
        self.values = {
            "profile": install.profile(bed, "default", endpoints=endpoints)["spec"],
            "credential": {"clientId": bed.operator.client_id},
            # The strictest guard, which must not hold up the operator's own pods.
            "guard": {"allNamespaces": True},
            "image": {"repository": repository, "tag": tag},
            "caBundle": {"configMap": "bed-ca"},
            "dnsConfig": {"nameservers": [NODE_ADDRESS]},
        }

    def helm(self, *args, **how):
        return self.bed.run("helm", *args, "--namespace", OPERATOR_NAMESPACE, "--wait", **how)

    def install(self, **values):
        self.helm("upgrade", "--install", "azbind-crds", install.CHART.with_name("azbind-crds"))
        arguments = ("upgrade", "--install", "azbind", install.CHART, "--timeout=200s", "-f", "-")
        self.helm(*arguments, stdin=json.dumps(self.values | values))

    def pods(self):
        return {pod["metadata"]["name"]: pod for pod in self.kube.list("Pod", labels=OPERATOR_PODS)}

    def holder(self):
        return self.kube.get("Lease", "azbind")["spec"]["holderIdentity"]

    def kill_leader(self):
        """With SIGKILL, so that it cannot release the lease."""
        pod = self.pods()[self.holder().partition("_")[0]]
        container = pod["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
        images.ctr(self.bed, "tasks", "kill", "--signal=SIGKILL", container)


def azure_of(bed):
    state = bed.azure.state()
    return state["identities"], state["assignments"]


def test_install_kill_upgrade_uninstall(image, private_bed, tenant_on):
    bed = private_bed(node="real", install=False, operator=False)
    images.import_archive(bed, ARCHIVE)
    python = python_image.ensure_imported(bed)
    release = Release(bed, image[0])
    restricted = {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    bed.kube.apply(manifests.manifest("v1", "Namespace", OPERATOR_NAMESPACE, metadata=restricted))
    release.kube.apply(manifests.config_map("bed-ca", **{"ca.crt": bed.pki.ca_file.read_text()}))

    with name_server():
        release.install()
        Resource(bed, manifests.PROFILE, "default").wait()
        assert [is_ready(pod) for pod in release.pods().values()] == [True, True]

        # The main job in one apply, with the leader killed before it hears of the role.
        tenant = tenant_on(bed)
        tenant.allow()
        recorder, zone, first_leader = tenant.record_pods(), tenant.zone, release.holder()
        writer = {
            "image": python,
            "command": ["python", "/programs/write_record.py", tenant.arm.id(zone), "a", "--stay"],
            "readinessProbe": {"exec": {"command": ["cat", "/tmp/written"]}, "periodSeconds": 1},
        }
        with bed.azure.fault(fault="hold", method="PUT", path="roleAssignments", count=1):
            tenant.apply(manifests.deployment(container=writer))
            binding = tenant.declare()
            eventually(lambda: bed.azure.control("GET", "holds"))
            release.kill_leader()
        binding.wait()
        assert release.holder() != first_leader
        client_id = binding.client_id
        (pod,) = tenant.wait_for_pods(client_id=client_id)
        assert tenant.arm.get(f"{zone}/TXT/a")["properties"]["TXTRecords"] == [
            {"value": [client_id]}
        ]
        assert len(tenant.arm.identities("identities")) == 1

        azure, activity, old_pods = azure_of(bed), Activity(bed), release.pods().keys()
        release.install(tuning={"maxRollouts": 2})
        eventually(lambda: not old_pods & release.pods().keys())
        binding.reconcile()

        release.helm("uninstall", "azbind", "azbind-crds")
        eventually(lambda: not release.pods())
        assert bed.kube.list("ValidatingAdmissionPolicy") == []
        assert bed.kube.find(manifests.PROFILE, "default")
        assert binding.holds()
        assert tenant.annotations()[CLIENT_ID] == client_id
        assert [seen["metadata"]["uid"] for seen in recorder.pods()] == [pod["metadata"]["uid"]]
        assert (azure_of(bed), activity.arm_writes()) == (azure, [])

        # A new pod still gets its identity, and is ready only once it has written its record.
        tenant.kube.delete("Pod", pod["metadata"]["name"])
        tenant.wait_for_pods(client_id=client_id)

        # A second installation adopts what the first left, and can clean up after it.
        release.install()
        tenant.kube.delete("Deployment", "app")
        binding.delete()
        assert tenant.arm.identities("identities") == []
