"""Scores a message for each recipient and hands each their own copy to the next hop."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence

from milterd.core.headers import spam_headers
from milterd.core.rewriting import Unmarked, unmark
from milterd.lmtp.next_hop import Envelope, NextHop
from milterd.lmtp.smtp_client import Reply
from milterd.lmtp.wire import Path, came_with_login, stuffed
from milterd.log import escaped
from milterd.screening import INLINE_BYTES, Screener

NEXT_HOP_DOWN = "451 4.4.1 The next hop is not answering"


class Relay:
    def __init__(self, screener: Screener, next_hop: NextHop) -> None:
        self.screener, self.next_hop = screener, next_hop

    async def replies(
        self, xforward: Mapping[str, str], sender: Path, recipients: Sequence[Path], raw: bytes
    ) -> AsyncIterator[str]:
        """One for each recipient, as soon as it is known: 250 once the next hop has said so, else 451."""
        screener, settings = self.screener, self.screener.settings
        started: float | None = time.perf_counter()
        queue_id, prefix = xforward.get("IDENT", ""), settings.header_prefix
        exempt = not settings.score_authenticated and came_with_login(raw, queue_id)
        reading = None if exempt else await screener.read_any_size(raw)
        small = len(raw) <= INLINE_BYTES
        message = _for_wire(raw, prefix) if small else await asyncio.to_thread(_for_wire, raw, prefix)
        reply = ""
        for recipient in recipients:
            who = [recipient.address]
            if reply == NEXT_HOP_DOWN:  # the others do not wait for the same timeout
                screener.deferred("next_hop_down", who, "lmtp", queue_id)
                yield reply
                continue
            if exempt:
                screener.passed("authenticated", who, "lmtp", queue_id)
            verdict = None if exempt else screener.judge(reading, who, "lmtp", queue_id, started)
            headers = spam_headers(verdict, prefix) if verdict else []
            reply = await self._hand_over(Envelope(xforward, sender, recipient), message, headers)
            yield reply
            started = None  # later verdicts have waited for the next hop, which is no latency of ours

    async def _hand_over(self, envelope: Envelope, message: Unmarked, headers: list[tuple[str, str]]) -> str:
        screener, where = self.screener, self.next_hop.endpoint
        who, queue_id = [envelope.recipient.address], envelope.xforward.get("IDENT", "")
        try:
            reply = await self.next_hop.send(envelope, [message.marked_head(headers), message.body])
            if reply.code >= 500 and headers:
                screener.error("next_hop", f"{where} said {reply}; trying without our headers")
                reply = await self.next_hop.send(envelope, [message.marked_head(()), message.body])
        except OSError as error:
            screener.error("next_hop", f"{where}: {error.strerror or str(error) or 'no connection in time'}")
            screener.deferred("next_hop_down", who, "lmtp", queue_id)
            return NEXT_HOP_DOWN
        if reply.code == 250:
            return f"250 2.0.0 The next hop said: {_quoted(reply)}"
        screener.deferred(f"next_hop_said_{reply.code}", who, "lmtp", queue_id)
        return f"451 4.3.0 The next hop said: {_quoted(reply)}"


def _for_wire(raw: bytes, prefix: str) -> Unmarked:
    message = unmark(stuffed(raw), prefix)._replace(newline=b"\r\n")
    rest = b"" if message.body else message.lead + message.head
    if rest and not rest.endswith(b"\r\n"):  # a forged last header took with it the CRLF before the final dot
        return message._replace(body=memoryview(b"\r\n"))
    return message


def _quoted(reply: Reply) -> str:
    """Postfix logs it, which ties the first queue id to the second."""
    return " ".join(map(escaped, str(reply).split()))[:400]
