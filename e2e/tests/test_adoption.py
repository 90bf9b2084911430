"""Taking over an identity that somebody else made, and handing it back."""

import shlex

import pytest
import yaml

from harness import CLIENT_ID, consistently, eventually, inspect_azure, manifests, role
from harness.cli import documents, report
from harness.targets import EVERYTHING, Targets

DNS = "DNS Zone Contributor"
CONDITION = "@Resource[Microsoft.Storage/storageAccounts:name] StringEquals 'logs'"
TAGS = {"cost-centre": "42"}


class Legacy:
    """An identity that was made by hand, trusts the account `app`, and has two roles."""

    def __init__(self, tenant):
        self.tenant, arm = tenant, tenant.arm
        made = arm.create_identity(tenant.identity_group(), "legacy", TAGS)
        self.id, self.principal = made["id"], made["properties"]["principalId"]
        self.client_id = made["properties"]["clientId"]
        subject = f"system:serviceaccount:{tenant.name}:app"
        arm.federate(self.id, "by-hand", tenant.bed.issuer, subject)
        arm.assign(self.principal, DNS, tenant.zone)
        arm.assign(
            self.principal, "Reader", tenant.group, condition=CONDITION, conditionVersion="2.0"
        )
        tenant.apply(manifests.service_account("app", {CLIENT_ID: self.client_id}), manager="helm")

    def declare(self, name="app"):
        return self.tenant.declare(name, identity={"existing": {"id": self.id, "adopt": True}})

    def adopt(self):
        self.tenant.allow(adoptableIdentities=[self.id])
        binding = self.declare()
        binding.wait()
        return binding

    def state(self):
        """All that no adoption may change."""
        bed = self.tenant.bed
        identity = inspect_azure.identity(bed, self.id)
        held = inspect_azure.assignments(bed, self.principal)
        return {
            "properties": identity["properties"],
            "credentials": identity["credentials"],
            "assignments": {one["id"]: one["properties"].get("condition") for one in held},
        }

    def tags(self):
        return inspect_azure.identity(self.tenant.bed, self.id)["tags"]

    def reset_tags(self):
        self.tenant.arm.request("PATCH", self.id, {"tags": TAGS})


@pytest.fixture
def legacy(tenant):
    return Legacy(tenant)


def actions(tenant, *objects):
    plan = report(tenant, "plan", "-f", "-", stdin=documents(*objects))
    (changes,) = (binding["changes"] for binding in plan["bindings"])
    return sorted((change["action"], change["kind"]) for change in changes)


def test_every_kind_is_adopted_in_place_and_then_revoked_by_an_edit(tenant, legacy):
    targets = Targets(tenant)
    targets.give_by_hand(legacy.principal)
    eventually(lambda: targets.held(legacy.principal) == EVERYTHING)
    tenant.arm.federate(legacy.id, "pipeline", "https://ci.example.com", "repo:shop")
    before = legacy.state()

    imported = tenant.azbind("import", "--adopt")
    objects = list(yaml.safe_load_all(imported.stdout))
    assert "credential pipeline stays unmanaged" in imported.stderr
    assert CONDITION in [grant.get("condition") for grant in objects[0]["spec"]["grants"]]
    command = imported.stderr[imported.stderr.index("azbind bootstrap") :].partition("\n#")[0]
    planned = tenant.run(*shlex.split(command.replace("\\\n", "")), "--dry-run").stderr
    assert f"Managed Identity Contributor at resourceGroups/{tenant.name}-ids/" in planned
    assert report(tenant, "validate", "--strict", "-f", "-", stdin=imported.stdout)["bindings"] == 1
    kinds = "identity credential role role group cosmosRole keyVaultPolicy keyVaultPolicy appRole"
    in_azure = [action for action in actions(tenant, *objects) if action[1] != "account"]
    assert in_azure == [*(("adopt", k) for k in sorted(kinds.split())), ("leave", "unmanaged")]

    tenant.apply(*objects)
    binding = tenant.binding()
    binding.wait()
    status = binding.status
    assert status["clientId"] == legacy.client_id
    entries = status["roleAssignments"] + status["grants"]
    assert {(e["state"], e["allowedBy"]) for e in entries} == {
        ("Assigned", f"imported.{tenant.name}.app")
    }
    assert all(entry["since"] for entry in status["roleAssignments"])
    assert legacy.state() == before
    assert TAGS.items() < legacy.tags().items()

    lists = ("roleAssignments", "groups", "cosmosRoles", "keyVaultPolicies", "appRoles")
    binding.update(**dict.fromkeys(lists))
    eventually(lambda: not targets.held(legacy.principal) and not binding.assignments())

    binding.update(deletionPolicy="Delete")
    binding.delete()
    assert [one["name"] for one in legacy.state()["credentials"]] == ["pipeline"]
    assert legacy.tags() == TAGS
    assert "pipeline" in eventually(lambda: binding.events("IdentityKept"))[0]["message"]


