"""The gateway and the dialer as the host sees them, and life without them or the server."""

import os
import re
import signal
from pathlib import Path

import pytest

from harness import Result, Sandbox, expect, host, wait_until
from harness.network import search
from harness.network.guest import Refused, policy
from harness.network.records import audited, egress_of, store_secret
from harness.network.site import TOKEN, TOKEN_PARTS
from harness.network.world import API, FORBIDDEN
from harness.server import start_time
from harness.session import Session

JAIL_FILES = re.compile(r"lib64|tools(/.*)?|etc(/(resolv\.conf|hosts))?")


def network_of(pid):
    return os.readlink(f"/proc/{pid}/ns/net")


def test_gateways_and_dialers_are_confined(guest, net_server):
    gateway, dialer = egress_of(net_server, guest.sandbox)
    keeper = net_server.jails()[guest.sandbox.id]
    for pid, neighbour in (gateway, keeper), (dialer, net_server.pid):
        status = host.status(pid)
        assert {int(status[name], 16) for name in host.CAPABILITY_SETS} == {0}
        assert (status["NoNewPrivs"], status["Seccomp"], status["Groups"]) == ("1", "2", "")
        others = {gateway, dialer, keeper, net_server.pid, os.getpid()} - {pid}
        assert status["Uid"] not in {host.status(other)["Uid"] for other in others}
        shared = host.namespaces(pid) & set().union(*map(host.namespaces, others))
        assert shared == {network_of(neighbour)}

        root = Path(f"/proc/{pid}/root")
        files = [str(path.relative_to(root)) for path in root.rglob("*")]
        assert "tools" in files
        assert [path for path in files if not JAIL_FILES.fullmatch(path)] == []
        mounts = Path(f"/proc/{pid}/mounts").read_text().splitlines()
        assert {mount.split()[3].split(",")[0] for mount in mounts} == {"ro"}


def test_a_secret_is_in_its_own_gateway_and_nowhere_else(guest, net_server):
    guest.allow(API)
    assert (
        guest.fetch(f"https://{API}/reflect", authorization=guest.variable("TOKEN")).status == 200
    )
    other_value = b"other-7c1f09be52"
    store_secret(net_server.api, "other", other_value.decode(), API)
    mine = TOKEN_PARTS[1]
    with net_server.create(network_policy=policy(API), secrets={"KEY": "other"}) as other:
        for sandbox, held in (guest.sandbox, mine), (other, other_value):
            gateway, dialer = egress_of(net_server, sandbox)
            keeper = net_server.jails()[sandbox.id]
            assert search.in_memory(gateway, mine, other_value) == {held}
            for pid in (dialer, keeper, *host.children(net_server.pid)):
                assert search.in_memory(pid, mine, other_value) == set()
            for pid in (gateway, dialer, keeper, host.vmm_of(keeper)):
                for name in ("cmdline", "environ"):
                    assert held not in Path(f"/proc/{pid}/{name}").read_bytes()

        # The database, the logs, the disks and the snapshots; the templates' images came first.
        files = [p for p in net_server.home.rglob("*") if "pinned" not in p.parts]
        assert search.in_files(files, mine, other_value, other.id.encode()) == {other.id.encode()}


@pytest.mark.parametrize("victim", [0, 1], ids=["gateway", "dialer"])
def test_a_killed_process_means_no_network_until_it_is_back(guest, world, net_server, victim):
    guest.allow(API, {"ip": world.allowed.address})
    address, connection = guest.call("resolve", API), guest.tls(API)
    assert connection.request().status == 200
    pair = egress_of(net_server, guest.sandbox)
    world.forget()

    (launcher,) = host.children(net_server.pid)
    with host.stopped(launcher):  # or they would be back at once
        os.kill(pair[victim], signal.SIGKILL)
        wait_until(lambda: not any(map(start_time, pair)), "both to end")
        connection.rest()
        for destination in (address, world.allowed.address):
            with pytest.raises(Refused):
                guest.tcp(destination, 80)
        with pytest.raises(Refused):
            guest.query(API)
        assert (world.reached(), world.dns.queries) == (set(), [])

    wait_until(lambda: guest.can_fetch(f"http://{API}"), "the network to come back")
    assert set(egress_of(net_server, guest.sandbox)).isdisjoint(pair)
    bearer = f"Bearer {guest.variable('TOKEN')}"
    remembered = guest.tcp(address, 443).secure(API)
    assert remembered.request(host=API, authorization=bearer).json["authenticated"]
    assert guest.fetch(f"https://{FORBIDDEN}").status == 403


