"""The text of a calendar invitation (RFC 5545)."""

import re

_FOLD = re.compile(rb"\r?\n[ \t]")
_PROPERTY = re.compile(
    r"^(summary|description|location|comment|url|attach|contact|organizer|conference|x-alt-desc)(?=[;:])"
    r'((?:[^":\n]++|"[^"\n]*+"?)*+):(.*)',
    re.IGNORECASE | re.MULTILINE | re.ASCII,
)
_NAME = re.compile(r';cn="?([^";]*)', re.IGNORECASE)


def unfolded(data: bytes) -> bytes:
    """Comes before the charset, since a line may be folded within a character."""
    return _FOLD.sub(b"", data)


def calendar_text(calendar: str) -> tuple[str, str]:
    """Its plain text, and its HTML."""
    plain, pages = [], []
    for name, parameters, value in _PROPERTY.findall(calendar):
        value = value.replace("\\n", "\n").replace("\\N", "\n").replace("\\,", ",").replace("\\;", ";")
        if name.lower() == "organizer":
            plain += _NAME.findall(parameters)
        elif name.lower() == "x-alt-desc" or "</" in value:
            pages.append(value)
        elif "base64" not in parameters.lower():
            plain.append(value)
    return "\n".join(plain), "<br>".join(pages)
