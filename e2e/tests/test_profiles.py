"""An AzureProfile's status, its frozen fields, its deletion, and retiredIssuers."""

import hashlib

import pytest

from bed.config import OPERATOR_NAMESPACE
from harness import Activity, consistently, eventually, grant, refused

PARTS = ("CredentialReady", "ResourceGroupReady", "IssuerReady")


def test_a_working_profile_says_so_and_then_is_quiet(tenant):
    profile = tenant.profile(resourceGroup=tenant.identity_group(), resyncInterval="1s")
    profile.wait()

    status = profile.status
    discovery = tenant.kube.request("GET", "/.well-known/openid-configuration")
    assert status["issuer"] == discovery["issuer"]
    assert status["location"] == "westeurope"
    assert status["clientId"] == tenant.bed.operator.client_id
    assert {c["type"]: c["status"] for c in status["conditions"]} == dict.fromkeys(
        ("Ready", "Synced", *PARTS), "True"
    )

    def checks(activity):
        return len(activity.arm_calls())

    settling = tenant.activity()
    eventually(lambda: checks(settling) >= 1)
    activity = tenant.activity()
    eventually(lambda: checks(activity) >= 2)
    assert activity.arm_writes() == []
    assert activity.kube_writes() == []


def test_a_missing_group_is_reported_until_it_exists(tenant):
    profile = tenant.profile(resourceGroup=f"{tenant.name}-ids")
    profile.wait("ResourceGroupReady", False, reason="ResourceGroupNotFound")
    profile.wait("Ready", False, message="create the resource group")
    assert profile.holds("CredentialReady")

    tenant.identity_group()

    profile.wait()
    assert profile.condition("Reconciling") is profile.condition("Stalled") is None


@pytest.mark.exclusive
def test_only_what_needs_a_person_stalls(tenant):
    tenant.bed.operator.start(AZBIND_STALL_GRACE="0s")
    with tenant.fault("error", status=503):
        profile = tenant.profile(resourceGroup=f"{tenant.name}-ids")
        profile.wait("Reconciling", reason="AzureUnavailable")
        assert profile.condition("Stalled") is None

    profile.wait("Stalled", reason="ResourceGroupNotFound")
    assert profile.condition("Reconciling") is None


def test_an_outage_of_azure_leaves_a_profile_ready(tenant):
    profile = tenant.profile(resourceGroup=tenant.identity_group(), resyncInterval="1s")
    ready = profile.wait()

    with tenant.fault("error", status=503):
        profile.wait("Synced", False, reason="AzureUnavailable")
        assert profile.condition("Ready") == ready
        assert profile.status["location"] == "westeurope"

    profile.wait("Synced")


@pytest.mark.parametrize(
    "issuer", ["https://kubernetes.default.svc.cluster.local", "https://control-plane:6443"]
)
def test_an_issuer_that_entra_cannot_reach_is_reported(tenant, issuer):
    profile = tenant.profile(issuer=issuer)

    profile.wait("IssuerReady", False, reason="IssuerUnreachable", message="azbind issuer export")
    profile.wait("Ready", False, reason="IssuerUnreachable", message=issuer)


def test_the_clusters_own_issuer_is_never_retired(tenant):
    profile = tenant.profile(clusterName=tenant.name)
    binding = tenant.bind(profile=tenant.name)
    activity = tenant.activity()

    profile.update(retiredIssuers=[profile.status["issuer"]])

    profile.wait("Ready", False, reason="ProfileInvalid", message="take it off the list")
    consistently(lambda: activity.arm_writes() == [])
    assert len(binding.credentials()) == len(binding.assignments()) == 1
    assert "sweptIssuers" not in profile.status


def test_fields_freeze_once_azure_has_been_written_to(tenant):
    profile = tenant.profile(clusterName="mistyped")
    profile.wait()
    profile.update(clusterName=tenant.name)
    profile.wait()

    tenant.bind(profile=tenant.name)

    other_subscription = "00000000-0000-0000-0000-000000000001"
    refused(lambda: profile.update(clusterName="other"), "is frozen")
    refused(lambda: profile.update(resourceGroup="other"), "is frozen")
    refused(lambda: profile.update(subscriptionId=other_subscription), "is frozen")
    profile.update(resyncInterval="7s")
    profile.wait()
    assert profile.status["frozen"]


def test_deletion_waits_for_the_bindings_and_they_still_clean_up(tenant):
    profile = tenant.profile()
    binding = tenant.bind(profile=tenant.name)
    identity = binding.identity_id

    profile.delete(wait=False)
    profile.wait("Ready", False, reason="InUse", message=f"{tenant.name}/app")
    binding.delete()

    eventually(lambda: not profile.exists())
    assert tenant.arm.find(identity) is None


def test_an_unused_profile_goes_at_once(tenant):
    profile = tenant.profile()
    profile.wait()
    profile.delete()
    assert not profile.exists()


