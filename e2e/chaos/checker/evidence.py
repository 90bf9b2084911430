"""What has happened, and what exists, in one namespace and the subscription that goes with it."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from harness import Json
from harness.manifests import BINDING

BINDINGS = "workloadidentitybindings"
POLICIES = "workloadidentitypolicies"
QUARANTINES = "workloadidentityquarantines"
#: The identity that a binding may adopt.
LEGACY = "legacy"


@dataclass(frozen=True)
class Violation:
    rule: str
    detail: str

    def __str__(self) -> str:
        return f"[{self.rule}] {self.detail}"


class Grant(NamedTuple):
    """Some access, in words that are the same in every cell."""

    #: The list of a binding that has it.
    kind: str
    #: A scope below the subscription, or the name of a group or an API.
    target: str
    #: A role or a permission, if the kind has any.
    right: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, self))


class Holding(NamedTuple):
    principal: str
    grant: Grant
    #: What else Azure stores with it.
    terms: tuple[str | None, ...] = ()


@dataclass
class Names:
    """Translates between a cell's ids and the words of a `Grant`."""

    subscription: str
    #: Of roles, groups and APIs, by name.
    ids: dict[str, str]
    #: Those that are the cell's own objects in the directory. They tell whose a call to Graph is.
    directory: dict[str, str] = field(default_factory=dict)

    def add_to_directory(self, name: str, object_id: str) -> None:
        self.ids[name] = self.directory[name] = object_id

    def of(self, guid: str) -> str:
        """An id without a name stands for itself, and so matches no spec and no policy."""
        return next((name for name, known in self.ids.items() if known == guid), guid)

    def scope(self, relative: str) -> str:
        return f"/subscriptions/{self.subscription}/{relative}"

    def relative(self, scope: str) -> str:
        """In lower case, as the checker compares them."""
        return scope.lower().removeprefix(self.scope(""))


@dataclass(frozen=True)
class Request:
    """A call to Azure or a write to Kubernetes. It took effect between `began` and `ended`."""

    by_operator: bool
    #: An HTTP method for Azure, a verb for Kubernetes.
    verb: str
    #: A path in lower case, or a resource such as `pods` or `workloadidentitybindings/status`.
    target: str
    #: What the server made of it, whatever the caller heard. 0 if it never arrived.
    status: int
    began: float
    ended: float
    name: str = ""
    #: The object as the request left it.
    result: Json = field(default_factory=dict, repr=False)
    #: The body of a call to Azure.
    sent: Json = field(default_factory=dict, repr=False)
    #: Seconds for which the operation ran that it began.
    operation: float = 0

    @property
    def earliest_end(self) -> float:
        """Before this, the request has certainly not had its effect."""
        return self.began + self.operation

    @property
    def succeeded(self) -> bool:
        return 200 <= self.status < 300

    def __str__(self) -> str:
        return f"{self.verb} {self.target} {self.name}".rstrip()


@dataclass
class Evidence:
    namespace: str
    names: Names
    issuer: str
    #: To ARM and to Graph, in the order in which they took effect.
    calls: list[Request] = field(default_factory=list)
    kube: list[Request] = field(default_factory=list)
    #: The identities and credentials that exist now, by id in lower case.
    azure: dict[str, Json] = field(default_factory=dict)
    #: The grants that exist now, whoever gave them.
    grants: dict[str, Holding] = field(default_factory=dict)
    #: Whether the profile has `onPolicyViolation: Revoke`.
    revokes: bool = False
    #: The objects that exist now, by kind.
    cluster: dict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))
    #: When each resource version of the policy first reached the operator.
    policy_deliveries: dict[int, float] = field(default_factory=dict)

    @property
    def bindings(self) -> dict[str, Json]:
        return {binding["metadata"]["name"]: binding for binding in self.cluster[BINDING]}

    def edits(self, resource: str, name: str) -> list[Request]:
        """The writes to an object by anybody but the operator, which never changes a spec."""
        writes = (w for w in self.kube if (w.target, w.name) == (resource, name) and w.succeeded)
        return sorted((w for w in writes if not w.by_operator), key=lambda write: write.began)

    def was_quarantined(self, by: float) -> bool:
        return any(edit.began < by for edit in self.edits(QUARANTINES, self.namespace))


def kind_of(path: str) -> str:
    kinds = {"userassignedidentities": "identity", "federatedidentitycredentials": "credential"}
    return kinds.get(path.split("/")[-2], "other")


def is_at_or_below(key: str, scope: str) -> bool:
    return key == scope or key.startswith(f"{scope}/")
