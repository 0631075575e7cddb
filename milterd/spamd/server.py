"""The spamd listener: one request and one reply for each connection.

A refusal is a status line with a code from sysexits.h. Clients then let the mail pass unscored.
"""

import asyncio
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

from milterd.core.delivery import Delivery, Envelope
from milterd.core.outcome import Outcome
from milterd.core.outgoing import View, with_direction
from milterd.serving.connections import MAX_MESSAGE_BYTES
from milterd.serving.screener import INLINE_BYTES, Screener
from milterd.spamd import replies
from milterd.spamd.requests import MAX_HEAD, RefusalError, Request, RequestParser, TooLargeError, inflated
from milterd.spamd.telling import tell

REQUEST_SECONDS = 120  # from connecting to the end of the reply; Exim waits as long
MAX_MESSAGE = MAX_MESSAGE_BYTES - MAX_HEAD
# Exim and Haraka put the envelope's sender before the message, Exim after an mbox From line.
ENVELOPE_FROM = re.compile(rb"(?:From .{0,1000}\n)?X-Envelope-From: *<?([^\s<>]{0,320})>?\r?\n")


def protocol_factory(screener: Screener, allow_tell: bool) -> Callable[[], asyncio.Protocol]:
    return partial(Spamd, screener, allow_tell)


class Spamd(asyncio.Protocol):
    def __init__(self, screener: Screener, allow_tell: bool) -> None:
        self.screener, self.allow_tell = screener, allow_tell
        self.parser: RequestParser | None = RequestParser(MAX_MESSAGE)  # None once it has heard enough
        self.task: asyncio.Task[None] | None = None
        self.client_is_done = self.is_answering = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.connection = self.screener.admit("spamd", self.transport)
        self.deadline = asyncio.get_running_loop().call_later(REQUEST_SECONDS, self._time_out)

    def data_received(self, data: bytes) -> None:
        if self.parser is None:
            return
        self.connection.heard()
        self.connection.begin_message()
        try:
            self._hold(len(data))
            if request := self.parser.feed(data):
                self._answer(request)
        except Exception as error:
            self._refuse(error)

    def eof_received(self) -> bool:
        self.client_is_done = True
        if self.parser and self.connection.busy:
            try:
                self._answer(self.parser.end())
            except Exception as error:
                self._refuse(error)
        return self.is_answering  # stay open for the reply

    def connection_lost(self, error: Exception | None) -> None:
        self.deadline.cancel()
        self.connection.lost()
        if self.task:
            self.task.cancel()
        self.parser = self.task = None

    def _answer(self, request: Request) -> None:
        self.parser, self.is_answering = None, True
        if request.verb in ("PING", "SKIP"):
            self._reply([replies.PONG] if request.verb == "PING" else [])
        elif request.verb == "TELL" and not self.allow_tell:
            raise RefusalError("TELL is served only on the spamd-tell socket", os.EX_UNAVAILABLE)
        elif request.verb == "TELL" or "compress" in request.headers or len(request.message) > INLINE_BYTES:
            self.task = asyncio.create_task(self._answer_slowly(request))
        else:
            self.screener.screen(self._delivery(request), "spamd", partial(self._give_verdict, request))

    def _give_verdict(self, request: Request, outcome: Outcome) -> None:
        self._reply(replies.verdict_reply(request, outcome, self.screener.settings.header_prefix))

    async def _answer_slowly(self, request: Request) -> None:
        try:
            if "compress" in request.headers:
                request = request._replace(message=await self._inflate(request.message))
            if request.verb == "TELL":
                return self._reply([tell(self.screener, request)])
            outcome = await self.screener.outcome(self._delivery(request), "spamd")
            prefix = self.screener.settings.header_prefix
            self._reply(await asyncio.to_thread(replies.verdict_reply, request, outcome, prefix))
        except Exception as error:
            self._refuse(error)
        finally:
            self.task = None

    async def _inflate(self, compressed: bytes) -> bytes:
        message = bytearray()
        for piece in inflated(compressed, MAX_MESSAGE):
            self._hold(len(piece))
            message += piece
            await asyncio.sleep(0)
        return bytes(message)

    def _hold(self, size: int) -> None:
        if not self.connection.hold(size):
            raise TooLargeError("the message is too large, or there is no room for it now", os.EX_TEMPFAIL)

    def _reply(self, pieces: Sequence[bytes | memoryview]) -> None:
        """What the connection holds stays counted until the client has read it."""
        if not self.transport.is_closing():
            self.transport.writelines(pieces)
            self.transport.close()

    def _refuse(self, error: Exception) -> None:
        if isinstance(error, TooLargeError):
            head = self.parser and self.parser.head
            self.screener.record(
                self._delivery(head) if head else Delivery(b""), "spamd", Outcome(None, ("too_large",))
            )
        elif not isinstance(error, RefusalError):
            self.screener.error("internal", error)
        elif error.code != os.EX_TEMPFAIL:
            self.screener.error("protocol", f"spamd: {error}")
        self.parser, self.is_answering = None, False
        if self.transport.is_closing():
            return
        known = error if isinstance(error, RefusalError) else RefusalError("internal error", os.EX_SOFTWARE)
        self.transport.write(replies.refusal(known))
        # Closing on a client that is still sending would reset the connection and lose the reply.
        if self.client_is_done:
            self.transport.close()
        else:
            self.transport.write_eof()
        self.connection.end_message()

    def _time_out(self) -> None:
        self.screener.error("timeout", f"closed a spamd connection after {REQUEST_SECONDS} s")
        self.transport.abort()

    def _delivery(self, request: Request) -> Delivery:
        """The protocol tells neither the client nor a login."""
        user, told = request.headers.get("user"), ENVELOPE_FROM.match(request.message)
        envelope = Envelope(told[1].decode(errors="replace") if told else None, (user,) if user else ())
        return with_direction(
            Delivery(request.message, envelope), self.screener.settings, View(may_have_login=True)
        )
