"""CSS declarations (CSS Syntax 3), reduced to what decides whether text is seen.

As in a browser, an invalid declaration is dropped. A valid one that cannot be worked out here, such as
most of `calc()`, makes its text doubtful. Each value is reduced as far as it can be, so that styles
which differ in nothing that matters compare equal, and their looks are computed once.
"""

import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, product
from typing import Any, TypeAlias

from milterd.core.text.html.colors import BLACK, CLEAR, UNKNOWN, css_color
from milterd.core.text.html.memo import Memo

# How sure it is that the reader does not see a text.
SHOWN = 0  # by every client
DOUBTFUL = 1  # by some
UNLIKELY = 2  # not by a browser, as far as can be told without laying out the page
HIDDEN = 3  # by none

Settings: TypeAlias = tuple[tuple[str, Any], ...]  # properties and their values; the last one wins
# Each property once, and once more with a "!" before its name if it has an important value.
Declarations: TypeAlias = frozenset[tuple[str, Any]]

NORMAL_SIZE = 16.0  # pixels; stands for every size that is easy to read
STRING = r""""(?:[^"\\\n]++|\\.?)*+"?|'(?:[^'\\\n]++|\\.?)*+'?"""
_URL = r"[uU][rR][lL]\((?!\s*+[\"'])[^)]*+\)?"
# What stands before a comment, and the comment.
_TO_COMMENT = re.compile(
    rf"""((?>(?:[^"'\\/(]++|{STRING}|\\.?|/(?!\*)|\((?<=[uU][rR][lL]\()(?!\s*+["'])[^)]*+|\()*))(?:/\*.*?(?:\*/|\Z))?""",
    re.DOTALL,
)
_PIECE = re.compile(rf"{STRING}|{_URL}|\\.|[;(){{}}\[\]]", re.DOTALL)
# A block without comments and escapes, in which every semicolon ends a declaration.
_IS_SIMPLE = re.compile(
    r"""(?>(?:[^"'(\\{\[/]++|/(?!\*)|"[^";\n\\]*+"|'[^';\n\\]*+'|\([^;"'(\\{\[)*]*+\))*)"""
)
_ESCAPE = re.compile(r"\\(?:([\da-fA-F]{1,6})\s?|(.))", re.DOTALL)
_IMPORTANT = re.compile(r"!\s*important$")
_LENGTH = re.compile(r"([+-]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[+-]?\d+)?)([a-z]*|%)", re.ASCII)
_WORD = re.compile(r"[^\s(,]++(?:\([^)]*+\)?)?")
_FONT = re.compile(
    r"(?:(?:normal|italic|oblique|small-caps|bold|bolder|lighter|[1-9]00)\s+|(?!))*+([^\s/]++)[\s/]+\S"
)
_SPACE = " \t\r\n\f"
_PIXELS = {"": 1, "px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "q": 0.95, "rem": 16}
_PIXELS |= {"vw": 8, "vh": 6, "vmin": 6, "vmax": 8}
_OF_FONT_SIZE = {"em": 1, "%": 0.01, "ex": 0.5, "ch": 0.5, "lh": 1.2, "cap": 0.7, "ic": 1}
_DEFAULTS = ("initial", "inherit", "unset", "revert", "revert-layer")
_DISPLAYS = {
    **dict.fromkeys(("none", "table-column", "table-column-group"), "none"),
    **dict.fromkeys(("inline", "contents", "ruby", "inline flow", "initial", "unset", "inherit"), "inline"),
    **dict.fromkeys(("inline-block", "inline-flex", "inline-grid", "inline-table"), "inline-block"),
    **dict.fromkeys(("block", "flex", "grid", "list-item", "flow-root", "flow", "-webkit-box"), "block"),
    **dict.fromkeys(("block flow", "block flex", "table-caption", "revert", "-webkit-flex"), "block"),
    **dict.fromkeys(("table", "table-row", "table-cell", "table-row-group"), "table"),
    **dict.fromkeys(("table-header-group", "table-footer-group"), "table"),
}
_SIZE_NAMES = (
    "xx-small",
    "x-small",
    "small",
    "medium",
    "large",
    "x-large",
    "xx-large",
    "xxx-large",
    "initial",
)
_SIDES = ("top", "right", "bottom", "left")


NO_STYLE: Declarations = frozenset()


def declarations_of(block: str) -> Declarations:
    """Of a `style` attribute, or of what stands between a rule's braces."""
    if not _IS_SIMPLE.fullmatch(block):
        return _combined(_split_with_care(without_comments(block)))
    found = _combined(_MAY_MATTER.findall(";" + block.lower()))
    # A usual size or margin matters after all if it may override one that hides.
    return found if _HIDING_SIZES.isdisjoint(found) else _combined(block.split(";"))


def merged(*each: Iterable[tuple[str, Any]]) -> Declarations:
    """The last value of a property wins."""
    return frozenset(dict(chain(*each)).items())


def _combined(parts: list[str]) -> Declarations:
    return _COMBINED[*map(_PARSED.__getitem__, parts)] if parts else NO_STYLE


def without_comments(css: str) -> str:
    """A comment ends a word, as a space does."""
    return " ".join(_TO_COMMENT.findall(css)[:-1]) if "/*" in css else css


def unescaped(css: str) -> str:
    return _ESCAPE.sub(lambda found: found[2] or chr(min(int(found[1], 16), 0xD7FF)), css)


def _split_with_care(block: str) -> list[str]:
    parts, start, closers = [], 0, []
    for found in _PIECE.finditer(block):
        if (piece := found[0]) in "({[":
            closers.append(")}]"["({[".index(piece)])
        elif closers and piece == closers[-1]:
            closers.pop()
        elif piece == ";" and not closers:
            parts.append(block[start : found.start()])
            start = found.end()
    return [*parts, block[start:]]


def _parsed(declaration: str) -> Declarations:
    name, _, value = declaration.partition(":")
    name = name.strip(_SPACE)
    if not (reader := _READERS.get((unescaped(name) if "\\" in name else name).lower())):
        return NO_STYLE
    value, is_important = value.strip(_SPACE).lower(), 0
    if "!" in value:
        value, is_important = _IMPORTANT.subn("", value)
        value = value.rstrip(_SPACE)
    settings = reader((unescaped(value).lower() if "\\" in value else value)[:500]) if value else ()
    return frozenset([("!" + name, value) for name, value in settings] if is_important else settings)


_PARSED = Memo(_parsed, 4096, 200)
# A harmless size or margin is dropped unless it is important, or else most styles would differ.
_COMBINED: Memo[tuple[Declarations, ...], Declarations] = Memo(
    lambda each: merged(*each) - HARMLESS_GEOMETRY, 2048, 20
)


def _pixels(value: str, whole: float = 600) -> float | None:
    """`whole` is what 100% stands for."""
    if not (found := _LENGTH.fullmatch(value)):
        return None
    number, unit = float(found[1]), found[2]
    scale = whole / 100 if unit == "%" else _PIXELS.get(unit) or _OF_FONT_SIZE.get(unit, 0) * NORMAL_SIZE
    return number * scale if scale else None


def _unknown(name: str, value: str) -> Settings:
    """A function may give any value. All else is invalid."""
    return ((name, "unknown"),) if "(" in value else ()


def _display(value: str) -> Settings:
    return (("display", _DISPLAYS[value]),) if value in _DISPLAYS else _unknown("display", value)


def _visibility(value: str) -> Settings:
    if value in ("hidden", "collapse", "visible", "initial"):
        return (("invisible", value in ("hidden", "collapse")),)
    return (("invisible", None),) if value in _DEFAULTS else _unknown("invisible", value)


def _opacity(value: str) -> Settings:
    found = _LENGTH.fullmatch(value)
    if found and found[2] in ("", "%"):
        return (("opacity", min(max(float(found[1]) / (100 if found[2] else 1), 0), 1)),)
    return (("opacity", 1),) if value in _DEFAULTS else _unknown("opacity", value)


def _font_size(value: str) -> Settings:
    """A size is so many pixels plus so many times the parent's."""
    if (found := _LENGTH.fullmatch(value)) and (number := float(found[1])) >= 0:
        if found[2] in _OF_FONT_SIZE:
            return (("size", (0, min(number * _OF_FONT_SIZE[found[2]], 1000))),)
        if (pixels := _pixels(value)) is not None:
            return (("size", (pixels if pixels < 10 else NORMAL_SIZE, 0)),)
    if value in _SIZE_NAMES:
        return (("size", (NORMAL_SIZE, 0)),)
    if value in ("smaller", "larger", *_DEFAULTS):
        return (("size", (0, 0.83 if value == "smaller" else 1)),)
    if (
        value.startswith(("clamp(", "max("))
        and (_pixels(value.partition("(")[2].partition(",")[0]) or 0) >= 10
    ):
        return (("size", (NORMAL_SIZE, 0)),)
    return _unknown("size", value)


def _font(value: str) -> Settings:
    if value in ("caption", "icon", "menu", "message-box", "small-caption", "status-bar"):
        return _font_size("medium")
    found = _FONT.match(value)
    return _font_size(found[1] if found else value if value in _DEFAULTS else "")


def _color(name: str, value: str) -> Settings:
    if value in _DEFAULTS or value == "currentcolor":
        return ((name, BLACK if value == "initial" else None),)
    color = css_color(value)
    return ((name, "unknown" if color == UNKNOWN else color),) if color else ()


def _background_color(value: str) -> Settings:
    if value == "currentcolor":
        return (("background", value),)
    color = CLEAR if value in _DEFAULTS else css_color(value)
    return (("background", "unknown" if color == UNKNOWN else color),) if color else ()


def _background_image(value: str) -> Settings:
    """A gradient counts as its first colour."""
    if "gradient(" in value:
        colors = filter(
            None, map(css_color, _WORD.findall(value.partition("gradient(")[2].replace(")", ") "))[:4])
        )
        return (("picture", next(colors, UNKNOWN)),)
    return (("picture", UNKNOWN if "(" in value else None),)


def _background(value: str) -> Settings:
    if "url(" in value or "gradient(" in value:
        picture, value = _background_image(value), re.sub(r"(?:url|gradient)\(.*\)", " ", value)
    elif value in ("none", *_DEFAULTS) or " " in value:
        picture = (("picture", None),)
    else:
        return (color := _background_color(value)) and (*color, ("picture", None))
    colors = filter(None, map(_background_color, _WORD.findall(value)[:8]))
    return next(colors, (("background", CLEAR),)) + picture


def _extent(name: str, value: str) -> Settings:
    """How little of its text a box of this size shows, if it clips."""
    if (pixels := _pixels(value)) is None:
        if "(" in value:
            return ((name, SHOWN if "100%" in value else DOUBTFUL),)
        return ((name, SHOWN),) if value in ("auto", "none", *_DEFAULTS) or "content" in value else ()
    return ((name, UNLIKELY if pixels <= 3 else DOUBTFUL if pixels < 16 else SHOWN),) if pixels >= 0 else ()


def _line_height(value: str) -> Settings:
    pixels = _pixels(value + "em" if value[-1].isdigit() else value, NORMAL_SIZE)
    return (("line-height", UNLIKELY if pixels is not None and 0 <= pixels <= 3 else SHOWN),)


def _offset(name: str, value: str) -> Settings:
    """Whether it moves a box off the screen."""
    if (pixels := _pixels(value)) is None:
        return ((name, DOUBTFUL if "(" in value and "-" in value and "%" not in value else SHOWN),)
    return ((name, UNLIKELY if not -900 < pixels < 2000 else SHOWN if -200 < pixels < 900 else DOUBTFUL),)


def _four_sides(prefix: str, value: str) -> Settings:
    top, right, bottom, left = [*(words := _WORD.findall(value) or [value]), *words, *words, *words][:4]
    left = right if len(words) == 3 else left
    sides = zip(_SIDES, (top, right, bottom, left), strict=True)
    return tuple(
        _offset(prefix + side, word)[0] for side, word in sides if not prefix or side in ("top", "left")
    )


def _overflow(axes: str, value: str) -> Settings:
    words = value.split() or [value]
    if not {*words} <= {"visible", "hidden", "clip", "auto", "scroll", "overlay", *_DEFAULTS}:
        return ()
    clips = [word not in ("visible", *_DEFAULTS) for word in (words[0], words[-1])]
    return tuple((f"clips-{axis}", each) for axis, each in zip(axes, clips, strict=False))


def _position(value: str) -> Settings:
    is_valid = value in ("static", "sticky", "relative", "absolute", "fixed", *_DEFAULTS)
    return (("positioned", value in ("relative", "absolute", "fixed")),) if is_valid else ()


def _effect(name: str, unlikely: str, doubtful: str = "$^") -> Callable[[str], Settings]:
    """For a property whose value hides text if it matches a pattern."""
    return lambda value: (
        (name, UNLIKELY if re.search(unlikely, value) else DOUBTFUL if re.search(doubtful, value) else SHOWN),
    )


def _all(value: str) -> Settings:
    names = ("display", "visibility", "opacity", "font-size", "color", "background", "overflow", "position")
    return tuple(each for name in names for each in _READERS[name](value)) if value in _DEFAULTS else ()


_NEAR_ZERO = r"(?<![\d.])(?:0+(?:\.[01]\d*)?|\.[01]\d*|\d%)(?![\d.])"
_NOT_NONE = r"^(?!none|auto|initial|unset|inherit)"
_EFFECTS = {
    "transform": (
        rf"(?:scale\w*|matrix)\([^)]{{0,20}}?{_NEAR_ZERO}|translate\w*\([^)]{{0,20}}\d{{4}}",
        r"e[xy]\(-?90|\d{3}[^d%]|calc",
    ),
    "scale": (_NEAR_ZERO, r"\("),
    "zoom": (r"^(?:0?\.[01]\d*|[1-9]%)$", r"\("),
    "translate": (r"\d{4}", r"\d{3}|\("),
    "filter": (rf"opacity\(\s*{_NEAR_ZERO}", r"opacity\(|blur\(|brightness\(|contrast\("),
    "clip": (r"rect\((?:[01](?:px)?[\s,]*){4}\)", _NOT_NONE),
    "clip-path": (r"inset\((?:[5-9]\d|100)%|circle\(0(?:px|%)?[\s)]", _NOT_NONE),
    "mask-image": ("$^", _NOT_NONE),
    "content-visibility": ("^hidden$",),
    "letter-spacing": (r"^-(?:[5-9]|\d\d+)(?:\.\d+)?p|^-(?:0?\.[4-9]|[1-9])[\d.]*r?em",),
    "z-index": ("$^", "^-"),
    "animation": ("$^", _NOT_NONE),
    "animation-name": ("$^", _NOT_NONE),
    "mso-hide": ("$^", "^all$"),  # Outlook's own
}
EFFECTS = frozenset((*_EFFECTS, "text-indent", "margin-top", "margin-left", "doubt"))
EXTENTS = ("width", "height", "max-width", "max-height", "line-height")
HARMLESS_GEOMETRY: Declarations = frozenset((name, SHOWN) for name in (*EFFECTS, *EXTENTS, *_SIDES))
_READERS: dict[str, Callable[[str], Settings]] = {
    "display": _display,
    "visibility": _visibility,
    "opacity": _opacity,
    "font-size": _font_size,
    "font": _font,
    "color": partial(_color, "color"),
    "-webkit-text-fill-color": partial(_color, "fill"),
    "background-color": _background_color,
    "background-image": _background_image,
    "background": _background,
    "line-height": _line_height,
    "overflow": partial(_overflow, "xy"),
    "overflow-x": partial(_overflow, "x"),
    "overflow-y": partial(_overflow, "y"),
    "position": _position,
    "margin": partial(_four_sides, "margin-"),
    "inset": partial(_four_sides, ""),
    "all": _all,
    **{name: partial(_extent, name) for name in ("width", "height", "max-width", "max-height")},
    **{name: partial(_offset, name) for name in (*_SIDES, "text-indent", "margin-top", "margin-left")},
    **{name: _effect(name, *patterns) for name, patterns in _EFFECTS.items()},
}
# Most declarations are about something else, or give a usual size or margin. Neither kind is parsed.
_USUAL = {
    **dict.fromkeys(
        EXTENTS, r"auto|none|[1-9]\d(?:0|\.\d++)?%|(?:[2-9]|1(?=[6-9]|\d\d))\d++(?:\.\d++)?p[xt]"
    ),
    "line-height": r"normal|[1-9](?:\d\d%|\d(?:\.\d++)?p[xt]|(?:\.\d++)?(?:em)?)",
    **dict.fromkeys(
        ("margin", "margin-top", "margin-left"),
        r"(?:(?:auto|0(?:cm|in)|\d\d?(?:\.\d++)?(?:p[xt])?|\d(?:\.\d++)?r?em)\b ?){1,4}",
    ),
}
_HIDING_SIZES = frozenset(product((*EXTENTS, "margin-top", "margin-left"), (DOUBTFUL, UNLIKELY)))
_NAMES = [rf"{name}(?!: ?(?:{_USUAL[name]})(?![^;]))" if name in _USUAL else name for name in _READERS]
_MAY_MATTER = re.compile(rf";[{_SPACE}]*+((?:{'|'.join(_NAMES)})[{_SPACE}]*+:[^;]*+)", re.ASCII)
