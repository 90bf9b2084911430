"""What the azure-workload-identity webhook does to a pod, in its v1.5 and v1.6 layouts.

v1.6 is configured as on AKS, with identity bindings. Their CA bundle is left out.
"""

import hashlib
import re
from dataclasses import dataclass

from bed.config import TOKEN_AUDIENCE
from bed.stand_in_node import containers
from bed.util import Json

PREFIX = "azure.workload.identity/"
USE = f"{PREFIX}use"
CLIENT_ID = f"{PREFIX}client-id"
TENANT_ID = f"{PREFIX}tenant-id"
TOKEN_EXPIRATION = f"{PREFIX}service-account-token-expiration"
SKIP_CONTAINERS = f"{PREFIX}skip-containers"
INJECT_PROXY = f"{PREFIX}inject-proxy-sidecar"
PROXY_PORT = f"{PREFIX}proxy-sidecar-port"
USE_IDENTITY_BINDING = f"{PREFIX}use-identity-binding"
IDENTITY_BINDING_AUDIENCE = "api://AKSIdentityBinding"


class Refusal(Exception):
    """The webhook answers, and turns the pod down."""


@dataclass(frozen=True)
class Azwi:
    tenant_id: str
    authority_host: str
    #: Where pods that use an identity binding send their token.
    token_proxy: str
    #: azwi makes its proxy a native sidecar from Kubernetes 1.32 on.
    native_sidecars: bool

    def inject(self, pod: Json, account_annotations: dict[str, str], version: str) -> None:
        annotations = pod["metadata"].get("annotations") or {}
        # Its presence is enough, even with the value "false".
        if INJECT_PROXY in annotations:
            self._add_proxy(pod["spec"], annotations.get(PROXY_PORT, "8000"))

        if version == "v1.5":
            volume = "azure-identity-token"
            mount, file = "/var/run/secrets/azure/tokens", "azure-identity-token"
        else:
            name = pod["metadata"].get("name") or f"{pod['metadata'].get('generateName')} (prefix)"
            digest = hashlib.sha256(name.encode()).hexdigest()
            volume = f"azure-workload-identity-reserved-{digest[:30]}"
            mount, file = "/var/run/secrets/azure/wi", "token/azure-identity-token"

        audience = TOKEN_AUDIENCE
        variables = {
            "AZURE_CLIENT_ID": account_annotations.get(CLIENT_ID),
            "AZURE_TENANT_ID": account_annotations.get(TENANT_ID, self.tenant_id),
            "AZURE_FEDERATED_TOKEN_FILE": f"{mount}/{file}",
            "AZURE_AUTHORITY_HOST": self.authority_host,
        }
        if version != "v1.5" and annotations.get(USE_IDENTITY_BINDING, "").lower() == "true":
            audience = IDENTITY_BINDING_AUDIENCE
            variables["AZURE_KUBERNETES_TOKEN_PROXY"] = self.token_proxy
            variables["AZURE_KUBERNETES_CA_FILE"] = f"{mount}/ca-cert/ca.crt"

        skipped = {name.strip() for name in annotations.get(SKIP_CONTAINERS, "").split(";")}
        for container in containers(pod):
            if container["name"] in skipped:
                continue
            env = container.setdefault("env", [])
            taken = {variable["name"] for variable in env}
            env += [{"name": n, "value": v} for n, v in variables.items() if v and n not in taken]
            mounts = container.setdefault("volumeMounts", [])
            if all(existing["name"] != volume for existing in mounts):
                mounts.append({"name": volume, "mountPath": mount, "readOnly": True})

        # An empty annotation counts as absent.
        expiration = annotations.get(TOKEN_EXPIRATION) or account_annotations.get(TOKEN_EXPIRATION)
        seconds = _parse_expiration(expiration or "3600")
        token = {"audience": audience, "expirationSeconds": seconds, "path": file}
        projected = {"name": volume, "projected": {"sources": [{"serviceAccountToken": token}]}}
        volumes = pod["spec"].setdefault("volumes", [])
        present = next(
            (i for i, existing in enumerate(volumes) if existing["name"] == volume), None
        )
        if present is None:
            volumes.append(projected)
        elif version != "v1.5":
            volumes[present] = projected

    def _add_proxy(self, spec: Json, port: str) -> None:
        """The proxy goes first, and the container that redirects traffic to it goes last."""
        if spec.get("hostNetwork"):
            raise Refusal("hostNetwork is set to true, cannot inject proxy sidecar")
        if not re.fullmatch("[0-9]+", port):
            raise Refusal(f"failed to parse proxy sidecar port {port!r}")
        images = "mcr.microsoft.com/oss/azure/workload-identity"
        redirect = {
            "name": "azwi-proxy-init",
            "image": f"{images}/proxy-init:stand-in",
            "env": [{"name": "PROXY_PORT", "value": port}],
            "securityContext": {
                "capabilities": {"add": ["NET_ADMIN"], "drop": ["ALL"]},
                "privileged": True,
                "runAsNonRoot": False,
                "runAsUser": 0,
            },
        }
        proxy = {
            "name": "azwi-proxy",
            "image": f"{images}/proxy:stand-in",
            "args": [f"--proxy-port={port}"],
            "ports": [{"containerPort": int(port)}],
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": True,
                "runAsNonRoot": True,
            },
        }
        init = spec.setdefault("initContainers", [])
        present = {container["name"] for container in (*init, *spec["containers"])}
        if redirect["name"] not in present:
            init.append(redirect)
        if proxy["name"] in present:
            return
        if self.native_sidecars:
            init.insert(0, proxy | {"restartPolicy": "Always"})
        else:
            spec["containers"].insert(0, proxy)


def _parse_expiration(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 3600 <= int(text) <= 86400):
        raise Refusal(f"token expiration {text} not valid. Expected value between 3600 and 86400")
    return int(text)
