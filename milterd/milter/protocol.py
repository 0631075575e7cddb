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
_negotiate = lru_cache(8)(wire.negotiate)  # an MTA makes the same offer on every connection


class Session:
    """One connection."""

    agreement = wire.Agreement(0, frozenset(), b"")
    message: Assembly | None = None  # the one in flight
    _state = _NEW
    _client = Client()
    _connect_macros = _mail_macros = b""  # each comes before its step
    _needed = 0

    def __init__(self, header_prefix: str, skip_data_step: bool) -> None:
        self.header_prefix, self._skip_data_step = header_prefix, skip_data_step
        self.unparsed = bytearray()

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
        head_at, size, position, state = wire.HEAD.unpack_from, len(data), 0, self._state
        last_head, greeting, continues, mail = size - wire.HEAD.size, b"", 0, None
        while position <= last_head:
            length, command = head_at(data, position)
            end = position + 4 + length
            if end > size or not 0 < length <= MAX_PACKET:
                break
            if length == 2 and command == MACROS and state is not _NEW:  # it names only its step
                position = end
                continue
            if (following := TRANSITIONS[state].get(command)) is None:
                raise out_of_turn(state, command)
            payload, position, state = data[position + 5 : end], end, following
            if command == wire.NEGOTIATE:
                self.agreement = _negotiate(payload[: wire.OPTIONS.size], self._skip_data_step)
                greeting = self.agreement.reply
            elif command == HEADER:
                fields = [payload[:-1]]
                position = _gather_headers(data, position, fields)
                (self.message or self._begin_message()).add_headers(fields, self.header_prefix)
                continues += (len(fields) - 1) * (HEADER in self.agreement.answered)
            elif (mail := self._take(command, payload)) or state is _ENDED:
                break
            continues += command in self.agreement.answered
        self._state = state
        if position < size and state is not _ENDED:
            self._needed = 0 if mail else _bytes_needed(data[position : position + 4])
            self.unparsed += memoryview(data)[position:]
        return greeting + wire.CONTINUE * continues, mail

    def _take(self, command: int, payload: bytes) -> Mail | None:
        if command == MACROS:
            self._take_macros(payload)
        elif command == wire.MAIL:
            self._begin_message(wire.address_in(payload))
        elif command == wire.RCPT:
            (self.message or self._begin_message()).add_recipient(payload)
        elif command == wire.BODY:
            (self.message or self._begin_message()).add_body(payload)
        elif command == wire.END_OF_MESSAGE:
            message, self.message = self.message or self._begin_message(), None
            message.add_body(payload)
            return message.finish(self._client)
        elif command == wire.ABORT:
            self.message, self._mail_macros = None, b""
        elif command == wire.CONNECT:
            self.message, self._client = None, wire.client_in(payload, wire.macros_in(self._connect_macros))
        elif command == wire.HELO:  # it comes again after STARTTLS
            self.message, self._client = None, self._client._replace(helo=wire.name_in(payload))
        elif command == wire.QUIT_NEW_CONNECTION:
            self.message, self._client, self._connect_macros, self._mail_macros = None, Client(), b"", b""
        return None

    def _begin_message(self, sender: str | None = None) -> Assembly:
        message = self.message = Assembly(sender)
        if self._mail_macros:
            macros, self._mail_macros = wire.macros_in(self._mail_macros), b""
            message.has_login = bool(macros.get(wire.LOGIN_MACRO))
            message.queue_id = macros.get(wire.QUEUE_ID_MACRO, "")  # Sendmail's default place for it
        return message

    def _take_macros(self, payload: bytes) -> None:
        step, macros = payload[:1], payload[1 : wire.MAX_MACRO_BYTES]
        if step == b"E" and (message := self.message):
            message.queue_id = wire.macros_in(macros).get(wire.QUEUE_ID_MACRO, message.queue_id)
        elif step == b"M":
            self._mail_macros = macros
        elif step == b"C":
            self._connect_macros = macros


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
