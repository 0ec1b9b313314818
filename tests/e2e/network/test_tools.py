"""Real programs, with no proxy setting and no flag, and the command line's part."""

import json
import os
import re
import secrets
import shutil
import subprocess
import tarfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import Sandbox, deadline, expect, host, wait_until
from harness.network import packages, search
from harness.network.guest import policy
from harness.network.site import TOKEN, TOKEN_PARTS
from harness.network.world import API, FORBIDDEN, SHARED

CALL = f'curl -H "Authorization: Bearer $TOKEN" https://{API}/echo'


@pytest.mark.kvm_short
def test_a_guest_authenticates_with_a_secret_that_it_never_holds(
    net_server, net_cli, world, monkeypatch
):
    api = net_server.tenant("searched")
    cli = net_cli.having(AIRLOCK_API_KEY=api.key)
    assert cli("secret", "set", "demo", "--host", API, input=f"{TOKEN}\n".encode()).returncode == 0
    canary = secrets.token_hex().encode()
    packages.write(world.directory / "files/canary", canary)
    answer = world.allowed.answer
    pause = ExitStack()

    def answer_with_the_client_stopped(request):
        """Otherwise it would delete the sandbox before we can search it."""
        if request.path == "/echo":
            pause.enter_context(host.stopped(run.pid))
        return answer(request)

    monkeypatch.setattr(world.allowed, "answer", answer_with_the_client_stopped)
    with cli.start("run", "--allow", API, "--secret", "TOKEN=demo", "--", "sh", "-c", CALL) as run:
        with pause:
            wait_until(lambda: world.allowed.requests, "the request")
            (listed,) = api.pages("/v1/sandboxes")
            sandbox = Sandbox(api, listed["id"])
            wait_until(lambda: not api.pages(f"{sandbox.path}/processes"), "the command to end")
            sandbox.sh(f"curl -fsSo canary http://{API}/files/canary; sync")

            vmm = host.vmm_of(net_server.jails()[sandbox.id])
            response = b'"authenticated": true'
            assert search.in_memory(vmm, canary, response, *TOKEN_PARTS) == {canary, response}
            # Its disk, and the snapshot that holds the pages that it has not touched.
            files = [Path(f"/proc/{vmm}/root/vm/{name}") for name in ("disk", "memory", "state")]
            assert search.in_files(files, canary, *TOKEN_PARTS) == {canary}
        stdout, stderr = run.communicate(timeout=deadline())

    assert run.returncode == 0, stderr
    assert json.loads(stdout)["authenticated"]
    assert json.loads(stdout)["headers"]["authorization"].startswith("Bearer ****")
    assert not any(part in stdout + stderr for part in TOKEN_PARTS)


def test_an_embedded_run_takes_a_policy_file(net_cli, net_server, make_server, world, tmp_path):
    lender = make_server(start=False, seeded=False)
    owner = net_server.data_dir.stat()
    os.chown(lender.home, owner.st_uid, owner.st_gid)
    lender.data_dir = lender.home / "embedded"
    lender.seed_from(net_server)
    alone = net_cli.having(AIRLOCK_URL=None, AIRLOCK_API_KEY=None, AIRLOCK_DATA_DIR=lender.home)
    path = packages.write(tmp_path / "policy.json", json.dumps(policy(SHARED)))

    # Without --upstream-ca, the test hosts' authority is a stranger.
    urls = [SHARED, API, FORBIDDEN, f"https://{API}", "opened.example.com"]
    curl = ["curl", "-sk", "-w", "%{stderr}%{http_code} ", *urls]
    done = alone("run", "--policy", path, "--allow", API, "--allow", urls[-1], "--", *curl)
    assert (done.returncode, done.stderr) == (0, b"200 200 403 502 403 ")
    assert world.reached() == {"allowed"}
    assert list(lender.data_dir.glob("vms/*")) == []


def test_create_takes_hosts_and_secrets(net_cli, net_server, world):
    created = net_cli.output("create", "--allow", "*.example.org", "--secret", "KEY=demo")
    with Sandbox(net_server.api, created) as sandbox:
        placeholder = expect(net_server.api.get("/v1/secrets/demo"))["placeholder"]
        told = json.loads(sandbox.sh('curl -fsS -H "X-Key: $KEY" a.example.org'))
        assert told["headers"]["x-key"] == placeholder


def test_git_clones_and_pushes(guest, world):
    repository = packages.make_repository(world.directory)
    guest.allow(API)
    script = f"""
        git clone -q https://git:$TOKEN@{API}/git/project && cd project
        cat README
        git -c user.name=Guest -c user.email=guest@example.com commit -qm Pushed --allow-empty
        git push -q origin HEAD:pushed"""
    assert guest.sandbox.sh(script) == "hello from git"
    assert packages.git(repository, "log", "-1", "--format=%s", "pushed") == "Pushed"


@pytest.mark.slow
def test_pip_installs(guest, world):
    packages.make_wheel(world.directory)
    guest.allow(SHARED)
    script = (
        f"pip install -q --index-url https://{SHARED}/files/simple greeting; python -m greeting"
    )
    assert guest.sandbox.sh(script) == "hello from a wheel"


@pytest.mark.slow
def test_apt_installs(guest, world):
    packages.make_deb(world.directory)
    guest.allow(SHARED)
    script = f"""
        echo 'deb [trusted=yes] https://{SHARED}/files/apt ./' >/etc/apt/sources.list
        apt-get update -qq >&2 && apt-get install -qq greeting >&2
        cat /usr/share/greeting"""
    assert guest.sandbox.sh(script, user="root") == "hello from a deb"


def pack_node(path):
    """This machine's Node and npm, with the libraries that they load from beside them."""
    node, npm = (Path(shutil.which(name)).resolve() for name in ("node", "npm"))
    libraries = re.findall(r"=> (/\S+)", subprocess.check_output(["ldd", node], text=True))
    with tarfile.open(path, "w", dereference=True) as archive:
        archive.add(node, "bin/node")
        archive.add(npm.parents[1], "npm")
        for library in map(Path, libraries):
            if library.is_relative_to(node.parents[1]):
                archive.add(library, f"lib/{library.name}")
    return path


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="this machine has no Node and npm to lend")
def test_npm_installs_and_node_fetches(net_server, world, tmp_path):
    packages.make_npm_package(world.directory, f"https://{SHARED}")
    rules = policy(API, {"domain": SHARED, "path_prefix": "/files/npm"})
    with net_server.create(network_policy=rules, secrets={"TOKEN": "demo"}) as sandbox:
        with pack_node(tmp_path / "node.tar").open("rb") as archive:
            expect(sandbox.api.put(f"{sandbox.path}/files?path=node.tar", content=archive))
        fetch = f"""
            fetch("https://{API}", {{headers: {{authorization: "Bearer " + process.env.TOKEN}}}})
                .then(reply => reply.json()).then(told => console.log(told.authenticated))"""
        script = f"""
            mkdir node && tar -xf node.tar -C node && PATH=$PWD/node/bin:$PATH
            node node/npm/bin/npm-cli.js install --registry https://{SHARED}/files/npm/ \\
                --no-audit @tests/greeting >&2
            node -r @tests/greeting -e '{fetch}'"""
        assert sandbox.sh(script) == "hello from npm\ntrue"
