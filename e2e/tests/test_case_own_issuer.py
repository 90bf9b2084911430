"""docs/guides/own-issuer.md. Stand-ins play the peerpods chart and the adaptor's calls to ARM."""

import json

import jwt
import pytest

from bed.util import free_port, run
from harness import examples, manifests, refused, stand_in_charts
from harness.binding import Resource
from harness.simulator import served_folder

EXAMPLE = examples.EXAMPLES / "peer-pods"
ACCOUNTS = ("cloud-api-adaptor", "peerpodctrl-controller-manager")
DISCOVERY, KEY_SET = ".well-known/openid-configuration", "openid/v1/jwks"
PUBLIC = "https://issuer.example.com/"
NO_CLUSTER = {"KUBECONFIG": "/dev/null"}


def new_key(path, algorithm="RSA"):
    run("openssl", "genpkey", "-algorithm", algorithm, "-out", path)
    return path


def export(bed, site, *flags, **how):
    return bed.run("azbind", "issuer", "export", "--dir", site, *flags, **how)


def verify(bed, *flags):
    """The findings that are not fine, as `verdict: message`."""
    done = bed.run("azbind", "issuer", "verify", "-o", "json", *flags, check=False)
    (section,) = json.loads(done.stdout)["sections"]
    found = [f"{f['verdict']}: {f['message']}" for f in section["findings"] if f["verdict"] != "ok"]
    assert done.returncode == any(line.startswith("broken") for line in found)
    return "\n".join(found)


def documents(site):
    return [json.loads((site / name).read_text()) for name in (DISCOVERY, KEY_SET)]


def kid(token):
    return jwt.get_unverified_header(token)["kid"]


def test_the_adaptor_works_from_exported_files_through_a_key_rotation(
    private_bed, tenant_on, tmp_path
):
    port, site = free_port(), tmp_path / "site"
    issuer = f"https://127.0.0.1:{port}/"
    bed = private_bed(issuer=issuer, operator=False)
    tenant = tenant_on(bed, name="confidential-containers-system")
    tenant.cleanup.enter_context(served_folder(site, bed.pki, port))
    assert "answers 404" in verify(bed)

    export(bed, site, "--issuer", issuer, "--key", bed.pki.signing_key, env=NO_CLUSTER)
    export(bed, tmp_path / "from-cluster")
    assert documents(site) == documents(tmp_path / "from-cluster")
    assert verify(bed) == ""

    bed.operator.start()
    groups = [tenant.arm.create_group(name) for name in ("peer-pods", "nodes")]
    recorder = tenant.record_pods()
    stand_in_charts.install(
        tenant, tmp_path, "peerpods", stand_in_charts.peer_pods(EXAMPLE / "values.yaml")
    )
    examples.apply(tenant, EXAMPLE / "binding.yaml")
    binding = tenant.binding("peer-pods")
    binding.wait()
    for account in ACCOUNTS:
        tenant.wait_for_pods(account)
    assert recorder.client_ids() == {binding.client_id}

    adaptor, cleaner = map(binding.sign_in, ACCOUNTS)
    machine = f"{groups[0]}/providers/Microsoft.Compute/virtualMachines/podvm"
    anywhere = {"location": "westeurope"}
    adaptor.put(f"{groups[1]}/providers/Microsoft.Network/networkInterfaces/podvm", anywhere)
    adaptor.put(machine, anywhere)
    cleaner.delete(machine)
    refused(lambda: adaptor.put(machine.replace(*groups), anywhere), "AuthorizationFailed")

    def signs_in(token):
        return bed.azure.exchange(binding.client_id, token)

    old_token, key = tenant.kube.token(ACCOUNTS[0]), new_key(tmp_path / "new.key")
    export(bed, tmp_path / "ahead", "--key", key, "--with-cluster-keys")
    bed.restart_api_server(
        f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"
    )
    new_token = tenant.kube.token(ACCOUNTS[0])
    assert f"broken: {kid(new_token)} is not published" in verify(bed)
    assert f"{kid(new_token)} is not published" in tenant.azbind("doctor", check=False).stdout
    refused(lambda: signs_in(new_token), "AADSTS700027")

    export(bed, site)
    assert documents(site) == documents(tmp_path / "ahead")
    assert verify(bed) == ""
    assert signs_in(old_token) and signs_in(new_token)

    assert f"warning: {kid(old_token)} is published but not in use" in verify(bed, "--key", key)
    assert f"key {kid(old_token)} is dropped" in export(bed, site, "--key", key).stderr
    bed.azure.configure(unconfirmed={"issuerKeysNotCached": True})
    assert signs_in(new_token)
    refused(lambda: signs_in(old_token), "AADSTS700027")

    export(bed, site, "--issuer", issuer.rstrip("/"))
    assert "every byte counts" in verify(bed)


def test_the_in_cluster_issuer_is_reported_by_the_profile_and_both_commands(tenant, tmp_path):
    default = "https://kubernetes.default.svc.cluster.local"
    tenant.profile(issuer=default)
    profile = Resource(tenant.bed, manifests.PROFILE, tenant.name)
    profile.wait("IssuerReady", False, reason="IssuerUnreachable")

    assert "broken: Entra cannot reach it" in verify(tenant.bed, "--issuer", default)
    done = export(tenant.bed, tmp_path / "site", "--issuer", default, check=False)
    assert done.returncode == 2 and "--service-account-issuer" in done.stderr
    assert not (tmp_path / "site").exists()


def test_every_form_of_a_key_gives_the_api_servers_own_entry(bed, tmp_path):
    (own,) = json.loads(bed.run("kubectl", "get", "--raw", f"/{KEY_SET}").stdout)["keys"]
    forms = (["pkey"], ["pkey", "-pubout"], ["rsa", "-traditional"], ["rsa", "-RSAPublicKey_out"])
    texts = [bed.run("openssl", *form, "-in", bed.pki.signing_key).stdout for form in forms]
    assert len({text.splitlines()[0] for text in texts}) == len(forms)
    for text in (*texts, "".join(texts)):
        export(bed, tmp_path, "--issuer", PUBLIC, "--key", "/dev/stdin", stdin=text, env=NO_CLUSTER)
        discovery, key_set = documents(tmp_path)
        assert key_set == {"keys": [own]}
        assert (discovery["issuer"], discovery["jwks_uri"]) == (PUBLIC, PUBLIC + KEY_SET)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda bed, folder: new_key(folder / "key", "ED25519").read_text(), "not RSA"),
        (lambda bed, folder: bed.pki.ca_file.read_text(), "openssl x509 -pubkey"),
        (lambda bed, folder: "ssh-rsa AAAA", "no PEM key"),
        (
            lambda bed, folder: "-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n",
            "damaged",
        ),
    ],
    ids=["ed25519", "certificate", "ssh", "damaged"],
)
def test_an_unfit_key_is_refused_with_its_cause(bed, tmp_path, content, cause):
    flags = ("--issuer", PUBLIC, "--key", "/dev/stdin")
    done = export(bed, tmp_path / "site", *flags, stdin=content(bed, tmp_path), check=False)
    assert done.returncode == 2 and cause in done.stderr
    assert not (tmp_path / "site").exists()
