"""The text that the reader of an HTML part sees, in time that is linear in its size.

An HTML5 tree builder is not: 20 KB of misnested tags cost lexbor 2 seconds and 800 MB. Where this
reader cannot tell whether text is hidden, it keeps the text. It works on UTF-8, since markup is ASCII.
"""

import html
import re
from functools import lru_cache

MAX_HIDING_STEPS = 100_000  # tags looked at to find where hidden elements end
MAX_ENTITIES = 20_000
MAX_TAG = 4096

# Up to the tag's closing bracket. The first choice only spares the usual case some steps.
_ATTRIBUTES = rb"""[^>=]*+(?:="[^"]*+"[^>=]*+|=\s*+(?:"[^"]*+"|'[^']*+')?[^>=]*+)*+"""
# Comments, and elements whose content is no markup. The groups are atomic, not possessive, since
# Python before 3.11.5 gets a possessive group wrong whose last round fails halfway.
_NOT_SHOWN = re.compile(
    rb"<(?:!--(?:-?>|[^-]*+(?>(?:-(?!-!?>)[^-]*+)*)(?:--!?>)?)"
    rb"|(style|script|title|noframes|noembed|iframe|textarea)[\s>/][^<]*+(?>(?:<(?!/\1)[^<]*+)*))"
)
_ENDS_A_WORD = (
    rb"/?(?:t[dhr]|table|div|p|br|li|[ou]l|h[1-6r]|blockquote|center|pre|d[dt]|img|option|section)\b"
)
# A tag that ends a word takes along the tags up to the next text, and leaves the last bracket as a gap.
_TAGS = re.compile(
    rb"<(?:%b%b(?:>[ \t\r\n]*+<[a-z/!?]%b){0,99}|[a-z/!?]%b>?)" % (_ENDS_A_WORD, *[_ATTRIBUTES] * 3)
)
_HIDING_STYLE = re.compile(
    rb":(?<=[ye]:)(?=\s*+[0nh])"  # rules out most colons at once
    rb"(?:(?<=display:)\s*+none"
    rb"|(?<=visibility:)\s*+hidden"
    rb"|(?:(?<=font-size:)|(?<=opacity:))\s*+0(?![.\d]*[1-9]))"
)
_STYLED_TAG = re.compile(rb"<([a-z]\w{0,20})\s(?:[^>]*\s)?style\s*+=\s*+(?:\"[^\">]*+|'[^'>]*+|[^\s>]*+)\Z")
_VOID = frozenset(b"img br hr input meta link area col wbr".split())
_unescape = lru_cache(1024)(html.unescape)
_ENTITY = re.compile(r"(&(?:#x?[\da-f]{1,12}|[a-z]\w{1,12});?)")


def read_html(page: bytes) -> tuple[str, bytes, str]:
    """The text that is shown, the source in lower case and without comments, and the hidden text."""
    source = _NOT_SHOWN.sub(_unless_left_open, page.lower())
    shown, hidden = _split_hidden(source)
    return _text(shown), source, _text(hidden) if hidden else ""


def _unless_left_open(element: re.Match[bytes]) -> bytes:
    """One that never ends is more likely quoted in an attribute, to blind filters, than meant."""
    return element[0][1:] if element.end() == element.endpos and not element[0].endswith(b"-->") else b""


def _text(source: bytes) -> str:
    text = _TAGS.sub(b"", source).replace(b">", b" ").decode("utf-8", "replace")
    if "&" not in text:
        return text
    text = text.replace("&nbsp;", " ")
    if len(text) > MAX_ENTITIES and text.count("&") > MAX_ENTITIES:  # each costs a call: keep both ends
        pieces = text.split("&")
        text = "&".join(pieces[: MAX_ENTITIES // 2] + pieces[-MAX_ENTITIES // 2 :])
    pieces = _ENTITY.split(text)
    pieces[1::2] = map(_unescape, pieces[1::2])
    return "".join(pieces)


def _split_hidden(source: bytes) -> tuple[bytes, bytes]:
    shown, hidden = [], []
    done = position = 0
    steps = MAX_HIDING_STEPS
    while steps > 0 and (style := _HIDING_STYLE.search(source, position)):
        colon, after = style.span()
        start = source.rfind(b"<", max(position, colon - MAX_TAG), colon)
        position = after
        steps -= 1
        if start < 0 or not (tag := _STYLED_TAG.match(source, start, colon)) or tag[1] in _VOID:
            continue
        if style[0].endswith(b"none"):
            end, steps = _closing_tag(source, tag[1], position, steps)
        else:  # children can override these styles, so only the element's own text counts as hidden
            end = source.find(b"<", position)
        if end >= 0:
            shown.append(source[done:start])
            hidden.append(source[start:end])
            done = position = end
    return (b"".join([*shown, source[done:]]), b"".join(hidden)) if hidden else (source, b"")


def _closing_tag(source: bytes, name: bytes, position: int, steps: int) -> tuple[int, int]:
    """The place of the tag that closes the element, or -1, and the steps that are left."""
    depth = 1
    while steps > 0 and (end := source.find(b"</" + name, position)) >= 0:
        depth += source.count(b"<" + name, position, end) - 1
        if not depth:
            return end, steps
        position, steps = end + 1, steps - 1
    return -1, steps - len(source) // 256  # a search to the end is paid for too
