"""The routes that list, show and delete snapshots."""

import os

import pytest

from harness import Sandbox, expect, wait_until


@pytest.fixture
def asleep(server, request):
    """A suspended sandbox, whose checkpoints cost no save, of a tenant that has nothing else."""
    with Sandbox.create(server.tenant(request.node.name[:64])) as sandbox:
        sandbox.act("suspend")
        yield sandbox


def ids(snapshots):
    return [snapshot["id"] for snapshot in snapshots]


def test_pages_are_newest_first_and_survive_a_deletion(asleep):
    api = asleep.api
    newest_first = [asleep.checkpoint(name=f"n{n}") for n in range(5)][::-1]
    with Sandbox.create(api) as other:
        foreign = other.checkpoint()
        assert ids(api.pages("/v1/snapshots", limit=2)) == [foreign, *newest_first]
        assert ids(api.pages(f"{asleep.path}/snapshots", limit=2)) == newest_first
        expect(api.get(f"{asleep.path}/snapshots/{foreign}"), 404)
        expect(api.delete(f"{asleep.path}/snapshots/{foreign}"), 404)
        assert (
            asleep.attempt("rollback", snapshot_name=foreign)["terminal_error_code"] == "not_found"
        )

    assert expect(api.get("/v1/snapshots?limit=5"))["next_cursor"] is None
    page = expect(api.get("/v1/snapshots?limit=2"))
    expect(api.delete(f"/v1/snapshots/{newest_first[1]}"), 204)
    rest = expect(api.get("/v1/snapshots", params={"cursor": page["next_cursor"]}))
    assert ids(page["data"] + rest["data"]) == newest_first
    for query in ("cursor=nonsense", "limit=many"):
        expect(api.get(f"/v1/snapshots?{query}"), 400)


def test_a_name_is_measured_in_characters(asleep):
    longest = "\N{CRAB}" * 64
    snapshot = asleep.checkpoint(name=longest)
    assert expect(asleep.api.get(f"/v1/snapshots/{snapshot}"))["label"] == longest
    asleep.act("rollback", snapshot_name=longest)
    for name in ("", "n" * 65):
        expect(asleep.api.post(f"{asleep.path}:checkpoint", json={"name": name}), 400)


def test_another_tenant_can_neither_see_nor_use_one(server, asleep):
    snapshot = asleep.checkpoint()
    stranger = server.tenant("stranger-to-snapshots")

    assert stranger.pages("/v1/snapshots") == []
    expect(stranger.get(f"{asleep.path}/snapshots"), 404)
    for path in (f"/v1/snapshots/{snapshot}", f"{asleep.path}/snapshots/{snapshot}"):
        expect(stranger.get(path), 404)
        expect(stranger.delete(path), 404)
        assert expect(asleep.api.get(path))["id"] == snapshot
    for verb in ("wake", "fork", "checkpoint", "rollback"):
        expect(stranger.post(f"{asleep.path}:{verb}", json={"snapshot_name": snapshot}), 404)
    accepted = expect(stranger.post("/v1/sandboxes", json={"template": snapshot}), 202)
    assert stranger.finished(accepted["operation_id"])["terminal_error_code"] == "not_found"


def test_deleting_frees_a_state_once_nothing_else_needs_it(server, fresh_sandbox):
    sandbox, api = fresh_sandbox, server.api

    def states():
        return set(os.listdir(server.data_dir / "states"))

    before = states()
    sandbox.sh("echo kept > file")
    snapshot = sandbox.checkpoint(name="only")
    (state,) = states() - before
    shown = expect(api.get(f"/v1/snapshots/{snapshot}"))
    assert (shown["label"], shown["sandbox_id"]) == ("only", sandbox.id)
    assert shown["size_bytes"] > 0

    sandbox.act("rollback", snapshot_name="only")
    expect(api.delete(f"{sandbox.path}/snapshots/{snapshot}"), 204)
    expect(api.delete(f"/v1/snapshots/{snapshot}"), 404)
    expect(api.delete("/v1/snapshots/only"), 400)
    assert sandbox.attempt("rollback", snapshot_name="only")["terminal_error_code"] == "not_found"

    sandbox.act("wake")
    assert sandbox.sh("cat file") == "kept"
    wait_until(lambda: state not in states(), "the state to be removed")
