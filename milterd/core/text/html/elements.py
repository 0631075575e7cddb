"""What an element's name means: its part in building the tree, and its built-in style (HTML, 13.2 and 15)."""

from milterd.core.text.html.declarations import DOUBTFUL, NORMAL_SIZE, UNLIKELY, Settings
from milterd.core.text.html.memo import Memo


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
IGNORED = _names("head frame frameset /head /body /html /style /script /title")
_NEVER_SIMPLE = IGNORED | _names("form button nobr option select input colgroup")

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

_BUILT_IN: dict[str, Settings] = {
    **dict.fromkeys(BLOCKS | _names("html body br legend option caption"), (("display", "block"),)),
    **dict.fromkeys(TABLE_PARTS - {"caption"}, (("display", "table"),)),
    **dict.fromkeys(("datalist", "rp", "template"), (("display", "none"),)),
    **dict.fromkeys(("small", "sub", "sup"), (("size", (0, 0.83)),)),
    **dict.fromkeys(("audio", "video", "meter", "progress"), (("doubt", UNLIKELY),)),
    **dict.fromkeys(("canvas", "object", "noscript", "select", "math", "xml"), (("doubt", DOUBTFUL),)),
    **dict.fromkeys(("dialog", "details"), (("doubt", DOUBTFUL), ("display", "block"))),  # unless open
    "svg": (("doubt", DOUBTFUL), ("display", "block")),
    "table": (("display", "table"), ("is-table", True)),
    "text": (("display", "block"),),  # in SVG
    "button": (("size", (NORMAL_SIZE, 0)), ("display", "block")),
}


_GRID = {"table": AT_TABLE, **dict.fromkeys(SECTIONS, AT_SECTION), "tr": AT_ROW}
_LINK_ATTRIBUTES = {
    **dict.fromkeys(("a", "area", "base"), b"href"),
    **dict.fromkeys(("img", "image"), b"src"),
    "form": b"action",
}


class Kind:
    """Of a start tag, or of an end tag, whose name begins with a slash."""

    __slots__ = ("built_in", "closer", "conflicts", "keeps", "links_by", "name", "sets")

    def __init__(self, written: bytes) -> None:
        self.name = name = written.lower().decode("utf-8", "replace")
        self.closer = b"" if name in VOID else b"/%b>" % written
        # In a state with none of `conflicts`, the tag just opens an element with the state `& keeps | sets`.
        self.conflicts, self.keeps, self.sets = _in_tree(name)
        self.links_by = _LINK_ATTRIBUTES.get(name, b"")
        self.built_in = frozenset(_BUILT_IN.get(name, ()))


def _in_tree(name: str) -> tuple[int, int, int]:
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
        place = AT_ROW if name in ("td", "th") else AT_SECTION | AT_TABLE if name == "tr" else AT_TABLE
        conflicts = (AT_GRID | AT_OTHER | TOO_DEEP) & ~place
    if grid := _GRID.get(name):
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
    if name[0] == "/" or name in _NEVER_SIMPLE:
        conflicts = -1
    return conflicts, ~ends, sets


KINDS = Memo(Kind, 1024, 50)
# A row goes without its implied tbody, except where a style sheet can tell.
ROW_IN_SECTION = Kind(b"tr")
ROW_IN_SECTION.conflicts |= AT_TABLE
