"""Reading azbind's marks, from their documented formats."""

from chaos.checker.evidence import Grant, Holding, Names
from chaos.checker.kinds import KINDS
from harness import Json

_BY_TAG = {kind.tag: kind for kind in KINDS.values() if kind.tag}
CREDENTIAL_TAG = "azbind-credential:"


def entries(names: Names, identity: Json) -> set[Grant]:
    """A tag's key names the target, and its value is `ITEM,ITEM@ISSUER@ISSUER;ITEM@ISSUER`."""
    found = set()
    for tag, value in identity.get("tags", {}).items():
        start, *key = tag.lower().split(":")
        if kind := _BY_TAG.get(start):
            lists = (part.partition("@")[0] for part in value.split(";") if "@" in part)
            found |= {kind.recorded(names, key, item) for one in lists for item in one.split(",")}
    return found


def is_adopted(identity: Json) -> bool:
    return any(tag.startswith("azbind-adopted:") for tag in identity.get("tags", {}))


def adopted_credentials(identity: Json) -> set[str]:
    tags = identity.get("tags", {}).items()
    return {name.lower() for tag, name in tags if tag.startswith(CREDENTIAL_TAG)}


def has_claim(assignment: Holding) -> bool:
    description, _ = assignment.terms
    return (description or "").startswith("Managed by azbind for: ")


def without_marks(identity: Json) -> Json:
    """All of an identity that an adoption must leave as it is."""
    tags = {k: v for k, v in identity.get("tags", {}).items() if not k.startswith("azbind-")}
    return {"tags": tags, "properties": identity["properties"]}
