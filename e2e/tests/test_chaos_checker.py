"""The checker can fail: each rule is shown a history that breaks it, and one that does not."""

import pytest

from chaos import checker, planted
from chaos.checker.evidence import BINDINGS, POLICIES, Evidence, Request
from harness import CLIENT_ID, REPO, grant, manifests, role

GROUP = "/subscriptions/s/resourcegroups/data"
IDENTITY = f"{GROUP}/providers/microsoft.managedidentity/userassignedidentities/app"
CREDENTIAL = f"{IDENTITY}/federatedidentitycredentials/c"
ASSIGNMENT = f"{GROUP}/providers/microsoft.authorization/roleassignments/a"


class Timeline:
    """Requests that follow each other, a second apart."""

    def __init__(self):
        self.evidence = Evidence("ns", "s", "https://issuer", {"Reader": "r", "Owner": "o"})
        self.now = 0
        self.allow("Reader")
        self.declare()

    def declare(self, name="app", roles=("Reader",)):
        wanted = (role(one, "resourceGroups/data") for one in roles)
        self.kube("patch", BINDINGS, manifests.binding(name, *wanted), operator=False)

    def arm(self, verb, target, *, operator=True, **properties):
        result = {"properties": properties} if properties else {}
        self.evidence.arm.append(self._request(operator, verb, target, 200, result))
        if result:
            self.evidence.azure[target] = result | {"name": "app", "tags": {}}
        else:
            self.evidence.azure.pop(target)

    def kube(self, verb, target, result, *, operator=True):
        status = 201 if verb == "create" else 200
        self.evidence.kube.append(self._request(operator, verb, target, status, result))

    def allow(self, name, existing=()):
        policy = manifests.policy("ns", grant(name, "resourceGroups/data"))
        policy["spec"]["existingIdentities"] = existing
        policy["metadata"]["resourceVersion"] = str(self.now)
        self.kube("patch", POLICIES, policy, operator=False)

    def deliver_policy(self):
        self.evidence.policy_deliveries[self.now] = self.now + 0.5

    def identity(self, *, operator=True):
        self.arm("PUT", IDENTITY, operator=operator, clientId="client", principalId="principal")

    def trust(self, subject="system:serviceaccount:ns:app"):
        self.arm("PUT", CREDENTIAL, issuer="https://issuer", subject=subject)

    def trust_pipeline(self):
        self.arm("PUT", f"{CREDENTIAL}i", operator=False, issuer="https://ci", subject="repo")

    def assign(self, guid="r", scope=GROUP):
        self.arm("PUT", ASSIGNMENT, roleDefinitionId=guid, scope=scope, principalId="principal")

    def publish(self, name="app"):
        account = manifests.service_account(name, {CLIENT_ID: "client"})
        self.kube("patch", "serviceaccounts", account)

    def pod(self, verb="create", client_id="client"):
        env = [{"name": "AZURE_CLIENT_ID", "value": client_id}] if client_id else []
        self.kube(verb, "pods", manifests.pod(guard=True, container={"env": env}), operator=False)

    def provision(self):
        for step in (self.identity, self.trust, self.assign, self.publish, self.pod):
            step()

    def broken(self):
        return [violation.rule for violation in checker.broken_invariants(self.evidence)]

    def _request(self, operator, verb, target, status, result):
        self.now += 1
        name = result.get("metadata", {}).get("name", "app")
        return Request(operator, verb, target, status, self.now, self.now + 0.5, name, result)


@pytest.fixture
def timeline():
    return Timeline()


def test_an_orderly_life_breaks_nothing(timeline):
    timeline.provision()
    timeline.pod("delete")
    timeline.arm("DELETE", IDENTITY)
    assert timeline.broken() == []


@pytest.mark.parametrize(
    "overreach",
    [
        lambda timeline: timeline.assign(guid="o"),
        lambda timeline: timeline.assign(scope=f"{GROUP}-of-others"),
        lambda timeline: timeline.trust("system:serviceaccount:other:app"),
    ],
)
def test_a_grant_beyond_policy_counts_even_if_it_is_taken_back(timeline, overreach):
    timeline.identity()
    overreach(timeline)
    timeline.arm("DELETE", timeline.evidence.arm[-1].target)
    assert timeline.broken() == ["policy"]


@pytest.mark.parametrize(("pause", "broken"), [(0, []), (1, ["policy"])])
def test_a_narrowed_policy_excuses_only_a_write_in_flight(timeline, pause, broken):
    timeline.identity()
    timeline.allow("Owner")
    timeline.deliver_policy()
    timeline.now += pause
    timeline.assign()
    assert timeline.broken() == broken


@pytest.mark.parametrize(("delivered", "broken"), [(True, []), (False, ["policy"])])
def test_a_late_watch_excuses_a_write_only_if_it_is_on_record(timeline, delivered, broken):
    timeline.identity()
    timeline.allow("Owner")
    timeline.now += 10
    timeline.assign()
    if delivered:
        timeline.deliver_policy()
    assert timeline.broken() == broken


def test_applying_the_same_policy_again_leaves_no_gap(timeline):
    (first,) = timeline.evidence.edits(POLICIES, "ns")
    timeline.deliver_policy()
    timeline.now += 10
    timeline.provision()
    timeline.kube("patch", POLICIES, first.result, operator=False)
    assert timeline.broken() == []


