"""The rule `quarantine`: a cut is whole before it says so, and no stolen token works again."""

import math
from collections.abc import Iterator

from chaos.checker.evidence import QUARANTINES, Evidence, Request, Violation, kind_of
from chaos.checker.policy import IN_FLIGHT
from chaos.checker.replay import State, principal_of, replay
from harness.binding import condition


def misquarantined(evidence: Evidence) -> Iterator[Violation]:
    edits = evidence.edits(QUARANTINES, evidence.namespace)
    if not edits:
        return
    began = edits[0].ended
    lifted = next((edit.began for edit in edits if edit.verb == "delete"), math.inf)
    changes = list(replay(evidence))
    before = [change.after for change in changes if change.call.ended < began]
    stolen = {principal_of(one.value) for state in before for one in state.objects.values()}

    for change in (c for c in changes if c.call.by_operator and c.call.began > began + IN_FLIGHT):
        call, principals = change.call, {holding.principal for holding in change.given}
        if kind_of(call.target) == "credential" and call.verb == "PUT":
            identity = change.after.objects[call.target.rsplit("/", 2)[0]]
            principals.add(principal_of(identity.value) or "")
        if principals and call.ended < lifted:
            yield Violation("quarantine", f"{call} gave access during the quarantine")
        elif principals & stolen:
            yield Violation("quarantine", f"{call} gave access to the principal that was cut off")

    for write in _claims_of_success(evidence):
        states = [change.after for change in changes if change.call.earliest_end < write.ended]
        for key in _access(states[-1]) if states else ():
            yield Violation("quarantine", f"it was ready while {key} was left")


def _claims_of_success(evidence: Evidence) -> Iterator[Request]:
    writes = (w for w in evidence.kube if w.target == f"{QUARANTINES}/status" and w.succeeded)
    return (w for w in writes if (condition(w.result, "Ready") or {}).get("status") == "True")


def _access(state: State) -> Iterator[str]:
    yield from (key for key, one in state.grants.items() if one.by_operator)
    credentials = (key for key in state.objects if kind_of(key) == "credential")
    yield from (key for key in credentials if state.objects[key].by_operator)


def is_cut_off(evidence: Evidence) -> bool:
    return any(_claims_of_success(evidence))
