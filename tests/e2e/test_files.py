"""The file routes."""

import base64
import hashlib
import random
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from harness import expect
from harness.memory import bounded_memory, wait_until_stalled

MIB = 2**20
NO_SUCH_PATH = [{"key": "resource", "value": "path"}]


def encoded(content):
    return base64.b64encode(content).decode()


class Files:
    def __init__(self, sandbox):
        self.api = sandbox.api
        self.url = f"{sandbox.path}/files"

    def post(self, verb, key=None, **body):
        headers = {"Idempotency-Key": key} if key else {}
        return self.api.post(f"{self.url}:{verb}", json=body, headers=headers)

    def write(self, path, content, **body):
        return self.post("write", path=path, data_base64=encoded(content), **body)

    def stat(self, path):
        return expect(self.post("stat", path=path))["entry"]

    def names(self, path, **body):
        entries = expect(self.post("list", path=path, **body))["entries"]
        return [entry["path"].removeprefix(f"{path}/") for entry in entries]

    def put(self, path, content, **query):
        return self.api.put(self.url, params={"path": path, **query}, content=content)

    def get(self, path, **query):
        return self.api.get(self.url, params={"path": path, **query})

    def content(self, path, **query):
        return self.get(path, **query).raise_for_status().content


@pytest.fixture
def files(sandbox):
    return Files(sandbox)


@pytest.fixture
def here(files):
    """A new directory."""
    path = f"/home/user/{uuid.uuid4()}"
    expect(files.post("mkdir", path=path))
    return path


@pytest.mark.parametrize("size", [0, 1, 32 * 1024, 32 * 1024 + 1, MIB + 7])
def test_raw_bytes_arrive_both_ways(sandbox, files, here, size):
    content = random.Random(size).randbytes(size)
    assert expect(files.put(f"{here}/f", content)) == {"bytes_written": size}
    assert sandbox.sh(f"md5sum < {here}/f").split()[0] == hashlib.md5(content).hexdigest()

    response = files.get(f"{here}/f")
    assert response.content == content
    assert response.headers["Content-Type"] == "application/octet-stream"
    assert response.headers["X-Content-Type-Options"] == "nosniff"


@pytest.mark.slow
def test_a_large_file_streams_in_bounded_memory(server, fresh_sandbox):
    files = Files(fresh_sandbox)
    sent, received = hashlib.sha256(), hashlib.sha256()

    def pieces():
        generator = random.Random(3)
        for _ in range(256):
            piece = generator.randbytes(MIB)
            sent.update(piece)
            yield piece

    with bounded_memory(server.pid, 16):
        assert expect(files.put("large", pieces())) == {"bytes_written": 256 * MIB}
        with files.api.stream("GET", files.url, params={"path": "large"}) as response:
            wait_until_stalled(server.pid)
            assert fresh_sandbox.sh("stat -c %s large") == str(256 * MIB)
            for piece in response.iter_bytes():
                received.update(piece)
    assert received.hexdigest() == sent.hexdigest()


def test_a_full_disk_is_507_and_spares_the_old_file(make_sandbox):
    sandbox = make_sandbox()
    files = Files(sandbox)
    expect(files.put("kept", b"old"))
    sandbox.sh("fallocate -l $(( ($(df --output=avail . | tail -n 1) - 2048) * 1024 )) ballast")

    for response in (files.put("kept", bytes(32 * MIB)), files.write("kept", bytes(4 * MIB))):
        assert "No space left" in expect(response, 507)["message"]
    assert files.content("kept") == b"old"
    expect(files.post("remove", path="ballast"))
    expect(files.put("kept", bytes(4 * MIB)))


def test_an_upload_that_is_cut_short_changes_nothing(files, here):
    expect(files.put(f"{here}/f", b"old"))
    head = (
        f"PUT {files.url}?path={here}/f HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: Bearer {files.api.key}\r\nContent-Length: {2 * MIB}\r\n\r\n"
    )
    with socket.create_connection((files.api.base_url.host, files.api.base_url.port)) as client:
        client.sendall(head.encode() + bytes(MIB))
        client.shutdown(socket.SHUT_WR)
        assert not client.recv(100).startswith(b"HTTP/1.1 200")
    assert files.content(f"{here}/f") == b"old"
    assert files.names(here) == ["f"]


