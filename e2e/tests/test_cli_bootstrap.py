"""`azbind bootstrap` gives the operator the least rights with which it can do its job."""

import uuid

import pytest
import yaml

from bed.config import OPERATOR_ACCOUNT, OPERATOR_NAMESPACE
from bed.install import CHART
from harness import grant, inspect_azure, refused, role

DNS = "DNS Zone Contributor"


def bootstrap(tenant, *flags, roles=(DNS, "Reader"), **how):
    name = tenant.name
    places = "-g", f"{name}-ids", "--operator-group", f"{name}-operator", "-l", "westeurope"
    allowed = [word for role in roles for word in ("--role", role)]
    args = "--cluster-name", name, "--scope", tenant.group, *places, *allowed, *flags
    return tenant.azbind("bootstrap", *args, **how)


def writes(activity, tenant):
    return activity.arm_writes(tenant.azure.owner_login["clientId"])


def as_operator(tenant, values):
    token = tenant.kube.token(OPERATOR_ACCOUNT, OPERATOR_NAMESPACE)
    return tenant.azure.arm_as(values["credential"]["clientId"], token)


@pytest.mark.exclusive
def test_with_these_rights_alone_it_does_the_main_job_and_azure_refuses_owner(bed, tenant):
    values = yaml.safe_load(bootstrap(tenant).stdout)
    bed.operator.start(AZURE_CLIENT_ID=values["credential"]["clientId"])
    tenant.profile(**values["profile"]).wait()
    tenant.allow(grant([DNS, "Owner"], tenant.group))

    binding = tenant.bind(profile=tenant.name)
    binding.sign_in().write_record(tenant.zone, "hello")
    identity, principal = binding.identity_id, binding.principal_id

    binding.update(roleAssignments=[role(DNS, tenant.zone), role("Owner", tenant.group)])
    binding.wait("RolesAssigned", False, reason="AzureForbidden", message="Owner")
    assert inspect_azure.roles(bed, principal) == [DNS]

    binding.delete()
    assert not tenant.arm.find(identity)
    assert inspect_azure.roles(bed, principal) == []


def test_the_operator_cannot_widen_its_own_rights(tenant):
    values = yaml.safe_load(bootstrap(tenant).stdout)
    (own,) = tenant.arm.identities(f"{tenant.name}-operator")
    principal = own["properties"]["principalId"]
    operator = as_operator(tenant, values)
    operator.role_id = tenant.arm.role_id

    operator.assign(principal, "Reader", tenant.zone)
    denied = "AuthorizationFailed"
    refused(lambda: operator.assign(principal, "Contributor", tenant.zone), denied)
    refused(lambda: operator.assign(principal, "Reader", "resourceGroups/dns"), denied)
    refused(lambda: operator.assign(principal, DNS, tenant.zone, principalType="User"), denied)
    refused(lambda: operator.federate(own["id"], "mine", "https://example.com/", "me"), denied)


def test_a_dry_run_and_a_second_run_write_nothing_and_the_chart_takes_the_values(tenant):
    assert tenant.group
    activity = tenant.activity()
    dry = bootstrap(tenant, "--dry-run")
    assert not writes(activity, tenant)

    first = bootstrap(tenant)
    assert dry.stderr.count("would create") == first.stderr.count("created") == 6

    activity = tenant.activity()
    assert bootstrap(tenant).stdout == first.stdout
    assert not writes(activity, tenant)
    rendered = tenant.helm("template", "azbind", CHART, "-f", "-", stdin=first.stdout).stdout
    assert yaml.safe_load(first.stdout)["credential"]["clientId"] in rendered


