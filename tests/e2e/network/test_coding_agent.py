"""examples/coding_agent, against a git host that wants a token."""

import shutil

import pytest

from harness import Sandbox
from harness.examples import EXAMPLES, run_example
from harness.network.packages import git
from harness.network.records import store_secret
from harness.network.site import TOKEN
from harness.network.world import API

EXAMPLE = EXAMPLES / "coding_agent"


@pytest.mark.guest_only
def test_it_keeps_and_pushes_the_patch_whose_tests_pass(net_server, net_cli, world):
    repository = shutil.copytree(EXAMPLE / "project", world.directory / "git/slugs")
    git(repository, "init", "--quiet", "--initial-branch=main")
    git(repository, "add", "*.py")
    git(repository, "commit", "--quiet", "--no-gpg-sign", "--message=Begin")
    api = net_server.tenant("agent")
    store_secret(api, "git-token", TOKEN, API)

    words = [f"https://{API}/git/slugs", "git-token", *sorted(EXAMPLE.glob("patches/*.patch"))]
    done = run_example(net_cli.having(AIRLOCK_API_KEY=api.key), "coding_agent/agent.py", *words)
    assert done.returncode == 0, done.stderr

    (listed,) = api.pages("/v1/sandboxes")
    with Sandbox(api, listed["id"]) as kept:
        assert done.stdout.replace(kept.id, "sbx_...") in (EXAMPLES / "README.md").read_text()
        assert done.stdout.endswith(f"kept {kept.id}\n")
        head, configuration = kept.sh("cd project; git rev-parse HEAD; cat .git/config").split(
            "\n", 1
        )
    assert head == git(repository, "rev-parse", "fix")
    assert r"\w+" in git(repository, "show", "fix:slug.py")
    assert f"@{API}" in configuration
    assert TOKEN not in configuration
