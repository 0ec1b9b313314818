"""Watchers, metadata and signed URLs, as their sandbox is saved and their server restarts."""

import e2b
import httpx
import pytest

from harness import Sandbox, sdk


def created(watcher):
    return [event.name for event in watcher.get_new_events() if event.type.value == "create"]


def test_a_suspend_keeps_watchers_and_urls_and_breaks_transfers(server, make_sbx):
    sbx = make_sbx()
    native = Sandbox(server.api, sdk.native_id(sbx.sandbox_id))
    sbx.commands.run("truncate -s 1G sparse")
    watcher = sbx.files.watch_dir("")
    sbx.files.write("before", "kept", metadata={"k": "v"})
    url = sbx.download_url("before")

    with sdk.plain_client(server, {}) as stranger:
        with stranger.stream("GET", sbx.download_url("sparse")) as transfer:
            native.act("suspend")
            with pytest.raises(httpx.TransportError):
                transfer.read()
        assert stranger.get(url).status_code == 502
        with pytest.raises(e2b.SandboxException, match="not found"):
            sbx.files.exists("before")

        native.act("wake")
        assert stranger.get(url).text == "kept"
    sbx.files.write("after", "")
    assert created(watcher) == ["before", "after"]
    assert sbx.files.get_info("before").metadata == {"k": "v"}


def test_only_a_right_signature_wakes_a_sandbox(server, make_sbx):
    sbx = make_sbx(lifecycle={"on_timeout": "pause", "auto_resume": True})
    url, form = sbx.upload_url("woken"), {"file": bytes(1 << 20)}
    sbx.pause()
    with sdk.plain_client(server, {}) as stranger:
        assert stranger.post(url.replace("woken", "other"), files=form).status_code == 401
        assert sbx.get_info().state == e2b.SandboxState.PAUSED
        assert stranger.post(url, files=form).status_code == 200
    assert sbx.files.get_info("woken").size == 1 << 20


def test_a_polled_watcher_outlives_the_server(make_server):
    private = make_server()
    with sdk.aimed_at(private):
        sbx = e2b.Sandbox.create(allow_internet_access=False)
        watcher = sbx.files.watch_dir("")
        sbx.files.write("before", "")
    private.restart()
    with sdk.envd_client(private, sbx) as envd:
        reply = envd.post(
            "/filesystem.Filesystem/GetWatcherEvents", json={"watcherId": watcher._watcher_id}
        )
    assert reply.json()["events"][0] == {"name": "before", "type": "EVENT_TYPE_CREATE"}
