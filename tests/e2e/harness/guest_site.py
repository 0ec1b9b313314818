"""Runs in a guest: the servers that the tests of ports talk to. ports.py names their ports."""

import base64
import hashlib
import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BLOCK = bytes(range(256)) * 256
WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

notes = {}
noted = threading.Condition()


def note(name, value):
    with noted:
        notes[name] = value
        noted.notify_all()


def await_note(name):
    with noted:
        noted.wait_for(lambda: name in notes)
        return notes.pop(name)


class Site(BaseHTTPRequestHandler):
    """/NAME?ARGUMENT runs serve_NAME. Any other path describes the request."""

    protocol_version = "HTTP/1.1"

    def serve(self):
        path, _, argument = self.path.partition("?")
        getattr(self, f"serve_{path[1:]}", self.describe)(argument)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_OPTIONS = do_PROPFIND = serve

    def log_message(self, *_):
        pass

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, value):
        text = json.dumps(value).encode()
        self.start(200, {"Content-Type": "application/json", "Content-Length": len(text)})
        if self.command != "HEAD":
            self.wfile.write(text)

    def body(self):
        if "Transfer-Encoding" in self.headers:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        left = int(self.headers.get("Content-Length", 0))
        while left and (piece := self.rfile.read(min(left, len(BLOCK)))):
            left -= len(piece)
            yield piece

    def seen(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        return {"method": self.command, "target": self.path, "headers": headers}

    def describe(self, _):
        digest = hashlib.md5()
        for piece in self.body():
            digest.update(piece)
        self.reply({**self.seen(), "md5": digest.hexdigest()})

    def serve_raw(self, reply):
        self.wfile.write(bytes.fromhex(reply))

    def serve_blocks(self, count):
        self.start(200, {"Content-Length": int(count) * len(BLOCK)})
        for _ in range(int(count)):
            self.wfile.write(BLOCK)

    def serve_note(self, name):
        note(name, True)
        self.reply(None)

    def serve_await(self, name):
        self.reply(await_note(name))

    def serve_late(self, name):
        """Leaves the body unread until it is told."""
        await_note(name)
        self.reply(sum(map(len, self.body())))

    def serve_events(self, name):
        self.start(200, {"Content-Type": "text/event-stream"})
        self.wfile.write(b"data: first\n\n")
        await_note(name)
        self.wfile.write(b"data: second\n\n")

    def serve_hold(self, name):
        """Starts a reply, and notes when the client has left."""
        self.start(200, {})
        self.wfile.write(b"held\n")
        self.rfile.read()
        note(name, "left")

    def send_frame(self, first, payload):
        size = len(payload)
        if size < 126:
            length = bytes([size])
        else:
            length = b"\x7e" + size.to_bytes(2) if size < 65536 else b"\x7f" + size.to_bytes(8)
        self.wfile.write(bytes([first]) + length + payload)

    def serve_socket(self, _):
        """Describes the request in a first message, then sends each frame back."""
        digest = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode())
        headers = {"Upgrade": "websocket", "Connection": "Upgrade"}
        headers["Sec-WebSocket-Accept"] = base64.b64encode(digest.digest()).decode()
        if offer := self.headers["Sec-WebSocket-Protocol"]:
            headers["Sec-WebSocket-Protocol"] = offer.split(",")[0]
        self.start(101, headers)
        self.send_frame(0x81, json.dumps(self.seen()).encode())
        self.close_connection = True
        while start := self.rfile.read(2):
            size = start[1] & 0x7F
            if size >= 126:
                size = int.from_bytes(self.rfile.read(2 if size == 126 else 8))
            mask = (self.rfile.read(4) * (size // 4 + 1))[:size]
            payload = int.from_bytes(self.rfile.read(size)) ^ int.from_bytes(mask)
            self.send_frame(start[0], payload.to_bytes(size))
            if start[0] == 0x88:
                break


def echo(connection):
    """Sends all back, and after the client's end a last word."""
    while data := connection.recv(len(BLOCK)):
        connection.sendall(data)
    connection.sendall(b"bye")


def sink(connection):
    """Ends its own side first, then notes how much came, or that the connection was reset."""
    connection.sendall(b"hello")
    connection.shutdown(socket.SHUT_WR)
    total = 0
    try:
        while data := connection.recv(len(BLOCK)):
            total += len(data)
    except ConnectionResetError:
        total = "reset"
    note("sink", total)


def listen(address, port, handle):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    listener = socket.create_server((address, port), family=family, backlog=256)

    def serve(connection):
        with connection:
            handle(connection)

    def accept():
        while True:
            threading.Thread(target=serve, args=listener.accept()[:1]).start()

    threading.Thread(target=accept).start()


if __name__ == "__main__":
    ports = json.loads(sys.argv[1])
    listen("127.0.0.1", ports["echo"], echo)
    listen("::1", ports["echo_v6"], echo)
    listen("169.254.0.21", ports["echo_eth0"], echo)
    listen("127.0.0.1", ports["sink"], sink)
    ThreadingHTTPServer.request_queue_size = 256
    site = ThreadingHTTPServer(("127.0.0.1", ports["http"]), Site)
    print("ready", flush=True)
    site.serve_forever()
