"""Loaded into Schemathesis: aims its requests at real things, and knows the document's prose."""

import json
import os
import re
import zlib

import httpx
import schemathesis
from schemathesis.core.failures import AcceptedNegativeData
from schemathesis.core.parameters import ParameterLocation
from schemathesis.openapi.checks import IgnoredAuth, RejectedPositiveData, UnsupportedMethodResponse

from harness import contract

# Things that exist, by the name of their parameter. A DELETE gets the spare ones.
KEPT, SPARE = json.loads(os.environ["SCHEMA_KEPT"]), json.loads(os.environ["SCHEMA_SPARE"])
# A made-up sandbox hides the rest of a request behind a 404, and a listed key may be our own.
ALWAYS_EXISTING = {"sandbox_id", "key_id"}
# Refusals by rules that JSON Schema cannot express, and that the document gives in words.
RULES_IN_WORDS = [
    "come to whole seconds",
    "cannot go with `start_image_command`",
    "ends in a number|longer than 253 bytes|is not a range such as",
    "bytes of printable text|control character|is longer than \\d+ bytes|empty, . or .. segment",
    "is reserved|could make a server serve another|appears twice|an earlier rule has the rule_id",
    "different headers|header rules can (have|hold) at most|need tls_interception",
    r"egress.allow\[\d+\]: .(methods|path_prefix). is not one of its members",
]


def aim_at_what_exists(case):
    existing = SPARE if case.method == "DELETE" else KEPT
    for name, value in case.path_parameters.items():
        stays = name not in ALWAYS_EXISTING and zlib.crc32(ascii(value).encode()) % 4 == 0
        if name in existing and not stays:
            case.path_parameters[name] = existing[name]


def name_no_registry(build):
    """Such a build is checked as any other, and then refused for its missing upload."""
    for source, pulls in (("image", "."), ("dockerfile", "from")):
        if isinstance(build.get(source), str) and re.search(pulls, build[source], re.I | re.S):
            del build[source]
            build.setdefault("archive", "0" * 64)


@schemathesis.hook
def before_call(_context, case, _options):
    if not case.meta.is_negative_at(ParameterLocation.PATH):
        aim_at_what_exists(case)
    if case.path == "/v1/builds" and isinstance(case.body, dict):
        name_no_registry(case.body)


def without_nulls(value):
    if isinstance(value, list):
        return [without_nulls(item) for item in value]
    if isinstance(value, dict):
        return {name: without_nulls(item) for name, item in value.items() if item is not None}
    return value


def is_valid_but_for_nulls(case):
    """The document says once, for all schemas, that a null field is an absent one."""
    bare = without_nulls(case.body)
    return bare != case.body and contract.admits(case.operation.definition.raw, bare)


@schemathesis.hook
def filter_failure(_context, failure, case, response):
    if isinstance(failure, AcceptedNegativeData):
        return not is_valid_but_for_nulls(case)
    if isinstance(failure, RejectedPositiveData):
        return not re.search("|".join(RULES_IN_WORDS), response.json().get("message", ""))
    if isinstance(failure, IgnoredAuth):  # a session's malformed token gets a 400
        return not (case.path.startswith("/v1/sessions/") and "`400 " in failure.message)
    if isinstance(failure, UnsupportedMethodResponse):
        return "needs an `:action`" not in response.text
    return True


@schemathesis.check
def fits_the_contract(_context, response, _case):
    """Stricter than its own checks: `default` admits only some statuses, and no field is extra."""
    request = httpx.Request(response.request.method, response.request.url)
    headers = [(name, value) for name, values in response.headers.items() for value in values]
    contract.check_reply(
        httpx.Response(
            response.status_code, headers=headers, content=response.content, request=request
        )
    )
