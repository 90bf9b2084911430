"""The real node runs containers that can reach the API server and the simulator."""

import pytest

from bed.webhooks import SIDECAR
from harness import CLIENT_ID, eventually, manifests

pytestmark = pytest.mark.node


def finished(tenant, app):
    def ended():
        pod = tenant.pods(app)[0]
        return pod["status"]["phase"] in ("Succeeded", "Failed") and pod

    return eventually(ended)


def test_containers_exchange_their_tokens_and_write_a_record(tenant, python):
    arm, zone = tenant.arm, tenant.zone
    identity = arm.create_identity(tenant.name, "by-hand")
    client_id = identity["properties"]["clientId"]
    subject = f"system:serviceaccount:{tenant.name}:app"
    arm.federate(identity["id"], "app", tenant.bed.issuer, subject)
    arm.assign(identity["properties"]["principalId"], "DNS Zone Contributor", zone)
    tenant.apply(manifests.service_account("app", {CLIENT_ID: client_id}))
    eventually(lambda: tenant.azure.arm_as(client_id, tenant.kube.token("app")).get(zone))

    writer = {
        "image": python,
        "command": ["python", "/programs/write_record.py", arm.id(zone), "a"],
    }
    tenant.apply(manifests.pod(container=writer, labels={SIDECAR: "after"}, restartPolicy="Never"))

    finished(tenant, "app")
    for container in ("main", "sidecar"):
        assert tenant.kube.logs("app", container) == f"wrote a.{tenant.name}.example.com\n"
    assert arm.get(f"{zone}/TXT/a")["properties"]["TXTRecords"] == [{"value": [client_id]}]


def test_a_pod_reaches_the_api_server_as_in_any_cluster(tenant, python):
    script = """
import os, urllib.request
host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
print(urllib.request.urlopen(f"https://{host}:{port}/readyz").read().decode())
"""
    container = {"image": python, "command": ["python", "-c", script]}
    tenant.apply(manifests.pod(account="default", container=container, restartPolicy="Never"))

    finished(tenant, "app")
    assert tenant.kube.logs("app") == "ok\n"


def test_kubectl_exec_works(tenant):
    tenant.apply(manifests.pod(account="default"))
    tenant.wait_for_pods()
    assert tenant.kubectl("exec", "app", "--", "hostname").stdout == "app\n"
