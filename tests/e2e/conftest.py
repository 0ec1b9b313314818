"""Fixtures of the end-to-end tests. docs/development.md says which to choose."""

import os
import shutil
import signal
import uuid
from contextlib import ExitStack, closing

import pytest

pytest.register_assert_rewrite("harness")

from harness import Api, Cli, Server, contract, delete_all, ports, settings  # noqa: E402

Api.reply_hooks.append(contract.check_reply)


def pytest_configure():
    """Servers have sessions of their own, so only the fixtures' teardown can end them."""
    endings = (signal.SIGTERM, signal.SIGHUP)

    def interrupt(*_):
        for number in endings:  # a second one must not cut the teardown short
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    for number in endings:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, interrupt)


def pytest_runtest_setup(item):
    if settings.RUNTIME == "firecracker" and not shutil.which("firecracker"):
        pytest.skip("there is no firecracker on PATH")
    if item.get_closest_marker("needs_kvm") and not settings.HAS_KVM:
        pytest.skip("this host has no working KVM; `scripts/test kvm` emulates one that has")


@pytest.fixture(scope="session")
def server():
    """The server that most tests share. Never stop it, and delete what you create on it."""
    with closing(Server()) as shared:
        yield shared.start()


@pytest.fixture(scope="session")
def api(server):
    """A client of the shared server, with the admin's key."""
    return server.api


@pytest.fixture(scope="session")
def cli(server):
    """The `airlock` program, pointed at the shared server."""
    return Cli(server.client_env)


@pytest.fixture(scope="session")
def sandbox(server):
    """The sandbox that most tests share. Leave it working, and keep to paths of your own."""
    with server.create() as shared:
        yield shared


@pytest.fixture(scope="session")
def site(server):
    """A shared sandbox that runs the servers of harness/guest_site.py."""
    with server.create() as shared:
        yield ports.start_site(shared)


@pytest.fixture
def make_sandbox(server):
    """Creates sandboxes on the shared server, from fields of the create request."""
    with ExitStack() as made:
        yield lambda **fields: made.enter_context(server.create(**fields))


@pytest.fixture
def tenant(server):
    """A client whose tenant owns nothing before the test, or after it."""
    client = server.tenant(f"test-{uuid.uuid4()}")
    yield client
    delete_all(client)


@pytest.fixture
def fresh_sandbox(make_sandbox):
    """A sandbox that this test may ruin."""
    return make_sandbox()


def private_servers(request):
    with ExitStack() as made:

        def make(*flags, pool=0, seeded=True, start=True, **options):
            private = made.enter_context(closing(Server(*flags, pool=pool, **options)))
            if seeded:
                private.seed_from(request.getfixturevalue("server"))
            return private.start() if start else private

        yield make


@pytest.fixture
def make_server(request):
    """Starts private servers, from the arguments of `Server`. They have no pool unless asked.

    With `seeded=False` the data directory starts empty, which costs a boot.
    """
    yield from private_servers(request)


@pytest.fixture(scope="module")
def make_module_server(request):
    """Like `make_server`, for a fixture that a whole module shares."""
    yield from private_servers(request)


@pytest.fixture
def embedded(cli, server, make_server):
    """The program with no server to talk to, and a `Server` on its embedded one's directory."""
    unstarted = make_server(start=False, seeded=False)
    data_dir = unstarted.home
    os.chown(data_dir, server.data_dir.stat().st_uid, server.data_dir.stat().st_gid)
    unstarted.data_dir = data_dir / "embedded"
    unstarted.seed_from(server)
    alone = cli.having(AIRLOCK_URL=None, AIRLOCK_API_KEY=None, AIRLOCK_DATA_DIR=data_dir)
    return alone, unstarted


@pytest.fixture(autouse=True)
def _shared_server_is_well(request):
    """Blames a crash on the test that caused it, and shows the server's log beside a failure."""
    if "server" not in request.fixturenames:
        yield
        return
    shared = request.getfixturevalue("server")
    seen = len(shared.log)
    yield
    print(shared.log[seen:], end="")
    shared.check_logs()
    assert shared.process.poll() is None, "the shared server has ended"
