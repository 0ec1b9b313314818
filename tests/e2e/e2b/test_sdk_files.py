"""Files through E2B's SDKs."""

import asyncio
import hashlib
import io
import json
import random
import sys
from datetime import UTC, datetime
from pathlib import Path

import e2b
import pytest

from harness import sdk
from harness.memory import bounded_memory, wait_until_stalled
from harness.wait import deadline

MIB = 1 << 20
WAYS = {
    "multipart": {"use_octet_stream": False},
    "raw": {"use_octet_stream": True},
    "gzip": {"gzip": True},
}


def sh(sbx, script, **options):
    return sbx.commands.run(script, timeout=deadline(), **options).stdout.removesuffix("\n")


def told(events):
    return [(event.type.value, event.name) for event in events]


@pytest.mark.parametrize("way", WAYS)
def test_bytes_arrive_both_ways(sbx, here, way):
    sizes = (0, 1, 32 * 1024, 32 * 1024 + 1, MIB + 7)
    contents = {f"{here}/{size}": random.Random(size).randbytes(size) for size in sizes}
    entries = [{"path": path, "data": data} for path, data in contents.items()]

    written = sbx.files.write_files(entries, **WAYS[way])
    assert [entry.path for entry in written] == list(contents)
    assert sh(sbx, f"md5sum {' '.join(contents)}").split()[::2] == [
        hashlib.md5(data).hexdigest() for data in contents.values()
    ]
    for path, data in contents.items():
        assert sbx.files.read(path, format="bytes", gzip=way == "gzip") == data


# Zeros make gzip quick, and are what it unpacks most from.
@pytest.mark.parametrize(
    ("way", "mib"),
    [
        *((way, 32) for way in WAYS),
        *(pytest.param(way, 256, marks=pytest.mark.slow) for way in WAYS),
    ],
)
@pytest.mark.slow
def test_a_large_file_streams_in_bounded_memory(server, sbx, here, way, mib):
    generator = random.Random(mib)
    content = b"".join(generator.randbytes(1000).ljust(MIB, b"\0") for _ in range(mib))
    received = hashlib.sha256()

    with bounded_memory(server.pid, 8):
        sbx.files.write(f"{here}/large", io.BytesIO(content), **WAYS[way])
        with sbx.files.read(f"{here}/large", format="stream") as pieces:
            wait_until_stalled(server.pid)
            assert sbx.files.get_info(f"{here}/large").size == len(content)
            for piece in pieces:
                received.update(piece)
    sbx.files.remove(here)
    assert received.digest() == hashlib.sha256(content).digest()


def test_a_full_disk_is_refused_and_spares_the_old_file(make_sbx):
    full = make_sbx()
    full.files.write("kept", "old")
    sh(full, "fallocate -l $(( ($(df --output=avail . | tail -n 1) - 2048) * 1024 )) ballast")

    for way in WAYS.values():
        with pytest.raises(e2b.NotEnoughSpaceException, match="No space left"):
            full.files.write("kept", bytes(32 * MIB), **way)
    assert full.files.read("kept") == "old"
    full.files.remove("ballast")
    full.files.write("kept", bytes(4 * MIB))


def test_paths_start_at_the_users_home(sbx, here):
    name = here.removeprefix("/home/user/")
    for given in (f"{name}/f", f"./{name}//f", f"~/{name}/f", f"~//{name}/f"):
        assert sbx.files.write(given, given).path == f"{here}/f"
        assert sbx.files.read(given) == given
    assert {sbx.files.get_info(given).path for given in ("", ".", "~")} == {"/home/user"}
    assert sbx.files.write(f"~{name}", "", user="root").path == f"/root/~{name}"


def test_any_name_stays_as_it_is(sbx, here):
    names = sorted(["a b+c%20&d=e#f?", "back\\slash", "semi;colon", "数据 ≤.txt", "$(id)'"])
    sbx.files.write_files([{"path": f"{here}/{name}", "data": name} for name in names])
    assert [entry.name for entry in sbx.files.list(here)] == names
    for name in [*names, 'quote"\r\nline']:
        assert sbx.files.write(f"{here}/{name}", name).name == name
        assert sbx.files.read(f"{here}/{name}") == name


