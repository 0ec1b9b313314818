"""What every test host answers over HTTP. The first segment of a path chooses a function here."""

import base64
import gzip
import json
import os
import subprocess
import zlib
from urllib.parse import quote

import brotli
import zstandard

from .web import Response

# Escaping changes it in every one of the encodings below.
TOKEN = 'tok_5Qz8/Lm+Vx"?>~&=Rk92Wd4Hs7Np3Jb6'
# What JSON and the usual percent-encoding leave of it.
TOKEN_PARTS = (b"tok_5Qz8", b"Rk92Wd4Hs7Np3Jb6")

ENCODINGS = {
    "plain": lambda text: text,
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "base64+1": lambda text: base64.b64encode(b"1" + text.encode()).decode(),
    "base64+2": lambda text: base64.b64encode(b"12" + text.encode()).decode(),
    "base64url": lambda text: base64.urlsafe_b64encode(text.encode()).decode().rstrip("="),
    "percent": quote,
    "percent-all": lambda text: "".join(f"%{byte:02x}" for byte in text.encode()),
    "json": json.dumps,
    "json-slashes": lambda text: json.dumps(text).replace("/", "\\/"),
    "json-unicode": lambda text: "".join(c if c.isalnum() else f"\\u{ord(c):04x}" for c in text),
}
COMPRESSIONS = {
    "identity": bytes,
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstandard.compress,
    "unheard-of": lambda data: data[::-1],
}
BLOCK = bytes(range(256)) * 256


def echo(host, request):
    is_known = request.headers.get("authorization") == f"Bearer {TOKEN}"
    told = {"host": host.name, "authenticated": is_known, "headers": request.headers}
    return Response(json.dumps(told).encode() + b"\n")


def reflect(host, request):
    """Authorization in every encoding, in every part of a response, whatever the client accepts."""
    coding, step = request.query.get("coding", "identity"), int(request.query.get("step", 1 << 20))
    value = request.headers["authorization"]
    forms = {name: encode(value) for name, encode in ENCODINGS.items()}
    body = COMPRESSIONS[coding]("".join(f"{name} {forms[name]}\n" for name in forms).encode())
    headers = {f"x-{name}": form for name, form in forms.items()}
    if coding != "identity":
        headers["content-encoding"] = coding
    if "step" not in request.query:
        return Response(body, headers=headers, reason=value)
    pieces = [body[at : at + step] for at in range(0, len(body), step)]
    return Response(pieces, headers=headers, trailers={"x-trailer": value}, reason=value)


def events(host, request):
    """Each piece is what the test puts in `host.feed`, until None."""
    pieces = iter(host.feed.get, None)
    return Response(pieces, headers={"content-type": "text/event-stream"})


def blocks(host, request):
    def counted():
        for _ in range(int(request.query["count"])):
            yield BLOCK
            host.blocks_sent += 1

    return Response(counted())


def redirect(host, request):
    return Response(status=302, headers={"location": request.query["to"]})


def files(host, request):
    path = host.directory / request.path.lstrip("/")
    if path.is_dir():
        links = "".join(f'<a href="{each.name}">{each.name}</a>' for each in path.iterdir())
        return Response(links.encode(), headers={"content-type": "text/html"})
    return Response(path.read_bytes()) if path.exists() else Response(status=404)


def git(host, request):
    expected = base64.b64encode(f"git:{TOKEN}".encode()).decode()
    if request.headers.get("authorization") != f"Basic {expected}":
        return Response(status=401, headers={"www-authenticate": 'Basic realm="git"'})
    environment = {
        "PATH": os.environ["PATH"],
        "GIT_PROJECT_ROOT": host.directory,
        "GIT_HTTP_EXPORT_ALL": "1",
        "REMOTE_USER": "git",
        "REQUEST_METHOD": request.method,
        "PATH_INFO": request.path,
        "QUERY_STRING": request.target.partition("?")[2],
        "CONTENT_TYPE": request.headers.get("content-type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        "HTTP_GIT_PROTOCOL": request.headers.get("git-protocol", ""),
    }
    output = subprocess.check_output(["git", "http-backend"], input=request.body, env=environment)
    head, _, body = output.partition(b"\r\n\r\n")
    return Response([body], headers=dict(line.split(": ") for line in head.decode().splitlines()))


ROUTES = {route.__name__: route for route in (reflect, events, blocks, redirect, files, git)}


def answer(host, request):
    return ROUTES.get(request.path.lstrip("/").partition("/")[0], echo)(host, request)
