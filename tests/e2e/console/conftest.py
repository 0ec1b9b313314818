"""Fixtures of the console's tests."""

import pytest

from harness.browser import Console, chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def tab(browser, server):
    """A tab that has not signed in."""
    with Console(browser, server) as opened:
        yield opened


@pytest.fixture
def console(tab, server):
    """A tab with the shared server's admin key."""
    return tab.sign_in(server.key)
