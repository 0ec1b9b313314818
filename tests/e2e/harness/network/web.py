"""A test host's side of HTTP/1.1, HTTP/2 and WebSocket. `site` says what it answers."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import h11
from websockets.frames import Frame, Opcode
from websockets.server import ServerProtocol

GRPC = "application/grpc"


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytearray = field(default_factory=bytearray)

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2]))


@dataclass
class Response:
    body: bytes | Iterable[bytes] = b""  # each piece of an iterable is sent by itself
    status: int = 200
    headers: dict = field(default_factory=dict)
    trailers: dict = field(default_factory=dict)
    reason: str = "OK"

    @property
    def fields(self):
        length = {"content-length": str(len(self.body))} if isinstance(self.body, bytes) else {}
        return list((length | self.headers).items())

    @property
    def pieces(self):
        return filter(None, [self.body] if isinstance(self.body, bytes) else self.body)


def as_text(fields):
    joined = {}
    for name, value in fields:
        joined.setdefault(name.decode(), []).append(value.decode("latin-1"))
    return {name: ", ".join(values) for name, values in joined.items()}


def serve_http1(host, connection):
    parser = h11.Connection(h11.SERVER, max_incomplete_event_size=1 << 20)

    def receive():
        while (event := parser.next_event()) is h11.NEED_DATA:
            if parser.they_are_waiting_for_100_continue:
                send(h11.InformationalResponse(status_code=100, headers=[]))
            parser.receive_data(host.read(connection))
        return event

    def send(event):
        connection.sendall(parser.send(event))

    with suppress(h11.RemoteProtocolError):
        while isinstance(head := receive(), h11.Request):
            request = Request(head.method.decode(), head.target.decode(), as_text(head.headers))
            while isinstance(part := receive(), h11.Data):
                request.body += part.data
            host.requests.append(request)
            if request.headers.get("upgrade") == "websocket":
                serve_websocket(host, connection, request)
                return
            reply = host.answer(request)
            send(h11.Response(status_code=reply.status, headers=reply.fields, reason=reply.reason))
            for piece in reply.pieces if request.method != "HEAD" else ():
                send(h11.Data(piece))
            send(h11.EndOfMessage(headers=list(reply.trailers.items())))
            if parser.our_state is not h11.DONE:
                return
            parser.start_next_cycle()


def serve_websocket(host, connection, request):
    """Echoes each message. To `reflect` it answers with the request's Authorization, in halves."""
    protocol = ServerProtocol(max_size=None)
    fields = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    protocol.receive_data(f"GET / HTTP/1.1\r\n{fields}\r\n".encode())
    while True:
        for event in protocol.events_received():
            if not isinstance(event, Frame):
                protocol.send_response(protocol.accept(event))
            elif event.data == b"reflect":
                value = request.headers["authorization"].encode()
                protocol.send_text(value[: len(value) // 2], fin=False)
                protocol.send_continuation(value[len(value) // 2 :], fin=True)
            elif event.opcode in (Opcode.TEXT, Opcode.BINARY):
                protocol.send_frame(Frame(event.opcode, event.data))
        connection.sendall(b"".join(protocol.data_to_send()))
        if not (data := host.read(connection)):
            return
        protocol.receive_data(data)


class Http2:
    """Answers one request at a time, except that a gRPC call is echoed as it comes."""

    def __init__(self, host, connection):
        self.host = host
        self.connection = connection
        self.peer = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        self.events = []
        self.requests = {}

    def flush(self):
        self.connection.sendall(self.peer.data_to_send())

    def read(self):
        self.flush()
        if not (data := self.host.read(self.connection)):
            raise ConnectionResetError
        self.events += self.peer.receive_data(data)

    def send(self, stream, data):
        while data:
            while not (window := self.peer.local_flow_control_window(stream)):
                self.read()
            size = min(window, self.peer.max_outbound_frame_size)
            self.peer.send_data(stream, data[:size])
            data = data[size:]
            self.flush()

    def begin(self, stream, fields):
        fields["host"] = fields.pop(":authority")
        request = self.requests[stream] = Request(fields[":method"], fields[":path"], fields)
        self.host.requests.append(request)
        if self.is_call(stream):
            self.peer.send_headers(stream, [(":status", "200"), ("content-type", GRPC)])

    def is_call(self, stream):
        return self.requests[stream].headers.get("content-type") == GRPC

    def finish(self, stream):
        trailers = {"grpc-status": "0", "grpc-message": "echoed"}
        if not self.is_call(stream):
            reply = self.host.answer(self.requests[stream])
            self.peer.send_headers(stream, [(":status", str(reply.status)), *reply.fields])
            for piece in reply.pieces:
                self.send(stream, piece)
            trailers = reply.trailers
        if trailers:
            self.peer.send_headers(stream, trailers.items(), end_stream=True)
        else:
            self.peer.end_stream(stream)

    def handle(self, event):
        match event:
            case h2.events.RequestReceived(stream_id=stream):
                self.begin(stream, as_text(event.headers))
            case h2.events.DataReceived(stream_id=stream):
                self.peer.acknowledge_received_data(event.flow_controlled_length, stream)
                self.requests[stream].body += event.data
                if self.is_call(stream):
                    self.send(stream, event.data)
            case h2.events.StreamEnded(stream_id=stream):
                self.finish(stream)

    def serve(self):
        self.peer.initiate_connection()
        while True:
            self.read()
            while self.events:
                # The peer may have closed the stream or the connection meanwhile.
                with suppress(h2.exceptions.ProtocolError):
                    self.handle(self.events.pop(0))
