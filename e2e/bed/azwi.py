"""What the azure-workload-identity webhook does to a pod, in its v1.5 and v1.6 layouts.

The proxy sidecar and the custom token endpoint are left out.
"""

import hashlib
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


class Refusal(Exception):
    """The webhook answers, and turns the pod down."""


@dataclass(frozen=True)
class Azwi:
    tenant_id: str
    authority_host: str

    def inject(self, pod: Json, account_annotations: dict[str, str], version: str) -> None:
        annotations = pod["metadata"].get("annotations") or {}
        if version == "v1.5":
            volume = "azure-identity-token"
            mount, file = "/var/run/secrets/azure/tokens", "azure-identity-token"
        else:
            name = pod["metadata"].get("name") or f"{pod['metadata'].get('generateName')} (prefix)"
            digest = hashlib.sha256(name.encode()).hexdigest()
            volume = f"azure-workload-identity-reserved-{digest[:30]}"
            mount, file = "/var/run/secrets/azure/wi", "token/azure-identity-token"

        variables = {
            "AZURE_CLIENT_ID": account_annotations.get(CLIENT_ID),
            "AZURE_TENANT_ID": account_annotations.get(TENANT_ID, self.tenant_id),
            "AZURE_FEDERATED_TOKEN_FILE": f"{mount}/{file}",
            "AZURE_AUTHORITY_HOST": self.authority_host,
        }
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

        seconds = _expiration((account_annotations | annotations).get(TOKEN_EXPIRATION, "3600"))
        token = {"audience": TOKEN_AUDIENCE, "expirationSeconds": seconds, "path": file}
        projected = {"name": volume, "projected": {"sources": [{"serviceAccountToken": token}]}}
        volumes = pod["spec"].setdefault("volumes", [])
        present = next(
            (i for i, existing in enumerate(volumes) if existing["name"] == volume), None
        )
        if present is None:
            volumes.append(projected)
        elif version != "v1.5":
            volumes[present] = projected


def _expiration(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 3600 <= int(text) <= 86400):
        raise Refusal(f"token expiration {text} not valid. Expected value between 3600 and 86400")
    return int(text)
