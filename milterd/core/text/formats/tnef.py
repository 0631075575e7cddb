"""What Outlook packs into `winmail.dat` ([MS-OXTNEF]): the body as text, HTML or RTF, and attachments."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from milterd.core.text.budget import Budget
from milterd.core.text.charsets import text_of
from milterd.core.text.formats.rtf import rtf_text

MAX_COMPRESSED_RTF = 64 << 10

_SUBJECT, _BODY, _FILE_DATA, _FILE_NAME, _FILE_START = 0x8004, 0x800C, 0x800F, 0x8010, 0x9002
_PROPERTIES, _FILE_PROPERTIES, _CODE_PAGE = 0x9003, 0x9005, 0x9007
_MAPI_SUBJECT, _MAPI_BODY, _MAPI_RTF, _MAPI_HTML, _MAPI_FILE_DATA, _MAPI_FILE_NAME = (
    0x0037,
    0x1000,
    0x1009,
    0x1013,
    0x3701,
    0x3707,
)
_UNICODE, _MULTIPLE = 0x1F, 0x1000
_SIZED = (0x0D, 0x1E, _UNICODE, 0x102)  # object, strings and binary
_FIXED_SIZES = {0x05: 8, 0x06: 8, 0x07: 8, 0x14: 8, 0x40: 8, 0x48: 16}  # the others take 4 bytes


class File(NamedTuple):
    name: str
    data: bytes


def unpacked(tnef: bytes, budget: Budget) -> tuple[str, list[File]]:
    """Its plain text, and its files. An HTML body is a file too."""
    texts, files, charset, position = [], [], "", 6
    while position + 9 <= len(tnef) and budget.spend(3):
        _, kind, _, length = struct.unpack_from("<BHHI", tnef, position)
        data = tnef[position + 9 : position + 9 + length]
        position += 9 + length + 2
        if kind == _CODE_PAGE:
            charset = f"cp{int.from_bytes(data[:4], 'little')}".replace("cp936", "gbk")
        elif kind == _FILE_START:
            files.append(File("", b""))
        for name, value, is_unicode in (
            _properties(data, budget) if kind in (_PROPERTIES, _FILE_PROPERTIES) else [(kind, data, False)]
        ):
            if name in (_SUBJECT, _BODY, _MAPI_SUBJECT, _MAPI_BODY):
                texts.append(_text(value, is_unicode, charset))
            elif name == _MAPI_HTML:
                files.insert(0, File("body.html", b"\xff\xfe" + value if is_unicode else value))
            elif name == _MAPI_RTF:
                texts.append(rtf_text(_decompressed(value, budget), budget))
            elif name in (_FILE_NAME, _MAPI_FILE_NAME):
                files[-1:] = [File(_text(value, is_unicode, charset), files[-1].data if files else b"")]
            elif name in (_FILE_DATA, _MAPI_FILE_DATA):
                files[-1:] = [File(files[-1].name if files else "", value)]
    return "\n".join(texts), files


def _text(value: bytes, is_unicode: bool, charset: str) -> str:
    return (value.decode("utf-16-le", "replace") if is_unicode else text_of(value, charset)).rstrip("\0")


def _properties(data: bytes, budget: Budget) -> Iterator[tuple[int, bytes, bool]]:
    """The id and value of each MAPI property that is a string or binary, and whether it is UTF-16."""
    position = 4
    with suppress(struct.error):  # it ends, or is cut short
        while budget.spend(2):
            kind, name = struct.unpack_from("<HH", data, position)
            position += 4
            if name >= 0x8000:  # a GUID follows, and then a number or a string
                is_string, length = struct.unpack_from("<II", data, position + 16)
                position, name = position + 24 + (_padded(length) if is_string else 0), 0
            count, single = 1, kind & ~_MULTIPLE
            if kind & _MULTIPLE or single in _SIZED:
                (count,) = struct.unpack_from("<I", data, position)
                position += 4
            if single not in _SIZED:
                position += count * _FIXED_SIZES.get(single, 4)
            while single in _SIZED and count and budget.spend(3):
                (length,) = struct.unpack_from("<I", data, position)
                yield name, data[position + 4 : position + 4 + length], single == _UNICODE
                position, count = position + 4 + _padded(length), count - 1


def _padded(length: int) -> int:
    return length + -length % 4


def _decompressed(data: bytes, budget: Budget) -> bytes:
    """[MS-OXRTFCP]. The library checks the CRC, so a stream that is cut short gets a new header."""
    from compressed_rtf import decompress
    from compressed_rtf.crc32 import crc32

    if data[8:12] != b"LZFu":
        return data[16:]
    stream = data[16 : 16 + budget.grant(min(len(data), MAX_COMPRESSED_RTF), 4)]
    with suppress(struct.error):  # it ends within a reference
        return bytes(
            decompress(
                struct.pack("<II4sI", len(stream) + 15, 0, b"LZFu", crc32(stream + bytes(3)))
                + stream
                + bytes(3)
            )
        )
    return b""
