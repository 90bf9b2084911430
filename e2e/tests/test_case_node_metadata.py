"""docs/guides/node-metadata.md. No policy engine runs: the tests evaluate the NetworkPolicies."""

import json

import pytest

from bed.config import OPERATOR_NAMESPACE, OPERATOR_USER
from harness import REPO, Activity, consistently, eventually, grant, manifests, refused
from harness.binding import Resource
from harness.egress import allows

EXAMPLE = REPO / "config/examples/node-metadata"
METADATA = "169.254.169.254"
OURS = "azbind-node-metadata"


def network_policy(name, **spec):
    spec = {"podSelector": {}, "policyTypes": ["Egress"], **spec}
    return manifests.manifest("networking.k8s.io/v1", "NetworkPolicy", name, spec=spec)


def names(kube):
    return {policy["metadata"]["name"] for policy in kube.list("NetworkPolicy")}


def is_blocked(kube):
    return not allows(kube.list("NetworkPolicy"), METADATA, 80)


def exposed(policy, reason):
    """Wait until this is the only way that the status lists, and return its message."""

    def message():
        ways = policy.status["nodeMetadata"]["exposed"]
        assert [way["reason"] for way in ways] == [reason], ways
        return ways[0]["message"]

    return eventually(message)


def test_the_example_blocks_all_but_system_namespaces(private_bed, tenant_on):
    bed = private_bed(operator=False)
    # With no profile the operator never signs in, so it does not call the metadata service.
    bed.kube.delete(manifests.PROFILE, "default")
    assert bed.kube.list(manifests.PROFILE) == []
    bed.operator.start(AZBIND_CREDENTIAL="managed-identity")
    operator, restricted = bed.kube.within(OPERATOR_NAMESPACE), tenant_on(bed)
    restricted.kubectl("apply", "-f", EXAMPLE / "own-egress.yaml")

    bed.run("kubectl", "apply", "-f", EXAMPLE / "policy.yaml")

    policy = Resource(bed, manifests.POLICY, "no-node-identity")
    policy.wait()
    later = tenant_on(bed)
    eventually(lambda: is_blocked(later.kube))
    policies = later.kube.list("NetworkPolicy")
    assert not allows(policies, METADATA, 443)
    for to in (
        "169.254.169.253",
        "169.254.169.255",
        "168.63.129.16",
        "10.0.0.4",
        "2001:db8::1",
        {},
    ):
        assert allows(policies, to, 80) and allows(policies, to, 53, "UDP"), to
    assert [p["spec"]["policyTypes"] for p in policies] == [["Egress"]]
    assert names(restricted.kube) == {"egress"} and is_blocked(restricted.kube)
    assert names(bed.kube.within("kube-system")) == set()

    assert names(operator) == set()
    assert "spec.namespaces.names" in exposed(policy, "OperatorNeedsIt")
    policy.update(namespaces={"names": [OPERATOR_NAMESPACE]})
    policy.wait("NodeMetadataBlocked")
    assert is_blocked(operator)

    bed.operator.stop()
    later.kube.delete("NetworkPolicy", OURS)
    bed.operator.start(AZBIND_IPV4_ONLY="true")
    eventually(lambda: is_blocked(later.kube))
    assert "::/0" not in str(later.kube.list("NetworkPolicy"))

    bed.operator.stop()
    policy.delete()
    bed.operator.start()
    eventually(lambda: not names(later.kube) and not names(operator))


def test_a_namespace_that_restricts_egress_is_never_widened(tenant):
    tenant.apply(network_policy("some", podSelector={"matchLabels": {"app": "db"}}))
    activity = tenant.activity()
    policy = tenant.allow(nodeMetadata="Block")
    assert "NetworkPolicy some " in exposed(policy, "PodsNotSelected")

    tenant.apply(network_policy("deny"))
    policy.wait("NodeMetadataBlocked")
    assert policy.status["nodeMetadata"] == {"blockedNamespaces": 1, "exposedNamespaces": 0}

    tenant.apply(network_policy("web", egress=[{"ports": [{"port": 80}]}]))
    assert "NetworkPolicy web " in exposed(policy, "EgressAllowed")
    assert not is_blocked(tenant.kube)
    assert policy.holds("Ready")
    assert {w.resource for w in activity.kube_writes()} == {"workloadidentitypolicies/status"}


def test_it_gives_way_to_a_later_restriction_and_returns(tenant):
    tenant.apply(network_policy("inbound", policyTypes=["Ingress"]))
    tenant.allow(nodeMetadata="Block").wait("NodeMetadataBlocked")
    assert names(tenant.kube) == {"inbound", OURS}

    tenant.apply(network_policy("deny"))
    eventually(lambda: not allows(tenant.kube.list("NetworkPolicy"), "10.0.0.4", 443))

    tenant.kube.delete("NetworkPolicy", "deny")
    eventually(lambda: names(tenant.kube) == {"inbound", OURS})


def test_it_repairs_its_policy_and_is_then_quiet(tenant):
    policy = tenant.allow(nodeMetadata="Block")
    policy.wait("NodeMetadataBlocked")
    for edit in ({"egress": [{}]}, {"podSelector": {"matchLabels": {"app": "none"}}}):
        tenant.kube.patch("NetworkPolicy", OURS, {"spec": edit})
        eventually(lambda: is_blocked(tenant.kube))
    tenant.kube.delete("NetworkPolicy", OURS)
    eventually(lambda: is_blocked(tenant.kube))

    def is_quiet():
        activity = Activity(tenant.bed, tenant.name)
        tenant.kube.annotate("Namespace", tenant.name, {"touched": str(id(activity))})
        consistently(lambda: not activity.kube_writes())
        return True

    eventually(is_quiet)


