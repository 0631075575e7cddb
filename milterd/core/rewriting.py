"""Removes and adds our headers in a message's bytes (RFC 5322 2.2).

Nothing else changes, so DKIM holds, unless the site asks for a tag in the Subject.
"""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from milterd.core.headers import own_header_names

EMPTY_LINE = re.compile(rb"\n\r?\n")
NEXT_FIELD = re.compile(rb"\n(?![ \t])|\Z")
SUBJECT = re.compile(rb"^Subject[ \t]*: ?(.*(?:\n[ \t].*)*)", re.IGNORECASE | re.MULTILINE)
MAX_LINE = 998  # RFC 5322 2.1.1
LEAD = re.compile(rb"[ \t]|From (?![ \t]*:)")


class Unmarked(NamedTuple):
    """A message without headers of our names, in the pieces that new ones go between."""

    lead: bytes  # an mbox From line, or indented lines that would run on from a header of ours
    head: bytes  # the other headers, and the empty line after them
    body: memoryview
    newline: bytes

    def marked_head(self, headers: Iterable[tuple[str, str]], subject_tag: str = "") -> bytes:
        """Everything up to the body, with these headers on top."""
        head = self.head
        if subject_tag and (subject := SUBJECT.search(head)):
            head = (
                head[: subject.start(1)]
                + tagged(subject[1], subject_tag, self.newline)
                + head[subject.end() :]
            )
        elif subject_tag:
            headers = [*headers, ("Subject", subject_tag)]
        lines = [f"{name}: {value}".rstrip().encode() + self.newline for name, value in headers]
        if lines and self.lead[-1:] not in b"\n":  # the message ends within its lead
            lines.insert(0, self.newline)
        return b"".join([self.lead, *lines, head])


def unmark(raw: bytes, prefix: str) -> Unmarked:
    first_break = raw.find(b"\n")
    newline = b"\r\n" if raw[max(first_break - 1, 0) : first_break + 1] == b"\r\n" else b"\n"
    start = 0
    if LEAD.match(raw) and (field := NEXT_FIELD.search(raw)):
        start = field.end()
    end = head_end(raw, start)
    return Unmarked(raw[:start], _without_own(raw[start:end], prefix), memoryview(raw)[end:], newline)


def tagged(subject: bytes, tag: str, newline: bytes = b"\n") -> bytes:
    """Encoded words stay as they are (RFC 2047 5), and a tag that is there is not repeated."""
    if subject.lstrip().startswith(tag.encode()):
        return subject
    is_long = len(f"Subject: {tag} ") + len(subject.partition(b"\n")[0]) > MAX_LINE
    return tag.encode() + (newline if is_long else b"") + b" " + subject


def head_end(raw: bytes, start: int = 0) -> int:
    """Where the body begins."""
    if raw.startswith((b"\n", b"\r\n"), start):
        return raw.index(b"\n", start) + 1
    empty_line = EMPTY_LINE.search(raw, start)
    return empty_line.end() if empty_line else len(raw)


def own_names_in(head: bytes, prefix: str) -> list[bytes]:
    """In lower case, once for each header."""
    return [name.lower() for name in _patterns(prefix)[0].findall(b"\n" + head)]


def _without_own(head: bytes, prefix: str) -> bytes:
    own_field, other_field = _patterns(prefix)
    lines, kept, position = b"\n" + head, bytearray(), 1
    while own := own_field.search(lines, position - 1):
        kept += lines[position : own.start() + 1]
        other = other_field.search(lines, own.end())
        position = other.end() if other else len(lines)
    return head if position == 1 else bytes(kept) + lines[position:]


@cache
def _patterns(prefix: str) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """The line break before a header of ours, and before any other. RFC 5322 4.5 allows "Name :"."""
    own = rb"(%b)[ \t]*:" % b"|".join(map(re.escape, own_header_names(prefix)))
    return re.compile(rb"\n" + own, re.IGNORECASE), re.compile(rb"\n(?![ \t]|%b)" % own, re.IGNORECASE)