def test_another_list_of_roles_changes_the_condition_in_place(tenant):
    bootstrap(tenant)
    activity = tenant.activity()

    done = bootstrap(tenant, roles=["Reader", "AcrPull"])

    (write,) = writes(activity, tenant)
    assert "7f951dda-4ed3-4680-a7ca-43fe172d538d" in write["stored"]["properties"]["condition"]
    assert f"takes {DNS} off the list" in done.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--role", "Owner"], "could give itself any role"),
        (["--role", "User Access Administrator"], "could give itself any role"),
        (["--role", "Raeder"], 'no role named "Raeder"'),
        (["--scope", "https://portal.azure.com/#resource"], "--scope is wrong"),
        (["--issuer", "https://kubernetes.default.svc"], "cannot fetch its keys"),
        (["--existing-identity", "resourceGroups/{}-operator"], "the operator's own identity"),
    ],
)
def test_a_mistake_is_refused_before_the_first_write(tenant, flags, cause):
    assert tenant.group
    activity = tenant.activity()

    done = bootstrap(tenant, *(flag.format(tenant.name) for flag in flags), check=False)

    assert done.returncode == 2
    assert cause in done.stderr
    assert not writes(activity, tenant)


@pytest.mark.parametrize(
    ("permissions", "cause"),
    [
        ({"actions": ["Microsoft.Authorization/roleAssignments/*"]}, "roleAssignments/write"),
        ({"actions": ["*"], "notActions": ["*/roleAssignments/*"]}, "roleDefinitions/write"),
        ({"actions": ["*"], "notActions": ["Microsoft.Authorization/*/Write"]}, None),
    ],
)
def test_a_role_is_judged_by_its_actions(tenant, permissions, cause):
    guid = str(uuid.uuid4())
    properties = {
        "roleName": tenant.name,
        "permissions": [permissions],
        "assignableScopes": [tenant.arm.id(tenant.group)],
    }
    path = f"{tenant.group}/providers/Microsoft.Authorization/roleDefinitions/{guid}"
    tenant.arm.put(path, {"properties": properties})

    for name in (tenant.name, guid):
        done = bootstrap(tenant, "--dry-run", roles=[name], check=False)

        assert done.returncode == (2 if cause else 0), done.stderr
        assert (cause or f"only for {tenant.name}") in done.stderr


def test_tags_reach_the_groups_the_identity_and_the_profile(tenant):
    assert tenant.group
    tags = {"cost centre": "a=b, c", "team": "007", "billed": "no", "since": "2026-01-01"}

    done = bootstrap(tenant, *(f"--tag={key}={value}" for key, value in tags.items()))

    (identity,) = tenant.arm.identities(f"{tenant.name}-operator")
    groups = [tenant.arm.get(f"resourceGroups/{tenant.name}-{end}") for end in ("ids", "operator")]
    assert [found["tags"] for found in (identity, *groups)] == [tags] * 3
    assert yaml.safe_load(done.stdout)["profile"]["tags"] == tags


def test_an_aks_api_server_is_warned_of_and_its_credential_can_be_retired(tenant):
    assert tenant.group
    old = "https://prod.hcp.westeurope.azmk8s.io"
    assert "OIDC issuer is off" in bootstrap(tenant, "--issuer", old).stderr

    done = bootstrap(tenant, "--retired-issuer", old)

    (identity,) = tenant.arm.identities(f"{tenant.name}-operator")
    (credential,) = tenant.arm.credentials(identity["id"])
    assert credential["properties"]["issuer"] == tenant.bed.issuer
    assert "deleted credential" in done.stderr


def test_a_subscription_that_cannot_be_used_is_explained_before_the_first_write(tenant):
    assert tenant.group
    control = tenant.azure.control
    other_tenant = control("POST", "tenants", {})["tenantId"]
    foreign = control("POST", "subscriptions", {"tenantId": other_tenant})["subscriptionId"]
    fresh = control("POST", "subscriptions", {})["subscriptionId"]
    provider = f"subscriptions/{fresh}/providers/Microsoft.ManagedIdentity"
    control("PUT", provider, {"registrationState": "NotRegistered"})
    activity = tenant.activity()

    for flags, cause in (
        (["--subscription", foreign], f"belongs to tenant {other_tenant}"),
        (["--scope", f"/subscriptions/{foreign}"], f"belongs to tenant {other_tenant}"),
        (["--subscription", fresh], "az provider register --namespace Microsoft.ManagedIdentity"),
        (["--subscription", str(uuid.uuid4())], "Azure has no subscription"),
    ):
        done = bootstrap(tenant, *flags, check=False)

        assert done.returncode == 3
        assert cause in done.stderr
    assert not writes(activity, tenant)
