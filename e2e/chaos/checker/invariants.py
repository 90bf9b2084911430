"""What must hold at every moment, judged on the two logs.

A request is known only to have taken effect between two times. A violation is reported where it
is certain, so a slow machine cannot cause one.
"""

import math
from collections.abc import Iterator

from chaos.checker.evidence import BINDINGS, Evidence, Request, Violation, grant_of, kind_of
from chaos.checker.policy import beyond_policy
from chaos.checker.replay import foreign_credentials, is_at_or_below, replay
from harness import CLIENT_ID, Json, client_ids
from harness.manifests import GUARD

#: Seconds for which a pass may go on working from a binding's spec after that has been edited.
PASS_DURATION = 60


def broken_invariants(evidence: Evidence) -> list[Violation]:
    checks = (
        beyond_policy,
        _foreign,
        _deleted_in_use,
        _revoked_in_use,
        _unguarded,
        _published_early,
    )
    return [violation for check in checks for violation in check(evidence)]


def _foreign(evidence: Evidence) -> Iterator[Violation]:
    for call, before in replay(evidence):
        found = before.get(call.target)
        is_foreign = kind_of(call.target) == "other" or (found and not found.by_operator)
        if call.by_operator and is_foreign:
            yield Violation("foreign", f"{call} changed what somebody else made")
        elif call.by_operator and call.verb == "DELETE":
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
    for call, before in replay(evidence):
        if not (call.by_operator and call.verb == "DELETE" and kind_of(call.target) == "identity"):
            continue
        if call.target not in before:
            continue
        client_id = before[call.target].value["properties"]["clientId"]
        for pod in _admissions(evidence):
            carries = client_id in client_ids(pod.result).values()
            runs = carries and pod.ended < call.began and _end_of_pod(evidence, pod) > call.ended
            account = pod.result["spec"]["serviceAccountName"]
            if runs and not _binding_was_deleted(evidence, account, call):
                yield Violation("in use", f"{call} while pod {pod.name} carried it")


def _revoked_in_use(evidence: Evidence) -> Iterator[Violation]:
    """A published identity keeps a role that its binding has always asked for.

    A drift check would put the role back, so the last state cannot show this.
    """
    for call, before in replay(evidence):
        is_revocation = call.verb == "DELETE" and kind_of(call.target) == "assignment"
        if not (call.by_operator and is_revocation and call.target in before):
            continue
        assignment = before[call.target].value
        holders = {
            one.value["properties"]["clientId"]
            for key, one in before.items()
            if kind_of(key) == "identity"
            and one.value["properties"]["principalId"] == assignment["properties"]["principalId"]
        }
        for (name, client_id), publication in _publications(evidence).items():
            is_published = client_id in holders and publication.ended < call.began
            if is_published and _always_wanted(evidence, name, grant_of(assignment), call.ended):
                yield Violation("in use", f"{call} while binding {name} needed it")


def _always_wanted(evidence: Evidence, name: str, grant: tuple[str, str], until: float) -> bool:
    edits = [edit for edit in evidence.edits(BINDINGS, name) if edit.began < until]
    return bool(edits) and all(
        edit.verb != "delete"
        and grant in evidence.wanted_grants(edit.result["spec"])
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
    """An account gets a client id only once that has its trust and the roles of some spec."""
    for (name, client_id), write in _publications(evidence).items():
        made = [call for call, _ in replay(evidence) if call.result and call.began < write.ended]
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
        granted = {
            grant_of(call.result)
            for call in made
            if kind_of(call.target) == "assignment"
            and call.result["properties"]["principalId"] == principal
        }
        specs = _specs(evidence, name, identity.began - PASS_DURATION, write.ended)
        if not (is_trusted and any(evidence.wanted_grants(spec) <= granted for spec in specs)):
            yield Violation("order", f"{write} published {client_id} before its trust and roles")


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
