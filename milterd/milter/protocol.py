"""The filter's side of the milter protocol, version 6, without I/O: bytes in, messages and replies out.

Modern mail comes as well over a hundred packets, nearly all of them headers and their macros. So one
loop cuts up each received buffer, and the headers are put together in bulk.
"""

from collections.abc import Iterable
from functools import lru_cache
from io import BytesIO
from itertools import repeat
from typing import NamedTuple

from milterd.milter import wire
from milterd.milter.wire import BODY, HEADER, MACROS, ProtocolError

MAX_PACKET = 1 << 20  # Postfix sends a header of up to 100 KB as one packet
MAX_RECIPIENTS = 1000  # that are kept; Postfix's default limit
MAX_ADDRESS = 320
MAX_MACROS, MAX_MACRO_BYTES = 32, 2048  # that are read of one packet
RECIPIENT_BYTES = 400  # at most, to keep one

_negotiate = lru_cache(8)(wire.negotiate)  # an MTA makes the same offer on every connection


class Mail(NamedTuple):
    queue_id: str
    authenticated: bool
    recipients: list[str]
    has_all_recipients: bool
    content: bytes
    forged: dict[bytes, int]  # how many headers it has of each of our names


class Session:
    """One connection. After each `receive`, send `take_replies()`; answer each Mail with `verdict`."""

    def __init__(self, own_names: frozenset[bytes], skip_data_step: bool) -> None:
        self.own_names = own_names
        self._wanted_steps = wire.LEAN_STEPS | wire.NO_DATA * skip_data_step
        self._agreement: wire.Agreement | None = None
        self._replies: list[bytes] = []
        self._unparsed, self._needed = bytearray(), 0
        self._mail_macros: dict[bytes, bytes] = {}  # they come before the MAIL that resets all else
        self.ended = False
        self._reset()

    def _reset(self) -> None:
        self.in_message = self.is_full = self._in_body = self._authenticated = False
        self._queue_id, self._recipient_count = b"", 0
        self._recipients: list[str] = []
        self._forged: dict[bytes, int] = {}
        self._content = BytesIO()

    @property
    def unparsed(self) -> int:
        return len(self._unparsed)

    @property
    def buffered(self) -> int:
        """Bytes in all. Set `is_full` to have the rest of this message read but not kept."""
        return len(self._unparsed) + self._content.tell() + RECIPIENT_BYTES * len(self._recipients)

    def receive(self, data: bytes) -> Mail | None:
        """Stops after a complete message: if anything is then `unparsed`, call again with no data."""
        if self._unparsed:
            self._unparsed += data
            if len(self._unparsed) < self._needed:
                return None
            data = bytes(self._unparsed)
            self._unparsed.clear()
        position, mail = self._parse(data)
        if position < len(data) and not self.ended:
            self._unparsed += memoryview(data)[position:]
            self._needed = 0 if mail else _bytes_needed(data[position : position + 4])
        return mail

    def take_replies(self) -> bytes:
        replies = b"".join(self._replies)
        self._replies.clear()
        return replies

    def verdict(self, forged: dict[bytes, int], headers: Iterable[tuple[str, str]]) -> bytes:
        """Lets the message go on, with these headers in place of the forged ones."""
        actions = self._agreement.actions if self._agreement else 0
        edits = wire.deletions(forged) if forged and actions & wire.CHANGE_HEADERS else []
        if actions & wire.ADD_HEADERS:
            edits += wire.insertions(headers)
        edits.append(wire.CONTINUE)
        return b"".join(edits)

    def _parse(self, data: bytes) -> tuple[int, Mail | None]:
        head_at, size = wire.HEAD.unpack_from, len(data)
        position, last_head, mail = 0, size - 5, None
        headers: list[bytes] = []
        while position <= last_head:
            length, command = head_at(data, position)
            end = position + 4 + length
            if end > size:
                break
            if command == HEADER:
                headers.append(data[position + 5 : end])
            elif command != MACROS or length != 2:  # that is a list of no macros
                if not 0 < length <= MAX_PACKET:
                    break
                if headers:
                    self._take_headers(headers)
                mail = self._take(command, data[position + 5 : end])
                if mail or self.ended:
                    return end, mail
            position = end
        if headers:
            self._take_headers(headers)
        return position, None

    def _take_headers(self, packets: list[bytes]) -> None:
        count = len(packets)
        fields = b"\0".join(packets).split(b"\0")  # of each: its name, its value, and nothing
        if set(map(bytes.count, packets, repeat(0))) != {2} or any(fields[2::3]):
            raise ProtocolError("a header is not a name and a value")
        del fields[2::3], packets[:]
        if self._agreement is None or self._in_body:
            raise ProtocolError("a header came out of turn")
        self.in_message = True
        for name in filter(self.own_names.__contains__, map(bytes.lower, fields[::2])):
            self._forged[name] = self._forged.get(name, 0) + 1
        if not self.is_full:
            self._content.write(b"%b: %b\r\n" * count % tuple(fields))
        if HEADER in self._agreement.answered:
            self._replies.append(wire.CONTINUE * count)

    def _take(self, command: int, payload: bytes) -> Mail | None:
        if command == wire.NEGOTIATE:
            self._agreement = _negotiate(payload[: wire.OPTIONS.size], self._wanted_steps)
            self._replies.append(self._agreement.reply)
            return None
        if self._agreement is None:
            raise ProtocolError("the peer did not begin with a negotiation")
        if command == BODY:
            self._take_body(payload)
        elif command == MACROS:
            self._take_macros(payload)
        elif command == wire.RCPT:
            self._take_recipient(payload)
        elif command == wire.MAIL:
            self._begin_message()
        elif command == wire.END_OF_MESSAGE:
            return self._end_message(payload)
        elif command in (wire.ABORT, wire.QUIT_NEW_CONNECTION):
            self._reset()
        elif command == wire.QUIT:
            self.ended = True
        elif command not in wire.STEPS:
            raise ProtocolError(f"unknown command {command:#04x}")
        if command in self._agreement.answered:
            self._replies.append(wire.CONTINUE)
        return None

    def _take_macros(self, payload: bytes) -> None:
        stage = payload[:1]
        if stage == b"M" or stage == b"E":
            words = payload[1:MAX_MACRO_BYTES].split(b"\0", 2 * MAX_MACROS)
            macros = dict(zip(words[::2], words[1::2], strict=False))
            if stage == b"M":
                self._mail_macros = macros
            else:
                self._queue_id = macros.get(wire.QUEUE_ID_MACRO, self._queue_id)

    def _begin_message(self) -> None:
        if self.in_message:  # Sendmail need not abort one message before the next
            self._reset()
        self.in_message = True
        macros, self._mail_macros = self._mail_macros, {}
        self._authenticated = bool(macros.get(wire.LOGIN_MACRO))
        self._queue_id = macros.get(wire.QUEUE_ID_MACRO, b"")  # Sendmail's default place for it

    def _take_recipient(self, payload: bytes) -> None:
        self.in_message = True
        self._recipient_count += 1
        if self._recipient_count <= MAX_RECIPIENTS and not self.is_full:
            address = payload[:MAX_ADDRESS].partition(b"\0")[0].removeprefix(b"<").removesuffix(b">")
            self._recipients.append(address.decode(errors="replace"))

    def _take_body(self, chunk: bytes) -> None:
        if not self._in_body:
            self.in_message = self._in_body = True
            self._content.write(b"\r\n")
        if not self.is_full:
            self._content.write(chunk)

    def _end_message(self, last_chunk: bytes) -> Mail:
        self._take_body(last_chunk)
        mail = Mail(
            self._queue_id.decode(errors="replace"),
            self._authenticated,
            self._recipients,
            self._recipient_count == len(self._recipients),
            self._content.getvalue(),  # makes no copy
            self._forged,
        )
        self._reset()
        return mail


def _bytes_needed(start: bytes) -> int:
    """For the packet that begins so."""
    if len(start) < 4:
        return 4
    length = int.from_bytes(start)
    if not 0 < length <= MAX_PACKET:
        raise ProtocolError(f"a packet claims {length} bytes, and the limit is 1 to {MAX_PACKET}")
    return 4 + length
