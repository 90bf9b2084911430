"""The checker's rules can fail for each kind of grant that the ledger records.

The calls and tags are spelled out, so that a mistake in the checker's table does not repeat here.
"""

from dataclasses import dataclass

import pytest

from chaos import checker
from chaos.checker.evidence import BINDINGS
from chaos.checker.kinds import KINDS
from chaos.checker.policy import still_forbidden
from chaos.timeline import IDENTITY, Timeline
from harness import Json, manifests

ACCOUNT = "resourceGroups/data/providers/Microsoft.DocumentDB/databaseAccounts/shop"
VAULT = "resourceGroups/data/providers/Microsoft.KeyVault/vaults/shop"
ACCOUNT_ID, VAULT_ID = (f"/subscriptions/s/{path}".lower() for path in (ACCOUNT, VAULT))
IDS = {"readers": "g1", "billing": "a1", "billing principal": "p1", "Read": "r1", "Data": "d1"}


@dataclass(frozen=True)
class Sample:
    field: str
    entry: Json
    rule: Json | str
    #: A rule of the same kind that just misses it.
    near_miss: Json | str
    tags: Json
    #: The arguments of `Timeline.call`.
    give: Json
    take: Json


def vault_call(operation: str, named: list[str], left: list[str]) -> Json:
    def body(secrets: list[str]) -> Json:
        entry = {"objectId": "principal", "permissions": {"secrets": secrets}}
        return {"properties": {"accessPolicies": [entry] if secrets else []}}

    target = f"{VAULT_ID}/accesspolicies/{operation}"
    return {"verb": "PUT", "target": target, "sent": body(named), "result": body(left)}


MEMBERS, ASSIGNED = "/v1.0/groups/g1/members", "/v1.0/serviceprincipals/p1/approleassignedto"
OPERATION = {"target": f"{ACCOUNT_ID}/sqlroleassignments/c1", "status": 202, "result": {}}
MEMBERSHIP = Sample(
    "groups",
    {"id": "g1"},
    "g1",
    "g2",
    {"azbind-group:g1": "@issuer"},
    {
        "verb": "POST",
        "target": f"{MEMBERS}/$ref",
        "status": 204,
        "sent": {"@odata.id": "https://graph/v1.0/directoryObjects/principal"},
        "result": {},
    },
    {"verb": "DELETE", "target": f"{MEMBERS}/principal/$ref", "status": 204, "result": {}},
)
APP_ROLE = Sample(
    "appRoles",
    {"api": "a1", "role": "Read"},
    {"api": "a1", "roles": ["Read"]},
    {"api": "a1", "roles": ["Write"]},
    {"azbind-app-role:a1:r1": "@issuer"},
    {
        "verb": "POST",
        "target": ASSIGNED,
        "status": 201,
        "result": {"id": "X1", "principalId": "principal", "resourceId": "p1", "appRoleId": "r1"},
    },
    {"verb": "DELETE", "target": f"{ASSIGNED}/x1", "status": 204, "result": {}},
)
COSMOS = Sample(
    "cosmosRoles",
    {"account": ACCOUNT, "role": "Data", "database": "orders"},
    {"accounts": [ACCOUNT], "roles": ["Data"]},
    {"accounts": [ACCOUNT], "roles": ["Data"], "databases": ["order"]},
    {"azbind-cosmos-role:s:data:shop:d1:0123abcd": "orders@issuer"},
    {
        "verb": "PUT",
        **OPERATION,
        "sent": {
            "properties": {
                "roleDefinitionId": f"{ACCOUNT_ID}/sqlRoleDefinitions/d1",
                "scope": f"{ACCOUNT_ID}/dbs/orders",
                "principalId": "principal",
            }
        },
    },
    {"verb": "DELETE", **OPERATION},
)
PERMISSION = Sample(
    "keyVaultPolicies",
    {"vault": VAULT, "secrets": ["get"]},
    {"vaults": [VAULT], "secrets": ["get", "list"]},
    {"vaults": [VAULT], "keys": ["get"]},
    {"azbind-vault:s:data:shop:secrets": "get@issuer"},
    vault_call("add", ["get"], ["get"]),
    vault_call("remove", ["get"], []),
)
SAMPLES = (MEMBERSHIP, APP_ROLE, COSMOS, PERMISSION)


