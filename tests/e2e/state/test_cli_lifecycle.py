"""The client commands that change a sandbox's state, fork it and keep checkpoints."""

import json

import pytest

from harness import Sandbox, counter

NO_SUCH_SNAPSHOT = "snap_00000000-0000-7000-8000-000000000000"


def test_help(cli):
    assert "checkpoint ls" in cli.output("--help")
    shown = cli.output("checkpoint", "--help")
    assert "--lasting" in shown
    assert "Delete checkpoints" in shown
    assert "--count COUNT" in cli.output("fork", "-h")


@pytest.mark.parametrize(
    ("status", "cause", "words"),
    [
        (2, "missing", ["suspend"]),
        (2, "missing", ["checkpoint"]),
        (2, "missing", ["rollback", "ID"]),
        (1, "no sandbox", ["wake", "absent"]),
        (1, "whole number", ["fork", "ID", "--count", "many"]),
        (1, "from 1 to 100", ["fork", "ID", "-n", "0"]),
        (1, "no checkpoint 'never'", ["rollback", "ID", "never"]),
        (1, "not UTF-8", ["rollback", "ID", "\udcff"]),
        (1, "interval", ["checkpoint", "every", "ID", "often"]),
        (1, "not UTF-8", ["checkpoint", "every", "ID", "\udcff"]),
        (1, "needs a time", ["checkpoint", "every", "ID", "never", "--keep", "2"]),
        (1, "not a checkpoint's ID", ["checkpoint", "rm", "../keys"]),
        (1, "no snapshot", ["checkpoint", "rm", NO_SUCH_SNAPSHOT]),
        (1, "no snapshot", ["create", "--template", NO_SUCH_SNAPSHOT]),
    ],
)
def test_a_mistake_is_named(cli, sandbox, status, cause, words):
    assert cause in cli.complaint(status, *(sandbox.id if w == "ID" else w for w in words))


def test_each_verb_leads_to_its_state(cli, make_sandbox):
    sandbox = make_sandbox(name="verbs")
    journey = {
        "pause": "paused",
        "resume": "running",
        "suspend": "suspended",
        "restore": "running",
        "stop": "stopped",
        "start": "running",
        "kill": "stopped",
    }
    for verb, state in journey.items():
        (shown,) = json.loads(cli.output(verb, "--json", "verbs"))
        assert (shown["id"], shown["state"], sandbox.state) == (sandbox.id, state, state)
    assert "verbs: cannot pause a sandbox that is stopped" in cli.complaint(1, "pause", "verbs")


def test_a_failure_does_not_spare_the_other_sandboxes(cli, fresh_sandbox):
    done = cli("suspend", "absent", fresh_sandbox.id)
    assert (done.returncode, done.stdout.decode().split()) == (1, [fresh_sandbox.id])
    assert fresh_sandbox.state == "suspended"
    assert cli.output("wake", fresh_sandbox.id) == fresh_sandbox.id
    assert fresh_sandbox.state == "running"


def test_fork_prints_the_children(api, cli, fresh_sandbox):
    counter.start(fresh_sandbox)
    ids = cli.output("fork", fresh_sandbox.id, "-n", "2").split()
    ids += [child["id"] for child in json.loads(cli.output("fork", "--json", fresh_sandbox.id))]
    assert [counter.step(Sandbox(api, child)) for child in ids] == [2, 2, 2]
    cli.output("rm", *ids)


def test_checkpoints_are_made_listed_used_and_deleted(api, cli, fresh_sandbox):
    box = fresh_sandbox.id
    counter.start(fresh_sandbox)
    first = cli.output("checkpoint", box, "--name", "first")
    counter.step(fresh_sandbox)
    kept = json.loads(cli.output("checkpoint", "--lasting", "--json", box))
    assert json.loads(cli.output("checkpoint", "ls", "--json", box))[0] == kept
    rows = [line.split()[:4] for line in cli.output("checkpoint", "ls", box).splitlines()]
    assert rows[1:] == [[kept["id"], "-", box, "lasting"], [first, "first", box, "manual"]]

    assert cli.output("rollback", box, "first") == box
    assert counter.step(fresh_sandbox) == 2
    shown = json.loads(cli.output("rollback", "--suspended", "--json", box, kept["id"]))
    assert shown["state"] == "suspended"

    cli.output("rm", box)
    assert {first, kept["id"]} & set(cli.output("checkpoint", "ls", "-q").split()) == {kept["id"]}
    with Sandbox(api, cli.output("create", "--template", kept["id"])) as made:
        assert cli.output("checkpoint", "rm", kept["id"]) == kept["id"]
        assert kept["id"] not in cli.output("checkpoint", "ls")
        assert counter.step(made) == 3


def test_rolling_checkpoints_are_switched_on_and_off(cli, fresh_sandbox):
    words = ("checkpoint", "every", fresh_sandbox.id)
    shown = json.loads(cli.output(*words, "1h", "--keep", "2", "--json"))
    assert shown["rolling_snapshots"] == {"interval": "3600s", "keep": 2}
    assert cli.output(*words, "Never") == fresh_sandbox.id
    assert fresh_sandbox.get()["rolling_snapshots"] is None
