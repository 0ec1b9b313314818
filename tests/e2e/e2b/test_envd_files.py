"""envd's files on the wire: what the SDKs do not send, or do not show."""

import gzip
import random
import socket
import uuid
from urllib.parse import parse_qsl, urlsplit

import e2b
import httpx
import pytest

from harness import sdk
from harness.wait import deadline, wait_until

RAW = {"Content-Type": "application/octet-stream"}
FORM = {"Content-Type": "multipart/form-data; boundary=B"}
GZIP = {"Content-Encoding": "gzip"}
END = b"--B--\r\n"


@pytest.fixture(scope="module")
def stranger(server):
    """A client with no key and no token."""
    with sdk.plain_client(server, {}) as client:
        yield client


def part(path, content=b"new", name="file"):
    head = f'--B\r\nContent-Disposition: form-data; name="{name}"'
    head += f'; filename="{path}"' if path else ""
    return head.encode() + b"\r\n\r\n" + content + b"\r\n"


def contents(sbx, here):
    return {entry.name: sbx.files.read(entry.path) for entry in sbx.files.list(here)}


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def rpc(envd, method, **request):
    return envd.post(f"/filesystem.Filesystem/{method}", json=request)


def test_ranges(sbx, envd, here):
    content = random.Random(1).randbytes(100_000)
    sbx.files.write(f"{here}/f", content)

    def get(value, **headers):
        reply = envd.get(
            "/files", params={"path": f"{here}/f"}, headers={"Range": value, **headers}
        )
        return reply.status_code, reply.headers.get("Content-Range"), reply.content

    assert get("bytes=2-4") == (206, "bytes 2-4/100000", content[2:5])
    assert get("bytes=10-") == (206, "bytes 10-99999/100000", content[10:])
    assert get("bytes=99990-200000") == (206, "bytes 99990-99999/100000", content[-10:])
    assert get("bytes=-3") == (206, "bytes 99997-99999/100000", content[-3:])
    assert get("bytes=100000-")[:2] == (416, "bytes */100000")
    assert get("bytes=0-1,5-6") == (200, None, content)
    assert get("bytes=2-4", **{"If-Range": '"tag"'}) == (200, None, content)


def test_a_download_has_its_length_and_cannot_run_in_a_browser(sbx, envd, here):
    for size in (0, 100_000):
        sbx.files.write(f"{here}/a é.html", bytes(size))
        headers = envd.get("/files", params={"path": f"{here}/a é.html"}).headers
        assert headers["Content-Length"] == str(size)
        assert headers["Content-Type"] == "application/octet-stream"
        assert headers["Content-Disposition"] == "attachment; filename*=UTF-8''a%20%C3%A9.html"
        assert headers.get_list("X-Content-Type-Options") == ["nosniff"]


def test_files_that_lie_about_their_size_arrive_whole(sbx):
    assert sbx.files.read("/proc/sys/kernel/ostype") == "Linux\n"
    assert sbx.files.read("/sys/class/net/lo/mtu") == "65536\n"
    assert len(sbx.files.read("/proc/kallsyms")) > 1 << 20


@pytest.mark.parametrize("new_size", ["40M", "24M"])
@pytest.mark.slow
def test_a_file_that_changes_meanwhile_has_its_first_size_or_fails(sbx, envd, here, new_size):
    sbx.commands.run(f"truncate -s 32M {here}/f")
    with envd.stream("GET", "/files", params={"path": f"{here}/f"}) as reply:
        sbx.commands.run(f"truncate -s {new_size} {here}/f")
        if new_size == "40M":
            assert len(reply.read()) == 32 << 20
        else:
            with pytest.raises(httpx.TransportError):
                reply.read()


def test_a_form_may_have_other_fields_and_gzip(sbx, envd, here):
    form = part(None, name="note") + part(f"{here}/a", b"1") + part(f"{here}/b", b"") + END
    reply = envd.post("/files", content=gzip.compress(form), headers=FORM | GZIP)
    assert reply.json() == [{"name": n, "path": f"{here}/{n}", "type": "file"} for n in "ab"]
    assert contents(sbx, here) == {"a": "1", "b": ""}


def test_a_bad_upload_names_its_cause_and_changes_nothing(sbx, envd, here):
    path = f"{here}/f"
    sbx.files.write(path, "old")
    packed = gzip.compress(b"new" * 100_000)
    uploads = {
        "Content-Type must be": ({}, b"new"),
        "only Content-Encoding": (RAW | {"Content-Encoding": "br"}, b"new"),
        "not valid gzip": (RAW | GZIP, packed[:-8] + bytes(8)),
        "before its gzip stream": (RAW | GZIP, packed[:-4]),
        "one boundary": ({"Content-Type": "multipart/form-data"}, part(path) + END),
        "before its last boundary": (FORM, part(path)),
        "no part named": (FORM, part(None, name="note") + END),
        'must be named "file"': (FORM, part(path, name="upload") + END),
        "belong to no file": (FORM | GZIP, gzip.compress(bytes(2 << 20) + part(path) + END)),
        "printable ASCII": (RAW | {"X-Metadata-A": "é".encode()}, b"new"),
        "1 to 246 bytes": (RAW | {"X-Metadata-" + "k" * 247: "v"}, b"new"),
    }
    for cause, (headers, body) in uploads.items():
        reply = envd.post("/files", params={"path": path}, headers=headers, content=body)
        assert reply.status_code == reply.json()["code"] == 400, cause
        assert cause in reply.json()["message"]
    assert "path" in envd.post("/files", headers=RAW, content=b"new").json()["message"]
    assert contents(sbx, here) == {"f": "old"}


