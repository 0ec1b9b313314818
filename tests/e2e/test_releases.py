"""Tenants' templates at run time: layers, configuration, start commands, tags and deletion."""

from dataclasses import dataclass

import pytest

from harness import Api, Cli, Sandbox, Server, expect, wait_until
from harness.api import PREFER_WAIT
from harness.releases import make_layer, plant

LOWER = """
applets sh cat id ls pwd stat httpd wget sleep echo tail pidof sync
cp /bin/busybox bin/
mkdir -p etc/ssl/certs old/hidden www run/web
printf 'app:x:1000:1000::/home/app:/bin/sh\\n' >etc/passwd
printf 'app:x:1000:\\nstaff:x:50:\\nextra:x:60:app\\n' >etc/group
printf 'no newline' >etc/ssl/certs/ca-certificates.crt
ln -s ../run/systemd/resolve/stub-resolv.conf etc/resolv.conf
echo lower | tee www/index.html www/kept www/removed >/dev/null
chown 1000:50 run/web www; chmod 2750 run/web
"""
UPPER = """
mkdir www old; chown 1000:50 www
echo upper >www/index.html; whiteout www/removed; opaque old; touch old/new
"""
WEB = {
    "env": {"A": "1"},
    "user": "app:staff",
    "workdir": "/www",
    "start": ["sh", "-c", 'echo "$A $(id -u) $SSL_CERT_FILE" >>starts; sleep 1; httpd -f -p 8000'],
    "ready_port": 8000,
    "ready": ["wget", "-qO", "checked", "http://127.0.0.1:8000/"],
}
FETCH = ["wget", "-qO-", "http://127.0.0.1:8000/"]


@dataclass
class World:
    server: Server
    acme: Api
    cli: Cli
    digests: dict

    def create(self, template, **fields):
        return Sandbox.create(self.acme, template=template, **fields)

    def refusal(self, template):
        reply = self.acme.post("/v1/sandboxes", json={"template": template}, headers=PREFER_WAIT)
        operation = self.acme.finished(expect(reply, 202)["operation_id"])
        Sandbox(self.acme, operation["target_id"]).delete_if_there()
        return str(operation)

    def images(self):
        return list(self.server.data_dir.glob("pinned/layers-*"))


def make_world(server, **releases):
    """Each keyword is a label, and its value has the arguments of `plant`."""
    key = expect(server.api.post("/v1/keys", json={"tenant": "acme", "name": "test"}), 201)["key"]
    server.stop()
    digests = {label: plant(server, "acme", **release) for label, release in releases.items()}
    server.start()
    return World(
        server, server.client(key), Cli({**server.client_env, "AIRLOCK_API_KEY": key}), digests
    )


@pytest.fixture(scope="module")
def layers():
    return [make_layer(LOWER), make_layer(UPPER)]


@pytest.fixture(scope="module")
def world(make_module_server, layers):
    return make_world(
        make_module_server(),
        web={"name": "web", "layers": layers, **WEB},
        first={"name": "names", "layers": layers[:1], "tags": ["v1"]},
        second={"name": "names", "layers": layers, "tags": ["latest", "v2"]},
    )


@pytest.fixture(scope="module")
def web(world):
    with world.create("web") as sandbox:
        yield sandbox


def test_the_server_is_up_in_the_snapshot_and_started_once(web):
    assert web.output(FETCH) == web.output(["cat", "checked"]) == "upper"
    assert web.output(["cat", "starts"]) == "1 1000 /etc/ssl/certs/ca-certificates.crt"
    (process,) = web.api.pages(f"{web.path}/processes")
    assert (process["tag"], process["command"]) == ("start", WEB["start"])


def test_upper_layers_replace_and_hide(web):
    assert web.sh("cat kept; ls /old; [ ! -e removed ]") == "lower\nnew"
    assert web.sh("stat -c '%u:%g %a' /run/web") == "1000:50 2750"


