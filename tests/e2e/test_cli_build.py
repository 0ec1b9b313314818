"""`airlock template build`."""

import json
import signal

import pytest

from harness import deadline
from harness.builds import busybox, docker_save, tar

SMALL = ("--memory", "512m", "--disk", "256m")


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


@pytest.mark.parametrize(
    ("files", "words", "complaint"),
    [
        ({}, [], "Dockerfile"),
        ({"Dockerfile": b"FROM a\r\n\r\nonbuild x\r\n"}, [], "Dockerfile: line 3: the instruction"),
        ({"Dockerfile": b"FROM a\nCOPY . .", ".dockerignore": b"["}, [], ".dockerignore: line 1"),
        ({}, ["missing"], "is not a directory"),
        ({}, [".", "--image", "a"], "give one source"),
        ({}, ["--image", "a", "--login", "me"], "AIRLOCK_REGISTRY_PASSWORD"),
        ({}, ["--login", "me"], "--login wants USER@HOST"),
        ({"dockerfile": b"FROM a\nRUN --mount=type=ssh b"}, [], "dockerfile: line 2: RUN --mount"),
        ({"empty.tar": b""}, ["--archive", "empty.tar"], "the archive is empty"),
    ],
)
def test_bad_sources_are_named(cli, tmp_path, files, words, complaint):
    write(tmp_path, files)
    done = cli("template", "build", "refused", *words, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, b"")
    assert complaint in done.stderr.decode()


@pytest.mark.slow
def test_a_context_is_filtered_built_and_cached(cli, tmp_path):
    dockerfile = (
        b"from cli-root:v1\r\n# caf\xe9\r\narg WHO\r\ncopy . /app\r\n"
        b"run echo hello $WHO; cd /app; find . -type f; readlink link; ./tool\r\n"
    )
    write(
        tmp_path,
        {
            "image.tar": docker_save([tar(*busybox())], Env=["PATH=/bin"]),
            "app/Dockerfile": dockerfile,
            "app/.dockerignore": b".*\r\nDockerfile\r\nlogs\r\n!logs/keep\r\n",
            "app/.env": b"private",
            "app/logs/keep": b"",
            "app/logs/drop": b"",
            "app/caf\u00e9": b"x" * 100_000,
            "app/tool": b"#!/bin/sh\necho ran\n",
            "broken": b"FROM cli-root:v1\nRUN echo last words; exit 3\n",
        },
    )
    (tmp_path / "app/tool").chmod(0o755)
    (tmp_path / "app/link").symlink_to("../image.tar")

    def build(*words):
        return cli("template", "build", *words, *SMALL, cwd=tmp_path)

    root = build("cli-root:v1", "--archive", "image.tar")
    assert root.stdout.startswith(b"cli-root@sha256:"), root.stderr

    first = build("cli-app", "app", "--build-arg", "WHO=you")
    lines = set(first.stderr.decode().splitlines())
    assert {"hello you", "../image.tar", "ran"} <= lines, first.stderr
    assert {line for line in lines if line[:2] == "./"} == {"./logs/keep", "./caf\u00e9", "./tool"}

    (tmp_path / "app/.env").write_text("changed")
    again = json.loads(build("cli-app", "app/", "--build-arg", "WHO=you", "--json").stdout)
    assert again["steps_run"] == 0
    assert first.stdout.decode() == f"cli-app@{again['digest']}\n"

    failed = build("cli-app", "-f", "broken")
    assert (failed.returncode, failed.stdout) == (1, b"")
    assert "last words" in failed.stderr.decode().splitlines()
    assert b"line 2" in failed.stderr.splitlines()[-1]


@pytest.mark.slow
def test_an_interrupt_cancels_the_build(cli, api, tmp_path):
    write(tmp_path, {"Dockerfile": b"FROM base\nRUN echo begun; sleep 1000"})
    with cli.start("template", "build", "interrupted", tmp_path) as build:
        assert b"begun\n" in build.stderr
        build.send_signal(signal.SIGINT)
        assert build.wait(deadline()) != 0
    newest = api.pages("/v1/builds")[0]
    assert (newest["name"], newest["state"]) == ("interrupted", "canceled")


@pytest.mark.slow
def test_the_readme_builds_a_web_server_with_no_server_running(embedded, tmp_path):
    alone, _ = embedded
    dockerfile = b'FROM base\nCOPY index.html .\nCMD ["python3", "-m", "http.server"]\n'
    write(tmp_path, {"Dockerfile": dockerfile, "index.html": b"welcome"})
    options = ("--start-image-command", "--ready-port", "8000")
    built = alone("template", "build", "web", ".", *options, cwd=tmp_path)
    assert built.returncode == 0, built.stderr
    served = alone("run", "--template", "web", "--", "curl", "-s", "127.0.0.1:8000")
    assert served.stdout == b"welcome", served.stderr
