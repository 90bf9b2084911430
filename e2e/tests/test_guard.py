"""The two admission policies that hold a pod back until it would start with its identity."""

import pytest
import yaml

from bed import install
from bed.config import OPERATOR_ACCOUNT, OPERATOR_NAMESPACE
from bed.webhooks import SIDECAR
from harness import CLIENT_ID, client_ids, eventually, manifests, refused
from harness.manifests import BINDING, GUARD
from harness.workloads import replace_identity

SKIP = "azure.workload.identity/skip-containers"
INDEXED = "azbind.dev/indexed"
SOME_ID = "00000000-0000-4000-8000-000000000001"
STRICT = "waiting for a WorkloadIdentityBinding to publish a client id on ServiceAccount app"


def admit(tenant, **template):
    return tenant.kube.create(manifests.pod(**template), dry_run=True)


def comes_to_refuse(tenant, reason, **template):
    """The API server learns of bindings and labels through a cache."""
    eventually(lambda: refused(lambda: admit(tenant, **template), reason))


def with_id(**entry):
    return {"env": [{"name": "AZURE_CLIENT_ID", **entry}]}


@pytest.fixture
def bare(tenant):
    """A tenant whose account `app` has no client id."""
    tenant.apply(manifests.service_account("app"))
    return tenant


def test_without_a_binding_or_the_label_a_pod_needs_no_id(bare):
    assert client_ids(admit(bare)) == {"main": None}


@pytest.mark.parametrize("azwi", ["v1.6", "v1.5", "absent"])
def test_a_labelled_pod_waits_whatever_the_webhook_does(bare, azwi):
    bare.azwi(azwi)
    refused(lambda: admit(bare, guard=True), f"container main has no AZURE_CLIENT_ID: {STRICT}")


def test_a_labelled_namespace_guards_only_pods_that_ask_for_an_identity(bare):
    bare.kube.label("Namespace", bare.name, {GUARD: "true"})
    comes_to_refuse(bare, STRICT)
    assert admit(bare, azwi=False)


def test_a_deployment_is_never_refused(bare):
    assert bare.kube.apply(manifests.deployment(guard=True), dry_run=True)


def test_every_container_counts_unless_it_is_skipped(bare):
    bare.azwi("absent")
    pod = {"guard": True, "container": with_id(value=SOME_ID)}
    init = {"initContainers": [{"name": "setup", "image": "setup"}]}
    sidecar = {"labels": {SIDECAR: "after"}}

    refused(lambda: admit(bare, **pod, **init), "container setup has no AZURE_CLIENT_ID")
    refused(lambda: admit(bare, **pod, **sidecar), "container sidecar has no AZURE_CLIENT_ID")
    assert admit(bare, **pod, **init, **sidecar, annotations={SKIP: "setup; sidecar"})


def test_an_id_from_a_reference_counts(bare):
    source = {"configMapKeyRef": {"name": "azure", "key": "AZURE_CLIENT_ID"}}
    assert admit(bare, guard=True, container=with_id(valueFrom=source))


def test_a_binding_guards_the_accounts_that_it_publishes_on(bare):
    accounts = [{"name": "app"}, {"name": "default", "mode": "FederateOnly"}]
    bare.declare("unauthorized", roleAssignments=[], serviceAccounts=accounts)

    waiting = "waiting for WorkloadIdentityBinding unauthorized to publish a client id"
    comes_to_refuse(bare, f"{waiting} on ServiceAccount app")
    assert admit(bare, account="default")

    bare.binding("unauthorized").delete()
    assert eventually(lambda: admit(bare))


def test_a_binding_guards_no_other_namespace(bare, bed, tenant_on):
    other = tenant_on(bed)
    other.apply(manifests.service_account("app"))
    other.declare(roleAssignments=[])
    comes_to_refuse(other, "waiting for WorkloadIdentityBinding app")
    assert admit(bare)


