"""Transfer encodings (RFC 2045), flowed text (RFC 3676) and encoded words (RFC 2047). Nothing here fails."""

import binascii
import re
from contextlib import suppress

from milterd.core.text.budget import Budget
from milterd.core.text.charsets import text_of

BASE64, QUOTED_PRINTABLE = "base64", "quoted-printable"
UUENCODE = ("x-uue", "uue")
ENCODINGS = (BASE64, QUOTED_PRINTABLE, *UUENCODE)
MAX_BASE64_RUNS = 20_000  # some mailers pad every line

_ENCODED_WORD = re.compile(rb"=\?([\w.:-]{1,40})(?:\*[\w-]{0,20})?\?([bBqQ])\?([^?]*)\?=(?:\s+(?==\?))?")
# The standard library keeps a soft break that is padded, and skips the whole line after a lone CR.
_ODD_SOFT_BREAK = re.compile(rb"=(?:[ \t]++\r?\n|\r(?!\n))")
_FLOWED_BREAK = re.compile(rb" (?<!\n-- )\r?\n>*+ ?")
_UUENCODED_LINE = rb"(?m)^[!-M][ -`]{2,61}"


def transfer_decoded(data: bytes, encoding: str, budget: Budget) -> bytes:
    if encoding.startswith(BASE64):
        if data.find(b"=", 0, -8) < 0:
            return _base64_run(data)
        runs = data.split(b"=", budget.grant(min(data.count(b"="), MAX_BASE64_RUNS), 3))
        return b"".join(map(_base64_run, filter(None, runs)))
    if encoding.startswith(QUOTED_PRINTABLE):
        return binascii.a2b_qp(_ODD_SOFT_BREAK.sub(b"", data))
    if encoding.startswith(UUENCODE):
        return _uudecoded(data[: budget.grant(len(data), 0.3)])
    return data


def _base64_run(data: bytes) -> bytes:
    try:
        return binascii.a2b_base64(data + b"==")
    except binascii.Error:  # one character too many
        return binascii.a2b_base64(data.partition(b"=")[0] + b"A==")


def _uudecoded(data: bytes) -> bytes:
    lines = []
    for line in re.findall(_UUENCODED_LINE, data):
        with suppress(binascii.Error):
            lines.append(binascii.a2b_uu(line))
    return b"".join(lines) or data


def rejoined(text: bytes) -> bytes:
    """For `format=flowed; delsp=yes`, where a line may end within a word."""
    return _FLOWED_BREAK.sub(b"", text)


def headers_text(headers: dict[str, str], charset: str = "") -> dict[str, str]:
    if _is_plain("".join(headers.values())):
        return headers.copy()
    return {name: header_text(value, charset) for name, value in headers.items()}


def _is_plain(value: str) -> bool:
    return value.isascii() and "=?" not in value and "\x1b" not in value


def header_text(value: str, charset: str = "") -> str:
    """Takes one character for each byte. Raw bytes that are no UTF-8 are in `charset`, the body's."""
    if _is_plain(value):
        return value
    plain, *rest = _ENCODED_WORD.split(value.encode("latin-1"))
    runs = [(b"", plain)]
    for label, encoding, data, plain in zip(*[iter(rest)] * 4, strict=True):
        if encoding in b"bB":
            data = b"".join(map(_base64_run, filter(None, data.split(b"="))))
        else:
            data = binascii.a2b_qp(data, header=True)
        if runs[-1][0] == label:  # a character may be split between two words
            data = runs.pop()[1] + data
        runs.append((label, data))
        if plain:
            runs.append((b"", plain))
    return "".join(
        text_of(data, label.decode()) if label else _raw_text(data, charset) for label, data in runs
    )


def _raw_text(data: bytes, charset: str) -> str:
    if b"\x1b$" in data:
        return text_of(data, "iso-2022-jp")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return text_of(data, "" if charset.startswith("utf") else charset)
