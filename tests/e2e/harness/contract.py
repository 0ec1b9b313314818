"""Holds replies against the OpenAPI document. conftest.py does so for every reply of the suite."""

import json
import re
import runpy
from functools import cache, reduce

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from .settings import ROOT

SOURCE = ROOT / "src/api/native/openapi"
METHODS = ("get", "put", "post", "patch", "delete")


@cache
def document():
    """The document, put together from its parts as the build does."""
    merge = runpy.run_path(SOURCE / "embed.py")["merge"]
    whole = {}
    for part in sorted(SOURCE.glob("*.json")):
        merge(whole, json.loads(part.read_text(encoding="utf-8")))
    return whole


def operations():
    """Each (METHOD, path template, operation object)."""
    for template, item in document()["paths"].items():
        yield from ((name.upper(), template, item[name]) for name in METHODS if name in item)


def resolve(node):
    while "$ref" in node:
        node = reduce(dict.get, node["$ref"].split("/")[1:], document())
    return node


def closed(node):
    """Clients must tolerate new fields, but the server must send none that is not described."""
    if isinstance(node, list):
        return [closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: closed(value) for key, value in node.items()}
    is_whole_object = "properties" in node and "type" in node
    return {"additionalProperties": False, **node} if is_whole_object else node


@cache
def validator(schema_text):
    schema = closed({**json.loads(schema_text), "components": document()["components"]})
    return Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)


def check_value(value, schema, what):
    error = best_match(validator(json.dumps(schema)).iter_errors(value))
    assert not error, f"{what} breaks the OpenAPI document at {error.json_path}: {error.message}"


def admits(operation, body):
    """Whether a request's JSON fits the schema, which may leave fields undescribed."""
    schema = operation["requestBody"]["content"]["application/json"]["schema"]
    return Draft202012Validator({**schema, "components": document()["components"]}).is_valid(body)


def check_frame(frame):
    check_value(frame, {"$ref": "#/components/schemas/ServerFrame"}, "an event")


def find_operation(method, path):
    for known_method, template, operation in operations():
        if known_method == method and re.fullmatch(re.sub(r"{\w+}", "[^/:]+", template), path):
            return operation
    return None


def general_statuses():
    """Those that `default` stands for. An operation must list any other."""
    return re.findall(r"\d{3}", document()["components"]["responses"]["Error"]["description"])


def describe(method, path, status):
    """The response object for this reply."""
    operation = find_operation("GET" if method == "HEAD" else method, path)
    if not operation:
        assert status in ("404", "405", *general_statuses()), (
            f"{method} {path} gave {status}, but is not in the OpenAPI document"
        )
        is_data_plane = path.startswith("/v1/sessions/")
        return {"$ref": f"#/components/responses/{'SessionError' if is_data_plane else 'Error'}"}
    responses = operation["responses"]
    if status in responses:
        return responses[status]
    assert "default" in responses and status in ("405", *general_statuses()), (
        f"the OpenAPI document has no {status} for {method} {path}"
    )
    return responses["default"]


def check_reply(response):
    method = response.request.method
    path = re.sub("^/api/", "/", response.request.url.raw_path.decode().partition("?")[0])
    what = f"the {response.status_code} of {method} {path}"
    described = resolve(describe(method, path, str(response.status_code)))

    for name, header in described.get("headers", {}).items():
        assert name in response.headers or not header.get("required"), f"{what} lacks {name}"
    media_type = response.headers.get("content-type", "").partition(";")[0]
    content = described.get("content", {"": None})
    assert media_type in content, f"{what} is {media_type!r}, not one of {list(content)}"
    if media_type == "application/json" and method != "HEAD":
        check_value(json.loads(response.read()), content[media_type]["schema"], what)
