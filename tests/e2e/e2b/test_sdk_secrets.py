"""E2B's secrets. What a guest sees of them is in network/test_e2b.py."""

import asyncio

import pytest
from e2b import AsyncSecret, Secret, SecretException, SecretNotFoundException

from harness import expect

VALUE = "sk-sdk-7c41d09be2"


@pytest.fixture
def own(api, request):
    """The SDK's options for a tenant that has no secrets yet."""
    tenant = f"secrets-{abs(hash(request.node.name))}"
    return {"api_key": expect(api.post("/v1/keys", json={"tenant": tenant}), 201)["key"]}


def test_a_secret_is_made_updated_and_destroyed(own):
    made = Secret.create("OpenAI_Key", VALUE, {"team": "a"}, **own)
    assert (made.name, made.version, made.metadata) == ("openai_key", 1, {"team": "a"})
    assert Secret.fill(made) == "${e2b.secrets.openai_key}"
    for reference in (made.secret_id, "openai_key", "OPENAI_KEY"):
        assert Secret.get_info(reference, **own) == made
    assert not Secret.exists(made.secret_id), "another tenant sees it"

    kept = Secret.update(made.secret_id, f"{VALUE}-2", **own)
    assert (kept.version, kept.metadata, kept.created_at) == (2, {"team": "a"}, made.created_at)
    assert Secret.update("openai_key", f"{VALUE}-3", {}, **own).metadata == {}
    with pytest.raises(SecretException, match="409"):
        Secret.create("OPENAI_KEY", VALUE, **own)

    assert Secret.destroy("openai_key", **own) is True
    assert Secret.destroy(made.secret_id, **own) is False
    with pytest.raises(SecretNotFoundException):
        Secret.update("openai_key", VALUE, **own)
    assert Secret.create("openai_key", VALUE, **own).secret_id != made.secret_id


def test_secrets_are_listed_in_pages(own):
    names = ["-first", "_second", "third", "x" * 128]

    async def make_and_list():
        for name in names:
            await AsyncSecret.create(name, VALUE, **own)
        paginator, pages = AsyncSecret.list(limit=2, **own), []
        while paginator.has_next:
            pages.append([secret.name for secret in await paginator.next_items()])
        return pages

    assert asyncio.run(make_and_list()) == [names[:2], names[2:]]


def test_the_native_api_sees_it_unbound_and_can_bind_it(api, control):
    made = Secret.create("seen-twice", VALUE)
    path = "/v1/secrets/seen-twice"
    assert expect(api.get(path))["hosts"] == []
    refusal = api.post("/v1/sandboxes", json={"template": "base", "secrets": {"A": "seen-twice"}})
    assert "names no hosts" in refusal.text

    expect(api.post(f"{path}:rotate", json={"value": VALUE, "hosts": ["api.example.com"]}))
    assert Secret.update("seen-twice", VALUE).version == 3
    assert expect(api.get(path))["hosts"] == ["api.example.com"]
    assert VALUE not in control.get("/secrets").text
    assert Secret.destroy(made.secret_id)


def test_a_refusal_names_its_cause_and_never_the_value(control):
    for fields, cause in [
        ({"name": "a b"}, "only letters"),
        ({"name": "SEC_a"}, "does not start with sec_"),
        ({"name": "x" * 129}, "`name`"),
        ({"value": f"{VALUE}\r\nHost: a"}, "one line"),
        ({"metadata": {"a": 1}}, "`metadata`"),
        ({"metadata": {str(key): "" for key in range(33)}}, "32 entries"),
        ({"hosts": ["api.example.com"]}, "does not support `hosts`"),
        ({"randomizedPlaceholder": True}, "does not support `randomizedPlaceholder`"),
    ]:
        reply = control.post("/secrets", json={"name": "refused", "value": VALUE, **fields})
        assert (reply.status_code, reply.json()["code"]) == (400, 400)
        assert cause in reply.json()["message"]
        assert VALUE not in reply.text
    assert not Secret.exists("refused")


def test_the_javascript_sdk_names_a_secret_in_a_rule(node):
    assert node("secrets.mjs") == "ok\n"
