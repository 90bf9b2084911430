"""`azbind doctor` passes a healthy set-up, and names the first broken link of others."""

import pytest

from bed.config import OPERATOR_NAMESPACE
from bed.webhooks import AZWI_CONFIGURATION
from harness import CLIENT_ID, eventually, grant, manifests, role
from harness.cli import SIGNED_OUT, report

OTHER_ID = "11111111-2222-3333-4444-555555555555"
CHAIN = ["policy", "identity", "credential", "roles", "annotation", "azwi", "pod label"]


def findings(tenant, verdict, exit_code, **how):
    sections = report(tenant, "doctor", "app", exit_code=exit_code, **how)["sections"]
    return [f for section in sections for f in section["findings"] if f["verdict"] == verdict]


def working(tenant):
    """No drift check comes within the test, so what is broken in Azure stays so."""
    tenant.profile(resyncInterval="1h")
    binding = tenant.bind(profile=tenant.name)
    tenant.apply(manifests.deployment())
    tenant.wait_for_pods(client_id=binding.client_id)
    return binding


def suspended(tenant):
    binding = working(tenant)
    binding.update(suspend=True)
    eventually(lambda: binding.status["observedGeneration"] == 2)
    return binding


def failing(tenant, reason, *roles, **spec):
    tenant.declare("app", *roles, **spec).wait("Ready", False, reason=reason)


def edit_credential(tenant, **changes):
    (credential,) = working(tenant).credentials()
    tenant.arm.put(credential["id"], {"properties": credential["properties"] | changes})


def hold_the_credential(tenant):
    credentials = "/subscriptions/*/resourceGroups/*/providers/*/*/*/federatedIdentityCredentials/*"
    tenant.fault("hold", method="PUT", pattern=credentials, when="before")


def no_profile(tenant):
    tenant.allow()
    failing(tenant, "ProfileNotFound", profile=tenant.name)


def no_group(tenant):
    tenant.profile(resourceGroup=f"{tenant.name}-absent").wait("Ready", False)
    tenant.declare(profile=tenant.name)


def other_issuer(tenant):
    tenant.profile(issuer=tenant.bed.issuer + "/")
    tenant.bind(profile=tenant.name)


def no_policy(tenant):
    failing(tenant, "PolicyDenied")


def denied_role(tenant):
    tenant.allow(grant("Reader", tenant.group))
    failing(tenant, "PolicyDenied")


def deleted_identity(tenant):
    tenant.arm.delete(working(tenant).identity_id)


def deleted_credential(tenant):
    (credential,) = working(tenant).credentials()
    tenant.arm.delete(credential["id"])


def credential_with_a_slash(tenant):
    edit_credential(tenant, issuer=tenant.bed.issuer + "/")


def credential_for_another_audience(tenant):
    edit_credential(tenant, audiences=["api://other"])


def unknown_role(tenant):
    tenant.allow(grant("Raeder", tenant.group))
    failing(tenant, "RoleNotFound", role("Raeder", tenant.group))


def unknown_role_while_the_credential_is_being_made(tenant):
    hold_the_credential(tenant)
    unknown_role(tenant)


def deleted_assignment(tenant):
    (assignment,) = working(tenant).assignments()
    tenant.arm.delete(assignment["id"])


def absent_account(tenant):
    tenant.allow()
    binding = tenant.declare(serviceAccounts=[{"name": "app", "mode": "Annotate"}])
    binding.wait("Ready", False, reason="ServiceAccountNotFound")


def edited_annotation(tenant):
    suspended(tenant)
    tenant.kube.annotate("ServiceAccount", "app", {CLIENT_ID: OTHER_ID})


def webhook_down(tenant):
    working(tenant)
    tenant.azwi("down")


def webhook_not_injecting(tenant):
    working(tenant)
    tenant.azwi("absent")


def webhook_with_another_audience(tenant):
    tenant.profile(audience="api://other")
    tenant.bind(profile=tenant.name)


def unlabelled_pod(tenant):
    tenant.bind()
    tenant.apply(manifests.deployment(azwi=False))
    tenant.wait_for_pods()


def pod_from_before_the_binding(tenant):
    tenant.apply(manifests.service_account("app"), manifests.deployment())
    tenant.wait_for_pods()
    tenant.bind(restart={"policy": "Never"})


def pinned_id(tenant):
    with_variable(tenant, "AZURE_CLIENT_ID", OTHER_ID)


def with_variable(tenant, name, value):
    tenant.bind()
    tenant.apply(manifests.deployment(container={"env": [{"name": name, "value": value}]}))
    tenant.wait_for_pods()


def pod_for_another_tenant(tenant):
    with_variable(tenant, "AZURE_TENANT_ID", OTHER_ID)


def pod_for_another_cloud(tenant):
    with_variable(tenant, "AZURE_AUTHORITY_HOST", "https://login.other-cloud.test/")


