"""How the bed gets its binaries. The release pages are played by a local server."""

import functools
import hashlib
import subprocess
import tarfile
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from bed import tools
from bed.tools import Release
from bed.util import BedError

PROGRAM = b"#!/bin/sh\necho fetched\n"


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The URL of a server for `tmp_path`, which holds the program bare and in an archive."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "tool").write_bytes(PROGRAM)
    with tarfile.open(tmp_path / "tool.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "tool", "linux/tool")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def no_conda(tmp_path, monkeypatch):
    """The only folder on PATH. It starts empty, like the cache."""
    (folder := tmp_path / "path").mkdir()
    monkeypatch.delenv("AZBIND_BIN_DIR", raising=False)
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return folder


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_without_conda_releases_are_downloaded_once(site, tmp_path, no_conda):
    (tmp_path / "tool.sha256").write_text(sha256(tmp_path / "tool"))
    listing = f"{'0' * 64}  other.tar.gz\n{sha256(tmp_path / 'tool.tar.gz')}  tool.tar.gz\n"
    (tmp_path / "SUMS").write_text(listing)
    releases = [
        Release("bare", f"{site}/tool", f"{site}/tool.sha256"),
        Release("packed", f"{site}/tool.tar.gz", f"{site}/SUMS", "linux/tool"),
    ]
    package = tools.Package("both", ("both=1",), lambda _: releases)

    folder = tools.fetch(package)

    for name in ("bare", "packed"):
        assert subprocess.check_output([folder / name]) == b"fetched\n"
    (tmp_path / "tool").unlink()
    assert tools.fetch(package) == folder


def test_without_conda_redis_must_be_installed(no_conda):
    with pytest.raises(BedError, match="install redis-server, or micromamba"):
        tools.program("redis-server")
    (no_conda / "redis-server").touch(0o755)
    assert tools.program("redis-server") == no_conda / "redis-server"


@pytest.mark.parametrize(
    ("checksums", "complaint"),
    [
        ("0" * 64, "has SHA-256 .* but 0+ is published"),
        (f"{'0' * 64}  other", "has no checksum for tool"),
        (None, "cannot download .*404.*AZBIND_BIN_DIR"),
    ],
)
def test_an_unverified_download_is_not_kept(site, tmp_path, checksums, complaint):
    if checksums:
        (tmp_path / "SUMS").write_text(checksums)
    with pytest.raises(BedError, match=complaint):
        tools.download(Release("tool", f"{site}/tool", f"{site}/SUMS"), tmp_path / "bin")
    assert not (tmp_path / "bin/tool").exists()


def test_a_named_folder_must_be_complete(tmp_path, monkeypatch):
    monkeypatch.setenv("AZBIND_BIN_DIR", str(tmp_path))
    with pytest.raises(BedError, match="lacks etcd, helm, kube-apiserver"):
        tools.locate()
