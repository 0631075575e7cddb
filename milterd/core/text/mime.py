"""Finds a message's headers and leaf parts in one pass, as a lenient mail client would.

General parsers refuse broken MIME or read it as empty, and their cost grows with its depth. This
one has no depth limit, never fails, and does not touch the content of a part.
"""

import re
from typing import NamedTuple

MAX_HEADER_BYTES = 4 << 20  # over all parts; what lies past it is read as text
MIN_HEADER_BYTES = 256  # which each part may still have after that
MAX_VALUE = 1024
MAX_DASHED_LINES = 25_000  # lines that might be boundaries; past it, only the message's tail is searched
TAIL = 128 << 10

# What the sender writes. Trace headers and other filters' verdicts are left out: they differ between
# the milter's view of a message and the mailbox's.
SENDER_HEADERS = (
    "subject from to cc reply-to date message-id in-reply-to list-id list-unsubscribe x-mailer user-agent "
    "x-mimeole x-priority content-type content-transfer-encoding content-disposition"
)

_WANTED = re.compile(rb"\n(%s)[ \t]*:[ \t]*(.*+(?:\n[ \t].*+)*+)" % SENDER_HEADERS.replace(" ", "|").encode())
# As in Postfix, the first line that is not a header ends them.
_END_OF_HEADERS = re.compile(rb"\n(?![ \t]|(?!--)[!-9;-~]{1,200}+[ \t]{0,20}+:)")
_BEFORE_HEADERS = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,1000}+(?:>?From (?![ \t]*:).*+\n)?")
_EMPTY_LINE = re.compile(rb"\n\r?\n")
_MEDIA_TYPE = re.compile(rb"\s*\"?([\w.+-]{1,40}/[\w.+-]{1,80})")
_VALUE = rb"(?:\*\d++)?(\*?)\s*+=\s*+(?:\"([^\"]*+)\"?|([^;\s]*+))"
BOUNDARY, CHARSET, NAME = (
    re.compile(rb"[;\s]%s%s" % (name, _VALUE), re.IGNORECASE)
    for name in (b"boundary", b"charset", b"(?:file)?name")
)

Headers = dict[bytes, bytes]


class Part(NamedTuple):
    media_type: bytes
    charset: bytes
    headers: Headers
    start: int
    end: int
    alternative: int  # the same number for parts of one multipart/alternative; otherwise 0


class _Container(NamedTuple):
    boundary: bytes
    alternative: int
    preamble: int  # its index among the parts


def parameter(value: bytes, name: re.Pattern[bytes]) -> bytes:
    """Empty if it is missing. The pieces of a continued value (RFC 2231) are joined."""
    pieces = name.findall(value)
    if len(pieces) > 1 and b"*0" not in value:
        del pieces[1:]
    return b"".join(
        [quoted or (bare.rpartition(b"'")[2] if star else bare) for star, quoted, bare in pieces]
    ).rstrip()


class Walk:
    """After construction, `headers` are the message's own and `parts` its leaves, in order."""

    def __init__(self, raw: bytes) -> None:
        if raw.find(b"\n") < 0:
            raw = raw.replace(b"\r", b"\n")
        start = _first_header(raw, 0)
        # Every header is found by the line break before it.
        self.raw = raw if start and raw[start - 1] == 10 else b"\n" + raw[start:]
        self.parts: list[Part] = []
        self.attached_headers: list[Headers] = []
        self.excessive = False
        self._header_budget = MAX_HEADER_BYTES
        self._open: list[_Container] = []
        self._depth_of: dict[bytes, int] = {}
        self.headers, position = self._headers_after(start - 1 if self.raw is raw else 0)
        self._follow_boundaries(self._begin_part(self.headers, position))

    def _headers_after(self, start: int) -> tuple[Headers, int]:
        """The first header of each wanted name, and the place of the line break that ends them all."""
        limit = min(start + max(self._header_budget, MIN_HEADER_BYTES), len(self.raw))
        found = _END_OF_HEADERS.search(self.raw, start, limit)
        block = self.raw[start : found.start() if found else limit]
        self._header_budget -= len(block)
        headers: Headers = {}
        for match in _WANTED.finditer(block.lower()):
            if (name := match[1]) not in headers:
                at, until = match.span(2)
                headers[name] = block[at:until].replace(b"\r", b"")[:MAX_VALUE]
        return headers, start + len(block)

    def _begin_part(self, headers: Headers, start: int) -> int:
        """Records a part that runs to the end of the message, until a boundary cuts it short."""
        while _holds_message(headers) and len(self.attached_headers) < MAX_DASHED_LINES:
            headers, start = self._headers_after(max(_first_header(self.raw, start) - 1, start))
            self.attached_headers.append(headers)
        content_type = headers.get(b"content-type", b"")
        found = _MEDIA_TYPE.match(content_type)
        media_type = found[1].lower() if found else b"text/plain"
        alternative = self._open[-1].alternative if self._open else 0
        if media_type.startswith(b"multipart/") and (boundary := parameter(content_type, BOUNDARY)):
            own = len(self.parts) + 1 if media_type == b"multipart/alternative" else alternative
            self._depth_of[boundary] = len(self._open)
            self._open.append(_Container(boundary, own, len(self.parts)))
        charset = parameter(content_type, CHARSET) if media_type.startswith(b"text/") else b""
        content = found.end() if (found := _EMPTY_LINE.match(self.raw, start)) else start
        self.parts.append(Part(media_type, charset, headers, content, len(self.raw), alternative))
        return start

    def _follow_boundaries(self, position: int) -> None:
        raw, lines = self.raw, 0
        # Looking for one dash first is a memchr, which crosses base64 many times faster.
        while self._open and (dash := raw.find(b"-", position + 1)) >= 0:
            if (at := raw.find(b"\n--", dash - 1)) < 0:
                break
            position = raw.find(b"\n", at + 3) % (len(raw) + 1)
            line = raw[at + 3 : min(position, at + MAX_VALUE)].rstrip()
            if line in self._depth_of:
                self._end_part(at, self._depth_of[line])
                position = self._begin_part(*self._headers_after(position))
            elif line.endswith(b"--") and line[:-2] in self._depth_of:
                self._end_part(at, self._depth_of[line[:-2]])
                self._depth_of.pop(self._open.pop().boundary, None)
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
            self.parts[-1] = Part(*last[:4], last.start if is_preamble else end, last.alternative)


def _first_header(raw: bytes, start: int) -> int:
    """Skips a byte-order mark, empty lines and an mbox separator."""
    found = _BEFORE_HEADERS.match(raw, start)
    return found.end() if found else start


def _holds_message(headers: Headers) -> bool:
    if headers.get(b"content-type", b"")[:14].lower() not in (b"message/rfc822", b"message/global"):
        return False
    return not headers.get(b"content-transfer-encoding", b"").lower().startswith((b"base64", b"quoted"))
