"""Checkpoints that a sandbox takes by itself."""

import time

import pytest

from harness import Sandbox, counter, expect, wait_until


def rolling(sandbox):
    """Their ids, newest first."""
    listed = sandbox.api.pages(f"{sandbox.path}/snapshots")
    return [snapshot["id"] for snapshot in listed if snapshot["retention_tier"] == "rolling"]


def await_another(sandbox):
    known = set(rolling(sandbox))
    wait_until(lambda: set(rolling(sandbox)) - known, "a rolling checkpoint")


def test_the_newest_are_kept_and_can_be_rolled_back_to(fresh_sandbox):
    sandbox = fresh_sandbox
    counter.start(sandbox)
    manual = sandbox.checkpoint()
    assert counter.step(sandbox) == 2
    expires_at = sandbox.get()["expires_at"]

    enabled = sandbox.act("enable_snapshots", interval="1s", keep=2)
    assert enabled["kind"] == "enable_sandbox_snapshots"
    assert sandbox.get()["rolling_snapshots"] == {"interval": "1s", "keep": 2}
    oldest = wait_until(lambda: rolling(sandbox), "a rolling checkpoint")[-1]
    wait_until(lambda: oldest not in rolling(sandbox), "the oldest to go")
    assert sandbox.get()["expires_at"] == expires_at, "they are no use of the sandbox"

    sandbox.act("pause")
    kept = rolling(sandbox)
    assert len(kept) == 2
    time.sleep(1.5)
    assert rolling(sandbox) == kept
    sandbox.act("enable_snapshots", interval="1s", keep=1)
    assert rolling(sandbox) == kept[:1]
    expect(sandbox.api.get(f"/v1/snapshots/{manual}"))

    assert sandbox.act("disable_snapshots")["kind"] == "disable_sandbox_snapshots"
    assert sandbox.get()["rolling_snapshots"] is None
    sandbox.act("resume")
    assert counter.step(sandbox) == 3
    time.sleep(1.5)
    assert rolling(sandbox) == kept[:1]
    sandbox.act("rollback", snapshot_name=kept[0], auto_restart=True)
    assert counter.step(sandbox) == 3


def test_they_go_on_after_a_crash_and_after_a_sleep(make_server):
    server = make_server()
    sandbox = server.create()
    sandbox.act("enable_snapshots", interval="1s")
    server.kill()
    server.start()
    sandbox = Sandbox(server.api, sandbox.id)
    await_another(sandbox)

    expect(server.api.post(f"{sandbox.path}:set_timeout", json={"timeout": "1s"}))
    wait_until(lambda: sandbox.state == "suspended", "the idle rule to find a gap")
    expect(server.api.post(f"{sandbox.path}:set_timeout", json={"timeout": "1h"}))
    sandbox.act("wake")
    await_another(sandbox)


def test_the_defaults(fresh_sandbox):
    fresh_sandbox.act("enable_snapshots")
    assert fresh_sandbox.get()["rolling_snapshots"] == {"interval": "600s", "keep": 6}


@pytest.mark.parametrize(
    ("field", "value", "status"), [("interval", "0.5s", 422), ("keep", 0, 400), ("keep", 51, 400)]
)
def test_a_bad_schedule_names_its_field(sandbox, field, value, status):
    response = sandbox.api.post(f"{sandbox.path}:enable_snapshots", json={field: value})
    assert expect(response, status)["details"] == [{"key": "field", "value": field}]
    assert sandbox.get()["rolling_snapshots"] is None
