"""The tree that `meson install` makes. tests/installed has the package and the units at work."""

import os
import re
import subprocess

import pytest

from harness import BUILD_DIR, deadline, shells


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=deadline(), **options)
    assert (done.returncode, done.stderr) == (0, ""), done
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if not os.access(BUILD_DIR, os.W_OK):
        pytest.skip("`meson install` keeps a log in the build directory")
    root = tmp_path_factory.mktemp("destdir")
    output("meson", "install", "-C", BUILD_DIR, "--no-rebuild", "--destdir", root)
    return root / "usr/local"


def test_all_that_lies_beside_the_program_is_installed(prefix):
    built = {path.name for path in BUILD_DIR.glob("airlock*") if path.is_file()}
    installed = {path.name for path in (prefix / "libexec/airlock").iterdir()}
    assert "airlock-keeper" in built
    assert built - installed == set()


def test_the_installed_program_runs_a_command(prefix, embedded):
    alone, _ = embedded
    alone.program = [prefix / "bin/airlock"]
    assert alone.program[0].resolve().is_relative_to(prefix)
    assert alone.output("run", "--", "whoami", cwd="/") == "user"


def test_the_units_name_files_that_are_installed(prefix):
    units = "".join(path.read_text() for path in prefix.glob("lib/**/airlock*"))
    named = set(re.findall(r"/usr/local/(\S+)", units))
    assert "libexec/airlock/airlock-launcher-loop" in named
    for path in named:
        assert os.access(prefix / path, os.X_OK if path.startswith("libexec") else os.R_OK), path


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_installed_manual_has_no_broken_link_and_no_page_that_the_readme_lacks(prefix):
    manual = prefix / "share/doc/airlock"
    for page in manual.rglob("*.md"):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)

    listed = set(re.findall(r"\(docs/([\w-]+\.md)", prose(manual / "README.md")))
    assert listed == {page.name for page in manual.glob("docs/*.md")}


def test_the_server_takes_the_example_settings_with_and_without_their_comments(prefix, tmp_path):
    example = (prefix / "share/airlock/airlock.conf").read_text()
    for text in example, re.sub(r"(?m)^listen.*|^#(?=\w)", "", example):
        (tmp_path / "settings").write_text(text)
        output(prefix / "bin/airlock", "serve", "--config", tmp_path / "settings", "--check")


@pytest.mark.guest_only
def test_the_man_page_has_every_command_with_its_options(prefix):
    page = output(
        *("man", "--warnings", "--local-file", prefix / "share/man/man1/airlock.1"),
        env={**os.environ, "MANWIDTH": "200", "LC_ALL": "C.UTF-8"},
    )
    sections = re.split(r"\n   airlock (?=[a-z])", page)[1:]
    listed = output(prefix / "bin/airlock", "--help").split("\n\n")[2].splitlines()
    assert len(sections) == len(listed) > 30

    for section in sections:
        words = re.match(r"[a-z][a-z -]*", section)[0].split()
        usage = output(prefix / "bin/airlock", *words, "--help").split("\nusage:")[0]
        for option in set(re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)", usage)) - {"--help"}:
            assert re.search(rf"(?m)^ +(-\w, )?{option}\s", section), (words, option)


@pytest.mark.guest_only
@pytest.mark.parametrize("shell", [shells.bash, shells.zsh, shells.fish])
def test_completion(prefix, server, make_sandbox, tmp_path, shell):
    make_sandbox(name="tab $(touch ran)")
    (tmp_path / "project").mkdir()
    (tmp_path / "policy.json").touch()
    lines = {
        "airlock susp": "airlock suspend",
        "airlock secr": "airlock secret",
        "airlock secret s": "airlock secret set",
        "airlock checkpoint ev": "airlock checkpoint every",
        "airlock checkpoint every x --ke": "airlock checkpoint every x --keep",
        "airlock serve --upstr": "airlock serve --upstream-ca",
        "airlock doctor --j": "airlock doctor --json",
        "airlock run --copy p": "airlock run --copy project/",
        "airlock run -i --policy pol": "airlock run -i --policy policy.json",
        "airlock run --policy=pol": "airlock run --policy=policy.json",
        "airlock exec -u root ta": r"airlock exec -u root tab\ \$\(touch\ ran\)",
        "airlock rm x ta": r"airlock rm x tab\ \$\(touch\ ran\)",
        # Nothing fits: another command's option, the guest's words, a name.
        "airlock ls --templ": "airlock ls --templ",
        "airlock run ls --templ": "airlock run ls --templ",
        "airlock run --name pol": "airlock run --name pol",
    }
    env = {**server.client_env, "PATH": f"{prefix}/bin:{os.environ['PATH']}", "HOME": tmp_path}
    with shell(prefix / "share", env, tmp_path) as complete:
        assert {line: complete(line) for line in lines} == lines
    assert not (tmp_path / "ran").exists()
