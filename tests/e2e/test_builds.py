"""Builds from archives and Dockerfiles. network/test_pulls.py has those that use the network."""

import gzip
import re
import socket
import tarfile

import pytest

from harness import Sandbox, builds, deadline, expect, wait_until
from harness.builds import attempt, build, busybox, docker_save, entry, oci_layout, symlink, tar
from harness.ports import Way, port_session
from harness.releases import sha256

LOWER = tar(
    *busybox(),
    entry("old/hidden", "lower"),
    entry("data/removed", "lower"),
    entry("data/kept", "lower", uid=1000, gid=50, mode=0o4750),
    entry("data/twin", type=tarfile.LNKTYPE, linkname="data/kept", uid=1000, gid=50, mode=0o4750),
    entry("data/café", "marked", pax_headers={"SCHILY.xattr.user.note": "kept-attribute"}),
    entry("was-directory/file"),
    symlink("served", "/www"),
    entry("www/"),
)
UPPER = tar(
    entry("old/new", "upper"),
    entry("old/.wh..wh..opq"),
    entry("data/.wh.removed"),
    entry("was-directory", "now a file"),
)
IMAGE = docker_save([LOWER, UPPER], Env=["FROM_IMAGE=yes", "PATH=/bin"], WorkingDir="/data")
SLEEPER = "FROM base\nRUN sleep 1000"


def with_another_gzip_time(archive):
    """The layer still unpacks, so only its digest can tell."""
    at = archive.index(b"\x1f\x8b\x08") + 4
    return archive[:at] + bytes([archive[at] ^ 1]) + archive[at + 1 :]


DOCKERFILE = """
FROM tiny AS unused
RUN exit 1

FROM tiny AS declarer
ARG WORD=default

FROM declarer AS maker
RUN mkdir /out && echo "$WORD $FROM_IMAGE $(pwd)" >/out/made && ln /out/made /out/twin

FROM tiny
ENV A=1
COPY --from=maker /out /www/
COPY --chown=app:staff --chmod=640 site/*.html /served
COPY note.txt /etc/renamed
ADD bundle.tar.gz /opt
COPY <<END /www/here
from a here-document
END
RUN rm /data/kept && rm -r /old && mkdir /old; sleep 1000 & echo visible >/dev/stdout
USER app
WORKDIR /home/app/work
RUN id -u >mine
CMD ["httpd", "-f", "-p", "8000", "-h", "/www"]
"""
WEB = {
    "dockerfile": DOCKERFILE,
    "args": {"WORD": "given"},
    "start_image_command": True,
    "ready_port": 8000,
}
STEPS = 9
TINY_DISK = {"disk_mib": 128}
OTHER_IMAGE = {"digest": "sha256:0", "annotations": {"org.opencontainers.image.ref.name": "other"}}


def context(note="a note", *more):
    return tar(
        entry("site/index.html", "welcome"),
        entry("site/skipped.css"),
        entry("note.txt", note, uid=77),
        entry("bundle.tar.gz", gzip.compress(tar(entry("tool/run", "x", uid=5)), mtime=0)),
        *more,
    )


@pytest.fixture(scope="module")
def own_server(make_module_server, tmp_path_factory):
    return make_module_server(*builds.offline(tmp_path_factory.mktemp("builds")))


@pytest.fixture(scope="module")
def api(own_server):
    return own_server.api


@pytest.fixture(scope="module")
def tiny(api):
    return build(api, "tiny", archive=IMAGE)


@pytest.fixture(scope="module")
def web(api, tiny):
    return build(api, "web", context=context(), **WEB)


def builders(server):
    """Holds while the server has no sandbox."""
    return list(server.data_dir.glob("vms/*"))


