"""A test host: one address that speaks several protocols, and records all that reaches it."""

import queue
import socket
from contextlib import suppress

from . import site, web
from .listeners import Listeners

HTTP_PORTS = (80, 8080)
HTTPS_PORTS = (443, 8443)
GREETING_PORT = 2222  # the server speaks first, then echoes
ECHO_PORT = 5432
UDP_PORTS = (53, 443, 7777)
GREETING = b"SSH-2.0-test\r\n"

SYN, ACK = 0x02, 0x10
ICMP_ECHO_REQUEST = 8


class Host(Listeners):
    def __init__(self, name, namespace, address, tls, directory):
        super().__init__(namespace, address)
        self.name = name
        self.tls = tls
        self.directory = directory
        self.open_connections = set()
        self._watchers = [
            self.bind(0, socket.SOCK_RAW, protocol)
            for protocol in (socket.IPPROTO_TCP, socket.IPPROTO_UDP, socket.IPPROTO_ICMP)
        ]
        self.feed = queue.SimpleQueue()
        self._arrivals = []
        self.forget()

        services = {GREETING_PORT: self._greet, ECHO_PORT: self._echo}
        services |= dict.fromkeys(HTTP_PORTS, self._serve_http)
        services |= dict.fromkeys(HTTPS_PORTS, self._serve_https)
        for port, serve in services.items():
            self.tcp(port, self._counted(serve))
        for port in UDP_PORTS:
            self.udp(port, lambda datagram: datagram)

    def forget(self):
        self.arrivals.clear()
        self.feed.put(None)
        self.feed = queue.SimpleQueue()
        self.open_connections = set()
        self.requests = []
        self.received = bytearray()  # on every connection, after TLS
        self.blocks_sent = 0

    @property
    def arrivals(self):
        """(protocol, port) of each attempt to connect, datagram and ping, even to a closed port.

        The kernel queues a copy as each arrives, so this never lags behind.
        """
        for watcher in self._watchers:
            with suppress(BlockingIOError):
                while packet := watcher.recv(128, socket.MSG_DONTWAIT):
                    has_ip_header = watcher.family == socket.AF_INET
                    self._note(watcher.proto, packet[(packet[0] & 15) * 4 * has_ip_header :])
        return self._arrivals

    def _note(self, protocol, header):
        source, port = int.from_bytes(header[:2]), int.from_bytes(header[2:4])
        if protocol == socket.IPPROTO_TCP and header[13] & (SYN | ACK) == SYN:
            self._arrivals.append(("tcp", port))
        elif protocol == socket.IPPROTO_UDP and source not in UDP_PORTS:  # or it is an answer
            self._arrivals.append(("udp", port))
        elif protocol == socket.IPPROTO_ICMP and header[0] == ICMP_ECHO_REQUEST:
            self._arrivals.append(("icmp", None))

    @property
    def targets(self):
        return [request.target for request in self.requests]

    def read(self, connection):
        data = connection.recv(65536)
        self.received += data
        return data

    def answer(self, request):
        return site.answer(self, request)

    def _counted(self, serve):
        def counted(connection):
            among = self.open_connections
            among.add(connection)
            try:
                serve(connection)
            finally:
                among.remove(connection)

        return counted

    def _greet(self, connection):
        connection.sendall(GREETING)
        self._echo(connection)

    def _echo(self, connection):
        while data := self.read(connection):
            connection.sendall(data)

    def _serve_http(self, connection):
        if connection.recv(3, socket.MSG_PEEK | socket.MSG_WAITALL) == b"PRI":
            web.Http2(self, connection).serve()
        else:
            web.serve_http1(self, connection)

    def _serve_https(self, connection):
        with self.tls.wrap_socket(connection, server_side=True) as secured:
            if secured.selected_alpn_protocol() == "h2":
                web.Http2(self, secured).serve()
            else:
                web.serve_http1(self, secured)
