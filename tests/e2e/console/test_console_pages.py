"""What people do in the console. network/test_console_egress.py has the network's part."""

import re
import socket
import uuid

import pytest
from playwright.sync_api import expect

import harness
from harness import Sandbox, marks
from harness.browser import HOSTILE, HOSTILE_AS_SHOWN, Console

pytestmark = pytest.mark.guest_only


@pytest.fixture
def folder(sandbox):
    """A new one in the shared sandbox's home."""
    return sandbox.sh("mktemp --directory ~/console.XXXXXX")


def test_signing_in_and_out(tab, server):
    page = tab.page
    page.goto(server.url)
    for typed, complaint in (("e2b_00", "unknown or has been revoked"), ("kéy ☃", "hex digits")):
        page.get_by_label("API key").fill(typed)
        tab.button("Sign in").click()
        expect(page.get_by_role("alert")).to_contain_text(complaint)

    tab.sign_in(f" {server.key} ", "keys")
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_have_text("Keys")
    assert server.key not in page.url + page.content()
    assert tab.context.storage_state() == {"cookies": [], "origins": []}

    tab.button("Sign out").click()
    expect(page.get_by_label("API key")).to_be_focused()
    assert page.evaluate("sessionStorage.length") == 0


@pytest.mark.slow
def test_a_new_tenant_is_told_what_to_do_and_sees_only_its_own(tab, tenant, sandbox):
    tab.sign_in(tenant.key)
    for place, text in {
        "sandboxes": "No sandboxes yet",
        "network": "No traffic yet",
        "checkpoints": "No checkpoints yet",
        "templates": "No builds since",
        "secrets": "No secrets yet",
        "keys": "Keys need an admin key",
        f"sandboxes/{sandbox.id}": "Not found",
        "templates/..": "No such page",
    }.items():
        tab.go(place)
        tab.shows(text)
    expect(tab.link("Pools")).to_have_count(0)


def test_a_sandbox_is_made_paused_and_deleted_by_keyboard(tab, tenant):
    page, keys = tab.page, tab.page.keyboard

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(40):
            keys.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        raise AssertionError(f"Tab never leads to {target}")

    tab.sign_in(tenant.key)
    tab_to(tab.button("New sandbox"))
    keys.press("Enter")
    expect(tab.dialog.get_by_label("Name")).to_be_focused()
    tab.enter(HOSTILE)
    expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE_AS_SHOWN)
    (listed,) = tenant.pages("/v1/sandboxes")
    assert listed["name"] == HOSTILE
    expect(page.get_by_role("figure", name="Memory")).to_contain_text(re.compile(r"peak \d+ MiB"))

    keys.type("gs")
    row = tab.row(HOSTILE_AS_SHOWN)
    expect(row).to_contain_text(re.compile(r"Running\d+%\d+ MiB"))
    keys.type("/nothing like it")
    tab.shows("Nothing matches")
    keys.press("Escape")

    menu = row.get_by_role("button")
    tab_to(menu)
    keys.press("Enter")
    expect(page.get_by_role("menuitem", name="Pause")).to_be_focused()
    keys.press("Enter")
    expect(row).to_contain_text("Paused")
    assert Sandbox(tenant, listed["id"]).state == "paused"
    # The list has been drawn anew several times by now.
    expect(menu).to_be_focused()

    for key in ("Enter", "ArrowUp", "Enter"):
        keys.press(key)
    expect(tab.button("Cancel")).to_be_focused()
    keys.press("Tab")
    keys.press("Enter")
    tab.shows("No sandboxes yet")
    assert tenant.pages("/v1/sandboxes") == []


def test_the_terminal_is_a_real_one_and_outlasts_a_reload(console, sandbox):
    keys, screen = console.page.keyboard, console.terminal
    console.open_terminal(sandbox)
    console.enter(r"kept=$((6 * 7)); printf 'café \e[38;2;1;2;3mtinted\e[m\n'")
    expect(screen).to_contain_text("café tinted")
    expect(screen.get_by_text("tinted", exact=True)).to_have_css("color", "rgb(1, 2, 3)")

    console.enter("echo asleep-$kept; sleep 1000")
    expect(screen).to_contain_text("asleep-42")
    keys.press("Control+c")
    expect(screen).to_contain_text("^C")

    console.page.set_viewport_size({"width": 1280, "height": 600})
    console.page.reload()
    expect(screen).to_contain_text("café tinted")
    console.enter("echo still $kept in $(tput lines)")
    expect(screen).to_contain_text(f"still 42 in {screen.locator('> div').count()}")

    keys.press("Shift+F6")
    expect(console.button("New shell")).to_be_focused()
    keys.press("Enter")
    expect(screen).not_to_contain_text("still 42")
    expect(screen).to_contain_text("$")
    keys.type("exit ${kept-3}\n")
    console.shows("The shell exited with status 3.")


