"""docs/guides/blue-green.md, run as written on two API servers that share one Azure."""

import shutil

import yaml

from harness import REPO, Binding, docs, eventually, inspect_azure, manifests, refused
from harness.azure_cli import AzShell
from harness.binding import Resource
from harness.examples import EXAMPLES

PAGE = "docs/guides/blue-green.md"
ZONE = "resourceGroups/dns/providers/Microsoft.Network/dnszones/example.com"
NAME = "external-dns"


def with_contexts(path, beds):
    merged = {"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []}
    for name, bed in beds.items():
        own = yaml.safe_load(bed.kubeconfig.read_text())
        merged["clusters"].append(own["clusters"][0] | {"name": name})
        merged["users"].append(own["users"][0] | {"name": name})
        merged["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
    path.write_text(yaml.safe_dump(merged))
    return str(path)


def test_from_the_second_install_to_retiring_the_first_issuer(private_bed, tmp_path):
    blue = private_bed(install=False, operator=False)
    green = private_bed(install=False, operator=False, azure_of=blue)
    beds, home, azure = {"blue": blue, "green": green}, tmp_path / "home", blue.azure
    shutil.copytree(REPO / "config", home / "config")
    (home / "fleet").mkdir()
    shutil.copy(EXAMPLES / "demo/1-platform.yaml", home / "fleet")
    shutil.copy(EXAMPLES / "demo/2-binding.yaml", home / "fleet")
    shell = AzShell(blue, home, azure.owner.subscription.rpartition("/")[2], also=[green])
    kubeconfig = with_contexts(home / "kubeconfig", beds)
    install, deploy = docs.block(PAGE, "BOOTSTRAP=("), docs.block(PAGE, "apply -f")

    def run(script):
        return shell.run(script, KUBECONFIG=kubeconfig)

    def set_up(colour):
        run(install.replace("green", colour))
        # The stand-in node runs nothing, so the operator runs beside it, as the chart's account.
        values = yaml.safe_load((home / f"{colour}.yaml").read_text())
        Resource(beds[colour], manifests.PROFILE, "default").update(propagationDelay="1s")
        beds[colour].operator.start(AZURE_CLIENT_ID=values["credential"]["clientId"])
        run(deploy.replace("green", colour))
        return Binding(beds[colour], NAME, NAME), values["credential"]["clientId"]

    old, operator = set_up("blue")
    new, same_operator = set_up("green")
    assert (new.client_id, same_operator) == (old.client_id, operator)
    for binding in old, new:
        eventually(lambda binding=binding: binding.sign_in().write_record(ZONE, "both"))
    assignments = {one["id"] for one in new.assignments()}
    old_tokens = {
        old.client_id: old.kube.token(NAME),
        operator: blue.operator.token_file.read_text(),
    }

    run(docs.block(PAGE, "uninstall"))
    blue.operator.stop()
    shown = run(install.partition("\n\n")[0] + "\n" + docs.block(PAGE, "retiredIssuers=")).stdout

    assert "0 unmanaged" in shown
    assert [issuer for issuer, _ in inspect_azure.trust(green, new.identity_id)] == [green.issuer]
    assert {one["id"] for one in new.assignments()} == assignments
    for client_id, token in old_tokens.items():
        eventually(
            lambda c=client_id, t=token: refused(lambda: azure.exchange(c, t), "AADSTS700211")
        )
    new.sign_in().write_record(ZONE, "green")
    new.reconcile()
    assert new.holds("Synced")
