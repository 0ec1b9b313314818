"""E2B's control plane: making, finding and ending sandboxes."""

import json
import shlex

import e2b
import pytest

from harness import sdk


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
