"""Pausing, resuming, forking and snapshots, as E2B's SDKs ask for them."""

import uuid
from contextlib import ExitStack
from datetime import UTC, datetime

import e2b
import httpx
import pytest

from harness import Sandbox, expect, sdk, wait_until
from harness.ports import HTTP, Way, port_session, start_site


def output(sbx, command):
    return sbx.commands.run(command).stdout.strip()


def boot_id(sbx):
    return sbx.files.read("/proc/sys/kernel/random/boot_id")


def native_path(sbx):
    return f"/v1/sandboxes/{sdk.native_id(sbx.sandbox_id)}"


def await_native_state(api, sbx, state):
    wait_until(lambda: api.get(native_path(sbx)).json()["state"] == state, state)


def test_no_idle_rule_cuts_a_timeout_short(api, sbx):
    shown = expect(api.get(native_path(sbx)))
    assert (shown["expires_at"], shown["auto_lifecycle"]["stages"]) == (None, [])


def test_a_pause_keeps_processes_and_a_connect_starts_the_time_anew(api, make_sbx):
    made = make_sbx(timeout=1800)
    sleeper = made.commands.run("sleep 300", background=True)
    assert made.pause() is True
    assert made.pause() is False
    assert api.get(native_path(made)).json()["state"] == "suspended"
    assert (made.get_info().state, made.is_running()) == ("paused", False)
    with pytest.raises(e2b.TimeoutException):
        made.files.read("/etc/hostname")
    with pytest.raises(e2b.SandboxNotFoundException):
        made.set_timeout(60)

    made.connect(timeout=600)
    assert [process.pid for process in made.commands.list()] == [sleeper.pid]
    assert 300 < sdk.seconds_left(made) <= 600


def test_the_older_routes_tell_a_resume_from_a_running_sandbox(control, make_sbx):
    path = f"/sandboxes/{make_sbx().sandbox_id}"

    def post(action):
        body = {} if action == "pause" else {"timeout": 600}
        return control.post(f"{path}/{action}", json=body).status_code

    actions = ["resume", "pause", "resume", "connect", "pause", "connect"]
    assert [post(action) for action in actions] == [409, 204, 201, 200, 204, 201]


@pytest.mark.slow
def test_without_memory_the_disk_is_whole_after_a_reboot(make_sbx):
    made = make_sbx()
    boots = [boot_id(made)]
    made.files.write("first", "written just before")
    made.pause(mode="filesystem")
    boots.append(boot_id(made.connect()))

    made.pause()
    boots.append(boot_id(made.connect(on_resume="reboot")))
    assert made.files.read("first") == "written just before"
    assert len(set(boots)) == 3


@pytest.mark.parametrize(("keep_memory", "state"), [(True, "suspended"), (False, "stopped")])
def test_a_timeout_can_pause(api, make_sbx, keep_memory, state):
    ending = {"action": "pause", "keep_memory": keep_memory}
    made = make_sbx(timeout=1, lifecycle={"on_timeout": ending})
    await_native_state(api, made, state)
    with pytest.raises(e2b.TimeoutException):
        made.files.read("/etc/hostname")
    assert made.get_info().state == "paused"


def test_only_traffic_with_authority_resumes_a_sandbox(api, server, make_sbx):
    lifecycle = {"on_timeout": "pause", "auto_resume": True}
    made = make_sbx(timeout=1, lifecycle=lifecycle, network={"allow_public_traffic": False})
    await_native_state(api, made, "suspended")
    with sdk.plain_client(server, {"E2b-Sandbox-Id": made.sandbox_id}) as stranger:
        assert stranger.get("/health").status_code == 502
        assert stranger.get("/envs").status_code == 401
        assert stranger.get("/", headers={"E2b-Sandbox-Port": "8000"}).status_code == 403
    assert made.get_info().state == "paused"

    assert output(made, "echo awake") == "awake"
    assert 60 < sdk.seconds_left(made) <= 300


def test_a_request_to_a_port_resumes_only_what_has_its_memory(api, server, make_sbx):
    made = make_sbx(lifecycle={"on_timeout": "pause", "auto_resume": True})
    sandbox = start_site(Sandbox(api, sdk.native_id(made.sandbox_id)))
    by_session = Way.by_session(server, port_session(sandbox))
    by_host = Way.by_host(server, made.get_host(HTTP))
    for way in (by_session, by_host):
        made.pause()
        assert way.get().status_code == 200
    made.pause(mode="filesystem")
    assert [way.get().status_code for way in (by_session, by_host)] == [409, 502]
    assert made.get_info().state == "paused"


