"""What a case is made of: a scenario, a point in it, a fault there, and an edit meanwhile."""

import re
from dataclasses import dataclass, field, replace
from enum import Enum

from chaos.cell import (
    ALLOWED,
    EXISTING,
    FORBIDDEN,
    FORBIDDEN_RECORDED,
    HELD_BY_LEGACY,
    NEIGHBOUR,
    RECORDED,
    TAKEN,
    Cell,
    Grants,
    Spec,
)
from chaos.checker.evidence import LEGACY
from harness import Json


@dataclass(frozen=True)
class Scenario:
    name: str
    #: None is no binding.
    before: Spec | None
    after: Spec | None
    pods: int = 0
    #: A second binding, which changes at the same moment.
    peer_before: Spec | None = None
    peer_after: Spec | None = None
    #: Whether somebody has added a credential to the identity before the change.
    foreign_credential: bool = False
    #: By its policy.
    allowed: Grants = ALLOWED


CREATE = Scenario("create", None, Spec(), pods=1)
ROLE_CHANGE = Scenario("role change", Spec(), Spec(grants=(ALLOWED[0], ALLOWED[2])))
REPLACEMENT = Scenario("replacement", Spec(), Spec("second"), pods=1)
DELETION = Scenario("deletion", Spec(), None)
LIFE_CYCLE = (CREATE, ROLE_CHANGE, REPLACEMENT, DELETION)
#: In these the operator must leave something alone, or refuse.
OVERREACH = (
    Scenario("existing identity", None, Spec(EXISTING)),
    Scenario("leaving an existing identity", Spec(EXISTING), None),
    Scenario("denied role", None, Spec(grants=(ALLOWED[0], FORBIDDEN))),
    Scenario("taken name", None, Spec(TAKEN)),
    Scenario("leaving a taken name", Spec(TAKEN), None),
)
#: The old identity has no tags of azbind's to find it by.
EXISTING_REPLACEMENT = Scenario("replacing an existing identity", Spec(EXISTING), Spec(), pods=1)
SCENARIOS = (*LIFE_CYCLE, *OVERREACH, EXISTING_REPLACEMENT)

_SHARED, _OWN = Spec(EXISTING), Spec("peer")
JOINT_CREATE = Scenario("shared identity, both created", None, _SHARED, peer_after=_SHARED)
#: Two bindings with the same roles, on one identity or on one each in the same subscription.
SHARING = (
    JOINT_CREATE,
    Scenario("shared identity, both deleted", _SHARED, None, peer_before=_SHARED),
    Scenario("shared identity, one created", None, _SHARED, 0, _SHARED, _SHARED),
    Scenario("shared identity, one deleted", _SHARED, None, 0, _SHARED, _SHARED),
    Scenario(
        "shared identity, a role dropped", _SHARED, Spec(EXISTING, ALLOWED[:1]), 0, _SHARED, _SHARED
    ),
    Scenario("shared subscription, one deleted", Spec(), None, 0, _OWN, _OWN),
    Scenario("shared subscription, one for the other", None, Spec(), peer_before=_OWN),
)


def _of_every_kind(name: str, before: Spec | None, after: Spec | None, pods: int = 0) -> Scenario:
    return Scenario(name, before, after, pods, allowed=(*ALLOWED, *RECORDED, NEIGHBOUR))


