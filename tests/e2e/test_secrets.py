"""Secrets and the audit log through the API and the CLI. What needs a network is elsewhere."""

import base64
import hashlib
import json
import os
import signal
import sqlite3
import termios
import uuid
from contextlib import closing

import pytest

from harness import Sandbox, deadline, expect
from harness.network.records import store_secret

HOST = "api.example.com"
VALUE = "sk-test-5f0c9d2e7b41a3"
NEXT_VALUE = "sk-test-next-8c1e44d0"


def store(api, name="demo", value=VALUE, hosts=(HOST,), **fields):
    return store_secret(api, name, value, *hosts, **fields)


def rotate(api, reference, value=NEXT_VALUE, **fields):
    return expect(api.post(f"/v1/secrets/{reference}:rotate", json={"value": value, **fields}))


def stored(server, query):
    with closing(sqlite3.connect(server.data_dir / "airlock.db")) as database:
        return database.execute(query).fetchall()


def files_holding(server, value):
    paths = [server.log_path, *server.data_dir.iterdir(), *server.data_dir.glob("vms/*/log")]
    spellings = [value.encode(), base64.b64encode(value.encode())[:-4]]
    return [
        path.name
        for path in paths
        if path.is_file() and any(spelling in path.read_bytes() for spelling in spellings)
    ]


@pytest.fixture
def tenant(server):
    """A client of a tenant that has nothing yet."""
    return server.tenant(uuid.uuid4().hex)


@pytest.fixture
def tenant_cli(cli, tenant):
    return cli.having(AIRLOCK_API_KEY=tenant.key)


def test_a_secret_is_described_rotated_and_deleted(tenant):
    created = store(
        tenant,
        hosts=[" API.Example.com. ", "*.example.org", HOST],
        expires_at="2040-01-31T13:00:00.2509+01:00",
        rate_limit_per_minute=5,
    )
    assert created["hosts"] == [HOST, "*.example.org"]
    assert created["expires_at"] == "2040-01-31T12:00:00.250Z"
    assert (created["version"], created["rate_limit_per_minute"]) == (1, 5)
    for reference in ("demo", created["id"], created["id"].upper()):
        assert expect(tenant.get(f"/v1/secrets/{reference}")) == created
    expect(tenant.post("/v1/secrets", json={"name": "demo", "value": "1234", "hosts": [HOST]}), 409)

    rotated = rotate(tenant, "demo")
    changes = {"version": 2, "expires_at": None, "updated_at": rotated["updated_at"]}
    assert rotated == {**created, **changes}
    moved = rotate(tenant, created["id"], hosts=["example.net"], rate_limit_per_minute=0)
    assert (moved["hosts"], moved["rate_limit_per_minute"]) == (["example.net"], None)

    expect(tenant.delete("/v1/secrets/demo"), 204)
    expect(tenant.get(f"/v1/secrets/{created['id']}"), 404)
    assert store(tenant)["placeholder"] != created["placeholder"]


def test_secrets_are_paged_and_belong_to_one_tenant(server, tenant):
    ids = {name: store(tenant, name)["id"] for name in "cab"}
    assert [secret["name"] for secret in tenant.pages("/v1/secrets", limit=2)] == ["a", "b", "c"]

    stranger = server.tenant(uuid.uuid4().hex)
    assert stranger.pages("/v1/secrets") == stranger.pages("/v1/audit") == []
    for path in ("/v1/secrets/a", f"/v1/secrets/{ids['a']}"):
        expect(stranger.get(path), 404)
        expect(stranger.post(f"{path}:rotate", json={"value": VALUE}), 404)
        expect(stranger.delete(path), 404)
    create = {"template": "base", "secrets": {"TOKEN": ids["a"]}}
    assert "TOKEN" in expect(stranger.post("/v1/sandboxes", json=create), 400)["message"]
    assert stranger.pages("/v1/sandboxes") == []


@pytest.mark.parametrize(
    ("field", "value", "status"),
    [
        ("name", "two words", 400),
        ("name", str(uuid.UUID(int=1)), 400),
        ("value", None, 422),
        ("value", "abc", 400),
        ("value", f"{VALUE}\r\nX-More: 1", 400),
        ("value", f"{VALUE} ", 400),
        pytest.param("value", VALUE * 400, 400, id="long"),
        ("hosts", [], 400),
        ("hosts", HOST, 422),
        ("hosts", ["*"], 400),
        ("hosts", [f"https://{HOST}"], 400),
        ("expires_at", "2040-02-30T00:00:00Z", 422),
        ("expires_at", "2040-01-01T00:00:00", 422),
        ("rate_limit_per_minute", -1, 400),
        ("expires", "2040-01-01T00:00:00Z", 422),
    ],
)
def test_a_bad_secret_is_refused_without_quoting_it(tenant, field, value, status):
    body = {"name": "demo", "value": VALUE, "hosts": [HOST], field: value}
    reply = tenant.post("/v1/secrets", json=body)
    assert expect(reply, status)["details"] == [{"key": "field", "value": field}]
    assert VALUE not in reply.text
    assert tenant.pages("/v1/secrets") == []


