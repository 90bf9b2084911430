"""The checker's rule `quarantine`, shown histories that break it and one that does not."""

import pytest

from chaos.checker.evidence import QUARANTINES
from chaos.timeline import ASSIGNMENT, CREDENTIAL, Timeline
from harness import manifests

OBJECT = manifests.quarantine("ns", "ns")
READY = OBJECT | {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
STEPS = {
    "revoke": lambda timeline: timeline.arm("DELETE", ASSIGNMENT),
    "distrust": lambda timeline: timeline.arm("DELETE", CREDENTIAL),
    "ready": lambda timeline: timeline.kube("patch", f"{QUARANTINES}/status", READY),
    "lift": lambda timeline: timeline.kube("delete", QUARANTINES, OBJECT, operator=False),
    "assign": Timeline.assign,
    "trust": Timeline.trust,
}


@pytest.mark.parametrize(
    ("steps", "broken"),
    [
        ("revoke distrust ready lift", []),
        ("revoke ready distrust", ["quarantine"]),
        ("distrust ready revoke", ["quarantine"]),
        ("revoke distrust assign", ["quarantine"]),
        ("revoke distrust trust", ["quarantine"]),
        ("revoke distrust ready lift assign", ["quarantine"]),
        ("revoke distrust ready lift trust", ["quarantine"]),
    ],
)
def test_a_cut_is_whole_and_lasts(steps, broken):
    timeline = Timeline()
    timeline.provision()
    timeline.kube("create", QUARANTINES, OBJECT, operator=False)
    for step in steps.split():
        STEPS[step](timeline)
    assert timeline.broken() == broken
