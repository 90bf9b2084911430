"""What must hold once faults have stopped."""

import json
import re
from collections.abc import Iterator

from chaos.checker.evidence import BINDINGS, LEGACY, Evidence, Violation, is_at_or_below, kind_of
from chaos.checker.kinds import wanted
from chaos.checker.marks import CREDENTIAL_TAG, entries
from chaos.checker.replay import made_by_operator, principal_of
from harness import CLIENT_ID, Json, client_ids, is_ready
from harness.binding import condition


def unfinished(evidence: Evidence, *, stall_reasons: dict[str, str], pods: int) -> list[Violation]:
    """How the state falls short of the bindings, or goes beyond them.

    `stall_reasons` has the bindings that ought to stall, by name. The pods use the binding `app`.
    """
    problems: list[str] = []
    published: dict[str, str | None] = {}
    needed = _kept_for_others(evidence)
    for name, binding in evidence.bindings.items():
        found = list(_status_problems(binding, stall_reasons.get(name)))
        if name not in stall_reasons:
            client_id = published[name] = binding.get("status", {}).get("clientId")
            found += _missing_in_azure(evidence, binding, client_id, needed)
            found += _missing_in_cluster(evidence, name, client_id, pods)
        problems += (f"{name}: {problem}" for problem in found)

    made = made_by_operator(evidence)
    leaks = sorted(made & evidence.azure.keys() - needed)
    leaks += (
        f"{key} ({evidence.grants[key].grant})"
        for key in sorted(made & evidence.grants.keys() - needed)
    )
    leaks += [
        f"{kind} {name} with {shown}"
        for kind, name, shown in _published_ids(evidence)
        if shown != published.get(name)
    ]
    return [
        *(Violation("convergence", problem) for problem in problems),
        *(Violation("leak", f"{leak} is left") for leak in leaks),
        *idle_entries(evidence),
    ]


def idle_entries(evidence: Evidence) -> list[Violation]:
    """An entry without a grant of the operator's would claim one that somebody gives later."""
    own = (evidence.grants[key] for key in made_by_operator(evidence) & evidence.grants.keys())
    granted = {(held.principal, held.grant) for held in own}
    return [
        Violation("leak", f"the entry of {grant} on {key} is left")
        for key, one in evidence.azure.items()
        for grant in sorted(entries(evidence.names, one))
        if (principal_of(one), grant) not in granted
    ]


def _kept_for_others(evidence: Evidence) -> set[str]:
    """The operator's identities that have somebody else's credential, and so must stay."""
    made = made_by_operator(evidence)
    foreign = (key for key in evidence.azure.keys() - made if kind_of(key) == "credential")
    return made & {credential.rsplit("/", 2)[0] for credential in foreign}


def _status_problems(binding: Json, stall_reason: str | None) -> Iterator[str]:
    ready = condition(binding, "Ready") or {}
    if "deletionTimestamp" in binding["metadata"]:
        yield f"the binding is still being deleted: {ready.get('message')}"
    elif binding.get("status", {}).get("observedGeneration") != binding["metadata"]["generation"]:
        yield "the spec has not been looked at"
    elif stall_reason and not (
        ready.get("reason") == stall_reason and condition(binding, "Stalled")
    ):
        yield f"the binding has not stalled with {stall_reason}: {ready}"
    elif not stall_reason:
        for kind in ("Ready", "Synced", "WorkloadsCurrent"):
            if (found := condition(binding, kind) or {}).get("status") != "True":
                yield f"{kind} does not hold: {found.get('message')}"


def _missing_in_azure(
    evidence: Evidence, binding: Json, client_id: str | None, needed: set[str]
) -> Iterator[str]:
    """Adds to `needed` what serves the spec."""
    held = evidence.azure
    identity = next((k for k in held if held[k]["properties"].get("clientId") == client_id), None)
    if not client_id or not identity:
        yield f"no identity has the published client id, {client_id}"
        return
    needed.add(identity)
    subject = f"system:serviceaccount:{evidence.namespace}:{binding['metadata']['name']}"
    trust = [
        key
        for key, one in held.items()
        if key.startswith(f"{identity}/") and one["properties"]["subject"] == subject
    ]
    needed.update(trust)
    if not trust:
        yield "the account is not trusted"
    principal = held[identity]["properties"]["principalId"]
    granted = {one.grant: key for key, one in evidence.grants.items() if one.principal == principal}
    for grant in sorted(wanted(evidence.names, binding["spec"])):
        if grant in granted:
            needed.add(granted[grant])
        else:
            yield f"{grant} is not granted"


def _missing_in_cluster(
    evidence: Evidence, name: str, client_id: str | None, pods: int
) -> Iterator[str]:
    for kind in ("ServiceAccount", "ConfigMap"):
        if (kind, name, client_id) not in _published_ids(evidence):
            yield f"no {kind} shows the published client id"
    found = [(is_ready(pod), *set(client_ids(pod).values())) for pod in evidence.cluster["Pod"]]
    if name == "app" and found != [(True, client_id)] * pods:
        yield f"the pods' readiness and ids are {found}, and the published id is {client_id}"


