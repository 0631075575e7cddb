"""The LMTP side of the content filter (RFC 2033), on aiosmtpd's command loop.

aiosmtpd's own MAIL, RCPT and DATA refuse DSN parameters, odd addresses and long lines for good, and
give one reply however many recipients there are, so they are replaced. That takes some of its private
members, so its version is pinned. No reply here is ever a 5xx: Postfix would bounce the message, to a sender
who is probably forged.
"""

import asyncio
import logging
import socket
from collections.abc import Callable
from functools import partial
from typing import AnyStr, cast

from aiosmtpd.lmtp import LMTP

from milterd.config.endpoint import Endpoint
from milterd.lmtp.content import Content, Received
from milterd.lmtp.next_hop import NextHop
from milterd.lmtp.relay import Relay
from milterd.lmtp.wire import EXTENSION_OF, XFORWARD_NAMES, Path, parse_path, parse_xforward
from milterd.serving.screener import Screener

MAX_RECIPIENTS = 1000  # Postfix sends 50 at a time
MAX_COMMANDS = 2000  # from one message to the next
CLIENT_SECONDS = 300  # for a command, and for the whole of a message
COPY_SECONDS = 1200  # above the sum of the next hop's timeouts, which end a delivery first
WHOLE_BUFFER = 1 << 30

COMMANDS = ("LHLO", "XFORWARD", "MAIL", "RCPT", "DATA", "RSET", "NOOP", "QUIT")
EXTENSIONS = (
    "PIPELINING",
    "ENHANCEDSTATUSCODES",
    *dict.fromkeys(EXTENSION_OF.values()),
    " ".join(["XFORWARD", *XFORWARD_NAMES]),
)
NOT_UNDERSTOOD = "451 4.5.2 Command not understood"
OUT_OF_ORDER = "451 4.5.1 Command out of order"
NO_ROOM = "451 4.3.1 The message is too large, or there is no room for it now"


def protocol_factory(screener: Screener, next_hop: Endpoint) -> Callable[[], asyncio.Protocol]:
    logging.getLogger("mail.log").disabled = True  # aiosmtpd's, which repeats whatever a peer sends
    return partial(Filter, Relay(screener, NextHop(next_hop)), socket.gethostname())


class Filter(LMTP):
    command_size_limit = 16384  # an ORCPT can be three times as long as the address that it encodes
    line_length_limit = 64 * 1024  # only sizes the read buffer, since content is not read by line
    content: Content | None  # while it arrives
    has_room: bool  # for all that has come since the last message

    def __init__(self, relay: Relay, hostname: str) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(
            self, enable_SMTPUTF8=True, hostname=hostname, ident="milterd", timeout=CLIENT_SECONDS, loop=loop
        )
        self.relay, self.screener = relay, relay.screener
        self.greeted, self.commands = False, 0

    def __dir__(self) -> list[str]:
        """aiosmtpd looks for commands here, for each connection. A short list also makes that quick."""
        return [f"smtp_{command}" for command in COMMANDS]

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.connection = self.screener.admit("lmtp", cast(asyncio.Transport, transport))
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self.connection.heard()
        if self.has_room and not self.connection.hold(len(data)):
            self.has_room = False
            self._spool_content()
        super().data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        self.connection.lost()
        super().connection_lost(error)
        if self.content:
            self.content.close()
        self.content = self._handler_coroutine = None  # each can hold a message until the next collection

    def _timeout_cb(self) -> None:
        self.screener.error("timeout", "closed a lmtp connection that had stalled")
        self.connection.transport.abort()

    def _set_rset_state(self) -> None:
        self.xforward: dict[str, str] = {}
        self.sender: Path | None = None
        self.recipients: list[Path] = []
        self.content = None
        self.has_room = True

    async def push(self, status: AnyStr) -> None:
        """Replies to a command."""
        reply = status if isinstance(status, str) else status.decode()
        self.commands += 1
        if self.commands > MAX_COMMANDS:
            self.screener.error("protocol", f"lmtp: {MAX_COMMANDS} commands without a message")
            await self._send("421 4.7.0 Too many commands")
            self.connection.transport.close()
        elif reply.startswith("5"):
            self.screener.error("protocol", "lmtp: a command was not understood")
            reply = NOT_UNDERSTOOD
        await self._send(reply)

    async def _send(self, reply: str) -> None:
        if self.connection.transport.is_closing():
            raise asyncio.CancelledError  # the one way out of aiosmtpd's loop
        await super().push(reply)

    async def handle_exception(self, error: Exception) -> str:
        """Hangs up, since replies may be owed: the MTA then defers whoever has had none."""
        if not isinstance(error, ConnectionError):
            self.screener.error("internal", error)
        self.connection.transport.close()
        raise asyncio.CancelledError

    async def smtp_LHLO(self, argument: str | None) -> None:  # noqa: N802
        self.greeted = True
        self._end_transaction()
        await self.push(
            "\r\n250-".join([f"250-{self.hostname}", *EXTENSIONS[:-1]]) + f"\r\n250 {EXTENSIONS[-1]}"
        )

    async def smtp_XFORWARD(self, argument: str | None) -> None:  # noqa: N802
        attributes = parse_xforward(argument or "")
        self.xforward.update(attributes or {})
        await self.push("500" if attributes is None else "250 2.0.0 Ok")

    async def smtp_MAIL(self, argument: str | None) -> None:  # noqa: N802
        if self.sender or not self.greeted:
            return await self.push(OUT_OF_ORDER)
        self.sender = parse_path("FROM", argument or "")
        self.connection.begin_message()
        return await self.push("250 2.1.0 Ok" if self.sender else "500")

    async def smtp_RCPT(self, argument: str | None) -> None:  # noqa: N802
        if self.sender is None:
            return await self.push(OUT_OF_ORDER)
        if len(self.recipients) >= MAX_RECIPIENTS or not self.has_room:
            return await self.push("452 4.5.3 Too many recipients")
        if recipient := parse_path("TO", argument or ""):
            self.recipients.append(recipient)
        return await self.push("250 2.1.5 Ok" if recipient else "500")

    async def smtp_DATA(self, argument: str | None) -> None:  # noqa: N802
        if not (self.sender and self.recipients):
            return await self.push(OUT_OF_ORDER)
        await self._send("354 Go ahead")
        message = await self._read_content()
        if message is None:
            for recipient in self.recipients:
                self.relay.deferred(self.xforward, recipient, "too_large")
                await self._send(NO_ROOM)
        else:
            self._reset_timeout(COPY_SECONDS * len(self.recipients))
            async for reply in self.relay.replies(self.xforward, self.sender, self.recipients, message):
                self.connection.heard()
                await self._send(reply)
        self.commands = 0
        self._reset_timeout()
        return self._end_transaction()

    async def smtp_RSET(self, argument: str | None) -> None:  # noqa: N802
        await self.push("250 2.0.0 Ok")
        self._end_transaction()

    async def _read_content(self) -> Received | None:
        """None if there was no room for it."""
        content, rest = Content(), None
        self.content = content
        if not self.has_room:
            self._spool_content()
        while rest is None:
            chunk = await self._reader.read(WHOLE_BUFFER)
            if not chunk:
                raise ConnectionResetError
            rest = content.feed(chunk)
        self.content = None
        self._reader.feed_data(rest)  # commands that were pipelined behind the dot
        return content.take()

    def _spool_content(self) -> None:
        """At once, so that the other large messages that compete for room get it."""
        if self.content:
            self.content.spool()
            self.connection.release(self.connection.held)

    def _end_transaction(self) -> None:
        self._set_rset_state()
        self.connection.end_message()
