"""E2B's control plane: making, finding and ending sandboxes."""

import json
import shlex
import subprocess
import time
import uuid
from datetime import UTC, datetime, timedelta

import e2b
import pytest

from harness import expect, sdk, wait_until
from harness.settings import AIRLOCK


def listed(limit=None, order=None, **query):
    """The ids on each page."""
    pages = e2b.Sandbox.list(e2b.SandboxQuery(**query), limit=limit, order=order)
    ids = []
    while pages.has_next:
        ids.append([item.sandbox_id for item in pages.next_items()])
    return ids


def test_one_sandbox_is_visible_through_both_apis(api, make_sbx):
    made = make_sbx(metadata={"seen": "twice"})
    path = f"/v1/sandboxes/{sdk.native_id(made.sandbox_id)}"
    assert api.get(path).json()["metadata"] == {"seen": "twice"}
    assert made.kill() is True
    assert api.get(path).status_code == 404
    assert made.kill() is False


def test_a_wrong_key_is_refused():
    with pytest.raises(e2b.AuthenticationException):
        e2b.Sandbox.create(api_key="e2b_" + "0" * 40)


def test_env_prints_what_points_the_sdks_here(cli, server):
    lines = cli.output("env").splitlines()
    exported = dict(shlex.split(line)[1].split("=", 1) for line in lines[:-1])
    assert exported == json.loads(cli.output("env", "--json")) == sdk.variables(server)
    assert lines[-1] == "unset E2B_DEBUG"


def test_the_eval_of_env_fails_when_env_does(server):
    script = ["sh", "-c", 'eval "$("$0" env)"', AIRLOCK]
    statuses = [
        subprocess.run(script, env=server.client_env | {"AIRLOCK_API_KEY": key}).returncode
        for key in (server.key, "wrong")
    ]
    assert statuses == [0, 1]


def test_info_tells_what_was_asked_for(make_sbx):
    before = datetime.now(UTC) - timedelta(milliseconds=1)
    inbound = {"allow_public_traffic": False, "mask_request_host": "localhost:${PORT}"}
    info = make_sbx(timeout=1000, metadata={"a": "b"}, network=inbound).get_info()
    now = datetime.now(UTC)
    assert before <= info.started_at <= info.end_at - timedelta(seconds=1000) <= now
    assert (info.template_id, info.state, info.metadata) == ("base", "running", {"a": "b"})
    assert (info.cpu_count, info.memory_mb) == (1, 1024)
    assert (info.lifecycle["on_timeout"], info.lifecycle["auto_resume"]) == ("kill", False)
    assert inbound.items() <= info.network.items()


def test_lists_filter_sort_and_page(make_sbx):
    group = {"the group & =%20+": f"{uuid.uuid4()} ≤ 100%+a=b&c"}
    first, second = (make_sbx(metadata={**group, "n": str(n)}) for n in (1, 2))
    old, new = first.sandbox_id, second.sandbox_id
    assert listed(metadata=group) == [[new, old]]
    assert listed(metadata=group, limit=2) == [[new, old]]
    assert listed(metadata=group, limit=1) == [[new], [old]]
    assert listed(metadata=group, limit=1, order="asc") == [[old], [new]]
    assert listed(metadata={**group, "n": "1"}, template="base") == [[old]]
    assert listed(metadata=group, started_after=second.get_info().started_at) == [[new]]
    assert listed(metadata=group, template="other") == [[]]
    assert listed(metadata=group, state=[e2b.SandboxState.PAUSED]) == [[]]

    pages = e2b.Sandbox.list(e2b.SandboxQuery(metadata=group), limit=1)
    pages.next_items()
    second.kill()
    assert [item.sandbox_id for item in pages.next_items()] == [old]


def test_a_list_holds_no_token(control, sbx):
    for path in ("/sandboxes", "/v2/sandboxes"):
        text = control.get(path).text
        assert sbx.sandbox_id in text
        assert sbx._envd_access_token not in text
        assert sbx.traffic_access_token not in text


def test_another_tenant_sees_and_changes_nothing(server, sbx):
    created = expect(server.api.post("/v1/keys", json={"tenant": "e2b-other", "name": "test"}), 201)
    path = f"/sandboxes/{sbx.sandbox_id}"
    with sdk.plain_client(server, {"X-API-Key": created["key"]}) as other:
        assert other.get("/v2/sandboxes").json() == []
        latest = other.get("/sandboxes/metrics", params={"sandbox_ids": sbx.sandbox_id})
        assert latest.json() == {"sandboxes": {}}
        for reply in (
            other.get(path),
            other.get(f"{path}/metrics"),
            other.get(f"{path}/logs"),
            other.post(f"{path}/timeout", json={"timeout": 0}),
            other.post(f"{path}/connect", json={"timeout": 1}),
            other.delete(path),
        ):
            assert (reply.status_code, reply.json()["code"]) == (404, 404), reply.request
    assert sdk.seconds_left(sbx) > 60


