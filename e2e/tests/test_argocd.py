"""docs/gitops.md with the real Argo CD, on the examples' health checks and Applications."""

import pytest
import yaml

from bed import install
from bed.config import OPERATOR_ACCOUNT, OPERATOR_NAMESPACE
from harness import REPO, docs, eventually, examples, manifests
from harness.argocd import Application
from harness.examples import EXAMPLES
from harness.manifests import BINDING, POLICY

ZONE = "resourceGroups/dns/providers/Microsoft.Network/dnszones/example.com"


@pytest.fixture
def app(tenant, tmp_path):
    return Application(tenant, tmp_path / "apps")


@pytest.fixture
def waves(tenant):
    """The policy, binding and Deployment of waves.yaml, moved to the tenant."""
    assert tenant.group
    tenant.delete_at_end(POLICY, tenant.name)
    text = (EXAMPLES / "argocd/waves.yaml").read_text()
    return list(yaml.safe_load_all(text.replace("reports", tenant.name)))


def readme_objects(name):
    """The README's binding with the demo's namespace and policy, and a workload."""
    platform = (EXAMPLES / "demo/1-platform.yaml").read_text()
    text = f"{platform}---\n{docs.block('README.md', f'kind: {BINDING}')}"
    workload = manifests.deployment(name, 2, guard=True)
    workload["metadata"]["namespace"] = name
    return [*yaml.safe_load_all(text.replace("external-dns", name)), workload]


def test_one_sync_takes_the_readmes_binding_to_running_pods(tenant, app):
    tenant.delete_at_end(POLICY, tenant.name)
    recorder = tenant.record_pods()

    operation = app.wait_for_sync(app.push(*readme_objects(tenant.name)))

    app.wait_until_healthy()
    binding = tenant.binding(tenant.name)
    tenant.wait_for_pods(tenant.name, 2, binding.client_id)
    assert (len(recorder.pods()), recorder.client_ids()) == (2, {binding.client_id})
    assert "retryCount" not in operation
    assert app.refresh()["operationState"] == operation
    binding.sign_in().write_record(ZONE, tenant.name)


def test_a_new_cluster_gets_azbind_and_its_workloads_in_one_pass(private_bed, tenant_on, tmp_path):
    bed = private_bed(install=False, operator=False)
    tenant = tenant_on(bed, name="external-dns")
    recorder = tenant.record_pods()
    # The worse order: the workloads come first, and fail until azbind's kinds exist.
    apps = Application(tenant, tmp_path / "apps")
    revision = apps.push(*readme_objects(tenant.name))
    eventually(lambda: apps.operation["retryCount"])

    azbind = Application(tenant, tmp_path / "azbind", "argocd/azbind.yaml")
    for source in azbind.spec["sources"]:
        source["path"], source["targetRevision"] = source.pop("chart"), "HEAD"
        azbind.repository.copy(REPO / "config/charts" / source["path"], source["path"])
    azbind.spec["sources"][-1]["helm"] |= {
        "releaseName": "azbind",
        "valuesObject": {
            "profile": install.profile(bed, "default")["spec"],
            "credential": {"clientId": bed.operator.client_id},
        },
    }
    azbind.wait_for_sync(azbind.push())
    # The stand-in node runs nothing, so the bed runs the operator, on the chart's account.
    assert bed.kube.get("ServiceAccount", OPERATOR_ACCOUNT, OPERATOR_NAMESPACE)
    bed.operator.start()

    azbind.wait_until_healthy()
    apps.wait_for_sync(revision)
    apps.wait_until_healthy()
    client_id = tenant.binding(tenant.name).client_id
    tenant.wait_for_pods(tenant.name, 2, client_id)
    assert (len(recorder.pods()), recorder.client_ids()) == (2, {client_id})


def test_waves_hold_the_workload_back_until_the_identity_is_ready(tenant, app, waves):
    with tenant.fault("hold", method="PUT"):
        revision = app.push(*waves)
        eventually(
            lambda: (
                "waiting for healthy state of azbind.dev/WorkloadIdentityBinding"
                in app.operation["message"]
            )
        )
        eventually(lambda: app.health_of(BINDING)["status"] == "Progressing")
        assert app.health_of(POLICY)["status"] == "Healthy"
        assert not tenant.kube.find("Deployment", "app")

    assert "retryCount" not in app.wait_for_sync(revision)
    tenant.wait_for_pods(client_id=tenant.binding().client_id)
    assert tenant.kube.list("Event", fields="reason=FailedCreate") == []


def test_a_replacement_leaves_the_application_in_sync(tenant, app, waves):
    app.wait_for_sync(app.push(*waves))
    binding = tenant.binding()
    old = binding.client_id
    tenant.wait_for_pods(client_id=old)
    # On a busy machine, Argo CD's cache can lag behind its own sync and set off a second one.
    app.refresh()
    app.wait_until_healthy()
    operation = eventually(lambda: (last := app.operation)["phase"] == "Succeeded" and last)

    tenant.arm.delete(binding.identity_id)

    tenant.wait_for_pods(client_id=binding.wait_for_new_id(old))
    app.refresh()
    app.wait_until_healthy()
    # Self-heal is on, and found nothing to undo.
    assert app.operation == operation


def test_a_denial_fails_the_sync_and_the_commit_that_fixes_it_passes(tenant, app, waves):
    policy, binding, workload = waves
    stingy = policy | {
        "spec": policy["spec"] | {"grants": [manifests.grant("AcrPull", tenant.group)]}
    }
    app.push(stingy, binding, workload)

    eventually(lambda: app.operation["retryCount"])
    denial = tenant.binding().wait("Stalled", reason="PolicyDenied")["message"]
    eventually(lambda: app.health_of(BINDING) == {"status": "Degraded", "message": denial})
    assert not tenant.kube.find("Deployment", "app")

    app.wait_for_sync(app.push(*waves))

    app.wait_until_healthy()
    tenant.wait_for_pods(client_id=tenant.binding().client_id)


def test_the_syncs_that_suspend_and_resume_both_end(tenant, app, waves):
    policy, binding, workload = waves
    app.wait_for_sync(app.push(*waves))

    suspended = binding | {"spec": binding["spec"] | {"suspend": True}}
    app.wait_for_sync(app.push(policy, suspended, workload))
    eventually(lambda: app.health_of(BINDING)["message"] == "Ready, and suspended")

    app.wait_for_sync(app.push(*waves))
    app.wait_until_healthy()
    assert not tenant.binding().get()["spec"].get("suspend")


def test_a_binding_that_arrives_suspended_does_not_block_the_next_commit(tenant, app, waves):
    policy, binding, workload = waves
    app.push(policy, binding | {"spec": binding["spec"] | {"suspend": True}}, workload)
    eventually(lambda: app.operation["retryCount"])
    eventually(lambda: "clear spec.suspend" in app.health_of(BINDING)["message"])

    app.wait_for_sync(app.push(*waves))

    tenant.wait_for_pods(client_id=tenant.binding().client_id)


def test_a_prune_leaves_nothing_in_azure(tenant, app, waves):
    app.wait_for_sync(app.push(*waves))
    binding = tenant.binding()
    identity, principal = binding.identity_id, binding.principal_id
    assert examples.granted(tenant, principal) == {("Reader", tenant.group)}

    # Argo CD refuses to prune an Application down to nothing.
    app.wait_for_sync(app.push(manifests.config_map("kept")))

    eventually(lambda: not binding.exists() and not tenant.kube.find(POLICY, tenant.name))
    assert (tenant.arm.find(identity), examples.granted(tenant, principal)) == (None, set())
    assert not tenant.kube.find("ServiceAccount", "app")
