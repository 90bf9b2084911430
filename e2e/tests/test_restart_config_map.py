"""Pods that read the binding's ConfigMap follow it, with or without the webhook."""

import pytest

from harness import consistently, eventually, manifests, role
from harness.tenant import DNS_ROLE
from harness.workloads import identity_exists, replace_identity, replica_sets, reported, uids

KEY = {"configMapKeyRef": {"name": "azure", "key": "AZURE_CLIENT_ID"}}
READERS = {
    "key": {"container": {"env": [{"name": "AZURE_CLIENT_ID", "valueFrom": KEY}]}},
    "whole": {"container": {"envFrom": [{"configMapRef": {"name": "azure"}}]}},
    "volume": {
        "container": {"volumeMounts": [{"name": "azure", "mountPath": "/etc/kubernetes"}]},
        "volumes": [{"name": "azure", "configMap": {"name": "azure"}}],
    },
}


@pytest.mark.parametrize("reader", READERS)
def test_a_reader_waits_for_it_and_is_restarted_when_it_changes(tenant, reader):
    tenant.azwi("absent")
    seen = tenant.record_pods()
    tenant.apply(manifests.deployment(account="default", azwi=False, **READERS[reader]))
    waiting = uids(eventually(tenant.pods))

    binding = tenant.bind(configMap={"name": "azure"})

    tenant.wait_for_pods()
    consistently(lambda: uids(seen.pods()) == waiting)
    binding.wait("WorkloadsCurrent")

    replace_identity(binding)

    eventually(lambda: uids(tenant.wait_for_pods()) != waiting)
    binding.wait("WorkloadsCurrent")
    consistently(lambda: len(seen.pods()) == 2)


def test_a_pod_that_takes_both_the_account_and_the_config_map_rolls_once(tenant):
    binding = tenant.bind(configMap={"name": "azure", "azureJson": {"enabled": True}})
    tenant.apply(manifests.deployment(**READERS["volume"]))
    tenant.wait_for_pods()

    pods = uids(tenant.wait_for_pods(client_id=replace_identity(binding)))

    binding.wait("WorkloadsCurrent")
    consistently(lambda: replica_sets(tenant) == 2)

    binding.update(configMap={"azureJson": {"resourceGroup": "another"}})
    eventually(lambda: uids(tenant.wait_for_pods()) != pods)
    binding.wait("WorkloadsCurrent")
    assert replica_sets(tenant) == 3


def test_a_change_that_leaves_the_data_alone_restarts_nothing(tenant):
    binding = tenant.bind(configMap={"name": "azure"})
    tenant.apply(manifests.deployment(**READERS["whole"]))
    pods = uids(tenant.wait_for_pods())

    binding.update(roleAssignments=[role(DNS_ROLE, tenant.zone), role("Reader", tenant.group)])
    binding.wait()
    tenant.kube.delete("ConfigMap", "azure")
    eventually(lambda: tenant.kube.get("ConfigMap", "azure"))
    binding.reconcile()

    consistently(lambda: uids(tenant.pods()) == pods)


def test_an_old_reader_keeps_the_old_identity_alive(tenant):
    binding = tenant.bind(configMap={"name": "azure"}, restart={"policy": "Never"})
    old_identity = binding.identity_id
    tenant.apply(manifests.deployment(azwi=False, **READERS["key"]))
    tenant.wait_for_pods()
    replace_identity(binding)

    assert "read the ConfigMap before it changed" in reported(binding, "PolicyNever")["message"]
    consistently(lambda: identity_exists(tenant, old_identity), seconds=4)

    binding.update(restart=None)
    eventually(lambda: not identity_exists(tenant, old_identity))
