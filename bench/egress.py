"""What the gateway costs: two clones of one guest take turns at one test host.

One goes through its gateway, intercepted and injected. The other has no policy, and a plain route.
"""

import os
import socket
import ssl
import statistics
import threading
from contextlib import suppress
from pathlib import Path

from report import Figure
from server import Server, serve
from testnet import Authority, Namespace, link, new_namespace

NAME = "api.example.com"
ADDRESS = "203.0.113.10"
SECRET = "sk-bench-4f9c2e71b8a05d36c7e1"
MEBIBYTE = os.urandom(1 << 20)
DOWNLOAD_MIB = 16
REQUESTS = 200
ROUNDS = 10
CIPHER = "TLS_AES_256_GCM_SHA384"

# The least that a client can do, so that nothing of its own hides the gateway's share.
ROUND_TRIPS = rf"""
import os, socket, ssl, sys, time
context = ssl.create_default_context(cadata=os.environ.get("ROOT"))
tls = context.wrap_socket(socket.create_connection((sys.argv[1], 443)), server_hostname="{NAME}")
assert tls.cipher()[0] == "{CIPHER}"
token = os.environb[b"TOKEN"]
head = b"GET /0 HTTP/1.1\r\nHost: {NAME}\r\nAuthorization: Bearer %s\r\n\r\n" % token
seconds = []
for _ in range({REQUESTS}):
    start = time.perf_counter()
    tls.sendall(head)
    assert tls.recv().endswith(b"ok")
    seconds.append(time.perf_counter() - start)
print(*seconds)
"""


def answer(connection: socket.socket, tls: ssl.SSLContext) -> None:
    """Gives /N as N MiB, or two bytes for /0, to requests that hold the secret."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError), tls.wrap_socket(connection, server_side=True) as secured:
        while SECRET.encode() in (request := secured.recv()):
            count = int(request.split()[1].partition(b"?")[0][1:])
            length, body = (count * len(MEBIBYTE), "") if count else (2, "ok")
            secured.sendall(f"HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n{body}".encode())
            for _ in range(count):
                secured.sendall(MEBIBYTE)


def start_test_host(outside: Namespace, tls: ssl.SSLContext) -> None:
    listener = outside.bind(ADDRESS, 443, socket.SOCK_STREAM)
    listener.listen()

    def accept() -> None:
        while True:
            answer(listener.accept()[0], tls)

    threading.Thread(target=accept, daemon=True).start()


def route_plainly(vm: Namespace, outside: Namespace) -> None:
    link("plain", {vm: ["198.51.100.2/30"], outside: ["198.51.100.1/30"]})
    vm.ip(
        "address replace 169.254.0.22/30 dev tap0",
        "link set tap0 up",
        f"route add {ADDRESS} via 198.51.100.1",
    )
    outside.ip("route add 169.254.0.21 via 198.51.100.2")
    with vm.entered():
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")


class Client:
    """Requests from a sandbox. The cipher is fixed, since it decides how hard the guest works."""

    def __init__(self, server: Server, sandbox: str, host: str = NAME, options: str = "") -> None:
        self.server = server
        self.sandbox = sandbox
        self.host = host
        self.curl = f'curl -fsS {options} -H "Authorization: Bearer $TOKEN"'
        self.curl += f" --tls13-ciphers {CIPHER} -o /dev/null"

    def numbers(self, *command: str) -> list[float]:
        return [float(word) for word in self.server.output(self.sandbox, list(command)).split()]

    def curl_times(self, target: str, times: str) -> list[float]:
        script = f"{self.curl} -w '{times} ' 'https://{NAME}{target}' >times && cat times"
        return self.numbers("sh", "-c", script)

    def mib_per_second(self) -> float:
        start, end = self.curl_times(f"/{DOWNLOAD_MIB}", "%{time_pretransfer} %{time_total}")
        return DOWNLOAD_MIB / (end - start)

    def ms_per_request(self) -> float:
        """Not from time_pretransfer, which curl takes once the request is already on its way."""
        return statistics.median(self.curl_times(f"/0?[1-{REQUESTS}]", "%{time_total}")) * 1000

    def ms_per_round_trip(self) -> float:
        return statistics.median(self.numbers("python3", "-c", ROUND_TRIPS, self.host)) * 1000


def make_clients(server: Server, outside: Namespace, root: Path) -> tuple[Client, Client]:
    plain = server.create(env={"TOKEN": SECRET, "ROOT": root.read_text()})
    server.output(plain, ["sh", "-c", 'echo "$ROOT" >root.pem'])
    route_plainly(Namespace(server.jail(plain)[0]), outside)

    server.send("POST", "/v1/secrets", {"name": "bench", "value": SECRET, "hosts": [NAME]})
    policy = {"egress": {"default_action": "deny", "allow": [{"domain": NAME}]}}
    gated = server.create(network_policy=policy, secrets={"TOKEN": "bench"})
    direct = f"--cacert root.pem --resolve {NAME}:443:{ADDRESS}"
    return Client(server, plain, ADDRESS, direct), Client(server, gated)


def compare(plain: Client, gated: Client, rounds: int) -> list[Figure]:
    bulk_floor = Figure("download, plain routing", "MiB/s", [], is_rate=True)
    bulk = Figure("download, through the gateway", "MiB/s", [], bulk_floor, 0.8, is_rate=True)
    request_floor = Figure("kept-alive request, plain routing", "ms", [])
    request = Figure("kept-alive request, through the gateway", "ms", [], request_floor, 1.2)
    trip_floor = Figure("bare round trip, plain routing", "ms", [])
    trip = Figure("bare round trip, through the gateway", "ms", [], trip_floor)
    for _ in range(rounds):
        bulk_floor.samples.append(plain.mib_per_second())
        bulk.samples.append(gated.mib_per_second())
        request_floor.samples.append(plain.ms_per_request())
        request.samples.append(gated.ms_per_request())
        trip_floor.samples.append(plain.ms_per_round_trip())
        trip.samples.append(gated.ms_per_round_trip())
    return [bulk_floor, bulk, request_floor, request, trip_floor, trip]


def measure(home: Path, runtime: str, rounds: int) -> list[Figure]:
    authority = Authority(home, "bench-root")
    hosts = home / "hosts"
    hosts.write_text(f"{ADDRESS} {NAME}\n")
    hosts.chmod(0o644)
    flags = ["--pool", "base=0", "--network-rate", "0", "--upstream-ca", str(authority.root)]

    with new_namespace() as inside, new_namespace() as outside:
        link("wire", {inside: ["203.0.113.1/24"], outside: [f"{ADDRESS}/24"]})
        inside.cover("/etc/hosts", hosts)
        start_test_host(outside, authority.server_context(f"DNS:{NAME}"))
        with inside.entered(), serve(home, runtime, *flags, prefix=inside.prefix) as server:
            return compare(*make_clients(server, outside, authority.root), min(rounds, ROUNDS))