def test_files_go_up_and_down_under_any_name(console, sandbox, folder):
    page, content = console.page, bytes(range(256)) * 4096
    inner = "a b&user=root#?%2e"
    console.go(f"sandboxes/{sandbox.id}/files")
    console.link(folder.rpartition("/")[2]).click()
    console.shows("This folder is empty")
    console.button("New folder").click()
    console.submit("Create", {"Name": inner})
    console.link(inner).click()
    console.shows("This folder is empty")

    def upload(data):
        with page.expect_file_chooser() as chooser:
            console.button("Upload").click()
        chooser.value.set_files({"name": HOSTILE, "mimeType": "text/html", "buffer": data})

    upload(HOSTILE.encode())
    row = console.row(HOSTILE_AS_SHOWN)
    console.button(HOSTILE_AS_SHOWN).click()
    expect(console.dialog.locator("pre")).to_have_text(HOSTILE_AS_SHOWN)
    page.keyboard.press("Escape")

    upload(content)
    console.submit("Replace")
    expect(row).to_contain_text("1 MiB")
    path = f"{folder}/{inner}/{HOSTILE}"
    assert sandbox.api.get(f"{sandbox.path}/files", params={"path": path}).content == content
    with page.expect_download() as download:
        row.get_by_role("button", name="Download").click()
    assert download.value.path().read_bytes() == content

    console.choose(row, "Rename")
    console.submit("Rename", {"New name": "plain"})
    console.choose(console.row("plain"), "Delete")
    console.submit("Delete")
    console.shows("This folder is empty")
    assert sandbox.output(["ls", f"{folder}/{inner}"]) == ""


@pytest.mark.slow
def test_secrets_and_keys(console, api, browser, server):
    name, value = f"console-{uuid.uuid4().hex[:8]}", "never-shown-again"
    console.go("secrets")
    console.button("New secret").click()
    console.fill({"Name": name, "Value": value, "Hosts": "not/a/host"})
    console.button("Save").click()
    expect(console.dialog.get_by_role("alert")).to_contain_text("not/a/host")
    console.submit("Save", {"Hosts": "api.example.com, *.example.org"})
    console.choose(console.row(name), "Rotate")
    console.submit("Rotate", {"Value": f"{value}-2"})
    expect(console.row(name)).to_contain_text("Version 2")
    stored = harness.expect(api.get(f"/v1/secrets/{name}"))
    assert set(stored["hosts"]) == {"api.example.com", "*.example.org"}
    assert value not in console.page.content()
    console.choose(console.row(name), "Delete")
    console.submit("Delete")
    harness.expect(api.get(f"/v1/secrets/{name}"), 404)

    console.link("Keys").click()
    console.button("New key").click()
    console.submit("Create", {"Name": HOSTILE, "Tenant": name})
    key = console.dialog.locator("code").inner_text()
    console.button("Done").click()
    with Console(browser, server) as other:
        other.sign_in(key)
        console.row(name).get_by_role("button", name="Revoke").click()
        console.submit("Revoke")
        other.shows("Your key is no longer accepted")

    console.link("Pools").click()
    expect(console.row("base")).to_contain_text("of 2")


@pytest.mark.slow
def test_the_theme_follows_the_system_until_one_is_chosen(console):
    page = console.page

    def is_dark():
        colour = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.get_by_role("radio", name="Light").check()
    page.reload()
    expect(page.get_by_role("radio", name="Light")).to_be_checked()
    assert not is_dark()


