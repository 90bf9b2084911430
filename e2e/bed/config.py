"""What a bed is asked to be (`Options`), and what it became (`Config`)."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, Self

from bed.util import BedError, Json, write_atomically

NODE_NAME = "bed"
# With a real node the bed has a network of its own, where pods and processes both reach this.
NODE_ADDRESS = "10.244.0.1"
API_SERVICE_ADDRESS = "10.96.0.1"
OPERATOR_NAMESPACE = "azbind-system"
OPERATOR_ACCOUNT = "azbind"
OPERATOR_USER = f"system:serviceaccount:{OPERATOR_NAMESPACE}:{OPERATOR_ACCOUNT}"
TOKEN_AUDIENCE = "api://AzureADTokenExchange"


@dataclass(frozen=True)
class Options:
    node: Literal["stand-in", "real"] = "stand-in"
    #: Install the CRDs, the chart's RBAC and admission policies, and the profile `default`.
    install: bool = True
    #: Run the operator. Its identity in Azure is made either way.
    operator: bool = True
    operator_env: dict[str, str] = field(default_factory=dict)
    #: Simulator settings, over `{"latency": "none"}`.
    simulator: Json = field(default_factory=dict)
    #: State folder of a running bed whose simulator and CA this one shares.
    azure_of: str | None = None
    cluster_name: str = "bed"
    #: By default the API server itself, which serves its discovery document to anyone.
    issuer: str | None = None
    api_server_flags: list[str] = field(default_factory=list)
    #: Folder of the azbind binaries; by default Cargo's debug output.
    build_dir: str | None = None
    #: Stop when this process is gone, so that a killed test run leaves nothing behind.
    owner_pid: int | None = None


@dataclass(frozen=True)
class Config:
    options: Options
    host: str
    api_port: int
    etcd_port: int
    etcd_peer_port: int
    webhook_port: int
    admin_token: str

    def save(self, state: Path) -> None:
        write_atomically(state / "bed.json", json.dumps(asdict(self), indent=2))

    @classmethod
    def load(cls, state: Path) -> Self:
        try:
            fields = json.loads((state / "bed.json").read_text())
        except FileNotFoundError:
            raise BedError(f"there is no bed in {state}: run `make up`") from None
        return cls(**fields | {"options": Options(**fields["options"])})
