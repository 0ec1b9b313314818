"""How the console's files are served. The tests in console/ open them in a browser."""

import httpx
import pytest

from harness import ROOT, deadline

SOURCES = ROOT / "console/app"


@pytest.fixture(scope="module")
def stranger(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=deadline()) as client:
        yield client


def test_every_source_is_served_as_it_is_under_a_policy(stranger):
    files = [path for path in SOURCES.rglob("*.*") if not path.name.endswith(".d.ts")]
    assert files
    for path in files:
        reply = stranger.get(f"/console/{path.relative_to(SOURCES)}")
        policy = reply.headers["content-security-policy"]
        assert reply.content == path.read_bytes(), path
        assert policy.startswith("default-src 'none'")
        assert ("unsafe" in policy) == ("sandbox" in policy) == (path.parent.name == "terminal")


def test_xterm_comes_with_its_licence(stranger):
    assert "The xterm.js authors" in stranger.get("/console/terminal/xterm.mjs").text[:1000]


def test_a_file_is_sent_again_only_if_it_has_changed(stranger):
    page = stranger.get("/console")
    assert (
        page.content == stranger.get("/console/").content == (SOURCES / "index.html").read_bytes()
    )
    known = {"If-None-Match": page.headers["etag"]}
    assert stranger.get("/console", headers=known).status_code == 304
    assert stranger.get("/console/main.js", headers=known).status_code == 200


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/console/missing.js", 404),
        ("GET", "/console/%2e%2e/admin.key", 404),
        ("GET", "/console/views", 404),
        ("POST", "/console", 405),
        ("GET", "/consoles", 401),
        ("GET", "/", 401),
    ],
)
def test_nothing_else_is_served(stranger, method, path, status):
    assert stranger.request(method, path).status_code == status
