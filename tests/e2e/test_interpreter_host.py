"""The server's part in the code interpreter, without its image. That is tested in interpreter/."""

import base64
import json
import shutil

from harness import BUILD_DIR, builds, expect, wait_until
from harness.cache import INTERPRETER, cache_without_interpreter
from harness.network.records import store_secret
from harness.ports import Way, port_session, start_site

PORT = 49999


def install_without(missing, directory):
    """The path of `airlock` in an installation that lacks one file."""
    directory.mkdir()
    for path in BUILD_DIR.glob("airlock*"):
        if path.name in ("airlock", "airlock-prepare"):  # which look beside their real selves
            shutil.copy(path, directory)
        elif path.name != missing:
            (directory / path.name).symlink_to(path)
    return directory / "airlock"


def test_first_use_prepares_it_and_a_failure_is_told_and_tried_again(make_server):
    server = make_server(start=False)
    cache = cache_without_interpreter(server.home / "cache")
    server.env = {"AIRLOCK_CACHE_DIR": str(cache)}
    server.program = install_without("airlock-interpreter.tar", server.home / "programs")
    server.start()

    def refusal(reference=INTERPRETER):
        return server.api.post("/v1/sandboxes", json={"template": reference}).text

    assert "is being prepared" in refusal()
    wait_until(lambda: "airlock-prepare failed" in refusal(), "the failure")
    assert "airlock-interpreter.tar" in server.log
    derived = builds.attempt(server.api, "derived", dockerfile=f"FROM {INTERPRETER}")
    assert "is being prepared" in derived.failure
    remedy = f"`{server.program.resolve()}-prepare --template {INTERPRETER} {cache.resolve()}`"
    wait_until(lambda: remedy in refusal(), "the second failure, with what root can run")

    base, stand_in = cache / "v1/templates/base", cache / "v1/templates" / INTERPRETER
    manifest = json.loads((base / "manifest.json").read_text()) | {"name": INTERPRETER}
    (made := cache / "made").mkdir()
    (made / "image.erofs").write_text("never booted")
    (made / "manifest.json").write_text(json.dumps(manifest))
    made.rename(stand_in)
    assert "has no release 'other'" in refusal(f"{INTERPRETER}:other")
    assert expect(server.api.get(f"/v1/templates/{INTERPRETER}"))["built_in"]


def test_only_a_cell_is_given_the_sandboxs_variables(server, make_sandbox):
    secret = store_secret(server.api, "for-a-cell", "never-in-a-guest", "api.example.com")
    sandbox = make_sandbox(env={"GIVEN": "two\r\nlines ≤"}, secrets={"TOKEN": "for-a-cell"})
    way = Way.by_session(server, port_session(start_site(sandbox, PORT), PORT))

    def told(path):
        reply = way.get(path, headers={"Airlock-Environment": "forged"})
        return expect(reply)["headers"].get("airlock-environment")

    variables = json.loads(base64.b64decode(told("/execute"), validate=True))
    assert variables["GIVEN"] == "two\r\nlines ≤"
    assert variables["TOKEN"] == sandbox.sh("printenv TOKEN") != "never-in-a-guest"
    assert told("/contexts") is None
    sandbox.delete()
    assert server.api.delete(f"/v1/secrets/{secret['id']}").is_success