def test_a_stale_webhook_gets_no_pod_past_it(bare):
    bare.freeze_azwi_cache()
    binding = bare.bind()
    comes_to_refuse(bare, "waiting for the azure-workload-identity webhook to inject the client id")

    bare.freeze_azwi_cache()
    assert client_ids(admit(bare)) == {"main": binding.client_id}

    new = replace_identity(binding)
    comes_to_refuse(bare, "that WorkloadIdentityBinding app has replaced")

    bare.thaw_azwi_cache()
    assert client_ids(admit(bare)) == {"main": new} == {"main": bare.annotations()[CLIENT_ID]}


@pytest.fixture
def crowded(bare):
    """`bare` with enough bindings for an index, and the guard reading `app` only from that."""
    bare.allow()
    for number in range(5):
        bare.declare(f"other-{number}", roleAssignments=[])
    bare.bind(roleAssignments=[])
    eventually(lambda: len(bare.kube.list(BINDING, labels=INDEXED)) == 6)
    return bare


def test_the_index_gives_the_same_refusals(crowded):
    binding = crowded.binding()
    crowded.freeze_azwi_cache()
    replace_identity(binding)
    eventually(lambda: INDEXED in binding.get()["metadata"].get("labels", {}))
    comes_to_refuse(crowded, "that WorkloadIdentityBinding app has replaced")
    assert admit(crowded, account="default")

    crowded.thaw_azwi_cache()
    probe = {"azbind.dev/probe": "true"}
    refused(lambda: admit(crowded, annotations=probe), f"azbind probe: main={binding.client_id}")
    crowded.azwi("absent")
    comes_to_refuse(crowded, "client id that WorkloadIdentityBinding app has published")

    binding.delete()
    assert eventually(lambda: admit(crowded))
    eventually(lambda: not crowded.kube.list("GuardIndex"))
    assert not crowded.kube.list(BINDING, labels=INDEXED)


def test_no_pod_slips_through_while_a_binding_enters_or_leaves_the_index(crowded):
    crowded.azwi("absent")
    binding = crowded.binding()

    def is_indexed():
        refused(lambda: admit(crowded), "has no AZURE_CLIENT_ID")
        return INDEXED in binding.get()["metadata"].get("labels", {})

    binding.update(profile="absent")
    eventually(lambda: not is_indexed())
    binding.update(profile="default")
    eventually(is_indexed)


@pytest.mark.exclusive
def test_with_an_index_and_no_operator_old_and_new_bindings_are_guarded(bed, crowded):
    bed.operator.stop()
    crowded.azwi("absent")
    crowded.apply(manifests.service_account("late"))
    crowded.declare("late", roleAssignments=[])
    comes_to_refuse(crowded, "waiting for WorkloadIdentityBinding late", account="late")
    comes_to_refuse(crowded, "WorkloadIdentityBinding app has published")

    bed.operator.start(AZBIND_GUARD_INDEX="false")
    eventually(lambda: not crowded.kube.list("GuardIndex"))
    comes_to_refuse(crowded, "WorkloadIdentityBinding app has published")


def render(bed, *settings):
    flags = [f"--set={setting}" for setting in settings]
    chart = bed.run("helm", "template", "azbind", install.CHART, "-n", OPERATOR_NAMESPACE, *flags)
    documents = filter(None, yaml.safe_load_all(chart.stdout))
    return [d for d in documents if d["metadata"]["name"].startswith("azbind-guard")]


def test_it_can_be_switched_off(bed):
    assert render(bed)
    assert not render(bed, "guard.enabled=false")


@pytest.mark.exclusive
def test_all_namespaces_spares_the_operator_and_those_that_opt_out(bed, bare):
    for policy in render(bed, "guard.allNamespaces=true"):
        bed.kube.apply(policy, manager="kubectl", force=True)
    comes_to_refuse(bare, STRICT)

    own = bed.kube.within(OPERATOR_NAMESPACE)
    assert own.create(manifests.pod(account=OPERATOR_ACCOUNT, guard=True), dry_run=True)
    refused(lambda: own.create(manifests.pod(account="default"), dry_run=True), "has no AZURE_")

    bare.kube.label("Namespace", bare.name, {GUARD: "false"})
    assert eventually(lambda: admit(bare))

    install.install(bed)
    assert eventually(lambda: own.create(manifests.pod(account="default"), dry_run=True))
