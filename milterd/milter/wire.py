"""The milter protocol's numbers and packets.

Sendmail's include/libmilter/mfdef.h defines them, and Postfix's src/milter/milter8.c follows it.
A packet is a 32-bit length, a command byte and a payload, in which each string ends in NUL.
"""

import struct
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from milterd.core.delivery import Client

VERSION = 6
OLDEST_VERSION = 2
# For each name. Postfix scans the message anew for every deletion, so 100,000 would cost it minutes.
MAX_DELETIONS = 1000
MAX_VALUE = 65_000  # of a header that we send: Sendmail takes no packet over 64 KiB
MAX_NAME = 320  # of an address or a host; RFC 5321 4.5.3.1 allows 256
MAX_MACROS, MAX_MACRO_BYTES = 32, 2048  # that are read of one packet

HEAD = struct.Struct("!IB")  # the length, which counts the command, and the command
OPTIONS = struct.Struct("!III")  # version, actions, steps

# Commands from the MTA.
ABORT, BODY, CONNECT, MACROS, END_OF_MESSAGE, HELO, QUIT_NEW_CONNECTION = b"ABCDEHK"
HEADER, MAIL, END_OF_HEADERS, NEGOTIATE, QUIT, RCPT, DATA, UNKNOWN = b"LMNOQRTU"

# Actions.
ADD_HEADERS, CHANGE_HEADERS, QUARANTINE, CHOOSE_MACROS = 0x01, 0x10, 0x20, 0x100

# Steps that the MTA leaves out, and steps after which it waits for no reply.
NO_END_OF_HEADERS, NO_UNKNOWN, NO_DATA = 0x40, 0x100, 0x200
NO_REPLY = {HEADER: 0x80, CONNECT: 0x1000, HELO: 0x2000, MAIL: 0x4000, RCPT: 0x8000, BODY: 0x80000}
LEAN_STEPS = NO_END_OF_HEADERS | NO_UNKNOWN | sum(NO_REPLY.values())
STEPS = frozenset((CONNECT, HELO, MAIL, RCPT, DATA, HEADER, END_OF_HEADERS, BODY, UNKNOWN))

LOGIN_MACRO, QUEUE_ID_MACRO = "{auth_authen}", "i"
CONNECT_MACROS = "j {client_port} {client_resolve}"
NOTHING = "{none}"  # a macro that has no value: for an empty list, Postfix would send its defaults
# By stage: connect, helo, mail, rcpt, data, end of message, end of headers.
STAGES = (CONNECT_MACROS, NOTHING, LOGIN_MACRO, NOTHING, NOTHING, QUEUE_ID_MACRO, NOTHING)
MACRO_LISTS = b"".join(stage.to_bytes(4) + f"{names}\0".encode() for stage, names in enumerate(STAGES))


class ProtocolError(Exception):
    """The peer's mistake. The connection cannot go on."""


class Agreement(NamedTuple):
    actions: int
    answered: frozenset[int]  # the steps that wait for a reply
    reply: bytes


def packet(command: bytes, payload: bytes = b"") -> bytes:
    return (len(payload) + 1).to_bytes(4) + command + payload


CONTINUE = packet(b"c")
HOLD = packet(b"q", b"Spam for an alias that forwards outside\0")
REJECT = packet(b"y", b"550 5.7.1 Message rejected as spam\0")


def negotiate(offer: bytes, skip_data_step: bool) -> Agreement:
    """Takes only what is offered: Sendmail gives up on a milter that asks for more."""
    if len(offer) < OPTIONS.size:
        raise ProtocolError("the negotiation is cut short")
    version, actions, steps = OPTIONS.unpack_from(offer)
    if version < OLDEST_VERSION:
        raise ProtocolError(f"protocol version {version} is too old")
    actions &= ADD_HEADERS | CHANGE_HEADERS | QUARANTINE | CHOOSE_MACROS
    steps &= LEAN_STEPS | NO_DATA * skip_data_step
    options = OPTIONS.pack(min(version, VERSION), actions, steps)
    return Agreement(
        actions,
        STEPS.difference(command for command, flag in NO_REPLY.items() if steps & flag),
        packet(b"O", options + MACRO_LISTS if actions & CHOOSE_MACROS else options),
    )


def name_in(payload: bytes) -> str:
    """The first string."""
    return payload[:MAX_NAME].partition(b"\0")[0].decode("utf-8", "replace")


def address_in(payload: bytes) -> str:
    """Of MAIL or RCPT."""
    return name_in(payload).removeprefix("<").removesuffix(">")


def macros_in(pairs: bytes) -> dict[str, str]:
    words = pairs.decode("utf-8", "replace").split("\0", 2 * MAX_MACROS)
    macros = {}
    for at in range(1, len(words), 2):
        macros[words[at - 1]] = words[at]
    return macros


def client_in(payload: bytes, macros: Mapping[str, str], helo: str) -> Client:
    """CONNECT has a host name, a family, two bytes of port and an address.

    A name that is not confirmed is the address in brackets. Postfix shows mail from sendmail(1) as coming
    from port 0 of this host, and has not tried to resolve it.
    """
    rest = payload.partition(b"\0")[2]
    name, address = name_in(payload), name_in(rest[3:]) if rest[:1] in (b"4", b"6") else ""
    is_submitted = (
        name == "localhost" and macros.get("{client_port}") == "0" and "{client_resolve}" not in macros
    )
    confirmed = "" if name.startswith("[") or name == "unknown" else name
    return Client(address.removeprefix("IPv6:"), confirmed, helo, is_submitted, macros.get("j", ""))


def deletions(counts: Mapping[bytes, int]) -> bytes:
    """Highest index first: Postfix renumbers after a deletion and Sendmail does not."""
    return b"".join(
        packet(b"m", b"%b%b\0\0" % (index.to_bytes(4), name))
        for name, count in counts.items()
        for index in range(min(count, MAX_DELETIONS), 0, -1)
    )


def change(name: bytes, value: bytes) -> bytes:
    """Of the first header of that name."""
    return packet(b"m", b"\0\0\0\1%b\0%b\0" % (name, value))


def insertions(headers: Iterable[tuple[str, str]]) -> bytes:
    """At the top of the message, in this order."""
    packets = b""
    for name, value in headers:
        packets = packet(b"i", f"\0\0\0\0{name}\0{value}\0".encode()) + packets
    return packets
