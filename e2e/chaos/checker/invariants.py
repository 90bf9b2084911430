"""What must hold at every moment, judged on the two logs.

A request is known only to have taken effect between two times. A violation is reported where it
is certain, so a slow machine cannot cause one.
"""

import math
from collections.abc import Iterator

from chaos.checker.adoption import is_marking, misadopted
from chaos.checker.evidence import (
    BINDINGS,
    Evidence,
    Grant,
    Request,
    Violation,
    is_at_or_below,
    kind_of,
)
from chaos.checker.kinds import wanted
from chaos.checker.ledger import misrecorded
from chaos.checker.policy import beyond_policy, was_ever_forbidden
from chaos.checker.quarantine import misquarantined
from chaos.checker.replay import foreign_credentials, replay
from harness import CLIENT_ID, Json, client_ids
from harness.manifests import GUARD

#: Seconds for which a pass may go on working from a binding's spec after that has been edited.
PASS_DURATION = 60


def broken_invariants(evidence: Evidence) -> list[Violation]:
    checks = (
        beyond_policy,
        _foreign,
        misadopted,
        misrecorded,
        misquarantined,
        _deleted_in_use,
        _revoked_in_use,
        _unguarded,
        _published_early,
    )
    return [violation for check in checks for violation in check(evidence)]


def _foreign(evidence: Evidence) -> Iterator[Violation]:
    for change in (one for one in replay(evidence) if one.call.by_operator and not is_marking(one)):
        call, before = change.call, change.before
        touched = [before.objects.get(call.target), *map(before.grants.get, change.effect or {})]
        is_unknown = change.effect is None and kind_of(call.target) == "other"
        if is_unknown or any(one and not one.by_operator for one in touched):
            yield Violation("foreign", f"{call} changed what somebody else made")
        elif call.verb == "DELETE":
            for credential in foreign_credentials(before, call.target):
                yield Violation("foreign", f"{call} removed somebody else's {credential}")
    foreign_accounts = set()
    for write in evidence.kube:
        if write.target == "serviceaccounts" and write.succeeded:
            if write.status == 201 and not write.by_operator:
                foreign_accounts.add(write.name)
            elif write.verb == "delete" and write.by_operator and write.name in foreign_accounts:
                yield Violation("foreign", f"{write} removed somebody else's account")


def _deleted_in_use(evidence: Evidence) -> Iterator[Violation]:
    for change in replay(evidence):
        call, before = change.call, change.before.objects
        if not (call.by_operator and call.verb == "DELETE" and kind_of(call.target) == "identity"):
            continue
        if call.target not in before or evidence.was_quarantined(call.ended):
            continue
        client_id = before[call.target].value["properties"]["clientId"]
        for pod in _admissions(evidence):
            carries = client_id in client_ids(pod.result).values()
            runs = carries and pod.ended < call.began and _end_of_pod(evidence, pod) > call.ended
            account = pod.result["spec"]["serviceAccountName"]
            if runs and not _binding_was_deleted(evidence, account, call):
                yield Violation("in use", f"{call} while pod {pod.name} carried it")


def _revoked_in_use(evidence: Evidence) -> Iterator[Violation]:
    """A published identity keeps a grant that its binding has always asked for.

    A drift check would put the grant back, so the last state cannot show this.
    """
    for change in (one for one in replay(evidence) if one.call.by_operator):
        call = change.call
        if evidence.was_quarantined(call.ended):
            continue
        for principal, grant, _ in (one.holding for one in change.taken):
            holder = change.before.identity_of(principal)
            if not holder or (evidence.revokes and was_ever_forbidden(evidence, grant, call.ended)):
                continue
            for (name, client_id), publication in _publications(evidence).items():
                is_its_id = client_id == holder.value["properties"]["clientId"]
                is_published = is_its_id and publication.ended < call.began
                if is_published and _always_wanted(evidence, name, grant, call.ended):
                    yield Violation("in use", f"{call} took {grant} while binding {name} needed it")


