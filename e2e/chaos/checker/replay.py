"""Azure's state at each moment, rebuilt from the simulator's request log."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from chaos.checker.evidence import Evidence, Holding, Names, Request, is_at_or_below, kind_of
from chaos.checker.kinds import KINDS, Effect
from chaos.checker.marks import adopted_credentials, entries, has_claim, is_adopted
from harness import Json


@dataclass(frozen=True)
class Stored:
    """An identity or a credential, and who created or has adopted it."""

    value: Json
    by_operator: bool
    #: Somebody else created it, whoever has it now.
    has_foreign_past: bool = False


@dataclass(frozen=True)
class Granted:
    holding: Holding
    by_operator: bool
    has_foreign_past: bool = False


@dataclass(frozen=True)
class State:
    objects: dict[str, Stored] = field(default_factory=dict)
    grants: dict[str, Granted] = field(default_factory=dict)

    def identity_of(self, principal: str) -> Stored | None:
        found = self.objects.values()
        return next((one for one in found if principal_of(one.value) == principal), None)


@dataclass(frozen=True)
class Change:
    """A successful write, with the state on both sides of it."""

    call: Request
    before: State
    after: State
    #: None if the write is not about a grant.
    effect: Effect | None

    @property
    def given(self) -> list[Holding]:
        return [holding for holding in (self.effect or {}).values() if holding]

    @property
    def taken(self) -> list[Granted]:
        keys = (key for key, holding in (self.effect or {}).items() if not holding)
        return [self.before.grants[key] for key in keys if key in self.before.grants]


def replay(evidence: Evidence) -> Iterator[Change]:
    state = State()
    for call in evidence.calls:
        if call.verb == "GET" or not call.succeeded:
            continue
        held = {key: one.holding for key, one in state.grants.items()}
        effects = (kind.effect(evidence.names, call, held) for kind in KINDS.values())
        effect = next((found for found in effects if found is not None), None)
        if effect is not None:
            after = _with_grants(state, call, effect)
        elif kind_of(call.target) == "other":
            after = state
        elif call.status == 204:
            continue
        else:
            after = _with_object(state, call)
        after = _following_marks(evidence.names, after)
        yield Change(call, state, after, effect)
        state = after


def _with_grants(state: State, call: Request, effect: Effect) -> State:
    grants = {key: one for key, one in state.grants.items() if key not in effect}
    for key, holding in effect.items():
        if holding:
            new = Granted(holding, call.by_operator, not call.by_operator)
            grants[key] = replace(state.grants.get(key, new), holding=holding)
    return replace(state, grants=grants)


def _with_object(state: State, call: Request) -> State:
    if call.verb != "DELETE":
        new = Stored(call.result, call.by_operator, not call.by_operator)
        stored = replace(state.objects.get(call.target, new), value=call.result)
        return replace(state, objects=state.objects | {call.target: stored})
    deleted = state.objects.get(call.target)
    principal = deleted and principal_of(deleted.value)
    return State(
        {key: one for key, one in state.objects.items() if not is_at_or_below(key, call.target)},
        {
            key: one
            for key, one in state.grants.items()
            if one.holding.principal != principal
            or KINDS[one.holding.grant.kind].outlives_principal
        },
    )


def _following_marks(names: Names, state: State) -> State:
    """What somebody else made is the operator's while it bears the marks of an adoption."""
    adopted = {key: one.value for key, one in state.objects.items() if is_adopted(one.value)}
    by_principal = {principal_of(identity): identity for identity in adopted.values()}

    def is_marked(key: str) -> bool:
        parent, _, name = key.rsplit("/", 2)
        return key in adopted or name in adopted_credentials(adopted.get(parent, {}))

    def is_claimed(holding: Holding) -> bool:
        if not KINDS[holding.grant.kind].tag:
            return has_claim(holding)
        return holding.grant in entries(names, by_principal.get(holding.principal, {}))

    return State(
        {
            key: replace(one, by_operator=is_marked(key)) if one.has_foreign_past else one
            for key, one in state.objects.items()
        },
        {
            key: replace(one, by_operator=is_claimed(one.holding)) if one.has_foreign_past else one
            for key, one in state.grants.items()
        },
    )


def principal_of(found: Json) -> str | None:
    """None for a credential."""
    principal: str | None = found["properties"].get("principalId")
    return principal


def made_by_operator(evidence: Evidence) -> set[str]:
    """The keys of the objects and grants that were the operator's when they last existed."""
    creators: dict[str, bool] = {}
    for change in replay(evidence):
        creators |= {key: one.by_operator for key, one in change.after.objects.items()}
        creators |= {key: one.by_operator for key, one in change.after.grants.items()}
    return {key for key, by_operator in creators.items() if by_operator}


def foreign_credentials(state: State, identity: str) -> list[str]:
    return [
        key
        for key, one in state.objects.items()
        if kind_of(key) == "credential" and is_at_or_below(key, identity) and not one.by_operator
    ]
