"""Azure's state at each moment, rebuilt from the simulator's request log."""

from collections.abc import Iterator
from dataclasses import dataclass

from chaos.checker.evidence import Evidence, Request, kind_of
from harness import Json


@dataclass(frozen=True)
class Stored:
    """An object in Azure, and who created it."""

    value: Json
    by_operator: bool


def replay(evidence: Evidence) -> Iterator[tuple[Request, dict[str, Stored]]]:
    """Each change to Azure, with what was there before it."""
    held: dict[str, Stored] = {}
    for call in evidence.arm:
        if call.verb == "GET" or call.status not in (200, 201):
            continue
        yield call, held
        if call.verb == "DELETE":
            held = {key: one for key, one in held.items() if not is_at_or_below(key, call.target)}
        else:
            creator = held.get(call.target, call).by_operator
            held = held | {call.target: Stored(call.result, creator)}


def is_at_or_below(key: str, scope: str) -> bool:
    return key == scope or key.startswith(f"{scope}/")


def made_by_operator(evidence: Evidence) -> set[str]:
    """The ids that the operator was the last to create."""
    creations = {
        call.target: call for call, before in replay(evidence) if call.target not in before
    }
    return {key for key, call in creations.items() if call.by_operator}


def foreign_credentials(state: dict[str, Stored], identity: str) -> list[str]:
    return [
        key
        for key, one in state.items()
        if kind_of(key) == "credential" and is_at_or_below(key, identity) and not one.by_operator
    ]
