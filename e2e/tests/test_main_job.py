"""One binding becomes a working Azure identity, follows its spec, and goes without a trace."""

import json
import re

import pytest
import yaml

from bed import install
from harness import (
    CLIENT_ID,
    REPO,
    TENANT_ID,
    Activity,
    claims,
    consistently,
    eventually,
    grant,
    manifests,
    refused,
    role,
)

DNS = "DNS Zone Contributor"
DNS_GUID = "befefa01-2a29-4197-83a8-272ff33ce314"
READER_GUID = "acdd72a7-3385-48ef-bd42-f606fba81ae7"
PARTS_OF_READY = (
    "Authorized",
    "IdentityReady",
    "FederationReady",
    "RolesAssigned",
    "ServiceAccountReady",
)


def held(binding):
    """The role GUID and last scope segment of each assignment."""
    grants = (assignment["properties"] for assignment in binding.assignments())
    return {(g["roleDefinitionId"].split("/")[-1], g["scope"].split("/")[-1]) for g in grants}


def trusted(binding):
    return {credential["properties"]["subject"] for credential in binding.credentials()}


def subject(tenant, account):
    return f"system:serviceaccount:{tenant.name}:{account}"


def identities_of(tenant):
    everything = tenant.azure.state()["identities"]
    return [found for found in everything if tenant.name in json.dumps(found.get("tags", {}))]


def test_the_example_becomes_an_identity_that_writes_to_its_zone_only(bed, tenant_on):
    tenant = tenant_on(bed)
    example = "---\n".join(p.read_text() for p in sorted(REPO.glob("config/examples/demo/*")))
    tenant.apply(*yaml.safe_load_all(example.replace("external-dns", tenant.name)))
    binding = tenant.binding(tenant.name)
    binding.wait()

    status = binding.status
    identity = tenant.arm.get(status["identityId"])["properties"]
    for field in ("clientId", "principalId", "tenantId"):
        assert status[field] == identity[field]
    annotations = tenant.annotations(tenant.name)
    assert annotations[CLIENT_ID] == identity["clientId"]
    assert annotations[TENANT_ID] == identity["tenantId"]
    assert held(binding) == {(DNS_GUID, "example.com"), (READER_GUID, "dns")}

    token = tenant.azure.exchange(binding.client_id, tenant.kube.token(tenant.name))
    assert claims(token)["oid"] == binding.principal_id
    workload = binding.sign_in()
    zone = "resourceGroups/dns/providers/Microsoft.Network/dnszones/example.com"
    workload.write_record(zone, tenant.name)
    assert tenant.arm.find(f"{zone}/TXT/{tenant.name}")
    refused(lambda: workload.write_record(tenant.zone, "other"), "AuthorizationFailed")
    refused(lambda: binding.sign_in("default").get(zone), "AADSTS700213")


def test_each_account_gets_a_credential_for_the_api_servers_issuer(tenant):
    binding = tenant.bind(serviceAccounts=[{"name": "one"}, {"name": "two"}])

    assert trusted(binding) == {subject(tenant, "one"), subject(tenant, "two")}
    for credential in binding.credentials():
        assert credential["properties"]["issuer"] == tenant.bed.issuer
        assert credential["properties"]["audiences"] == ["api://AzureADTokenExchange"]
    for account in ("one", "two"):
        assert tenant.annotations(account)[CLIENT_ID] == binding.client_id
        binding.sign_in(account).write_record(tenant.zone, account)


@pytest.mark.parametrize(
    "spelling", ["Reader", READER_GUID, "{subscription}/{definitions}/" + READER_GUID]
)
def test_a_role_is_named_by_name_guid_or_id(tenant, spelling):
    definitions = "providers/Microsoft.Authorization/roleDefinitions"
    name = spelling.format(subscription=tenant.arm.subscription, definitions=definitions)

    binding = tenant.bind("app", role(name, tenant.group))

    assert held(binding) == {(READER_GUID, tenant.name)}


