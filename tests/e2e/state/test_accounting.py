"""Every stored byte has an owner who is charged for it, or is removed."""

import math
import os
import shutil

import pytest

from harness import Sandbox, builds, expect, host, marks, stored, wait_until

MIB = 1 << 20
DISK_MIB = 8192


@pytest.fixture(scope="module")
def private(make_module_server):
    return make_module_server()


def charged_mib(server, tenant):
    return expect(server.api.get(f"/v1/tenants/{tenant}"))["usage"]["disk_mib"]


def test_stored_bytes_count_against_the_quota(private):
    with Sandbox.create(private.tenant("frugal")) as sandbox:
        sandbox.sh("head -c 6M /dev/urandom > ~/file")
        sandbox.act("suspend")
        (state,) = stored.states_by_owner(private).values()
        own_mib = sum(path.stat().st_blocks for path in state.iterdir()) * 512 / MIB
        assert own_mib > 12  # the file is on its disk and in its memory
        assert charged_mib(private, "frugal") == pytest.approx(own_mib, abs=1)

        # A checkpoint of a suspended sandbox is the same state, and is charged once.
        snapshot = sandbox.checkpoint()
        stored_mib = charged_mib(private, "frugal")
        assert stored_mib == pytest.approx(own_mib, abs=1)
        sandbox.act("wake")
        assert charged_mib(private.restart(), "frugal") == DISK_MIB + stored_mib

        quota = {"disk_mib": DISK_MIB + stored_mib + 5}
        expect(private.api.put("/v1/tenants/frugal/quota", json=quota))
        assert sandbox.attempt("checkpoint")["terminal_error_code"] == "quota_exceeded"
        stored.assert_tidy(private)
        expect(sandbox.api.delete(f"/v1/snapshots/{snapshot}"), 204)
        assert charged_mib(private, "frugal") == DISK_MIB

        sandbox.act("stop")
        disk_mib = (private.data_dir / "vms" / sandbox.id / "disk").stat().st_blocks * 512 / MIB
        assert charged_mib(private, "frugal") == math.ceil(disk_mib) >= 6
        private.restart()
        wait_until(lambda: charged_mib(private, "frugal") == math.ceil(disk_mib), "the same charge")
    assert charged_mib(private, "frugal") == 0


def test_a_wake_is_refused_if_checkpoints_have_taken_its_room(private):
    with Sandbox.create(private.tenant("cramped")) as sandbox:
        marks.write(sandbox, "saved")
        sandbox.act("suspend")
        snapshot = sandbox.checkpoint()
        expect(private.api.put("/v1/tenants/cramped/quota", json={"disk_mib": DISK_MIB}))
        assert sandbox.attempt("wake")["terminal_error_code"] == "quota_exceeded"

        expect(sandbox.api.delete(f"/v1/snapshots/{snapshot}"), 204)
        sandbox.act("wake")
        assert marks.read(sandbox) == ("saved", "saved")


def test_a_state_goes_with_its_last_user_and_a_stray_one_at_the_next_start(private):
    with private.create() as sandbox:
        marks.write(sandbox, "saved")
        sandbox.act("suspend")
        lasting = sandbox.checkpoint(lasting=True)
        sandbox.act("wake")
        sandbox.checkpoint()
        assert len(os.listdir(private.data_dir / "states")) == 2
    stored.assert_tidy(private)

    (state,) = stored.states_by_owner(private).values()
    stray = shutil.copytree(state, state.with_name("state_stray"), copy_function=os.link)
    os.chown(stray, state.stat().st_uid, state.stat().st_gid)
    stored.assert_tidy(private.restart())

    with private.create(template=lasting) as made:
        expect(private.api.delete(f"/v1/snapshots/{lasting}"), 204)
        wait_until(lambda: not state.exists(), "the state to be removed")
        made.act("suspend")
        made.act("wake")
        assert marks.read(made) == ("saved", "saved")


def test_a_fork_of_which_one_child_fails_leaves_none(make_server):
    server = make_server()
    parent = server.create()
    marks.write(parent, "parent")
    vms = server.data_dir / "vms"

    with host.stopped(*host.children(server.pid)):  # the launcher
        accepted = expect(server.api.post(f"{parent.path}:fork", json={"count": 3}), 202)
        wait_until(lambda: len(list(vms.glob("*/log"))) == 4, "the children to be prepared")
        (vms / max(set(os.listdir(vms)) - {parent.id}) / "disk").unlink()

    failure = server.api.finished(accepted["operation_id"])["terminal_error"]
    assert "a child did not start" in failure["message"]
    assert [one["id"] for one in server.api.pages("/v1/sandboxes")] == [parent.id]
    stored.assert_tidy(server)
    assert marks.read(parent) == ("parent", "parent")


@pytest.mark.slow
def test_one_tenants_shapes_neither_hold_up_nor_evict_anothers(make_server):
    server = make_server()
    flood, quiet = server.tenant("flood"), server.tenant("quiet")

    def begin(api, disk_mib):
        body = {"template": "base", "resources": {"memory_mib": 512, "disk_mib": disk_mib}}
        return expect(api.post("/v1/sandboxes", json=body), 202)["operation_id"]

    def finish(api, operation_id):
        operation = api.finished(operation_id)
        assert operation["state"] == "succeeded", operation
        api.operate("DELETE", f"/v1/sandboxes/{operation['target_id']}")
        return operation["completed_at"]

    floods = [begin(flood, 300 + i) for i in range(9)]
    served_at = finish(quiet, begin(quiet, 256))
    assert sum(finish(flood, one) < served_at for one in floods) <= 2

    def disks_mib():
        return {path.stat().st_size // MIB for path in server.data_dir.glob("bases/*/disk")}

    wait_until(lambda: 300 not in disks_mib(), "the flood's oldest base to go")
    assert disks_mib() >= {256, *range(301, 309)}


@pytest.mark.slow
def test_held_bases_refuse_only_further_bases(private):
    api = private.tenant("hoarder")
    shape = {**builds.SMALL, "memory_mib": 3072}
    fill = "dd if=/dev/zero bs=1M count=1100 | tr '\\0' x >/dev/shm/full; touch /tmp/full"
    large = {"dockerfile": "FROM base", "start": fill, "ready": "test -e /tmp/full"}
    builds.build(api, "tagged", dockerfile="FROM base")
    builds.build(api, "large", resources=shape, **large)
    held = [
        Sandbox.create(api, template="large", resources={**shape, "disk_mib": disk_mib})
        for disk_mib in (256, 257)
    ]
    for sandbox in held:
        sandbox.act("suspend")
    expect(api.delete("/v1/templates/large"), 204)
    quota = {"disk_mib": charged_mib(private, "hoarder") + DISK_MIB - 1}
    expect(private.api.put("/v1/tenants/hoarder/quota", json=quota))

    stock = Sandbox.create(api)
    assert charged_mib(private, "hoarder") > quota["disk_mib"]
    stock.delete()

    quota["disk_mib"] -= DISK_MIB - builds.SMALL["disk_mib"]
    expect(private.api.put("/v1/tenants/hoarder/quota", json=quota))
    for further in ({"template": "tagged"}, {"template": "base", "resources": builds.SMALL}):
        expect(api.post("/v1/sandboxes", json=further), 429)
    unbooted = {"dockerfile": "FROM base", "builder_resources": {"disk_mib": 256}}
    assert "quota of disk_mib" in builds.attempt(api, "new", start="true", **unbooted).failure
    for sandbox in (*held[0].fork(1), *held):
        sandbox.delete()