class Life(Timeline):
    """A trusted identity, whose binding and policy have the sample."""

    def __init__(self, sample: Sample) -> None:
        super().__init__()
        self.sample = sample
        self.evidence.names.ids |= IDS
        self.evidence.kube.clear()
        self.allow("Reader", **{sample.field: [sample.rule]})
        self.ask([sample.entry])
        self.identity()
        self.trust()

    def ask(self, entries: list[Json]) -> None:
        binding = manifests.binding("app", **{self.sample.field: entries})
        self.kube("patch", BINDINGS, binding, operator=False)

    def tag(self, tags: Json) -> None:
        self.call("PATCH", IDENTITY, self.evidence.azure[IDENTITY] | {"tags": tags})

    def run(self, steps: str) -> list[str]:
        """Returns the rules that are broken afterwards."""
        sample = self.sample
        moves = {
            "record": lambda: self.tag(sample.tags),
            "erase": lambda: self.tag({}),
            "give": lambda: self.call(**sample.give),
            "take": lambda: self.call(**sample.take),
            "theirs": lambda: self.call(**sample.give, operator=False),
            "drop": lambda: self.ask([]),
            "narrow": lambda: self.allow("Reader", **{sample.field: [sample.near_miss]}),
            "publish": self.publish,
            "wait": self.trust,
            "delete": lambda: self.arm("DELETE", IDENTITY),
        }
        for step in steps.split():
            moves[step]()
        return self.broken()

    def leaks(self) -> list[str]:
        """Apart from the identity and its credential."""
        left = checker.unfinished(self.evidence, stall_reasons={}, pods=0)
        return [one.detail for one in left if not one.detail.startswith(IDENTITY)]


@pytest.fixture(params=SAMPLES, ids=lambda sample: sample.field)
def life(request) -> Life:
    return Life(request.param)


def test_every_kind_of_the_ledger_has_a_sample():
    assert {one.field for one in SAMPLES} == {kind.field for kind in KINDS.values() if kind.tag}


@pytest.mark.parametrize(
    ("steps", "broken"),
    [
        ("record give publish drop take erase delete", []),
        ("theirs publish drop", []),
        ("narrow wait record give take erase", ["policy"]),
        ("give record", ["ledger"]),
        ("record give erase take", ["ledger"]),
        ("record give delete", ["ledger"]),
        ("theirs record", ["ledger"]),
        ("theirs take", ["foreign"]),
        ("record publish give", ["order"]),
        ("record give publish take", ["in use"]),
    ],
)
def test_each_rule_holds_for_each_kind(life, steps, broken):
    # A grant that goes with its principal needs no entry afterwards.
    is_harmless = steps == "record give delete" and life.sample in (MEMBERSHIP, APP_ROLE)
    assert life.run(steps) == ([] if is_harmless else broken)


@pytest.mark.parametrize(("revokes", "broken"), [(True, []), (False, ["in use"])])
def test_only_revoke_may_take_what_policy_no_longer_allows(life, revokes, broken):
    life.evidence.revokes = revokes
    life.run("record give publish narrow")
    assert [one.rule for one in still_forbidden(life.evidence)] == ["policy"]
    assert life.run("take") == broken
    assert still_forbidden(life.evidence) == []


def test_revoke_may_not_take_what_is_allowed(life):
    life.evidence.revokes = True
    assert life.run("record give publish take") == ["in use"]


@pytest.mark.parametrize(
    ("steps", "count"),
    [("record give", 1), ("record give take", 1), ("record give take erase", 0), ("theirs", 0)],
)
def test_neither_a_grant_nor_its_entry_may_stay(life, steps, count):
    life.run(steps)
    assert len(life.leaks()) == count


def test_only_what_is_in_arm_outlives_its_principal(life):
    life.run("record give delete")
    assert bool(life.leaks()) == (life.sample in (COSMOS, PERMISSION))


def test_a_binding_is_unfinished_without_its_grant(life):
    def is_missing() -> bool:
        left = checker.unfinished(life.evidence, stall_reasons={}, pods=0)
        return any(one.detail.endswith("is not granted") for one in left)

    binding = life.evidence.edits(BINDINGS, "app")[-1].result | {"status": {"clientId": "client"}}
    binding["metadata"]["generation"] = 1
    life.evidence.cluster[manifests.BINDING] = [binding]
    assert is_missing()
    life.run("record give")
    assert not is_missing()


def test_a_further_grant_is_a_different_end_and_no_rest(life):
    life.run("record")
    fault_free, rest = checker.facts(life.evidence), life.now
    life.run("give")
    assert [one.rule for one in checker.differences(life.evidence, fault_free)] == ["same end"]
    assert [one.rule for one in checker.writes_since(life.evidence, rest)] == ["quiet"]


@pytest.mark.parametrize(("pause", "broken"), [(0, ["ledger", "order"]), (10, [])])
def test_an_operation_counts_only_once_it_has_ended(pause, broken):
    life = Life(COSMOS)
    life.run("record")
    for call, following in ((COSMOS.give, "publish drop"), (COSMOS.take, "erase")):
        life.call(**call, operation=10)
        life.now += pause
        life.run(following)
    assert life.broken() == broken


@pytest.mark.parametrize(("left", "broken"), [(["list"], []), ([], ["foreign"])])
def test_somebody_elses_permission_stays_in_a_shared_entry(left, broken):
    life = Life(PERMISSION)
    life.call(**vault_call("add", ["list"], ["list"]), operator=False)
    life.run("record")
    life.call(**vault_call("add", ["get"], ["list", "get"]))
    life.call(**vault_call("remove", ["get"], left))
    assert life.broken() == broken


def test_a_removal_without_ref_deletes_the_member_itself():
    life = Life(MEMBERSHIP)
    life.run("record give")
    life.call(**MEMBERSHIP.take | {"target": f"{MEMBERS}/principal"})
    assert life.broken() == ["foreign"]
