"""The operator's ceiling, under a whole server."""

import json

from harness.network.guest import policy, puppet_in
from harness.network.records import audited
from harness.network.sdk_process import sdk_beside
from harness.network.world import API, FORBIDDEN, SHARED
from harness.sandbox import Sandbox
from harness.sdk import native_id


def test_no_request_through_either_api_widens_the_ceiling(make_server, world, tmp_path):
    path = tmp_path / "ceiling.json"
    path.write_text(json.dumps(policy(API, {"domain": SHARED, "methods": ["GET"]})))
    server = make_server(*world.server_flags, "--egress-ceiling", path, **world.server_options)
    with sdk_beside(server) as sdk:
        sandbox = Sandbox(server.api, native_id(sdk("Sandbox.create().sandbox_id")))

    with puppet_in(sandbox, world) as guest:
        refusal = guest.fetch(f"https://{FORBIDDEN}")
        assert (refusal.status, b"--egress-ceiling" in refusal.body) == (403, True)
        assert audited(sandbox, action="deny", host=FORBIDDEN)["rule"] == "ceiling"

        # Without interception, an allowed name would be a way to another on its address.
        guest.allow(FORBIDDEN, {"cidr": "0.0.0.0/0"}, default="allow", tls_interception="off")
        assert guest.fetch(f"https://{API}", host="example.org").status == 403
        assert guest.fetch(f"https://{SHARED}", "POST").status == 403
        assert not guest.can_fetch(f"https://{FORBIDDEN}")
        assert not guest.can_fetch(f"http://{world.forbidden.address}")
        assert world.allowed.requests == []
        assert guest.can_fetch(f"https://{API}")
        assert guest.can_fetch(f"https://{SHARED}")

        guest.allow(SHARED)
        assert not guest.can_fetch(f"https://{API}")
        assert world.reached() == {"allowed"}
        assert not any(FORBIDDEN in str(query) for query in world.dns.queries)

    path.write_text(json.dumps(policy(API)))
    server.restart()
    sandbox.set_policy(policy(API, SHARED))
    with puppet_in(sandbox, world) as guest:
        assert not guest.can_fetch(f"https://{SHARED}")
        assert guest.can_fetch(f"https://{API}")
