"""Finds a message's headers and leaf parts in one pass, as a lenient mail client would (RFC 2046).

General parsers refuse broken MIME or read it as empty, and their cost grows with its depth. This
one has no depth limit, never fails, and does not touch the content of a part.
"""

import re
from functools import lru_cache

from milterd.core.text.budget import MAX_WORK, Budget
from milterd.core.text.content_type import Label, label_of
from milterd.core.text.decoding import ENCODINGS
from milterd.core.text.message import Field

MAX_HEADER_BYTES = 4 << 20  # over all parts; what lies past it is read as text
MIN_HEADER_BYTES = 256  # which each part may still have after that
USUAL_HEADER_BYTES = 128
MAX_FIELD_BYTES = 128 << 10  # of the message's own headers, half from each end
MAX_FIELDS = 1000  # likewise
MAX_FIELD_VALUE = 16 << 10
MAX_VALUE = 1024  # of a header that becomes terms
MAX_LABEL_VALUE = 128 << 10  # Postfix passes on 100 KB of a header
MAX_DASHED_LINES = 12_000  # lines that might be boundaries; past it, only the message's tail is searched
MAX_ATTACHED_MESSAGES = 12_000
TAIL = 128 << 10

# What the sender writes. Trace headers and other filters' verdicts are left out: they differ between
# the milter's view of a message and the mailbox's.
SENDER_HEADERS = (
    *("subject", "from", "to", "cc", "reply-to", "date", "message-id", "in-reply-to", "list-id"),
    *("list-unsubscribe", "x-mailer", "user-agent", "x-mimeole", "x-priority"),
    *("content-type", "content-transfer-encoding", "content-disposition"),
)
MESSAGE_TYPES = ("message/rfc822", "message/global", "message/news")

_SENDER_HEADERS = frozenset(SENDER_HEADERS)
_VALUE = r"[ \t]*+:[ \t]*+(.*+(?:\n[ \t].*+)*+)"
_FIELD = re.compile(rf"\n([!-9;-~]++){_VALUE}")
_WANTED = re.compile(rf"\n({'|'.join(SENDER_HEADERS)}|content-id){_VALUE}", re.ASCII | re.IGNORECASE)
# As in Postfix, the first line that is not a header ends them.
_END_OF_HEADERS = re.compile(rb"\n(?![ \t]|(?!--)[!-9;-~]{1,200}+[ \t]{0,20}+:)")
_END_OF_BLOCK = re.compile(rb"\n(?:\r?\n|--)")
_LATE_LABEL = re.compile(rb"\ncontent-(?:type|transfer-encoding)[ \t]*+:", re.IGNORECASE)
_BEFORE_HEADERS = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,1000}+(?:>?From (?![ \t]*:).*+\n)?")
_EMPTY_LINE = re.compile(rb"\n\r?\n")
_DASHED_LINE = re.compile(rb"\n--(.*)")

Headers = dict[str, str]  # undecoded: one character for each byte


class Part:
    """A leaf, a multipart, or an attached message, whose content follows as its one child."""

    __slots__ = ("children", "end", "headers", "is_doubtful", "label", "start")

    def __init__(self, label: Label, headers: Headers, start: int, end: int) -> None:
        self.label, self.headers, self.start, self.end = label, headers, start, end
        self.children: list[Part] = []
        self.is_doubtful = False  # whether clients disagree that it is a part


