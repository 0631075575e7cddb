"""What a tag means, wherever it stands: its kind, its style and its link (HTML, 15)."""

from collections.abc import Iterable
from itertools import takewhile
from typing import TypeAlias

from milterd.core.text.budget import Budget, OutOfWorkError
from milterd.core.text.html.colors import LINK_BLUE, Color, attribute_color
from milterd.core.text.html.declarations import (
    NO_STYLE,
    NORMAL_SIZE,
    SHOWN,
    UNLIKELY,
    Declarations,
    declarations_of,
    merged,
)
from milterd.core.text.html.elements import KINDS, TABLE_PARTS, Kind
from milterd.core.text.html.entities import attribute_text
from milterd.core.text.html.memo import Memo
from milterd.core.text.html.selectors import NO_MATCHES, Matches
from milterd.core.text.html.tokens import USUAL_PARTS, attributes_of

MAX_USUAL = 1000  # bytes of a tag

# What its name and attributes give an element, its `style`, and the selectors that it matches.
Style: TypeAlias = tuple[Declarations, Declarations, Matches]
# Its kind, style, link, class and id, and the tag as written. Both are plain tuples, for speed.
Tag: TypeAlias = tuple[Kind, Style, bytes | None, bytes | None, bytes | None, bytes]

_PAINTED = (TABLE_PARTS | {"table", "body", "marquee"}) - {"caption"}
_LINKED: Declarations = frozenset([("color", LINK_BLUE)])
_PICTURE = declarations_of("background-image:url()")


class Tags(dict[bytes, Tag]):
    """The different tags of a page, by what follows their `<`, in order, as far as the budget reached."""

    def __missing__(self, source: bytes) -> Tag:
        raise OutOfWorkError


def tags_of(sources: Iterable[bytes], budget: Budget) -> Tags:
    distinct, tags = [*filter(None, dict.fromkeys(sources))], Tags()
    if not budget.grant(1, _work(distinct)):
        reserve = budget.left / 4  # for the walk
        distinct = [*takewhile(lambda one: budget.left > reserve and budget.grant(1, _work([one])), distinct)]
    for source in distinct:
        tags[source] = _BARE.get(source) or tag_of(source)
    return tags


def _work(sources: list[bytes]) -> float:
    """Functions in a style are dear, and so are the many attributes and entities of a long tag."""
    markup = b"".join(sources)
    work = 20 * len(sources) + len(markup) / 8 + 40 * markup.count(b"(") + 4 * markup.count(b":")
    if long := b"".join([each for each in sources if len(each) > MAX_USUAL]):
        work += 16 * long.count(b":") + len(long) - len(long.translate(None, b" \t\r\n\f/\"';&"))
    return work


def tag_of(source: bytes) -> Tag:
    name, css, classes, id_, href, src, is_usual = USUAL_PARTS.match(source).groups()  # type: ignore[union-attr]
    kind, hints = KINDS[name], None
    if is_usual:
        link = href if kind.links_by == b"href" else src if kind.links_by == b"src" else None
    else:
        attributes = attributes_of(source)
        css, classes, id_, link = map(attributes.get, (b"style", b"class", b"id", kind.links_by))
        hints = _hints(kind.name, attributes)
    built_in = _LINKED if link is not None and kind.name == "a" else kind.built_in
    style = merged(built_in, hints) if hints else built_in, _STYLES[css] if css else NO_STYLE, NO_MATCHES
    return kind, style, link, classes, id_, source


def _hints(name: str, attributes: dict[bytes, bytes]) -> list[tuple[str, object]]:
    """The style that attributes give, which any CSS overrides."""
    hints: list[tuple[str, object]] = []
    if name in ("font", "body"):
        if color := _COLORS[attributes.get(b"color" if name == "font" else b"text", b"")[:200]]:
            hints.append(("color", color))
        if attributes.get(b"size", b"").strip(b" +-")[:1].isdigit():
            hints.append(("size", (NORMAL_SIZE, 0)))
    elif name in ("dialog", "details") and b"open" in attributes:
        hints.append(("doubt", SHOWN))
    if name in _PAINTED:
        if color := _COLORS[attributes.get(b"bgcolor", b"")[:200]]:
            hints.append(("background", color))
        if attributes.get(b"background"):
            hints += _PICTURE
    if b"popover" in attributes:
        hints.append(("doubt", UNLIKELY))
    if b"hidden" in attributes:
        hints.append(("display", "none"))
    return hints


_STYLES: Memo[bytes, Declarations] = Memo(lambda css: declarations_of(attribute_text(css)), 4096, MAX_USUAL)
_COLORS: Memo[bytes, Color | None] = Memo(lambda written: attribute_color(attribute_text(written)), 256, 50)
_BARE = {
    source: tag_of(source)
    for name in b"html head body title style table tbody tr td div center p span a b strong font br".split()
    for source in (b"%b>" % name, b"/%b>" % name)
}