def test_the_account_appears_last_and_only_after_the_propagation_delay(tenant):
    tenant.profile(propagationDelay="3s")
    activity = tenant.activity()

    binding = tenant.bind(profile=tenant.name)

    identity, *others = [call for call in activity.arm_writes() if call["status"] < 300]
    assert identity["path"].lower() == binding.identity_id.lower()
    kinds = {call["path"].split("/")[-2] for call in others}
    assert kinds == {"federatedIdentityCredentials", "roleAssignments"}
    writes = activity.kube_writes()
    finalizer = next(write for write in writes if write.resource == "workloadidentitybindings")
    assert "azbind.dev/finalizer" in json.dumps(finalizer.body)
    assert finalizer.at < identity["startedAt"]
    birth = next(write for write in writes if write.resource == "serviceaccounts")
    assert birth.at >= max(call["endedAt"] for call in others) + 3 - 0.1
    assert birth.body["metadata"]["annotations"][CLIENT_ID] == binding.client_id


def test_what_it_makes_is_marked_as_its_own(tenant):
    binding = tenant.bind(identity={"name": "stem", "tags": {"team": "dns"}})

    (identity,) = identities_of(tenant)
    assert re.fullmatch(r"stem-\w+", identity["name"])
    marks = {value for key, value in identity["tags"].items() if key.startswith("azbind-")}
    assert {"bed", tenant.name, "app"} <= marks
    assert identity["tags"]["team"] == "dns"
    (credential,) = binding.credentials()
    assert credential["name"].startswith("azbind-")
    (assignment,) = binding.assignments()
    assert "azbind" in assignment["properties"]["description"]
    account = tenant.kube.get("ServiceAccount", "app")["metadata"]
    assert "ownerReferences" not in account
    assert all(entry["manager"].startswith("azbind/") for entry in account["managedFields"])


def test_a_settled_binding_is_checked_again_and_again_without_a_write(tenant):
    binding = tenant.bind(configMap={"name": "ids"}, identity={"name": tenant.name})
    binding.wait("WorkloadsCurrent")
    activity = tenant.activity_from_rest()

    eventually(lambda: activity.drift_checks() >= 3)

    assert activity.arm_writes() == []
    assert [write for write in activity.kube_writes() if write.resource != "events"] == []


def test_status_events_and_logs_tell_what_happened(tenant):
    tenant.profile(propagationDelay="1h")
    tenant.allow()
    binding = tenant.declare(profile=tenant.name)
    binding.wait("Ready", False, reason="Propagating")
    assert binding.holds("Reconciling")
    assert "clientId" not in binding.status

    tenant.profile(propagationDelay="0s")
    binding.wait()

    assert all(binding.holds(part) for part in (*PARTS_OF_READY, "Synced"))
    assert not binding.condition("Reconciling")
    assert not binding.condition("Stalled")
    (entry,) = binding.status["roleAssignments"]
    assert (entry["role"], entry["state"]) == (DNS, "Assigned")
    assert entry["id"].lower() == binding.assignments()[0]["id"].lower()
    header, row = tenant.kubectl("get", "wib").stdout.splitlines()
    assert {"READY", "AGE"} <= set(header.split())
    assert {"app", "True", binding.client_id} <= set(row.split())
    eventually(lambda: binding.events("Published") and binding.events("Ready"))
    lines = [json.loads(line) for line in tenant.bed.operator.log(tenant.name)]
    assert lines
    assert all("level" in line and "timestamp" in line for line in lines)


def test_a_changed_spec_converges_and_a_dropped_role_is_revoked(tenant):
    binding = tenant.bind(identity={"tags": {"old": "1"}})
    client_id, workload = binding.client_id, binding.sign_in()
    workload.write_record(tenant.zone, "before")

    binding.update(
        roleAssignments=[role("Reader", tenant.group)],
        serviceAccounts=[{"name": "renamed"}],
        identity={"tags": {"old": None, "new": "2"}},
    )
    binding.wait()

    eventually(lambda: held(binding) == {(READER_GUID, tenant.name)})
    refused(lambda: workload.write_record(tenant.zone, "after"), "AuthorizationFailed")
    eventually(lambda: trusted(binding) == {subject(tenant, "renamed")})
    eventually(lambda: not tenant.kube.find("ServiceAccount", "app"))
    assert tenant.annotations("renamed")[CLIENT_ID] == client_id
    assert identities_of(tenant)[0]["tags"].keys() & {"old", "new"} == {"new"}


