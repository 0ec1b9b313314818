"""Builds that use the network: pulls from a real registry, and RUN steps behind the gateway."""

import json

import pytest

from harness import Sandbox, expect
from harness.builds import attempt, build, busybox, entry, oci_layout, tar
from harness.network import packages, site
from harness.network.guest import policy
from harness.network.registry import PASSWORD, REFERENCE, REGISTRY, USER, serving
from harness.network.sdk_process import sdk_beside
from harness.network.site import TOKEN_PARTS
from harness.network.web import Response
from harness.network.world import API, FORBIDDEN, SHARED

pytestmark = pytest.mark.slow

LOGIN = {REGISTRY: {"username": USER, "password": PASSWORD}}
# It notes what it was asked for, and installs a bash that will do.
PACKAGE_MANAGER = """#!/bin/sh
echo "$@" >/asked
echo -e '#!/bin/sh\\nexec /bin/sh "$@"' >/bin/bash && chmod 755 /bin/bash
"""
IMAGE = oci_layout(
    [
        tar(*busybox(), entry("gone"), entry("bin/apk", PACKAGE_MANAGER, mode=0o755)),
        tar(entry(".wh.gone"), entry("added", "second layer")),
    ],
    Env=["PULLED=yes"],
    User="1000",
)


@pytest.fixture(scope="module")
def registry(shared_world, tmp_path_factory):
    with serving(shared_world, tmp_path_factory.mktemp("registry"), IMAGE):
        yield


def holds(server, *needles):
    """Whether a file of the builds or the database has one of them."""
    patterns = ("build-cache/tenants/*/*", "airlock.db*", "pinned/layers-*/*")
    files = [path for pattern in patterns for path in server.data_dir.glob(pattern)]
    return any(needle in path.read_bytes() for path in files for needle in needles)


def test_an_image_is_pulled_with_credentials_that_no_step_meets(net_server, registry):
    api = net_server.api
    refused = attempt(api, "pulled", image=REFERENCE)
    assert "skopeo failed" in refused.failure and "unauthorized" in refused.log.lower()

    dockerfile = f'FROM {REFERENCE}\nRUN echo "$PULLED $(id -u) $(cat /added)" /gon*'
    first = build(api, "pulled", dockerfile=dockerfile, registries=LOGIN)
    assert first.output[-1] == "yes 1000 second layer /gon*"
    assert PASSWORD not in first.log and not holds(net_server, PASSWORD.encode())
    assert build(api, "pulled", dockerfile=dockerfile).counts == (0, 2)


def test_the_cli_sends_a_password_only_to_its_registry(net_cli, registry):
    def pull(login):
        words = ["template", "build", "by-cli", "--image", REFERENCE, "--pull", "--login", login]
        return net_cli.having(AIRLOCK_REGISTRY_PASSWORD=PASSWORD)(*words, "--memory", "512m")

    assert b"unauthorized" in pull(f"reader@{API}").stderr.lower()
    assert pull("reader").returncode == 0
    shown = net_cli.output("run", "--template", "by-cli", "sh", "-c", "echo $PULLED $PWD; id -u")
    assert shown == "yes /\n1000"


def test_e2b_adds_its_user_and_its_tools_to_an_image(net_server, registry):
    with sdk_beside(net_server) as sdk:
        sdk(
            "Template.build(Template().from_image(image, 'reader', password)"
            ".run_cmd('touch made'), 'by-sdk', memory_mb=512)",
            image=REFERENCE,
            password=PASSWORD,
        )
    with Sandbox.create(net_server.api, template="by-sdk") as sandbox:
        assert sandbox.sh('cat /asked; stat -c "%U %u %n" "$PWD"/*').splitlines() == [
            "add --no-cache bash curl git sudo ca-certificates",
            "user 1001 /home/user/made",
        ]


@pytest.mark.parametrize("way", ["redirect", "token"])
def test_a_registry_cannot_send_a_pull_to_a_private_address(net_server, world, monkeypatch, way):
    def send_on(_host, request):
        if way == "token":
            challenge = f'Bearer realm="https://{target}.example.com/echo"'
            return Response(status=401, headers={"www-authenticate": challenge})
        if request.path == "/v2/":
            return Response(b"{}")
        return Response(status=307, headers={"location": f"https://{target}.example.com/echo"})

    monkeypatch.setitem(site.ROUTES, "v1", lambda *_: Response(status=404))
    monkeypatch.setitem(site.ROUTES, "v2", send_on)
    for target, reached in (("opened", {"allowed", "opened"}), ("private", {"allowed"})):
        world.forget()
        outcome = attempt(net_server.api, "no", image=f"{API}/a")
        assert "skopeo failed" in outcome.failure
        assert f"{target}.example.com" in str(world.dns.queries), outcome.log
        assert world.reached() == reached


def test_a_registry_at_a_private_address_is_not_reached(net_server, world):
    assert "skopeo failed" in attempt(net_server.api, "no", image="private.example.com/a").failure
    assert world.reached() == set()


def test_a_step_uses_a_secret_that_it_cannot_keep(net_server, world):
    dockerfile = f"""FROM base
RUN curl -fsS -H "Authorization: Bearer $TOKEN" https://{API}/echo | tee ~/answer; env >~/env
RUN ! curl -fsS https://{FORBIDDEN}/echo
RUN exit 7
"""
    fields = {"secrets": {"TOKEN": "demo"}, "network_policy": policy(API)}
    outcome = attempt(net_server.api, "secretive", dockerfile=dockerfile, **fields)
    assert outcome.failure.startswith("line 4"), outcome.log
    assert json.loads(outcome.output[0])["authenticated"]
    assert world.reached() == {"allowed"}
    assert holds(net_server, b'"authenticated": true') and not holds(net_server, *TOKEN_PARTS)
    expect(net_server.api.get("/v1/templates/secretive"), 404)


def test_a_step_installs_a_package_even_after_the_roots_are_renewed(net_server, world):
    packages.make_deb(world.directory)
    dockerfile = f"""FROM base
RUN <<END
set -e
sudo update-ca-certificates
echo 'deb [trusted=yes] https://{SHARED}/files/apt ./' | sudo tee /etc/apt/sources.list
sudo apt-get update -qq
sudo apt-get install -qq greeting
END
RUN cat /usr/share/greeting; exit 7
"""
    outcome = attempt(net_server.api, "apt", dockerfile=dockerfile, network_policy=policy(SHARED))
    assert outcome.output[-1] == "hello from a deb", outcome.log