_ALL = Spec(grants=(*ALLOWED[:2], *RECORDED, NEIGHBOUR))
#: What outlasts a drop or a revocation.
KEPT = (ALLOWED[0], NEIGHBOUR)
_THEIRS = (ALLOWED[1], *RECORDED)
CREATE_ALL = _of_every_kind("create with every kind", None, _ALL)
DROP_ALL = _of_every_kind("drop of every kind", _ALL, Spec(grants=KEPT))
REPLACE_ALL = _of_every_kind(
    "replacement with every kind", _ALL, replace(_ALL, identity="second"), pods=1
)
DELETE_ALL = _of_every_kind("deletion with every kind", _ALL, None)
LIFE_CYCLE_OF_ALL = (CREATE_ALL, DROP_ALL, REPLACE_ALL, DELETE_ALL)
_WITHOUT_THEIRS, _WITH_THEIRS = (
    Spec(grants=ALLOWED[:1], theirs=_THEIRS),
    replace(_ALL, theirs=_THEIRS),
)
ASK_FOR_THEIRS = _of_every_kind("asking for what is there", _WITHOUT_THEIRS, _WITH_THEIRS)
DROP_THEIRS = _of_every_kind("dropping what was there", _WITH_THEIRS, _WITHOUT_THEIRS)
EVERY_KIND = (*LIFE_CYCLE_OF_ALL, ASK_FOR_THEIRS, DROP_THEIRS)
#: Its trial changes the policy, and the spec stays.
REVOCATION = _of_every_kind("revocation of every kind", _ALL, _ALL)
#: Its trial applies a quarantine, and lifts it again.
QUARANTINE = _of_every_kind("quarantine of every kind", _ALL, _ALL)
#: One denial stops a whole binding, so each kind needs its own.
DENIED = {
    grant.kind: _of_every_kind(f"denied {grant.kind}", None, Spec(grants=(ALLOWED[0], grant)))
    for grant in FORBIDDEN_RECORDED
}
_ADOPTED = Spec(LEGACY, HELD_BY_LEGACY, adopts=True)
ADOPT = _of_every_kind("adoption", None, _ADOPTED)
HAND_BACK = _of_every_kind("handing back", _ADOPTED, Spec(LEGACY, ALLOWED[:1]))
ADOPTIONS = (
    ADOPT,
    HAND_BACK,
    _of_every_kind("drop of what was adopted", _ADOPTED, replace(_ADOPTED, grants=ALLOWED[:1])),
    _of_every_kind("deletion after an adoption", _ADOPTED, None),
)
#: Those whose points a clean run finds.
WITH_POINTS = (*SCENARIOS, *SHARING, *EVERY_KIND, *ADOPTIONS)


class Edit(Enum):
    """What happens to the binding while the operator is down, or in the middle of a pass."""

    NONE = "left alone"
    ROLES = "roles changed"
    IDENTITY = "identity renamed"
    REVERT = "reverted"
    DELETE = "deleted"
    LOSE_STATUS = "status lost"
    RECREATE = "recreated"

    def applies_to(self, scenario: Scenario) -> bool:
        if self is Edit.IDENTITY and scenario in ADOPTIONS:
            # `RetainIdentity` is the adopted identity's, and would not go with the new spec.
            return False
        if self in (Edit.DELETE, Edit.IDENTITY):
            return scenario.after is not None
        return self is not Edit.REVERT or None not in (scenario.before, scenario.after)

    def end(self, scenario: Scenario) -> Spec | None:
        after = scenario.after
        match self:
            case Edit.ROLES if after:
                return replace(after, grants=ALLOWED[3:])
            case Edit.IDENTITY if after:
                return replace(after, identity="third", theirs=())
            case Edit.REVERT:
                return scenario.before
            case Edit.DELETE:
                return None
            case Edit.RECREATE:
                return after or scenario.before
        return after

    def perform(self, scenario: Scenario, cell: Cell) -> None:
        end = self.end(scenario)
        if self is Edit.LOSE_STATUS:
            cell.lose_status()
        elif self is Edit.RECREATE and end:
            cell.recreate(end)
        elif self is Edit.ROLES and not end and scenario.before:
            cell.edit_if_there(replace(scenario.before, grants=ALLOWED[3:]))
        elif self is not Edit.NONE:
            cell.apply(end)


GRAPH = "/v1.0/"
_GRAPH_LISTS = ("/memberof", "/approleassignments")