def test_a_dockerfile_becomes_a_template_that_serves_at_once(own_server, api, web):
    assert web.counts == (STEPS, 0)
    assert "visible" in web.output
    with Sandbox.create(api, template="web") as sandbox:
        assert Way.by_session(own_server, port_session(sandbox, 8000)).get().text == "welcome"
        assert sandbox.sh('echo "$A $FROM_IMAGE ${WORD-unset} $(id -un) $(pwd) $(cat mine)"') == (
            "1 yes unset app /home/app/work 1000"
        )
        assert sandbox.sh("cat /www/made /www/here /etc/renamed") == (
            "given yes /data\nfrom a here-document\na note"
        )
        described = "/www/index.html /www/made /etc/renamed /opt/tool/run /data/twin /served"
        assert sandbox.sh(f"stat -c '%u:%g %a %h' {described}").splitlines() == [
            "1000:50 640 1",
            "0:0 644 2",
            "0:0 644 1",
            "5:0 644 1",
            "1000:50 4750 2",
            "0:0 777 1",
        ]
        assert sandbox.sh("echo /data/* /old/* /www/*.css; cat /was-directory") == (
            "/data/café /data/twin /old/* /www/*.css\nnow a file"
        )


def test_a_variable_is_overridden_at_create_and_then_by_a_command(api, web):
    with Sandbox.create(api, template="web", env={"A": "2"}) as sandbox:
        assert (sandbox.sh("echo $A"), sandbox.sh("echo $A", env={"A": "3"})) == ("2", "3")


def test_a_dockerfile_saved_on_windows_gives_the_same_release(api, web):
    text = re.sub(r"(?m)^(?!END)[A-Z]+ ", lambda name: f"  {name[0].lower()}", DOCKERFILE)
    text = text.replace("&& ln", "\\ \n  # a comment\n\n&& ln").replace("\n", "\r\n")
    again = build(api, "web", context=context(), **{**WEB, "dockerfile": f"\ufeff{text}"})
    assert (again.counts, again.build["digest"]) == ((0, STEPS), web.build["digest"])


def test_an_unchanged_rebuild_starts_no_vm(own_server, api, web):
    wait_until(lambda: not builders(own_server), "the end of earlier VMs")
    untouched = (own_server.data_dir / "vms").stat().st_mtime_ns
    again = build(api, "web", context=context(), **WEB)
    assert (again.counts, again.build["digest"]) == ((0, STEPS), web.build["digest"])
    assert (own_server.data_dir / "vms").stat().st_mtime_ns == untouched


def test_a_failed_step_shows_its_output_and_leaves_the_release(api, web):
    before = expect(api.get("/v1/templates/web"))
    noisy = r"RUN printf '\033[31mred\033[0m\r\nbad \377 byte'; exit 3"
    failed = attempt(api, "web", dockerfile=f"FROM tiny\n\n{noisy}\n")
    assert failed.failure.startswith("line 3: RUN") and failed.failure.endswith("exited with 3")
    assert failed.output == ["red", "bad ? byte"]
    assert expect(api.get("/v1/templates/web")) == before

    resumed = builds.follow(api, failed.build["id"], **{"Last-Event-ID": "2"})
    assert resumed.lines == failed.lines[2:]
    assert api.pages("/v1/builds", limit=1)[0] == failed.build


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({}, 422, "only one of them"),
        ({"dockerfile": "FROM base", "image": "a"}, 422, "only one of them"),
        ({"dockerfile": "FROM base\nFROBNICATE"}, 400, "line 2"),
        ({"dockerfile": "FROM base", "target": "absent"}, 400, "no stage named 'absent'"),
        ({"dockerfile": "FROM base", "context": "0" * 64}, 404, "no upload"),
        ({"dockerfile": "FROM base", "name": "base"}, 400, "base"),
        ({"dockerfile": "FROM base", "start": [1]}, 422, "array of arguments"),
        ({"dockerfile": "FROM base", "registries": {"": {}}}, 422, "password"),
        ({"archive": "../x"}, 422, "SHA-256"),
    ],
)
def test_a_bad_request_is_refused_before_anything_starts(api, fields, status, words):
    before = api.pages("/v1/builds")
    reply = api.post("/v1/builds", json={"name": "refused", **fields})
    assert (reply.status_code, words in reply.text) == (status, True), reply.text
    assert api.pages("/v1/builds") == before