@pytest.mark.slow
def test_checkpoints_and_forks(tab, tenant):
    sandbox = Sandbox.create(tenant, name="parent")
    marks.write(sandbox, "before")
    tab.sign_in(tenant.key, f"sandboxes/{sandbox.id}/checkpoints")
    tab.button("New checkpoint").click()
    tab.submit("Save checkpoint", {"Name": HOSTILE})
    marks.write(sandbox, "after")
    tab.button("New fork").click()
    tab.submit("Fork")
    expect(tab.row("fork of parent", "Forks")).to_contain_text("Running")

    tab.button("Roll back", tab.row(HOSTILE_AS_SHOWN)).click()
    tab.submit("Roll back")
    child = Sandbox(tenant, tenant.pages("/v1/sandboxes")[0]["id"])
    assert (marks.read(sandbox), marks.read(child)) == (("before",) * 2, ("after",) * 2)


@pytest.mark.slow
def test_a_terminal_neither_undoes_a_suspend_nor_ends_by_it(tab, tenant):
    sandbox = Sandbox.create(tenant, idle_timeout="1h")
    tab.sign_in(tenant.key).open_terminal(sandbox)
    tab.enter("kept=42; echo set-$kept")
    expect(tab.terminal).to_contain_text("set-42")
    tab.button("Suspend").click()
    tab.shows("This sandbox is suspended")
    tab.link("Files").click()
    assert sandbox.state == "suspended"

    tab.link("Terminal").click()
    tab.button("Wake it").click()
    expect(tab.terminal).to_contain_text("set-42")
    tab.enter("echo still-$kept")
    expect(tab.terminal).to_contain_text("still-42")


@pytest.mark.slow
def test_a_build_is_followed_to_its_end(tab, tenant):
    tab.sign_in(tenant.key, "templates")
    tab.button("New build").click()
    tab.fill({"Template name": "made", "Dockerfile": "FROM base\nNONSENSE"})
    tab.button("Build").click()
    expect(tab.dialog.get_by_role("alert")).to_contain_text("Line 2")

    tab.submit("Build", {"Dockerfile": "FROM base\nRUN echo '<b id=plan''ted>'; exit 7"})
    expect(tab.page.get_by_role("log")).to_contain_text("<b id=planted>")
    expect(tab.page.get_by_role("alert")).to_contain_text("7")

    tab.go("templates")
    tab.button("New build").click()
    tab.submit("Build", {"Template name": "made", "Dockerfile": "FROM base\nRUN echo yes >/tmp/f"})
    expect(tab.button("New sandbox")).to_be_visible(timeout=harness.deadline(180) * 1000)
    tab.go("templates/made")
    tab.choose(tab.row("latest"), "Tag")
    tab.submit("Tag", {"Tag": "v1"})
    assert harness.expect(tenant.get("/v1/templates/made"))["tags"] == ["latest", "v1"]
    tab.choose(tab.page.locator(".page-head"), "Delete")
    tab.submit("Delete")
    harness.expect(tenant.get("/v1/templates/made"), 404)


@pytest.mark.slow
def test_without_xterm_the_terminal_says_what_to_do(console, sandbox):
    console.page.route("**/*.mjs", lambda route: route.abort())
    console.go(f"sandboxes/{sandbox.id}/terminal")
    console.shows(f"airlock shell {sandbox.id}")


@pytest.mark.slow
def test_a_flood_of_output_can_be_interrupted(console, sandbox):
    console.open_terminal(sandbox)
    # It hangs up while it draws, and then attaches again.
    with console.page.expect_websocket(timeout=harness.deadline(120) * 1000):
        # Each line fills the screen, which is slow to draw and quick to ask for.
        console.enter("""yes $'\\e#8'$(printf %0200d 0)""")
    console.page.keyboard.press("Control+c")
    console.enter("clear; echo over-$((6 * 7))")
    expect(console.terminal).to_contain_text("over-42", timeout=harness.deadline(120) * 1000)


@pytest.mark.slow
def test_the_console_waits_out_a_restart_of_the_server(browser, make_server):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = make_server("--listen", f"127.0.0.1:{port}")
    with server.create() as sandbox, Console(browser, server) as console:
        console.sign_in(server.key, "pools").shows("No pools")
        console.open_terminal(sandbox)
        console.enter("kept=42; echo set-$kept")
        expect(console.terminal).to_contain_text("set-42")
        server.stop()
        console.shows("What you see may be out of date")
        console.enter("echo typed-meanwhile-$kept")
        server.start()
        expect(console.terminal).to_contain_text("typed-meanwhile-42")
        expect(console.page.get_by_text("out of date")).to_have_count(0)
