"""The CLI as `cargo install` builds it, away from the checkout. `make test-install` runs this."""

import subprocess
import tarfile
import tomllib

import pytest

from harness import REPO, manifests, role
from harness.cli import documents

pytestmark = pytest.mark.timeout(3600)

VERSION = tomllib.loads((REPO / "Cargo.toml").read_text())["workspace"]["package"]["version"]
LIBRARIES = ("azbind-api", "azbind-core", "azbind-azure")
# The checkout's own profile and target folder, so that what it has built is reused.
BUILD = (
    *("--locked", "--debug", "--target-dir", REPO / "target"),
    *("--config", "profile.dev.debug=false", "--config", "profile.dev.package.sha2.opt-level=3"),
)


def cargo(*args, cwd):
    subprocess.run(["cargo", *args], cwd=cwd, check=True)


def from_packages(folder):
    """The libraries are in no registry, so their unpacked packages stand in for one."""
    names = ("azbind", *LIBRARIES)
    selection = [word for name in names for word in ("--package", name)]
    cargo("package", "--locked", "--no-verify", "--allow-dirty", *selection, cwd=REPO)
    for name in names:
        with tarfile.open(REPO / f"target/package/{name}-{VERSION}.crate") as package:
            assert f"{name}-{VERSION}/LICENSE" in package.getnames()
            package.extractall(folder)
    patches = [f'--config=patch.crates-io.{n}.path="{folder}/{n}-{VERSION}"' for n in LIBRARIES]
    return "--path", folder / f"azbind-{VERSION}", *patches


def from_git(folder):
    """It installs the last commit, without what is not committed yet."""
    repository = folder / "azbind.git"
    subprocess.run(["git", "clone", "--quiet", "--bare", REPO, repository], check=True)
    return "--git", repository.as_uri(), "azbind"


@pytest.fixture(scope="module", params=[from_packages, from_git])
def installed(request, tmp_path_factory):
    """Its scope sets it up before the bed, whose network has no route to the crates."""
    folder = tmp_path_factory.mktemp("install")
    cargo("install", *request.param(folder), *BUILD, "--root", folder, cwd=folder)
    return folder / "bin"


def test_the_installed_cli_validates_and_plans(installed, tenant):
    tenant.allow()
    good = documents(manifests.binding("app", role("Reader", tenant.group)))
    bad = good.replace("roleAssignments", "roleAsignments")

    tenant.run(installed / "azbind", "validate", "-f", "-", stdin=good)
    refused = tenant.run(installed / "azbind", "validate", "-f", "-", stdin=bad, check=False)
    planned = tenant.run(installed / "kubectl-azbind", "plan", "-f", "-", stdin=good)

    assert refused.returncode == 1
    assert "did you mean roleAssignments?" in refused.stdout + refused.stderr
    assert f"Reader at {tenant.group}" in planned.stdout
