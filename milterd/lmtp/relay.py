"""Scores a message for each recipient and hands each their own copy to the next hop."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial

from milterd.core import delivery
from milterd.core.headers import spam_headers
from milterd.core.rewriting import Unmarked, unmark
from milterd.lmtp.content import Received, stuffed
from milterd.lmtp.next_hop import Envelope, NextHop
from milterd.lmtp.origin import alias_of, delivery_of, value_of
from milterd.lmtp.smtp_client import Reply
from milterd.lmtp.wire import Path
from milterd.serving.log import escaped
from milterd.serving.screener import INLINE_BYTES, Screener

NEXT_HOP_DOWN = "451 4.4.1 The next hop is not answering"


class Relay:
    def __init__(self, screener: Screener, next_hop: NextHop) -> None:
        self.screener, self.next_hop = screener, next_hop

    async def replies(
        self, xforward: Mapping[str, str], sender: Path, recipients: Sequence[Path], received: Received
    ) -> AsyncIterator[str]:
        """One for each recipient, as soon as it is known: 250 once the next hop has said so, else 451.

        A verdict is logged only with its 250, since a deferred copy is scored again.
        """
        settings = self.screener.settings
        incoming = delivery_of(xforward, sender, recipients, received.raw, settings)
        outcome, record = await self.screener.outcome_of_copies(incoming)
        prepare = partial(_for_wire, received, settings.header_prefix)
        message = prepare() if len(received.raw) <= INLINE_BYTES else await asyncio.to_thread(prepare)
        reply = ""
        for recipient, address in zip(recipients, incoming.envelope.recipients, strict=True):
            if reply == NEXT_HOP_DOWN:  # the others do not wait for the same timeout
                self.deferred(xforward, recipient, "next_hop_down")
            else:
                own = outcome.of(address)
                verdict, headers = own.verdict, spam_headers(own, settings.header_prefix)
                hold, tag = (verdict.hold, verdict.subject_tag) if verdict else (False, "")
                envelope = Envelope(xforward, sender, recipient, alias_of(recipient, settings), hold)
                reply = await self._hand_over(envelope, message, headers, tag)
            if reply.startswith("250"):
                record(address)
            yield reply

    def deferred(self, xforward: Mapping[str, str], recipient: Path, reason: str) -> None:
        envelope = delivery.Envelope(None, (recipient.address,), value_of(xforward, "IDENT"))
        self.screener.deferred(envelope, "lmtp", reason)

    async def _hand_over(
        self, envelope: Envelope, message: Unmarked, headers: list[tuple[str, str]], tag: str
    ) -> str:
        screener, where = self.screener, self.next_hop.endpoint
        try:
            reply = await self.next_hop.send(envelope, [message.marked_head(headers, tag), message.body])
            if reply.code >= 500 and headers:
                screener.error("next_hop", f"{where} said {reply}; trying without our headers")
                reply = await self.next_hop.send(envelope, [message.marked_head(()), message.body])
        except OSError as error:
            screener.error("next_hop", f"{where}: {error.strerror or str(error) or 'no connection in time'}")
            self.deferred(envelope.xforward, envelope.recipient, "next_hop_down")
            return NEXT_HOP_DOWN
        if reply.code == 250:
            return f"250 2.0.0 The next hop said: {_quoted(reply)}"
        self.deferred(envelope.xforward, envelope.recipient, f"next_hop_said_{reply.code}")
        return f"451 4.3.0 The next hop said: {_quoted(reply)}"


def _for_wire(received: Received, prefix: str) -> Unmarked:
    raw, head, body = received
    message = unmark(stuffed(raw) if head is None else head, prefix)._replace(newline=b"\r\n")
    if body is not None:
        message = message._replace(body=body)
    rest = b"" if message.body else message.lead + message.head
    if rest and not rest.endswith(b"\r\n"):  # a forged last header took with it the CRLF before the final dot
        return message._replace(body=memoryview(b"\r\n"))
    return message


def _quoted(reply: Reply) -> str:
    """Postfix logs it, which ties the first queue id to the second."""
    return " ".join(map(escaped, str(reply).split()))[:400]
