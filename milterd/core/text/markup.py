"""The text that the reader of an HTML part sees, in time that is linear in its size.

An HTML5 tree builder is not: 20 KB of misnested tags cost lexbor 2 seconds and 800 MB. Where this
reader cannot tell whether text is hidden, it keeps the text.
"""

import html
import re
from functools import lru_cache
from typing import NamedTuple

MAX_HIDING_STEPS = 100_000  # tags looked at to find where hidden elements end
MAX_ENTITIES = 20_000
MAX_TAG = 4096

_ATTRIBUTES = r"""[^>=]*+(?:=\s*+(?:"[^"]*+"|'[^']*+')?[^>=]*+)*+>?"""
# Comments, and elements whose content is no markup. The groups are atomic, not possessive, since
# Python before 3.11.5 gets a possessive group with a look-ahead wrong.
_NOT_SHOWN = re.compile(
    r"<(?:!--(?:-?>|[^-]*+(?>(?:-(?!-!?>)[^-]*+)*)(?:--!?>)?)"
    r"|(style|script|title|noframes|noembed|iframe|textarea)[\s>/][^<]*+(?>(?:<(?!/\1)[^<]*+)*))"
)
_BLOCK_TAG = re.compile(
    r"</?(?:t[dhr]|table|div|p|br|li|[ou]l|h[1-6r]|blockquote|center|pre|d[dt]|img|option|section)\b"
    + _ATTRIBUTES
)
_OTHER_TAG = re.compile(r"<[a-z/!?]" + _ATTRIBUTES)
_HIDING_STYLE = re.compile(
    r":(?:(?<=display:)\s*+none"
    r"|(?<=visibility:)\s*+hidden"
    r"|(?:(?<=font-size:)|(?<=opacity:))\s*+0(?![.\d]*[1-9]))"
)
_STYLED_TAG = re.compile(r"<([a-z]\w{0,20})\s(?:[^>]*\s)?style\s*+=\s*+(?:\"[^\">]*+|'[^'>]*+|[^\s>]*+)\Z")
_VOID = frozenset(("img", "br", "hr", "input", "meta", "link", "area", "col", "wbr"))
_unescape = lru_cache(1024)(html.unescape)
_ENTITY = re.compile(r"&(?:#x?[\da-f]{1,12}|[a-z]\w{1,12});?")


class Page(NamedTuple):
    text: str
    source: str  # in lower case and without comments, for finding links
    hidden: int  # characters of text that the reader does not see


def read_html(source: str) -> Page:
    # As bytes, since only ASCII needs it here and str.lower is many times slower on anything else.
    source = source.encode(errors="replace").lower().decode()
    source = _NOT_SHOWN.sub(_unless_left_open, source)
    shown, hidden = _split_hidden(source)
    return Page(_text(shown), source, len("".join(_text(hidden).split())) if hidden else 0)


def _unless_left_open(element: re.Match[str]) -> str:
    """One that never ends is more likely quoted in an attribute, to blind filters, than meant."""
    return element[0][1:] if element.end() == element.endpos and not element[0].endswith("-->") else ""


def _text(source: str) -> str:
    text = _OTHER_TAG.sub("", _BLOCK_TAG.sub(" ", source))
    if "&" not in text:
        return text
    text = text.replace("&nbsp;", " ")
    if text.count("&") > MAX_ENTITIES:  # each costs a call, so keep those at both ends
        pieces = text.split("&")
        text = "&".join(pieces[: MAX_ENTITIES // 2] + pieces[-MAX_ENTITIES // 2 :])
    return _ENTITY.sub(_unescaped, text)


def _unescaped(entity: re.Match[str]) -> str:
    return _unescape(entity[0])


def _split_hidden(source: str) -> tuple[str, str]:
    shown, hidden = [], []
    done = position = 0
    steps = MAX_HIDING_STEPS
    while steps > 0 and (style := _HIDING_STYLE.search(source, position)):
        start = source.rfind("<", max(position, style.start() - MAX_TAG), style.start())
        position = style.end()
        steps -= 1
        tag = _STYLED_TAG.match(source, start, style.start()) if start >= 0 else None
        if not tag or tag[1] in _VOID:
            continue
        if style[0].endswith("none"):
            end, steps = _closing_tag(source, tag[1], position, steps)
        else:  # children can override these styles, so only the element's own text counts as hidden
            end = source.find("<", position)
        if end >= 0:
            shown.append(source[done:start])
            hidden.append(source[start:end])
            done = position = end
    return "".join([*shown, source[done:]]), "".join(hidden)


def _closing_tag(source: str, name: str, position: int, steps: int) -> tuple[int, int]:
    """The place of the tag that closes the element, or -1, and the steps that are left."""
    depth = 1
    while steps > 0 and (end := source.find(f"</{name}", position)) >= 0:
        depth += source.count(f"<{name}", position, end) - 1
        if not depth:
            return end, steps
        position, steps = end + 1, steps - 1
    return -1, steps - len(source) // 256  # a search to the end is paid for too
