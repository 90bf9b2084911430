"""The rule `policy`: the operator grants only what the namespace's policy allows at the time."""

import math
from collections.abc import Iterator

from chaos.checker.evidence import POLICIES, Evidence, Grant, Request, Violation, kind_of
from chaos.checker.kinds import allows
from chaos.checker.replay import Stored, made_by_operator, replay
from harness import Json

#: Seconds for a write that has left the operator to reach Azure, on a busy machine. Azure cannot
#: make a write depend on the policy, so nothing can stop such a write.
IN_FLIGHT = 1


def beyond_policy(evidence: Evidence) -> Iterator[Violation]:
    principals: dict[str, tuple[str, Stored]] = {}
    for change in replay(evidence):
        call, before = change.call, change.before.objects
        kind, properties = kind_of(call.target), call.result.get("properties", {})
        if call.verb == "DELETE":
            continue
        if kind == "identity":
            principals[properties["principalId"]] = call.target, change.after.objects[call.target]
        elif call.by_operator and change.given:
            policies = _policies_known_at(evidence, call.began)
            for principal, grant, _ in change.given:
                if not any(allows(evidence.names, policy, grant) for policy in policies):
                    yield Violation("policy", f"{call} gave {grant}")
                holder = principals.get(principal)
                if not holder or not _allows_identity(policies, *holder):
                    yield Violation("policy", f"{call} went to a stranger's principal")
        elif call.by_operator and kind == "credential":
            own = f"system:serviceaccount:{evidence.namespace}:"
            if properties["issuer"] != evidence.issuer or not properties["subject"].startswith(own):
                yield Violation("policy", f"{call} trusts {properties}")
            parent = call.target.rsplit("/", 2)[0]
            policies = _policies_known_at(evidence, call.began)
            if parent not in before or not _allows_identity(policies, parent, before[parent]):
                yield Violation("policy", f"{call} opened a stranger's identity")


def still_forbidden(evidence: Evidence) -> list[Violation]:
    """The operator's grants that the latest policy does not allow. `Revoke` must leave none."""
    policy = evidence.edits(POLICIES, evidence.namespace)[-1].result["spec"]
    held = (
        evidence.grants[key].grant for key in made_by_operator(evidence) & evidence.grants.keys()
    )
    forbidden = sorted(grant for grant in held if not allows(evidence.names, policy, grant))
    return [Violation("policy", f"{grant} is not revoked") for grant in forbidden]


def was_ever_forbidden(evidence: Evidence, grant: Grant, until: float) -> bool:
    edits = (e for e in evidence.edits(POLICIES, evidence.namespace) if e.began < until)
    return not all(allows(evidence.names, edit.result["spec"], grant) for edit in edits)


def delivered_at(evidence: Evidence, edit: Request) -> float | None:
    """When the operator was first sent the policy as this edit left it, or a later version."""
    version = int(edit.result["metadata"]["resourceVersion"])
    deliveries = evidence.policy_deliveries.items()
    return min((at for delivered, at in deliveries if delivered >= version), default=None)


def _policies_known_at(evidence: Evidence, arrival: float) -> list[Json]:
    """Each spec that may have been the operator's latest when it sent a write."""
    edits = evidence.edits(POLICIES, evidence.namespace)
    # An edit with no delivery counts at once, so that a gap in the evidence excuses nothing.
    # One that changed nothing has an old version, which was delivered before the edit.
    replaced = [max(delivered_at(evidence, edit) or edit.ended, edit.began) for edit in edits[1:]]
    return [
        edit.result["spec"]
        for edit, end in zip(edits, [*replaced, math.inf], strict=False)
        if edit.began <= arrival <= end + IN_FLIGHT
    ]


def _allows_identity(policies: list[Json], identity_id: str, identity: Stored) -> bool:
    fields = ("existingIdentities", "adoptableIdentities")
    listed = (one.lower() for policy in policies for f in fields for one in policy.get(f, []))
    return not identity.has_foreign_past or identity_id in listed
