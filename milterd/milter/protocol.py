"""The filter's side of the milter protocol, version 6, without I/O: bytes in, messages and replies out.

wire.py has the packets, and states.py their order. A peer's mistake raises ProtocolError, and ends the
session for good.
"""

import struct
from functools import lru_cache

from milterd.core.delivery import Client
from milterd.milter import wire
from milterd.milter.assembly import Assembly, Mail
from milterd.milter.states import TRANSITIONS, State, out_of_turn
from milterd.milter.wire import HEADER, MACROS, ProtocolError

MAX_PACKET = 1 << 20  # Postfix sends a header of up to 100 KB as one packet

_NEW, _ENDED = State.NEW, State.ENDED  # an enum's attributes are slow to look up
# Before a header below 64 KiB: a packet of no macros, then its own length and command.
_HEADER_START, _NO_MACROS = struct.Struct("!8sHB"), wire.packet(b"D", b"L") + bytes(2)
_NO_AGREEMENT, _head_at = wire.Agreement(0, frozenset(), b""), wire.HEAD.unpack_from
_negotiate = lru_cache(8)(wire.negotiate)  # an MTA makes the same offer on every connection


class Session:
    """One connection."""

    def __init__(self, header_prefix: str, skip_data_step: bool) -> None:
        self.header_prefix, self._skip_data_step = header_prefix, skip_data_step
        self.agreement = _NO_AGREEMENT
        self.message: Assembly | None = None  # the one in flight
        self.unparsed, self._needed, self._state = bytearray(), 0, _NEW
        self._macros: dict[bytes, bytes] = {}  # by their step, which they come before
        self._connect, self._helo = (b"", b""), b""  # as they were sent, CONNECT with its macros
        self._client: Client | None = None  # what those two say, once a message has needed it

    @property
    def ended(self) -> bool:
        return self._state is _ENDED

    def receive(self, data: bytes) -> tuple[bytes, Mail | None]:
        """The replies to send, and a message that now waits for its verdict.

        It stops after a message: if anything is then `unparsed`, call again with no data.
        """
        if self.unparsed:
            self.unparsed += data
            if len(self.unparsed) < self._needed:
                return b"", None
            data = bytes(self.unparsed)
            self.unparsed.clear()
        try:
            return self._parse(data)
        except ProtocolError:
            self._state = _ENDED
            raise

    def _parse(self, data: bytes) -> tuple[bytes, Mail | None]:
        size, position, state, answered = len(data), 0, self._state, self.agreement.answered
        replies, continues, mail = b"", 0, None
        while position + 5 <= size:
            length, command = _head_at(data, position)
            end = position + 4 + length
            if end > size or not 0 < length <= MAX_PACKET:
                break
            if length == 2 and command == MACROS and state is not _NEW:  # it names only its step
                position = end
                continue
            if command not in TRANSITIONS[state]:
                raise out_of_turn(state, command)
            payload, position, state = data[position + 5 : end], end, TRANSITIONS[state][command]
            if command in answered:
                continues += 1
            if command in _TAKERS:
                _TAKERS[command](self, payload)
            elif command == HEADER:
                fields = [payload[:-1]]
                position = _gather_headers(data, position, fields)
                (self.message or self._begin_message()).add_headers(fields, self.header_prefix)
                continues += (len(fields) - 1) * (HEADER in answered)
            elif command == wire.END_OF_MESSAGE:
                mail = self._finish_message(payload)
                break
            elif command == wire.NEGOTIATE:
                self.agreement = _negotiate(payload[: wire.OPTIONS.size], self._skip_data_step)
                _, answered, replies = self.agreement
            elif state is _ENDED:
                break
        self._state = state
        if position < size and state is not _ENDED:
            self._needed = 0 if mail else _bytes_needed(data[position : position + 4])
            self.unparsed += memoryview(data)[position:]
        return replies + wire.CONTINUE * continues, mail

    def _take_macros(self, payload: bytes) -> None:
        if (step := payload[:1]) in (b"C", b"M"):
            self._macros[step] = payload[1 : wire.MAX_MACRO_BYTES]
        elif step == b"E" and (message := self.message):
            macros = wire.macros_in(payload[1 : wire.MAX_MACRO_BYTES])
            message.queue_id = macros.get(wire.QUEUE_ID_MACRO, message.queue_id)

    def _take_connect(self, payload: bytes) -> None:
        self.message = self._client = None
        self._connect, self._helo = (payload[: wire.MAX_MACRO_BYTES], self._macros.get(b"C", b"")), b""

    def _take_helo(self, payload: bytes) -> None:
        """It comes again after STARTTLS."""
        self.message, self._client, self._helo = None, None, payload[: wire.MAX_NAME]

    def _take_sender(self, payload: bytes) -> None:
        self._begin_message(wire.address_in(payload))

    def _take_recipient(self, payload: bytes) -> None:
        (self.message or self._begin_message()).add_recipient(payload)

    def _take_body(self, payload: bytes) -> None:
        (self.message or self._begin_message()).add_body(payload)

    def _abort(self, _: bytes) -> None:
        self.message, self._macros[b"M"] = None, b""

    def _start_over(self, _: bytes) -> None:
        self._macros.clear()
        self._take_connect(b"")

    def _finish_message(self, last_bytes: bytes) -> Mail:
        message, self.message = self.message or self._begin_message(), None
        message.add_body(last_bytes)
        if not self._client:
            connect, macros = self._connect
            self._client = wire.client_in(connect, wire.macros_in(macros), wire.name_in(self._helo))
        return message.finish(self._client)

    def _begin_message(self, sender: str | None = None) -> Assembly:
        macros = self._macros.pop(b"M", None)
        self.message = Assembly(sender, wire.macros_in(macros) if macros else {})
        return self.message


_TAKERS = {
    MACROS: Session._take_macros,
    wire.CONNECT: Session._take_connect,
    wire.HELO: Session._take_helo,
    wire.MAIL: Session._take_sender,
    wire.RCPT: Session._take_recipient,
    wire.BODY: Session._take_body,
    wire.ABORT: Session._abort,
    wire.QUIT_NEW_CONNECTION: Session._start_over,
}


def _gather_headers(data: bytes, position: int, fields: list[bytes]) -> int:
    """Adds the headers that follow as Postfix sends them, which is most of a message's packets."""
    start_at, size = _HEADER_START.unpack_from, len(data)
    last_start = size - _HEADER_START.size
    while position <= last_start:
        before, length, command = start_at(data, position)
        end = position + 10 + length
        if before != _NO_MACROS or command != HEADER or end > size or not length:
            break
        fields.append(data[position + 11 : end - 1])
        position = end
    return position


def _bytes_needed(start: bytes) -> int:
    """For the packet that begins so."""
    if len(start) < 4:
        return 4
    length = int.from_bytes(start)
    if not 0 < length <= MAX_PACKET:
        raise ProtocolError(f"a packet claims {length} bytes, and the limit is 1 to {MAX_PACKET}")
    return 4 + length
