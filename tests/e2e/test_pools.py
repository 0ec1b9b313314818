"""Warm pools, and what happens without one."""

import os
import signal
import time

import pytest

from harness import expect, host, wait_until


def test_base_has_a_pool_by_default(server):
    assert server.pooled(2)


def test_a_pooled_vm_waits_paused_and_is_used_once(make_server, monkeypatch):
    server = make_server(pool=1)
    (first,) = server.pooled(1)
    assert expect(server.api.get("/v1/sandboxes"))["data"] == []
    expect(server.api.get(f"/v1/sandboxes/{first}"), 404)
    with monkeypatch.context() as patch, pytest.raises(TimeoutError):
        patch.setattr(host, "deadline", lambda: 3)
        host.ask_keeper(server, first, host.PING)

    with server.create() as sandbox:
        assert sandbox.id == first
        assert host.ask_keeper(server, first, host.PING) == host.OK
        # The guest's clock stood still for as long as it waited.
        before = time.time()
        assert before - 1 < float(sandbox.output(["date", "+%s.%N"])) < time.time() + 1
        assert os.getpriority(os.PRIO_PROCESS, server.jails()[first]) == os.nice(0)
        sandbox.sh("echo secret > /tmp/left")

    _, second = server.pooled(2)
    with server.create() as sandbox:
        assert sandbox.id == second != first
        assert sandbox.run(["cat", "/tmp/left"]).exit_code == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can undo a lowered priority")
def test_a_pool_fills_at_low_priority(make_server):
    server = make_server(pool=1, start=False).start(ready=False)
    (keeper,) = wait_until(lambda: server.jails().values(), "a VM to start")
    wait_until(lambda: os.getpriority(os.PRIO_PROCESS, keeper) > os.nice(0), "a low priority")
    server.pooled(1)
    wait_until(lambda: os.getpriority(os.PRIO_PROCESS, keeper) == os.nice(0), "the usual priority")


def test_a_miss_restores_the_snapshot(make_server):
    server = make_server(pool=0)
    with server.create() as sandbox:
        assert sandbox.sh("echo restored") == "restored"
        assert list(server.jails()) == [sandbox.id]
    assert "booting" not in server.log


@pytest.mark.slow
def test_a_pool_serves_only_its_shape(make_server):
    server = make_server("--pool", "base=1,memory=512,disk=1024", pool=0)
    (waiting,) = server.pooled(1)
    with server.create() as other:
        assert other.id != waiting
    with server.create(resources={"memory_mib": 512, "disk_mib": 1024}) as sandbox:
        assert sandbox.id == waiting


@pytest.mark.slow
def test_a_pooled_vm_that_dies_is_never_handed_out(make_server):
    server = make_server(pool=1)
    (dead,) = server.pooled(1)
    os.kill(host.vmm_of(server.jails()[dead]), signal.SIGKILL)
    wait_until(lambda: not (server.data_dir / "vms" / dead).exists(), "its removal")
    _, replacement = server.pooled(2)
    with server.create() as sandbox:
        assert sandbox.id == replacement


def test_a_server_that_stops_empties_its_pools(make_server):
    server = make_server(pool=1)
    server.pooled(1)
    server.stop()
    assert list((server.data_dir / "vms").iterdir()) == []
