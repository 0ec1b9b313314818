"""Setting and reading network policies, by the API and by flags. No guest uses a network."""

import json

import pytest

from harness import Sandbox, expect

API = {"domain": "api.example.com"}


def policy(*allow, default="deny", deny=()):
    """In normal form."""
    egress = {"default_action": default, "allow": list(allow), "deny": list(deny)}
    return {"version": "v1", "egress": egress, "tls_interception": "on"}


def fetch(sandbox):
    return sandbox.api.get(f"{sandbox.path}/network-policy")


def change(sandbox, **fields):
    sandbox.api.operate("PATCH", sandbox.path, json=fields)


def test_a_policy_is_normalised_replaced_and_removed(make_sandbox):
    typed = {"egress": {"allow": [{"domain": " API.example.com."}], "default_action": "deny"}}
    sandbox = make_sandbox(network_policy=typed)
    first = fetch(sandbox)
    assert expect(first) == policy(API)

    change(sandbox, metadata={"a": 1})
    assert fetch(sandbox).headers["ETag"] == first.headers["ETag"]

    change(sandbox, network_policy={"mode": "set", "policy": policy(default="allow")})
    assert expect(fetch(sandbox)) == policy(default="allow")
    assert fetch(sandbox).headers["ETag"] != first.headers["ETag"]

    change(sandbox, network_policy={"mode": "inherit_template_default"})
    assert "no network policy" in expect(fetch(sandbox), 404)["message"]

    change(sandbox, network_policy={"mode": "set", "policy": first.json()})
    assert fetch(sandbox).headers["ETag"] == first.headers["ETag"]


def test_a_change_can_depend_on_the_policy_that_was_read(fresh_sandbox):
    def attempt(document, condition, tag):
        body = {"network_policy": {"mode": "set", "policy": document}}
        return fresh_sandbox.api.patch(fresh_sandbox.path, json=body, headers={condition: tag})

    expect(attempt(policy(), "If-Match", "*"), 412)
    expect(attempt(policy(API), "If-None-Match", "*"), 202)
    expect(attempt(policy(), "If-None-Match", "*"), 412)
    tag = fetch(fresh_sandbox).headers["ETag"]
    expect(attempt(policy(), "If-Match", f'"other", W/{tag}'), 202)
    refusal = expect(attempt(policy(default="allow"), "If-Match", tag), 412)
    assert refusal["details"] == [{"key": "reason", "value": "policy_changed"}]
    assert expect(fetch(fresh_sandbox)) == policy()


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        ("set", "`network_policy.mode` must be inside an object"),
        (policy(API), "`network_policy.mode` is required"),
        ({"mode": "merge"}, "`network_policy.mode` must be"),
        ({"mode": "set"}, "`network_policy.policy` is required"),
        ({"mode": "set", "policy": []}, "must be a JSON object"),
        ({"mode": "set", "policy": policy(API | {"ports": [0]})}, "egress.allow[0].ports[0]: must"),
        ({"mode": "inherit_template_default", "policy": policy()}, 'needs the mode "set"'),
    ],
)
def test_a_bad_change_says_why_and_changes_nothing(api, sandbox, sent, message):
    before = sandbox.get()

    refusal = api.patch(sandbox.path, json={"metadata": {"a": 1}, "network_policy": sent})

    assert message in expect(refusal, 422)["message"]
    assert sandbox.get() == before
    expect(fetch(sandbox), 404)


def created_policy(api, cli, *words):
    with Sandbox(api, cli.output("create", *words)) as sandbox:
        return expect(fetch(sandbox))


def test_allow_takes_what_people_type(api, cli):
    selectors = {
        " API.Example.com. ": API,
        "*.example.org": {"wildcard_domain": "*.example.org"},
        "api.example.com:22": API | {"ports": [22]},
        "api.example.com/v1": API | {"path_prefix": "/v1"},
        "https://api.example.com/": API | {"ports": [443]},
        "HTTP://api.example.com:8080/@a/b:c/*": API | {"ports": [8080], "path_prefix": "/@a/b:c/"},
        "203.0.113.9": {"ip": "203.0.113.9"},
        "http://203.0.113.9/24": {"ip": "203.0.113.9", "ports": [80], "path_prefix": "/24"},
        "203.0.113.9/24:5432": {"cidr": "203.0.113.0/24", "ports": [5432]},
        "2001:DB8::9:443": {"ip": "2001:db8::9:443"},
        "[2001:db8::9]:443": {"ip": "2001:db8::9", "ports": [443]},
        "2001:db8::/32:443": {"cidr": "2001:db8::/32", "ports": [443]},
    }

    made = created_policy(api, cli, *(f"--allow={typed}" for typed in selectors))

    assert made == policy(*selectors.values())


def test_allow_adds_to_a_file_as_an_editor_saved_it(api, cli, tmp_path):
    denied = [{"domain": "forbidden.example.com"}]
    path = tmp_path / "my policy.json"
    text = json.dumps(policy(API, deny=denied), indent="\t") + "\n\n"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")

    made = created_policy(api, cli, "--allow", "example.org", "--policy", path, "--allow", "*")

    assert made == policy(API, {"domain": "example.org"}, default="allow", deny=denied)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "1 to 63 bytes"),
        ("localhost", "two labels"),
        ("0x7f.1", "ends in a number"),
        (".example.com", "write '*.example.com'"),
        ("example.com,example.org", "an --allow of its own"),
        ("example.com:https", "the port must be"),
        ("example.com:65536", "the port must be"),
        ("203.0.113.0/33", "write an address or a range"),
        ("*:443", "takes no scheme, port or path"),
        ("ssh://example.com", "write HOST:PORT"),
        ("https://example.com/a?key=hunter2", "the path cannot hold"),
        ("https://me:hunter2@example.com", "without a user or a password"),
        ("https://me:hunter2/x@example.com", "without a user or a password"),
    ],
)
def test_a_bad_allow_is_explained(cli, typed, cause):
    complaint = cli.complaint(125, "run", "--allow", typed, "true")

    assert cause in complaint
    assert "hunter2" not in complaint


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "p.json: No such file"),
        (b"", "p.json:1:0: not valid JSON"),
        (b'{\r\n  "egress": {},\r\n}', "p.json:3:1: not valid JSON"),
        (b'{"egress": {},\n"egress": {}}', "p.json:2:8: not valid JSON: duplicate"),
        (json.dumps(policy()).encode("utf-16"), "p.json is not UTF-8"),
        (json.dumps(policy(API, {"ip": "x"})).encode(), 'p.json: egress.allow[1].ip: "x" is not'),
    ],
)
def test_a_bad_file_is_named_with_the_place(cli, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "p.json").write_bytes(content)

    assert cause in cli.complaint(2, "create", "--policy", "p.json", cwd=tmp_path)


def test_a_misplaced_member_and_a_second_file_are_pointed_out(cli, tmp_path):
    path = tmp_path / "p.json"
    path.write_text(json.dumps(policy(default="allow") | {"deny": [API]}))

    complaint = cli.complaint(2, "create", "--policy", path, "--policy", path)

    assert 'p.json: ignoring "deny"' in complaint
    assert "--policy can be given only once" in complaint
