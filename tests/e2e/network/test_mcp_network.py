"""What the operator gives a model's sandboxes."""

from harness.mcp_host import over_stdio
from harness.network.site import TOKEN_PARTS
from harness.network.world import API, FORBIDDEN


def test_a_fork_has_the_policy_and_secret_of_the_bridge(net_cli, world):
    with over_stdio(net_cli, "--allow", API, "--secret", "KEY=demo") as host:
        description = host.tools()["create_sandbox"].description
        assert f"only {API}." in description
        assert "$KEY" in description

        parent = host.create()
        (child,) = host.call("fork_sandbox", sandbox_id=parent).structured_content["sandbox_ids"]
        command = f'echo $KEY; curl -sH "Authorization: Bearer $KEY" https://{API}/echo {FORBIDDEN}'
        said = host.text("run_command", sandbox_id=child, command=command)
        for made in (parent, child):
            host.call("delete_sandbox", sandbox_id=made)
    assert '"authenticated": true' in said
    assert not any(part in said.encode() for part in TOKEN_PARTS)
    assert world.reached() == {"allowed"}
