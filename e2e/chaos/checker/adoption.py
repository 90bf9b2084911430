"""The rule `adoption`: taking over, and handing back, change nothing but azbind's marks."""

from collections.abc import Iterator

from chaos.checker.evidence import BINDINGS, POLICIES, Evidence, Grant, Violation, kind_of
from chaos.checker.kinds import ARM_ROLE, wanted
from chaos.checker.marks import is_adopted, without_marks
from chaos.checker.replay import Change, replay
from harness import Json


def is_marking(change: Change) -> bool:
    """Whether the write changes only marks, on a role assignment or an identity that has some."""
    target, before, after = change.call.target, change.before, change.after
    if (old := before.objects.get(target)) and (new := after.objects.get(target)):
        has_marks = is_adopted(old.value) or is_adopted(new.value)
        return has_marks and without_marks(old.value) == without_marks(new.value)
    if (was := before.grants.get(target)) and (now := after.grants.get(target)):
        first, second = (one.holding._replace(terms=one.holding.terms[1:]) for one in (was, now))
        has_marks = was.by_operator or now.by_operator
        return has_marks and first == second and first.grant.kind == ARM_ROLE.field
    return False


def misadopted(evidence: Evidence) -> Iterator[Violation]:
    for change in (one for one in replay(evidence) if one.call.by_operator):
        problems = (*_unasked(evidence, change), *_changed(change), *_lost(evidence, change))
        yield from (Violation("adoption", f"{change.call} {problem}") for problem in problems)


def _unasked(evidence: Evidence, change: Change) -> Iterator[str]:
    before, after, until = change.before, change.after, change.call.ended
    specs = [spec for spec in _specs(evidence, until) if spec and _adopts(spec)]
    edits = (edit for edit in evidence.edits(POLICIES, evidence.namespace) if edit.began < until)
    adoptable = {
        one.lower() for e in edits for one in e.result["spec"].get("adoptableIdentities", [])
    }
    for key, one in after.objects.items():
        is_taken = one.by_operator and not before.objects.get(key, one).by_operator
        identity = key if kind_of(key) == "identity" else key.rsplit("/", 2)[0]
        if is_taken and not (specs and identity in adoptable):
            yield f"adopted {key}, which no binding and policy ask for"
    for key, held in after.grants.items():
        is_taken = held.by_operator and not before.grants.get(key, held).by_operator
        if is_taken and not any(held.holding.grant in wanted(evidence.names, s) for s in specs):
            yield f"adopted {held.holding.grant}, which no adopting binding lists"


def _changed(change: Change) -> Iterator[str]:
    target = change.call.target
    old = change.before.objects.get(target) or change.before.grants.get(target)
    is_adopted_one = old and old.has_foreign_past and old.by_operator
    if is_adopted_one and change.call.verb != "DELETE" and not is_marking(change):
        yield "changed more than marks"


def _lost(evidence: Evidence, change: Change) -> Iterator[str]:
    """No spec that only borrows the identity is a reason to delete anything that was adopted."""
    taken = (one for one in change.taken if one.has_foreign_past and one.by_operator)
    lost: list[Grant | None] = [one.holding.grant for one in taken]
    old = change.before.objects.get(change.call.target)
    if change.call.verb == "DELETE" and old and old.has_foreign_past and old.by_operator:
        lost.append(None)

    def gives_up(spec: Json | None, grant: Grant | None) -> bool:
        if not spec or "existing" not in spec.get("identity", {}):
            return True
        return _adopts(spec) and grant is not None and grant not in wanted(evidence.names, spec)

    specs = _specs(evidence, change.call.ended)
    for grant in lost:
        if not any(gives_up(spec, grant) for spec in specs):
            yield f"deleted {grant or 'it'}, which was to be kept or handed back"


def _specs(evidence: Evidence, until: float) -> list[Json | None]:
    """Each that the binding has had. None is a deletion."""
    edits = (edit for edit in evidence.edits(BINDINGS, "app") if edit.began < until)
    return [None if edit.verb == "delete" else edit.result["spec"] for edit in edits]


def _adopts(spec: Json) -> bool:
    return bool(spec.get("identity", {}).get("existing", {}).get("adopt"))