@pytest.mark.parametrize(
    ("second", "cause"), [("a", "more than one file"), (".", "Is a directory")]
)
def test_a_form_keeps_the_files_before_its_failure(sbx, envd, here, second, cause):
    form = part(f"{here}/a", b"1") + part(f"{here}/{second}") + part(f"{here}/c") + END
    reply = envd.post("/files", content=form, headers=FORM)
    assert (reply.status_code, cause in reply.json()["message"]) == (400, True)
    assert contents(sbx, here) == {"a": "1"}


def test_an_upload_that_is_cut_short_changes_nothing(sbx, envd, here):
    sbx.files.write(f"{here}/f", "old")
    fields = {**envd.headers, **RAW, "Host": "localhost", "Content-Length": 2 << 20}
    head = f"POST /files?path={here}/f HTTP/1.1\r\n"
    head += "".join(f"{name}: {value}\r\n" for name, value in fields.items()) + "\r\n"
    with socket.create_connection((envd.base_url.host, envd.base_url.port), deadline()) as client:
        client.sendall(head.encode() + bytes(1 << 20))
        client.shutdown(socket.SHUT_WR)
        assert not client.recv(100).startswith(b"HTTP/1.1 200")
    assert contents(sbx, here) == {"f": "old"}


def test_a_signature_lends_only_what_it_covers(sbx, stranger, here):
    sbx.files.write_files([{"path": f"{here}/{name}", "data": name} for name in ("lent", "other")])
    signed = query_of(sbx.download_url(f"{here}/lent", use_signature_expiration=600))
    assert stranger.get("/files", params=signed).text == "lent"

    changed = [
        {**signed, "path": f"{here}/other"},
        {**signed, "username": "root"},
        {**signed, "signature": signed["signature"][:-1]},
        {**signed, "signature_expiration": str(int(signed["signature_expiration"]) + 1)},
        {**signed, "signature_expiration": "soon"},
        {"path": signed["path"], "signature": signed["signature"]},
        {"path": signed["path"]},
    ]
    assert [stranger.get("/files", params=query).status_code for query in changed] == [401] * 7
    assert stranger.post("/files", params=signed, headers=RAW, content=b"new").status_code == 401

    expired = stranger.get(sbx.download_url(f"{here}/lent", use_signature_expiration=-10))
    assert expired.json() == {"code": 401, "message": "signature is already expired"}


def test_a_signed_upload_keeps_to_its_path_and_user(sbx, stranger, here):
    form = part(f"{here}/elsewhere") + END
    reply = stranger.post(
        sbx.upload_url(f"{here}/f"), content=form, headers=FORM, auth=("root", "")
    )
    assert reply.status_code == 200
    assert [(entry.name, entry.owner) for entry in sbx.files.list(here)] == [("f", "user")]


def test_a_signature_or_a_token_finds_its_own_sandbox(sbx, make_sbx, stranger):
    other, name = make_sbx(), str(uuid.uuid4())
    for sandbox in (sbx, other):
        sandbox.files.write(name, sandbox.sandbox_id)
    for sandbox in (sbx, other):
        assert stranger.get(sandbox.download_url(name)).text == sandbox.sandbox_id
        token = {"X-Access-Token": sandbox._envd_access_token}
        assert (
            stranger.get("/files", params={"path": name}, headers=token).text == sandbox.sandbox_id
        )

    url = other.download_url(name)
    assert stranger.get(url, headers={"E2b-Sandbox-Id": other.sandbox_id}).status_code == 200
    assert stranger.get(url, headers={"E2b-Sandbox-Id": sbx.sandbox_id}).status_code == 401
    other.kill()
    assert stranger.get(url).status_code == 401
    assert stranger.get("/health", headers=token).status_code == 502


def test_a_removed_watcher_is_gone(envd, here):
    watcher = rpc(envd, "CreateWatcher", path=here).json()
    assert rpc(envd, "GetWatcherEvents", **watcher).json() == {"events": []}
    assert rpc(envd, "RemoveWatcher", **watcher).json() == {}
    for method in ("GetWatcherEvents", "RemoveWatcher"):
        assert rpc(envd, method, **watcher).json()["code"] == "not_found"


def test_a_watcher_that_has_lost_changes_says_so(make_sbx):
    small = make_sbx()
    small.commands.run("echo 16 > /proc/sys/fs/inotify/max_queued_events", user="root")
    watcher = small.files.watch_dir("/tmp")
    small.commands.run("cd /tmp; for i in {1..1000}; do : > $i; done")
    with pytest.raises(e2b.SandboxException, match="some are lost"):
        watcher.get_new_events()


def test_a_streamed_watch_is_kept_alive_and_ends_with_its_client(sbx, envd, here):
    def watchers():
        count = "ls -l /proc/*/fd 2>/dev/null | grep -c inotify || true"
        return int(sbx.commands.run(count, user="root").stdout)

    request = f'{{"path":"{here}"}}'.encode()
    with envd.stream(
        "POST",
        "/filesystem.Filesystem/WatchDir",
        headers={"Content-Type": "application/connect+json", "Keepalive-Ping-Interval": "1"},
        content=b"\0" + len(request).to_bytes(4, "big") + request,
    ) as reply:
        frames = reply.iter_raw()
        assert [next(frames)[5:] for _ in range(2)] == [b'{"start":{}}', b'{"keepalive":{}}']
        assert watchers() == 1
    wait_until(lambda: watchers() == 0, "the watcher to end")


def test_composing_is_refused_by_name(envd):
    reply = envd.post("/files/compose", json={})
    assert (reply.status_code, "not supported" in reply.json()["message"]) == (501, True)
