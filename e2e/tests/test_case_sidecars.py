"""docs/guides/sidecars.md. Helm and Argo CD are real; stand-ins play dapr, KEDA and ESO."""

import yaml

from bed.webhooks import SIDECAR
from harness import (
    CLIENT_ID,
    TENANT_ID,
    claims,
    client_ids,
    consumers,
    eventually,
    examples,
    manifests,
    refused,
    stand_in_charts,
)
from harness.argocd import Application
from harness.examples import EXAMPLES

CHART = EXAMPLES / "sidecars/chart"
VAULT = "Microsoft.KeyVault/vaults"


def with_sidecar(when="after"):
    return "--set-json", f'podLabels={{"{SIDECAR}": "{when}"}}'


def own_vault(tenant):
    """Prepare any tenant as platform.yaml does `orders`, and return Helm's flags for it."""
    _, policy = manifests.load(EXAMPLES / "sidecars/platform.yaml")
    tenant.allow(*policy["spec"]["grants"])
    vault = examples.create_resource(tenant, f"{VAULT}/orders")
    return (
        "--set",
        f"roleAssignments[0].role=Key Vault Secrets User,roleAssignments[0].scope={vault}",
    )


def assert_one_pass(tenant, recorder):
    """One application pod and one migration ever, and the id in each of their containers."""
    client_id = tenant.binding("orders").client_id
    (pod,) = tenant.wait_for_pods("orders")
    assert client_ids(pod) == {"app": client_id, "sidecar": client_id}
    assert len(recorder.pods("orders")) == len(recorder.pods("orders-migrate")) == 1
    assert recorder.client_ids() == {client_id}


def test_helm_installs_the_example_in_one_pass(bed, tenant_on):
    tenant = tenant_on(bed, name="orders")
    vault = examples.create_resource(tenant, f"{VAULT}/orders")
    recorder = tenant.record_pods()
    examples.apply(tenant, EXAMPLES / "sidecars/platform.yaml")

    tenant.helm("install", "orders", CHART, "--wait", *with_sidecar())

    assert_one_pass(tenant, recorder)
    principal = tenant.binding("orders").principal_id
    assert examples.granted(tenant, principal) == {("Key Vault Secrets User", vault)}


def test_a_pre_install_hook_runs_once_the_binding_has_gone_first(tenant):
    flags = (*own_vault(tenant), *with_sidecar("before"), "--set", "migration.hook=pre-install")
    recorder = tenant.record_pods()
    binding = tenant.helm("template", "orders", CHART, "-s", "templates/binding.yaml", *flags)
    tenant.kubectl("apply", "--server-side", "-f", "-", stdin=binding.stdout)

    tenant.helm("install", "orders", CHART, "--wait", "--take-ownership", *flags)

    assert_one_pass(tenant, recorder)


def test_argo_cd_puts_the_binding_before_the_hook_and_the_hook_before_the_pods(tenant, tmp_path):
    _, roles = own_vault(tenant)
    app = Application(tenant, tmp_path / "fleet", "sidecars/argocd.yaml")
    app.repository.copy(CHART, app.spec["source"]["path"])
    app.spec["destination"]["namespace"] = tenant.name
    app.spec["source"]["helm"] = {
        "releaseName": "orders",
        "valuesObject": {"podLabels": {SIDECAR: "after"}},
        "parameters": [
            dict(zip(("name", "value"), one.split("="), strict=True)) for one in roles.split(",")
        ],
    }
    recorder = tenant.record_pods()

    operation = app.wait_for_sync(app.push())

    assert "retryCount" not in operation
    assert_one_pass(tenant, recorder)
    assert [pod["metadata"]["labels"]["app"] for pod in recorder.pods()] == [
        "orders-migrate",
        "orders",
    ]
    # A pod that came before its identity would have been refused.
    assert tenant.kube.list("Event", fields="reason=FailedCreate") == []


def test_a_bare_pod_waits_for_its_binding_through_pod_spec(tenant):
    tenant.apply(manifests.service_account("app"))
    labelled = manifests.pod(guard=True)
    eventually(
        lambda: refused(
            lambda: tenant.kube.create(labelled, dry_run=True), "has no AZURE_CLIENT_ID"
        )
    )

    binding = tenant.declare(
        serviceAccounts=[{"name": "app", "mode": "Annotate"}], configMap={"name": "ids"}
    )
    spec = yaml.safe_load(tenant.azbind("pod-spec", "app").stdout)
    container = {key: spec.pop(key) for key in ("env", "volumeMounts")}
    tenant.apply(manifests.pod(azwi=False, container=container, **spec))
    eventually(lambda: 'configmap "ids" not found' in str(tenant.pods()[0]["status"]))

    tenant.allow()
    binding.wait()
    tenant.wait_for_pods()


def test_keda_signs_in_as_a_teams_identity_from_its_own_account(bed, tenant_on, tmp_path):
    keda, workers = tenant_on(bed, name="keda"), tenant_on(bed, name="workers")
    bus = examples.create_resource(workers, "Microsoft.ServiceBus/namespaces/workers")
    stand_in_charts.install(
        keda, tmp_path, "keda", stand_in_charts.keda(EXAMPLES / "keda/values.yaml")
    )
    before = keda.kube.get("ServiceAccount", "keda-operator")

    consumers.install(workers.kube)
    examples.apply(workers, EXAMPLES / "keda/binding.yaml", EXAMPLES / "keda/trigger.yaml")

    binding = workers.binding("scaler")
    binding.wait()
    trigger = workers.kube.get(consumers.TRIGGER, "scaler")
    token = bed.azure.exchange(
        trigger["spec"]["podIdentity"]["identityId"], keda.kube.token("keda-operator")
    )
    assert examples.granted(workers, claims(token)["oid"]) == {
        ("Azure Service Bus Data Receiver", bus)
    }
    assert keda.kube.get("ServiceAccount", "keda-operator") == before
    assert client_ids(keda.wait_for_pods("keda-operator")[0]) == {"main": None}


def test_external_secrets_signs_in_from_an_account_that_no_pod_uses(bed, tenant_on):
    tenant = tenant_on(bed, name="billing")
    vault = examples.create_resource(tenant, f"{VAULT}/billing")
    (store,) = manifests.load(EXAMPLES / "external-secrets/store.yaml")
    provider = store["spec"]["provider"]["azurekv"]
    account = provider["serviceAccountRef"]["name"]

    examples.apply(tenant, EXAMPLES / "external-secrets/binding.yaml")

    binding = tenant.binding("vault")
    binding.wait()
    ids = tenant.annotations(account)
    # external-secrets insists on finding the tenant in exactly one place.
    assert ids[TENANT_ID] == bed.azure.tenant_id and "tenantId" not in provider
    token = bed.azure.exchange(ids[CLIENT_ID], tenant.kube.token(account))
    assert examples.granted(tenant, claims(token)["oid"]) == {("Key Vault Secrets User", vault)}

    binding.update(serviceAccounts=[{"name": account, "omitTenantId": True}])
    eventually(lambda: TENANT_ID not in tenant.annotations(account))
    assert tenant.annotations(account)[CLIENT_ID] == ids[CLIENT_ID]
