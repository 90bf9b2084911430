"""`azbind plan` writes nothing, and predicts what the operator then writes."""

import re

from harness import CLIENT_ID, eventually, grant, manifests, role
from harness.cli import documents, report

DNS = "DNS Zone Contributor"
UNKNOWN = "(known after apply)"
IN_AZURE = ("identity", "credential", "role")
IN_CLUSTER = {"serviceaccounts": "account", "configmaps": "configMap"}


def plan(tenant, *objects, flags=(), exit_code=0):
    activity = tenant.activity()
    text = documents(*objects)
    forecasts = report(tenant, "plan", "-f", "-", *flags, stdin=text, exit_code=exit_code)
    assert not activity.arm_writes(tenant.azure.owner_login["clientId"])
    return forecasts["bindings"]


def outline(forecast):
    return sorted((change["action"], change["kind"]) for change in forecast["changes"])


def assert_came_true(forecast, activity):
    """Each predicted write has happened, and there has been no other."""
    # A delete that finds nothing is a precaution against a listing that lags.
    made = {
        (call["method"] == "DELETE", call["path"].lower())
        for call in activity.arm_writes()
        if call["status"] in (200, 201)
    }
    for change in (change for change in forecast["changes"] if change["kind"] in IN_AZURE):
        pattern = re.escape(change["id"].lower()).replace(re.escape(UNKNOWN), "[-0-9a-f]{36}")
        deletes = change["action"] == "delete"
        matching = [w for w in made if w[0] == deletes and re.fullmatch(pattern, w[1])]
        assert matching, f"{change} is not among {made}"
        made.remove(matching[0])
    assert made == set()

    outputs = {
        (IN_CLUSTER[write.resource], write.name)
        for write in activity.kube_writes()
        if write.resource in IN_CLUSTER
    }
    changes = (change for change in forecast["changes"] if change["kind"] in IN_CLUSTER.values())
    assert outputs == {(change["kind"], change["id"]) for change in changes}


def test_a_new_binding_with_its_policy(tenant):
    policy = manifests.policy(
        tenant.name, grant([DNS, "Reader"], tenant.group), namespaces={"names": [tenant.name]}
    )
    roles = role(DNS, tenant.zone), role("Reader", tenant.group)
    binding = manifests.binding("app", *roles, configMap={"name": "ids"})

    (forecast,) = plan(tenant, policy, binding, flags=["--exit-code"], exit_code=4)

    assert not tenant.binding().exists()
    assert (forecast["manifest"], forecast["blocked"]) == ("new", None)
    kinds = ["account", "configMap", "credential", "identity", "role", "role"]
    assert outline(forecast) == [("create", kind) for kind in kinds]
    (account,) = (change for change in forecast["changes"] if change["kind"] == "account")
    assert account["values"][CLIENT_ID] == UNKNOWN
    assert account["afterSeconds"] >= 1

    activity = tenant.activity()
    tenant.apply(policy, binding)
    tenant.binding().wait()
    assert_came_true(forecast, activity)

    (again,) = plan(tenant, policy, binding, flags=["--exit-code"])
    assert (again["manifest"], again["changes"]) == ("unchanged", [])


def test_a_changed_role_and_tag(tenant):
    binding = tenant.bind()
    edited = manifests.binding("app", role("Reader", tenant.group), identity={"tags": {"a": "b"}})

    (forecast,) = plan(tenant, edited)

    assert outline(forecast) == [("create", "role"), ("delete", "role"), ("update", "identity")]
    activity = tenant.activity()
    tenant.apply(edited)
    binding.wait()
    assert_came_true(forecast, activity)


def test_a_replacement_with_its_restart_and_retirement(tenant):
    binding = tenant.bind()
    old_identity = binding.identity_id
    tenant.apply(manifests.deployment(), manifests.pod("bare", account="app"))
    tenant.wait_for_pods(client_id=binding.client_id)
    renamed = manifests.binding("app", role(DNS, tenant.zone), identity={"name": tenant.name})

    (forecast,) = plan(tenant, renamed)

    workloads = {c["id"]: c["action"] for c in forecast["changes"] if c["kind"] == "workload"}
    assert workloads == {"Deployment/app": "restart", "Pod/bare": "leave"}
    text = tenant.azbind("plan", "-f", "-", stdin=documents(renamed)).stdout
    assert "once no pod needs the old identity" in text
    activity = tenant.activity()
    tenant.apply(renamed)
    tenant.kube.delete("Pod", "bare")
    eventually(lambda: not tenant.arm.find(old_identity))
    tenant.wait_for_pods(client_id=binding.client_id)
    assert_came_true(forecast, activity)


