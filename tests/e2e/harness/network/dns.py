"""DNS messages, and the name server that the sandboxes' host is configured with."""

import ipaddress
import struct

A, CNAME, TXT, AAAA = 1, 5, 16, 28
SERVFAIL, NXDOMAIN = 2, 3
SILENCE = -1
HEADER = struct.Struct("!6H")


def encode_name(name):
    return b"".join(bytes([len(label)]) + label for label in name.encode().split(b".")) + b"\0"


def query(name, kind=A):
    return HEADER.pack(7, 0x0100, 1, 0, 0, 0) + encode_name(name) + struct.pack("!HH", kind, 1)


def question(message):
    """Its name, its type, and where it ends."""
    labels, at = [], HEADER.size
    while length := message[at]:
        labels.append(message[at + 1 : at + 1 + length].decode("latin-1"))
        at += 1 + length
    return ".".join(labels).lower(), int.from_bytes(message[at + 1 : at + 3]), at + 5


def record(name, value):
    """The type and the bytes of an A, AAAA or CNAME record that must not be cached."""
    try:
        data = ipaddress.ip_address(value).packed
        kind = A if len(data) == 4 else AAAA
    except ValueError:
        kind, data = CNAME, encode_name(value)
    return kind, encode_name(name) + struct.pack("!HHIH", kind, 1, 0, len(data)) + data


def reply(asked, records=(), code=0):
    flags = struct.pack("!5H", 0x8180 | code, 1, len(records), 0, 0)
    return asked[:2] + flags + asked[HEADER.size : question(asked)[2]] + b"".join(records)


def outcome(message):
    """A reply's code, and the address if it ends with one."""
    _, flags, _, answers, _, _ = HEADER.unpack_from(message)
    return flags & 15, str(ipaddress.ip_address(message[-4:])) if answers else None


class NameServer:
    """`zone` maps a name, or *.name, to an address, another name, SERVFAIL or SILENCE.

    A list holds the values of successive A queries, and its last one stays.
    """

    def __init__(self, zone):
        self.zone = zone
        self.queries = []

    def look_up(self, name, kind):
        value = self.zone.get(name) or self.zone.get(f"*.{name.partition('.')[2]}")
        if isinstance(value, list):
            return value.pop(0) if kind == A and len(value) > 1 else value[0]
        return value

    def answer(self, asked):
        name, kind, _ = question(asked)
        self.queries.append(name)
        records = []
        while isinstance(value := self.look_up(name, kind), str):
            found, encoded = record(name, value)
            if found != CNAME:
                return reply(asked, [*records, encoded] if found == kind else records)
            records.append(encoded)
            name = value
        return None if value == SILENCE else reply(asked, records, value or NXDOMAIN)
