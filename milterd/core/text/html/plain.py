"""The short way for a page that cannot hide anything: dark text of a usual size on a light ground.

It needs no tree and no cascade. The test errs one way: whatever it cannot rule out is a hint of hiding.
"""

import re
from functools import lru_cache
from itertools import groupby

from milterd.core.text.html.declarations import EFFECTS
from milterd.core.text.html.elements import BLOCKS, LINK_ATTRIBUTES, MAY_HIDE, TABLE_PARTS, element_of

LINE = b"\0"  # stands for a line break until white space has been collapsed; pages lose their own
QUOTE = b"\2"  # likewise, for the start of a quotation
MAX_MARKUP = 100_000

# The green of a colour is enough to tell that the two kinds contrast.
_DARK = r"#[\da-f]{2}\d[\da-f]{3}|#[\da-f]\d[\da-f]|rgb\(\d+, ?(?:1[0-5]\d|\d\d?), ?\d+\)|\d{6}"
_DARK += "|black|windowtext|inherit|red|blue|navy|green|gr[ae]y|maroon|purple"
_LIGHT = r"#[\da-f]{2}(?:[d-f][\da-f]|c[c-f])[\da-f]{2}|#[\da-f][c-f][\da-f]|rgb\(\d+, ?2[1-5]\d, ?\d+\)"
_LIGHT += "|white|transparent|none|yellow|initial"
_NOT = r"""(?!["' ]*+(?:{})(?: *+[;"'>!}}\r\n]|\s++[a-z]++=))""".format
_FAR = r"(?=[^;>}]{0,60}?(?:-[\d.]|\d{3}|\de\d|\d\d[cirev]|\din|\())"
# For each name before a colon or an equals sign, what must follow to make it a hint.
_HINTS = {
    **dict.fromkeys(EFFECTS, ""),
    **dict.fromkeys(("visibility", "opacity", "position", "font", "[^a-z]all", "image"), ""),
    **dict.fromkeys(("overflow", "overflow-x", "overflow-y", "content"), ""),
    **dict.fromkeys(("background", "background-color", "bgcolor"), _NOT(_LIGHT)),
    **dict.fromkeys(("[^-g]color", "fill-color", r"\stext"), _NOT(_DARK)),
    **dict.fromkeys(("margin", "margin-top", "margin-left", "text-indent"), _FAR),
    "font-size": _NOT(r"(?:[1-9]\d|[89])(?:\.\d+)?p[xt]|1(?:\.\d+)?r?em|1\d\d%|small|medium|large|inherit"),
    "display": _NOT("block|inline|inline-block|table|table-cell"),
    "letter-spacing": r"(?=\s*+-)",
    "transform": _NOT("none|uppercase|capitalize"),
}


def _after_names() -> str:
    """Grouped by their last letter, which rules out most at once."""

    def sign(name: str) -> str:
        return "." if name.endswith(("color", "background", "text")) else ":"

    groups = groupby(sorted(_HINTS, key=lambda name: name[::-1]), lambda name: name[-1])
    choices = (
        (last, "|".join(f"(?<={name}{sign(name)}){_HINTS[name]}" for name in names)) for last, names in groups
    )
    return "|".join(f"(?<={last}.)(?:{names})" for last, names in choices)


_HINT = re.compile(
    rf"[:=\\&](?:(?<=[a-z][:=])(?:{_after_names()})|(?<=\\)|(?<=[\s/][:=])|(?<=&)(?=#|[a-z]++;)(?!amp;|quot;|#39;))".encode()
)
_NAME = re.compile(rb"/?([^ \t\r\n\f/>]*)")
_BLOCK = b"\1"
_BLOCKS_MEET = re.compile(rb"\x01[\x01\s]*+")
_IN_A_WORD = re.compile(rb"\x01(?<=[a-zA-Z]\x01)\x01*+[a-z]")
_GAPS = dict.fromkeys(BLOCKS | TABLE_PARTS | {"table"}, _BLOCK) | {"br": LINE, "img": b" "}


def read_plainly(tokens: list[bytes]) -> tuple[bytes, dict[str, None]] | None:
    """The text and the links, or None if the page may hide something."""
    tags, links = tokens[1::3], dict[str, None]()
    gaps = dict.fromkeys(tags, b"")
    styling = [each for each in filter(None, tokens[2::3]) if each[:4].lower() in (b"styl", b"body", b"html")]
    markup = b">".join([*styling, *filter(None, gaps)]).lower()
    if len(markup) > MAX_MARKUP or b"hidden" in markup or b"popover" in markup or _HINT.search(markup):
        return None
    for tag in filter(None, gaps):
        gaps[tag], has_link, may_hide = _meaning(tag[:12])
        if may_hide:
            return None
        if has_link:
            links[element_of(tag).link] = None
    pieces = tokens.copy()
    pieces[1::3] = map(gaps.__getitem__, tags)
    del pieces[2::3]
    text = b"".join(pieces)
    if _IN_A_WORD.search(text):  # a browser ignores a block's tag that is out of place, and shows one word
        return None
    return _BLOCKS_MEET.sub(LINE, text), links


@lru_cache(2048)
def _meaning(beginning: bytes) -> tuple[bytes, bool, bool]:
    """What stands for a tag in the text, whether it has a link, and whether it hides text by its nature."""
    name = _NAME.findall(beginning)[0].decode("latin-1").lower()
    is_start = not beginning.startswith(b"/")
    gap = _BLOCK + QUOTE if is_start and name == "blockquote" else _GAPS.get(name, b"")
    return gap, is_start and name in LINK_ATTRIBUTES, name in MAY_HIDE