def test_a_deletion(tenant):
    binding = tenant.bind()

    (forecast,) = plan(tenant, manifests.binding("app"), flags=["--delete"])

    assert binding.holds()
    kinds = ["account", "credential", "identity", "role"]
    assert outline(forecast) == [("delete", kind) for kind in kinds]
    activity = tenant.activity()
    binding.delete()
    assert_came_true(forecast, activity)


def test_drift_that_the_next_check_would_repair(tenant):
    tenant.profile(resyncInterval="1h")
    binding = tenant.bind(profile=tenant.name)
    tenant.arm.delete(binding.assignments()[0]["id"])

    (forecast,) = plan(tenant, binding.get())

    assert outline(forecast) == [("create", "role")]
    activity = tenant.activity()
    binding.reconcile()
    binding.wait()
    eventually(binding.assignments)
    assert_came_true(forecast, activity)


def test_a_denied_binding_is_blocked_with_the_operators_own_words(tenant):
    tenant.allow()
    binding = manifests.binding("app", role("Owner", tenant.group))

    (forecast,) = plan(tenant, binding, exit_code=1)

    assert forecast["changes"] == []
    tenant.apply(binding)
    ready = tenant.binding().wait("Ready", False, reason="PolicyDenied")
    assert forecast["blocked"] == {"reason": ready["reason"], "message": ready["message"]}


def test_a_narrowed_policy_shows_the_bindings_that_it_would_hit(tenant):
    tenant.bind()
    narrower = manifests.policy(
        tenant.name, grant("Reader", tenant.group), namespaces={"names": [tenant.name]}
    )

    (forecast,) = plan(tenant, narrower, exit_code=1)

    assert (forecast["binding"], forecast["manifest"]) == (f"{tenant.name}/app", "absent")
    assert forecast["blocked"]["reason"] == "PolicyDenied"


def test_a_deleted_policy_denies_its_bindings_and_revoke_takes_their_access(tenant):
    tenant.profile(onPolicyViolation="Revoke")
    tenant.bind()
    tenant.bind("strict", profile=tenant.name)
    policy = manifests.policy(tenant.name, namespaces={"names": [tenant.name]})

    frozen, revoked = plan(tenant, policy, flags=["--delete"], exit_code=1)

    assert [one["blocked"]["reason"] for one in (frozen, revoked)] == ["PolicyDenied"] * 2
    assert outline(frozen) == []
    assert outline(revoked) == [("delete", "credential"), ("delete", "role")]


def test_a_deleted_profile_waits_for_its_bindings(tenant):
    profile = tenant.profile()
    binding = tenant.bind(profile=tenant.name)

    (forecast,) = plan(tenant, profile.get(), flags=["--delete"], exit_code=1)

    assert (forecast["blocked"]["reason"], forecast["changes"]) == ("InUse", [])
    tenant.kube.delete("AzureProfile", tenant.name)
    profile.wait("Ready", False, reason="InUse")
    assert binding.holds()


def test_a_deleted_namespace_takes_its_bindings_with_it(tenant):
    tenant.bind()
    namespace = manifests.manifest("v1", "Namespace", tenant.name)

    (forecast,) = plan(tenant, namespace, flags=["--delete", "--exit-code"], exit_code=4)

    assert forecast["manifest"] == "deleted"
    kinds = ["account", "credential", "identity", "role"]
    assert outline(forecast) == [("delete", kind) for kind in kinds]


def test_no_restart_is_announced_that_the_operator_would_not_make(tenant):
    binding = tenant.bind()
    on_delete = {"updateStrategy": {"type": "OnDelete"}}
    tenant.apply(
        manifests.deployment(), manifests.stateful_set("db", account="app", spec=on_delete)
    )
    for app in ("app", "db"):
        tenant.wait_for_pods(app=app, client_id=binding.client_id)
    tenant.apply(manifests.deployment(spec={"paused": True}))
    renamed = manifests.binding("app", role(DNS, tenant.zone), identity={"name": tenant.name})

    def workloads(*objects):
        (forecast,) = plan(tenant, renamed, *objects)
        return {c["id"]: c["action"] for c in forecast["changes"] if c["kind"] == "workload"}

    assert workloads() == {"Deployment/app": "leave", "StatefulSet/db": "leave"}
    assert workloads(manifests.deployment(spec={"paused": False}))["Deployment/app"] == "restart"
    tenant.apply(renamed)

    def reasons():
        return {
            w["name"]: w["reason"] for w in binding.get()["status"].get("outdatedWorkloads", [])
        }

    eventually(lambda: reasons() == {"app": "Paused", "db": "NeedsEviction"})


def test_what_the_api_server_would_refuse_is_not_planned(tenant):
    done = tenant.azbind(
        "plan", "-f", "-", stdin=documents(manifests.binding("app", suspnd=True)), check=False
    )

    assert (done.returncode, done.stdout) == (2, "")
    assert "did you mean suspend?" in done.stderr