def test_deletion_removes_roles_first_and_leaves_nothing(tenant):
    binding = tenant.bind()
    principal_id, workload = binding.principal_id, binding.sign_in()
    workload.write_record(tenant.zone, "before")
    activity = tenant.activity()

    binding.delete()

    deleted = [call["path"].split("/")[-2] for call in activity.arm_writes()]
    assert (deleted[0], deleted[-1]) == ("roleAssignments", "userAssignedIdentities")
    assert identities_of(tenant) == []
    assert tenant.arm.assignments(principal_id) == []
    assert not tenant.kube.find("ServiceAccount", "app")
    refused(lambda: workload.write_record(tenant.zone, "after"), "AuthorizationFailed")


def test_without_a_policy_a_namespace_gets_not_even_a_bare_identity(tenant):
    activity = tenant.activity()
    binding = tenant.declare(roleAssignments=[])

    binding.wait("Authorized", False, reason="PolicyDenied", message="WorkloadIdentityPolicy")
    assert not binding.holds("Ready")
    assert activity.arm_writes() == []
    assert not tenant.kube.find("ServiceAccount", "app")

    tenant.allow()
    binding.wait()


def test_one_denied_role_stops_the_whole_binding(tenant):
    tenant.allow()
    activity = tenant.activity()

    binding = tenant.declare("app", role(DNS, tenant.zone), role("Owner", tenant.group))

    binding.wait("Authorized", False, reason="PolicyDenied", message="Owner")
    assert activity.arm_writes() == []


def with_scope(scope):
    return {"roleAssignments": [role("Reader", scope)]}


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        (with_scope("dns"), "spec.roleAssignments[0].scope"),
        (with_scope("resourceGroups/dns/../prod"), "spec.roleAssignments[0].scope"),
        (with_scope("resourceGroups/*"), "spec.roleAssignments[0].scope"),
        (with_scope("https://portal.azure.com/#@x/resource"), "spec.roleAssignments[0].scope"),
        ({"roleAssignments": [role("*", "resourceGroups/dns")]}, "spec.roleAssignments[0].role"),
        ({"identity": {"name": "no spaces"}}, "spec.identity.name"),
        ({"identity": {"tags": {"a<b": "c"}}}, "spec.identity.tags"),
        ({"identity": {"tags": {"AzBind-owner": "me"}}}, "spec.identity.tags"),
        ({"serviceAccounts": [{"name": "Not_A_Name"}]}, "spec.serviceAccounts[0].name"),
    ],
)
def test_a_malformed_binding_is_refused_with_the_fields_name(bed, spec, field):
    refused(lambda: bed.kube.apply(manifests.binding("bad", **spec), dry_run=True), f"{field}: ")


@pytest.mark.parametrize("duration", ["30", "soon", "-1s", "1d"])
def test_a_malformed_duration_is_refused_by_kubectl_apply(bed, duration):
    profile = json.dumps(install.profile(bed, "bad", propagationDelay=duration))

    applied = bed.run("kubectl", "apply", "--dry-run=server", "-f-", stdin=profile, check=False)

    assert applied.returncode == 1
    assert "spec.propagationDelay" in applied.stderr
    assert "such as 30s" in applied.stderr


def test_an_unknown_role_is_named_and_holds_up_no_other_binding(tenant):
    typo = "DNS Zone Contributer"
    tenant.allow(grant([DNS, typo], tenant.group))
    bad = tenant.declare("bad", role(typo, tenant.zone))
    bad.wait("Ready", False, reason="RoleNotFound", message=typo)
    assert bad.holds("Stalled")

    tenant.bind("good")

    assert not tenant.kube.find("ServiceAccount", "bad")
    bad.update(roleAssignments=[role(DNS, tenant.zone)])
    bad.wait()


