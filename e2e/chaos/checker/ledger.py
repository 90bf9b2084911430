"""The rule `ledger`: an identity's tags record exactly the grants that are the operator's.

Azure keeps no mark on these grants. So one without an entry would leak after a crash, and somebody
else's with an entry would be taken away.
"""

from collections.abc import Iterator

from chaos.checker.evidence import Evidence, Grant, Holding, Names, Violation
from chaos.checker.kinds import KINDS
from chaos.checker.marks import entries
from chaos.checker.replay import Change, Stored, principal_of, replay


def misrecorded(evidence: Evidence) -> Iterator[Violation]:
    #: Until when each is certain to stay, although its removal has been accepted.
    lingering: dict[Holding, float] = {}
    for change in replay(evidence):
        lingering |= {one.holding: change.call.earliest_end for one in change.taken}
        if change.call.by_operator:
            problems = (
                *_unrecorded_grants(evidence.names, change),
                *_wrong_edits(evidence.names, change, lingering),
            )
            yield from (Violation("ledger", f"{change.call} {problem}") for problem in problems)


def _unrecorded_grants(names: Names, change: Change) -> Iterator[str]:
    for holding in change.given:
        identity = change.before.identity_of(holding.principal)
        if KINDS[holding.grant.kind].tag and holding.grant not in _entries_of(names, identity):
            yield f"gave {holding.grant}, which had no entry"


def _wrong_edits(names: Names, change: Change, lingering: dict[Holding, float]) -> Iterator[str]:
    before, after = (s.objects.get(change.call.target) for s in (change.before, change.after))
    if not before:
        return
    old, new = _entries_of(names, before), _entries_of(names, after)
    principal = principal_of(before.value)
    held = [one for one in change.after.grants.values() if one.holding.principal == principal]
    own = {one.holding.grant for one in held if one.by_operator}
    theirs = {one.holding.grant for one in held} - own
    going = {
        holding.grant
        for holding, until in lingering.items()
        if holding.principal == principal and change.call.ended < until
    }
    for grant in sorted((old - new) & (own | going)):
        yield f"removed the entry of {grant}, which was still granted"
    for grant in sorted((new - old) & theirs):
        yield f"claimed {grant}, which somebody else had given"


def _entries_of(names: Names, identity: Stored | None) -> set[Grant]:
    return entries(names, identity.value) if identity else set()