def test_a_download_that_is_cut_short_does_not_pass_for_whole(fresh_sandbox):
    files = Files(fresh_sandbox)
    fresh_sandbox.sh("truncate -s 1G sparse")
    with files.api.stream("GET", files.url, params={"path": "sparse"}) as response:
        assert response.status_code == 200
        fresh_sandbox.delete()
        with pytest.raises(httpx.TransportError):
            response.read()


def test_options_of_an_upload(files, here):
    path = f"{here}/a b/ü&+%.sh"
    assert expect(files.put(path, b"x"), 404)["details"] == NO_SUCH_PATH
    expect(files.put(path, b"x", parents="true", mode="750", user="root"))
    assert (files.stat(path)["mode"], files.stat(path)["owner_uid"]) == (0o750, 0)
    expect(files.get(path), 403)
    assert files.content(path, user="root") == b"x"

    for query in ({"mode": "9"}, {"mode": "17777"}, {"parents": "maybe"}, {"user": ""}):
        assert expect(files.put(path, b"x", **query), 400)["details"][0]["value"] in query
    expect(files.api.get(files.url), 400)
    gzip = {"Content-Encoding": "gzip"}
    expect(files.api.put(files.url, params={"path": path}, content=b"x", headers=gzip), 415)


def test_only_regular_files_can_be_read(sandbox, files, here):
    sandbox.sh(f"mkfifo {here}/fifo")
    for path in (here, f"{here}/fifo", "/dev/zero"):
        assert path in expect(files.get(path), 400)["message"]
    assert expect(files.get(f"{here}/missing"), 404)["details"] == NO_SUCH_PATH
    assert files.content("/proc/sys/kernel/ostype") == b"Linux\n"
    assert files.api.head(files.url, params={"path": "/etc/passwd"}).status_code == 200


@pytest.mark.kvm_short
def test_write_append_and_read_a_part(files, here):
    path = f"{here}/sub/f"
    assert expect(files.write(path, b"0123", parents=True, mode=0o600)) == {"bytes_written": 4}
    expect(files.write(path, b"456789", append=True))
    assert files.stat(path)["mode"] == 0o600
    for offset, length, wanted in [(None, 3, b"012"), (8, 9, b"89"), (10, 1, b""), (0, 0, b"")]:
        response = files.post("read", path=path, offset=offset, length=length)
        assert (response.status_code, response.content) == (200, wanted)
    expect(files.post("read", path=path), 422)
    expect(files.post("read", path=path, length=16 * MIB + 1), 400)


def test_a_write_holds_16_mib(files, here):
    assert expect(files.write(f"{here}/f", bytes(16 * MIB))) == {"bytes_written": 16 * MIB}
    expect(files.write(f"{here}/f", bytes(16 * MIB + 1)), 400)
    assert files.stat(f"{here}/f")["size_bytes"] == 16 * MIB


def test_a_batch_is_checked_whole_and_written_in_order(files, here):
    entries = [
        {"path": f"{here}/d/a", "data_base64": encoded(b"one"), "mode": 0o755},
        {"path": f"{here}/d/a", "data_base64": encoded(b" two"), "append": True},
        {"path": f"{here}/b", "data_base64": ""},
    ]
    for bad, status in [
        ({"path": "x"}, 422),
        ("x", 422),
        ({"path": "x", "data_base64": "!"}, 400),
        ({"path": "x", "data_base64": encoded(bytes(3 * MIB))}, 400),
    ]:
        expect(files.post("write_batch", entries=[*entries, bad], parents=True), status)
    assert files.names(here) == []

    written = files.post("write_batch", entries=entries, parents=True)
    assert expect(written) == {"files_written": 3}
    assert files.content(f"{here}/d/a") == b"one two"
    assert [files.stat(f"{here}/{name}")["mode"] for name in ("d/a", "b")] == [0o755, 0o644]


def test_a_batch_stops_at_its_first_failure(files, here):
    paths = [f"{here}/before", "/etc/forbidden", *(f"{here}/after{n}" for n in range(20))]
    entries = [{"path": path, "data_base64": encoded(bytes(100_000))} for path in paths]
    assert "/etc/forbidden" in expect(files.post("write_batch", entries=entries), 403)["message"]
    assert files.names(here) == ["before"]


