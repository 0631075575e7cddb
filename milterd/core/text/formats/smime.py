"""The message inside opaque-signed S/MIME (RFC 8551; RFC 5652, section 5). The signature is not checked."""

from milterd.core.text.budget import Budget

_SIGNED_DATA = bytes.fromhex("06092a864886f70d010702")
_DATA = bytes.fromhex("06092a864886f70d010701")
_OCTETS, _CONSTRUCTED, _EXPLICIT = 0x04, 0x20, 0xA0


def signed_content(data: bytes, budget: Budget) -> bytes:
    """Empty for an encrypted message. BER may give the content in pieces, and leave lengths open."""
    start = data.find(_DATA, 0, 1024) + len(_DATA)
    if _SIGNED_DATA not in data[:32] or start < len(_DATA) or data[start : start + 1] != bytes([_EXPLICIT]):
        return b""
    position, length = _header(data, start)
    end = len(data) if length is None else min(position + length, len(data))
    pieces = []
    while position < end and budget.spend(1.5):
        tag = data[position]
        position, length = _header(data, position)
        if tag == _OCTETS and length is not None:
            pieces.append(data[position : position + length])
            position += length
        elif tag not in (_OCTETS | _CONSTRUCTED, 0):
            break
    return b"".join(pieces)


def _header(data: bytes, start: int) -> tuple[int, int | None]:
    """Where a value's content starts, and its length if it says so."""
    first = int.from_bytes(data[start + 1 : start + 2])
    if first <= 0x80:
        return start + 2, first if first < 0x80 else None
    content = start + 2 + (first & 0x7F)
    return content, int.from_bytes(data[start + 2 : content])