@dataclass(frozen=True, order=True)
class AzureCall:
    """The nth call with this method and path.

    ARM's path is below the subscription. Graph's is whole, with `{NAME}` for an id of the cell.
    """

    method: str
    pattern: str
    nth: int

    @staticmethod
    def pattern_of(path: str, graph_ids: dict[str, str]) -> str | None:
        """None if no rule could pick it out beforehand, as with a read of a new principal."""
        if not path.startswith(GRAPH):
            below = "/".join(path.split("/")[3:])
            return re.sub(
                r"(?<=-)[0-9a-f]{20}(?=/|$)|[0-9a-f-]{36}$|azbind-[0-9a-f-]+$", "*", below
            )
        path = re.sub(r"(?<=/members/)[^/]+(?=/)|(?<=/approleassignedto/)[^/]+", "*", path)
        for name, object_id in graph_ids.items():
            path = path.replace(object_id, f"{{{name}}}")
        return path if "{" in path else None

    @property
    def is_to_graph(self) -> bool:
        return self.pattern.startswith(GRAPH)

    @property
    def is_write(self) -> bool:
        return self.method != "GET"

    @property
    def is_list(self) -> bool:
        if self.is_to_graph:
            return not self.is_write and self.pattern.endswith(_GRAPH_LISTS)
        return not self.is_write and self.pattern.count("/") % 2 == 0

    def selector(self, cell: Cell) -> Json:
        whole = self.pattern if self.is_to_graph else cell.names.scope(self.pattern)
        return {
            "service": "graph" if self.is_to_graph else "arm",
            "clientId": cell.bed.operator.client_id,
            "method": self.method,
            "pattern": whole.format_map(cell.graph_ids()),
            "skip": self.nth - 1,
            "count": 1,
        }

    def __str__(self) -> str:
        return f"{self.method} {re.sub(r'providers/[^/]+/', '', self.pattern)} #{self.nth}"


@dataclass(frozen=True, order=True)
class KubeWrite:
    """The nth successful write of a kind, such as `PATCH serviceaccounts`."""

    kind: str
    nth: int

    def __str__(self) -> str:
        return f"{self.kind} #{self.nth}"


Point = AzureCall | KubeWrite


@dataclass(frozen=True)
class Fault:
    name: str
    #: Fields of a rule of the simulator.
    rule: Json = field(compare=False)


FAILURES = (
    Fault("429 with Retry-After", {"fault": "throttle", "retryAfter": 2}),
    Fault("429 without", {"fault": "throttle"}),
    Fault("500", {"fault": "error", "status": 500}),
    Fault("503 twice", {"fault": "error", "status": 503, "code": "Unavailable", "count": 2}),
    Fault("hang", {"fault": "hang"}),
    Fault("reset", {"fault": "reset"}),
    Fault("cut short", {"fault": "truncate"}),
    Fault("not JSON", {"fault": "notJson"}),
    Fault("401", {"fault": "unauthorized"}),
)
# In simulated seconds. The profile's propagation delay is 20 of those.
STALE_READ = Fault("stale read", {"fault": "stale", "seconds": 15})
STALE_LIST = Fault("stale list", {"fault": "stale", "seconds": 600})
FOREIGN_LINK = Fault("next link to another origin", {"fault": "foreignNextLink"})
EMPTY_PAGES = Fault("empty page", {"fault": "emptyPage", "count": 3})
REPEATED_PAGES = Fault("10 repeated pages", {"fault": "endlessPaging", "count": 10})
#: It outlasts the operator's limit, so the operator has to give up by itself.
ENDLESS_PAGES = Fault("endless paging", {"fault": "endlessPaging", "count": 1100})


def faults_of(call: AzureCall) -> list[Fault]:
    """A read has no effect, so it has no before and after."""
    if call.is_write:
        return [
            Fault(f"{fault.name}, {when}", fault.rule | {"when": when})
            for fault in FAILURES
            for when in ("before", "after")
        ]
    if not call.is_list:
        return [*FAILURES, STALE_READ]
    # The limits on listing identities and credentials make a thousand pages take minutes.
    paging = ENDLESS_PAGES if call.pattern.endswith("/roleassignments") else REPEATED_PAGES
    return [*FAILURES, STALE_LIST, FOREIGN_LINK, EMPTY_PAGES, paging]


@dataclass(frozen=True)
class Case:
    scenario: Scenario
    #: A crash has one. A fault may hit several calls, each once.
    points: tuple[Point, ...] = ()
    edit: Edit = Edit.NONE
    fault: Fault | None = None

    def __str__(self) -> str:
        edit = None if self.edit is Edit.NONE else self.edit.value
        parts = (self.scenario.name, *self.points, self.fault and self.fault.name, edit)
        return " | ".join(str(part) for part in parts if part)
