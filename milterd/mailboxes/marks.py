"""What delivery, filters and mail servers have written into a message's header."""

import re

from xxhash import xxh3_64_intdigest

from milterd.core.rewriting import head_end

MAX_HEAD = 256 << 10
DELIVERY_FIELDS = [re.compile(rb"\n%b:(.*(?:\n[ \t].*)*)" % name) for name in (b"received", b"message-id")]
STATUS = re.compile(rb"\n(?:x-)?status: *([a-z]+)")
MAILDIR_FLAG_OF = bytes.maketrans(b"rafdt", b"SRFTD")


def head_of(raw: bytes) -> bytes:
    """In lower case, with a line break before every field."""
    start = raw[:MAX_HEAD]
    return b"\n" + start[: head_end(start)].lower()


def delivery_of(head: bytes) -> int:
    """Tells two deliveries of one text apart. The top Received line is ours, so no sender can repeat it."""
    fields = (field.search(head) for field in DELIVERY_FIELDS)
    return xxh3_64_intdigest(b"".join(b"".join(found[1].split()) for found in fields if found)) >> 32


def mbox_flags(head: bytes) -> bytes:
    """The Status and X-Status fields, in a Maildir's letters."""
    return b"".join(STATUS.findall(head)).translate(MAILDIR_FLAG_OF, b"o").upper()
