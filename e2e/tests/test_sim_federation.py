"""How the simulated Entra judges a token from an external issuer."""

import json
import time
from types import SimpleNamespace

import jwt
import pytest

from bed.azure import claims
from harness.simulator import lone_simulator, served_issuer
from harness.waiting import refused

SUBJECT = "system:serviceaccount:apps:web"


@pytest.fixture
def trust(tmp_path):
    """An identity that trusts SUBJECT from an issuer."""
    with (
        lone_simulator(tmp_path) as (azure, pki),
        served_issuer(tmp_path / "issuer", pki) as issuer,
    ):
        azure.owner.create_group("apps")
        identity = azure.owner.create_identity("apps", "web")
        credential = azure.owner.federate(identity["id"], "cluster", issuer.url, SUBJECT)

        def exchange(assertion):
            return azure.exchange(identity["properties"]["clientId"], assertion)

        yield SimpleNamespace(
            azure=azure,
            issuer=issuer,
            identity=identity,
            credential=credential,
            exchange=exchange,
            refuses=lambda assertion, code: refused(lambda: exchange(assertion), f"AADSTS{code}:"),
        )


def test_a_matching_assertion_buys_a_day_long_token_for_the_identity(trust):
    token = claims(trust.exchange(trust.issuer.sign(SUBJECT)))
    assert token["oid"] == trust.identity["properties"]["principalId"]
    assert token["exp"] - token["iat"] == pytest.approx(86400, abs=1)


def test_each_mismatch_has_its_code(trust):
    sign = trust.issuer.sign
    mismatches = {
        700211: sign(SUBJECT, iss=trust.issuer.url.rstrip("/")),
        700212: sign(SUBJECT, aud=["https://kubernetes.default.svc"]),
        700213: sign(f"{SUBJECT}2"),
        7002138: sign(SUBJECT.upper()),
    }
    for code, assertion in mismatches.items():
        assert trust.refuses(assertion, code).status == 401
    trust.azure.configure(flipUnconfirmed=True)
    for assertion in mismatches.values():
        assert trust.refuses(assertion, 70021).status == 400


def test_validity_is_judged_on_the_real_clock(trust):
    trust.azure.configure(clockSpeed=1_000_000)
    now = int(time.time())
    trust.refuses(trust.issuer.sign(SUBJECT, nbf=now - 3600, exp=now - 1), 700024)
    trust.refuses(trust.issuer.sign(SUBJECT, nbf=now + 1800), 700024)
    assert trust.exchange(trust.issuer.sign(SUBJECT))


def test_only_the_issuers_rs256_signature_counts(trust):
    trust.refuses(trust.issuer.sign(SUBJECT, key="other", kid="first"), 700027)
    trust.refuses(jwt.encode(claims(trust.issuer.sign(SUBJECT)), "k" * 32, "HS256"), 5002738)
    trust.refuses("not.a.token", 50027)


def test_keys_are_cached_until_an_unknown_one_appears(trust):
    old, new = (trust.issuer.sign(SUBJECT, key=key) for key in ("first", "second"))
    trust.refuses(new, 700027)
    trust.issuer.publish("second")
    assert trust.exchange(old)
    assert trust.exchange(new)
    trust.refuses(old, 700027)

    trust.issuer.publish()
    assert trust.exchange(new)
    trust.azure.configure(unconfirmed={"issuerKeysNotCached": True})
    trust.refuses(new, 700027)


def test_an_issuer_without_the_right_documents_is_reported(trust):
    discovery = trust.issuer.discovery
    discovery.write_text(json.dumps(json.loads(discovery.read_text()) | {"issuer": "other"}))
    trust.refuses(trust.issuer.sign(SUBJECT), 90061)
    discovery.unlink()
    trust.refuses(trust.issuer.sign(SUBJECT), 90061)


def test_entra_learns_of_changes_late(trust):
    azure, assertion = trust.azure, trust.issuer.sign(SUBJECT)
    azure.configure(lag={"credential": 3600})
    azure.owner.delete(trust.credential["id"])
    azure.owner.federate(trust.identity["id"], "next", trust.issuer.url, "next")
    assert trust.exchange(assertion)
    trust.refuses(trust.issuer.sign("next"), 700213)

    azure.configure(lag=None)
    trust.refuses(assertion, 700213)
    assert trust.exchange(trust.issuer.sign("next"))


def test_deleting_an_identity_stops_new_tokens_but_not_issued_ones(trust):
    azure, assertion = trust.azure, trust.issuer.sign(SUBJECT)
    ids = trust.identity["properties"]
    azure.owner.assign(ids["principalId"], "Reader")
    signed_in = azure.arm_as(ids["clientId"], assertion)
    group = signed_in.get("resourceGroups/apps")

    azure.owner.delete(trust.credential["id"])
    trust.refuses(assertion, 70025)
    azure.owner.delete(trust.identity["id"])
    trust.refuses(assertion, 700016)
    assert signed_in.get("resourceGroups/apps") == group
