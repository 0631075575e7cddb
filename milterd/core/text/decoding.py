"""Transfer encodings (RFC 2045), charsets and encoded words (RFC 2047). Nothing here fails."""

import binascii
import re
from encodings.aliases import aliases

ENCODINGS = BASE64, QUOTED_PRINTABLE = "base64", "quoted-printable"
MAX_BASE64_RUNS = 4096  # some mailers pad every line

# Labels are looked up here, never by `codecs`, which would remember each one that a sender invents.
_CODECS = {
    label: codec
    for label, codec in (aliases | {codec: codec for codec in aliases.values()}).items()
    if not codec.endswith("_codec") and codec not in ("ascii", "mbcs", "rot_13")
} | {"koi8_u": "koi8_u", "windows_874": "cp874", "iso_8859_8_i": "iso8859_8", "x_sjis": "cp932"}
# Mail clients read these as their supersets (WHATWG Encoding Standard).
_SUPERSETS = {
    "latin_1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "euc_kr": "cp949",
    "shift_jis": "cp932",
}
_WESTERN = frozenset(("", "us-ascii", "iso-8859-1", "iso-8859-15", "windows-1252"))
_ENCODED_WORD = re.compile(rb"=\?([\w.:-]{1,40})(?:\*[\w-]{0,20})?\?([bBqQ])\?([^?]*)\?=(?:\s+(?==\?))?")


def transfer_decoded(data: bytes, encoding: str) -> bytes:
    if encoding.startswith(BASE64):
        return b"".join(map(_base64_run, filter(None, data.split(b"=", MAX_BASE64_RUNS))))
    return binascii.a2b_qp(data) if encoding.startswith(QUOTED_PRINTABLE) else data


def _base64_run(data: bytes) -> bytes:
    try:
        return binascii.a2b_base64(data + b"==")
    except binascii.Error:  # one character too many
        return binascii.a2b_base64(data + b"A==")


def text_of(data: bytes, charset: str = "") -> str:
    """Without a known label, text is UTF-8 (RFC 6532) if it is valid as such, else Windows-1252."""
    if charset and (codec := _CODECS.get(charset.lower().replace("-", "_"))):
        return data.decode(_SUPERSETS.get(codec, codec), "replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def utf8_of(data: bytes, charset: str) -> bytes:
    """What is labelled as UTF-8 may still be invalid."""
    if charset == "utf-8" or (charset in _WESTERN and data.isascii()):
        return data
    return text_of(data, charset).encode("utf-8", "replace")


def headers_text(headers: dict[str, str]) -> dict[str, str]:
    if _is_plain("".join(headers.values())):
        return headers.copy()
    return {name: header_text(value) for name, value in headers.items()}


def _is_plain(value: str) -> bool:
    return value.isascii() and "=?" not in value


def header_text(value: str) -> str:
    """Takes one character for each byte."""
    if _is_plain(value):
        return value
    plain, *rest = _ENCODED_WORD.split(value.encode("latin-1"))
    runs = [(b"", plain)]
    for charset, encoding, data, plain in zip(*[iter(rest)] * 4, strict=True):
        data = transfer_decoded(data, BASE64) if encoding in b"bB" else binascii.a2b_qp(data, header=True)
        if runs[-1][0] == charset:  # a character may be split between two words
            data = runs.pop()[1] + data
        runs.append((charset, data))
        if plain:
            runs.append((b"", plain))
    return "".join(text_of(data, charset.decode()) for charset, data in runs)
