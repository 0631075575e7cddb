"""A tag's meaning: its attributes, built-in style, and part in building the tree (HTML, 13.2 and 15)."""

import re
from functools import lru_cache
from typing import NamedTuple

from milterd.core.text.html.colors import LINK_BLUE, attribute_color
from milterd.core.text.html.declarations import (
    DOUBTFUL,
    MAX_CACHED,
    NORMAL_SIZE,
    UNLIKELY,
    Declarations,
    Settings,
    declarations_of,
)
from milterd.core.text.html.entities import unescaped_attribute


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


HEADINGS = _names("h1 h2 h3 h4 h5 h6")
ITEMS = _names("li dd dt")
CELLS = _names("td th caption")
SECTIONS = _names("tbody thead tfoot")
TABLE_PARTS = CELLS | SECTIONS | _names("tr col colgroup")
BLOCKS = (HEADINGS | ITEMS) | _names(
    "address article aside blockquote center details dialog dir div dl fieldset figcaption figure footer "
    "form header hgroup hr listing main menu nav ol p pre search section summary ul"
)
FORMATTING = _names("a b big code em font i nobr s small strike strong tt u")
VOID = _names(
    "area base basefont bgsound br col embed hr image img input keygen link meta param source track wbr"
)
MARKERS = CELLS | _names("applet marquee object template")  # formatting does not reach into them
SCOPES = MARKERS | _names("table html select")  # nor does an end tag reach out of them
SPECIAL = (BLOCKS | SCOPES | TABLE_PARTS | _names("button noscript body")) - {"dialog"}
IGNORED = _names("head frame frameset")

# The state of the tree at an element. The bits above these count its depth.
(
    IN_P,
    IN_A,
    IN_ITEM,
    AT_HEADING,
    AT_TABLE,
    AT_SECTION,
    AT_ROW,
    AT_OTHER,
    OUTSIDE_CELL,
    IN_SVG,
    ONE_DEEPER,
) = (1 << bit for bit in range(11))
AT_GRID = AT_TABLE | AT_SECTION | AT_ROW  # where only parts of a table belong
TOO_DEEP = 256 * ONE_DEEPER  # browsers stop nesting at some depth, and each at another

_SPACE = r" \t\r\n\f"
_NAME = re.compile(rf"/?[^{_SPACE}/>]*")
_ATTRIBUTE = re.compile(
    rf"""[{_SPACE}/]*+([^>][^{_SPACE}/>=]*+)"""
    rf"""(?:[{_SPACE}]*+=[{_SPACE}]*+["']?+((?<=")[^"]*+|(?<=')[^']*+|[^{_SPACE}>]*+)["']?)?"""
)
_BUILT_IN: dict[str, Settings] = {
    **dict.fromkeys(BLOCKS | _names("html body br legend option caption"), (("display", "block"),)),
    **dict.fromkeys((TABLE_PARTS | {"table"}) - {"caption"}, (("display", "table"),)),
    **dict.fromkeys(("datalist", "rp", "template"), (("display", "none"),)),
    **dict.fromkeys(("small", "sub", "sup"), (("size", (0, 0.83)),)),
    **dict.fromkeys(("audio", "video", "meter", "progress"), (("doubt", UNLIKELY),)),
    **dict.fromkeys(("canvas", "object", "noscript", "select", "math", "xml"), (("doubt", DOUBTFUL),)),
    "svg": (("doubt", DOUBTFUL), ("display", "block")),
    "text": (("display", "block"),),  # in SVG
    "button": (("size", (NORMAL_SIZE, 0)), ("display", "block")),
}
MAY_HIDE = {"dialog", "details"} | {
    name for name, style in _BUILT_IN.items() if style[0][0] == "doubt" or style[0][1] == "none"
}
_PAINTED = (TABLE_PARTS | _names("table body marquee")) - {"caption"}
LINK_ATTRIBUTES = {
    "a": "href",
    "area": "href",
    "form": "action",
    "img": "src",
    "image": "src",
    "base": "href",
}


class Kind(NamedTuple):
    """In a state with none of `conflicts`, the tag just opens an element with the state `& keeps | sets`."""

    conflicts: int
    keeps: int
    sets: int


