"""How `airlock serve` starts, and how it refuses to."""

import os

import pytest

from harness import Cli

airlock = Cli(os.environ)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--pool", "base"], "--pool: expected TEMPLATE=N"),
        (["--pool", "base=1,memory=1"], "'1' is not a whole number from 512 to 8192"),
        (["--memory-overcommit", "nan"], "'nan' is not a number above 0"),
        (["--tls-cert", "cert.pem"], "--tls-cert and --tls-key go together"),
        (["--listen"], "--listen needs a value"),
        (["--port", "80"], "there is no option --port"),
    ],
)
def test_bad_options_are_named(flags, complaint):
    assert complaint in airlock.complaint(2, "serve", *flags)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{"egress": ', "not valid JSON"),
        ('{"egress": {"default_action": "allow"}, "deny": []}', '"deny" is not one of its members'),
    ],
)
def test_no_server_starts_under_a_ceiling_with_a_mistake(make_server, tmp_path, content, complaint):
    (tmp_path / "ceiling.json").write_text(content)
    server = make_server("--egress-ceiling", tmp_path / "ceiling.json", start=False)
    assert complaint in server.refusal()


def test_a_config_file_is_checked_line_by_line(tmp_path):
    path = tmp_path / "airlock.conf"
    check = ["serve", "--config", path, "--check"]
    assert f"cannot read {path}" in airlock.complaint(2, *check)
    path.write_text("# Warm VMs\npool = base=1\n")
    assert airlock.output(*check) == ""
    path.write_text("# Warm VMs\npool = base\n")
    assert f"{path}:2: pool: expected TEMPLATE=N" in airlock.complaint(2, *check)


def test_a_pool_needs_a_template_that_exists(make_server):
    server = make_server("--pool", "missing=1", start=False)
    assert "there is no template 'missing'" in server.refusal()


def test_a_port_that_is_taken_is_named(make_server, server):
    address = server.url.removeprefix("http://")
    assert address in make_server("--listen", address, start=False).refusal()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root gives a data directory away")
def test_root_gives_away_no_directory_that_holds_anything(make_server):
    server = make_server(seeded=False, start=False)
    server.data_dir.mkdir()
    (server.data_dir / "precious").touch()
    assert "belongs to root and is not empty" in server.refusal()
    assert server.data_dir.stat().st_uid == 0


def test_the_server_says_how_it_isolates(server, sandbox):
    is_emulated = sandbox.get()["isolation"] == "emulated"
    assert ("it is no security boundary" in server.log) == is_emulated
    assert f"runtime {sandbox.get()['runtime']} " in server.log
