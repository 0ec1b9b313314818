"""A server that was started before the snapshot, with no network, uses its sandbox's."""

import pytest

from harness import Sandbox
from harness.builds import build
from harness.network.guest import policy
from harness.network.world import API

# It loads its roots once, before it is ready.
RELAY = f"""
import http.server, ssl, urllib.request
roots = ssl.create_default_context()
class Relay(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(urllib.request.urlopen("https://{API}/", context=roots).status)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", 8000), Relay).serve_forever()
"""


@pytest.mark.slow
def test_a_start_command_makes_intercepted_calls(net_server, world):
    dockerfile = f"FROM base\nCOPY <<relay.py .{RELAY}relay.py\nCMD python3 relay.py"
    build(net_server.api, "relay", dockerfile=dockerfile, start_image_command=True, ready_port=8000)
    with Sandbox.create(net_server.api, template="relay", network_policy=policy(API)) as sandbox:
        assert not world.reached()
        assert sandbox.sh("curl -s -w '%{http_code}' 127.0.0.1:8000") == "200"
        assert world.reached() == {"allowed"}