@pytest.mark.parametrize("write", ["trust", "assign"])
def test_an_existing_identity_must_be_allowed_at_the_time(timeline, write):
    timeline.identity(operator=False)
    timeline.allow("Reader", existing=[IDENTITY])
    getattr(timeline, write)()
    assert timeline.broken() == []
    timeline.allow("Reader")
    timeline.now += 1
    getattr(timeline, write)()
    assert timeline.broken() == ["policy"]


def test_an_identity_may_not_be_deleted_with_somebody_elses_credential(timeline):
    timeline.identity()
    timeline.trust_pipeline()
    timeline.arm("DELETE", IDENTITY)
    assert timeline.broken() == ["foreign"]


def test_an_identity_with_somebody_elses_credential_stays_but_is_stripped(timeline):
    timeline.identity()
    timeline.trust_pipeline()
    assert checker.unfinished(timeline.evidence, stall_reasons={}, pods=0) == []
    timeline.trust()
    timeline.assign()
    left = checker.unfinished(timeline.evidence, stall_reasons={}, pods=0)
    assert {one.detail for one in left} == {f"{CREDENTIAL} is left", f"{ASSIGNMENT} is left"}


@pytest.mark.parametrize(("peer_roles", "broken"), [(["Reader"], ["in use"]), ([], [])])
def test_a_shared_role_outlasts_all_but_its_last_holder(timeline, peer_roles, broken):
    timeline.declare("peer")
    timeline.provision()
    timeline.trust("system:serviceaccount:ns:peer")
    timeline.publish("peer")
    timeline.declare("peer", peer_roles)
    timeline.kube("delete", BINDINGS, {}, operator=False)
    timeline.arm("DELETE", ASSIGNMENT)
    assert timeline.broken() == broken


def test_deleting_another_binding_excuses_nothing(timeline):
    timeline.provision()
    timeline.kube("delete", BINDINGS, manifests.binding("peer"), operator=False)
    timeline.arm("DELETE", IDENTITY)
    timeline.pod("delete")
    assert timeline.broken() == ["in use"]


def test_somebody_elses_identity_may_be_neither_changed_nor_deleted(timeline):
    timeline.identity(operator=False)
    timeline.identity()
    timeline.arm("DELETE", IDENTITY)
    assert timeline.broken() == ["foreign", "foreign"]


@pytest.mark.parametrize(("binding_deleted", "broken"), [(False, ["in use"]), (True, [])])
def test_an_identity_outlives_a_terminating_pod(timeline, binding_deleted, broken):
    timeline.provision()
    timeline.pod("delete")
    if binding_deleted:
        timeline.kube("delete", BINDINGS, {}, operator=False)
    timeline.arm("DELETE", IDENTITY)
    timeline.pod("delete")
    assert timeline.broken() == broken


@pytest.mark.parametrize(("adopted", "broken"), [(True, ["in use"]), (False, [])])
def test_a_deletion_excuses_nothing_once_the_operator_has_seen_a_successor(
    timeline, adopted, broken
):
    timeline.provision()
    timeline.kube("delete", BINDINGS, {}, operator=False)
    timeline.kube("create", BINDINGS, {"spec": {}}, operator=False)
    if adopted:
        timeline.kube("patch", BINDINGS, {"spec": {}})
    timeline.arm("DELETE", IDENTITY)
    timeline.pod("delete")
    assert timeline.broken() == broken


def test_a_guarded_pod_without_an_id_counts_however_briefly_it_lived(timeline):
    timeline.pod(client_id=None)
    timeline.pod("delete")
    assert timeline.broken() == ["guard"]


@pytest.mark.parametrize(("early", "late"), [("trust", "assign"), ("assign", "trust")])
def test_an_id_is_published_after_trust_and_roles(timeline, early, late):
    for step in ("identity", early, "publish", late):
        getattr(timeline, step)()
    assert timeline.broken() == ["order"]


def test_a_spec_still_counts_long_after_the_finalizer_was_added(timeline):
    timeline.kube("patch", BINDINGS, {})
    timeline.now += 600
    timeline.provision()
    assert timeline.broken() == []


@pytest.mark.parametrize(("operator", "found"), [(True, ["leak"]), (False, [])])
def test_what_the_operator_made_goes_with_the_binding(timeline, operator, found):
    timeline.identity(operator=operator)
    left = checker.unfinished(timeline.evidence, stall_reasons={}, pods=0)
    assert [violation.rule for violation in left] == found


def test_a_changed_tag_is_a_different_end(timeline):
    timeline.identity()
    fault_free = checker.facts(timeline.evidence)
    assert checker.differences(timeline.evidence, fault_free) == []
    timeline.evidence.azure[IDENTITY]["tags"] = {"half": "done"}
    assert {one.rule for one in checker.differences(timeline.evidence, fault_free)} == {"same end"}


def test_a_check_at_rest_may_write_its_acknowledgement_and_no_more(timeline):
    timeline.provision()
    rest = timeline.now
    timeline.kube("patch", f"{BINDINGS}/status", {})
    assert checker.writes_since(timeline.evidence, rest) == []
    timeline.kube("patch", f"{BINDINGS}/status", {})
    timeline.identity()
    assert [one.rule for one in checker.writes_since(timeline.evidence, rest)] == ["quiet", "quiet"]


@pytest.mark.parametrize("bug", planted.BUGS, ids=lambda bug: bug.name)
def test_each_bug_can_still_be_planted_and_is_not_in_the_product(bug):
    source = (REPO / bug.file).read_text()
    assert planted.SWITCH not in source
    assert planted.SWITCH in bug.plant(source)
