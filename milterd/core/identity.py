"""What makes two copies the same message, so that a lesson is found again.

Identities are stored. So this reads the bytes by rules of its own, which never change, whatever a release
makes of MIME or words. Delivery, filters' headers, line endings and mbox escaping leave an identity alone.
"""

import re

from xxhash import xxh3_64

HASH_BITS = 44
_MARK = 0x00002  # the bits above the hash, which were part of it in store format 1
_FIRST_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:>?From (?![ \t]*:).*+\n)?")
_END_OF_HEADERS = re.compile(rb"\n(?![ \t]|[!-9;-~]++[ \t]*+:)")
_NAMING_HEADER = re.compile(rb"\n(message-id|date|from|subject)[ \t]*+:(.*+(?>(?:\n[ \t].*+)*))", re.I)
_IGNORED = b" \t\r\n>"


def identity_of(raw: bytes) -> int:
    start = found.end() if (found := _FIRST_HEADER.match(raw)) else 0
    message = b"\n" + raw[start:]
    body = found.start() if (found := _END_OF_HEADERS.search(message)) else len(message)
    headers = {name.lower(): value for name, value in reversed(_NAMING_HEADER.findall(message, 0, body))}
    digest = xxh3_64(b"\0".join(headers[name] for name in sorted(headers)).translate(None, _IGNORED))
    digest.update(message[body:].translate(None, _IGNORED))
    return _MARK << HASH_BITS | digest.intdigest() >> 64 - HASH_BITS


def is_from_format_1(identity: int) -> bool:
    return identity >> HASH_BITS != _MARK
