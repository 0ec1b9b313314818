"""Nothing that a guest writes or serves gets the console's origin, or its key."""

from urllib.parse import urlsplit

import e2b
import pytest
from playwright.sync_api import Error, expect

from harness import ports, sdk

pytestmark = pytest.mark.guest_only

PAGE = (
    "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nConnection: close\r\n\r\n"
    "<p>no script ran</p>"
    "<script>document.body.textContent = 'found ' + sessionStorage.length</script>"
)
GUEST_PAGE = f"/raw?{PAGE.encode().hex()}"

# Gives the directive that stopped the action.
REFUSED_BY = """action => new Promise(resolve => {
    addEventListener("securitypolicyviolation", event => resolve(event.effectiveDirective));
    const add = (tag, members) =>
        document.body.append(Object.assign(document.createElement(tag), members));
    const actions = {
        markup: () => add("div", {innerHTML: "<b id=planted>"}),
        handler: () => add("script", {text: "alert(1)"}),
        style: () => add("style", {textContent: "* { color: red }"}),
        fetch: () => fetch(`http://other.localhost:${location.port}/healthz`),
        own_fetch: () => fetch("/healthz"),
        image: () => add("img", {src: `http://other.localhost:${location.port}/healthz`}),
    };
    Promise.try(actions[action]).catch(() => {});
})"""


def test_the_policy_refuses_what_an_injection_would_try(console, sandbox):
    console.open_terminal(sandbox)
    page, frame = console.page.frames
    assert console.problems == []

    assert [page.evaluate(REFUSED_BY, action) for action in ("markup", "handler")] == [
        "require-trusted-types-for"
    ] * 2
    assert page.evaluate(REFUSED_BY, "style") == "style-src-elem"
    assert page.evaluate(REFUSED_BY, "fetch") == "connect-src"
    assert page.evaluate(REFUSED_BY, "image") == "img-src"

    assert frame.evaluate("origin") == "null"
    assert frame.evaluate(REFUSED_BY, "own_fetch") == "connect-src"
    for holder in ("window", "parent"):
        with pytest.raises(Error, match="SecurityError"):
            frame.evaluate(f"{holder}.sessionStorage.length")
    console.problems.clear()


def test_what_a_guest_prints_stays_on_the_screen(console, sandbox, server):
    console.open_terminal(sandbox)
    title = console.page.title()
    console.enter(
        r"printf '\e]0;taken\a\e]52;c;dGFrZW4=\a<b id=plan''ted><img src=x onerror=alert(1)>\n"
        rf"\e]8;;{server.url}/healthz\aa-li''nk\e]8;;\a\n'"
    )
    expect(console.terminal).to_contain_text("<b id=planted><img src=x onerror=alert(1)>")
    console.terminal.get_by_text("a-link").click(force=True)
    console.enter("echo done-$((6 * 7))")
    expect(console.terminal).to_contain_text("done-42")
    assert (console.page.title(), len(console.context.pages)) == (title, 1)


def test_a_guests_page_finds_no_key_even_in_the_consoles_tab(console, server, site):
    page, port = console.page, urlsplit(server.url).port
    on_own_host = f"http://{ports.HTTP}-{sdk.e2b_id(site.id)}.localhost:{port}"
    ports.expose(site, visibility="public")
    try:
        page.goto(on_own_host + GUEST_PAGE)
        expect(page.locator("body")).to_have_text("found 0")
        # Under a guest's host, this path is the guest's too.
        assert page.goto(f"{on_own_host}/console").json()["target"] == "/console"

        page.goto(on_own_host + GUEST_PAGE)
        with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
            page.set_content(f"<iframe src='{server.url}/console'></iframe>")
    finally:
        ports.expose(site)

    session = ports.port_session(site)
    page.set_extra_http_headers(session.authorization)
    page.goto(server.url + session.reply["attach"]["url"] + GUEST_PAGE)
    expect(page.locator("p")).to_have_text("no script ran")
    assert page.evaluate("origin") == "null"

    # The key was there to be found all along.
    page.set_extra_http_headers({})
    console.go("sandboxes")
    expect(console.button("Sign out")).to_be_visible()
    console.problems.clear()


def test_a_guests_file_on_the_apis_host_is_neither_page_nor_script(console, server):
    with sdk.aimed_at(server), e2b.Sandbox.create(allow_internet_access=False) as sandbox:
        sandbox.files.write("page.html", "<script>alert(1)</script>")
        sandbox.files.write("module.js", "alert(1)")
        page_url, module_url = map(sandbox.download_url, ("page.html", "module.js"))
        assert module_url.startswith(server.url)
        with pytest.raises(Error, match="Failed to fetch dynamically imported module"):
            console.page.evaluate("address => import(address)", module_url)
        assert "MIME type" in console.problems.pop()
        with console.page.expect_download():
            console.page.evaluate("address => location.assign(address)", page_url)
