"""`airlock cp`, with a real guest and with a server that plays a lying one."""

import json
import os
import stat
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

ODD_NAMES = ["a b", "-rf", "100%+&=?#", "new\nline", "名前", "back\\slash", "co:lon", ".hidden"]
SANDBOX_ID = "sbx_01234567-89ab-7def-8123-456789abcdef"


def describe(root):
    """Everything that a copy must keep."""

    def content(path):
        if path.is_symlink():
            return path.readlink()
        return None if path.is_dir() else path.read_bytes()

    return {
        path.relative_to(root): (path.lstat().st_mode, content(path)) for path in root.rglob("*")
    }


def test_a_tree_survives_the_round_trip(cli, sandbox, tmp_path):
    tree = tmp_path / "tree"
    for directory in ["few", "deep/er/empty", "private", "only link"]:
        (tree / directory).mkdir(parents=True)
    for i in range(3):
        (tree / f"few/{i}").write_text(f"{i}\r\n" * i)
    for name in ODD_NAMES:
        (tree / name).write_text(name)
    (tree / "private/large").write_bytes(os.urandom(3_500_000))
    (tree / "private/large").chmod(0o600)
    (tree / "private").chmod(0o700)
    (tree / "tool").write_text("#!/bin/sh\necho works\n")
    (tree / "tool").chmod(0o755)
    (tree / "only link/up").symlink_to("../few")
    (tree / "dangling").symlink_to("/absent")

    cli.output("cp", tree, f"{sandbox.id}:cp-tree")
    assert sandbox.sh("cd cp-tree; ./tool; stat -c %U tool") == "works\nuser"
    cli.output("cp", f"{sandbox.id}:/home/user/cp-tree", tmp_path / "back", umask=0)
    assert describe(tmp_path / "back") == describe(tree)


def test_a_copy_out_keeps_modification_times(cli, sandbox, tmp_path):
    (outside := tmp_path / "outside").touch()
    (merged := tmp_path / "merged").mkdir()
    sandbox.sh(
        f"mkdir -p cp-times/inner && cd cp-times && touch inner/file && ln -s {outside} link && "
        "touch -h -d @1000000000.25 inner/file inner link ."
    )
    cli.output("cp", f"{sandbox.id}:cp-times/.", merged)
    times = {path.name: path.lstat().st_mtime for path in merged.rglob("*")}
    assert times == dict.fromkeys(["inner", "file", "link"], 1000000000.25)
    assert 1000000000.25 not in (outside.stat().st_mtime, merged.stat().st_mtime)


def test_a_copy_in_keeps_modification_times(cli, sandbox, tmp_path):
    (tmp_path / "inner/empty").mkdir(parents=True)
    (tmp_path / "inner/small").touch()
    (tmp_path / "large").write_bytes(bytes(200_000))
    (tmp_path / "link").symlink_to("large")
    times = {path: 1000000000.25 + i for i, path in enumerate([tmp_path, *tmp_path.rglob("*")])}
    times[tmp_path / "large"] = 0  # as in a reproducible tree
    for path, time in times.items():
        os.utime(path, (time, time), follow_symlinks=False)

    cli.output("cp", tmp_path, f"{sandbox.id}:cp-times-in")
    listed = [
        line.split(":") for line in sandbox.sh("find cp-times-in -printf '%P:%T@\\n'").split()
    ]
    assert {tmp_path / name: float(time) for name, time in listed} == times


def test_a_time_that_cannot_be_set_spares_the_copy_and_the_other_times(cli, sandbox, tmp_path):
    (tmp_path / "theirs").mkdir()
    for path in (tmp_path / "theirs/file", tmp_path / "later"):
        path.touch()
        os.utime(path, (5, 5))
    sandbox.sh("mkdir cp-shared && sudo mkdir -m 777 cp-shared/theirs")
    result = cli("cp", f"{tmp_path}/.", f"{sandbox.id}:cp-shared")
    assert result.returncode == 0
    assert b"cannot set the time of /home/user/cp-shared/theirs" in result.stderr
    assert sandbox.sh("cd cp-shared; stat -c %Y theirs/file later") == "5\n5"


def test_a_second_copy_replaces_read_only_files(cli, sandbox, tmp_path):
    for version in ["first", "second"]:
        (tmp_path / version).mkdir()
        (tmp_path / version / "object").write_text(version)
        (tmp_path / version / "object").chmod(0o444)
        cli.output("cp", f"{tmp_path}/{version}/.", f"{sandbox.id}:cp-again")
    assert sandbox.sh("cd cp-again; stat -c %a object; cat object") == "444\nsecond"

    without_mode = sandbox.api.put(f"{sandbox.path}/files?path=cp-again/object", content=b"third")
    assert without_mode.status_code == 403


def test_more_files_than_fit_one_request_all_arrive(cli, sandbox, tmp_path):
    for i in range(260):
        (tmp_path / f"{i:03}").write_text(f"{i} ")
    cli.output("cp", tmp_path, f"{sandbox.id}:/tmp/cp-many")
    assert sandbox.sh("cat /tmp/cp-many/*").split() == [str(i) for i in range(260)]


