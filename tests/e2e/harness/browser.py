"""The web console in headless Chromium."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from .wait import deadline

# No name resolves but those of the test's own server.
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *.localhost"
TAB = {"viewport": {"width": 1280, "height": 800}, "reduced_motion": "reduce"}
# Markup, a way out of an attribute, and a character that would show what follows backwards.
HOSTILE = "<img src=x onerror=alert(1)>\"'><b id=planted>&amp;\u202etxt.exe"
HOSTILE_AS_SHOWN = HOSTILE.replace("\u202e", "\\u202e")


@contextmanager
def chromium():
    """Playwright holds this thread's event loop meanwhile, so keep it to one module."""
    program = shutil.which("chromium")
    assert program, "there is no chromium on PATH"
    expect.set_options(timeout=deadline(30) * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=[ONLY_LOOPBACK, "--disable-gpu"]
        )


class Console:
    """One tab. Leaving its `with` block fails if anything in it has gone wrong unnoticed."""

    def __init__(self, browser, server, **options):
        self.server = server
        self.context = browser.new_context(**TAB | options)
        self.context.set_default_timeout(deadline(30) * 1000)
        self.page = self.context.new_page()
        self.problems = []
        self.page.on("pageerror", lambda error: self.problems.append(error.message))
        self.page.on("dialog", self._on_dialog)
        self.page.on("console", self._on_message)
        self.page.on("request", self._on_request)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        planted = self.page.locator("#planted").count()
        self.context.close()
        assert (self.problems, planted) == ([], 0)

    def _on_dialog(self, dialog):
        self.problems.append(f"a script ran: {dialog.message}")
        dialog.dismiss()

    def _on_message(self, message):
        """Chromium also logs each refusal of the API's, and those the console shows itself."""
        is_network = message.text.startswith(("Failed to load resource", "WebSocket connection"))
        if message.type == "error" and not is_network and "xterm.js: Parsing" not in message.text:
            self.problems.append(message.text)

    def _on_request(self, request):
        if not request.url.removeprefix("blob:").startswith(f"{self.server.url}/"):
            self.problems.append(f"it asked for {request.url}")

    def sign_in(self, key, place=""):
        self.page.goto(f"{self.server.url}/console#/{place}")
        self.page.get_by_label("API key").fill(key)
        self.page.keyboard.press("Enter")
        expect(self.button("Sign out")).to_be_visible()
        return self

    def go(self, place):
        self.page.goto(f"{self.server.url}/console#/{place}")

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def row(self, text, table=None):
        scope = self.page.get_by_role("table", name=table) if table else self.page
        return scope.get_by_role("row").filter(has_text=text)

    @property
    def dialog(self):
        return self.page.get_by_role("dialog")

    @property
    def terminal(self):
        return self.page.frame_locator("iframe").locator(".xterm-rows")

    def shows(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def choose(self, within, action):
        """From the menu of a row, or of the page's head."""
        within.get_by_role("button", name="Actions for").click()
        self.page.get_by_role("menuitem", name=action).click()

    def fill(self, fields):
        for label, value in fields.items():
            self.dialog.get_by_label(label, exact=True).fill(value)

    def submit(self, button, fields=None):
        """Returns once the dialog's form has succeeded."""
        self.fill(fields or {})
        self.button(button, self.dialog).click()
        expect(self.dialog.locator("form")).to_have_count(0)

    def open_terminal(self, sandbox):
        self.go(f"sandboxes/{sandbox.id}/terminal")
        expect(self.terminal).to_contain_text("$")

    def enter(self, line):
        self.page.keyboard.insert_text(line)
        self.page.keyboard.press("Enter")
