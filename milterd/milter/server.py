"""Serves the milter protocol on asyncio: scores each message, and answers with one write.

Whatever goes wrong with a message, it passes without a score. Whatever goes wrong with a connection,
it is closed, and the MTA applies its default action.
"""

import asyncio
import socket
from collections.abc import Callable
from functools import partial
from typing import cast

from milterd.core.outcome import Outcome
from milterd.core.outgoing import with_direction
from milterd.milter import wire
from milterd.milter.assembly import Mail
from milterd.milter.protocol import Session
from milterd.milter.replies import verdict_reply
from milterd.serving.screener import Screener

MAX_UNPARSED_WHEN_FULL = 128 * 1024  # above any packet of an MTA with default settings


def protocol_factory(screener: Screener, over_tcp: bool) -> Callable[[], asyncio.Protocol]:
    return partial(MilterProtocol, screener, over_tcp)


class MilterProtocol(asyncio.Protocol):
    def __init__(self, screener: Screener, over_tcp: bool) -> None:
        self._screener, self._over_tcp = screener, over_tcp
        self._is_screening, self._has_waited, self._writable = False, False, True
        # Postfix leaves Nagle's algorithm on. Unless we answer DATA, the content waits 40 ms for our ACK.
        self._session = Session(screener.settings.header_prefix, skip_data_step=not over_tcp)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._connection = self._screener.admit("milter", self._transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._connection.lost()

    def pause_writing(self) -> None:
        """A peer that does not read its replies gets no more of them."""
        self._writable = False
        self._transport.pause_reading()

    def resume_writing(self) -> None:
        self._writable = True
        self._read_on()

    def data_received(self, data: bytes) -> None:
        session = self._session
        self._connection.heard()
        try:
            session.header_prefix = self._screener.settings.header_prefix
            replies, mail = session.receive(data)
            if replies:
                self._transport.write(replies)
            if mail:
                self._screen(mail)
            elif session.ended:
                self._transport.close()
            else:
                self._account()
                if self._over_tcp and not (replies or self._transport.is_closing()):
                    self._acknowledge()
        except Exception as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self._screener.error("protocol" if isinstance(error, wire.ProtocolError) else "internal", error)
        self._transport.abort()

    def _acknowledge(self) -> None:
        """The MTA has more to send, and Nagle's algorithm may hold it back until our delayed ACK."""
        self._transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _account(self) -> None:
        mail, unparsed, connection = self._session.message, len(self._session.unparsed), self._connection
        if mail:
            connection.begin_message()
        elif connection.busy:
            connection.end_message()
        needed = unparsed + self._transport.get_write_buffer_size() + (mail.size if mail else 0)
        if needed < connection.held:
            connection.release(connection.held - needed)
        elif needed > connection.held and not connection.hold(needed - connection.held):
            if not mail or unparsed > MAX_UNPARSED_WHEN_FULL:
                raise wire.ProtocolError("there is no room for a packet this large")
            if not mail.is_full:
                self._screener.error(
                    "memory_limit", f"a message is scored on its first {connection.held} bytes"
                )
            mail.is_full = True

    def _screen(self, mail: Mail) -> None:
        if mail.forged and max(mail.forged.values()) > wire.MAX_DELETIONS:
            self._screener.error(
                "protocol", f"removing only the first {wire.MAX_DELETIONS} of a forged header"
            )
        self._is_screening = True
        delivery = with_direction(mail.delivery, self._screener.settings)
        self._screener.screen(delivery, "milter", partial(self._answer, mail))
        if self._is_screening:  # its verdict comes later, as for large mail
            self._connection.begin_message()
            self._transport.pause_reading()
            self._has_waited = True

    def _answer(self, mail: Mail, outcome: Outcome) -> None:
        self._is_screening = False
        if self._transport.is_closing():
            return
        try:
            session = self._session
            self._finish(verdict_reply(mail, outcome, session.header_prefix, session.agreement.actions))
        except Exception as error:
            self._give_up(error)

    def _finish(self, reply: bytes) -> None:
        self._transport.write(reply)
        self._connection.end_message()
        if self._has_waited or self._session.unparsed:  # or the peer did not wait for the verdict
            self._has_waited = False
            self._account()
            self._let_others_go_first()

    def _let_others_go_first(self) -> None:
        self._transport.pause_reading()
        asyncio.get_running_loop().call_soon(self._read_on)

    def _read_on(self) -> None:
        if self._writable and not self._is_screening and not self._transport.is_closing():
            self._transport.resume_reading()
            if self._session.unparsed:
                self.data_received(b"")