def test_the_destination_is_chosen_as_by_docker_cp(cli, sandbox, tmp_path):
    (tmp_path / "dir").mkdir()
    (tmp_path / "dir/file").write_text("text")
    sandbox.sh("mkdir -p /tmp/cp-rules/into; ln -s into /tmp/cp-rules/link")
    there = f"{sandbox.id}:/tmp/cp-rules"
    for source, destination in [
        ("dir", ""),
        ("dir/", "/new"),
        ("dir/.", "/link"),
        ("dir/file", "/"),
    ]:
        cli.output("cp", source, there + destination, cwd=tmp_path)
    files = sandbox.sh("cd /tmp/cp-rules; find -type f | sort").split()
    assert files == ["./dir/file", "./file", "./into/file", "./new/file"]
    assert "onto the file" in cli.complaint(1, "cp", "dir", f"{there}/file", cwd=tmp_path)
    assert "no directory" in cli.complaint(1, "cp", "dir/file", f"{there}/no/", cwd=tmp_path)

    here = tmp_path / "here"
    here.mkdir()
    for source, destination in [("dir", "."), ("link/.", "."), ("dir", "new/"), ("file", "./a:b")]:
        cli.output("cp", f"{there}/{source}", destination, cwd=here)
    assert sorted(map(str, describe(here))) == ["a:b", "dir", "dir/file", "file", "new", "new/file"]
    assert "No such file" in cli.complaint(1, "cp", f"{there}/absent", here)
    assert "one side" in cli.complaint(1, "cp", here, tmp_path)


def test_unusual_files_and_users(cli, sandbox, tmp_path):
    latin = tmp_path / os.fsdecode(b"caf\xe9")
    latin.mkdir()
    (latin / latin.name).write_text("latin")
    os.mkfifo(tmp_path / "fifo")
    assert "Permission denied" in cli.complaint(1, "cp", latin, f"{sandbox.id}:/opt/cp-odd")
    done = cli("cp", "-u", "root", tmp_path, f"{sandbox.id}:/opt/cp-odd")
    assert done.returncode == 0
    assert b"left out" in done.stderr
    assert sandbox.sh("cat /opt/cp-odd/$(printf 'caf\\351/caf\\351')", user="root") == "latin"


def test_a_guests_links_are_never_followed_here(cli, sandbox, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "kept").write_text("kept")
    target = tmp_path / "target"
    source = f"{sandbox.id}:/tmp/cp-links"
    sandbox.sh(f"mkdir /tmp/cp-links; cd /tmp/cp-links; ln -s {outside}/kept a; ln -s {outside} b")
    cli.output("cp", source, target)
    sandbox.sh("cd /tmp/cp-links; rm a b; mkdir b; echo new | tee a b/kept; chmod 6777 a")

    assert "symbolic link" in cli.complaint(1, "cp", f"{source}/a", target / "a")
    assert "symbolic link" in cli.complaint(1, "cp", f"{source}/b/.", target / "b")
    assert "Not a directory" in cli.complaint(1, "cp", f"{source}/.", target, umask=0o022)
    assert (target / "a").lstat().st_mode == stat.S_IFREG | 0o755
    assert [path.read_text() for path in outside.iterdir()] == ["kept"]


@pytest.fixture
def liar(cli):
    """The CLI, before a server whose every directory lists `entries` and whose files end early."""
    entries = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self, content, length):
            self.send_response(200)
            self.send_header("Content-Length", length)
            self.end_headers()
            self.wfile.write(content)

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            entry = {"name": "../renamed", "file_type": "directory"}
            content = json.dumps({"entry": entry, "entries": entries}).encode()
            self.answer(content, len(content))

        def do_GET(self):
            self.answer(b"part", 100)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield cli.having(AIRLOCK_URL=f"http://127.0.0.1:{server.server_port}"), entries
        server.shutdown()
        thread.join()


@pytest.mark.parametrize("name", ["..", ".", "", "../escaped", "{root}/escaped"])
def test_a_listed_name_cannot_leave_the_destination(liar, tmp_path, name):
    cli, entries = liar
    entries.append({"name": name.format(root=tmp_path), "file_type": "directory"})
    assert "no file name" in cli.complaint(1, "cp", f"{SANDBOX_ID}:/tree", tmp_path)
    assert list(tmp_path.rglob("*")) == [tmp_path / "tree"]


def test_an_endless_tree_is_refused(liar, tmp_path):
    cli, entries = liar
    entries.append({"name": "a", "file_type": "directory"})
    assert "levels deep" in cli.complaint(1, "cp", f"{SANDBOX_ID}:/tree", tmp_path)


def test_a_download_that_breaks_off_keeps_the_old_file(liar, tmp_path):
    cli, entries = liar
    entries.append({"name": "file", "file_type": "file", "mode": 0o644})
    (tmp_path / "file").write_text("old")
    assert "cannot copy" in cli.complaint(1, "cp", f"{SANDBOX_ID}:/.", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
