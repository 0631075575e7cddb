"""The addresses that a PDF links to (ISO 32000: 7.3.4 strings, 7.5.7 object streams, 12.6.4.7 URI actions).

The file is searched, not parsed, so damage that a viewer would repair makes no difference.
An encrypted file yields nothing.
"""

import binascii
import re
import zlib
from itertools import islice

from milterd.core.text.budget import Budget

MAX_STREAMS = 200
MAX_INFLATED = 4 << 20  # bytes, of all streams together
MAX_ADDRESSES = 500

_STRING = rb"\(((?:[^\\()]|\\.|\([^()\\]{0,200}+\)|(?!)){1,4000}+)|<([\da-fA-F\s]{2,8000}+)>"
_URI = re.compile(rb"/(?:U|#55)(?:R|#52)(?:I|#49)\s*+(?:%b|(\d++)\s++\d++\s++R)" % _STRING, re.DOTALL)
_LONE_STRING = re.compile(rb"(?=\(http|<68747470)(?:%b)" % _STRING, re.DOTALL)
_OBJECT_STREAM = re.compile(rb"/ObjStm.{0,500}?stream\r?\n", re.DOTALL)
_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|\r?\n|\r|(.))", re.DOTALL)


def pdf_addresses(pdf: bytes, budget: Budget) -> list[str]:
    if not budget.spend(len(pdf) / 500 + 10 * pdf.count(b"/ObjStm")):
        return []
    sources, room = [pdf], MAX_INFLATED
    for found in islice(_OBJECT_STREAM.finditer(pdf), MAX_STREAMS):
        end = pdf.find(b"endstream", found.end())
        stream = memoryview(pdf)[found.end() : end if end > 0 else None]
        if room <= 0 or not budget.spend(len(stream) / 100):
            break
        try:
            sources.append(zlib.decompressobj().decompress(stream, room))
        except zlib.error:
            continue
        room -= len(sources[-1])
    source = b"\n".join(sources)
    if not budget.spend(len(source) / 100):
        return []
    actions = [*islice(_URI.finditer(source), MAX_ADDRESSES)]
    if any(found[3] for found in actions) and budget.spend(
        len(source) / 30
    ):  # the string is an object of its own
        actions += islice(_LONE_STRING.finditer(source), MAX_ADDRESSES)
    return [_string(found[1], found[2]) for found in actions if budget.spend(len(found[0]) / 3)]


def _string(literal: bytes | None, digits: bytes | None) -> str:
    if digits:
        digits = b"".join(digits.split())
        data = binascii.a2b_hex(digits + b"0" * (len(digits) % 2))
    else:
        data = _ESCAPE.sub(
            lambda found: bytes([int(found[1], 8) & 255]) if found[1] else found[2] or b"", literal or b""
        )
    return data.decode("utf-16" if data.startswith(b"\xfe\xff") else "utf-8", "replace")
