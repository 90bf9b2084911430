"""A grant that cannot work is refused at once, or gets a condition with the cause and remedy."""

import uuid

import pytest

from harness import CLIENT_ID, eventually, manifests, refused
from harness.targets import DATA_READER, Targets


@pytest.fixture
def targets(tenant):
    return Targets(tenant)


def assert_reported(binding, reason, *parts):
    message = binding.wait("Ready", False, reason=reason, message=parts[0])["message"]
    assert [part for part in parts if part not in message] == [], message
    assert "clientId" not in binding.status


def test_the_api_server_refuses_what_it_can_judge(tenant, targets):
    cosmos = {"account": targets.account, "role": DATA_READER}
    for spec, cause in (
        ({"groups": [{"id": "orders-db-users"}]}, "az ad group show"),
        ({"appRoles": [{"api": "billing", "role": "Invoices.Read"}]}, "application"),
        ({"keyVaultPolicies": [{"vault": targets.vault, "secrets": ["read"]}]}, "one of get, list"),
        ({"keyVaultPolicies": [{"vault": targets.vault}]}, "secrets"),
        ({"keyVaultPolicies": [{"vault": targets.account, "secrets": ["get"]}]}, "vault"),
        ({"cosmosRoles": [cosmos | {"container": "items"}]}, "a container needs its database"),
        ({"cosmosRoles": [cosmos | {"account": targets.vault}]}, "databaseAccounts"),
    ):
        refused(lambda spec=spec: tenant.apply(manifests.binding("app", **spec)), cause)


def test_a_group_that_cannot_take_a_workload_says_why(tenant, targets):
    causes = {
        "microsoft365": "is a Microsoft 365 group",
        "dynamic": "is dynamic",
        "roleAssignable": "can hold directory roles",
    }
    create = tenant.azure.create_directory_group
    groups = {kind: create(kind, targets.owners, kind) for kind in causes}
    groups |= {"foreign": create("foreign", []), "absent": str(uuid.uuid4())}
    tenant.allow(groups=list(groups.values()))

    bindings = {
        kind: tenant.declare(kind.lower(), roleAssignments=[], groups=[{"id": group}])
        for kind, group in groups.items()
    }

    for kind, cause in causes.items():
        assert_reported(bindings[kind], "GrantUnsupported", cause, "use a plain security group")
    assert_reported(bindings["foreign"], "AzureForbidden", "azbind bootstrap --entra-group")
    # Graph answers an operator that may read only its own groups with 403 for a typo too.
    assert_reported(bindings["absent"], "AzureForbidden", groups["absent"], "object id")
    found = [g for g in tenant.azure.state()["directoryGroups"] if g["id"] in groups.values()]
    assert [group["members"] for group in found] == [[]] * 4


def test_a_role_or_vault_that_would_give_nothing_says_what_to_use(tenant, targets):
    rbac = tenant.azure.create_vault(tenant.name, f"{tenant.name}-r", enableRbacAuthorization=True)
    arm_role = "Cosmos DB Account Reader Role"
    rules = {
        "appRoles": [{"api": targets.api, "roles": ["Invoices.Approve", "Invoices.Raed"]}],
        "cosmosRoles": [{"accounts": [targets.account], "roles": [arm_role]}],
    }
    tenant.allow(**targets.rules | rules)
    activity = tenant.activity()

    def declare(name, field, **entry):
        return tenant.declare(name, roleAssignments=[], **{field: [entry]})

    for_users = declare("users", "appRoles", api=targets.api, role="Invoices.Approve")
    typo = declare("typo", "appRoles", api=targets.api, role="Invoices.Raed")
    misplaced = declare("arm", "cosmosRoles", account=targets.account, role=arm_role)
    ignored = declare("rbac", "keyVaultPolicies", vault=rbac, secrets=["get"])

    assert_reported(for_users, "GrantUnsupported", "is only for users", "allow applications")
    assert_reported(typo, "RoleNotFound", 'no app role "Invoices.Raed"', "the role's value")
    assert_reported(misplaced, "RoleNotFound", arm_role, "belongs under roleAssignments")
    assert_reported(ignored, "GrantUnsupported", "uses Azure RBAC", "Key Vault Secrets User")
    assert [w for w in activity.arm_writes() if "ManagedIdentity" not in w["path"]] == []


def test_a_groups_name_behind_a_variable_and_a_borrowed_identity_are_invalid(tenant, targets):
    tenant.profile(variables={"USERS": "orders-db-users"})
    theirs = tenant.arm.create_identity(tenant.identity_group(), "theirs")
    tenant.allow(**targets.rules, existingIdentities=[theirs["id"]])

    named = tenant.declare(profile=tenant.name, roleAssignments=[], groups=[{"id": "$(USERS)"}])
    existing = {"existing": {"id": theirs["id"]}}
    borrowed = tenant.declare("borrowed", identity=existing, **targets.spec)

    assert_reported(named, "InvalidSpec", "spec.groups[0].id", "object id")
    assert_reported(borrowed, "InvalidSpec", "an identity that azbind created", "set spec.")
    assert targets.held(theirs["properties"]["principalId"]) == set()


def test_a_full_ledger_grants_nothing_until_there_is_room(tenant, targets):
    tenant.allow(**targets.rules)
    tags = {f"tag-{number}": "x" for number in range(47)}

    binding = tenant.declare(identity={"tags": tags}, **targets.spec)

    assert_reported(binding, "LedgerFull", "50 tags", "spec.identity.tags")
    assert targets.held(binding.status["inventory"][0]["principalId"]) == set()

    binding.update(identity={"tags": dict.fromkeys(list(tags)[:4])})
    binding.wait()
    eventually(lambda: tenant.annotations()[CLIENT_ID] == binding.client_id)
