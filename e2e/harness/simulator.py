"""A simulator without a cluster, and an issuer whose keys a test holds."""

import json
import ssl
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from bed.azure import Azure
from bed.config import TOKEN_AUDIENCE
from bed.launch import build_dir
from bed.pki import Pki
from bed.util import wait_for


@contextmanager
def lone_simulator(folder: Path) -> Iterator[tuple[Azure, Pki]]:
    """Run one without latency or throttling. It serves and trusts the yielded PKI."""
    pki = Pki(folder / "pki")
    pki.create()
    settings = folder / "settings.json"
    settings.write_text(json.dumps({"latency": "none", "throttling": False}))
    command = [
        str(build_dir() / "azbind-sim"),
        *(f"--state-dir={folder}", f"--settings={settings}", f"--issuer-ca={pki.ca_file}"),
        *(f"--tls-cert={pki.server_cert}", f"--tls-key={pki.server_key}"),
    ]
    with subprocess.Popen(command) as process:
        try:
            wait_for("the simulator", lambda: (folder / "sim.json").exists() or None)
            yield Azure(folder, pki.ca_file), pki
        finally:
            process.terminate()


class Issuer:
    """Signs tokens, and keeps the documents for `url` in `folder`."""

    def __init__(self, folder: Path, url: str) -> None:
        self.url = url
        self.discovery = folder / ".well-known/openid-configuration"
        self.discovery.parent.mkdir(parents=True)
        self.discovery.write_text(json.dumps({"issuer": url, "jwks_uri": f"{url}keys"}))
        self._key_set = folder / "keys"
        self._keys: dict[str, rsa.RSAPrivateKey] = {}
        self.publish("first")

    def publish(self, *kids: str) -> None:
        as_jwk = partial(jwt.algorithms.RSAAlgorithm.to_jwk, as_dict=True)
        keys = [dict(as_jwk(self._key(kid).public_key()), kid=kid) for kid in kids]
        self._key_set.write_text(json.dumps({"keys": keys}))

    def sign(self, subject: str, key: str = "first", kid: str = "", **claims: Any) -> str:
        """A token like a ServiceAccount's. `kid` lets it name another key than its own."""
        now = int(time.time())
        usual = {"iss": self.url, "aud": [TOKEN_AUDIENCE], "nbf": now, "exp": now + 3600}
        payload = {**usual, "sub": subject, **claims}
        return jwt.encode(payload, self._key(key), "RS256", headers={"kid": kid or key})

    def _key(self, kid: str) -> rsa.RSAPrivateKey:
        if kid not in self._keys:
            self._keys[kid] = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        return self._keys[kid]


@contextmanager
def served_issuer(folder: Path, pki: Pki) -> Iterator[Issuer]:
    """An issuer on loopback. Its URL ends in a slash, as on AKS."""
    with served_folder(folder, pki) as url:
        yield Issuer(folder, url)


@contextmanager
def served_folder(folder: Path, pki: Pki, port: int = 0) -> Iterator[str]:
    """Static hosting on loopback. Yields the folder's URL."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pki.server_cert, pki.server_key)
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
