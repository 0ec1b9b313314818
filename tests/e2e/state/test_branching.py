"""Checkpoints and forks."""

from harness import Sandbox, counter, expect

FIRST_WORDS = (
    "head -c 16 /dev/urandom | od -An -tx1 | tr -d ' '; "
    "cat /proc/sys/kernel/random/uuid /etc/machine-id; hostname"
)


def test_rolling_back_restores_memory_and_disk_together(fresh_sandbox):
    sandbox = fresh_sandbox
    counter.start(sandbox)
    sandbox.sh("echo early > ~/file")
    sandbox.checkpoint(name="early")
    assert counter.step(sandbox) == 2
    sandbox.sh("echo late > ~/file")
    late = sandbox.checkpoint()

    sandbox.act("rollback", snapshot_name="early", auto_restart=True)
    assert (counter.step(sandbox), sandbox.sh("cat ~/file")) == (2, "early")

    assert sandbox.act("rollback", snapshot_name=late)["result"]["state"] == "suspended"
    sandbox.act("wake")
    assert (counter.step(sandbox), sandbox.sh("cat ~/file")) == (3, "late")

    assert sandbox.attempt("rollback", snapshot_name="never")["terminal_error_code"] == "not_found"
    assert counter.step(sandbox) == 4


def test_a_sandbox_from_a_checkpoint_outlives_its_source(api, fresh_sandbox):
    counter.start(fresh_sandbox)
    snapshot = fresh_sandbox.checkpoint()
    with Sandbox.create(api, template=snapshot) as made:
        fresh_sandbox.delete()
        made.act("suspend")
        made.act("wake")
        assert counter.step(made) == 2

    accepted = expect(api.post("/v1/sandboxes", json={"template": snapshot}), 202)
    assert api.finished(accepted["operation_id"])["terminal_error_code"] == "not_found"


def test_children_have_their_own_randomness_names_and_disks(fresh_sandbox):
    fresh_sandbox.sh("echo shared > ~/file")
    children = fresh_sandbox.fork(8)
    try:
        words = [word for one in (*children, fresh_sandbox) for word in one.sh(FIRST_WORDS).split()]
        assert len(set(words)) == 9 * 4
        children[0].sh("echo own > ~/file; sync")
        assert children[1].sh("cat ~/file") == fresh_sandbox.sh("cat ~/file") == "shared"
    finally:
        for child in children:
            child.delete()


def test_a_paused_or_suspended_parent_stays_so(fresh_sandbox):
    counter.start(fresh_sandbox)
    for verb, state in (("pause", "paused"), ("suspend", "suspended")):
        fresh_sandbox.act(verb)
        fresh_sandbox.checkpoint(name=state)
        with fresh_sandbox.fork(1)[0] as child:
            assert counter.step(child) == 2
        assert fresh_sandbox.state == state
    fresh_sandbox.act("rollback", snapshot_name="paused", auto_restart=True)
    assert counter.step(fresh_sandbox) == 2
