"""docs/guides/leaked-token.md, run as written with the real `az`."""

from harness import client_ids, docs, eventually, inspect_azure, is_ready, manifests, refused
from harness.azure_cli import AzShell
from harness.manifests import role
from harness.targets import EVERYTHING, Targets
from harness.tenant import DNS_ROLE

PAGE = "docs/guides/leaked-token.md"


def test_from_the_alert_to_a_new_principal_with_the_old_token_refused(
    private_bed, tenant_on, tmp_path
):
    bed = private_bed()
    shop = tenant_on(bed, "shop")
    targets, home = Targets(shop), tmp_path / "home"
    home.mkdir()
    shell = AzShell(bed, home, shop.arm.subscription.rpartition("/")[2])
    binding = shop.bind("orders", role(DNS_ROLE, shop.zone))
    shop.apply(manifests.deployment("orders"))
    client_id, principal = binding.client_id, binding.principal_id
    shop.wait_for_pods("orders", client_id=client_id)

    # The intruder has a token, and has given the identity one of everything.
    thief = binding.sign_in()
    eventually(lambda: thief.write_record(shop.zone, "stolen"))
    shop.arm.assign(principal, "Contributor", shop.group)
    shop.arm.federate(binding.identity_id, "back-door", "https://ci.test", "repo:x")
    targets.give_by_hand(principal)
    eventually(lambda: targets.held(principal) == EVERYTHING)
    eventually(lambda: bed.operator.metrics()["azbind_unmanaged_grants"] > 0)

    assert shell.run(docs.block(PAGE, "unmanagedGrants")).stdout == "shop orders\n"
    by_id = shell.run(docs.block(PAGE, "PRINCIPAL_ID"), PRINCIPAL_ID=principal)
    assert by_id.stdout == "shop orders\n"

    cut = shell.run(docs.block(PAGE, "--reason"))
    assert "removed ArmRole" in cut.stderr
    assert "go to step 3" in cut.stdout
    assert inspect_azure.roles(bed, principal) == ["Contributor"]

    shell.run(docs.block(PAGE, "> remove.sh"))
    assert "Nothing remains." in shell.run(docs.block(PAGE, "bash -e remove.sh")).stdout
    assert (inspect_azure.roles(bed, principal), targets.held(principal)) == ([], set())

    shell.run(docs.block(PAGE, "--lift"))
    assert binding.principal_id != principal
    assert [(is_ready(pod), client_ids(pod)["main"]) for pod in shop.pods()] == [
        (True, binding.client_id)
    ]
    eventually(lambda: binding.sign_in().write_record(shop.zone, "healthy"))
    refused(lambda: thief.write_record(shop.zone, "again"), "AuthorizationFailed")
    refused(lambda: bed.azure.exchange(client_id, shop.kube.token("orders")), "AADSTS700016")
