"""What the chart lets the operator's account do, asked of the API server under that account."""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bed.config import OPERATOR_NAMESPACE, OPERATOR_USER
from harness import CLIENT_ID, eventually, manifests, refused
from harness.workloads import replace_identity, reported

CREATED = {"azbind.dev/created": "true"}
ON_WORKLOADS = "may change only azbind.dev/ annotations and spec.restartAt"
ON_FOREIGN = "on what it did not create"
UNMARKED = "may delete only what is marked"


@pytest.fixture
def operator(tenant):
    """The tenant's namespace as the operator's account, once the policies are in force."""
    kube = tenant.kube.as_user(OPERATOR_USER)
    probe = manifests.config_map("probe")
    eventually(lambda: refused(lambda: kube.create(probe, dry_run=True), UNMARKED))
    return kube


def annotated(annotations):
    return {"metadata": {"annotations": annotations}}


def in_template(change):
    return {"spec": {"template": change}}


def replica_set(**template):
    return manifests.deployment(**template) | {"kind": "ReplicaSet"}


@pytest.mark.parametrize(
    "workload", [manifests.deployment, replica_set, manifests.stateful_set, manifests.daemon_set]
)
def test_on_a_workload_it_changes_only_its_own_annotations(tenant, operator, workload):
    manifest = workload(azwi=False, annotations={"team": "a"})
    tenant.apply(manifest)

    def patch(change):
        return operator.patch(manifest["kind"], "app", change, how="strategic")

    for value in ("1", "2", None):
        patch(annotated({"azbind.dev/wake": value}))
        patch(in_template(annotated({"azbind.dev/client-id": value})))

    for change in (
        annotated({"team": "b"}),
        {"metadata": {"labels": {"team": "b"}}},
        {"metadata": {"finalizers": ["example.com/hold"]}},
        {"spec": {"minReadySeconds": 5}},
        in_template(annotated({"team": None})),
        in_template({"metadata": {"labels": {"team": "b"}}}),
        in_template({"spec": {"serviceAccountName": "default"}}),
        in_template({"spec": {"containers": [{"name": "main", "image": "other"}]}}),
    ):
        refused(lambda change=change: patch(change), ON_WORKLOADS)


def test_it_wakes_a_job_and_cannot_suspend_it(tenant, operator):
    tenant.apply(manifests.job())
    operator.annotate("Job", "app", {"azbind.dev/wake": "1"})
    refused(lambda: operator.patch("Job", "app", {"spec": {"suspend": True}}), ON_WORKLOADS)


class Stamper(BaseHTTPRequestHandler):
    """A mutating webhook that notes in a label which request last changed an object."""

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        uid = review.pop("request")["uid"]
        patch = json.dumps([{"op": "add", "path": "/metadata/labels", "value": {"stamp": uid}}])
        response = {"uid": uid, "allowed": True, "patchType": "JSONPatch"}
        response["patch"] = base64.b64encode(patch.encode()).decode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review | {"response": response}).encode())


def stamp_deployments(tenant, **settings):
    server = tenant.cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Stamper))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tenant.bed.pki.server_cert, tenant.bed.pki.server_key)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    tenant.cleanup.callback(server.shutdown)
    deployments = {"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"]}
    webhook = {
        "name": "stamp.example.com",
        "clientConfig": {
            "url": f"https://127.0.0.1:{server.server_port}",
            "caBundle": base64.b64encode(tenant.bed.pki.ca_file.read_bytes()).decode(),
        },
        "rules": [deployments | {"operations": ["UPDATE"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": tenant.name}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    api, kind = "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"
    tenant.apply(manifests.manifest(api, kind, tenant.name, webhooks=[webhook | settings]))


def test_a_restart_that_a_mutating_webhook_spoils_says_so_and_the_remedy_works(tenant, operator):
    binding = tenant.bind()
    tenant.apply(manifests.deployment())
    tenant.wait_for_pods()
    stamp_deployments(tenant)
    eventually(lambda: tenant.kube.annotate("Deployment", "app", {"a": "b"})["metadata"]["labels"])

    new = replace_identity(binding)

    message = reported(binding, "KubernetesError")["message"]
    assert "a mutating webhook changed something else" in message
    assert message.endswith("exempt the operator's account in that webhook")
    exempt = {"name": "not-azbind", "expression": f"request.userInfo.username != '{OPERATOR_USER}'"}
    stamp_deployments(tenant, matchConditions=[exempt])
    tenant.wait_for_pods(client_id=new)


def test_it_creates_pods_only_as_dry_runs(operator):
    pod = manifests.pod(account="default", azwi=False)
    assert operator.create(pod, dry_run=True)["metadata"]["name"] == "app"
    refused(lambda: operator.create(pod), "only as dry runs")


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("ServiceAccount", {"imagePullSecrets": [{"name": "a"}]}),
        ("ConfigMap", {"data": {"a": "b"}}),
    ],
)
def test_it_fills_and_deletes_only_what_it_created(tenant, operator, kind, content):
    tenant.apply(manifests.manifest("v1", kind, "theirs", **annotated({"team": "a"})))
    operator.annotate(kind, "theirs", {CLIENT_ID: "id", "azbind.dev/bound": "app"})
    operator.annotate(kind, "theirs", {CLIENT_ID: None})
    refused(lambda: operator.annotate(kind, "theirs", {"team": None}), ON_FOREIGN)
    refused(lambda: operator.label(kind, "theirs", {"team": "b"}), ON_FOREIGN)
    refused(lambda: operator.patch(kind, "theirs", content), ON_FOREIGN)
    refused(lambda: operator.annotate(kind, "theirs", CREATED), UNMARKED)
    refused(lambda: operator.delete(kind, "theirs"), UNMARKED)

    refused(lambda: operator.apply(manifests.manifest("v1", kind, "ours")), UNMARKED)
    operator.apply(manifests.manifest("v1", kind, "ours", **annotated(CREATED)))
    operator.patch(kind, "ours", content)
    operator.delete(kind, "ours")
    assert tenant.kube.find(kind, "ours") is None


def test_it_cannot_change_what_a_binding_or_a_profile_asks_for(tenant, operator):
    tenant.declare(roleAssignments=[], suspend=True)
    tenant.profile()
    for kind, name, spec in (
        (manifests.BINDING, "app", {"suspend": False}),
        (manifests.PROFILE, tenant.name, {"audience": "other"}),
    ):
        operator.annotate(kind, name, {"azbind.dev/note": "allowed"})
        refused(lambda k=kind, n=name, s=spec: operator.patch(k, n, {"spec": s}), "the spec")


@pytest.mark.parametrize(
    "question",
    [
        "get secrets -n default",
        f"list secrets -n {OPERATOR_NAMESPACE}",
        f"create serviceaccounts --subresource token -n {OPERATOR_NAMESPACE}",
        "create serviceaccounts --subresource token -n default",
        "create pods --subresource exec -n default",
        "patch pods -n default",
        "create deployments -n default",
        "patch workloadidentitypolicies -A",
        "delete workloadidentityquarantines -A",
        f"update leases/other -n {OPERATOR_NAMESPACE}",
    ],
)
def test_rbac_keeps_it_from(bed, question):
    answer = bed.run(
        "kubectl", "auth", "can-i", *question.split(), "--as", OPERATOR_USER, check=False
    )
    assert answer.stdout == "no\n"
