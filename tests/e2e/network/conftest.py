"""Fixtures of the network tests. They share one server and one guest, and change its policy."""

import os
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from harness import Cli, Server
from harness.network.guest import policy, puppet_in
from harness.network.records import store_secret
from harness.network.site import TOKEN
from harness.network.world import API, World


@pytest.fixture(scope="session")
def shared_world():
    if os.geteuid() != 0:
        pytest.skip("only root can make the test hosts' network")
    directory = Path(tempfile.mkdtemp(prefix="airlock-network-"))
    directory.chmod(0o755)
    with World(directory) as made:
        made.callback(shutil.rmtree, directory)
        yield made


@pytest.fixture
def world(shared_world):
    """The test hosts, with empty records."""
    shared_world.forget()
    return shared_world


@pytest.fixture(scope="session")
def net_server(shared_world, server):
    """A server among the test hosts, with the secret `demo`, which is bound to API."""
    with closing(Server(*shared_world.server_flags, pool=0, **shared_world.server_options)) as made:
        made.seed_from(server)
        made.start()
        store_secret(made.api, "demo", TOKEN, API)
        yield made


@pytest.fixture(scope="session")
def net_cli(shared_world, net_server):
    return Cli(net_server.client_env, shared_world.inside.prefix)


@pytest.fixture(scope="session")
def shared_guest(shared_world, net_server):
    with (
        net_server.create(network_policy=policy(), secrets={"TOKEN": "demo"}) as sandbox,
        puppet_in(sandbox, shared_world) as made,
    ):
        yield made


@pytest.fixture
def guest(shared_guest, net_server, world):
    """Root in a sandbox that has `demo` as $TOKEN. Begin with `guest.allow`."""
    seen = len(net_server.log)
    yield shared_guest
    print(net_server.log[seen:], end="")
    shared_guest.call("close_all")
    shared_guest.allow()  # which ends the gateway's flows
    net_server.check_logs()
