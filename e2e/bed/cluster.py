"""A bed's files, addresses and clients: all that its parts need to know of it."""

from functools import cached_property
from pathlib import Path

from bed.azure import Azure
from bed.config import Config
from bed.https import Https
from bed.kube import Kube
from bed.pki import Pki
from bed.supervisor import Supervisor


class Cluster:
    def __init__(self, state: Path) -> None:
        self.state = state.resolve()
        self.config = Config.load(self.state)
        self.bin = self.state / "bin"
        self.kubeconfig = self.state / "kubeconfig"
        self.pki = Pki(self.state / "pki")
        self.supervisor = Supervisor(self.state)
        self.api_url = f"https://{self.config.host}:{self.config.api_port}"
        self.issuer = self.config.options.issuer or self.api_url
        self.has_real_node = self.config.options.node == "real"

    @cached_property
    def kube(self) -> Kube:
        """As cluster administrator."""
        return Kube(Https(self.api_url, self.pki.ca_file), self.config.admin_token)

    @cached_property
    def kubernetes_version(self) -> tuple[int, int]:
        version = self.kube.request("GET", "/version")
        return int(version["major"]), int(version["minor"])

    @cached_property
    def azure(self) -> Azure:
        home = Path(self.config.options.azure_of or self.state)
        return Azure(home / "azure", self.pki.ca_file)
