"""A network with no uplink, for the tests and the benchmark. Making one takes root.

Airlock runs `inside`, and the hosts that it may reach listen `outside`. Neither has a default
route, and nothing of the real machine's network is touched.
"""

import ctypes
import os
import socket
import ssl
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)


def join(namespace_fd: int) -> None:
    if LIBC.setns(namespace_fd, CLONE_NEWNET) < 0:
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


class Namespace:
    """The network and mount namespaces of a process."""

    def __init__(self, pid: int) -> None:
        self.pid = pid

    @property
    def prefix(self) -> list[str]:
        """Runs the command that follows it in here, under the same pid."""
        return ["nsenter", f"--target={self.pid}", "--net", "--mount", "--wd=."]

    @contextmanager
    def entered(self) -> Iterator[None]:
        """The sockets and processes that this thread makes meanwhile are on this network."""
        with open("/proc/thread-self/ns/net") as home, open(f"/proc/{self.pid}/ns/net") as there:
            join(there.fileno())
            try:
                yield
            finally:
                join(home.fileno())

    def ip(self, *commands: str) -> None:
        with self.entered():
            subprocess.run(["ip", "-batch", "-"], input="\n".join(commands).encode(), check=True)

    def bind(self, address: str, port: int, kind: int, protocol: int = 0) -> socket.socket:
        with self.entered():
            made = socket.socket(
                socket.AF_INET6 if ":" in address else socket.AF_INET, kind, protocol
            )
        made.bind((address, port))
        return made

    def cover(self, path: str, replacement: Path) -> None:
        subprocess.run([*self.prefix, "mount", "--bind", replacement, path], check=True)


@contextmanager
def new_namespace() -> Iterator[Namespace]:
    """Its holder waits for the end of its input, so it cannot outlive us."""
    command = ["unshare", "--net", "--mount", "--propagation=slave", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not (holder.stdout and holder.stdout.readline()):
            raise OSError("cannot make a network namespace")
        namespace = Namespace(holder.pid)
        namespace.ip("link set lo up")
        yield namespace


def link(name: str, ends: dict[Namespace, Sequence[str]]) -> None:
    """Joins two namespaces by a veth pair, with these addresses at each end."""
    one, other = ends
    one.ip(f"link add {name} type veth peer name {name} netns {other.pid}")
    for namespace, addresses in ends.items():
        # Otherwise IPv6 addresses, the link's own too, are of no use for a second or two.
        with namespace.entered():
            if any(":" in address for address in addresses):
                Path(f"/proc/sys/net/ipv6/conf/{name}/accept_dad").write_text("0")
        namespace.ip(
            *(f"address add {each} dev {name}" for each in addresses), f"link set {name} up"
        )


class Authority:
    """A root certificate, whose key also serves every certificate that it issues."""

    def __init__(self, directory: Path, name: str) -> None:
        self.root = directory / f"{name}.pem"
        self.key = directory / f"{name}.key"
        options = ["-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256"]
        subprocess.run(["openssl", "genpkey", *options, "-out", self.key], check=True)
        self._certify(
            self.root, name, ["basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign"]
        )

    def _certify(self, path: Path, name: str, extensions: list[str], *options: str | Path) -> None:
        command = ["openssl", "req", "-x509", "-config", os.devnull, "-days", "2"]
        command += ["-subj", f"/CN={name}", *(f"-addext={each}" for each in extensions)]
        subprocess.run([*command, "-key", self.key, "-out", path, *options], check=True)

    def server_context(self, *names: str) -> ssl.SSLContext:
        """For a host with these alternative names, as in DNS:example.com or IP:203.0.113.9."""
        leaf = self.root.with_suffix(".leaf")
        extensions = [f"subjectAltName={','.join(names)}", "authorityKeyIdentifier=keyid:always"]
        self._certify(leaf, "test host", extensions, "-CA", self.root, "-CAkey", self.key)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(leaf, self.key)
        return context