@pytest.mark.parametrize("time", ["1970-01-01T00:00:00Z", "0365-08-27T17:17:44+02:11"])
def test_an_expiry_long_past_is_still_an_expiry(tenant, time):
    body = {"name": "demo", "value": VALUE, "hosts": [HOST], "expires_at": time}
    created = expect(tenant.post("/v1/secrets", json=body), 201)
    assert created["expires_at"] == "1970-01-01T00:00:00.001Z"


def test_broken_json_is_not_quoted(tenant):
    headers = {"Content-Type": "application/json"}
    reply = tenant.post("/v1/secrets", content='{"value" "hunter2"}', headers=headers)
    assert "column 18" in expect(reply, 400)["message"]
    assert "hunter2" not in reply.text


def test_a_replay_is_recognised_by_a_fingerprint_that_confirms_no_guess(server, tenant):
    def send(path, status, **body):
        return expect(tenant.post(path, json=body, headers={"Idempotency-Key": "k"}), status)

    body = {"hosts": [HOST], "name": "demo", "value": VALUE}
    assert send("/v1/secrets", 201, **body) == send("/v1/secrets", 201, **body)
    send("/v1/secrets", 409, **{**body, "value": NEXT_VALUE})
    for _ in range(2):
        assert send("/v1/secrets/demo:rotate", 200, value=NEXT_VALUE)["version"] == 2

    guess = hashlib.sha256(json.dumps(body, separators=(",", ":")).encode()).hexdigest()
    assert files_holding(server, guess) == []
    assert len(tenant.pages("/v1/audit")) == 2


def test_a_guest_gets_a_placeholder_and_its_events_outlive_it(server, tenant, tenant_cli):
    secret = store(tenant)
    both = {"template": "base", "secrets": {"TOKEN": "demo"}, "env": {"TOKEN": "mine"}}
    expect(tenant.post("/v1/sandboxes", json=both), 400)
    with Sandbox.create(tenant, secrets={"TOKEN": "demo"}) as sandbox:
        assert tenant_cli.output("exec", sandbox.id, "printenv", "TOKEN") == secret["placeholder"]
        tenant.operate("PATCH", f"/v1/sandboxes/{sandbox.id}", json={"metadata": {"a": "b"}})
        rotate(tenant, "demo")
        expect(tenant.delete("/v1/secrets/demo"), 204)
        assert files_holding(server, secret["placeholder"]) != []
        assert files_holding(server, VALUE) == files_holding(server, NEXT_VALUE) == []

    events = tenant.pages("/v1/audit", limit=2)
    assert [event["action"] for event in reversed(events)] == [
        "secret.create",
        "sandbox.create",
        "sandbox.update",
        "secret.rotate",
        "secret.delete",
        "sandbox.delete",
    ]
    keys = server.api.pages("/v1/keys")
    assert {event["key_id"] for event in events} == {keys[-1]["id"]}
    assert tenant.pages("/v1/audit", sandbox_id=sandbox.id, limit=1) == [
        event for event in events if event["action"].startswith("sandbox.")
    ]
    assert server.api.pages("/v1/audit", sandbox_id=sandbox.id) == []
    expect(tenant.get("/v1/audit", params={"sandbox_id": "box"}), 400)

    assert json.loads(tenant_cli.output("audit", "--json", "-n", "2")) == events[1::-1]
    _heading, *rows = tenant_cli.output("audit", sandbox.id).splitlines()
    assert [row.split()[2] for row in rows] == [
        f"sandbox.{verb}" for verb in ("create", "update", "delete")
    ]


def test_changes_to_keys_are_audited(api):
    key = expect(api.post("/v1/keys", json={"tenant": "audited"}), 201)
    expect(api.put("/v1/tenants/audited/quota", json={"sandboxes": 1}))
    expect(api.delete(f"/v1/keys/{key['id']}"), 204)
    events = [event for event in api.pages("/v1/audit") if not event["sandbox_id"]]
    assert [(event["action"], event["target"]) for event in events[:3]] == [
        ("key.revoke", key["id"]),
        ("quota.set", "audited"),
        ("key.create", key["id"]),
    ]


