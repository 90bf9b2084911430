"""The real OpenTofu with the provider azurerm, pointed at the simulator."""

import os
from pathlib import Path

from bed import tools
from bed.azure import Azure
from bed.util import BedError


def locate() -> Path:
    """A folder with `bin/tofu` and `plugins/`, fetched the first time."""
    if named := os.environ.get("AZBIND_OPENTOFU_DIR"):
        folder = Path(named).resolve()
        if not (folder / "bin/tofu").is_file() or not (folder / "plugins").is_dir():
            raise BedError(f"AZBIND_OPENTOFU_DIR ({folder}) must hold bin/tofu and plugins/")
        return folder
    return tools.fetch(tools.OPENTOFU).parent


def environment(azure: Azure, ca_file: Path) -> dict[str, str]:
    """Signs the provider in as the Owner, and keeps it from trying any other way."""
    return {
        "CHECKPOINT_DISABLE": "1",
        "SSL_CERT_FILE": str(ca_file),
        "ARM_METADATA_HOSTNAME": azure.url.removeprefix("https://"),
        "ARM_USE_CLI": "false",
        "ARM_USE_MSI": "false",
        "ARM_RESOURCE_PROVIDER_REGISTRATIONS": "none",
        "ARM_TENANT_ID": azure.tenant_id,
        "ARM_SUBSCRIPTION_ID": azure.subscription_id,
        "ARM_CLIENT_ID": azure.owner_login["clientId"],
        "ARM_CLIENT_SECRET": azure.owner_login["clientSecret"],
    }
