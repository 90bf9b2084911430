"""The operator as a process of the bed: under its own account, signed in by workload identity."""

import http.client
import json
import os
import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bed.cluster import Cluster
from bed.config import OPERATOR_ACCOUNT, OPERATOR_NAMESPACE
from bed.control_plane import write_kubeconfig
from bed.util import BedError, Json, free_port, read_lines, wait_for, write_atomically

_TOKEN_SECONDS = 365 * 24 * 3600


class Operator:
    def __init__(self, bed: Cluster, name: str) -> None:
        self._bed = bed
        self.name = name
        self.binary = bed.bin / "azbind-operator"
        self.log_file = bed.supervisor.log_file(name)
        self.token_file = bed.state / f"{name}.token"

    @property
    def identity(self) -> Json:
        """Its own identity, as ARM returned it."""
        identity: Json = json.loads((self._bed.state / "operator-identity.json").read_text())
        return identity

    @property
    def client_id(self) -> str:
        return str(self.identity["properties"]["clientId"])

    @property
    def pid(self) -> int | None:
        return self._bed.supervisor.pid_of(self.name)

    def environment(self, **changes: str | None) -> dict[str, str]:
        """Its environment, with fresh tokens. A change to None removes a variable."""
        bed = self._bed
        kube = bed.kube.within(OPERATOR_NAMESPACE)
        write_atomically(self.token_file, kube.token(OPERATOR_ACCOUNT, seconds=_TOKEN_SECONDS))
        api_token = kube.token(OPERATOR_ACCOUNT, audience=None, seconds=_TOKEN_SECONDS)
        kubeconfig = bed.state / f"{self.name}.kubeconfig"
        write_kubeconfig(bed, kubeconfig, api_token, OPERATOR_NAMESPACE)
        env = {
            "KUBECONFIG": str(kubeconfig),
            "AZBIND_NAMESPACE": OPERATOR_NAMESPACE,
            "AZBIND_HTTP_ADDRESS": f"127.0.0.1:{free_port()}",
            "AZBIND_LEADER_ELECTION": "false",
            "AZBIND_PACE": f"{bed.azure.settings()['clockSpeed']:g}",
            "AZBIND_CLOCK_SPEED": f"{bed.azure.settings()['clockSpeed']:g}",
            "AZBIND_LAG_GRACE": "15s" if bed.azure.settings()["clockSpeed"] == 1 else "5s",
            "AZURE_AUTHORITY_HOST": f"{bed.azure.url}/",
            "AZURE_CLIENT_ID": self.client_id,
            "AZURE_TENANT_ID": bed.azure.tenant_id,
            "AZURE_FEDERATED_TOKEN_FILE": str(self.token_file),
            "SSL_CERT_FILE": str(bed.pki.ca_file),
            "RUST_LOG": "info",
            **bed.config.options.operator_env,
            **changes,
        }
        return {name: value for name, value in env.items() if value is not None}

    def start(self, *, wait: bool = True, **changes: str | None) -> None:
        """Start it, or start it afresh, with changes to its usual environment."""
        self.stop(signal.SIGKILL)
        self._bed.supervisor.start(self.name, [self.binary], self.environment(**changes))
        if wait:
            self.await_ready()

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        """End it, and keep it down until `start`."""
        self._bed.supervisor.stop(self.name, how)

    def crash(self) -> None:
        """Kill it, and wait until the bed has it ready again."""
        pid = self.send(signal.SIGKILL)
        wait_for(f"{self.name} to be restarted", lambda: self.pid not in (None, pid))
        self.await_ready()

    def send(self, which: signal.Signals) -> int:
        pid = wait_for(f"{self.name} to run", lambda: self.pid, 10)
        os.kill(pid, which)
        return pid

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self.stop()
        yield
        self.start()

    @contextmanager
    def paused(self) -> Iterator[None]:
        pid = self.send(signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def await_ready(self) -> None:
        lives: set[int | None] = {None}

        def ready() -> bool:
            lives.add(self.pid)
            if len(lives) > 5:
                raise BedError(f"{self.name} keeps ending")
            return self.http("/readyz")[0] == 200

        try:
            wait_for(f"{self.name} to be ready", ready)
        except BedError as error:
            raise BedError("\n".join([f"{error}. Its log ends:", *self.log()[-5:]])) from None

    def http(self, path: str) -> tuple[int, str]:
        """Status and body of `/healthz`, `/readyz` or `/metrics`."""
        service = json.loads(Path(self._bed.state, f"services/{self.name}.json").read_text())
        address = service["env"]["AZBIND_HTTP_ADDRESS"]
        with closing(http.client.HTTPConnection(address, timeout=10)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def metrics(self) -> dict[str, float]:
        """Samples by series, such as `name{label="value"}`."""
        lines = self.http("/metrics")[1].splitlines()
        samples = (line.rpartition(" ") for line in lines if line and not line.startswith("#"))
        return {series: float(value) for series, _, value in samples}

    def log(self, containing: str = "") -> list[str]:
        return [line for line in read_lines(self.log_file) if containing in line]