def test_a_create_that_is_cut_short_leaves_nothing(make_server):
    private = make_server(env={"AIRLOCK_CRASH_AT": "create:2"})
    body = {"templateID": "base", "autoPause": True, "allow_internet_access": False}
    with (
        sdk.plain_client(private, {"X-API-Key": private.key}) as client,
        pytest.raises(httpx.TransportError),
    ):
        client.post("/v2/sandboxes", json=body)
    private.kill()
    private.env = {}
    private.start()
    wait_until(lambda: "ended while the sandbox was starting" in private.log, "its failure")
    wait_until(lambda: not list(private.api.pages("/v1/sandboxes")), "its removal")


@pytest.mark.slow
def test_time_stands_still_in_a_pause_and_runs_after_a_native_wake(api, make_sbx):
    made = make_sbx()
    made.set_timeout(3)
    made.pause()
    later = make_sbx(timeout=3)
    wait_until(lambda: not later.is_running(), "a later timeout")
    assert made.get_info().state == "paused"

    api.operate("POST", f"{native_path(made)}:wake")
    wait_until(lambda: api.get(native_path(made)).status_code == 404, "the timeout")


def test_a_retention_ends_a_long_pause(api, control, make_sbx):
    made = make_sbx(lifecycle={"paused_retention": 7200})
    path = f"/sandboxes/{made.sandbox_id}"
    assert control.get(path).json()["expiresAt"] is None
    made.pause()
    expires = datetime.fromisoformat(control.get(path).json()["expiresAt"])
    assert 3600 < (expires - datetime.now(UTC)).total_seconds() <= 7200

    made.set_paused_retention(None)
    assert control.get(path).json()["expiresAt"] is None
    made.set_paused_retention(1)
    wait_until(lambda: api.get(native_path(made)).status_code == 404, "the retention's end")


def test_forks_are_independent_and_have_their_own_time_and_tokens(server, make_sbx):
    parent = make_sbx(timeout=1800, network={"allow_public_traffic": False})
    parent.files.write("state", "shared")
    end = parent.get_info().end_at
    with ExitStack() as made:
        first, second = map(made.enter_context, parent.fork(count=2, timeout=600))
        first.files.write("state", "changed")
        family = (parent, first, second)
        assert [member.files.read("state") for member in family] == ["shared", "changed", "shared"]
        assert len({member._envd_access_token for member in family}) == 3
        assert 300 < sdk.seconds_left(second) <= 600
        assert second.get_info().network["allow_public_traffic"] is False
        with sdk.envd_client(server, parent) as client:
            reply = client.get("/envs", headers={"E2b-Sandbox-Id": first.sandbox_id})
        assert reply.status_code == 401
    assert parent.get_info().end_at == end


def test_a_snapshot_outlives_its_source_and_a_name_means_the_newest(server, make_sbx):
    source, name = make_sbx(), f"named-{uuid.uuid4()}"
    source.files.write("state", "old")
    old = source.create_snapshot(name=name)
    source.files.write("state", "new")
    new = source.create_snapshot(name=name)
    source.kill()
    assert new.names == [f"{name}:default"]
    assert make_sbx(new.names[0]).files.read("state") == "new"
    copy = make_sbx(old.snapshot_id)

    pages = source.list_snapshots(limit=1)
    assert pages.next_items() == [new]
    assert [(item.snapshot_id, item.names) for item in pages.next_items()] == [
        (old.snapshot_id, [])
    ]
    assert not pages.has_next
    assert e2b.Sandbox.list_snapshots(name="unknown").next_items() == []

    key = expect(server.api.post("/v1/keys", json={"tenant": "e2b-other", "name": "t"}), 201)["key"]
    assert e2b.Sandbox.list_snapshots(api_key=key).next_items() == []
    assert e2b.Sandbox.delete_snapshot(new.snapshot_id, api_key=key) is False
    with pytest.raises(e2b.SandboxException, match="there is no snapshot"):
        make_sbx(new.snapshot_id, api_key=key)

    assert e2b.Template.exists(name)
    assert e2b.Sandbox.delete_snapshot(new.names[0]) is True
    assert e2b.Sandbox.delete_snapshot(old.snapshot_id) is False
    assert copy.files.read("state") == "old"


@pytest.mark.parametrize(
    ("action", "body", "named"),
    [
        ("snapshots", {"name": "base"}, "built-in"),
        ("snapshots", {"name": "a b"}, "`name`"),
        ("snapshots", {"memory": False}, "`memory`"),
        ("pause", {"requireHealthyGuest": True}, "`requireHealthyGuest`"),
        ("connect", {"timeout": 1, "cpuCount": 2}, "`cpuCount`"),
        ("fork", {"count": 101}, "`count`"),
    ],
)
def test_a_bad_request_is_refused_by_name(control, sbx, action, body, named):
    reply = control.post(f"/sandboxes/{sbx.sandbox_id}/{action}", json=body)
    assert (reply.status_code, named in reply.json()["message"]) == (400, True), reply.text
    assert sbx.is_running()