def _published_ids(evidence: Evidence) -> list[tuple[str, str, str]]:
    """Kind, name and client id."""
    shown = [
        (
            kind,
            one["metadata"]["name"],
            one["metadata"].get("annotations", {}).get(CLIENT_ID) or _configured(one),
        )
        for kind in ("ServiceAccount", "ConfigMap")
        for one in evidence.cluster[kind]
    ]
    return [(kind, name, client_id) for kind, name, client_id in shown if client_id]


def _configured(config_map: Json) -> str:
    return str(config_map.get("data", {}).get("AZURE_CLIENT_ID", ""))


def facts(evidence: Evidence) -> set[str]:
    """The state as lines of text, with placeholders for the ids that differ between cells."""
    names = {evidence.namespace: "NAMESPACE", evidence.names.subscription: "SUBSCRIPTION"}
    names |= {guid: name for name, guid in evidence.names.ids.items()}
    for key, one in evidence.azure.items():
        if kind_of(key) == "identity":
            for field in ("clientId", "principalId"):
                names[one["properties"][field]] = f"{field} of {one['name']}"

    def neutral(fact: object) -> str:
        text = json.dumps(fact, sort_keys=True)
        for value, name in names.items():
            text = text.replace(value, name)
        return re.sub(r"-[0-9a-f]{20}\b", "-HASH", text)

    return {neutral(fact) for fact in (*_azure_facts(evidence), *_cluster_facts(evidence))}


def _azure_facts(evidence: Evidence) -> Iterator[object]:
    # A control cell has no such identity. The rules `foreign`, `adoption` and `leak` cover it.
    kept = _kept_for_others(evidence) | _unused_legacy(evidence)
    for key, one in evidence.azure.items():
        if any(is_at_or_below(key, identity) for identity in kept):
            continue
        properties = one["properties"]
        match kind_of(key):
            case "identity":
                # Such a key has a hash of the namespace, and a recreated credential needs none.
                tags = {k: v for k, v in one["tags"].items() if not k.startswith(CREDENTIAL_TAG)}
                yield ["identity", one["name"], tags]
            case "credential":
                yield ["credential", key.split("/")[-3], properties]
    # Somebody else's may be on a principal that is gone. The rule `foreign` covers them.
    for key in made_by_operator(evidence) & evidence.grants.keys():
        yield ["grant", evidence.grants[key]]


def _unused_legacy(evidence: Evidence) -> set[str]:
    """How much of it was adopted, and so cleaned up, depends on when the binding left it."""
    used = {b.get("status", {}).get("identityId", "").lower() for b in evidence.bindings.values()}
    return {key for key in evidence.azure if key.endswith(f"/{LEGACY}")} - used


def _cluster_facts(evidence: Evidence) -> Iterator[object]:
    for kind in ("ServiceAccount", "ConfigMap"):
        for one in evidence.cluster[kind]:
            metadata = one["metadata"]
            # azbind's own notes hold times and digests.
            annotations = {
                key: "" if key.startswith("azbind.dev/") else value
                for key, value in metadata.get("annotations", {}).items()
            }
            yield [kind, metadata["name"], annotations, metadata.get("labels"), one.get("data")]
    for name, binding in evidence.bindings.items():
        yield from ([name, fact] for fact in _binding_facts(binding))


def _binding_facts(binding: Json) -> Iterator[object]:
    status = binding.get("status", {})
    yield ["finalizers", binding["metadata"].get("finalizers")]
    yield ["published", *(status.get(f) for f in ("clientId", "principalId", "identityId"))]
    yield ["refuses its own id", status.get("clientId") in status.get("previousClientIds", [])]
    for one in status.get("conditions", []):
        yield ["condition", one["type"], one["status"]]
    for one in status.get("roleAssignments", []):
        yield ["role", one["role"], one["scope"], one["state"]]
    for one in status.get("grants", []):
        yield ["grant", *(one.get(f) for f in ("kind", "target", "role", "state"))]
    for one in status.get("inventory", []):
        yield ["inventory", one["id"].lower()]
        yield from (["recorded", entry] for entry in one.get("ledger", []))


def differences(evidence: Evidence, fault_free: set[str]) -> list[Violation]:
    found = facts(evidence)
    return [
        *(Violation("same end", f"missing: {fact}") for fact in sorted(fault_free - found)),
        *(Violation("same end", f"unexpected: {fact}") for fact in sorted(found - fault_free)),
    ]


def writes_since(evidence: Evidence, moment: float) -> list[Violation]:
    """What the operator tried to write, but for the status that acknowledges a forced check."""
    tried = [call for call in evidence.calls if call.verb != "GET"] + evidence.kube
    writes = [write for write in tried if write.by_operator and write.began > moment]
    acknowledgements = {w.name: w for w in reversed(writes) if w.target == f"{BINDINGS}/status"}
    return [
        Violation("quiet", f"{w} at rest") for w in writes if w is not acknowledgements.get(w.name)
    ]