def test_flows_and_injection_go_on_without_the_server(make_server, world):
    server = make_server(*world.server_flags, **world.server_options)
    store_secret(server.api, "demo", TOKEN, API)
    sandbox = server.create(network_policy=policy(API), secrets={"TOKEN": "demo"})
    pair = egress_of(server, sandbox)
    urls = [f"https://{API}/events", f"https://{FORBIDDEN}/meanwhile", f"https://{API}/meanwhile"]
    script = f'curl -sSk -H "Authorization: Bearer $TOKEN" {" ".join(urls)}'
    session = Session.create(sandbox, ["sh", "-c", script]).start()
    wait_until(lambda: world.allowed.requests, "the stream to open")

    server.kill()
    for piece in (b"data: unbroken\n\n", None):
        world.allowed.feed.put(piece)
    wait_until(lambda: "/meanwhile" in world.allowed.targets, "a request with no server")
    assert world.allowed.requests[1].headers["authorization"] == f"Bearer {TOKEN}"

    server.restart()
    result = Result.collect(session.all_events())
    assert (result.exit_code, result.stdout[:14]) == (0, b"data: unbroken")
    audited(sandbox, action="inject", path="/meanwhile", secret="demo")
    audited(sandbox, action="deny", path="/meanwhile", host=FORBIDDEN)
    assert (egress_of(server, sandbox), world.reached()) == (pair, {"allowed"})

    sandbox.set_policy(policy(FORBIDDEN))
    assert '"host": "forbidden"' in sandbox.output(["curl", "-sS", FORBIDDEN])


def test_a_network_that_was_taken_away_just_before_a_crash_ends(make_server, world):
    server = make_server(*world.server_flags, **world.server_options)
    sandbox = server.create(network_policy=policy(API))
    with host.stopped(server.jails()[sandbox.id]):
        expect(server.api.post(f"{sandbox.path}:checkpoint"), 202)
        change = {"network_policy": {"mode": "inherit_template_default"}}
        queued = expect(server.api.patch(sandbox.path, json=change), 202)
        server.kill()

    server.restart()
    assert server.api.finished(queued["operation_id"])["terminal_error_code"] is None
    assert sandbox.run(["curl", "-sS", "--max-time", "5", API]).exit_code != 0
    assert (egress_of(server, sandbox), world.reached()) == ((None, None), set())


def test_deleting_a_networked_sandbox_leaves_nothing(net_server, world):
    (launcher,) = host.children(net_server.pid)

    def leftovers():
        files = sorted((net_server.data_dir / "vms").rglob("*"))
        return files, host.children(launcher), len(os.listdir(f"/proc/{launcher}/fd"))

    before = leftovers()
    sandbox = net_server.create(network_policy=policy(API), secrets={"TOKEN": "demo"})
    sandbox.sh(f"curl -s {API}/events >/dev/null &")
    wait_until(lambda: world.allowed.requests, "the stream to open")
    pair = egress_of(net_server, sandbox)
    # Open, so that its number cannot pass to a new namespace while we look.
    with open(f"/proc/{pair[0]}/ns/net"):
        network = network_of(pair[0])
        sandbox.delete()
        assert {link.parts[2] for link in host.holders_of({network})} == {str(os.getpid())}
    assert not any(map(start_time, pair))
    assert leftovers() == before

    def has_noticed():
        world.allowed.feed.put(b"data: anybody there?\n\n")
        return not world.allowed.open_connections

    wait_until(has_noticed, "the host to see its connection end")


def status_of(sandbox, name):
    return sandbox.sh(f"curl -so /dev/null -w '%{{http_code}}' http://{name}/")


def test_a_pooled_vm_brings_its_gateway(make_server, world):
    """One that is not wanted is ended, and one that has died is replaced."""
    server = make_server(*world.server_flags, pool=3, **world.server_options)
    used, unwanted, dead = (egress_of(server, Sandbox(server.api, vm)) for vm in server.pooled(3))
    os.kill(dead[0], signal.SIGKILL)
    wait_until(lambda: not any(map(start_time, dead)), "the gateway and its dialer to end")

    first, second, third = (
        server.create(network_policy=p) for p in (policy(API), None, policy(API))
    )
    assert egress_of(server, first) == used
    wait_until(lambda: not any(map(start_time, unwanted)), "the unwanted pair to end")
    assert second.run(["curl", "--max-time", "1", world.allowed.address]).exit_code != 0
    assert not world.reached()
    second.set_policy(policy(API))
    assert [status_of(sandbox, API) for sandbox in (first, second, third)] == ["200"] * 3


def test_a_pooled_vm_gets_a_hosts_file_that_was_replaced_while_it_waited(make_server, world):
    server = make_server(*world.server_flags, pool=1, **world.server_options)
    (waiting,) = server.pooled(1)
    replacement = world.directory / "new-hosts"
    replacement.write_text(f"{world.allowed.address} new.example.com\n")
    replacement.chmod(0o644)
    world.inside.cover("/etc/hosts", replacement)
    try:
        sandbox = server.create(network_policy=policy("new.example.com"))
        assert (sandbox.id, status_of(sandbox, "new.example.com")) == (waiting, "200")
    finally:
        world.inside.cover("/etc/hosts", world.directory / "hosts")
