"""The text and link targets of an RTF body, also where it wraps HTML ([MS-OXRTFEX])."""

import re

from milterd.core.text.budget import Budget
from milterd.core.text.charsets import text_of

_TOKEN = re.compile(
    rb"\\([a-z]{1,32})(-?\d{1,9})? ?|((?:\\'[\da-fA-F]{2}|(?!))++)|\\(.)|([{}])|([^\\{}\r\n]++)", re.DOTALL
)
_ADDRESS = re.compile(rb"https?://[^\s\"\\<>{}]{3,2000}")
_NO_TEXT = (b"fonttbl", b"colortbl", b"stylesheet", b"info", b"pict", b"object")
_BREAKS = (b"par", b"line", b"tab", b"cell", b"row")


def rtf_text(rtf: bytes, budget: Budget) -> str:
    rtf = rtf[: budget.grant(len(rtf), 0.6)]
    texts, charset, skip = [], "cp1252", 0
    depth, muted_at = 0, 0  # the depth of the group that holds no text
    for word, number, escaped, symbol, brace, plain in _TOKEN.findall(rtf):
        if brace:
            depth += 1 if brace == b"{" else -1
            muted_at = muted_at if depth >= muted_at else 0
        elif muted_at:
            continue
        elif symbol == b"*" or word in _NO_TEXT:
            muted_at = depth
        elif word == b"ansicpg":
            charset = f"cp{number.decode()}".replace("cp936", "gbk")
        elif word == b"u" and number:
            texts.append(chr(int(number) & 0xFFFF))
            skip = 1  # the character for readers without Unicode
        elif word:
            texts.append("\n" * (word in _BREAKS))
        else:
            data = plain or symbol or bytes.fromhex(escaped.replace(b"\\'", b"").decode())
            texts.append(text_of(data[skip:], charset))
            skip = 0
    text = "".join(texts).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return "\n".join([text, *(address.decode("latin-1") for address in _ADDRESS.findall(rtf))])
