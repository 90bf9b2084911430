"""What the chart lets the operator's account do, asked of the API server under that account."""

import pytest

from bed.config import OPERATOR_NAMESPACE, OPERATOR_USER
from harness import CLIENT_ID, eventually, manifests, refused

CREATED = {"azbind.dev/created": "true"}
ON_WORKLOADS = "may change only azbind.dev/ annotations and spec.restartAt"
ON_FOREIGN = "on what it did not create"
UNMARKED = "may delete only what is marked"


@pytest.fixture
def operator(tenant):
    """The tenant's namespace as the operator's account, once the policies are in force."""
    kube = tenant.kube.as_user(OPERATOR_USER)
    probe = manifests.config_map("probe")
    eventually(lambda: refused(lambda: kube.create(probe, dry_run=True), UNMARKED))
    return kube


def annotated(annotations):
    return {"metadata": {"annotations": annotations}}


def in_template(change):
    return {"spec": {"template": change}}


def replica_set(**template):
    return manifests.deployment(**template) | {"kind": "ReplicaSet"}


@pytest.mark.parametrize(
    "workload", [manifests.deployment, replica_set, manifests.stateful_set, manifests.daemon_set]
)
def test_on_a_workload_it_changes_only_its_own_annotations(tenant, operator, workload):
    manifest = workload(azwi=False, annotations={"team": "a"})
    tenant.apply(manifest)

    def patch(change):
        return operator.patch(manifest["kind"], "app", change, how="strategic")

    for value in ("1", "2", None):
        patch(annotated({"azbind.dev/wake": value}))
        patch(in_template(annotated({"azbind.dev/client-id": value})))

    for change in (
        annotated({"team": "b"}),
        {"metadata": {"labels": {"team": "b"}}},
        {"metadata": {"finalizers": ["example.com/hold"]}},
        {"spec": {"minReadySeconds": 5}},
        in_template(annotated({"team": None})),
        in_template({"metadata": {"labels": {"team": "b"}}}),
        in_template({"spec": {"serviceAccountName": "default"}}),
        in_template({"spec": {"containers": [{"name": "main", "image": "other"}]}}),
    ):
        refused(lambda change=change: patch(change), ON_WORKLOADS)


def test_it_wakes_a_job_and_cannot_suspend_it(tenant, operator):
    tenant.apply(manifests.job())
    operator.annotate("Job", "app", {"azbind.dev/wake": "1"})
    refused(lambda: operator.patch("Job", "app", {"spec": {"suspend": True}}), ON_WORKLOADS)


def test_it_creates_pods_only_as_dry_runs(operator):
    pod = manifests.pod(account="default", azwi=False)
    assert operator.create(pod, dry_run=True)["metadata"]["name"] == "app"
    refused(lambda: operator.create(pod), "only as dry runs")


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("ServiceAccount", {"imagePullSecrets": [{"name": "a"}]}),
        ("ConfigMap", {"data": {"a": "b"}}),
    ],
)
def test_it_fills_and_deletes_only_what_it_created(tenant, operator, kind, content):
    tenant.apply(manifests.manifest("v1", kind, "theirs", **annotated({"team": "a"})))
    operator.annotate(kind, "theirs", {CLIENT_ID: "id", "azbind.dev/bound": "app"})
    operator.annotate(kind, "theirs", {CLIENT_ID: None})
    refused(lambda: operator.annotate(kind, "theirs", {"team": None}), ON_FOREIGN)
    refused(lambda: operator.label(kind, "theirs", {"team": "b"}), ON_FOREIGN)
    refused(lambda: operator.patch(kind, "theirs", content), ON_FOREIGN)
    refused(lambda: operator.annotate(kind, "theirs", CREATED), UNMARKED)
    refused(lambda: operator.delete(kind, "theirs"), UNMARKED)

    refused(lambda: operator.apply(manifests.manifest("v1", kind, "ours")), UNMARKED)
    operator.apply(manifests.manifest("v1", kind, "ours", **annotated(CREATED)))
    operator.patch(kind, "ours", content)
    operator.delete(kind, "ours")
    assert tenant.kube.find(kind, "ours") is None


def test_it_cannot_change_what_a_binding_or_a_profile_asks_for(tenant, operator):
    tenant.declare(roleAssignments=[], suspend=True)
    tenant.profile()
    for kind, name, spec in (
        (manifests.BINDING, "app", {"suspend": False}),
        (manifests.PROFILE, tenant.name, {"audience": "other"}),
    ):
        operator.annotate(kind, name, {"azbind.dev/note": "allowed"})
        refused(lambda k=kind, n=name, s=spec: operator.patch(k, n, {"spec": s}), "the spec")


@pytest.mark.parametrize(
    "question",
    [
        "get secrets -n default",
        f"list secrets -n {OPERATOR_NAMESPACE}",
        f"create serviceaccounts --subresource token -n {OPERATOR_NAMESPACE}",
        "create serviceaccounts --subresource token -n default",
        "create pods --subresource exec -n default",
        "patch pods -n default",
        "create deployments -n default",
        "patch workloadidentitypolicies -A",
        f"update leases/other -n {OPERATOR_NAMESPACE}",
    ],
)
def test_rbac_keeps_it_from(bed, question):
    answer = bed.run(
        "kubectl", "auth", "can-i", *question.split(), "--as", OPERATOR_USER, check=False
    )
    assert answer.stdout == "no\n"