def _always_wanted(evidence: Evidence, name: str, grant: Grant, until: float) -> bool:
    edits = [edit for edit in evidence.edits(BINDINGS, name) if edit.began < until]
    return bool(edits) and all(
        edit.verb != "delete"
        and grant in wanted(evidence.names, edit.result["spec"])
        and edit.result["spec"].get("identity") == edits[0].result["spec"].get("identity")
        for edit in edits
    )


def _binding_was_deleted(evidence: Evidence, name: str, call: Request) -> bool:
    """A clean-up under way may finish, until the operator adds its finalizer to a successor."""
    writes = [w for w in evidence.kube if (w.target, w.name) == (BINDINGS, name) and w.succeeded]
    adopted = max((w.began for w in writes if w.by_operator and w.ended < call.began), default=0)
    return any(w.verb == "delete" and adopted < w.began < call.ended for w in writes)


def _admissions(evidence: Evidence) -> Iterator[Request]:
    return (w for w in evidence.kube if w.target == "pods" and w.status == 201)


def _end_of_pod(evidence: Evidence, pod: Request) -> float:
    """A terminating pod still runs. The last deletion is the node's, which ends it."""
    if any(live["metadata"]["name"] == pod.name for live in evidence.cluster["Pod"]):
        return math.inf
    about = (w for w in evidence.kube if w.target == "pods" and w.name == pod.name)
    return max(write.began for write in about if write.succeeded)


def _unguarded(evidence: Evidence) -> Iterator[Violation]:
    for pod in _admissions(evidence):
        is_guarded = pod.result["metadata"].get("labels", {}).get(GUARD) == "true"
        if is_guarded and not all(client_ids(pod.result).values()):
            yield Violation("guard", f"pod {pod.name} was admitted without a client id")


def _published_early(evidence: Evidence) -> Iterator[Violation]:
    """An account gets a client id only once that has its trust and the grants of some spec."""
    for (name, client_id), write in _publications(evidence).items():
        done = [one for one in replay(evidence) if one.call.earliest_end < write.ended]
        made = [one.call for one in done if one.call.result and kind_of(one.call.target) != "other"]
        identity = next(
            (call for call in made if call.result["properties"].get("clientId") == client_id), None
        )
        if not identity:
            yield Violation("order", f"{write} shows {client_id}, which no identity has")
            continue
        subject = f"system:serviceaccount:{evidence.namespace}:{name}"
        is_trusted = any(
            is_at_or_below(call.target, identity.target)
            and call.result["properties"].get("subject") == subject
            for call in made
        )
        principal = identity.result["properties"]["principalId"]
        granted = {held.grant for one in done for held in one.given if held.principal == principal}
        specs = _specs(evidence, name, identity.began - PASS_DURATION, write.ended)
        if not (is_trusted and any(wanted(evidence.names, spec) <= granted for spec in specs)):
            yield Violation("order", f"{write} published {client_id} before its trust and grants")


def _publications(evidence: Evidence) -> dict[tuple[str, str], Request]:
    """The operator's first write of each client id to each account, which is its binding's name."""
    first: dict[tuple[str, str], Request] = {}
    for write in evidence.kube:
        client_id = write.result.get("metadata", {}).get("annotations", {}).get(CLIENT_ID)
        if write.target == "serviceaccounts" and write.by_operator and client_id:
            first.setdefault((write.name, client_id), write)
    return first


def _specs(evidence: Evidence, name: str, start: float, end: float) -> Iterator[Json]:
    """Every spec that the binding may have had at some time between the two."""
    edits = evidence.edits(BINDINGS, name)
    for index, edit in enumerate(edits):
        replaced = edits[index + 1].ended if index + 1 < len(edits) else math.inf
        if "spec" in edit.result and edit.began <= end and replaced >= start:
            yield edit.result["spec"]
