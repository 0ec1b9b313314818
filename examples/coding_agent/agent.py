"""A coding agent's loop: agent.py REPOSITORY_URL SECRET PATCH...

Clones a repository once, tries each patch in a fork of its own, and keeps the first whose tests
pass, on the branch `fix`. The patches stand for what a model would propose. They run as untrusted
code, which can reach the git host alone and never holds the token.
"""

import base64
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx

TESTS = "python3 -m unittest"

api = httpx.Client(
    base_url=f"{os.environ['AIRLOCK_URL']}/v1",
    headers={"Authorization": f"Bearer {os.environ['AIRLOCK_API_KEY']}"},
    timeout=None,
)


def call(method: str, path: str, **options: Any) -> httpx.Response:
    reply = api.request(method, path, **options)
    if reply.is_error:
        sys.exit(reply.json()["message"])
    return reply


def operate(method: str, path: str, body: Any = None) -> Any:
    """Creating, forking and deleting are operations, which go on after the reply."""
    location = f"/operations/{call(method, path, json=body).json()['operation_id']}"
    operation: Any = {}
    while not operation.get("completed_at"):
        operation = call("GET", location, headers={"Prefer": "wait=30"}).json()
    if operation["state"] != "succeeded":
        sys.exit(operation["terminal_error"]["message"])
    return operation


def run(sandbox: str, script: str, **env: str) -> tuple[bool, str]:
    """Whether the script has succeeded, and its output."""
    body = {"command": ["sh", "-ec", script], "env": env, "timeout": "10m"}
    accept = {"Accept": "text/event-stream"}
    lines = call("POST", f"/sandboxes/{sandbox}/commands", json=body, headers=accept).iter_lines()
    events = [json.loads(line.removeprefix("data:")) for line in lines if line.startswith("data:")]
    output = b"".join(base64.b64decode(event.get("data_base64", "")) for event in events)
    return any(event.get("exit_code") == 0 for event in events), output.decode(errors="replace")


def require(sandbox: str, script: str, **env: str) -> None:
    succeeded, output = run(sandbox, script, **env)
    if not succeeded:
        sys.exit(output)


def passes(sandbox: str, patch: Path) -> bool:
    call("PUT", f"/sandboxes/{sandbox}/files?path=change.patch", content=patch.read_bytes())
    return run(sandbox, f"cd project; git apply --index ../change.patch; {TESTS}")[0]


def main(repository: httpx.URL, secret: str, patches: list[Path]) -> None:
    request = {
        "template": "base",
        "network_policy": {
            "egress": {"default_action": "deny", "allow": [{"domain": repository.host}]}
        },
        "secrets": {"TOKEN": secret},  # a placeholder, which the gateway replaces
        "idle_timeout": "1h",
        "idle_action": "delete",
    }
    parent = operate("POST", "/sandboxes", request)["target_id"]
    unwanted = [parent]
    try:
        location = str(repository).removeprefix("https://")
        require(parent, 'git clone "https://git:$TOKEN@$LOCATION" project', LOCATION=location)

        fork = operate("POST", f"/sandboxes/{parent}:fork", {"count": len(patches)})
        children = [result["sandbox_id"] for result in fork["result"]["results"]]
        unwanted += children

        with ThreadPoolExecutor() as pool:
            verdicts = list(pool.map(passes, children, patches))
        for patch, verdict in zip(patches, verdicts, strict=True):
            print(f"{patch.name}: tests {'pass' if verdict else 'fail'}")
        if not any(verdicts):
            sys.exit("no patch makes the tests pass")

        best = verdicts.index(True)
        unwanted.remove(children[best])
        publish = """cd project
            git -c user.name=Agent -c user.email=agent@example.com commit -m "Apply $PATCH"
            git push origin HEAD:fix"""
        require(children[best], publish, PATCH=patches[best].name)
        print(f"pushed the branch fix, and kept {children[best]}")
    finally:
        for sandbox in unwanted:
            operate("DELETE", f"/sandboxes/{sandbox}")


if __name__ == "__main__":
    if len(sys.argv) < 4 or not sys.argv[1].startswith("https://"):
        sys.exit("usage: agent.py https://HOST/REPOSITORY SECRET PATCH...")
    main(httpx.URL(sys.argv[1]), sys.argv[2], [Path(name) for name in sys.argv[3:]])
