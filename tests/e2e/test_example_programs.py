"""The examples that need neither a test host nor the interpreter."""

import pytest

from harness.examples import run_example


@pytest.mark.guest_only
@pytest.mark.parametrize(
    "name, output",
    [("undo.sh", "ruined\na day of work\n"), ("mcp_client.py", "Hello, 42\n[exit code 0]\n")],
)
def test_an_example_prints_its_result_and_cleans_up(server, cli, name, output):
    api = server.tenant("examples")
    done = run_example(cli.having(AIRLOCK_API_KEY=api.key), name)
    assert (done.returncode, done.stdout) == (0, output), done.stderr
    assert api.pages("/v1/sandboxes") == []
