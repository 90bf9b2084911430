"""The Flux examples. Its CLI is real, and builds as its controller does; no controller runs."""

import json
import shutil

import yaml

from bed import tools
from bed.kube import schemaless_crd
from harness import eventually, examples, manifests
from harness.examples import EXAMPLES

DNS = EXAMPLES / "dns"


def build(tenant, folder):
    """What the Kustomization of external-dns-flux would apply in the tenant's namespace."""
    (kustomization,) = manifests.load(DNS / "external-dns-flux/flux.yaml")
    kustomization["metadata"]["namespace"] = kustomization["spec"]["targetNamespace"] = tenant.name
    tenant.kube.apply(schemaless_crd(kustomization["apiVersion"], "Kustomization"))
    tenant.apply(kustomization)
    # Flux writes a kustomization.yaml into the folder that it builds.
    path = shutil.copytree(DNS / kustomization["spec"]["path"], folder, dirs_exist_ok=True)
    command = ("build", "kustomization", kustomization["metadata"]["name"], "--path", path)
    return tenant.run(tools.program("flux"), "-n", tenant.name, *command, check=False)


def test_one_binding_serves_substitution_and_azure_json(tenant, tmp_path):
    tenant.arm.create_zone("dns", f"{tenant.name}.example.com")
    policy, _ = manifests.load(DNS / "platform.yaml")
    tenant.allow(*policy["spec"]["grants"])
    examples.apply(tenant, DNS / "external-dns-flux/binding.yaml")
    binding = tenant.binding("external-dns")
    binding.wait()

    built = build(tenant, tmp_path)

    assert built.returncode == 0, built.stderr
    (config_map,) = filter(None, yaml.safe_load_all(built.stdout))
    (values,) = manifests.load(DNS / "external-dns/values.yaml")
    assert config_map["metadata"]["name"] == values["extraVolumes"][0]["configMap"]["name"]

    # The other way gives the same file, but a ConfigMap that Flux cannot use.
    binding.update(configMap={"azureJson": {"enabled": True}})
    published = eventually(lambda: tenant.kube.get("ConfigMap", "azure-ids")["data"]["azure.json"])
    expected = json.loads(published)
    del expected["cloud"]
    assert json.loads(config_map["data"]["azure.json"]) == expected
    assert "'azure.json' var name is invalid" in build(tenant, tmp_path).stderr


def test_a_fixed_policy_ends_stalled_without_waiting_for_azure(tenant):
    """Bindings are checked right after the policies' Kustomization is ready, and Stalled fails."""
    after = {
        one["metadata"]["name"]: [first["name"] for first in one["spec"].get("dependsOn", [])]
        for one in manifests.load(EXAMPLES / "flux/cluster.yaml")
    }
    assert after == {"azbind": [], "policies": ["azbind"], "apps": ["policies"]}
    tenant.allow(manifests.grant("Reader", tenant.group))
    binding = tenant.declare()
    binding.wait("Stalled", reason="PolicyDenied")

    with tenant.fault("hold", when="before"):
        tenant.allow().wait()
        binding.wait("Reconciling")
        assert binding.condition("Stalled") is None

    binding.wait()