def test_the_configuration_holds_until_it_is_overridden(world, web):
    probe = 'echo "$A $(pwd) $(id -u) $(id -G)"'
    assert web.sh(probe) == "1 /www 1000 50"
    assert web.sh(probe, user="app", cwd="/old") == "1 /old 1000 1000 60"
    assert web.sh(probe, user="4321") == "1 /www 4321 0"
    assert web.get()["effective_resources"]["memory_mib"] == 512
    with world.create("web", env={"A": "2"}) as other:
        assert (other.sh("echo $A"), other.sh("echo $A", env={"A": "3"})) == ("2", "3")


def test_an_image_of_any_kind_gets_the_root_and_the_resolver(web):
    bundle = web.output(["cat", "/etc/ssl/certs/ca-certificates.crt"])
    assert bundle.startswith("no newline\n-----BEGIN CERTIFICATE-----")
    assert web.output(["cat", "/etc/resolv.conf"]).startswith("nameserver ")


def test_other_tenants_see_only_what_is_built_in(world):
    other = world.server.tenant("other")
    assert [t["name"] for t in world.acme.pages("/v1/templates", limit=1) if not t["built_in"]] == [
        "names",
        "web",
    ]
    assert all(template["built_in"] for template in other.pages("/v1/templates"))
    for path in ("", "/tags/latest", f"/releases/{world.digests['web']}"):
        expect(other.get(f"/v1/templates/web{path}"), 404)
        expect(other.delete(f"/v1/templates/web{path}"), 404)
    expect(other.put("/v1/templates/web/tags/x", json={"release": "latest"}), 404)
    reply = other.post("/v1/sandboxes", json={"template": "web"}, headers=PREFER_WAIT)
    assert "there is no template 'web'" in str(expect(reply, 202)["operation"])


def test_built_in_templates_cannot_be_changed(world):
    expect(world.acme.delete("/v1/templates/seed"), 403)
    expect(world.acme.delete("/v1/templates/base/tags/latest"), 403)
    expect(world.acme.put("/v1/templates/base/tags/mine", json={"release": "latest"}), 403)


def test_tags_move_and_releases_go(world):
    first, second = (f"sha256:{world.digests[label]}" for label in ("first", "second"))

    def releases():
        variants = expect(world.acme.get("/v1/templates/names"))["variants"]
        return {variant["content_hash"]: variant["tags"] for variant in variants}

    def template(*words):
        return world.cli.output("template", *words)

    assert template("tag", "names", "stable") == "names:stable"
    template("tag", f"names@{first[:19]}", "latest")
    template("rm", "names:v2")
    assert releases() == {first: ["latest", "v1"], second: ["stable"]}
    assert "latest,stable,v1" in template("ls")
    assert set(template("show", "-q", "names").split()) == {first, second}
    assert '"workdir": "/www"' in template("show", "web:latest")
    assert "has no release 'v2'" in world.refusal("names:v2")
    assert "none of NAME" in world.cli.complaint(1, "template", "tag", "names", "a/b")
    expect(world.acme.put("/v1/templates/names/tags/-x", json={"release": "v1"}), 400)
    expect(world.acme.get("/v1/templates/names/releases/abc"), 400)

    images = len(world.images())
    template("rm", f"names@{first}")
    assert len(world.images()) == images - 1
    world.server.restart()
    world.cli.env["AIRLOCK_URL"] = world.server.url
    assert releases() == {second: ["stable"]}

    template("rm", "names")
    expect(world.acme.get("/v1/templates/names"), 404)
    assert len(world.images()) == images - 1, "another template has the same layers"
    actions = [event["action"] for event in world.acme.pages("/v1/audit")]
    assert [actions.count(f"template.{verb}") for verb in ("tag", "untag", "delete")] == [2, 1, 2]


