"""The fixtures of the end-to-end tests. docs/testing.md says when to use which."""

import functools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from bed import launch
from chaos import seeds
from harness import Bed, Tenant, beds, python_image

# Set by the first pytest process, and inherited by its workers.
RUN_DIR = "AZBIND_TEST_RUN_DIR"
RUN_PID = "AZBIND_TEST_RUN_PID"
TENANTS = pytest.StashKey[list[Tenant]]()


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        os.environ[RUN_DIR] = tempfile.mkdtemp(prefix="azbind-test-")
        os.environ[RUN_PID] = str(os.getpid())


def pytest_report_header():
    return f"{seeds.VARIABLE}={seeds.from_environment()}"


def pytest_sessionfinish(session):
    if hasattr(session.config, "workerinput"):
        return
    run_dir = Path(os.environ[RUN_DIR])
    states = list(run_dir.glob("*/bed"))
    for state in states:
        launch.down(state)
    if session.testsfailed and states:
        print("\nThe bed's logs are in", *(state / "logs" for state in states))
        for state in states:
            for bulky in ("bin", "etcd", "node"):
                shutil.rmtree(state / bulky, ignore_errors=True)
    else:
        shutil.rmtree(run_dir)


def pytest_collection_modifyitems(items):
    # An exclusive test idles every other worker, so those come once the rest is done.
    items.sort(key=lambda item: item.get_closest_marker("exclusive") is not None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and report.when != "teardown":
        for tenant in item.stash.get(TENANTS, []):
            try:
                description = tenant.describe()
            except Exception as error:
                description = f"cannot be described: {error}"
            report.sections.append((f"namespace {tenant.name}", description))
    return report


@functools.cache
def shared_bed(node: str) -> beds.SharedBed:
    return beds.SharedBed(Path(os.environ[RUN_DIR]), node, int(os.environ[RUN_PID]))


@pytest.fixture
def bed(request) -> Iterator[Bed]:
    """The run's shared bed. The markers `exclusive` and `node` change how, and which."""
    marked = request.node.get_closest_marker
    shared = shared_bed("real" if marked("node") else "stand-in")
    with shared.use(exclusive=bool(marked("exclusive"))) as held:
        yield held


@pytest.fixture
def private_bed(tmp_path) -> Iterator[Callable[..., Bed]]:
    """Starts a bed for this test alone, from fields of `bed.config.Options`."""
    with ExitStack() as running:

        def start(**options) -> Bed:
            state = Path(tempfile.mkdtemp(prefix="bed-", dir=tmp_path))
            for bulky in ("bin", "etcd", "node"):
                running.callback(shutil.rmtree, state / bulky, ignore_errors=True)
            return running.enter_context(beds.private(state, **options))

        yield start


@pytest.fixture
def tenant_on(request, private_bed) -> Iterator[Callable[..., Tenant]]:
    """Makes a tenant on any bed: `tenant_on(bed, name=None, labels=None)`."""
    # Asked for first, the shared bed is held until its tenants are gone.
    if "bed" in request.fixturenames:
        request.getfixturevalue("bed")
    with ExitStack() as open_tenants:

        def make(bed: Bed, name=None, labels=None) -> Tenant:
            tenant = Tenant(bed, name, labels)
            open_tenants.callback(tenant.close)
            request.node.stash.setdefault(TENANTS, []).append(tenant)
            return tenant

        yield make


@pytest.fixture
def tenant(bed, tenant_on) -> Tenant:
    """A throwaway namespace on the shared bed."""
    return tenant_on(bed)


@pytest.fixture
def python(bed) -> str:
    """The name of an image with Python and Microsoft's SDKs, for tests marked `node`."""
    return python_image.ensure_imported(bed)
