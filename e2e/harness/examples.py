"""Using the files of config/examples/."""

from pathlib import Path
from string import Template

import yaml

from bed.azure import LOCATION
from bed.util import REPO, Json
from harness import manifests
from harness.tenant import Tenant

EXAMPLES = REPO / "config/examples"


def apply(tenant: Tenant, *files: Path) -> None:
    for file in files:
        tenant.apply(*manifests.load(file))


def substituted(file: Path, tenant: Tenant, config_map: str) -> Json:
    """The manifest with its ${VARIABLES} taken from a ConfigMap, as Flux's postBuild does it."""
    data = tenant.kube.get("ConfigMap", config_map)["data"]
    manifest: Json = yaml.safe_load(Template(file.read_text()).substitute(data))
    return manifest


def create_resource(tenant: Tenant, path: str) -> str:
    """Make a resource in the tenant's group, such as `Microsoft.KeyVault/vaults/NAME`."""
    scope = f"{tenant.group}/providers/{path}"
    tenant.arm.put(scope, {"location": LOCATION})
    return scope


def granted(tenant: Tenant, principal_id: str) -> set[tuple[str, str]]:
    """The principal's roles by name, each with its scope below the subscription."""
    arm = tenant.arm
    held = [one["properties"] for one in arm.assignments(principal_id)]
    return {
        (
            arm.get(one["roleDefinitionId"])["properties"]["roleName"],
            one["scope"].removeprefix(f"{arm.subscription}/"),
        )
        for one in held
    }