def test_handing_back_takes_the_marks_off_and_deletes_nothing(tenant, legacy):
    before = legacy.state()
    binding = legacy.adopt()
    borrowing = manifests.binding("app", identity={"existing": {"id": legacy.id, "adopt": False}})
    assert actions(tenant, borrowing) == [
        ("handBack", k) for k in ("credential", "identity", "role")
    ]

    tenant.apply(borrowing)
    binding.wait()
    binding.delete()

    assert legacy.state() == before
    assert legacy.tags() == TAGS
    held = inspect_azure.assignments(tenant.bed, legacy.principal)
    assert not any(one["properties"].get("description") for one in held)


def test_without_adoptable_identities_nothing_is_written(tenant, legacy):
    tenant.allow(existingIdentities=[legacy.id])
    activity = tenant.activity()

    legacy.declare().wait("Ready", False, reason="PolicyDenied", message="adoptableIdentities")

    assert activity.arm_writes() == []


def test_of_two_bindings_that_adopt_at_once_one_is_told_who_won(tenant, legacy):
    tenant.allow(adoptableIdentities=[legacy.id])
    bindings = [legacy.declare(name) for name in ("app", "rival")]

    (winner,) = eventually(lambda: [binding for binding in bindings if binding.holds()])

    (loser,) = (binding for binding in bindings if binding is not winner)
    loser.wait("Ready", False, reason="IdentityConflict", message=f"{tenant.name}/{winner.name}")
    assert legacy.tags()["azbind-binding"] == winner.name


def test_a_former_manager_that_keeps_stripping_the_marks_is_reported(tenant, legacy):
    binding = legacy.adopt()
    marked = legacy.tags()

    legacy.reset_tags()
    eventually(lambda: legacy.tags() == marked)
    binding.wait()
    legacy.reset_tags()

    binding.wait("Ready", False, reason="AdoptionContested", message="former manager")
    activity = tenant.activity()
    eventually(lambda: any(call["method"] == "GET" for call in activity.arm_calls()))
    consistently(lambda: not activity.arm_writes())
    assert "former manager let go" in tenant.azbind("doctor", "app", check=False).stdout
    binding.reconcile()
    binding.wait()
    assert legacy.tags() == marked


def test_an_adopted_role_is_revoked_after_status_is_lost(tenant, legacy):
    binding = legacy.adopt()
    binding.update(suspend=True)
    eventually(lambda: binding.status["observedGeneration"] == 2)
    tenant.kube.patch(binding.kind, "app", {"status": None}, sub="status")

    binding.update(suspend=False, roleAssignments=[role("Reader", tenant.zone)])

    eventually(lambda: inspect_azure.roles(tenant.bed, legacy.principal) == ["Reader", "Reader"])


def test_import_prints_how_azure_service_operator_lets_go(tenant, legacy):
    group, plural = "managedidentity.azure.com", "userassignedidentities"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "UserAssignedIdentity", "plural": plural},
        "versions": [{"name": "v1api20230131", "served": True, "storage": True, "schema": schema}],
    }
    kind = "CustomResourceDefinition"
    tenant.apply(
        manifests.manifest("apiextensions.k8s.io/v1", kind, f"{plural}.{group}", spec=definition)
    )
    tenant.kubectl("wait", f"crd/{plural}.{group}", "--for=condition=Established")
    made = manifests.manifest(
        f"{group}/v1api20230131", "UserAssignedIdentity", "legacy", status={"id": legacy.id}
    )
    eventually(
        lambda: tenant.kubectl("apply", "-f", "-", stdin=documents(made), check=False).stdout
    )

    *_, command = tenant.azbind("import", "--adopt").stderr.splitlines()

    tenant.run(*shlex.split(command))
    shown = yaml.safe_load(tenant.kubectl("get", f"{plural}.{group}/legacy", "-o", "yaml").stdout)
    assert shown["metadata"]["annotations"]["serviceoperator.azure.com/reconcile-policy"] == "skip"
