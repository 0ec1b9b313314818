"""Stages a few sandboxes, and saves each page of the console, light and dark, to look at.

usage, as root: PYTHONPATH=scripts/lib .venv/bin/python tests/e2e/console_tour.py DIRECTORY
"""

import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from harness import Server, builds
from harness.browser import Console, chromium
from harness.network.guest import policy
from harness.network.records import store_secret
from harness.network.world import API, World

GRAPH_SECONDS = 120
WORK = """
import itertools, time
held = []
for step in itertools.count():
    held = [*held, b"x" * 24_000_000] if step % 19 else held[:5]
    end = time.time() + (0.4, 0.9, 2.2, 1.6, 0.5, 0.2, 1.1)[step // 2 % 7]
    while time.time() < end:
        pass
    time.sleep(2)
"""
TRAFFIC = f"""
curl -s https://docs.example.org/guide/install
for n in 1 2 3; do curl -s -d '' -H "Authorization: Bearer $TOKEN" https://{API}/v1/messages; done
curl -s -d '' https://telemetry.example.com/collect
curl -s https://packages.example.org/simple/requests/
curl -s https://cdn.example.com/fixtures/users.json
"""
PROJECT = "mkdir src tests; cp /etc/os-release README.md; cp /bin/ls tool; ln -s src lib"
DOCKERFILE = "FROM base\nRUN python3 -m this\nWORKDIR /home/user/app\nRUN python3 --version"


def stage(server):
    """Returns the places worth a look, by name."""
    store_secret(server.api, "model-api", "not-a-real-key", API)
    server.tenant("acme")
    builds.build(server.api, "web-app", dockerfile=DOCKERFILE)
    server.create(name="nightly-evals").act("suspend")
    server.create(name="docs-preview").act("pause")
    agent = server.create(
        name="fix-login-test",
        metadata={"task": "4127", "branch": "fix/login"},
        network_policy=policy(API, {"wildcard_domain": "*.example.org"}),
        secrets={"TOKEN": "model-api"},
    )
    agent.sh(PROJECT)
    agent.checkpoint(name="dependencies installed")
    for sandbox in (agent, *agent.fork(2)):
        server.api.get(f"{sandbox.path}/usage")
    agent.output(["sh", "-c", 'python3 -c "$0" >/dev/null 2>&1 &', WORK])
    time.sleep(GRAPH_SECONDS)
    agent.sh(TRAFFIC)

    pages = ("sandboxes", "network", "checkpoints", "templates", "pools", "secrets", "keys")
    tabs = ("overview", "terminal", "files", "checkpoints", "network")
    return {
        **{page: page for page in pages},
        **{f"sandbox-{tab}": f"sandboxes/{agent.id}/{tab}" for tab in tabs},
        "template": "templates/web-app",
        "build": f"builds/{server.api.pages('/v1/builds')[0]['id']}",
    }


@contextmanager
def server_among_test_hosts():
    with tempfile.TemporaryDirectory() as directory, World(Path(directory)) as world:
        Path(directory).chmod(0o755)
        with closing(Server(*world.server_flags, **world.server_options)) as server:
            yield world, server.start()


def main(directory):
    with server_among_test_hosts() as (world, server), ExitStack() as stack:
        places = stage(server)
        with world.inside.entered():
            browser = stack.enter_context(chromium())
        for scheme in ("light", "dark"):
            with Console(browser, server, color_scheme=scheme, device_scale_factor=1.5) as console:
                console.sign_in(server.key)
                for name, place in places.items():
                    console.go(place)
                    console.page.wait_for_timeout(1500)
                    console.page.screenshot(path=Path(directory, f"{name}-{scheme}.png"))


if __name__ == "__main__":
    main(sys.argv[1])
