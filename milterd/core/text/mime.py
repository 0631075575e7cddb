"""Finds a message's headers and leaf parts in one pass, as a lenient mail client would.

General parsers refuse broken MIME or read it as empty, and their cost grows with its depth. This
one has no depth limit, never fails, and does not touch the content of a part.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from milterd.core.text.content_type import Label, label_of
from milterd.core.text.decoding import ENCODINGS

MAX_HEADER_BYTES = 4 << 20  # over all parts; what lies past it is read as text
MIN_HEADER_BYTES = 256  # which each part may still have after that
USUAL_HEADER_BYTES = 128
MAX_VALUE = 1024
MAX_DASHED_LINES = 25_000  # lines that might be boundaries; past it, only the message's tail is searched
MAX_ATTACHED_MESSAGES = 25_000
TAIL = 128 << 10

# What the sender writes. Trace headers and other filters' verdicts are left out: they differ between
# the milter's view of a message and the mailbox's.
SENDER_HEADERS = (
    *("subject", "from", "to", "cc", "reply-to", "date", "message-id", "in-reply-to", "list-id"),
    *("list-unsubscribe", "x-mailer", "user-agent", "x-mimeole", "x-priority"),
    *("content-type", "content-transfer-encoding", "content-disposition"),
)

_WANTED = re.compile(
    rf"\n({'|'.join(SENDER_HEADERS)})[ \t]*:[ \t]*(.*+(?:\n[ \t].*+)*+)", re.ASCII | re.IGNORECASE
)
_FIELD = re.compile(r"\n([!-9;-~]++)[ \t]*:[ \t]*(.*+(?:\n[ \t].*+)*+)")
# As in Postfix, the first line that is not a header ends them.
_END_OF_HEADERS = re.compile(rb"\n(?![ \t]|(?!--)[!-9;-~]{1,200}+[ \t]{0,20}+:)")
_BEFORE_HEADERS = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,1000}+(?:>?From (?![ \t]*:).*+\n)?")
_EMPTY_LINE = re.compile(rb"\n\r?\n")
_DASHED_LINE = re.compile(rb"\n--(.*)")

Headers = dict[str, str]  # undecoded: one character for each byte


class Part:
    __slots__ = ("alternative", "encoding", "end", "label", "start")

    def __init__(self, label: Label, encoding: str, start: int, end: int, alternative: int) -> None:
        self.label, self.encoding, self.start, self.end = label, encoding, start, end
        self.alternative = alternative  # the same number for parts of one multipart/alternative; otherwise 0


class _Container(NamedTuple):
    boundary: bytes
    alternative: int
    preamble: int  # its index among the parts


class Walk:
    """After construction, `headers` are the message's own and `parts` its leaves, in order."""

    excessive = False
    _header_budget = MAX_HEADER_BYTES

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.parts: list[Part] = []
        self.attached_headers: list[Headers] = []
        self._open: list[_Container] = []
        self._depth_of: dict[bytes, int] = {}
        self.headers, position = self._own_headers(raw)
        block = self.raw[:position].replace(b"\r", b"").decode("latin-1")
        self.fields = [(name.lower(), value) for name, value in _FIELD.findall(block)]
        position = self._begin_part(self.headers, position)
        if self._open:
            self._follow_boundaries(position)

    def _own_headers(self, raw: bytes) -> tuple[Headers, int]:
        if raw.find(b"\n") < 0:
            raw = raw.replace(b"\r", b"\n")
        start = _first_header(raw, 0)
        # Every header is found by the line break before it.
        self.raw = raw if start and raw[start - 1] == 10 else b"\n" + raw[start:]
        return self._headers_after(start - 1 if self.raw is raw else 0)

    def _headers_after(self, start: int) -> tuple[Headers, int]:
        """The first header of each wanted name, and the place of the line break that ends them all."""
        limit = min(start + max(self._header_budget, MIN_HEADER_BYTES), len(self.raw))
        found = _END_OF_HEADERS.search(self.raw, start, limit)
        end = found.start() if found else limit
        self._header_budget -= end - start
        block = self.raw[start:end]
        return _usual_headers_in(block) if len(block) <= USUAL_HEADER_BYTES else _headers_in(block), end

    def _begin_part(self, headers: Headers, start: int) -> int:
        """Records a part that runs to the end of the message, until a boundary cuts it short."""
        while True:
            label = label_of(headers.get("content-type", ""), headers.get("content-disposition", ""))
            encoding = headers.get("content-transfer-encoding", "").lower()
            if (
                not label.is_message
                or encoding.startswith(ENCODINGS)
                or len(self.attached_headers) > MAX_ATTACHED_MESSAGES
            ):
                break
            headers, start = self._headers_after(max(_first_header(self.raw, start) - 1, start))
            self.attached_headers.append(headers)
        alternative = self._open[-1].alternative if self._open else 0
        if label.boundary:
            own = len(self.parts) + 1 if label.media_type == "multipart/alternative" else alternative
            self._depth_of[label.boundary] = len(self._open)
            self._open.append(_Container(label.boundary, own, len(self.parts)))
        content = found.end() if (found := _EMPTY_LINE.match(self.raw, start)) else start
        self.parts.append(Part(label, encoding, content, len(self.raw), alternative))
        return start

    def _follow_boundaries(self, position: int) -> None:
        raw, depth_of, lines = self.raw, self._depth_of, 0
        # Looking for one dash first is a memchr, which crosses base64 many times faster.
        while self._open and (dash := raw.find(b"-", position + 1)) >= 0:
            if not (found := _DASHED_LINE.search(raw, dash - 1)):
                break
            line, position = found[1].rstrip(), found.end()
            if line in depth_of:
                self._end_part(found.start(), depth_of[line])
                position = self._begin_part(*self._headers_after(position))
            elif line.endswith(b"--") and line[:-2] in depth_of:
                self._end_part(found.start(), depth_of[line[:-2]])
                depth_of.pop(self._open.pop().boundary, None)
            lines += 1
            if lines == MAX_DASHED_LINES:
                self.excessive = True
                position = max(position, raw.rfind(b"\n--", 0, max(len(raw) - TAIL, 0)))

    def _end_part(self, end: int, depth: int) -> None:
        """A boundary also closes the containers that were left open inside its own."""
        while len(self._open) > depth + 1:
            self._depth_of.pop(self._open.pop().boundary, None)
        last = self.parts[-1]
        if last.end > end:
            is_preamble = self._open[depth].preamble == len(self.parts) - 1  # which no client shows
            last.end = last.start if is_preamble else end


def _headers_in(block: bytes) -> Headers:
    headers: Headers = {}
    for name, value in _WANTED.findall(block.replace(b"\r", b"").decode("latin-1")):
        headers.setdefault(name.lower(), value[:MAX_VALUE])
    return headers


_usual_headers_in = lru_cache(256)(_headers_in)  # most text parts have one of a few


def _first_header(raw: bytes, start: int) -> int:
    """Skips a byte-order mark, empty lines and an mbox separator."""
    found = _BEFORE_HEADERS.match(raw, start)
    return found.end() if found else start
