"""Short answers about what Azure holds, free of lag and throttling."""

from bed.handle import Bed
from bed.util import Json

ROLE_NAMES = {
    "acdd72a7-3385-48ef-bd42-f606fba81ae7": "Reader",
    "befefa01-2a29-4197-83a8-272ff33ce314": "DNS Zone Contributor",
    "b24988ac-6180-42a0-ab88-20f7382dd24c": "Contributor",
    "8e3af657-a8ff-443c-a75c-2fe8c4bcb635": "Owner",
}


def assignments(bed: Bed, principal_id: str) -> list[Json]:
    held = bed.azure.state()["assignments"]
    return [one for one in held if one["properties"]["principalId"] == principal_id]


def roles(bed: Bed, principal_id: str) -> list[str]:
    """The sorted names of the principal's roles, or their GUIDs where they are not well known."""
    guids = (
        one["properties"]["roleDefinitionId"].rpartition("/")[2]
        for one in assignments(bed, principal_id)
    )
    return sorted(ROLE_NAMES.get(guid, guid) for guid in guids)


def identity(bed: Bed, identity_id: str) -> Json | None:
    """With its `credentials`."""
    identities: list[Json] = bed.azure.state()["identities"]
    return next((one for one in identities if one["id"].lower() == identity_id.lower()), None)


def identities_of(bed: Bed, namespace: str) -> list[Json]:
    identities = bed.azure.state()["identities"]
    return [one for one in identities if one["tags"].get("azbind-namespace") == namespace]


def trust(bed: Bed, identity_id: str) -> list[tuple[str, str]]:
    """The sorted issuers and subjects of an identity's credentials."""
    credentials = (identity(bed, identity_id) or {})["credentials"]
    return sorted((c["properties"]["issuer"], c["properties"]["subject"]) for c in credentials)
