"""docs/guides/dns.md. Stand-ins play the charts, and make the programs' calls from real pods."""

import re

import pytest

from harness import eventually, examples, manifests, stand_in_charts

EXAMPLE = examples.EXAMPLES / "dns"
COMMAND = ["python", "/programs/dns_controller.py"]


def output(tenant, app):
    def finished():
        log = tenant.kube.logs(tenant.pods(app)[0]["metadata"]["name"])
        assert log.endswith("done\n"), log
        return log.splitlines()

    return eventually(finished)


def test_the_examples_hold_no_ids():
    files = list(EXAMPLE.rglob("*.yaml"))
    assert files
    assert [f for f in files if re.search(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}", f.read_text())] == []


@pytest.mark.parametrize("release", ["external-dns", "external-dns-private"])
def test_a_namespaced_external_dns_is_kept_from_watching_nodes(release):
    """The chart's default sources include `service`, and its Role cannot grant Nodes."""
    (values,) = manifests.load(EXAMPLE / release / "values.yaml")
    assert values["namespaced"]
    assert "--service-type-filter=LoadBalancer" in values["extraArgs"]


@pytest.mark.node
def test_external_dns_writes_to_its_teams_zones_and_no_other(bed, tenant_on, python, tmp_path):
    shop = tenant_on(bed, name="shop")
    public = shop.arm.create_zone("dns", "shop.example.com")
    private = shop.arm.create_zone("dns", "shop.example.internal", private=True)
    shop.arm.create_zone("dns", "blog.example.com")
    container = {"image": python, "command": COMMAND}

    for name in ("external-dns", "external-dns-private"):
        chart = stand_in_charts.external_dns(EXAMPLE / name / "values.yaml", container)
        stand_in_charts.install(shop, tmp_path, name, chart)
        examples.apply(shop, EXAMPLE / name / "binding.yaml")
    examples.apply(shop, EXAMPLE / "platform.yaml")

    assert {"wrote www.shop.example.com", "blog.example.com: 403"} <= set(
        output(shop, "external-dns")
    )
    assert "wrote www.shop.example.internal" in output(shop, "external-dns-private")
    address = [{"ipv4Address": "192.0.2.1"}]
    assert shop.arm.get(f"{public}/A/www")["properties"]["ARecords"] == address
    assert shop.arm.get(f"{private}/A/www")["properties"]["aRecords"] == address

    blog = tenant_on(bed, name="blog", labels={"dns": "delegated"})
    examples.apply(blog, EXAMPLE / "external-dns/binding.yaml")
    blog.binding("external-dns").wait()
    greedy = blog.declare("greedy", manifests.role("DNS Zone Contributor", public))
    greedy.wait("Authorized", False, reason="PolicyDenied")


@pytest.mark.node
def test_cert_manager_answers_a_challenge(bed, tenant_on, python, tmp_path):
    tenant, folder = tenant_on(bed, name="cert-manager"), EXAMPLE / "cert-manager"
    # The stand-in reads its issuer from a ConfigMap, where cert-manager reads a ClusterIssuer.
    container = {
        "image": python,
        "command": [
            *COMMAND,
            "dns01",
            "$(subscriptionID)",
            "$(resourceGroupName)",
            "$(hostedZoneName)",
        ],
        "envFrom": [{"configMapRef": {"name": "issuer"}}],
    }
    chart = stand_in_charts.cert_manager(folder / "values.yaml", container)
    stand_in_charts.install(tenant, tmp_path, "cert-manager", chart)
    examples.apply(tenant, folder / "binding.yaml")
    tenant.binding("cert-manager").wait()

    (flux,) = manifests.load(folder / "flux.yaml")
    (source,) = flux["spec"]["postBuild"]["substituteFrom"]
    issuer = examples.substituted(folder / "issuer/issuer.yaml", tenant, source["name"])
    (solver,) = issuer["spec"]["acme"]["solvers"]
    tenant.apply(manifests.config_map("issuer", **solver["dns01"]["azureDNS"]))

    assert "wrote and removed _acme-challenge.example.com" in output(tenant, "cert-manager")
