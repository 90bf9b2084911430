"""The health checks for Argo CD, run by Lua 5.1, the version that Argo CD embeds."""

import pytest
from lupa.lua51 import LuaRuntime

from harness import CLIENT_ID, REPO, eventually, manifests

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


@pytest.mark.parametrize("kind", [manifests.BINDING, manifests.PROFILE, manifests.POLICY])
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


def test_it_follows_a_real_binding_and_profile(tenant):
    binding, profile = tenant.declare(), tenant.profile()
    assert health(binding.get())[0] == "Progressing"

    tenant.allow()
    eventually(lambda: health(binding.get())[0] == health(profile.get())[0] == "Healthy")

    tenant.apply(manifests.service_account("taken", {CLIENT_ID: tenant.bed.operator.client_id}))
    binding.update(serviceAccounts=[{"name": "taken"}])
    eventually(lambda: health(binding.get())[0] == "Degraded")

    binding.update(suspend=True)
    assert health(binding.get())[0] == "Suspended"
