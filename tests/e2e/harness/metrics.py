"""A server's metrics, as Prometheus would read them."""

import subprocess

from .settings import ROOT

PROMTOOL = ROOT / ".venv/bin/promtool"


def objections(page):
    """What `promtool check metrics` has against a page; empty if nothing."""
    done = subprocess.run(
        [PROMTOOL, "check", "metrics"], input=page, capture_output=True, text=True
    )
    return done.stdout + done.stderr or ("failed" if done.returncode else "")


def scrape(api):
    """Each series, written as on the page but without `airlock_`, and its value."""
    reply = api.get("/metrics")
    assert reply.status_code == 200, reply.text
    samples = [line.rpartition(" ") for line in reply.text.splitlines() if line[0] != "#"]
    series = {name.removeprefix("airlock_"): float(value) for name, _, value in samples}
    assert len(series) == len(samples), "a series is repeated"
    return series