@pytest.mark.slow
def test_deleting_a_template_breaks_nothing_made_from_it(make_server, layers):
    world = make_world(make_server(), web={"name": "web", "layers": layers, **WEB})

    def stored_mib():
        return expect(world.server.api.get("/v1/tenants/acme"))["usage"]["disk_mib"]

    image_mib = stored_mib()
    with world.create("web") as sandbox:
        assert image_mib > 0 and stored_mib() > image_mib + 64 + 8, "its disk, and the base"
        snapshot = sandbox.checkpoint(lasting=True)
        sandbox.act("suspend")
        expect(world.acme.delete("/v1/templates/web"), 204)
        world.server.restart()
        sandbox.act("wake")
        assert sandbox.output(FETCH) == "upper"

        sandbox.act("stop")
        sandbox.act("start")
        assert sandbox.output(FETCH) == "upper"
        assert len(sandbox.output(["cat", "starts"]).splitlines()) == 2

        # The start command now fails, which must not lock the user out.
        sandbox.sh("busybox rm /bin/httpd", user="root")
        sandbox.act("stop")
        sandbox.act("start")
        assert len(sandbox.output(["cat", "starts"]).splitlines()) == 3

    with world.create(snapshot) as revived:
        assert (revived.output(FETCH), revived.sh("pwd")) == ("upper", "/www")
    assert world.images()
    expect(world.acme.delete(f"/v1/snapshots/{snapshot}"), 204)
    wait_until(lambda: not world.images() and stored_mib() == 0, "the image to be collected")


@pytest.mark.slow
def test_a_pool_follows_its_tag(make_server, layers):
    server = make_server("--pool", "acme/web:live=1")
    world = make_world(
        server,
        old={"name": "web", "layers": layers[:1], "tags": ["old", "live"]},
        new={"name": "web", "layers": layers, "tags": ["new"], **WEB},
    )

    def pooled(count):
        wait_until(lambda: server.log.count("waits in the pool of 'web'") == count, timeout=180)
        wait_until(lambda: len(server.jails()) == 1)
        return next(iter(server.jails()))

    before = pooled(1)
    world.cli.output("template", "tag", "web:new", "live")
    after = pooled(2)
    with world.create("web:live") as sandbox:
        assert before != after == sandbox.id
        assert sandbox.output(FETCH) == "upper"
    world.cli.output("template", "rm", "web")
    wait_until(lambda: not server.jails() and not world.images(), "the pool to go")


@pytest.mark.slow
def test_a_start_that_fails_says_why(make_server, layers):
    def release(name, **config):
        return {"name": name, "layers": layers[:1], **config}

    world = make_world(
        make_server(),
        exits=release("exits", start=["sh", "-c", "exit 3"], ready=["sleep", "999"]),
        hangs=release("hangs", ready=["sleep", "999"], ready_timeout_s=2),
        deaf=release("deaf", start=["echo"], ready_port=80, ready_timeout_s=2),
        nobody=release("nobody", user="missing"),
    )
    assert "the start command exited with 3" in world.refusal("exits")
    assert "the ready check did not pass within 2 s" in world.refusal("hangs")
    assert "nothing listened on port 80 within 2 s" in world.refusal("deaf")
    assert 'no user "missing"' in world.refusal("nobody")
    assert not world.server.jails()


MUSL_PROGRAM = r"""
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>
int main(int count, char **arguments) {
    char name[256], directory[256];
    if (count > 1) {
        for (volatile long i = 0; i < 200000000; i++) {}
        return fclose(fopen("/tmp/settled", "w")) || pause();
    }
    gethostname(name, sizeof(name));
    printf("%d:%d %s %d %d", getuid(), getgid(), getcwd(directory, sizeof(directory)),
           gethostbyname(name) != NULL, access("/tmp/settled", F_OK) == 0);
}
"""


@pytest.mark.slow
def test_a_musl_image_with_no_shell_and_the_most_layers_boots(make_server):
    loader = "mkdir lib; cp -L /lib/ld-musl-x86_64.so.1 lib"
    program = make_layer(f"{loader}; musl-gcc -xc -o probe - <<'C'{MUSL_PROGRAM}C")
    filler = make_layer("touch filler")
    config = {"user": "65532:65532", "workdir": "/not/there", "start": ["/probe", "serve"]}
    world = make_world(
        make_server(), bare={"name": "bare", "layers": [program] + 127 * [filler], **config}
    )
    with world.create("bare") as sandbox:
        assert sandbox.output(["/probe"]) == "65532:65532 /not/there 1 1"
        assert sandbox.run(["sh"]).exit_code == 127
        assert sandbox.fork(1)[0].output(["/probe"]).endswith(" 1 1")
    for listed in world.acme.pages("/v1/sandboxes"):
        Sandbox(world.acme, listed["id"]).delete()
