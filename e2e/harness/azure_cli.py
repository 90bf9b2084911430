"""A shell with the real `az`, which can reach the bed and nothing else."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from bed import tools
from bed.handle import Bed
from bed.util import REPO, BedError

VENV = Path(os.environ.get("AZBIND_AZ_VENV", REPO / ".cache/az")).resolve()
_CONFIG = """\
[core]
collect_telemetry = false
instance_discovery = false
survey_message = false
[extension]
use_dynamic_install = no
"""
_LOGIN = """
az cloud register --name Simulator --endpoint-resource-manager "$URL" \\
  --endpoint-active-directory "$URL" --endpoint-active-directory-graph-resource-id "$URL" \\
  --endpoint-microsoft-graph-resource-id "$URL" --skip-endpoint-discovery \\
  --endpoint-active-directory-resource-id https://management.core.windows.net/ \\
  --suffix-keyvault-dns .vault.invalid
az cloud set --name Simulator
az login --service-principal --tenant "$TENANT" --username "$CLIENT" --password "$SECRET"
az account set --subscription "$SUBSCRIPTION"
"""


class AzShell:
    """Signed in by `az login` as the Owner, with `folder` as its working directory and home."""

    def __init__(self, bed: Bed, folder: Path, subscription: str, also: Sequence[Bed] = ()) -> None:
        """It can reach the API servers of the beds in `also`, too."""
        self._ports = [urlsplit(bed.azure.url).port, *(b.config.api_port for b in (bed, *also))]
        self._bed = bed
        self._folder = folder
        self._config = folder / ".azure"
        self._config.mkdir()
        (self._config / "config").write_text(_CONFIG)
        # Without this, its first run looks for updates.
        versions = {"versions": {"core": {"local": _installed_version()}}}
        (self._config / "versionCheck.json").write_text(json.dumps(versions))
        azure = bed.azure
        self.run(
            _LOGIN,
            URL=azure.url,
            TENANT=azure.tenant_id,
            SUBSCRIPTION=subscription,
            CLIENT=azure.owner_login["clientId"],
            SECRET=azure.owner_login["clientSecret"],
        )

    def run(self, script: str, **variables: str) -> "subprocess.CompletedProcess[str]":
        """Run a Bash script, which ends at the first command that fails."""
        bed = self._bed
        ports = ",".join(map(str, self._ports))
        path = (bed.bin, VENV / "bin", tools.program("jq").parent, os.environ["PATH"])
        signed_out = ("CLIENT_ID", "CLIENT_SECRET", "TENANT_ID", "SUBSCRIPTION_ID")
        env = {
            **{f"AZURE_{name}": None for name in signed_out},
            "AZURE_CONFIG_DIR": str(self._config),
            "HOME": str(self._folder),
            "PATH": ":".join(map(str, path)),
            "PYTHONPATH": str(REPO / "e2e"),
            **variables,
        }
        bash = ("bash", "-euo", "pipefail", "-c", f"cd; unset PYTHONPATH\n{script}")
        return bed.run(sys.executable, "-m", "bed.isolate", ports, *bash, env=env)


def _installed_version() -> str:
    folders = [str(folder) for folder in VENV.glob("lib/*/site-packages")]
    for found in metadata.distributions(name="azure-cli-core", path=folders):
        return found.version
    raise BedError(f"the Azure CLI is not in {VENV}: run `make fetch`")
