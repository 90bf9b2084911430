"""One certificate authority for everything in a bed."""

import shutil
from pathlib import Path

from bed.config import API_SERVICE_ADDRESS, NODE_ADDRESS
from bed.util import run

_NEW_CERTIFICATE = (
    *("openssl", "req", "-x509", "-config", "/dev/null", "-days", "365", "-nodes"),
    *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
    *("-addext", "subjectKeyIdentifier=hash"),
)


class Pki:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ca_file = folder / "ca.crt"
        #: Valid for every address that a bed listens on.
        self.server_cert = folder / "server.crt"
        self.server_key = folder / "server.key"
        #: Signs ServiceAccount tokens.
        self.signing_key = folder / "service-accounts.key"

    def create(self, share_ca_with: "Pki | None" = None) -> None:
        self.folder.mkdir()
        if share_ca_with:
            for name in ("ca.crt", "ca.key"):
                shutil.copy(share_ca_with.folder / name, self.folder)
        else:
            run(
                *_NEW_CERTIFICATE,
                *("-subj", "/CN=azbind test bed"),
                *("-addext", "basicConstraints=critical,CA:TRUE"),
                *("-addext", "keyUsage=critical,keyCertSign"),
                *("-keyout", self.folder / "ca.key", "-out", self.ca_file),
            )
        addresses = (f"IP:{ip}" for ip in ("127.0.0.1", NODE_ADDRESS, API_SERVICE_ADDRESS))
        self.issue("server", *addresses, "DNS:localhost", "DNS:kubernetes.default.svc")
        run("openssl", "genrsa", "-out", self.signing_key, "2048")

    def issue(self, name: str, *alt_names: str) -> tuple[Path, Path]:
        """Return a certificate and key for names such as `DNS:example.test`."""
        cert, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        run(
            *_NEW_CERTIFICATE,
            *("-subj", f"/CN={name}", "-CA", self.ca_file, "-CAkey", self.folder / "ca.key"),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
            *("-addext", "authorityKeyIdentifier=keyid"),
            *("-addext", "extendedKeyUsage=serverAuth,clientAuth"),
            *("-addext", f"subjectAltName={','.join(alt_names)}"),
            *("-keyout", key, "-out", cert),
        )
        return cert, key