class Walk:
    """After construction, `headers` and `fields` are the message's own, and `root` is its content."""

    def __init__(self, raw: bytes, budget: Budget | None = None) -> None:
        self._budget = budget or Budget()
        self.excessive, self._header_bytes, self._attached = False, MAX_HEADER_BYTES, 0
        self.strays: list[bytes] = []  # lines among headers, which some clients show
        self._open: list[tuple[Part, int | None]] = []  # each with the depth that its boundary had before
        self._depth_of: dict[bytes, int] = {}
        if raw.find(b"\n") < 0:
            raw = raw.replace(b"\r", b"\n")
        first = _first_header(raw, 0)
        if first and raw[first - 1] == 10:
            first -= 1
        elif _END_OF_HEADERS.match(b"\n" + raw[first : first + MIN_HEADER_BYTES]):
            raw, first = b"\n" + raw[first:], 0  # a copy, but only of a message without headers
        self.raw = raw
        end = self._end_of_headers(first)
        self.fields, headers = _own_headers(b"\n" + raw[first:end])  # each is found by the break before it
        headers, position = self._with_late_labels(headers, end)
        self.headers = {name: value[:MAX_VALUE] for name, value in headers.items() if name != "content-id"}
        self.root, position = self._begin_part(headers, position)
        if self._open:
            self._follow_boundaries(position)

    def _end_of_headers(self, start: int) -> int:
        """The place of the line break that ends them."""
        limit = min(start + max(self._header_bytes, MIN_HEADER_BYTES), len(self.raw))
        found = _END_OF_HEADERS.search(self.raw, start, limit)
        end = found.start() if found else limit
        self._header_bytes -= end - start
        self._budget.spend(8 + (end - start) / 25)
        return end

    def _headers_after(self, start: int) -> tuple[Headers, int]:
        block = self.raw[start : (end := self._end_of_headers(start))]
        headers = _usual_headers_in(block) if len(block) <= USUAL_HEADER_BYTES else _headers_in(block)
        return self._with_late_labels(headers, end)

    def _with_late_labels(self, headers: Headers, end: int) -> tuple[Headers, int]:
        """Dovecot skips a line that is no header, so labels after one count too."""
        if _END_OF_BLOCK.match(self.raw, end):
            return headers, end
        limit = min(end + max(self._header_bytes, 0), end + MAX_LABEL_VALUE)
        found = _END_OF_BLOCK.search(self.raw, end, limit)
        self._header_bytes -= (found.start() if found else min(limit, len(self.raw))) - end
        if not found or not _LATE_LABEL.search(block := self.raw[end : found.start()]):
            return headers, end
        self._budget.spend(len(block) / 25)
        self.strays.append(block)
        late = {name: value for name, value in _headers_in(block).items() if name.startswith("content-")}
        return headers | late | headers, found.start()

    def _begin_part(self, headers: Headers, start: int, default_type: str = "") -> tuple[Part, int]:
        """A part that runs to the end of the message, until a boundary cuts it short."""
        first = last = self._part(headers, start, default_type)
        while (
            last.label.media_type in MESSAGE_TYPES
            and not last.label.encoding.startswith(ENCODINGS)
            and self._attached < MAX_ATTACHED_MESSAGES
        ):
            self._attached += 1
            headers, start = self._headers_after(max(_first_header(self.raw, start) - 1, start))
            last.children.append(self._part(headers, start, ""))
            last = last.children[0]
        if boundary := last.label.boundary:
            self._open.append((last, self._depth_of.get(boundary)))
            self._depth_of[boundary] = len(self._open) - 1
        self._last = last
        return first, start

    def _part(self, headers: Headers, start: int, default_type: str) -> Part:
        header = headers.get
        content_type, disposition = header("content-type", default_type), header("content-disposition", "")
        encoding = header("content-transfer-encoding", "")
        size = len(content_type) + len(disposition) + len(encoding)
        if size > 100 and not (self._budget.left > MAX_WORK / 2 and self._budget.spend(size / 2)):
            content_type, disposition, encoding = content_type[:100], disposition[:20], encoding[:20]
        content = found.end() if (found := _EMPTY_LINE.match(self.raw, start)) else start
        return Part(label_of(content_type, disposition, encoding), headers, content, len(self.raw))

    def _follow_boundaries(self, position: int) -> None:
        raw, depth_of, lines = self.raw, self._depth_of, 0
        # Looking for one dash first is a memchr, which crosses base64 many times faster.
        while self._open and (dash := raw.find(b"-", position + 1)) >= 0:
            if not (found := _DASHED_LINE.search(raw, dash - 1)):
                break
            line, position = found[1].rstrip(), found.end()
            self._budget.spend(3)
            if line in depth_of:
                position = self._next_part(found, depth_of[line])
            elif line.endswith(b"--") and line[:-2] in depth_of:
                self._end_part(found.start(), depth_of[line[:-2]])
                self._close()
            elif line.startswith(boundary := self._open[-1][0].label.boundary):
                # By the RFC anything may follow a boundary, and Dovecot agrees. Other clients do not.
                parts = self._open[-1][0].children
                position = self._next_part(found, depth_of[boundary])
                parts[-1].is_doubtful = True
            lines += 1
            if lines >= MAX_DASHED_LINES and not self.excessive:
                self.excessive = True
                position = max(position, raw.find(b"\n--", max(len(raw) - TAIL, 0)) - 1)
                self._budget.spend(TAIL / 10)

    def _next_part(self, line: re.Match[bytes], depth: int) -> int:
        self._end_part(line.start(), depth)
        container = self._open[depth][0]
        default_type = MESSAGE_TYPES[0] if container.label.media_type == "multipart/digest" else ""
        part, position = self._begin_part(*self._headers_after(line.end()), default_type)
        container.children.append(part)
        return position

    def _end_part(self, end: int, depth: int) -> None:
        """A boundary also closes the containers that were left open inside its own."""
        while len(self._open) > depth + 1:
            self._close()
        self._last.end = min(self._last.end, end)

    def _close(self) -> None:
        container, earlier_depth = self._open.pop()
        if earlier_depth is None:
            del self._depth_of[container.label.boundary]
        else:
            self._depth_of[container.label.boundary] = earlier_depth


def _own_headers(block: bytes) -> tuple[list[Field], Headers]:
    if len(block) > MAX_FIELD_VALUE:
        ends = (
            block[: MAX_FIELD_BYTES // 2],
            block[max(len(block) - MAX_FIELD_BYTES // 2, MAX_FIELD_BYTES // 2) :],
        )
        fields = [(name, value[:MAX_FIELD_VALUE]) for name, value in _fields_in(b"".join(ends))]
        headers = _headers_in(block)
    else:
        fields, headers = _fields_in(block), {}
        for name, value in fields:
            if name in _SENDER_HEADERS and name not in headers:
                headers[name] = value
    del fields[MAX_FIELDS // 2 : -MAX_FIELDS // 2]
    return fields, headers


def _fields_in(block: bytes) -> list[Field]:
    return [
        (name.lower(), value) for name, value in _FIELD.findall(block.replace(b"\r", b"").decode("latin-1"))
    ]


def _headers_in(block: bytes) -> Headers:
    """The first of each name that matters. Not `_fields_in`, since there may be a million others."""
    headers: Headers = {}
    wanted = _WANTED.findall(block.replace(b"\r", b"").decode("latin-1"))
    for name, value in wanted:
        headers.setdefault(name.lower(), value[:MAX_LABEL_VALUE])
    return headers


_usual_headers_in = lru_cache(256)(_headers_in)  # most text parts have one of a few


def _first_header(raw: bytes, start: int) -> int:
    """Skips a byte-order mark, empty lines and an mbox separator."""
    found = _BEFORE_HEADERS.match(raw, start)
    return found.end() if found else start