def test_the_block_follows_the_selector_but_outlives_a_typo(private_bed, tenant_on):
    # A malformed selector holds every block of a cluster in place, so it gets a bed of its own.
    tenant = tenant_on(private_bed(operator_env={"AZBIND_STALL_GRACE": "1s"}), labels={"team": "a"})
    team_a = {"key": "team", "operator": "In", "values": ["a"]}

    def select(expression):
        selector = {"matchExpressions": [expression]}
        return tenant.allow(nodeMetadata="Block", namespaces={"selector": selector})

    select(team_a).wait("NodeMetadataBlocked")
    policy = select(team_a | {"operator": "in"})
    policy.wait("Stalled", reason="InvalidSpec", message="spec.namespaces.selector")
    assert is_blocked(tenant.kube)

    select(team_a).wait()
    tenant.kube.label("Namespace", tenant.name, {"team": "b"})
    eventually(lambda: not names(tenant.kube))
    tenant.kube.label("Namespace", tenant.name, {"team": "a"})
    eventually(lambda: is_blocked(tenant.kube))

    policy.update(nodeMetadata="Allow")
    policy.wait()
    assert not names(tenant.kube)
    assert "nodeMetadata" not in policy.status and not policy.condition("NodeMetadataBlocked")


def test_host_network_pods_are_named(tenant):
    policy = tenant.allow(nodeMetadata="Block")
    tenant.apply(manifests.daemon_set("agent", account="default", azwi=False, hostNetwork=True))
    assert "DaemonSet agent" in exposed(policy, "HostNetwork")
    policy.wait("NodeMetadataBlocked", False, reason="Exposed", message=tenant.name)

    tenant.kube.delete("DaemonSet", "agent")
    policy.wait("NodeMetadataBlocked")


def test_somebody_elses_policy_of_the_same_name_is_left_alone(tenant):
    tenant.apply(network_policy(OURS, policyTypes=["Ingress"]))
    assert "rename it" in exposed(tenant.allow(nodeMetadata="Block"), "NotApplied")
    assert tenant.kube.get("NetworkPolicy", OURS)["spec"]["policyTypes"] == ["Ingress"]


def test_a_refused_write_is_reported_and_tried_again(tenant):
    limit = {"hard": {"count/networkpolicies.networking.k8s.io": "0"}}
    tenant.apply(manifests.manifest("v1", "ResourceQuota", "none", spec=limit))
    probe = network_policy("probe")
    eventually(lambda: refused(lambda: tenant.kube.create(probe, dry_run=True), "exceeded quota"))
    policy = tenant.allow(nodeMetadata="Block")
    policy.wait("Ready", False, reason="KubernetesError", message="exceeded quota")
    exposed(policy, "NotApplied")

    tenant.kube.delete("ResourceQuota", "none")
    policy.wait("NodeMetadataBlocked")


@pytest.mark.parametrize(
    ("scope", "cause"),
    [("resourceGroups", "is ignored"), ("$(HUB)/providers", "no variable $(HUB)")],
)
def test_a_pattern_that_allows_nothing_is_reported(tenant, scope, cause):
    policy = tenant.allow(grant("Reader", scope), profiles=["default"])
    policy.wait("Ready", False, reason="InvalidSpec", message=cause)


def test_a_policy_is_ready_while_its_profile_is_on_its_way(tenant):
    policy = tenant.allow(grant("Reader", "$(HUB)"), profiles=[tenant.name])
    policy.wait()
    profile = tenant.profile()
    policy.wait("Ready", False, message="no variable $(HUB)")
    profile.update(variables={"HUB": tenant.arm.id("resourceGroups/dns")})
    policy.wait()


def test_the_operators_account_may_write_no_other_network_policy(tenant):
    operator = tenant.kube.as_user(OPERATOR_USER)
    refused(lambda: operator.apply(network_policy("other")), "cannot patch")
    ingress = network_policy(OURS, policyTypes=["Ingress"])
    eventually(lambda: refused(lambda: operator.apply(ingress, dry_run=True), "that is marked"))
    ingress["metadata"]["annotations"] = {"azbind.dev/created": "true"}
    refused(lambda: operator.apply(ingress), "only egress")

    tenant.apply(network_policy(OURS))
    refused(lambda: operator.delete("NetworkPolicy", OURS), "that is marked")


def test_doctor_names_what_is_still_exposed(tenant):
    def findings():
        report = json.loads(tenant.azbind("doctor", "-o", "json", check=False).stdout)
        rows = [row for section in report["sections"] for row in section["findings"]]
        return [row for row in rows if row["check"] == "node metadata"]

    assert [row["verdict"] for row in findings()] == ["skipped"]

    policy = tenant.allow(nodeMetadata="Block")
    policy.wait("NodeMetadataBlocked")
    assert [row["verdict"] for row in findings()] == ["ok"]

    tenant.apply(network_policy("open", egress=[{}]))
    tenant.apply(manifests.pod("probe", account="default", azwi=False, hostNetwork=True))
    eventually(lambda: len(policy.status["nodeMetadata"]["exposed"]) == 2)
    egress, host = findings()
    assert (egress["verdict"], host["verdict"]) == ("warning", "warning")
    assert "NetworkPolicy open" in egress["message"] and "ipBlock" in egress["fix"]
    assert "Pod probe" in host["message"] and "hostNetwork" in host["fix"]
