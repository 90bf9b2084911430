"""What a platform team sets up before the first binding, in Azure and in the cluster."""

import json
import re
from typing import Any

from bed.azure import GRAPH_APP_ID
from bed.azwi import USE
from bed.config import OPERATOR_NAMESPACE, OPERATOR_USER
from bed.handle import Bed
from bed.https import HttpError
from bed.util import REPO, Json

API_VERSION = "azbind.dev/v1alpha1"
CHART = REPO / "config/charts/azbind"
#: Holds the operator's own identity, so that `identities` starts empty.
OPERATOR_GROUP = "azbind-system"

#: What `azbind bootstrap` gives the operator for Cosmos DB and for vaults. A test compares them.
CUSTOM_ROLES = {
    "Cosmos DB Role Assigner": [
        "Microsoft.DocumentDB/databaseAccounts/sqlRoleDefinitions/read",
        "Microsoft.DocumentDB/databaseAccounts/sqlRoleAssignments/read",
        "Microsoft.DocumentDB/databaseAccounts/sqlRoleAssignments/write",
        "Microsoft.DocumentDB/databaseAccounts/sqlRoleAssignments/delete",
        "Microsoft.DocumentDB/databaseAccounts/sqlRoleAssignments/operationResults/read",
        "Microsoft.DocumentDB/locations/operationsStatus/read",
    ],
    "Key Vault Access Policy Writer": [
        "Microsoft.KeyVault/vaults/read",
        "Microsoft.KeyVault/vaults/accessPolicies/write",
    ],
}
#: The same for groups and app roles. They reach only the groups and APIs that the operator owns.
GRAPH_PERMISSIONS = ("Application.Read.All", "Application.ReadWrite.OwnedBy")

# The operator runs beside the cluster here, and the bed has a profile of its own.
_NOT_INSTALLED = re.compile(
    r"^kind: (Deployment|Service|PodDisruptionBudget|AzureProfile)$", re.MULTILINE
)


def seed_azure(bed: Bed) -> None:
    arm = bed.azure.owner
    if not bed.config.options.azure_of:
        for group in (OPERATOR_GROUP, "identities", "dns"):
            arm.create_group(group)
        arm.create_zone("dns", "example.com")
        for name, actions in CUSTOM_ROLES.items():
            arm.define_role(name, actions)
    identity = arm.create_identity(OPERATOR_GROUP, f"operator-{bed.config.api_port}")
    arm.federate(identity["id"], "operator", bed.issuer, OPERATOR_USER)
    principal = identity["properties"]["principalId"]
    arm.assign(principal, "Managed Identity Contributor", "resourceGroups/identities")
    for role in ("Role Based Access Control Administrator", *CUSTOM_ROLES):
        arm.assign(principal, role)
    for permission in GRAPH_PERMISSIONS:
        bed.azure.graph.assign_app_role(principal, GRAPH_APP_ID, permission)
    (bed.state / "operator-identity.json").write_text(json.dumps(identity))


def install(bed: Bed) -> None:
    """Apply the CRDs, the chart's RBAC and admission policies, and the profile `default`."""
    namespace = {"name": OPERATOR_NAMESPACE}
    bed.kube.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": namespace}, manager="bed")
    _apply(bed, [path.read_text() for path in sorted(REPO.glob("crds/*.yaml"))])
    rendered = bed.run("helm", "template", "azbind", CHART, "-n", OPERATOR_NAMESPACE).stdout
    _apply(bed, [part for part in rendered.split("\n---\n") if not _NOT_INSTALLED.search(part)])
    bed.kube.apply(profile(bed, "default"), manager="bed", force=True)


def guard_holds(bed: Bed) -> bool:
    """The API server takes up to a second to enforce a new admission policy."""
    labels = {USE: "true", "azbind.dev/guard": "true"}
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "probe", "labels": labels},
        "spec": {"containers": [{"name": "main", "image": "none"}]},
    }
    try:
        bed.kube.create(pod, dry_run=True)
    except HttpError as error:
        return "has no AZURE_CLIENT_ID" in error.message
    return False


def _apply(bed: Bed, documents: list[str]) -> None:
    flags = ("--server-side", "--force-conflicts", "--validate=false", "-n", OPERATOR_NAMESPACE)
    bed.run("kubectl", "apply", *flags, "-f", "-", stdin="\n---\n".join(documents))


def profile(bed: Bed, name: str, **spec: Any) -> Json:
    """A profile that points at the simulator and waits only briefly. `spec` overrides fields."""
    url = bed.azure.url
    # Merged, so that no override can leave an endpoint at Microsoft's host.
    endpoints = {"authorityHost": url, "resourceManager": url, "graph": url}
    spec["endpoints"] = endpoints | spec.get("endpoints", {})
    defaults = {
        "clusterName": bed.config.options.cluster_name,
        "subscriptionId": bed.azure.subscription_id,
        "resourceGroup": "identities",
        "graph": {"enabled": True},
        "propagationDelay": "1s",
        "replacementDelay": "1s",
        "retireAfter": "2s",
        "resyncInterval": "5s",
    }
    return {
        "apiVersion": API_VERSION,
        "kind": "AzureProfile",
        "metadata": {"name": name},
        "spec": defaults | spec,
    }