class Element:
    """A start tag, or an end tag, whose name begins with a slash."""

    __slots__ = (
        "attributes",
        "built_in",
        "closer",
        "keys",
        "kind",
        "link",
        "name",
        "names",
        "settings",
        "style",
        "tag",
    )

    def __init__(self, tag: bytes) -> None:
        """Takes what follows the `<`."""
        text = tag.decode("utf-8", "replace")
        end = _NAME.match(text).end()  # type: ignore[union-attr]
        self.tag = tag
        self.name = name = text[:end].lower()
        self.kind = _KINDS.get(name) or (_END_TAG if name[0] == "/" else _INLINE)
        self.closer = b"" if name in VOID else b"/%b>" % tag[:end]
        # Of repeated ones the first counts. The pattern would search a blank end again from each space.
        pairs = _ATTRIBUTE.findall(text.removesuffix(">").rstrip(" \t\r\n\f/"), end)[::-1]
        attributes = dict(pairs)
        if not "".join(attributes).islower():
            attributes = {key.lower(): value for key, value in pairs}
        self.attributes: dict[str, str] = attributes
        if "&" in text:
            for key in ("style", "class", "id", "color", "bgcolor"):
                if "&" in attributes.get(key, ""):
                    attributes[key] = unescaped_attribute(attributes[key])
        self.style = _style_of(attributes["style"]) if "style" in attributes else _NO_STYLE
        self.built_in = _BUILT_IN.get(name, ())
        if name in _WITH_HINTS or not _HINTS.isdisjoint(attributes):
            self.built_in += _hints(name, attributes)
        self.link = attributes.get(LINK_ATTRIBUTES[name], "") if name in LINK_ATTRIBUTES else ""
        self.settings = self.built_in + self.style.normal + self.style.important  # without any style sheet
        self.names = name, attributes.get("class"), attributes.get("id")
        self.keys: tuple[str, ...] = name, "*"  # under which a style sheet files the rules that may apply
        if "class" in attributes:
            self.keys += tuple(["." + each for each in attributes["class"].lower().split()])
        if "id" in attributes:
            self.keys += ("#" + attributes["id"].lower(),)


def element_of(tag: bytes) -> Element:
    return _cached_element(tag) if len(tag) <= MAX_CACHED else Element(tag)


def _style_of(style: str) -> Declarations:
    return _cached_style(style) if len(style) <= MAX_CACHED else declarations_of(style)


_cached_element, _cached_style = lru_cache(4096)(Element), lru_cache(4096)(declarations_of)
_attribute_color = lru_cache(256)(attribute_color)
_NO_STYLE = Declarations()
_HINTS = _names("hidden popover bgcolor background")
_WITH_HINTS = _names("a font body dialog details")


def _hints(name: str, attributes: dict[str, str]) -> Settings:
    """The style that attributes give, which any CSS overrides."""
    hints: list[tuple[str, object]] = []
    if name == "a" and "href" in attributes:
        hints.append(("color", LINK_BLUE))
    elif name in ("font", "body"):
        if color := _attribute_color(attributes.get("color" if name == "font" else "text", "")[:200]):
            hints.append(("color", color))
        if attributes.get("size", "").strip(" +-")[:1].isdigit():
            hints.append(("size", (NORMAL_SIZE, 0)))
    elif name in ("dialog", "details") and "open" not in attributes:
        hints.append(("doubt", DOUBTFUL))
    if name in _PAINTED:
        if color := _attribute_color(attributes.get("bgcolor", "")[:200]):
            hints.append(("background", color))
        if attributes.get("background"):
            hints += declarations_of("background-image:url()").normal
    if "popover" in attributes:
        hints.append(("doubt", UNLIKELY))
    if "hidden" in attributes:
        hints.append(("display", "none"))
    return tuple(hints)


def _kind(name: str) -> Kind:
    conflicts, ends, sets = AT_GRID | IN_SVG | TOO_DEEP, AT_GRID | AT_HEADING, AT_OTHER
    if name in BLOCKS or name == "table":
        conflicts |= IN_P
    if name in SCOPES or name == "button":
        ends |= IN_P
    if name in SPECIAL and name not in ("address", "div", "p"):
        ends |= IN_ITEM
    if name in MARKERS:
        ends |= IN_A | OUTSIDE_CELL
    if name in TABLE_PARTS:
        place = AT_ROW if name in ("td", "th") else AT_SECTION if name == "tr" else AT_TABLE
        conflicts = (AT_GRID | AT_OTHER | TOO_DEEP) & ~place
    if (
        grid := AT_TABLE
        if name == "table"
        else AT_SECTION
        if name in SECTIONS
        else AT_ROW
        if name == "tr"
        else 0
    ):
        ends, sets = ends | AT_OTHER, grid | OUTSIDE_CELL
    for names, bit in (
        ({"p"}, IN_P),
        ({"a"}, IN_A),
        (ITEMS, IN_ITEM),
        (HEADINGS, AT_HEADING),
        (("svg", "math"), IN_SVG),
    ):
        if name in names:
            conflicts, sets = conflicts | bit, sets | bit
    if name == "table":
        conflicts |= OUTSIDE_CELL
    if name in IGNORED or name in ("form", "button", "nobr", "option", "select", "input", "colgroup"):
        conflicts = -1
    return Kind(conflicts, ~ends, sets)


_KINDS = {name: _kind(name) for name in SPECIAL | BLOCKS | IGNORED | _names("a svg math nobr option input")}
_INLINE, _END_TAG = _kind("span"), Kind(-1, -1, 0)
