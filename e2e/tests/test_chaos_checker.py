"""The checker can fail: each rule is shown a history that breaks it, and one that does not."""

import pytest

from chaos import checker, planted
from chaos.checker.evidence import BINDINGS, POLICIES
from chaos.timeline import ASSIGNMENT, CREDENTIAL, GROUP, IDENTITY, Timeline
from harness import REPO, manifests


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
    timeline.arm("DELETE", timeline.evidence.calls[-1].target)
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
    assert {one.detail.split()[0] for one in left} == {CREDENTIAL, ASSIGNMENT}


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