def test_a_timeout_moves_either_way_and_then_kills(api, control, make_sbx):
    made = make_sbx(timeout=1000)
    made.set_timeout(2000)
    assert 1000 < sdk.seconds_left(made) <= 2000
    made.set_timeout(1)
    native = f"/v1/sandboxes/{sdk.native_id(made.sandbox_id)}"
    wait_until(lambda: api.get(native).status_code == 404, "the timeout")
    with pytest.raises(e2b.SandboxNotFoundException):
        made.connect()

    logs = control.get(f"/v2/sandboxes/{made.sandbox_id}/logs").json()["logs"]
    assert [entry["message"].removeprefix("sandbox.") for entry in logs] == [
        "create",
        "set_timeout",
        "set_timeout",
        "timeout",
    ]
    lines = control.get(f"/sandboxes/{made.sandbox_id}/logs").json()["logs"]
    assert json.loads(lines[-1]["line"])["message"] == "sandbox.timeout"


def test_connect_and_refresh_never_shorten(control, make_sbx):
    made = make_sbx(timeout=1800)
    end = made.get_info().end_at
    again = e2b.Sandbox.connect(made.sandbox_id)
    refreshes = f"/sandboxes/{made.sandbox_id}/refreshes"
    assert control.post(refreshes, json={"duration": 60}).status_code == 204
    assert again.get_info().end_at == end
    assert again._envd_access_token == made._envd_access_token

    made.connect(timeout=2400)
    assert 1800 < sdk.seconds_left(made) <= 2400
    assert control.post(refreshes, json={"duration": 3600}).status_code == 204
    assert 2400 < sdk.seconds_left(made) <= 3600


def test_connecting_gives_a_native_sandbox_no_timeout(sandbox):
    connected = e2b.Sandbox.connect(sdk.e2b_id(sandbox.id), timeout=1)
    assert sdk.seconds_left(connected) > 365 * 86400


def test_timeouts_and_tokens_survive_a_crash(make_server):
    private = make_server()
    with sdk.aimed_at(private):
        brief, lasting = (e2b.Sandbox.create(allow_internet_access=False) for _ in range(2))
        end = lasting.get_info().end_at
        brief.set_timeout(1)
    private.kill()
    time.sleep(1)
    with sdk.aimed_at(private.start()):
        wait_until(lambda: listed() == [[lasting.sandbox_id]], "the timeout that was missed")
        again = e2b.Sandbox.connect(lasting.sandbox_id, timeout=1)
        assert again.get_info().end_at == end
        assert again._envd_access_token == lasting._envd_access_token


def test_metrics_follow_the_guest(control, sbx):
    sample = wait_until(sbx.get_metrics, "a sample")[-1]
    assert sample.cpu_count == 1
    assert 0 <= sample.cpu_used_pct <= 100
    assert 0 < sample.mem_used < 2**29 < sample.mem_total < 2**30
    assert 0 <= sample.disk_used < 7 * 2**30 < sample.disk_total < 8 * 2**30
    assert sbx.get_metrics(end=sbx.get_info().started_at - timedelta(seconds=2)) == []
    latest = control.get("/sandboxes/metrics", params={"sandbox_ids": f"{sbx.sandbox_id},gone"})
    assert list(latest.json()["sandboxes"]) == [sbx.sandbox_id]


def test_templates_can_be_looked_up():
    assert e2b.Template.exists("base")
    assert not e2b.Template.exists("no-such-template")
    with pytest.raises(e2b.SandboxException, match="no template 'no-such-template'"):
        e2b.Sandbox.create("no-such-template", allow_internet_access=False)


@pytest.mark.parametrize(
    ("member", "value"),
    [
        ("mcp", {}),
        ("iam", {"tokens": {"a": {"audience": "example.com"}}}),
        ("volumeMounts", [{"name": "data", "path": "/data"}]),
    ],
)
def test_an_unsupported_field_is_refused_by_name(control, member, value):
    before = control.get("/v2/sandboxes").json()
    body = {"templateID": "base", "allow_internet_access": False, member: value}
    reply = control.post("/v2/sandboxes", json=body)
    assert reply.status_code == reply.json()["code"] == 400
    assert f"does not support `{member}`" in reply.json()["message"]
    assert control.get("/v2/sandboxes").json() == before


def test_an_unsupported_route_says_so():
    with pytest.raises(e2b.VolumeException, match="does not support volumes"):
        e2b.Volume.create("data")


@pytest.mark.parametrize("query", ["limit=0", "limit=101", "nextToken=abc", "colour=red"])
def test_a_bad_query_is_refused_by_name(control, query):
    reply = control.get(f"/v2/sandboxes?{query}")
    assert reply.status_code == 400
    assert f"`{query.partition('=')[0]}`" in reply.json()["message"]


@pytest.mark.parametrize(
    "path", ["/snapshots", "/secrets", "/sandboxes/{}/logs", "/v2/sandboxes/{}/logs"]
)
def test_no_list_ignores_a_filter(control, sbx, path):
    path = path.format(sbx.sandbox_id)
    assert control.get(path, params={"limit": 1}).status_code == 200
    reply = control.get(path, params={"colour": "red"})
    assert (reply.status_code, "filter `colour`" in reply.json()["message"]) == (400, True)