def test_the_user_owns_what_is_made_and_has_roots_permissions(sbx, here):
    sh(
        sbx,
        f"cd {here}; mkdir -m 700 private; echo old > private/f; chmod 600 private/f",
        user="root",
    )
    assert sbx.files.read(f"{here}/private/f") == "old\n"

    sbx.files.write(f"{here}/private/f", "new")
    sbx.files.write(f"{here}/private/a/b", "")
    sbx.files.write(f"{here}/roots", "", user="root")
    entries = sbx.files.list(here, depth=3)
    assert [(e.path.removeprefix(here), e.owner, e.group, e.permissions) for e in entries] == [
        ("/private", "root", "root", "drwx------"),
        ("/private/a", "user", "user", "drwxr-xr-x"),
        ("/private/a/b", "user", "user", "-rw-r--r--"),
        ("/private/f", "user", "user", "-rw-------"),
        ("/roots", "root", "root", "-rw-r--r--"),
    ]
    assert [entry.name for entry in sbx.files.list(here)] == ["private", "roots"]


def test_entries_describe_files_and_links(sbx, here):
    sh(sbx, f"cd {here}; printf abc > f; touch -d @1000000000.5 f; ln -s f link; ln -s no dangling")
    dangling, file, link = sbx.files.list(here)

    assert (file.type, file.size, file.mode) == (e2b.FileType.FILE, 3, 0o644)
    assert file.modified_time == datetime.fromtimestamp(1000000000.5, UTC)
    assert file.symlink_target is None
    assert (link.type, link.mode, link.symlink_target) == (e2b.FileType.FILE, 0o644, f"{here}/f")
    assert (dangling.type, dangling.symlink_target) == (e2b.FileType.SYMLINK, "no")
    assert sbx.files.get_info(f"{here}/link") == link


def test_making_moving_and_removing(sbx, here):
    files = sbx.files
    assert files.make_dir(f"{here}/a/b")
    assert not files.make_dir(f"{here}/a/b")
    files.write(f"{here}/a/b/f", "moved")

    assert files.rename(f"{here}/a", f"{here}/new/parents/a").path == f"{here}/new/parents/a"
    assert files.read(f"{here}/new/parents/a/b/f") == "moved"
    assert not files.exists(f"{here}/a")
    for _ in range(2):
        files.remove(f"{here}/new")
    assert files.list(here) == []


def test_failures_are_typed_and_change_nothing(sbx, here):
    files, missing, file = sbx.files, f"{here}/missing", f"{here}/f"
    files.write(file, "kept")
    attempts = {
        e2b.FileNotFoundException: [
            lambda: files.read(missing),
            lambda: files.get_info(missing),
            lambda: files.list(missing),
            lambda: files.rename(missing, f"{here}/parent/f"),
            lambda: files.watch_dir(missing),
        ],
        e2b.InvalidArgumentException: [
            lambda: files.read(here),
            lambda: files.write(here, ""),
            lambda: files.write(f"{file}/below", ""),
            lambda: files.write("x" * 5000, ""),
            lambda: files.list(file),
            lambda: files.make_dir(file),
            lambda: files.make_dir(f"{file}/below"),
            lambda: files.watch_dir(file),
            lambda: files.remove(""),
            lambda: files.rename("", missing),
        ],
        e2b.AuthenticationException: [
            lambda: files.read(file, user="nobody-here"),
            lambda: files.write(file, "", user="nobody-here"),
            lambda: files.remove(file, user="nobody-here"),
        ],
    }
    for failure, calls in attempts.items():
        for call in calls:
            with pytest.raises(failure):
                call()
    assert [(entry.name, entry.size) for entry in files.list(here)] == [("f", 4)]


