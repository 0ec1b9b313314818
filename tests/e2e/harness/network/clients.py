"""HTTP/2 and WebSocket clients on a connection inside a guest."""

from collections import defaultdict

import h2.config
import h2.connection
import h2.events
from websockets.client import ClientProtocol
from websockets.extensions.permessage_deflate import ClientPerMessageDeflateFactory
from websockets.uri import parse_uri

from .guest import Refused, Reply
from .web import as_text


class Http2:
    """A reply's `headers` include its trailers. A stream that is reset has the status 0."""

    def __init__(self, connection):
        self.connection = connection
        self.scheme = "https" if connection.protocol else "http"
        self.peer = h2.connection.H2Connection(
            h2.config.H2Configuration(validate_outbound_headers=False)
        )
        self.peer.initiate_connection()
        self.replies = defaultdict(lambda: Reply(0, {}, b""))
        self.ended = set()

    def flush(self):
        if data := self.peer.data_to_send():
            self.connection.send(data)

    def start(self, path="/echo", method="GET", authority=None, is_whole=True, **headers):
        stream = self.peer.get_next_available_stream_id()
        fields = {":method": method, ":scheme": self.scheme, ":path": path}
        fields[":authority"] = authority or self.connection.authority
        fields |= {name.replace("_", "-"): value for name, value in headers.items()}
        self.peer.send_headers(stream, fields.items(), end_stream=is_whole)
        return stream

    def step(self):
        self.flush()
        for event in self.peer.receive_data(self.connection.receive()):
            match event:
                case h2.events.ResponseReceived() | h2.events.TrailersReceived():
                    reply = self.replies[event.stream_id]
                    reply.headers |= as_text(event.headers)
                    reply.status = int(reply.headers[":status"])
                case h2.events.DataReceived(stream_id=stream):
                    self.replies[stream].body += event.data
                    self.peer.acknowledge_received_data(event.flow_controlled_length, stream)
                case h2.events.StreamEnded() | h2.events.StreamReset():
                    self.ended.add(event.stream_id)

    def until_body(self, stream, text):
        while text not in self.replies[stream].body:
            assert stream not in self.ended, self.replies[stream]
            self.step()

    def reply(self, stream):
        while stream not in self.ended:
            self.step()
        return self.replies[stream]

    def request(self, *arguments, **headers):
        return self.reply(self.start(*arguments, **headers))


class WebSocket:
    def __init__(self, connection, **headers):
        self.connection = connection
        self.protocol = ClientProtocol(
            parse_uri(f"ws://{connection.authority}/socket"),
            extensions=[ClientPerMessageDeflateFactory()],
        )
        self.events = []
        request = self.protocol.connect()
        request.headers.update(headers)
        self.protocol.send_request(request)
        if (status := self.next_event().status_code) != 101:
            raise Refused(status)

    def next_event(self):
        if data := b"".join(self.protocol.data_to_send()):
            self.connection.send(data)
        while not self.events:
            self.protocol.receive_data(self.connection.receive())
            self.events += self.protocol.events_received()
        return self.events.pop(0)

    def exchange(self, message):
        self.protocol.send_binary(message)
        frames = [self.next_event()]
        while not frames[-1].fin:
            frames.append(self.next_event())
        return b"".join(frame.data for frame in frames)
