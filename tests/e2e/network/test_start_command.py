"""A server that was started before the snapshot, with no network, uses its sandbox's."""

from contextlib import closing

import pytest

from harness import Sandbox, Server
from harness.network.guest import policy
from harness.network.world import API
from harness.releases import make_layer, plant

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
def test_a_start_command_makes_intercepted_calls(world, server):
    base = next(server.data_dir.glob("pinned/image-*/image.erofs")).read_bytes()
    layers = [base, make_layer(f"cat >relay.py <<'PY'{RELAY}PY")]
    with closing(Server(*world.server_flags, pool=0, **world.server_options)) as private:
        private.seed_from(server)
        acme = private.start().tenant("acme")
        private.stop()
        plant(private, "acme", "relay", layers, start=["python3", "/relay.py"], ready_port=8000)
        private.start()
        with Sandbox.create(acme, template="relay", network_policy=policy(API)) as sandbox:
            assert not world.reached()
            assert sandbox.sh("curl -s -w '%{http_code}' 127.0.0.1:8000") == "200"
            assert world.reached() == {"allowed"}
