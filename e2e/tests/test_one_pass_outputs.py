"""What a binding publishes in ServiceAccounts and its ConfigMap, and whom it leaves alone."""

import json

from harness import CLIENT_ID, TENANT_ID, consistently, eventually, manifests

EXPIRATION = "azure.workload.identity/service-account-token-expiration"
SOME_ID = "00000000-0000-4000-8000-000000000001"


def account(**fields):
    return {"serviceAccounts": [{"name": "app", **fields}]}


def conflict(binding, reason="ServiceAccountConflict"):
    return binding.wait("Ready", False, reason=reason)["message"]


def test_manage_creates_the_account_already_annotated_and_removes_it_again(tenant):
    versions = []
    tenant.cleanup.enter_context(
        tenant.kube.watch("ServiceAccount", lambda _, seen: versions.append(seen["metadata"]))
    )

    binding = tenant.bind()

    born = eventually(lambda: [version for version in versions if version["name"] == "app"])[0]
    assert born["annotations"][CLIENT_ID] == binding.client_id
    assert born["annotations"][TENANT_ID] == tenant.azure.tenant_id
    assert "ownerReferences" not in born
    assert EXPIRATION not in born["annotations"]
    binding.delete()
    assert not tenant.kube.find("ServiceAccount", "app")


def test_annotate_waits_for_the_account_and_leaves_it_as_it_was(tenant):
    tenant.allow()
    binding = tenant.declare(**account(mode="Annotate"))
    binding.wait("Ready", False, reason="ServiceAccountNotFound")
    assert not tenant.kube.find("ServiceAccount", "app")

    tenant.apply(manifests.service_account("app", {"team": "dns"}))
    binding.wait()
    assert tenant.annotations()[CLIENT_ID] == binding.client_id

    binding.delete()
    assert tenant.annotations() == {"team": "dns"}


def test_federate_only_trusts_the_account_and_touches_neither_it_nor_its_pods(tenant):
    tenant.apply(manifests.service_account("app", {CLIENT_ID: SOME_ID}), manifests.deployment())
    [pod] = tenant.wait_for_pods(client_id=SOME_ID)

    binding = tenant.bind(**account(mode="FederateOnly"))

    assert eventually(lambda: binding.sign_in().get(tenant.zone))
    binding.wait("WorkloadsCurrent")
    assert tenant.annotations() == {CLIENT_ID: SOME_ID}
    assert tenant.pods() == [pod]


def test_token_expiry_and_the_tenant_id_follow_the_spec(tenant):
    binding = tenant.bind(**account(tokenExpirationSeconds=7200, omitTenantId=True))
    assert tenant.annotations()[EXPIRATION] == "7200"
    assert TENANT_ID not in tenant.annotations()

    binding.update(**account())
    binding.wait()
    assert EXPIRATION not in tenant.annotations()
    assert tenant.annotations()[TENANT_ID] == tenant.azure.tenant_id


def test_somebody_elses_id_is_a_conflict_until_take_over(tenant):
    tenant.allow()
    tenant.apply(manifests.service_account("app", {CLIENT_ID: SOME_ID}), manifests.deployment())
    tenant.wait_for_pods(client_id=SOME_ID)
    binding = tenant.declare()

    assert "takeOver" in conflict(binding)
    assert tenant.annotations()[CLIENT_ID] == SOME_ID
    consistently(lambda: tenant.wait_for_pods(client_id=SOME_ID))

    binding.update(**account(takeOver=True))
    binding.wait()
    tenant.wait_for_pods(client_id=binding.client_id)


def test_when_git_takes_the_annotation_back_there_is_no_fight(tenant):
    in_git = manifests.service_account("app", {CLIENT_ID: SOME_ID})
    tenant.apply(in_git, manager="kustomize-controller")
    binding = tenant.bind(**account(takeOver=True))

    tenant.apply(in_git, manager="kustomize-controller")

    conflict(binding)
    binding.reconcile()
    consistently(lambda: tenant.annotations()[CLIENT_ID] == SOME_ID)


def test_the_same_id_in_git_is_no_conflict(tenant):
    binding = tenant.bind()
    in_git = manifests.service_account("app", {CLIENT_ID: binding.client_id})
    tenant.apply(in_git, manager="kustomize-controller", force=False)
    binding.reconcile()
    assert binding.holds()


def test_two_bindings_that_want_one_account_do_not_fight(tenant):
    first = tenant.bind("first", **account(takeOver=True))
    tenant.apply(manifests.deployment())
    tenant.wait_for_pods(client_id=first.client_id)
    activity = tenant.activity()

    second = tenant.declare("second", **account(takeOver=True))

    assert "first" in conflict(second)
    for binding in (first, second):
        binding.reconcile()
    assert first.holds()
    assert {w.resource for w in activity.kube_writes()}.isdisjoint(
        {"serviceaccounts", "deployments"}
    )


def test_the_config_map_holds_the_ids_and_azure_json(tenant):
    binding = tenant.bind(configMap={"name": "azure", "azureJson": {"enabled": True}})

    data = tenant.kube.get("ConfigMap", "azure")["data"]
    azure_json = json.loads(data.pop("azure.json"))
    assert data == {
        "AZURE_CLIENT_ID": binding.client_id,
        "AZURE_PRINCIPAL_ID": binding.principal_id,
        "AZURE_TENANT_ID": tenant.azure.tenant_id,
        "AZURE_SUBSCRIPTION_ID": tenant.azure.subscription_id,
        "AZURE_AUTHORITY_HOST": f"{tenant.azure.url}/",
    }
    assert azure_json["subscriptionId"] == tenant.azure.subscription_id
    assert azure_json["resourceGroup"] == tenant.name
    assert azure_json["useWorkloadIdentityExtension"] is True
    assert "aadClientId" not in azure_json

    binding.update(configMap={"name": "renamed"})
    eventually(lambda: tenant.kube.get("ConfigMap", "renamed"))
    eventually(lambda: not tenant.kube.find("ConfigMap", "azure"))
    binding.delete()
    assert not tenant.kube.find("ConfigMap", "renamed")


def test_somebody_elses_config_map_is_never_overwritten_or_deleted(tenant):
    tenant.allow()
    tenant.apply(manifests.config_map("azure", theirs="yes"))
    before = tenant.kube.get("ConfigMap", "azure")

    binding = tenant.declare(configMap={"name": "azure"})

    assert "azure" in conflict(binding, "ConfigMapConflict")
    binding.delete()
    assert tenant.kube.get("ConfigMap", "azure") == before
