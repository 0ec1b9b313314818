"""Raw TCP to a guest: the WebSocket of a `tcp` port session, and `airlock port-forward` over it."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from harness import deadline, expect
from harness.ports import (
    HTTP,
    PORTS,
    UNUSED,
    Way,
    converse,
    dial,
    forwarding,
    port_session,
    read_all,
)


@pytest.fixture(scope="module")
def local(cli, site):
    with forwarding(cli, site, *PORTS.values()) as (run, addresses):
        yield {name: addresses[port] for name, port in PORTS.items()}
        run.send_signal(signal.SIGINT)
        assert (run.wait(deadline()), run.stderr.read()) == (130, b"")


def what_the_sink_got(server, site):
    return expect(Way.by_session(server, port_session(site)).get("/await?sink"))


def test_bytes_cross_whole_and_an_answer_can_follow_the_client_s_end(local):
    data = random.Random(3).randbytes(6_000_000)
    assert converse(local["echo"], data) == data + b"bye"


@pytest.mark.parametrize("name", ["echo_v6", "echo_eth0"])
def test_a_server_may_have_bound_any_of_the_guest_s_addresses(local, name):
    assert converse(local[name], b"hi") == b"hibye"


def test_connections_are_kept_apart(local):
    words = [str(number).encode() * 5000 for number in range(20)]
    with ThreadPoolExecutor(len(words)) as pool:
        answers = pool.map(lambda word: converse(local["echo"], word), words)
        assert list(answers) == [word + b"bye" for word in words]


def test_a_client_can_go_on_after_the_server_s_end(server, site, local):
    with dial(local["sink"]) as connection:
        assert read_all(connection) == b"hello"
        connection.sendall(bytes(1_000_000))
    assert what_the_sink_got(server, site) == 1_000_000


def test_http_passes_untouched(local):
    host = ":".join(local["http"])
    seen = expect(httpx.get(f"http://{host}/", headers={"Cookie": "a=1"}, trust_env=False))
    assert (seen["headers"]["host"], seen["headers"]["cookie"]) == (host, "a=1")


def test_a_port_where_nothing_listens_resets_and_the_rest_goes_on(cli, site):
    with forwarding(cli, site, UNUSED, PORTS["echo"]) as (run, addresses):
        with dial(addresses[UNUSED]) as connection, pytest.raises(ConnectionResetError):
            connection.recv(1)
        assert f"port {UNUSED} of the sandbox is not open" in run.stderr.readline().decode()
        assert converse(addresses[PORTS["echo"]], b"hi") == b"hibye"


def test_a_token_that_has_ended_is_replaced(cli, site):
    with forwarding(cli, site, PORTS["echo"]) as (_, addresses):
        newest = site.api.pages(f"{site.path}/sessions", kind="port")[0]
        expect(site.api.post(f"{site.path}/sessions/{newest['id']}:renew"))
        assert converse(addresses[PORTS["echo"]], b"hi") == b"hibye"


def test_the_server_does_not_take_a_killed_client_s_input_for_whole(server, cli, site):
    with (
        forwarding(cli, site, PORTS["sink"]) as (run, addresses),
        dial(addresses[PORTS["sink"]]) as connection,
    ):
        assert read_all(connection) == b"hello"
        run.kill()
        assert what_the_sink_got(server, site) == "reset"


def test_forwarding_ends_with_the_sandbox(cli, fresh_sandbox):
    with forwarding(cli, fresh_sandbox, HTTP) as (run, addresses):
        fresh_sandbox.delete()
        dial(addresses[HTTP]).close()
        assert run.wait(deadline()) == 1
        assert fresh_sandbox.id in run.stderr.read().decode()


def test_bad_operands_are_named(cli, site, local):
    for operand in ("http", "80:", "0:65536"):
        assert f'"{operand}"' in cli.complaint(1, "port-forward", site.id, operand)
    assert "nowhere" in cli.complaint(1, "port-forward", "nowhere", "0:80")
    taken = ":".join(local["echo"])
    assert f"cannot listen on {taken}" in cli.complaint(1, "port-forward", site.id, f"{taken}:80")


def test_a_socket_takes_its_token_in_a_first_frame_and_closes_with_the_server(site):
    session = port_session(site, PORTS["echo"], "tcp")
    with session.socket(headers={}) as client:
        client.send("attach", token=session.token)
        assert client.receive()["type"] == "attached"
        client.connection.send(b"\x00\xff")
        assert client.connection.recv(deadline()) == b"\x00\xff"
        client.send("heartbeat", seq=4)
        assert client.receive() == {"type": "control_accepted", "seq": 4}
        client.send("close_stdin")
        assert client.connection.recv(deadline()) == b"bye"
        assert client.rest() == [{"type": "closed", "reason": "backend_closed"}]


def test_a_socket_refuses_what_is_not_for_a_port(site):
    with port_session(site, PORTS["echo"], "tcp").socket() as client:
        client.write(b"text")
        assert client.rest()[-2]["code"] == "attach_frame_invalid"

    session = port_session(site)
    session.reply["attach"]["url"] = f"/v1/sessions/{session.id}/attach"
    with session.socket() as client:
        assert client.rest()[0]["code"] == "unsupported_session_kind"


def test_revoking_closes_a_socket(site):
    session = port_session(site, PORTS["echo"], "tcp")
    with session.socket() as client:
        client.until("attached")
        expect(site.api.delete(session.path))
        assert client.rest() == [{"type": "closed", "reason": "revoked"}]
