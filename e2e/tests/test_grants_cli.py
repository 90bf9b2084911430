"""The command line knows groups, Cosmos DB roles, vault permissions and app roles."""

import pytest
import yaml

from harness import CLIENT_ID, eventually, manifests
from harness.cli import documents, report
from harness.examples import EXAMPLES
from harness.targets import DATA_READER, EVERYTHING, Targets

KINDS = ["group", "cosmosRole", "keyVaultPolicy", "keyVaultPolicy", "appRole"]


@pytest.fixture
def targets(tenant):
    return Targets(tenant)


@pytest.fixture
def profile(tenant):
    """With a cluster name of its own, and no drift check within the test."""
    place = {"clusterName": tenant.name, "resourceGroup": tenant.identity_group()}
    return tenant.profile(**place, resyncInterval="1h").name


def names(targets):
    return [
        f"membership in group {targets.group}",
        f"Cosmos DB role {DATA_READER} at {targets.account}/dbs/orders",
        f"vault permission secrets/get, secrets/list at {targets.vault}",
        f"app role Invoices.Read on API {targets.api}",
    ]


def policy(tenant, **rules):
    return manifests.policy(tenant.name, namespaces={"names": [tenant.name]}, **rules)


def test_validate_judges_every_kind_against_the_policy(tenant, targets):
    def validate(rules, **changes):
        binding = manifests.binding("app", **targets.spec | changes)
        binding["metadata"]["namespace"] = tenant.name
        text = documents(policy(tenant, **rules), binding)
        done = tenant.azbind("validate", "--strict", "-f", "-", stdin=text, check=False)
        return done.returncode, done.stdout + done.stderr

    assert validate(targets.rules)[0] == 0
    code, shown = validate({})
    assert code == 1
    for field in "groups[0]", "cosmosRoles[0]", "keyVaultPolicies[0].secrets[1]", "appRoles[0]":
        assert f"spec.{field}: no policy allows" in shown

    misplaced = [{"account": targets.account, "role": "Reader"}]
    code, shown = validate(targets.rules, cosmosRoles=misplaced)
    assert code == 1
    assert "move it to roleAssignments" in shown
    assert report(tenant, "validate", "-f", EXAMPLES / "service")["bindings"] == 1


def test_plan_predicts_every_kind_and_writes_nothing(tenant, targets):
    def plan(*objects):
        (forecast,) = report(tenant, "plan", "-f", "-", stdin=documents(*objects))["bindings"]
        changes = (change for change in forecast["changes"] if change["kind"] in KINDS)
        return [(change["action"], change["kind"]) for change in changes]

    objects = policy(tenant, **targets.rules), manifests.binding("app", **targets.spec)
    assert plan(*objects) == [("create", kind) for kind in KINDS]
    assert targets.vault_entries() == []

    tenant.apply(*objects)
    tenant.binding().wait()
    assert plan(*objects) == []

    bare = manifests.binding("app")
    assert plan(bare) == [("delete", kind) for kind in KINDS]
    assert tenant.azbind("plan", "-f", "-", stdin=documents(bare)).stdout.count("24 hours") == 2
    assert targets.held(tenant.binding().principal_id) == EVERYTHING


def test_status_lists_every_kind_and_doctor_finds_each_one_missing(tenant, targets, profile):
    def findings(exit_code):
        sections = report(tenant, "doctor", "app", exit_code=exit_code)["sections"]
        found = (finding for section in sections for finding in section["findings"])
        return [(f["verdict"], f["message"]) for f in found if f["check"] == "roles"]

    binding = targets.bind(profile=profile)
    principal = binding.principal_id

    tree = tenant.azbind("status", "app").stdout
    assert [name for name in names(targets) if f"✓ {name}" not in tree] == []
    assert findings(0) == [("ok", name) for name in names(targets)]

    tenant.azure.graph.remove_member(targets.group, principal)
    tenant.azure.graph.remove_app_role(*targets.app_roles(principal))
    tenant.arm.delete(targets.cosmos_assignments(principal)[0]["id"])
    targets.rewrite_vault()
    eventually(lambda: not targets.held(principal))
    assert findings(1) == [("broken", f"{name} is no longer in place") for name in names(targets)]

    # The fix that doctor names. It may come too soon after the grants to be believed.
    tenant.azbind("reconcile", "app", check=False)
    eventually(lambda: targets.held(principal) == EVERYTHING)


def test_import_names_the_grants_that_it_leaves_with_their_maker(tenant, targets):
    ids = tenant.arm.create_identity(tenant.identity_group(), "by-hand")["properties"]
    targets.give_by_hand(ids["principalId"])
    tenant.apply(manifests.service_account("app", {CLIENT_ID: ids["clientId"]}))
    eventually(lambda: targets.held(ids["principalId"]) == EVERYTHING)

    done = tenant.azbind("import")

    left = [line for line in done.stderr.splitlines() if "stays with whoever gave it" in line]
    for target in targets.group, targets.account, targets.vault, targets.api:
        assert any(target in line for line in left)
    tenant.apply(*yaml.safe_load_all(done.stdout))
    tenant.binding().wait()
    assert targets.held(ids["principalId"]) == EVERYTHING


def test_orphans_removes_every_kind_and_spares_what_others_gave(tenant, targets, profile):
    binding = targets.bind(profile=profile, deletionPolicy="Orphan")
    principal, identity = binding.principal_id, binding.identity_id
    binding.delete()
    targets.permit(principal, keys=["sign"])

    found = report(tenant, "orphans", "--profile", profile)["orphans"]
    assert [orphan["kind"] for orphan in found] == [*KINDS, "credential", "identity"]
    assert targets.held(principal) == EVERYTHING | {"keys/sign"}

    done = tenant.azbind("orphans", "--profile", profile, "--delete", "--yes")

    assert targets.held(principal) == {"keys/sign"}
    assert not tenant.arm.find(identity)
    assert "24 hours" in done.stdout + done.stderr


# Such an assignment names no cluster, so every other test's `orphans` would list it too.
@pytest.mark.exclusive
def test_orphans_removes_a_cosmos_role_that_outlived_its_identity(tenant, targets, profile):
    only_cosmos = {"groups": [], "keyVaultPolicies": [], "appRoles": []}
    binding = targets.bind(profile=profile, deletionPolicy="Orphan", **only_cosmos)
    principal, identity = binding.principal_id, binding.identity_id
    binding.delete()
    tenant.arm.delete(identity)
    assert targets.cosmos_assignments(principal)

    (orphan,) = report(tenant, "orphans", "--profile", profile, "--delete", "--yes")["orphans"]

    assert (orphan["kind"], orphan["deleted"]) == ("cosmosRole", True)
    assert targets.cosmos_assignments(principal) == []
