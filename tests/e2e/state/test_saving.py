"""What differs between VMMs: each must hand over every page that has changed."""

import pytest

from harness import counter

# /dev/shm is memory only. The file on disk is read back past the guest's cache.
WRITE = "head -c 2000000 /dev/urandom | tee /dev/shm/{0} > ~/{0}"
COMPARE = "dd if=$HOME/{0} iflag=direct bs=1M status=none | cmp - /dev/shm/{0}"


def assert_holds(sandbox, *names):
    assert sandbox.sh("ls /dev/shm").split() == list(names)
    sandbox.sh("; ".join(COMPARE.format(name) for name in names))


@pytest.mark.kvm_short
def test_a_child_has_what_was_changed_before_and_after_a_suspend(fresh_sandbox):
    fresh_sandbox.sh("echo before > /dev/shm/words")
    fresh_sandbox.act("suspend")
    fresh_sandbox.act("wake")
    fresh_sandbox.sh("echo after >> /dev/shm/words")
    with fresh_sandbox.fork(1)[0] as child:
        assert child.sh("cat /dev/shm/words") == "before\nafter"


@pytest.mark.slow
def test_changes_add_up_across_checkpoints_forks_suspends_and_boots(fresh_sandbox):
    sandbox = fresh_sandbox
    counter.start(sandbox)
    sandbox.sh(WRITE.format("a"))
    first = sandbox.checkpoint()
    sandbox.sh(WRITE.format("b"))
    with sandbox.fork(1)[0] as child:
        assert_holds(child, "a", "b")
        assert counter.step(child) == 2

    sandbox.act("suspend")
    sandbox.act("wake")
    sandbox.sh(WRITE.format("c"))
    sandbox.act("pause")
    sandbox.act("suspend")
    sandbox.act("wake")
    assert_holds(sandbox, "a", "b", "c")

    sandbox.act("rollback", snapshot_name=first, auto_restart=True)
    assert_holds(sandbox, "a")
    assert counter.step(sandbox) == 2

    digest = sandbox.sh("sha256sum ~/a")
    sandbox.act("stop")
    sandbox.act("start")
    assert sandbox.sh("sha256sum ~/a") == digest
    sandbox.sh(WRITE.format("d"))
    sandbox.act("suspend")
    sandbox.act("wake")
    assert_holds(sandbox, "d")
