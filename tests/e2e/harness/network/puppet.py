"""Runs as root in a guest, and does with sockets what each line of its input says.

Starting a program and loading the trusted roots are slow under emulation; this does both once.
"""

import base64
import itertools
import json
import os
import resource
import select
import socket
import ssl
import struct
import sys
import time
from functools import cache

TIMEOUT = float(sys.argv[1])
sockets = {}
handles = itertools.count()


def keep(made):
    sockets[handle := next(handles)] = made
    return handle


def connect(host, port, udp=False, source=None):
    made = socket.socket(type=socket.SOCK_DGRAM if udp else socket.SOCK_STREAM)
    handle = keep(made)
    made.settimeout(TIMEOUT)
    if not udp:
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if source:
        made.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        made.bind(tuple(source))
    made.connect((host, port))
    return handle


@cache
def context(root):
    made = ssl.create_default_context(cadata=root)
    made.verify_flags |= ssl.VERIFY_X509_STRICT
    return made


def secure(handle, name, alpn, root):
    """Trusts only `root` or, without one, the guest's own store."""
    trust = context(root)
    trust.check_hostname = bool(name)
    trust.set_alpn_protocols(alpn)
    secured = sockets[handle] = trust.wrap_socket(sockets[handle], server_hostname=name)
    return secured.selected_alpn_protocol()


def send(handle, data):
    sockets[handle].sendall(base64.b64decode(data))


def send_each(handle, datagrams):
    for datagram in datagrams:
        sockets[handle].send(bytes.fromhex(datagram))


def receive(handle):
    return base64.b64encode(sockets[handle].recv(65536)).decode()


def discard(handle, size):
    while size > 0 and (data := sockets[handle].recv(min(size, 1 << 20))):
        size -= len(data)
    return size


def finish(handle):
    sockets[handle].shutdown(socket.SHUT_WR)


def close_all():
    while sockets:
        sockets.popitem()[1].close()


def resolve(name):
    return socket.gethostbyname(name)


def variable(name):
    return os.environ[name]


def listen(port):
    return keep(socket.create_server(("", port)))


def has_caller(handle):
    return bool(select.select([sockets[handle]], [], [], 0)[0])


def ping(address):
    """The type of the ICMP message that comes back."""
    with socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_ICMP) as raw:
        raw.settimeout(TIMEOUT)
        raw.sendto(struct.pack("!BBHI", 8, 0, 0xF7FF, 0), (address, 0))
        return raw.recv(1024)[20]


def dribble(handle, data, pause):
    for byte in base64.b64decode(data):
        time.sleep(pause)
        sockets[handle].send(bytes([byte]))


def flood(address, port, count):
    """Opens that many connections, and leaves them open."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (2 * count, 2 * count))
    for _ in range(count):
        sockets[keep(socket.socket())].connect_ex((address, port))


def scatter(address, port, count):
    """Sends a datagram from each of that many ports."""
    for _ in range(count):
        sockets[keep(socket.socket(type=socket.SOCK_DGRAM))].sendto(b"x", (address, port))


for line in sys.stdin:
    name, arguments = json.loads(line)
    try:
        outcome = {"value": globals()[name](*arguments)}
    except OSError as error:
        outcome = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps(outcome), flush=True)