def test_secrets_need_their_own_key(make_server):
    server = make_server()
    secret = store(server.api)
    server.kill()
    key_path = server.data_dir / "secrets.key"
    assert key_path.stat().st_mode & 0o777 == 0o600
    (server.home / "keys").mkdir(mode=0o700)
    moved = key_path.rename(server.home / "keys" / "moved.key")

    assert "key is missing" in server.refusal()
    assert not key_path.exists()
    assert "is missing" in server.refusal("--secrets-key", key_path)
    other = server.home / "other.key"
    other.write_text("ab" * 32)
    assert "is not the key" in server.refusal("--secrets-key", other)
    other.write_text("ab" * 31)
    assert "64 hexadecimal digits" in server.refusal("--secrets-key", other)

    moved.write_bytes(moved.read_bytes().upper().replace(b"\n", b" \r\n\r\n"))
    server.flags += ["--secrets-key", moved]
    server.start()
    assert rotate(server.api, secret["id"])["version"] == 2
    expect(server.api.delete("/v1/secrets/demo"), 204)
    server.stop()
    assert stored(server, "SELECT * FROM secrets") == []
    assert not key_path.exists()


def test_the_cli_sets_lists_and_removes(tenant, tenant_cli):
    def set_demo(*flags, value):
        return json.loads(tenant_cli.output("secret", "set", "demo", "--json", *flags, input=value))

    flags = ["--host", HOST, "--host", "*.example.org", "--rate", "9", "--expires", "1h"]
    created = set_demo(*flags, value=f"\ufeff{VALUE}\r\n\r\n".encode())
    assert created["expires_at"] > created["created_at"]
    assert set_demo(value=NEXT_VALUE.encode())["version"] == 2
    _heading, row = tenant_cli.output("secret", "ls").splitlines()
    assert row.split() == ["demo", created["id"], "2", "9", "-", f"{HOST},*.example.org"]
    assert tenant_cli.output("secret", "rm", "demo") == created["id"]
    assert "demo" in tenant_cli.complaint(1, "secret", "rm", "demo")
    assert tenant.pages("/v1/secrets") == []


@pytest.mark.parametrize(
    ("words", "value", "cause"),
    [
        (["demo"], VALUE.encode(), "--host"),
        (["demo", "--host", HOST], b"\n", "empty"),
        (["demo", "--host", HOST], f"{VALUE}\nmore".encode(), "one line"),
        (["demo", "--host", HOST], VALUE.encode("utf-16"), "plain text"),
        (["demo", VALUE, "--host", HOST], b"", "standard input"),
        ([f"demo={VALUE}", "--host", HOST], b"", "standard input"),
        (["a/b?c", "--host", HOST], VALUE.encode(), "name"),
        (["demo", "--host", HOST, "--expires", "soon"], VALUE.encode(), "--expires"),
    ],
)
def test_the_cli_says_what_is_wrong_with_a_secret(tenant_cli, words, value, cause):
    complaint = tenant_cli.complaint(1, "secret", "set", *words, input=value)
    assert cause in complaint
    assert VALUE not in complaint


@pytest.mark.parametrize("status", [0, 130])
def test_the_prompt_does_not_echo_and_restores_the_terminal(tenant, tenant_cli, status):
    master, slave = os.openpty()
    with (
        open(master, "r+b", buffering=0) as terminal,
        open(slave, "rb") as stdin,
        tenant_cli.start("secret", "set", "demo", "--host", HOST, stdin=stdin) as process,
    ):
        assert process.stderr.read(15) == b"Value of demo: "
        if status == 0:
            terminal.write(f"{VALUE}\n".encode())
        else:
            process.send_signal(signal.SIGINT)
        assert process.wait(deadline()) == status
        assert termios.tcgetattr(stdin)[3] & termios.ECHO
        terminal.write(b"!")
        assert terminal.read(100) == b"!"
    assert len(tenant.pages("/v1/secrets")) == (status == 0)


def test_secrets_and_audit_work_without_a_server(embedded, make_server):
    alone, unstarted = embedded
    alone.output("secret", "set", "demo", "--host", HOST, input=VALUE.encode())
    (secret,) = json.loads(alone.output("secret", "ls", "--json"))
    assert alone.output("run", "--secret", "A=demo", "printenv", "A") == secret["placeholder"]
    assert "`secrets.A`: no secret" in alone.complaint(125, "run", "--secret", "A=nothing", "true")
    actions = [event["action"] for event in json.loads(alone.output("audit", "--json"))]
    assert actions == ["secret.create", "sandbox.create", "sandbox.delete"]

    served = make_server(start=False, seeded=False)
    served.data_dir = unstarted.home
    assert "only for runs without a server" in served.start(ready=False).log
    assert served.api.pages("/v1/secrets") == []