def test_metadata_is_replaced_by_each_upload(sbx, here):
    path = f"{here}/f"
    written = sbx.files.write(path, "", metadata={"Author": "A B", "kind": "x"})
    assert written.metadata == {"author": "A B", "kind": "x"}
    assert sbx.files.write(path, "", metadata={"kind": "y"}, gzip=True).metadata == {"kind": "y"}

    sh(sbx, f"""python3 -c 'import os; os.setxattr("{path}", "user.e2b.own", b"z")'""")
    assert sbx.files.rename(path, f"{here}/g").metadata == {"kind": "y", "own": "z"}
    with pytest.raises(e2b.InvalidArgumentException, match="exceeds 4096"):
        sbx.files.write(f"{here}/g", "", metadata={"a": "x" * 4096})
    assert sbx.files.list(here)[0].metadata == {"kind": "y", "own": "z"}
    assert not sbx.files.write(f"{here}/g", "").metadata


def test_a_poll_has_every_change_so_far(sbx, here):
    watcher = sbx.files.watch_dir(here)
    sbx.files.write(f"{here}/f", "new")
    assert told(watcher.get_new_events()) == [("create", "f"), ("chmod", "f"), ("write", "f")]

    sbx.files.write(f"{here}/f", "again")
    assert set(told(watcher.get_new_events())) == {("write", "f")}

    sh(sbx, f"cd {here}; mv f g; rm g; mkdir d; touch d/unseen")
    assert told(watcher.get_new_events()) == [
        ("rename", "f"),
        ("create", "g"),
        ("remove", "g"),
        ("create", "d"),
    ]
    assert watcher.get_new_events() == []
    watcher.stop()


def test_a_recursive_watcher_follows_directories(sbx, here):
    watcher = sbx.files.watch_dir(here, recursive=True, include_entry=True)
    sbx.files.write(f"{here}/a/b/f", "new")
    events = watcher.get_new_events()
    assert {("create", "a"), ("create", "a/b"), ("write", "a/b/f")} <= set(told(events))
    assert (events[-1].entry.path, events[-1].entry.size) == (f"{here}/a/b/f", 3)

    sbx.files.rename(f"{here}/a", f"{here}/z")
    sbx.files.remove(f"{here}/z/b/f")
    events = watcher.get_new_events()
    assert told(events) == [("rename", "a"), ("create", "z"), ("remove", "z/b/f")]
    assert events[-1].entry is None
    watcher.stop()


def test_the_async_sdk_streams_changes(sbx, here):
    async def use():
        files = (await e2b.AsyncSandbox.connect(sbx.sandbox_id)).files
        events = asyncio.Queue()
        with pytest.raises(e2b.FileNotFoundException):
            await files.watch_dir(f"{here}/missing", events.put_nowait)

        watcher = await files.watch_dir(here, events.put_nowait)
        await files.write(f"{here}/f", "≤")
        seen = [await events.get() for _ in range(3)]
        await watcher.stop()
        return told(seen), await files.read(f"{here}/f")

    seen, text = asyncio.run(asyncio.wait_for(use(), deadline()))
    assert (seen, text) == ([("create", "f"), ("chmod", "f"), ("write", "f")], "≤")


def test_the_javascript_sdk(sbx, here, node):
    assert json.loads(node("files.mjs", sbx.sandbox_id, here)) == {
        "contents": {"empty": "", "form/数据 1": "one", "gzip": "≤≤", "signed +": "lent"},
        "events": ["create empty", "chmod empty", "write empty"],
        "failures": ["FileNotFoundError"] * 3 + ["InvalidArgumentError", "AuthenticationError"],
        "lent": "one",
    }


@pytest.mark.parametrize("version", sdk.OLD_PYTHON_SDKS)
def test_older_python_sdks(sbx, here, version):
    script = Path(__file__).with_name("old_sdk_files.py")
    env = {"PYTHONPATH": str(sdk.OLD_PYTHON_SDKS[version])}
    assert json.loads(sdk.run(sys.executable, script, sbx.sandbox_id, here, env=env)) == {
        "version": version,
        "contents": {"a": "1", "moved": "2"},
        "first_event": "a",
        "exists": False,
    }