def pod_with_an_identity_binding(tenant):
    tenant.bind()
    annotations = {"azure.workload.identity/use-identity-binding": "true"}
    tenant.apply(manifests.deployment(annotations=annotations))
    tenant.wait_for_pods()


def old_pod_that_no_rollout_would_replace(tenant):
    on_delete = manifests.stateful_set(spec={"updateStrategy": {"type": "OnDelete"}})
    tenant.apply(manifests.service_account("app"), on_delete)
    tenant.wait_for_pods()
    tenant.bind(restart={"policy": "Never"})


def entra_refuses(tenant):
    refusal = {"service": "entra", "status": 401, "code": "AADSTS700213"}
    tenant.cleanup.enter_context(
        tenant.azure.fault(fault="error", clientId=working(tenant).client_id, **refusal)
    )


#: How it is broken: the check that must fail first, a part of its message, and one of its fix.
BREAKAGES = {
    no_profile: ("profile", "there is no AzureProfile", "create it"),
    no_group: ("profile", "-absent", ""),
    other_issuer: ("issuer", "the cluster's tokens say", "byte for byte"),
    no_policy: ("policy", "no WorkloadIdentityPolicy", "administrator"),
    denied_role: ("policy", "DNS Zone Contributor", "administrator"),
    deleted_identity: ("identity", "no longer exists in Azure", "azbind reconcile app"),
    deleted_credential: ("credential", "no federated credential has", "azbind reconcile app"),
    credential_with_a_slash: ("credential", "has issuer", "azbind reconcile app"),
    credential_for_another_audience: ("credential", "api://other", "azbind reconcile app"),
    unknown_role: ("roles", "Raeder", "check its spelling"),
    unknown_role_while_the_credential_is_being_made: ("roles", "Raeder", "check its spelling"),
    deleted_assignment: ("roles", "is no longer assigned", "azbind reconcile app"),
    absent_account: ("annotation", "app", ""),
    edited_annotation: ("annotation", OTHER_ID, "suspended"),
    webhook_down: ("azwi", "the webhook fails", "log"),
    webhook_not_injecting: ("azwi", "no client id", "webhook runs"),
    webhook_with_another_audience: ("azwi", "api://other", "spec.audience"),
    unlabelled_pod: ("pod label", "lacks the label", "pod template"),
    pod_from_before_the_binding: ("containers", "main has no AZURE_CLIENT_ID", "restart"),
    pinned_id: ("containers", OTHER_ID, "remove AZURE_CLIENT_ID"),
    pod_for_another_tenant: ("containers", OTHER_ID, "remove AZURE_TENANT_ID from the spec"),
    pod_for_another_cloud: ("containers", "other-cloud.test", "remove AZURE_AUTHORITY_HOST"),
    pod_with_an_identity_binding: ("containers", "AKSIdentityBinding", "remove the annotation"),
    old_pod_that_no_rollout_would_replace: ("containers", "no AZURE_CLIENT_ID", "delete the pods"),
    entra_refuses: ("token", "AADSTS700213: no federated credential", "add one for"),
}


@pytest.mark.parametrize("breakage", BREAKAGES, ids=lambda breakage: breakage.__name__)
def test_it_names_the_first_broken_link_and_its_fix(tenant, breakage):
    check, cause, fix = BREAKAGES[breakage]
    breakage(tenant)

    first = findings(tenant, "broken", exit_code=1)[0]

    assert first["check"] == check, first
    assert cause in first["message"]
    assert first["fix"]
    assert fix in first["fix"]


def test_with_no_fault_it_says_to_wait_for_the_link_that_is_being_made(tenant):
    hold_the_credential(tenant)
    tenant.allow()
    tenant.declare().wait("FederationReady", False, message="about to")

    first = findings(tenant, "broken", exit_code=1)[0]

    assert (first["check"], first["fix"].split(";")[0]) == ("credential", "wait")


def test_a_healthy_set_up_passes_ends_with_a_real_exchange_and_is_not_written_to(tenant):
    binding = working(tenant)
    version = binding.get()["metadata"]["resourceVersion"]
    activity = tenant.activity()

    passed = [finding["check"] for finding in findings(tenant, "ok", exit_code=0)]

    assert passed[-9:] == [*CHAIN, "containers", "token"]
    assert {"guard", "profile", "issuer", "issuer keys"} <= {*passed}
    tokens = tenant.azure.control("GET", "tokens")
    assert [t["status"] for t in tokens if t["clientId"] == binding.client_id] == [200]
    assert not activity.arm_writes(tenant.azure.owner_login["clientId"])
    assert binding.get()["metadata"]["resourceVersion"] == version


