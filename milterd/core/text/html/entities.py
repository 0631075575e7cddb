"""Character references, such as `&amp;` and `&#46;` (HTML, 13.2.5.72)."""

import html
import re
from functools import lru_cache

_ENTITY = re.compile(r"(&(?:#[xX][\da-fA-F]+|#\d+|[a-zA-Z][a-zA-Z\d]{1,31});?)", re.ASCII)
_IN_ATTRIBUTE = re.compile(r"(&(?:#[xX][\da-fA-F]+;?|#\d+;?|[a-zA-Z][a-zA-Z\d]{1,31};))", re.ASCII)
_LEADING_ZEROS = re.compile(r"(?<=[#xX])0+(?=\w)")
_cached = lru_cache(1024)(html.unescape)


def unescaped(text: str, pattern: re.Pattern[str] = _ENTITY) -> str:
    pieces = pattern.split(text.replace("&nbsp;", " "))
    pieces[1::2] = [
        _cached(entity if len(entity) < 40 else _LEADING_ZEROS.sub("", entity)[:40])
        for entity in pieces[1::2]
    ]
    return "".join(pieces)


def attribute_text(written: bytes) -> str:
    """There a name needs its semicolon, so that `?a=1&copy=2` stays as it is."""
    text = written.decode("utf-8", "replace")
    if "&" not in text or ("&#" not in text and text.count(";") == text.count("&amp;")):  # as in most links
        return text.replace("&amp;", "&")
    return unescaped(text, _IN_ATTRIBUTE)
