"""The filter's side of the milter protocol, version 6, without I/O: bytes in, messages and replies out."""

from collections.abc import Iterable
from functools import lru_cache
from io import BytesIO

from milterd.core.delivery import Client, Delivery, Envelope
from milterd.milter import wire
from milterd.milter.wire import BODY, HEADER, MACROS, ProtocolError

MAX_PACKET = 1 << 20  # Postfix sends a header of up to 100 KB as one packet
MAX_RECIPIENTS = 1000  # that are kept; Postfix's default limit
MAX_ADDRESS = 320
MAX_MACROS, MAX_MACRO_BYTES = 32, 2048  # that are read of one packet
RECIPIENT_BYTES = 400  # at most, to keep one

_negotiate = lru_cache(8)(wire.negotiate)  # an MTA makes the same offer on every connection


class Mail:
    """A message, as far as it has come."""

    queue_id = b""
    authenticated = has_body = False
    has_all_recipients = True
    is_full = False  # set it to have the rest read but not kept
    size = 0  # of what is kept

    def __init__(self) -> None:
        self.recipients: list[str] = []
        self.forged: dict[bytes, int] = {}  # how many headers it has of each of our names
        self._content = BytesIO()

    def delivery(self) -> Delivery:
        queue_id = self.queue_id.decode("utf-8", "replace")
        envelope = Envelope(None, tuple(self.recipients), queue_id, self.has_all_recipients)
        return Delivery(self._content.getvalue(), envelope, Client(is_ours=self.authenticated))

    def add_recipient(self, payload: bytes) -> None:
        if self.is_full or len(self.recipients) == MAX_RECIPIENTS:
            self.has_all_recipients = False
            return
        address = payload[:MAX_ADDRESS].partition(b"\0")[0].removeprefix(b"<").removesuffix(b">")
        self.recipients.append(address.decode("utf-8", "replace"))
        self.size += RECIPIENT_BYTES

    def add_header(self, payload: bytes, own_names: frozenset[bytes]) -> None:
        name, _, value = payload.partition(b"\0")
        if (lower := name.lower()) in own_names:
            self.forged[lower] = self.forged.get(lower, 0) + 1
        elif not self.is_full:
            self.size += self._content.write(b"%b: %b\n" % (name, value[:-1]))

    def add_body(self, chunk: bytes) -> None:
        if not self.has_body:
            self.has_body = True
            self._content.write(b"\n")
        if not self.is_full:
            self.size += self._content.write(chunk)


class Session:
    """One connection. Send `replies` after each `receive`, and answer each Mail with `verdict`."""

    mail: Mail | None = None  # the one in flight
    replies = b""
    ended = False
    _agreement: wire.Agreement | None = None
    _mail_macros = b""  # they come before the MAIL that begins a message
    _needed = 0

    def __init__(self, own_names: frozenset[bytes], skip_data_step: bool) -> None:
        self.own_names, self._skip_data_step = own_names, skip_data_step
        self.unparsed = bytearray()

    def receive(self, data: bytes) -> Mail | None:
        """Stops after a complete message: if anything is then `unparsed`, call again with no data."""
        self.replies = b""
        if self.unparsed:
            self.unparsed += data
            if len(self.unparsed) < self._needed:
                return None
            data = bytes(self.unparsed)
            self.unparsed.clear()
        head_at, size, position, mail = wire.HEAD.unpack_from, len(data), 0, None
        agreement, continues = self._agreement, 0
        last_head = size - wire.HEAD.size
        while position <= last_head:
            length, command = head_at(data, position)
            end = position + 4 + length
            if end > size or not 0 < length <= MAX_PACKET:
                break
            if agreement is None:
                agreement = self._negotiate(command, data[position + 5 : end])
            elif command == MACROS:
                if length > 2:  # otherwise it names only its stage
                    self._take_macros(data[position + 5 : end])
            else:
                mail = self._take(command, data[position + 5 : end])
                if command in agreement.answered:
                    continues += 1
                elif mail or self.ended:
                    position = end
                    break
            position = end
        self.replies += wire.CONTINUE * continues
        if position < size and not self.ended:
            self.unparsed += memoryview(data)[position:]
            self._needed = 0 if mail else _bytes_needed(data[position : position + 4])
        return mail

    def verdict(self, forged: dict[bytes, int], headers: Iterable[tuple[str, str]]) -> bytes:
        """Lets the message go on, with these headers in place of the forged ones."""
        actions = self._agreement.actions if self._agreement else 0
        deletions = wire.deletions(forged) if forged and actions & wire.CHANGE_HEADERS else b""
        return deletions + (wire.insertions(headers) if actions & wire.ADD_HEADERS else b"") + wire.CONTINUE

    def _negotiate(self, command: int, offer: bytes) -> wire.Agreement:
        if command != wire.NEGOTIATE:
            raise ProtocolError("the peer did not begin with a negotiation")
        self._agreement = _negotiate(offer[: wire.OPTIONS.size], self._skip_data_step)
        self.replies = self._agreement.reply
        return self._agreement

    def _take(self, command: int, payload: bytes) -> Mail | None:
        if command == wire.MAIL:  # Sendmail need not abort one message before the next
            self._begin_message()
        elif command == wire.RCPT:
            (self.mail or self._begin_message()).add_recipient(payload)
        elif command == HEADER:
            if (mail := self.mail or self._begin_message()).has_body:
                raise ProtocolError("a header came out of turn")
            mail.add_header(payload, self.own_names)
        elif command == BODY:
            (self.mail or self._begin_message()).add_body(payload)
        elif command == wire.END_OF_MESSAGE:
            mail, self.mail = self.mail or self._begin_message(), None
            mail.add_body(payload)
            return mail
        elif command == wire.ABORT or command == wire.QUIT_NEW_CONNECTION:
            self.mail, self._mail_macros = None, b""
        elif command == wire.QUIT:
            self.ended = True
        elif command not in wire.STEPS:
            raise ProtocolError(f"unexpected command {command:#04x}")
        return None

    def _begin_message(self) -> Mail:
        mail = self.mail = Mail()
        if self._mail_macros:
            macros, self._mail_macros = _macros_in(self._mail_macros), b""
            mail.authenticated = bool(macros.get(wire.LOGIN_MACRO))
            mail.queue_id = macros.get(wire.QUEUE_ID_MACRO, b"")  # Sendmail's default place for it
        return mail

    def _take_macros(self, payload: bytes) -> None:
        if payload[0] == wire.MAIL:
            self._mail_macros = payload[:MAX_MACRO_BYTES]
        elif payload[0] == wire.END_OF_MESSAGE and self.mail:
            self.mail.queue_id = _macros_in(payload).get(wire.QUEUE_ID_MACRO, self.mail.queue_id)


def _macros_in(payload: bytes) -> dict[bytes, bytes]:
    words = payload[1:MAX_MACRO_BYTES].split(b"\0", 2 * MAX_MACROS)
    return dict(zip(words[::2], words[1::2], strict=False))


def _bytes_needed(start: bytes) -> int:
    """For the packet that begins so."""
    if len(start) < 4:
        return 4
    length = int.from_bytes(start)
    if not 0 < length <= MAX_PACKET:
        raise ProtocolError(f"a packet claims {length} bytes, and the limit is 1 to {MAX_PACKET}")
    return 4 + length