def test_a_pod_with_the_proxy_sidecar_or_with_only_a_csi_volume_is_not_broken(tenant):
    tenant.bind()
    proxied = {"azure.workload.identity/inject-proxy-sidecar": "true"}
    csi = {"driver": "secrets-store.csi.k8s.io", "volumeAttributes": {"secretProviderClass": "kv"}}
    volumes = [{"name": "secrets", "csi": csi}]
    tenant.apply(
        manifests.pod("proxied", account="app", annotations=proxied),
        manifests.pod("csi", account="app", azwi=False, volumes=volumes),
    )

    passed = {finding["check"]: finding["message"] for finding in findings(tenant, "ok", 0)}

    assert "through a Secrets Store CSI volume" in passed["pod label"]
    assert "every container of 1 pod" in passed["containers"]


def test_the_client_id_of_a_persistent_volume_is_checked(tenant):
    tenant.bind()
    size, access = {"storage": "1Gi"}, {"accessModes": ["ReadWriteMany"]}
    csi = {"driver": "blob.csi.azure.com", "volumeHandle": tenant.name}
    csi["volumeAttributes"] = {"clientID": OTHER_ID}
    volume = access | {"capacity": size, "csi": csi}
    claim = access | {"volumeName": tenant.name, "resources": {"requests": size}}
    volumes = [{"name": "blobs", "persistentVolumeClaim": {"claimName": "blobs"}}]
    tenant.apply(
        manifests.manifest("v1", "PersistentVolume", tenant.name, spec=volume),
        manifests.manifest("v1", "PersistentVolumeClaim", "blobs", spec=claim),
        manifests.pod(azwi=False, volumes=volumes),
    )

    (broken,) = findings(tenant, "broken", exit_code=1)

    assert broken["message"] == f"volume blobs has client id {OTHER_ID}"


@pytest.mark.parametrize(
    ("code", "remedy"),
    [
        ("DenyAssignmentAuthorizationFailed", "a deny assignment overrides every role"),
        ("RequestDisallowedByAzure", "Azure itself restricts this"),
    ],
)
def test_a_refusal_that_no_role_lifts_is_not_blamed_on_a_role(tenant, code, remedy):
    tenant.fault("error", method="PUT", status=403, code=code)
    tenant.allow()
    binding = tenant.declare()
    binding.wait("Stalled", reason="AzureForbidden")

    first = findings(tenant, "broken", exit_code=1)[0]

    assert first["message"] == binding.condition("IdentityReady")["message"]
    assert remedy in first["message"]
    assert "missing right" not in first["message"] + first["fix"]


def test_a_tenant_with_no_access_to_azure_is_told_what_could_not_be_checked(tenant, tmp_path):
    working(tenant)
    tenant.kubectl("create", "serviceaccount", "dev")
    # Here kubectl expands a short name only if its discovery cache is warm.
    resources = "--resource=workloadidentitybindings,pods,serviceaccounts"
    tenant.kubectl("create", "role", "dev", "--verb=get,list", resources)
    tenant.kubectl(
        "create", "rolebinding", "dev", "--role=dev", f"--serviceaccount={tenant.name}:dev"
    )
    as_dev = tenant.kubeconfig_of("dev")

    env = {**SIGNED_OUT, "KUBECONFIG": str(as_dev)}
    skipped = {f["check"]: f["message"] for f in findings(tenant, "skipped", 0, env=env)}

    assert "you lack the right" in skipped["guard"]
    assert "you cannot look" in skipped["identity"]
    assert "token" in skipped


@pytest.mark.exclusive
def test_it_notices_a_missing_operator_webhook_and_guard(bed, tenant):
    binding = working(tenant)
    bed.operator.stop()
    binding.update(identity={"tags": {"unseen": "yet"}})
    bed.kube.delete("MutatingWebhookConfiguration", AZWI_CONFIGURATION)
    bed.kube.delete("ValidatingAdmissionPolicyBinding", "azbind-guard-bound")

    sections = report(tenant, "doctor", exit_code=1)["sections"]

    found = {(f["check"], f["verdict"]): f["message"] for s in sections for f in s["findings"]}
    assert "has not looked at the present spec" in found["operator", "broken"]
    assert "webhook is not installed" in found["azwi", "warning"]
    assert "azbind-guard-bound is not in force" in found["guard", "warning"]


@pytest.mark.exclusive
def test_it_tells_by_the_lease_whether_an_operator_without_a_deployment_runs(bed, tenant):
    csi = {"driver": "secrets-store.csi.k8s.io", "volumeAttributes": {"secretProviderClass": "kv"}}
    bed.operator.start(AZBIND_LEADER_ELECTION="true")
    tenant.bind()
    tenant.apply(manifests.pod(azwi=False, volumes=[{"name": "secrets", "csi": csi}]))
    assert "Nothing is broken." in tenant.azbind("doctor").stdout

    bed.operator.stop()
    (broken,) = findings(tenant, "broken", exit_code=1)
    assert "no replica has renewed the lease" in broken["message"]

    bed.kube.within(OPERATOR_NAMESPACE).delete("Lease", "azbind")
    assert "cannot tell whether the operator runs" in tenant.azbind("doctor").stdout
