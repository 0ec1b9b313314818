"""The console's live view of egress, in a browser that runs beside the server."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from harness.browser import Console, chromium
from harness.network.guest import policy
from harness.network.host import ECHO_PORT
from harness.network.world import API, FORBIDDEN, SHARED

pytestmark = pytest.mark.guest_only


@pytest.fixture(scope="module")
def browser(shared_world):
    with ExitStack() as stack:
        with shared_world.inside.entered():
            launched = stack.enter_context(chromium())
        yield launched


@pytest.fixture
def console(browser, net_server):
    with Console(browser, net_server) as opened:
        yield opened.sign_in(net_server.key)


def allowed_of(guest):
    return guest.sandbox.api.get(f"{guest.sandbox.path}/network-policy").json()["egress"]["allow"]


def test_a_denial_appears_live_and_its_host_can_be_allowed(console, guest, world):
    path = "/<b/id=planted>"
    guest.allow(API, deny=[FORBIDDEN])
    console.go("network")
    console.page.get_by_role("radio", name="Denied").check()
    guest.fetch(f"https://{FORBIDDEN}/by-rule")
    expect(console.row("/by-rule")).to_contain_text("a deny rule matches it")
    expect(console.row("/by-rule").get_by_role("button")).to_have_count(0)

    assert [guest.fetch(f"https://{SHARED}{path}").status for _ in range(2)] == [403] * 2
    denial = console.row(f"GET {path}")
    expect(denial).to_contain_text("×2")
    console.button(f"Allow {SHARED}", denial).click()
    expect(console.dialog.get_by_label("Only this method")).to_be_checked()
    console.dialog.get_by_label("All HTTP and HTTPS").check()
    console.submit("Allow")
    expect(denial).to_contain_text("Now allowed")
    assert allowed_of(guest) == [{"domain": API}, {"domain": SHARED}]
    assert guest.fetch(f"https://{SHARED}").status == 200
    assert guest.fetch(f"https://{FORBIDDEN}").status == 403


@pytest.mark.parametrize(
    ("path", "prefix"),
    [
        ("/@scope%2fname", "/@scope/name"),
        ("/docs/a%20b/c", "/docs/"),
        ("/a;b", None),
        ("/docs/..;x", None),
        ("/docs/caf%e9", None),
        ("/@scope%2f..", None),
        pytest.param("/docs/" + "x" * 600, "/docs/", id="long"),
    ],
)
def test_a_request_is_allowed_by_as_much_of_its_path_as_a_rule_names(console, guest, path, prefix):
    guest.allow(API)
    console.go(f"sandboxes/{guest.sandbox.id}/network")
    assert guest.fetch(f"https://{SHARED}{path}").status == 403
    console.row(f"GET {path[:20]}").get_by_role("button").click()
    console.submit("Allow")
    _, rule = allowed_of(guest)
    assert rule.pop("path_prefix", None) == prefix
    assert rule == {"domain": SHARED, "ports": [443], "methods": ["GET"]}
    assert guest.fetch(f"https://{SHARED}{path}").status == 200


def test_a_rule_that_is_removed_while_the_console_adds_one_stays_removed(console, guest):
    def get_in_between(route):
        guest.allow(SHARED)
        route.continue_()

    guest.allow(FORBIDDEN)
    console.go(f"sandboxes/{guest.sandbox.id}/network")
    console.button("Allow hosts").click()
    console.page.route(
        f"**{guest.sandbox.path}",
        lambda route: (
            get_in_between(route) if route.request.method == "PATCH" else route.fallback()
        ),
    )
    console.submit("Allow", {"Hosts": API})
    assert allowed_of(guest) == [{"domain": SHARED}, {"domain": API}]


@pytest.mark.slow
def test_narrower_rules_and_the_policy_itself(console, guest, world):
    name = "narrow.example.org"
    guest.allow(API)
    console.go(f"sandboxes/{guest.sandbox.id}/network")
    guest.fetch(f"https://{name}/v1/only")
    console.row("GET /v1/only").get_by_role("button").click()
    console.submit("Allow")
    assert guest.fetch(f"https://{name}/v1/only").status == 200
    assert guest.fetch(f"https://{name}/v1/other").status == 403

    guest.tcp(API, ECHO_PORT).send(b"\0").rest()
    console.row(f"{API}:{ECHO_PORT}").get_by_role("button").first.click()
    console.submit("Allow")
    assert guest.tcp(API, ECHO_PORT).send(b"\0").receive()

    console.button(f"Remove {API}").click()
    console.submit("Remove")
    console.button("Allow hosts").click()
    console.submit("Allow", {"Hosts": "*.example.net, 203.0.113.0/24 db.example.com:5432"})
    assert allowed_of(guest)[1:] == [
        {"domain": API, "ports": [ECHO_PORT]},
        {"wildcard_domain": "*.example.net"},
        {"cidr": "203.0.113.0/24"},
        {"domain": "db.example.com", "ports": [5432]},
    ]

    console.shows("db.example.com:5432")
    console.button("Edit as JSON").click()
    guest.sandbox.set_policy(policy(SHARED))
    console.button("Apply").click()
    expect(console.dialog.get_by_role("alert")).to_contain_text("changed the policy meanwhile")
    assert allowed_of(guest) == [{"domain": SHARED}]
