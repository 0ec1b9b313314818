"""Building and tagging templates through E2B's API."""

import json
import sys

import e2b
import httpx
import pytest
from e2b import Template

from harness import sdk

SHAPE = {"cpu_count": 1, "memory_mb": 512}


def test_only_a_signed_url_takes_files(control):
    path = "/templates/any/files/0123abcd"
    offer = control.get(path).json()
    assert not offer["present"]
    for old, new in (("0123abcd", "0123abce"), ("expires=", "expires=1"), ("tenant=", "tenant=x")):
        assert httpx.put(offer["url"].replace(old, new), content=b"tar").status_code == 401
    assert not control.get(path).json()["present"]
    assert httpx.put(offer["url"], content=b"tar").status_code == 200
    assert control.get(path).json()["present"]


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"steps": [{"type": "MOUNT", "args": []}]}, "step 1: Airlock does not support"),
        ({"steps": [{"type": "ENV", "args": ["a", "b", "c"]}]}, "step 1: ENV takes pairs"),
        ({"steps": [{"type": "COPY", "args": ["a", "b"], "filesHash": "../a"}]}, "a hash of"),
        ({"fromImage": "a"}, "either"),
        ({"fromImageRegistry": {"type": "aws"}}, "fromImageRegistry"),
    ],
)
def test_a_bad_build_is_refused_and_keeps_waiting(control, fields, complaint):
    announced = control.post("/v3/templates", json={"name": "refused:v1"}).json()
    assert announced["tags"] == ["v1"]
    path = f"/templates/refused/builds/{announced['buildID']}"
    reply = control.post(f"/v2{path}", json={"fromTemplate": "base", **fields})
    assert reply.status_code == 400
    assert complaint in reply.json()["message"]
    assert control.get(f"{path}/status").json()["status"] == "waiting"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"name": "base"}, "base"),
        ({"name": "a/b"}, "letters"),
        ({"name": "a", "tags": ["-"]}, "tag"),
        ({"name": "a", "memory_mb": 100}, "memoryMB"),
        ({"name": "a", "max_cpu_count": 4}, "maxCpuCount"),
    ],
)
def test_a_bad_template_is_refused_before_its_files_are_sent(options, complaint):
    with pytest.raises(e2b.BuildException, match=complaint):
        Template.build(Template().from_base_image(), **options)


def all_of(pages):
    items = []
    while pages.has_next:
        items += pages.next_items()
    return items


def test_a_template_is_built_started_tagged_and_deleted(make_sbx, tmp_path):
    for name in ("index.html", "lib/a.py", "lib/deep/b.py", "lib/c.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("hello")
    template = (
        Template(file_context_path=tmp_path)
        .from_base_image()
        .set_envs({"WHO": 'it\'s "me"', "APP": "app", "PATH": "/opt/tools:$PATH"})
        .run_cmd('echo "built by $(id -un) in $PWD with ${PATH%%/usr*}"')
        .set_workdir("$APP")
        .copy("index.html", ".", mode=0o640)
        .copy("lib/**/*.py", "code")
        .set_start_cmd("exec python3 -m http.server 8000", e2b.wait_for_port(8000))
    )
    logs = []
    built = Template.build(template, "from-py", on_build_logs=logs.append, **SHAPE)
    (said,) = [entry.message for entry in logs if entry.message.startswith("built by")]
    assert said.startswith("built by user in /home/user with ") and "/opt/tools:" in said

    Template.assign_tags("from-py", ["stable", "spare"])
    Template.remove_tags("from-py", "spare")
    tags = {tag.tag: tag.build_id for tag in Template.get_tags(built.template_id)}
    assert tags == {"default": built.build_id, "stable": built.build_id}

    sbx = make_sbx("from-py:stable")
    script = 'curl -s localhost:8000; echo " $WHO"; pwd; stat -c "%U %a %n" $(find * -type f)'
    assert sorted(sbx.commands.run(script).stdout.splitlines()) == [
        "/home/user/app",
        'hello it\'s "me"',
        "user 640 index.html",
        "user 644 code/a.py",
        "user 644 code/deep/b.py",
    ]

    logs.clear()
    again = Template.build(template, "from-py:again", on_build_logs=logs.append, **SHAPE)
    assert not any(entry.message.startswith(("built by", "Uploaded")) for entry in logs)
    with pytest.raises(e2b.BuildException, match="no template 'absent'"):
        Template.build(Template().from_template("absent"), "from-py")

    listed = [item.template_id for item in all_of(Template.list(limit=1))]
    assert {"base", "from-py"} <= set(listed) and listed == sorted(set(listed))
    usual = Template.get_info("from-py").default_build
    assert (usual.build_id, usual.memory_mb) == (again.build_id, 512)
    assert [(b.status, b.tags) for b in all_of(Template.list_builds("from-py", limit=1))] == [
        ("error", []),
        ("ready", ["again", "default", "stable"]),
    ]
    assert len(all_of(Template.list_builds("from-py", tags=["other", "stable"]))) == 1
    assert len(all_of(Template.list_builds("from-py", statuses=["error"]))) == 1
    assert Template.assign_tags(f"from-py:{built.build_id}", "first").tags == ["first"]

    assert Template.delete("from-py") and not Template.delete("from-py")
    assert not Template.exists("from-py")
    assert sbx.files.read("app/index.html") == "hello"


@pytest.mark.slow
def test_a_failed_step_is_traced_to_its_line():
    template = Template().from_template("base").set_user("other")
    template = template.run_cmd("echo last words of $(id -un) in $PWD; exit 3")
    template = template.run_cmd("true")
    logs = []
    with pytest.raises(e2b.BuildException, match=r"step 2: RUN .* exited with 3") as failure:
        Template.build(template, "failing", on_build_logs=logs.append)
    assert "last words of other in /home/other" in [entry.message for entry in logs]
    assert "last words" in str(failure.traceback[-1].statement)


@pytest.mark.slow
@pytest.mark.parametrize("release", sdk.OLD_PYTHON_SDKS)
def test_older_sdks_build_a_dockerfile(make_sbx, tmp_path, release):
    (tmp_path / "note.txt").write_text("hello")
    dockerfile = "FROM e2bdev/base\nCOPY note.txt .\nRUN id -un >builder"
    program = (
        "from e2b import Template\n"
        f"template = Template({str(tmp_path)!r}).from_dockerfile({dockerfile!r})\n"
        "Template.build(template, alias='older', cpu_count=1, memory_mb=512)"
    )
    sdk.run(sys.executable, "-c", program, env={"PYTHONPATH": str(sdk.OLD_PYTHON_SDKS[release])})
    shown = make_sbx("older").commands.run("cat /builder /note.txt; id -un").stdout
    assert shown == "root\nhellouser\n"
    assert Template.delete("older")


@pytest.mark.slow
def test_javascript_builds_a_template(node, tmp_path):
    (tmp_path / "note.txt").write_text("hello")
    assert json.loads(node("build.mjs", tmp_path)) == {
        "copied": "hello",
        "logged": True,
        "tags": ["stable", "v1"],
    }
    assert Template.delete("from-js")
