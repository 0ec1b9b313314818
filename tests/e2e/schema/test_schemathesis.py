"""Requests that Schemathesis makes up from the OpenAPI document, valid and not."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import builds, contract, expect, settings
from harness.wait import deadline

pytestmark = [pytest.mark.slow, pytest.mark.schema]

HERE = Path(__file__).parent
PACKAGES = settings.ROOT / ".venv/schemathesis"
EXAMPLES = os.environ.get("AIRLOCK_TEST_EXAMPLES", "25")
TAGS = sorted({tag for _, _, operation in contract.operations() for tag in operation["tags"]})
# Room for one sandbox beside the two that `furnish` makes.
QUOTAS = ["--quota-sandboxes=3", "--quota-vcpu=3", "--quota-memory-mib=3072"]


def furnish(server, name):
    """Values for the parameters of paths, and the token of the session among them."""

    def post(path, status, **body):
        return expect(server.api.post(path, json=body), status)

    archive = builds.upload(server.api, builds.tar())
    build_id = builds.start(server.api, name, archive=archive)
    post(f"/v1/builds/{build_id}:cancel", 200)
    sandbox = server.create(network_policy={"egress": {"default_action": "deny"}})
    command = post(f"{sandbox.path}/commands", 201, command=["true"])
    checkpoint = sandbox.act("checkpoint")
    with sandbox.stream(["sleep", "inf"]) as events:
        started = next(event.json for event in events if event.type == "process_started")
    secret = post("/v1/secrets", 201, name=name, value="demo-value", hosts=["api.example.com"])
    return {
        "build_id": build_id,
        "key_id": post("/v1/keys", 201, tenant=name)["id"],
        "name": "base",
        "operation_id": checkpoint["id"],
        "process_id": started["process_id"],
        "sandbox_id": sandbox.id,
        "secret": secret["id"],
        "session_id": command["session_id"],
        "sha256": archive,
        "snapshot_id": checkpoint["result"]["controller_response"]["snapshot_id"],
        "tag": "latest",
        "tenant": name,
    }, command["attach"]["token"]


# A run uses things up and may raise quotas, so each has a server of its own.
@pytest.mark.parametrize("phases", ["examples,coverage", "fuzzing"])
@pytest.mark.parametrize("tag", TAGS)
def test_the_server_keeps_to_its_document(make_server, tmp_path, tag, phases):
    server = make_server(*QUOTAS, *builds.offline(tmp_path))
    kept, token = furnish(server, "kept")
    spare, _ = furnish(server, "spare")
    run = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "--no-color"),
            *("--config-file", HERE / "schemathesis.toml", "run", f"{server.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {server.key}"),
            *("--include-tag", tag, "--phases", phases),
            *("--seed", str(settings.SEED), "--max-examples", EXAMPLES),
        ],
        cwd=tmp_path,
        env={
            "PYTHONPATH": f"{PACKAGES}:{HERE.parent}",
            "PYTHONHASHSEED": "0",
            "SCHEMATHESIS_HOOKS": str(HERE / "hooks.py"),
            "SCHEMA_KEPT": json.dumps(kept),
            "SCHEMA_SPARE": json.dumps(spare),
            "SCHEMA_SESSION_TOKEN": token,
        },
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=deadline(900),
    )
    print(run.stdout)
    if run.returncode != 0:
        pytest.fail("Schemathesis has findings; see its output", pytrace=False)
    assert re.search(r"\b[1-9]\d* generated", run.stdout)
    expect(server.api.get("/v1/whoami"))
