"""Guest ports of sandboxes that were made through E2B's API."""

import pytest

from harness import Sandbox, expect
from harness.ports import HTTP, Way, expose, start_site
from harness.sdk import native_id

TOKEN = "E2B-Traffic-Access-Token"
INTERPRETER_PORT = 49999


@pytest.fixture
def make_site(server, make_sbx):
    """An SDK's sandbox that runs the test site, and the same as the native API sees it."""

    def make(**options):
        sbx = make_sbx(**options)
        return sbx, start_site(Sandbox(server.api, native_id(sbx.sandbox_id)))

    return make


def test_ports_are_public_unless_an_exposure_says_otherwise(server, make_site):
    sbx, sandbox = make_site()
    host = sbx.get_host(HTTP)
    assert expect(Way.by_host(server, host).get())["headers"]["host"] == host

    interpreter = Way.by_host(server, sbx.get_host(INTERPRETER_PORT))
    token = {TOKEN: sbx.traffic_access_token}
    assert [interpreter.get(headers=sent).status_code for sent in ({}, token)] == [403, 502]

    def statuses():
        return [Way.by_host(server, host, sent).get().status_code for sent in ({}, token)]

    expose(sandbox)
    assert statuses() == [403, 200]
    expose(sandbox, verb="close")
    assert statuses() == [403, 502]


def test_a_fork_admits_nobody_whom_its_parent_keeps_out(server, make_site):
    parent, sandbox = make_site()
    private, closed, untouched = HTTP, 9001, 9002
    expose(sandbox, private)
    expose(sandbox, closed, verb="close")
    with parent.fork()[0] as child:
        token = {TOKEN: child.traffic_access_token}

        def status(port, sent):
            return Way.by_host(server, child.get_host(port), sent).get().status_code

        assert [status(port, {}) for port in (private, closed, untouched)] == [403, 403, 502]
        assert status(private, token) == 200


def test_private_ports_take_their_own_token_and_keep_it_from_the_guest(server, sbx, make_site):
    private, sandbox = make_site(network={"allow_public_traffic": False})
    token = private.traffic_access_token
    for way in (Way.by_host(server, private.get_host(HTTP)), Way.by_headers(server, sandbox.id)):
        for wrong in ("", sbx.traffic_access_token, private._envd_access_token):
            assert TOKEN in expect(way.get(headers={TOKEN: wrong}), 403)["message"]
        reply = way.get(headers={TOKEN: token, "X-Access-Token": private._envd_access_token})
        assert expect(reply)["target"] == "/"
        assert token not in reply.text
        assert private._envd_access_token not in reply.text


def test_the_host_can_be_masked(server, make_site):
    sbx, _ = make_site(network={"mask_request_host": "app.example.com:${PORT}"})
    seen = expect(Way.by_host(server, sbx.get_host(HTTP)).get())["headers"]
    assert seen["host"] == f"app.example.com:{HTTP}"
    assert seen["x-forwarded-host"] == sbx.get_host(HTTP)
