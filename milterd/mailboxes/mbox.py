"""Splits an mbox (RFC 4155) as it streams by: mboxo, mboxrd, and mboxcl2 as Dovecot writes it.

A single saved message often begins with a From line and has more in its body, unescaped. So a
separator must have a sender and a date, and a header must follow it.
"""

import re
from collections.abc import Iterator
from datetime import date as day_of
from itertools import chain

from milterd.core.rewriting import head_end
from milterd.mailboxes.mail import MAX_MESSAGE, Mail, SourceError

SEPARATOR = re.compile(rb"\nFrom [^\n]{0,400} \d\d?:\d\d[^\n]{0,40}\d{4}[^\n]{0,60}\n(?=[!-9;-~]{1,100}:)")
LONGEST_SEPARATOR = 700
DATE = re.compile(rb" ([A-Z][a-z]{2}) +(\d\d?) (\d\d?):(\d\d)(?::(\d\d))? (?:[-+\w]{3,5} )?([12]\d{3})\b")
MONTHS = b"JanFebMarAprMayJunJulAugSepOctNovDec"
EPOCH = day_of(1970, 1, 1)
CONTENT_LENGTH = re.compile(rb"\nContent-Length: *(\d{1,9})\r?\n", re.IGNORECASE)
ESCAPED = re.compile(rb"\n>(?=>*From )")


def split_mbox(blocks: Iterator[bytes], source: str, file_time: float) -> Iterator[Mail]:
    chunks = _Splitter(blocks, source).chunks()
    first, second = next(chunks), next(chunks, None)
    if second is None and _is_folder_data(first):
        return
    if second is None:
        yield _mail(first, source, file_time)
        return
    lead = [second] if _is_folder_data(first) else [first, second]
    for number, chunk in enumerate(chain(lead, chunks), 1):
        yield _mail(chunk, f"{source}:{number}", file_time)


def _is_folder_data(chunk: bytes) -> bool:
    """IMAP servers keep their counters in a first message that no client is shown."""
    return chunk.startswith(b"From MAILER") and b"\nX-IMAP: " in chunk[: head_end(chunk)]


def _mail(chunk: bytes, source: str, file_time: float) -> Mail:
    from_line, _, raw = chunk.partition(b"\n")
    if raw.endswith((b"\n\n", b"\n\r\n")):
        raw = raw[:-1].removesuffix(b"\r")
    return Mail(source, ESCAPED.sub(b"\n", raw), _arrival(from_line) or file_time)


def _arrival(from_line: bytes) -> int | None:
    """The line's time, taken as UTC."""
    date = DATE.search(from_line)
    if not date or date[1] not in MONTHS:
        return None
    day, hour, minute, second, year = map(int, date.groups(b"0")[1:])
    days = (day_of(year, MONTHS.index(date[1]) // 3 + 1, 1) - EPOCH).days + day - 1
    return ((days * 24 + hour) * 60 + minute) * 60 + second


class _Splitter:
    def __init__(self, blocks: Iterator[bytes], source: str) -> None:
        self._blocks, self._source, self._buffer = blocks, source, bytearray()

    def chunks(self) -> Iterator[bytes]:
        while self._buffer or self._read_more():
            end = self._next_separator()
            if end < len(self._buffer):
                end = self._declared_end(end) or end
            chunk = bytes(self._buffer[:end])
            del self._buffer[:end]
            yield chunk

    def _read_more(self) -> bool:
        block = next(self._blocks, b"")
        self._buffer += block
        return bool(block)

    def _next_separator(self) -> int:
        start = 0
        while not (found := SEPARATOR.search(self._buffer, start)):
            if len(self._buffer) > MAX_MESSAGE:
                raise SourceError(f"{self._source}: stopped at a message of over {MAX_MESSAGE >> 20} MiB")
            start = max(0, len(self._buffer) - LONGEST_SEPARATOR)
            if not self._read_more():
                return len(self._buffer)
        return found.start() + 1

    def _declared_end(self, separator: int) -> int | None:
        """Where Content-Length ends the message, if that is later and a separator confirms it."""
        chunk = bytes(self._buffer[:separator])
        body = head_end(chunk)
        length = CONTENT_LENGTH.search(chunk, 0, body)
        if not length or not separator < (end := body + int(length[1])) <= MAX_MESSAGE:
            return None
        while len(self._buffer) < end + LONGEST_SEPARATOR and self._read_more():
            pass
        if found := SEPARATOR.search(self._buffer, end - 1, end + LONGEST_SEPARATOR):
            return found.start() + 1 if found.start() <= end + 1 else None
        return len(self._buffer) if 0 <= len(self._buffer) - end <= 2 else None
