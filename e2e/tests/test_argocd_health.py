"""The health checks for Argo CD, run by Lua 5.1, the version that Argo CD embeds."""

import pytest
from lupa.lua51 import LuaRuntime

from harness import REPO, manifests

CHECKS = manifests.load(REPO / "config/examples/argocd/health.yaml")[0]["data"]


def health(resource):
    lua = LuaRuntime()
    script = CHECKS[f"resource.customizations.health.azbind.dev_{resource['kind']}"]
    # As in Argo CD, the script gets next to no library.
    sandbox = lua.table(obj=lua.table_from(resource, recursive=True), ipairs=lua.globals().ipairs)
    verdict = lua.globals().setfenv(lua.compile(script), sandbox)()
    return verdict.status, verdict.message


def reporting(kind, observed, **conditions):
    listed = [{"type": t, "status": str(s), "message": f"about {t}"} for t, s in conditions.items()]
    status = {"observedGeneration": observed} | ({"conditions": listed} if listed else {})
    return {"kind": kind, "metadata": {"generation": 2}, "spec": {}, "status": status}


@pytest.mark.parametrize(
    "kind", [manifests.BINDING, manifests.PROFILE, manifests.POLICY, manifests.QUARANTINE]
)
@pytest.mark.parametrize(
    ("observed", "conditions", "expected"),
    [
        (-1, {}, ("Progressing", "Waiting for azbind")),
        (1, {"Ready": True}, ("Progressing", "Waiting for azbind")),
        (1, {"Stalled": True}, ("Progressing", "Waiting for azbind")),
        (2, {}, ("Progressing", "Waiting for azbind")),
        (2, {"Ready": False}, ("Progressing", "about Ready")),
        (2, {"Ready": True, "Reconciling": True}, ("Progressing", "about Reconciling")),
        (2, {"Ready": False, "Stalled": True}, ("Degraded", "about Stalled")),
        (2, {"Ready": True, "Synced": False}, ("Healthy", "about Ready")),
    ],
)
def test_conditions_decide(kind, observed, conditions, expected):
    assert health(reporting(kind, observed, **conditions)) == expected


@pytest.mark.parametrize(
    ("observed", "ready", "expected"),
    [(1, True, "Progressing"), (2, True, "Healthy"), (2, False, "Degraded")],
)
def test_a_suspended_binding_lets_its_wave_end(observed, ready, expected):
    binding = reporting(manifests.BINDING, observed, Ready=ready) | {"spec": {"suspend": True}}
    assert health(binding)[0] == expected


def test_a_suspended_binding_in_quarantine_shows_why_it_is_stalled():
    binding = reporting(manifests.BINDING, 2, Ready=False, Stalled=True)
    assert health(binding | {"spec": {"suspend": True}}) == ("Degraded", "about Stalled")
