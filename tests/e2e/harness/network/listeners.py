"""Serves sockets from threads of the pytest process, so that a test can read what they saw."""

import socket
import threading
from contextlib import suppress


def in_background(function, *arguments):
    def run():
        # Peers hang up at any moment here, many of them on purpose.
        with suppress(OSError):
            function(*arguments)

    threading.Thread(target=run, daemon=True).start()


class Listeners:
    def __init__(self, namespace, address):
        self.namespace = namespace
        self.address = address
        self.sockets = []

    def bind(self, port, kind, protocol=0):
        self.sockets.append(self.namespace.bind(self.address, port, kind, protocol))
        return self.sockets[-1]

    def tcp(self, port, serve):
        """Calls `serve` with each connection, and closes that afterwards."""
        listener = self.bind(port, socket.SOCK_STREAM)
        listener.listen(socket.SOMAXCONN)

        def attend(connection):
            with connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                serve(connection)

        def accept():
            while True:
                in_background(attend, listener.accept()[0])

        in_background(accept)

    def udp(self, port, answer):
        """Replies to each datagram with what `answer` makes of it."""
        bound = self.bind(port, socket.SOCK_DGRAM)

        def reply():
            while (received := bound.recvfrom(65536))[1]:
                if datagram := answer(received[0]):
                    bound.sendto(datagram, received[1])

        in_background(reply)

    def close(self):
        for each in self.sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)  # wakes its thread
            each.close()