def test_uploads_are_verified_and_tenants_see_only_their_own(own_server, api, tiny):
    other = own_server.tenant("other")
    assert "SHA-256 is" in str(expect(api.put(f"/v1/uploads/{'0' * 64}", content=b"x"), 400))
    expect(api.get(f"/v1/uploads/{'0' * 64}"), 404)
    assert expect(api.get(f"/v1/uploads/{sha256(IMAGE)}"))["size_bytes"] == len(IMAGE)
    expect(other.get(f"/v1/uploads/{sha256(IMAGE)}"), 404)
    expect(other.get(f"/v1/builds/{tiny.build['id']}"), 404)
    expect(other.post(f"/v1/builds/{tiny.build['id']}:cancel"), 404)
    assert other.pages("/v1/builds") == []


def test_an_upload_past_the_limit_is_refused_before_it_is_sent(own_server):
    head = f"PUT /v1/uploads/{'0' * 64} HTTP/1.1\r\nHost: a\r\nContent-Length: {(8 << 30) + 1}\r\n"
    url = own_server.api.base_url
    with socket.create_connection((url.host, url.port), deadline()) as connection:
        connection.sendall(f"{head}Authorization: Bearer {own_server.key}\r\n\r\n".encode())
        assert b"larger than 8192 MiB" in connection.makefile("rb").read()


def test_a_builder_counts_against_the_quota(own_server, api, tiny):
    poor = own_server.tenant("poor")
    expect(api.put("/v1/tenants/poor/quota", json={"memory_mib": 512}))
    assert "quota of memory_mib" in attempt(poor, "tiny", archive=IMAGE).failure


def test_what_uploads_and_builds_keep_on_disk_counts_against_the_quota(own_server, api):
    small = own_server.tenant("small")
    context = builds.upload(small, bytes(2 << 20))
    expect(api.put("/v1/tenants/small/quota", json={"disk_mib": 1}))
    large = bytes(17 << 20)
    body = {"name": "held", "dockerfile": "FROM scratch", "context": context}
    for reply in (
        small.put(f"/v1/uploads/{sha256(large)}", content=large),
        small.post("/v1/builds", json=body),
    ):
        assert "quota of disk_mib" in str(expect(reply, 429))
    assert expect(api.get("/v1/tenants/small"))["usage"]["disk_mib"] == 0


@pytest.mark.slow
def test_an_image_keeps_its_whiteouts_and_attributes(own_server, api, tiny):
    with Sandbox.create(api, template="tiny") as sandbox:
        assert sandbox.sh("echo /old/* *") == "/old/new café kept twin"
    copied = build(
        api,
        "reader",
        dockerfile="FROM base\nCOPY --from=tiny /data /copied\n"
        """RUN python3 -c 'import os; print(os.getxattr("/copied/café", "user.note"))'; id -un""",
        resources={},
    )
    assert copied.output[-2:] == ["b'kept-attribute'", "user"]


