"""publishTo and configMap.data, against the real API server and the real Argo CD."""

import pytest

from bed.config import OPERATOR_USER
from harness import consumers, eventually, manifests, refused
from harness.argocd import Application
from harness.consumers import CLASS, TRIGGER
from harness.manifests import POLICY, grant, role
from harness.workloads import identity_exists, replace_identity, replica_sets, reported

BOTH = [{"kind": CLASS, "name": "vault"}, {"kind": TRIGGER, "name": "queue"}]
OTHER_ID = "00000000-0000-4000-8000-00000000dead"


@pytest.fixture
def tenant(tenant):
    consumers.install(tenant.kube)
    return tenant


def parameters(tenant):
    return tenant.kube.get(CLASS, "vault")["spec"]["parameters"]


def shown(tenant):
    pod_identity = tenant.kube.get(TRIGGER, "queue")["spec"]["podIdentity"]
    return {parameters(tenant).get("clientID"), pod_identity.get("identityId")}


def test_the_objects_are_awaited_filled_in_repaired_and_released(tenant):
    tenant.allow()
    binding = tenant.declare(publishTo=BOTH)
    binding.wait("Ready", False, reason="ServiceAccountNotFound", message="vault does not exist")

    tenant.apply(consumers.provider_class(), consumers.trigger())
    binding.wait()
    ids = {"clientID": binding.client_id, "tenantID": tenant.azure.tenant_id}
    assert parameters(tenant) == {"keyvaultName": "kv", **ids}
    assert shown(tenant) == {binding.client_id}
    assert "annotations" not in tenant.kube.get(CLASS, "vault")["metadata"]
    assert "SecretProviderClass vault" in tenant.azbind("status").stdout

    tenant.kube.patch(TRIGGER, "queue", {"spec": {"podIdentity": {"identityId": OTHER_ID}}})
    eventually(lambda: shown(tenant) == {binding.client_id})

    binding.delete()
    assert tenant.kube.get(CLASS, "vault")["spec"] == consumers.provider_class()["spec"]
    assert tenant.kube.get(TRIGGER, "queue")["spec"] == consumers.trigger()["spec"]


def test_an_id_in_git_is_a_conflict_until_it_is_taken_out(tenant):
    tenant.allow()
    tenant.apply(consumers.provider_class(clientID=OTHER_ID), manager="flux")
    binding = tenant.declare(publishTo=BOTH[:1])
    binding.wait("Stalled", reason="ServiceAccountConflict", message=f'"{OTHER_ID}" by flux')
    assert parameters(tenant)["clientID"] == OTHER_ID

    tenant.apply(consumers.provider_class(), manager="flux")
    binding.wait()
    assert parameters(tenant)["clientID"] == binding.client_id


def test_the_old_identity_waits_for_the_pods_that_mounted_the_class(tenant):
    tenant.profile(retireAfter="0s")
    tenant.apply(consumers.provider_class(), manifests.deployment(**consumers.mounting()))
    binding = tenant.bind(profile=tenant.name, publishTo=BOTH[:1], restart={"policy": "Never"})
    old = binding.identity_id
    tenant.wait_for_pods()
    binding.wait("WorkloadsCurrent")

    new = replace_identity(binding)
    assert parameters(tenant)["clientID"] == new
    assert "read the SecretProviderClass before" in reported(binding, "PolicyNever")["message"]
    binding.wait("IdentityReady", message="until every pod has moved on")
    assert identity_exists(tenant, old)

    binding.update(restart={"policy": "Rolling"})
    eventually(lambda: not identity_exists(tenant, old))
    assert replica_sets(tenant) == 2


def test_the_operator_can_change_only_the_fields_for_the_id(tenant):
    tenant.apply(consumers.provider_class(), consumers.trigger())
    operator = tenant.kube.as_user(OPERATOR_USER)
    for kind, name, change in (
        (CLASS, "vault", {"spec": {"parameters": {"keyvaultName": "other"}}}),
        (CLASS, "vault", {"spec": {"secretObjects": [{"secretName": "leak"}]}}),
        (CLASS, "vault", {"metadata": {"labels": {"a": "b"}}}),
        (TRIGGER, "queue", {"spec": {"podIdentity": {"identityAuthorityHost": "https://a"}}}),
    ):

        def patch(kind=kind, name=name, change=change):
            return operator.patch(kind, name, change)

        refused(patch, "azbind may change only spec.parameters.clientID")
    refused(lambda: operator.delete(CLASS, "vault"), "cannot delete")
    refused(lambda: operator.create(consumers.trigger("new")), "cannot create")


def test_argo_cd_stays_in_sync_through_a_replacement(tenant, tmp_path):
    app = Application(tenant, tmp_path / "apps")
    tenant.delete_at_end(POLICY, tenant.name)
    reach = {"names": [tenant.name]}
    binding = manifests.binding("app", role("Reader", tenant.group), publishTo=BOTH)
    objects = [binding, consumers.provider_class(), consumers.trigger()]
    for one in objects:
        one["metadata"]["namespace"] = tenant.name
    policy = manifests.policy(tenant.name, grant("Reader", tenant.group), namespaces=reach)
    app.wait_for_sync(app.push(policy, *objects))
    app.refresh()
    app.wait_until_healthy()
    old = tenant.binding().client_id
    assert shown(tenant) == {old}

    tenant.arm.delete(tenant.binding().identity_id)

    new = tenant.binding().wait_for_new_id(old)
    assert app.refresh()["sync"]["status"] == "Synced"
    assert shown(tenant) == {new}


def test_further_keys_of_the_config_map_follow_the_spec_and_restart_its_readers(tenant):
    binding = tenant.bind(configMap={"name": "azure", "data": {"PGUSER": "$(IDENTITY_NAME)"}})
    name = binding.identity_id.rpartition("/")[2]
    assert tenant.kube.get("ConfigMap", "azure")["data"]["PGUSER"] == name
    reader = {"envFrom": [{"configMapRef": {"name": "azure"}}]}
    tenant.apply(manifests.deployment(azwi=False, container=reader))
    tenant.wait_for_pods()

    binding.update(configMap={"data": {"PGUSER": None, "DSN": "user=$(IDENTITY_NAME)"}})

    eventually(lambda: replica_sets(tenant) == 2)
    data = tenant.kube.get("ConfigMap", "azure")["data"]
    assert (data["DSN"], "PGUSER" in data) == (f"user={name}", False)
