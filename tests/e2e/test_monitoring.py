"""Metrics and the log, of a server that is set up by a config file."""

import json
import re

import pytest

from harness import Sandbox, expect, metrics, wait_until

CONFIG = """
# All but what the harness gives as flags.
listen = 127.0.0.1:1
log-format = json
public-metrics = true
pool = base=1
"""


def pool_gauge(server, name):
    series = metrics.scrape(server.api)
    (value,) = [v for k, v in series.items() if k.startswith(f'pool_{name}{{template="base",')]
    return value


def events(server, **wanted):
    lines = [json.loads(line) for line in server.log.splitlines()]
    return [line for line in lines if wanted.items() <= line.items()]


@pytest.fixture(scope="module")
def watched(make_module_server):
    """It has had a create from its pool and one beside it, and the first is suspended."""
    server = make_module_server(pool=None, start=False)
    (server.home / "airlock.conf").write_text(CONFIG)
    server.flags = ["--config", server.home / "airlock.conf"]
    server.start()
    wait_until(lambda: pool_gauge(server, "depth") == 1, "the pool to fill")
    first, second = [
        expect(
            server.api.post(
                "/v1/sandboxes", json={"template": "base"}, headers={"X-Request-Id": name}
            ),
            202,
        )
        for name in ("first", "second")
    ]
    server.first = Sandbox(server.api, first["sandbox_id"])
    server.first.act("suspend")
    assert server.first.attempt("pause")["state"] == "failed"
    server.api.finished(second["operation_id"])
    return server


def test_promtool_has_nothing_against_the_page(watched):
    page = watched.api.get("/metrics").text
    assert metrics.objections(page) == ""
    assert "_total" in metrics.objections(page.replace("requests_total", "requests"))


def test_metrics_follow_what_happened(watched):
    series = metrics.scrape(watched.api)
    assert series['create_duration_seconds_count{pool="hit"}'] == 1
    assert series['create_duration_seconds_bucket{pool="hit",le="+Inf"}'] == 1
    assert series['create_duration_seconds_count{pool="miss"}'] == 1
    assert series['create_duration_seconds_sum{pool="miss"}'] > 0
    assert series['operation_duration_seconds_count{kind="suspend"}'] == 1
    assert series['operation_failures_total{kind="pause"}'] == 1
    assert {k: v for k, v in series.items() if k.startswith("sandboxes") and v} == {
        'sandboxes{state="running"}': 1,
        'sandboxes{state="suspended"}': 1,
    }
    assert series["promised_memory_bytes"] == 1 << 30
    assert pool_gauge(watched, "target") == 1

    (state,) = watched.data_dir.glob("states/*")
    stored = sum(f.stat().st_blocks * 512 for f in state.iterdir() if f.name != "manifest.json")
    assert series['disk_used_bytes{use="states"}'] == stored
    assert 0 < series["disk_available_bytes"] < series["disk_size_bytes"]

    expect(watched.client().get("/v1/sandboxes"), 401)
    refused = 'http_requests_total{status="4xx"}'
    assert metrics.scrape(watched.api)[refused] == series[refused] + 1


def test_metrics_take_an_admin_key_unless_they_are_public(server, watched):
    expect(server.client().get("/metrics"), 401)
    expect(server.tenant("curious").get("/metrics"), 403)
    assert metrics.scrape(server.api)["maintenance"] == 0
    assert metrics.scrape(watched.client())["maintenance"] == 0


def test_a_request_id_leads_to_its_request_and_its_operation(watched):
    (request,) = events(watched, request_id="first", message="request")
    assert (request["method"], request["route"]) == ("POST", "/v1/sandboxes")
    assert (request["status"], request["client"], request["tenant"]) == (
        202,
        "127.0.0.1",
        "default",
    )

    (operation,) = events(watched, request_id="first", message="operation")
    assert (operation["kind"], operation["state"]) == ("create", "succeeded")
    assert (operation["pool"], operation["sandbox_id"]) == ("hit", watched.first.id)

    (failed,) = events(watched, kind="pause")
    assert (failed["level"], failed["error"]) == (
        "warning",
        "cannot pause a sandbox that is suspended",
    )
    assert events(watched, message="request", request_id=failed["request_id"])
    assert not events(watched, route="/healthz")


def test_the_log_has_routes_and_never_paths_or_keys(watched):
    reply = watched.api.delete(f"/v1/keys/{watched.key}?token=hidden")
    expect(reply, 400)
    (line,) = wait_until(
        lambda: events(watched, request_id=reply.headers["X-Request-Id"]), "a line"
    )
    assert (line["route"], line["error"]) == ("/v1/keys/{key_id}", "invalid_request")
    assert watched.key not in watched.log and "hidden" not in watched.log


def test_a_client_s_text_stays_inside_its_field(watched):
    name = 'a"b\\\n{"level":"error"} é'
    assert watched.first.attempt("rollback", snapshot_name=name)["state"] == "failed"
    (line,) = events(watched, kind="rollback")
    assert name.replace("\n", "?") in line["error"]


def test_the_text_format_has_the_same_fields(server, sandbox):
    expect(server.api.get(sandbox.path, headers={"X-Request-Id": "as-text"}))
    line = (
        r"Z info: request request_id=as-text method=GET route=/v1/sandboxes/\{sandbox_id\} "
        rf"status=200 duration_ms=\d+ client=127.0.0.1 tenant=default key_id=\S+ "
        rf"sandbox_id={sandbox.id}\n"
    )
    wait_until(lambda: re.search(line, server.log), "the request's line")


def test_a_level_leaves_out_what_is_below_it(make_server):
    server = make_server("--log-level", "warning")
    expect(server.api.get("/v1/sandboxes"))
    server.stop()
    assert " info: " not in server.log
