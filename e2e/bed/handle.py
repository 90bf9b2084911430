"""A handle on a running bed, which any process can open from the bed's folder."""

import os
import shlex
import subprocess
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from bed import control_plane, network
from bed.cluster import Cluster
from bed.operator_process import Operator
from bed.util import BedError

# What could point a command at the user's own cluster or subscription.
_FOREIGN_PREFIXES = ("AZURE_", "HELM_", "KUBERNETES_", "IDENTITY_", "MSI_", "ARM_")


class Bed(Cluster):
    """The cluster with its operator, and ways to run commands against both."""

    def __init__(self, state: Path) -> None:
        super().__init__(state)
        self.operator = Operator(self, "operator")

    def another_operator(self, name: str = "standby") -> Operator:
        """A further replica, not started yet."""
        return Operator(self, f"operator-{name}")

    def network(self) -> AbstractContextManager[None]:
        """Join the private network of a bed with a real node, which is out of reach otherwise."""
        return network.joined(self.supervisor.pid) if self.has_real_node else nullcontext()

    def restart_api_server(self, *extra_flags: str) -> None:
        self.supervisor.stop("kube-apiserver")
        control_plane.start_api_server(self, extra_flags)
        control_plane.await_api_server(self)

    def variables(self) -> dict[str, str]:
        """What points kubectl, Helm, azbind and Azure's SDKs at this bed, as its Owner."""
        azure, home = self.azure, self.state / "home"
        return {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(home / "kube"),
            "KUBERC": "off",
            "HELM_CACHE_HOME": str(home / "helm-cache"),
            "HELM_CONFIG_HOME": str(home / "helm-config"),
            "HELM_DATA_HOME": str(home / "helm-data"),
            "SSL_CERT_FILE": str(self.pki.ca_file),
            "REQUESTS_CA_BUNDLE": str(self.pki.ca_file),
            "NO_PROXY": self.config.host,
            "no_proxy": self.config.host,
            "AZURE_CONFIG_DIR": str(home / "azure"),
            "AZURE_AUTHORITY_HOST": azure.url,
            "AZURE_RESOURCE_MANAGER_ENDPOINT": azure.url,
            "AZURE_GRAPH_ENDPOINT": azure.url,
            "AZURE_TENANT_ID": azure.tenant_id,
            "AZURE_SUBSCRIPTION_ID": azure.subscription_id,
            "AZURE_CLIENT_ID": azure.owner_login["clientId"],
            "AZURE_CLIENT_SECRET": azure.owner_login["clientSecret"],
        }

    def environment(self, changes: Mapping[str, str | None] | None = None) -> dict[str, str]:
        """The environment of `exec`. A change to None removes a variable."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(_FOREIGN_PREFIXES)}
        path = {"PATH": f"{self.bin}:{os.environ.get('PATH', os.defpath)}"}
        env = {**inherited, **path, **self.variables(), **(changes or {})}
        return {name: value for name, value in env.items() if value is not None}

    def write_exec_script(self) -> None:
        foreign = "|".join(_FOREIGN_PREFIXES)
        enter = f"nsenter --net=/proc/{self.supervisor.pid}/ns/net " if self.has_real_node else ""
        lines = [
            "#!/bin/sh",
            "# Runs a command against this test bed.",
            '[ $# -gt 0 ] || { echo "usage: $0 COMMAND [ARGUMENT...]" >&2; exit 2; }',
            f"unset $(env | grep -oE '^({foreign})[A-Za-z0-9_]*') KUBECONFIG",
            f'export PATH={shlex.quote(str(self.bin))}:"$PATH"',
            *(f"export {name}={shlex.quote(value)}" for name, value in self.variables().items()),
            f'exec {enter}"$@"',
        ]
        (self.state / "exec").write_text("\n".join(lines) + "\n")
        (self.state / "exec").chmod(0o700)

    def run(
        self,
        *argv: str | Path,
        stdin: str = "",
        env: Mapping[str, str | None] | None = None,
        check: bool = True,
        timeout: float = 240,
    ) -> "subprocess.CompletedProcess[str]":
        """Run a command against the bed. With `check`, a failure raises and shows its output."""
        done = subprocess.run(
            argv,
            input=stdin,
            env=self.environment(env),
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        if check and done.returncode != 0:
            command = shlex.join(map(str, argv))
            raise BedError(f"`{command}` ended with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done
