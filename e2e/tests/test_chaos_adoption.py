"""The checker's rule `adoption`, shown histories that break it and some that do not."""

import pytest

from chaos.checker.evidence import BINDINGS
from chaos.timeline import ASSIGNMENT, GROUP, IDENTITY, Timeline
from harness import manifests, role

MARKS = {"azbind-binding": "app", "azbind-adopted:f00": "true"}
CLAIM = "Managed by azbind for: prod/ns/app@f00"


class Adoption(Timeline):
    """Somebody else has made the identity and its role, and a binding asks to adopt both."""

    def __init__(self, *, adopt=True, adoptable=(IDENTITY,)):
        super().__init__()
        self.evidence.kube.clear()
        self.allow("Reader", [IDENTITY], adoptableIdentities=adoptable)
        self.ask(adopt, "Reader")
        self.tag({"team": "shop"}, operator=False)
        self.describe("", operator=False)

    def ask(self, adopt, *roles):
        wanted = (role(one, "resourceGroups/data") for one in roles)
        identity = {"existing": {"id": IDENTITY, "adopt": adopt}}
        self.kube(
            "patch", BINDINGS, manifests.binding("app", *wanted, identity=identity), operator=False
        )

    def tag(self, tags, *, operator=True):
        properties = {"clientId": "client", "principalId": "principal"}
        self.call("PATCH", IDENTITY, {"tags": tags, "properties": properties}, operator=operator)

    def describe(self, description, condition="only blobs", *, operator=True):
        held = {"roleDefinitionId": "r", "scope": GROUP, "principalId": "principal"}
        self.arm(
            "PUT",
            ASSIGNMENT,
            operator=operator,
            description=description,
            condition=condition,
            **held,
        )

    def adopt(self):
        self.tag({"team": "shop", **MARKS})
        self.describe(CLAIM)


def test_adopting_and_handing_back_break_nothing():
    history = Adoption()
    history.adopt()
    history.ask(False)
    history.describe("")
    history.tag({"team": "shop"})
    assert history.broken() == []


@pytest.mark.parametrize("lacking", [{"adopt": False}, {"adoptable": ()}])
def test_an_adoption_needs_both_the_binding_and_the_policy(lacking):
    history = Adoption(**lacking)
    history.tag({"team": "shop", **MARKS})
    assert history.broken() == ["adoption"]


@pytest.mark.parametrize(("is_adopted", "rule"), [(False, "foreign"), (True, "adoption")])
@pytest.mark.parametrize("write", [lambda h: h.tag(MARKS), lambda h: h.describe(CLAIM, "")])
def test_tags_and_conditions_stay(write, is_adopted, rule):
    history = Adoption()
    if is_adopted:
        history.adopt()
    write(history)
    assert history.broken() == [rule]


@pytest.mark.parametrize(("adopt", "broken"), [(True, []), (False, ["adoption"])])
def test_a_dropped_role_is_deleted_unless_it_is_being_handed_back(adopt, broken):
    history = Adoption()
    history.adopt()
    history.ask(adopt)
    history.arm("DELETE", ASSIGNMENT)
    assert history.broken() == broken