def test_a_missing_scope_is_named_and_waited_for(tenant):
    tenant.allow()
    binding = tenant.declare("app", role("Reader", f"resourceGroups/{tenant.name}"))
    binding.wait("Ready", False, reason="ScopeNotFound", message=tenant.name)

    tenant.arm.create_group(tenant.name)

    binding.wait()


def test_a_missing_group_for_identities_is_named(tenant):
    tenant.profile(resourceGroup=f"{tenant.name}-typo")
    tenant.allow()

    binding = tenant.declare(profile=tenant.name)

    binding.wait("Ready", False, reason="ResourceGroupNotFound", message=f"{tenant.name}-typo")


def test_a_missing_right_is_named_with_its_remedy_and_retried(tenant):
    group = tenant.group
    tenant.profile(resourceGroup=tenant.name)
    tenant.allow()
    binding = tenant.declare(profile=tenant.name)

    refusal = binding.wait("Ready", False, reason="AzureForbidden", message=tenant.name)
    assert "Microsoft.ManagedIdentity/userAssignedIdentities/" in refusal["message"]
    assert "give azbind's identity" in refusal["message"]
    assert not re.search(r"\d\d:\d\d:\d\d|Trace ID", refusal["message"])

    operator = tenant.bed.operator.identity["properties"]["principalId"]
    tenant.arm.assign(operator, "Managed Identity Contributor", group)
    binding.wait()


def test_the_operator_signs_in_by_workload_identity(tenant):
    tenant.bind()
    mine = tenant.bed.operator.client_id

    sign_ins = [one for one in tenant.azure.control("GET", "tokens") if one["clientId"] == mine]

    assert {one["credential"] for one in sign_ins} == {"assertion"}


@pytest.mark.exclusive
def test_lists_are_followed_across_pages(tenant):
    tenant.azure.configure(pageSize=1)
    zones = [tenant.new_zone(f"{letter}.example.com") for letter in "abc"]
    accounts = [{"name": letter} for letter in "abc"]
    binding = tenant.bind("app", *(role(DNS, zone) for zone in zones), serviceAccounts=accounts)
    activity = Activity(tenant.bed)

    binding.reconcile()
    assert activity.arm_writes() == []

    principal_id = binding.principal_id
    binding.delete()
    assert tenant.arm.assignments(principal_id) == []


def test_retry_after_is_honoured(tenant):
    activity = tenant.activity()
    tenant.fault("throttle", retryAfter=2, method="PUT", path=f"/{tenant.name}/", count=1)

    tenant.bind()

    throttled, retried = [call for call in activity.arm_writes() if "roleAssign" in call["path"]]
    assert (throttled["status"], retried["status"]) == (429, 201)
    assert retried["startedAt"] - throttled["startedAt"] >= 2


def test_a_failing_binding_backs_off_alone_and_recovers(tenant):
    tenant.allow()
    activity = tenant.activity()
    with tenant.fault("error", status=503, method="PUT", path=f"{tenant.name}-failing"):
        failing = tenant.declare("failing", identity={"name": f"{tenant.name}-failing"})
        failing.wait("Ready", False, reason="AzureUnavailable")
        tenant.bind("healthy")
        consistently(lambda: not failing.holds(), seconds=3)
        attempts = [call["startedAt"] for call in activity.arm_writes() if call["status"] == 503]
        # Doubling from a fraction of a second gives a handful; a hot loop would give hundreds.
        assert len(attempts) <= 8 + (attempts[-1] - attempts[0])
    failing.wait()


def test_a_call_that_hangs_is_given_up_and_holds_up_no_other_binding(tenant):
    tenant.allow()
    stem = f"{tenant.name}-hung"
    tenant.fault("hang", method="PUT", path=stem, count=1)
    hung = tenant.declare("hung", identity={"name": stem})
    eventually(lambda: stem in json.dumps(tenant.azure.control("GET", "holds")))

    tenant.bind("healthy")

    hung.wait(timeout=180)
