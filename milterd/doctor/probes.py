"""Speaks to each listener as its client would. No probe delivers mail or teaches a model.

A probe returns what it saw, or raises OSError or ProbeError.
"""

import socket
import struct
from collections.abc import Callable
from io import BufferedRWPair

from milterd.config.endpoint import Endpoint

SECONDS = 5
MAX_REPLY = 1 << 20
RECIPIENT = "doctor@milterd.invalid"
HEADERS = {b"From": RECIPIENT.encode(), b"Subject": b"Probe from milterd doctor"}
BODY = b"This message checks that the filter answers. It is delivered to nobody.\r\n"
# The milter protocol's flags for "do not send this step" and "expect no reply to it".
STEP_FLAGS = {
    b"C": (0x01, 0x1000),
    b"H": (0x02, 0x2000),
    b"M": (0x04, 0x4000),
    b"R": (0x08, 0x8000),
    b"T": (0x200, 0x10000),
    b"L": (0x20, 0x80),
    b"N": (0x40, 0x40000),
    b"B": (0x10, 0x80000),
}


class ProbeError(Exception):
    """Something answers there, but not as it should."""


class UnscoredError(ProbeError):
    pass


def probe(name: str, endpoint: Endpoint) -> str:
    with _connect(endpoint) as peer, peer.makefile("rwb") as stream:
        return DIALOGUES[name](stream)


def _connect(endpoint: Endpoint) -> socket.socket:
    if endpoint.path is None:
        return socket.create_connection((endpoint.host, endpoint.port), SECONDS)
    peer = socket.socket(socket.AF_UNIX)
    peer.settimeout(SECONDS)
    try:
        peer.connect(endpoint.path)
    except OSError:
        peer.close()
        raise
    return peer


def _send(stream: BufferedRWPair, data: bytes) -> None:
    stream.write(data)
    stream.flush()


def _milter(stream: BufferedRWPair) -> str:
    def send(command: bytes, payload: bytes = b"") -> None:
        _send(stream, struct.pack(">I", len(payload) + 1) + command + payload)

    def receive() -> bytes:
        length = int.from_bytes(stream.read(4))
        if not 0 < length < MAX_REPLY:
            raise ProbeError("the reply is not in the milter protocol")
        return stream.read(length)

    send(b"O", struct.pack(">III", 6, 0x1FF, 0x1FFFFF))
    flags = int.from_bytes(receive()[9:13])
    address = f"<{RECIPIENT}>\0".encode()
    steps = [(b"C", b"localhost\0U"), (b"H", b"localhost\0"), (b"M", address), (b"R", address), (b"T", b"")]
    steps += [(b"L", b"%s\0 %s\0" % header) for header in HEADERS.items()] + [(b"N", b""), (b"B", BODY)]
    for command, payload in steps:
        unwanted, unanswered = STEP_FLAGS[command]
        if not flags & unwanted:
            send(command, payload)
            if not flags & unanswered and receive() not in (b"c", b"s"):
                raise UnscoredError
    send(b"E")
    scored = False
    while (reply := receive())[:1] in (b"h", b"i", b"m", b"p"):
        scored = scored or b" model=" in reply
    send(b"Q")
    if not scored and reply[:1] != b"y":
        raise UnscoredError
    return "scored a probe"


def _smtp(stream: BufferedRWPair, *commands: str) -> None:
    for command in (None, *commands, "QUIT"):
        if command:
            _send(stream, f"{command}\r\n".encode())
        while (line := stream.readline(MAX_REPLY))[3:4] == b"-":
            pass
        if not line.startswith(b"2"):
            raise ProbeError(f"{command or 'connecting'} was answered with {line[:100].strip()!r}")


def _lmtp(stream: BufferedRWPair) -> str:
    """Stops before DATA, since the filter would pass the message on."""
    _smtp(stream, "LHLO localhost", "MAIL FROM:<>", f"RCPT TO:<{RECIPIENT}>", "RSET")
    return "took an envelope"


def _next_hop(stream: BufferedRWPair) -> str:
    _smtp(stream, "EHLO localhost")
    return "answers"


def _ask(stream: BufferedRWPair, request: bytes, expected: bytes) -> bytes:
    _send(stream, request)
    reply = stream.read(MAX_REPLY)
    if expected not in reply:
        raise ProbeError(f"the reply was {reply[:100].strip()!r}")
    return reply


def _spamd(stream: BufferedRWPair) -> str:
    message = b"".join(b"%s: %s\r\n" % header for header in HEADERS.items()) + b"\r\n" + BODY
    request = b"HEADERS SPAMC/1.5\r\nContent-length: %d\r\n\r\n%s" % (len(message), message)
    if b" model=" not in _ask(stream, request, b"SPAMD/"):
        raise UnscoredError
    return "scored a probe"


def _spamd_tell(stream: BufferedRWPair) -> str:
    _ask(stream, b"PING SPAMC/1.5\r\n\r\n", b"PONG")
    return "answers"


def _metrics(stream: BufferedRWPair) -> str:
    _ask(stream, b"GET /metrics HTTP/1.0\r\n\r\n", b"milterd_messages_total")
    return "serves metrics"


DIALOGUES: dict[str, Callable[[BufferedRWPair], str]] = {
    "milter": _milter,
    "lmtp": _lmtp,
    "next_hop": _next_hop,
    "spamd": _spamd,
    "spamd_tell": _spamd_tell,
    "metrics": _metrics,
}
