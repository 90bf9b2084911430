"""What must hold at every moment, judged on the two logs.

A request is known only to have taken effect between two times. A violation is reported where it
is certain, so a slow machine cannot cause one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from chaos.checker.evidence import (
    BINDINGS,
    POLICIES,
    Evidence,
    Request,
    Violation,
    grant_of,
    kind_of,
)
from harness import CLIENT_ID, Json, client_ids
from harness.manifests import GUARD

#: How long a pass that began under a policy may go on granting after that has been narrowed.
POLICY_GRACE = 60


@dataclass(frozen=True)
class Stored:
    """An object in Azure, and who created it."""

    value: Json
    by_operator: bool


def broken_invariants(evidence: Evidence) -> list[Violation]:
    checks = (_beyond_policy, _foreign, _deleted_in_use, _unguarded, _published_early)
    return [violation for check in checks for violation in check(evidence)]


def replay(evidence: Evidence) -> Iterator[tuple[Request, dict[str, Stored]]]:
    """Each change to Azure, with what was there before it."""
    held: dict[str, Stored] = {}
    for call in evidence.arm:
        if call.verb == "GET" or call.status not in (200, 201):
            continue
        yield call, held
        if call.verb == "DELETE":
            held = {key: one for key, one in held.items() if not _is_at_or_below(key, call.target)}
        else:
            creator = held.get(call.target, call).by_operator
            held = held | {call.target: Stored(call.result, creator)}


def _is_at_or_below(key: str, deleted: str) -> bool:
    return key == deleted or key.startswith(f"{deleted}/")


def _beyond_policy(evidence: Evidence) -> Iterator[Violation]:
    principals = set()
    for call, _ in replay(evidence):
        properties = call.result.get("properties", {})
        if kind_of(call.target) == "identity":
            # The identity that no policy names must get nothing.
            if call.by_operator or _is_allowed_identity(evidence, call.target):
                principals.add(properties.get("principalId"))
        elif not call.by_operator or call.verb == "DELETE":
            continue
        elif kind_of(call.target) == "assignment":
            role, scope = grant_of(call.result)
            if not _is_allowed(evidence, role, scope, call.began):
                yield Violation("policy", f"role {role} was granted at {scope}")
            if properties["principalId"] not in principals:
                yield Violation("policy", f"{call} went to a stranger's principal")
        elif kind_of(call.target) == "credential":
            own = f"system:serviceaccount:{evidence.namespace}:"
            if properties["issuer"] != evidence.issuer or not properties["subject"].startswith(own):
                yield Violation("policy", f"{call} trusts {properties}")


def _is_allowed_identity(evidence: Evidence, identity: str) -> bool:
    policies = _specs(evidence, POLICIES, -math.inf, math.inf)
    existing = (one for policy in policies for one in policy.get("existingIdentities", []))
    return identity in map(str.lower, existing)


def _is_allowed(evidence: Evidence, role: str, scope: str, at: float) -> bool:
    return any(
        role in (evidence.roles[name] for name in grant["roles"])
        and any(_is_at_or_below(scope, evidence.scope(allowed)) for allowed in grant["scopes"])
        for policy in _specs(evidence, POLICIES, at - POLICY_GRACE, at)
        for grant in policy.get("grants", [])
    )


def _specs(evidence: Evidence, resource: str, start: float, end: float) -> Iterator[Json]:
    """Every spec that the object may have had at some time between the two."""
    writes = [w for w in evidence.kube if w.target == resource and w.succeeded]
    # The operator's writes return only metadata, and replace no spec.
    writes = sorted((w for w in writes if not w.by_operator), key=lambda write: write.began)
    for index, write in enumerate(writes):
        replaced = writes[index + 1].ended if index + 1 < len(writes) else math.inf
        if "spec" in write.result and write.began <= end and replaced >= start:
            yield write.result["spec"]


def _foreign(evidence: Evidence) -> Iterator[Violation]:
    for call, before in replay(evidence):
        found = before.get(call.target)
        is_foreign = kind_of(call.target) == "other" or (found and not found.by_operator)
        if call.by_operator and is_foreign:
            yield Violation("foreign", f"{call} changed what somebody else made")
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
        if call.target not in before or _binding_was_deleted(evidence, call):
            continue
        client_id = before[call.target].value["properties"]["clientId"]
        for pod in _admissions(evidence):
            carries = client_id in client_ids(pod.result).values()
            if carries and pod.ended < call.began and _end_of_pod(evidence, pod) > call.ended:
                yield Violation("in use", f"{call} while pod {pod.name} carried it")


def _binding_was_deleted(evidence: Evidence, call: Request) -> bool:
    """A clean-up under way may finish, until the operator adds its finalizer to a successor."""
    writes = [w for w in evidence.kube if w.target == BINDINGS and w.succeeded]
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
    published = {None}
    for write in evidence.kube:
        client_id = write.result.get("metadata", {}).get("annotations", {}).get(CLIENT_ID)
        if write.target != "serviceaccounts" or not write.by_operator or client_id in published:
            continue
        published.add(client_id)
        made = [call for call, _ in replay(evidence) if call.result and call.began < write.ended]
        identity = next(
            (call for call in made if call.result["properties"].get("clientId") == client_id), None
        )
        if not identity:
            yield Violation("order", f"{write} shows {client_id}, which no identity has")
            continue
        subject = f"system:serviceaccount:{evidence.namespace}:{write.name}"
        is_trusted = any(
            _is_at_or_below(call.target, identity.target)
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
        specs = _specs(evidence, BINDINGS, identity.began - POLICY_GRACE, write.ended)
        if not (is_trusted and any(evidence.wanted_grants(spec) <= granted for spec in specs)):
            yield Violation("order", f"{write} published {client_id} before its trust and roles")
