"""The two namespaces, the hosts in them, and the names that lead there."""

import socket
from contextlib import ExitStack, closing

import httpx

from testnet import Authority, link, new_namespace

from ..wait import deadline
from .dns import SERVFAIL, NameServer
from .host import Host
from .listeners import Listeners

NAME_SERVER = "203.0.113.53"
OUTSIDE = {
    "allowed": "203.0.113.10",
    "forbidden": "198.51.100.20",
    "impostor": "203.0.113.66",  # its certificate is from an authority that nobody trusts
    "six": "2001:db8::30",
    "private": "10.77.0.40",
    "opened": "10.77.0.41",  # by --allow-private
}
# Where the server runs, so these are its host's own.
INSIDE = {"own": "203.0.113.1", "own_six": "2001:db8::1", "loopback": "127.0.0.2"}
OTHER_INSIDE_ADDRESSES = ("198.51.100.1", "10.77.0.1")
ADDRESSES = OUTSIDE | INSIDE

# The names of API and SHARED lead to one address, as on a content delivery network.
API = "api.example.com"
SHARED = "shared.example.com"
FORBIDDEN = "forbidden.example.com"
ZONE = {
    **{f"{name.replace('_', '-')}.example.com": address for name, address in ADDRESSES.items()},
    API: ADDRESSES["allowed"],
    SHARED: ADDRESSES["allowed"],
    "example.org": ADDRESSES["allowed"],
    "*.example.org": ADDRESSES["allowed"],
    "uncertified.example.net": ADDRESSES["allowed"],
    "broken.example.com": SERVFAIL,
}
HOSTS_FILE = f"127.0.0.1 localhost\n{ADDRESSES['allowed']} listed.example.com\n"
CERTIFIED = (
    *("DNS:*.example.com", "DNS:example.org", "DNS:*.example.org"),
    *(f"IP:{address}" for address in ADDRESSES.values()),
)


def with_prefixes(*addresses):
    return [f"{address}/{64 if ':' in address else 24}" for address in addresses]


class Transport(httpx.HTTPTransport):
    def __init__(self, namespace):
        super().__init__()
        self.namespace = namespace

    def handle_request(self, request):
        with self.namespace.entered():
            return super().handle_request(request)


class World(ExitStack):
    """Each test host is an attribute, as in `world.forbidden`. They serve `directory`."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.inside = self.enter_context(new_namespace())
        self.outside = self.enter_context(new_namespace())
        self.authority = Authority(directory, "test-root")
        self.dns = NameServer(dict(ZONE))
        self.hosts = {}
        self._connect()
        self._start_hosts()

    def __getattr__(self, name):
        return self.hosts[name] if name in ADDRESSES else object.__getattribute__(self, name)

    def _connect(self):
        own = with_prefixes(INSIDE["own"], INSIDE["own_six"], *OTHER_INSIDE_ADDRESSES)
        theirs = with_prefixes(NAME_SERVER, *OUTSIDE.values())
        link("wire", {self.inside: own, self.outside: theirs})
        for name, text in {
            "resolv.conf": f"nameserver {NAME_SERVER}\n",
            "hosts": HOSTS_FILE,
        }.items():
            (self.directory / name).write_text(text)
            (self.directory / name).chmod(0o644)
            self.inside.cover(f"/etc/{name}", self.directory / name)

    def _start_hosts(self):
        trusted = self.authority.server_context(*CERTIFIED)
        trusted.set_alpn_protocols(["h2", "http/1.1"])
        untrusted = Authority(self.directory, "unknown-root").server_context(*CERTIFIED)
        for name, address in ADDRESSES.items():
            namespace = self.inside if name in INSIDE else self.outside
            tls = untrusted if name == "impostor" else trusted
            host = Host(name, namespace, address, tls, self.directory)
            self.hosts[name] = self.enter_context(closing(host))
        self.enter_context(closing(name_server := Listeners(self.outside, NAME_SERVER)))
        name_server.udp(53, self.dns.answer)

    def forget(self):
        self.dns.zone = dict(ZONE)
        self.dns.queries.clear()
        for host in self.hosts.values():
            host.forget()

    def reached(self):
        """The names of the hosts at which anything has arrived."""
        return {name for name, host in self.hosts.items() if host.arrivals}

    def ping(self, host):
        """From inside, where the server runs."""
        with self.inside.bind(INSIDE["own"], 0, socket.SOCK_RAW, socket.IPPROTO_ICMP) as raw:
            raw.settimeout(deadline())
            raw.sendto(bytes.fromhex("0800f7ff00000000"), (host.address, 0))
            raw.recv(128)

    @property
    def server_flags(self):
        return ["--upstream-ca", self.authority.root, "--allow-private", f"{OUTSIDE['opened']}/32"]

    @property
    def server_options(self):
        """For a `Server` that runs inside."""
        return {"prefix": self.inside.prefix, "client": {"transport": Transport(self.inside)}}