def test_requests_in_a_row_share_a_worker_but_not_a_user(files):
    def identity(user):
        lines = files.content("/proc/self/status", user=user).decode().splitlines()
        status = dict(line.split(":", 1) for line in lines)
        return status["Pid"], (status["Uid"].split()[1], status["Groups"], status["CapEff"])

    seen = [identity(user) for user in ["user", "root", "nobody"] * 5]
    pids, rights = zip(*seen, strict=True)
    assert len(set(pids)) < len(pids)
    assert rights == rights[:3] * 5
    assert [uid for uid, _, _ in rights[:3]] == ["1000", "0", "65534"]
    assert [int(capabilities, 16) > 0 for _, _, capabilities in rights[:3]] == [False, True, False]


def test_a_repeated_change_happens_once(files, here):
    def append(content=b"x" * 100_000):
        return files.write(f"{here}/log", content, append=True, key=here)

    with ThreadPoolExecutor(4) as pool:
        replies = [pool.submit(append) for _ in range(4)]
    for response in [*(reply.result() for reply in replies), append()]:
        assert expect(response) == {"bytes_written": 100_000}
    assert expect(append(b"other"), 409)["code"] == "idempotency_conflict"

    for _ in range(2):
        expect(files.post("rename", key=here, old_path=f"{here}/log", new_path=f"{here}/moved"))
    assert files.stat(f"{here}/moved")["size_bytes"] == 100_000
    expect(files.post("remove", key=here, path=f"{here}/moved"))
    expect(files.post("remove", key=here, path=f"{here}/moved"), 404)


def test_a_failed_change_may_be_repeated(files, here):
    expect(files.write(f"{here}/later/f", b"x", key=here), 404)
    expect(files.post("mkdir", path=f"{here}/later"))
    expect(files.write(f"{here}/later/f", b"x", key=here))
    assert files.content(f"{here}/later/f") == b"x"


def test_entries_describe_files_and_links(sandbox, files, here):
    sandbox.sh("printf abc > f; chmod 640 f; ln f g; touch -d @86400 f", cwd=here)
    expect(files.post("symlink", path=f"{here}/sub/link", target="../f", parents=True))
    assert files.stat(f"{here.removeprefix('/home/user/')}/f") == {
        "path": f"{here}/f",
        "name": "f",
        "file_type": "file",
        "size_bytes": 3,
        "mode": 0o640,
        "modified_at": "1970-01-02T00:00:00.000Z",
        "owner_uid": 1000,
        "owner_gid": 1000,
        "symlink_target": None,
        "link_count": 2,
    }
    link = files.stat(f"{here}/sub/link")
    assert (link["file_type"], link["symlink_target"]) == ("symlink", "../f")
    assert files.content(f"{here}/sub/link") == b"abc"
    assert [files.stat(path)["file_type"] for path in ("/", "/dev/null")] == ["directory", "other"]
    assert files.names(here) == ["f", "g", "sub"]
    assert files.names(here, depth=2) == ["f", "g", "sub", "sub/link"]


def test_any_name_can_be_listed_and_fetched(sandbox, files, here):
    sandbox.sh(r"""echo odd > "$(printf 'a\377')"; touch "$(printf 'b"\n\033')" """, cwd=here)
    assert files.names(here) == ["a?", 'b"\n\x1b']
    assert files.api.get(f"{files.url}?path={here}/a%FF").content == b"odd\n"


def test_a_listing_has_a_limit(sandbox, files):
    sandbox.sh("mkdir /dev/shm/many; cd /dev/shm/many; seq 10001 | xargs touch")
    assert "10000" in expect(files.post("list", path="/dev/shm/many"), 400)["message"]
    sandbox.sh("rm -r /dev/shm/many")


def test_making_and_removing_directories(files, here):
    for _ in range(2):
        assert expect(files.post("mkdir", path=f"{here}/a/b", mode=0o700)) == {"ok": True}
    assert files.stat(f"{here}/a/b")["mode"] == 0o700
    expect(files.post("mkdir", path=f"{here}/a/b", parents=False), 409)
    expect(files.post("mkdir", path=f"{here}/x/y", parents=False), 404)
    expect(files.post("mkdir", path="/etc/not-ours"), 403)
    expect(files.post("mkdir", path=f"{here}/c", user="nosuchuser"), 400)

    expect(files.post("remove", path=f"{here}/a"), 409)
    expect(files.post("remove", path=f"{here}/a", recursive=True))
    assert files.names(here) == []