class Remains:
    """What a cluster that is gone left in Azure, written without the operator."""

    def __init__(self, tenant):
        self.tenant = tenant
        self.group = tenant.identity_group()

    @staticmethod
    def digest(digits, *parts):
        return hashlib.sha256("".join(f"{part}\0" for part in parts).encode()).hexdigest()[:digits]

    def identity(self, name):
        return self.tenant.arm.create_identity(self.group, name)

    def trust(self, identity, cluster, issuer, account="app"):
        subject = f"system:serviceaccount:team:{account}"
        owner = f"{self.digest(10, cluster)}-{self.digest(20, cluster, 'team', 'app')}"
        name = f"azbind-{owner}-{self.digest(16, issuer, subject)}"
        return self.tenant.arm.federate(identity["id"], name, issuer, subject)["name"]

    def description(self, *claims):
        listed = (f"{cluster}/team/app@{self.digest(12, issuer)}" for cluster, issuer in claims)
        return " ".join(["Managed by azbind for:", *listed])

    def assign(self, identity, role, description):
        principal = identity["properties"]["principalId"]
        return self.tenant.arm.assign(principal, role, self.tenant.zone, description=description)

    def credentials(self, identity):
        return {found["name"] for found in self.tenant.arm.credentials(identity["id"])}


@pytest.mark.parametrize("lists_reach_below", [True, False])
def test_a_retired_issuer_is_swept_where_no_binding_remains(
    private_bed, tenant_on, lists_reach_below
):
    switches = {"unfilteredListStopsAtScope": not lists_reach_below}
    tenant = tenant_on(private_bed(simulator={"clockSpeed": 200, "unconfirmed": switches}))
    old, green = "https://old.example.com/", "https://green.example.com/"
    remains, arm = Remains(tenant), tenant.arm
    identity = remains.identity("left-behind")
    remains.trust(identity, "prod", old)
    kept_credentials = {
        remains.trust(identity, "prod", green),
        remains.trust(identity, "staging", old, account="other"),
        arm.federate(identity["id"], "by-terraform", old, "somebody")["name"],
    }
    alone = remains.assign(identity, "Reader", remains.description(("prod", old)))
    shared = remains.assign(
        identity, "AcrPull", remains.description(("prod", old), ("prod", green))
    )
    untouched = [
        remains.assign(identity, "Contributor", remains.description(("staging", old))),
        remains.assign(identity, "Network Contributor", "Made by hand"),
    ]
    activity = Activity(tenant.bed)

    profile = tenant.profile(clusterName="prod", retiredIssuers=[old], resyncInterval="1s")

    eventually(lambda: profile.status["sweptIssuers"] == [old])
    assert remains.credentials(identity) == kept_credentials
    assert arm.find(alone["id"]) is None
    left = arm.get(shared["id"])["properties"]["description"]
    assert left == remains.description(("prod", green))
    assert all(arm.find(assignment["id"]) for assignment in untouched)
    assert len([call for call in activity.arm_writes() if call["status"] < 300]) == 3

    afterwards = Activity(tenant.bed, "/providers/")
    tenant.bed.operator.crash()
    consistently(lambda: afterwards.arm_calls() == [], 3)

    profile.update(retiredIssuers=None)
    eventually(lambda: not profile.status.get("sweptIssuers"))


def test_a_sweep_without_rights_on_the_subscription_looks_where_policy_points(tenant):
    old = "https://old.example.com/"
    remains, arm = Remains(tenant), tenant.arm
    login = tenant.azure.control("POST", "servicePrincipals", {})
    arm.assign(
        login["principalId"], "Managed Identity Contributor", f"resourceGroups/{remains.group}"
    )
    arm.assign(login["principalId"], "Role Based Access Control Administrator", tenant.group)
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "stringData": {"clientSecret": login["clientSecret"]},
    }
    tenant.kube.apply(secret | {"metadata": {"name": tenant.name, "namespace": OPERATOR_NAMESPACE}})
    identity = remains.identity("left-behind")
    remains.trust(identity, tenant.name, old)
    assignment = remains.assign(identity, "Reader", remains.description((tenant.name, old)))
    lock = arm.lock(tenant.group)
    tenant.allow(grant("Reader", f"{tenant.group}/providers/Microsoft.Network/dnszones/*"))

    profile = tenant.profile(
        clusterName=tenant.name,
        resourceGroup=remains.group,
        retiredIssuers=[old],
        credential={
            "clientSecret": {"clientId": login["clientId"], "secretRef": {"name": tenant.name}}
        },
    )

    # A locked role does not keep the trust alive, and is tried again.
    eventually(lambda: profile.events("AzureLocked"))
    assert remains.credentials(identity) == set()
    assert "sweptIssuers" not in profile.status
    arm.delete(lock)
    eventually(lambda: arm.find(assignment["id"]) is None)
