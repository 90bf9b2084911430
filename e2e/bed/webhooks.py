"""Serves and registers the stand-in for azwi, and a webhook that adds a sidecar.

The stand-in keeps no state. It reads two annotations of the pod's namespace on every call, so a
change takes effect at once and tests that share a bed do not disturb each other.
"""

import base64
import copy
import json
import socket
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from bed.azwi import USE, Azwi, Refusal
from bed.cluster import Cluster
from bed.util import Json

AZWI_CONFIGURATION = "azure-wi-webhook-mutating-webhook-configuration"
#: On a namespace: "v1.6" (the default), "v1.5", "down" (calls fail) or "absent" (nothing happens).
AZWI_MODE = "bed.azbind.dev/azwi"
#: On a namespace: JSON of the annotations that a stale cache holds, by ServiceAccount.
AZWI_CACHE = "bed.azbind.dev/azwi-cache"
#: A pod label: "before" or "after" azwi, add a copy of the first container named `sidecar`.
SIDECAR = "bed.azbind.dev/sidecar"


def register(bed: Cluster) -> None:
    # The API server calls configurations in the order of their names.
    sidecar = ("sidecar.bed.azbind.dev", "/sidecar", "Never")
    azwi = ("mutation.azure-workload-identity.io", "/mutate-v1-pod", "IfNeeded")
    for configuration, labels, (name, path, reinvocation) in (
        ("a-sidecar", {SIDECAR: "before"}, sidecar),
        (AZWI_CONFIGURATION, {USE: "true"}, azwi),
        ("z-sidecar", {SIDECAR: "after"}, sidecar),
    ):
        pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        webhook = {
            "name": name,
            "clientConfig": {
                "url": f"https://127.0.0.1:{bed.config.webhook_port}{path}",
                "caBundle": base64.b64encode(bed.pki.ca_file.read_bytes()).decode(),
            },
            "rules": [pods | {"operations": ["CREATE"]}],
            "objectSelector": {"matchLabels": labels},
            "failurePolicy": "Fail",
            "reinvocationPolicy": reinvocation,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        manifest = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": configuration},
            "webhooks": [webhook],
        }
        bed.kube.apply(manifest, manager="bed", force=True)


class _Down(Exception):
    pass


class WebhookServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, bed: Cluster) -> None:
        super().__init__(("127.0.0.1", bed.config.webhook_port), _Handler)
        self._kube = bed.kube
        self._azwi = Azwi(
            bed.azure.tenant_id,
            authority_host=f"{bed.azure.url}/",
            token_proxy=bed.api_url,
            native_sidecars=bed.kubernetes_version >= (1, 32),
        )
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(bed.pki.server_cert, bed.pki.server_key)

    def get_request(self) -> tuple[socket.socket, Any]:
        plain, address = super().get_request()
        return self._tls.wrap_socket(plain, True, do_handshake_on_connect=False), address

    def review(self, path: str, request: Json) -> Json:
        pod = request["object"]
        try:
            if path.startswith("/sidecar"):
                _add_sidecar(pod)
            else:
                self._inject(pod, request["namespace"])
        except Refusal as refusal:
            return {"allowed": False, "status": {"code": 400, "message": str(refusal)}}
        patch = json.dumps([{"op": "replace", "path": "/spec", "value": pod["spec"]}])
        encoded = base64.b64encode(patch.encode()).decode()
        return {"allowed": True, "patchType": "JSONPatch", "patch": encoded}

    def _inject(self, pod: Json, namespace: str) -> None:
        settings = self._kube.get("Namespace", namespace)["metadata"].get("annotations", {})
        mode = settings.get(AZWI_MODE, "v1.6")
        if mode == "down":
            raise _Down
        if mode == "absent":
            return
        name = pod["spec"].get("serviceAccountName") or "default"
        annotations = json.loads(settings.get(AZWI_CACHE, "{}")).get(name)
        if annotations is None:
            account = self._kube.find("ServiceAccount", name, namespace)
            if not account:
                raise Refusal(f'serviceaccounts "{name}" not found')
            annotations = account["metadata"].get("annotations", {})
        self._azwi.inject(pod, annotations, mode)


def _add_sidecar(pod: Json) -> None:
    containers = pod["spec"]["containers"]
    sidecar = copy.deepcopy(containers[0]) | {"name": "sidecar", "ports": []}
    # An injector knows nothing of azwi, so what azwi gave the original is not copied.
    sidecar["env"] = [v for v in sidecar.get("env", []) if not v["name"].startswith("AZURE_")]
    mounts = sidecar.get("volumeMounts", [])
    sidecar["volumeMounts"] = [m for m in mounts if "/secrets/azure/" not in m["mountPath"]]
    containers.append(sidecar)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: WebhookServer

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        try:
            response = self.server.review(self.path, request)
        except _Down:
            self.close_connection = True
            return
        body = json.dumps(review | {"response": response | {"uid": request["uid"]}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_: object) -> None:
        """Only errors are worth a line."""