@pytest.mark.slow
def test_only_steps_from_the_changed_file_on_run_again(api, web):
    unrelated = build(api, "web", context=context("a note", entry("unrelated")), **WEB)
    assert (unrelated.counts, unrelated.build["digest"]) == ((0, STEPS), web.build["digest"])
    changed = build(api, "web", context=context("another note"), tags=["next"], **WEB)
    assert changed.counts == (STEPS - 3, 3)
    assert attempt(api, "tiny", archive=IMAGE, no_cache=True, tags=["again"]).counts == (1, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"archive": b"this is no archive" * 100}, "cannot read the tar archive"),
        ({"archive": tar(entry("file"))}, "has no index.json"),
        ({"archive": docker_save([LOWER], "arm64")}, "linux/arm64"),
        ({"archive": docker_save([tar(entry("../escaped"))])}, "'..'"),
        ({"archive": oci_layout([LOWER], [OTHER_IMAGE])}, "several images"),
        ({"archive": docker_save([LOWER[:100_000]])}, "layer 1"),
        ({"archive": IMAGE.replace(b"now a file", b"now a fake")}, "1/layer.tar is damaged"),
        ({"archive": oci_layout([UPPER], User="app").replace(b'"app"', b'"bad"')}, "its digest"),
        ({"archive": oci_layout([UPPER]).replace(b"tar+gzip", b"tar+zstd")}, "is damaged"),
        ({"archive": with_another_gzip_time(oci_layout([UPPER]))}, "layer 1: the image's blobs"),
        ({"dockerfile": "FROM tiny\nCOPY absent /", "context": tar(entry("a"))}, "source absent"),
        (
            {"dockerfile": "FROM tiny\nCOPY out /", "context": tar(symlink("out", "/etc/passwd"))},
            "source out",
        ),
        ({"dockerfile": "FROM tiny\nCOPY . /", "context": tar(entry("a/../../b"))}, "../b"),
        (
            {"dockerfile": "FROM tiny\nADD a /b", "context": tar(entry("a", tar(entry("../c"))))},
            "../c",
        ),
        ({"dockerfile": "FROM tiny\nCOPY a /"}, "no context"),
        ({"dockerfile": "FROM tiny\nUSER nobody\nRUN id"}, 'no user "nobody"'),
        ({"dockerfile": "FROM scratch"}, "no files"),
        ({"dockerfile": "FROM tiny\nRUN sleep 1000", "timeout_seconds": 1}, "more than its 1 s"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_source_fails_the_build_and_says_why(api, tiny, fields, words):
    assert words in attempt(api, "bad", **fields).failure
    expect(api.get("/v1/templates/bad"), 404)


@pytest.mark.slow
def test_a_changed_step_that_leaves_no_layer_makes_later_ones_run(api, tiny):
    for word in ("first", "second"):
        dockerfile = f"FROM tiny\nRUN echo {word}\nRUN echo later\nRUN echo later\nRUN exit 7"
        assert attempt(api, "bad", dockerfile=dockerfile).output == [word, "later", "later"]


@pytest.mark.slow
def test_a_start_command_gets_no_larger_vm_than_the_quota_allows(own_server, api):
    modest = own_server.tenant("modest")
    expect(api.put("/v1/tenants/modest/quota", json={"vcpu": 1}))
    sizes = {"resources": {**builds.SMALL, "vcpu": 2}, "builder_resources": {"vcpu": 1}}
    outcome = attempt(modest, "large", archive=IMAGE, start="echo started", **sizes)
    assert "quota of vcpu" in outcome.failure
    assert outcome.counts == (1, 0) and "started" not in outcome.output


@pytest.mark.slow
def test_a_build_cannot_pile_up_layers_past_the_quota(own_server, api):
    piler = own_server.tenant("piler")
    expect(api.put("/v1/tenants/piler/quota", json={"disk_mib": TINY_DISK["disk_mib"] + 20}))
    dockerfile = "FROM base\n" + "RUN head -c 12M /dev/urandom >~/file\n" * 3 + "RUN exit 7"
    failure = attempt(piler, "pile", dockerfile=dockerfile, builder_resources=TINY_DISK).failure
    assert failure.startswith("line 4") and "quota of disk_mib" in failure


@pytest.mark.slow
def test_a_wildcard_without_a_match_makes_nothing_and_an_empty_directory_does(api, tiny):
    dockerfile = """FROM tiny
COPY optional* /etc/passwd
COPY optional* /etc/option
COPY empty /etc/empty
RUN stat -c '%n %a' /etc/*pt*; exit 7"""
    outcome = attempt(api, "bad", dockerfile=dockerfile, context=tar(entry("empty/", mode=0o700)))
    assert outcome.output == ["/etc/empty 755"], outcome.log


def start_sleeper(api, word):
    build_id = builds.start(api, "slow", dockerfile=f"FROM tiny\nRUN echo {word}; sleep 1000")
    assert any(event.json.get("text") == word for event in builds.events(api, build_id))
    return build_id


@pytest.mark.slow
def test_a_job_which_may_hold_credentials_stays_off_the_disk(own_server, api):
    wait_until(lambda: not builders(own_server), "the end of earlier VMs")
    dockerfile = "FROM base\nRUN echo written-$((6*7)) >~/file; sync; echo synced; sleep 31415"
    build_id = builds.start(api, "slow", dockerfile=dockerfile, builder_resources=TINY_DISK)
    assert any(event.json.get("text") == "synced" for event in builds.events(api, build_id))
    (disk,) = (path.read_bytes() for path in own_server.data_dir.glob("vms/*/disk*"))
    expect(api.post(f"/v1/builds/{build_id}:cancel"))
    assert (b"written-42" in disk, b"sleep 31415" in disk) == (True, False)


@pytest.mark.slow
def test_builds_take_turns_and_leave_nothing_when_canceled(own_server, api, tiny):
    running = [start_sleeper(api, word) for word in ("one", "two")]
    assert api.pages("/v1/sandboxes") == []
    for builder in builders(own_server):
        expect(api.get(f"/v1/sandboxes/{builder.name}"), 404)

    third = builds.start(api, "tiny", archive=IMAGE, tags=["third"])
    assert expect(api.get(f"/v1/builds/{third}"))["state"] == "waiting"
    for build_id in running:
        assert expect(api.post(f"/v1/builds/{build_id}:cancel"))["state"] == "canceled"
    assert builds.follow(api, third).build["state"] == "succeeded"
    wait_until(lambda: not builders(own_server), "the end of the builders")
    wait_until(lambda: not list(own_server.data_dir.glob("builds/*")), "their files to go")


def queue_sleepers(apis):
    return [(api, f"/v1/builds/{builds.start(api, 'slow', dockerfile=SLEEPER)}") for api in apis]


def cancel_all(queue):
    for api, path in reversed(queue):
        expect(api.post(f"{path}:cancel"))


@pytest.mark.slow
@pytest.mark.parametrize("order", ["aabbaz", "abcdaz"])
def test_a_free_turn_goes_to_the_tenant_that_has_had_least(own_server, order):
    apis = {name: own_server.tenant(f"tenant-{name}") for name in set(order)}
    queue = queue_sleepers(map(apis.get, order))
    cancel_all(queue[:1])
    states = [expect(api.get(path))["state"] for api, path in queue[-2:]]
    cancel_all(queue[1:])
    assert states == ["waiting", "running"]


@pytest.mark.slow
def test_a_turn_counts_after_its_build_is_forgotten(own_server):
    apis = {name: own_server.tenant(f"tenant-{name}") for name in "abcdez"}
    queue = queue_sleepers(map(apis.get, "abcdeaz"))
    cancel_all(queue[:1])
    for _ in range(33):
        cancel_all(queue_sleepers([apis["a"]]))
    expect(apis["a"].get(queue[0][1]), 404)
    cancel_all(queue[1:2])
    states = [expect(api.get(path))["state"] for api, path in queue[-2:]]
    cancel_all(queue[2:])
    assert states == ["waiting", "running"]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_server_that_ends_leaves_no_builder_and_keeps_the_cache(own_server, tiny, ending):
    start_sleeper(own_server.api, ending)
    getattr(own_server, ending)()
    own_server.start()
    wait_until(lambda: not builders(own_server), "the end of the builder")
    assert list(own_server.data_dir.glob("builds/*")) == []
    assert build(own_server.api, "tiny", archive=IMAGE, tags=["kept"]).counts == (0, 1)
