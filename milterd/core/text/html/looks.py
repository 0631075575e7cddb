"""How text looks inside an element, given how it looks outside: CSS inheritance, without layout."""

from itertools import chain
from typing import Any, NamedTuple

from milterd.core.text.html.colors import BLACK, UNKNOWN, WHITE, Color, contrast, painted_on
from milterd.core.text.html.declarations import (
    DOUBTFUL,
    EFFECTS,
    EXTENTS,
    HIDDEN,
    NORMAL_SIZE,
    SHOWN,
    UNLIKELY,
    Declarations,
)
from milterd.core.text.html.memo import Memo

# Below the first figure text cannot be read. Below the second, hardly.
TINY, SMALL = 3, 6  # pixels
NO_CONTRAST, LOW_CONTRAST = 20, 40  # #eee on white has 17, and #ccc has 51

_OF_THE_BOX = EFFECTS | {"positioned", "clips-x", "clips-y"}


class Look(NamedTuple):
    sight: int = SHOWN  # follows from the rest
    box: int = SHOWN  # what a box around the text has done to it, which no child can undo
    invisible: bool = False
    size: float = NORMAL_SIZE
    opacity: float = 1
    color: Color = BLACK
    fill: Color | None = None  # overrides the colour
    background: Color = WHITE
    on_picture: bool = False


class Change(NamedTuple):
    """What an element's settings do to any look. None inherits."""

    breaks: bool  # whether the element stands on lines of its own
    is_table: bool
    is_idle: bool  # whether it leaves every look as it is
    box: int
    is_unknown: bool  # whether a value cannot be worked out
    opacity: float
    invisible: bool | None
    size: tuple[float, float] | None
    color: Color | None
    fill: Color | None
    paint: Any
    picture: Color | None


def _change(each: tuple[Declarations, ...]) -> Change:
    """Takes the weakest first."""
    values = dict(chain(*each))
    if "!" in "".join(values):
        values |= {name[1:]: values.pop(name) for name in [*values] if name[0] == "!"}
    if is_unknown := "unknown" in values.values():
        values = {name: value for name, value in values.items() if value != "unknown"}
    get = values.get
    display = get("display", "inline")
    box = HIDDEN if display == "none" else SHOWN if _OF_THE_BOX.isdisjoint(values) else _box(values, display)
    inherited = get("invisible"), get("size"), get("color"), get("fill"), get("background"), get("picture")
    opacity = get("opacity", 1)
    is_idle = not (box or is_unknown) and opacity == 1 and inherited == (None,) * len(inherited)
    return Change(
        display in ("block", "table"), "is-table" in values, is_idle, box, is_unknown, opacity, *inherited
    )


def look_inside(outside: Look, change: Change) -> Look:
    if change.is_idle:
        return outside
    _, box, invisible, size, opacity, color, fill, background, on_picture = outside
    own_box, is_unknown, own_opacity, own_invisible, own_size, own_color, own_fill, paint, picture = change[
        3:
    ]
    if is_unknown:
        box, invisible, size = max(box, DOUBTFUL), False, NORMAL_SIZE
    if own_box > box:
        box = own_box
    if box == HIDDEN:
        return _GONE
    if own_invisible is not None:
        invisible = own_invisible
    if own_size:
        size = min(own_size[0] + own_size[1] * size, 1000)
    opacity *= own_opacity
    color, fill = own_color or color, own_fill or fill
    if paint and (paint := color if paint == "currentcolor" else paint)[3]:
        background, on_picture = painted_on(background, paint), False
    if picture:
        on_picture = True
        background = background if picture == UNKNOWN else painted_on(background, picture)
    difference = opacity * contrast(fill or color, background)
    if invisible or not size or not opacity:
        sight = HIDDEN
    elif size < TINY or (difference < NO_CONTRAST and not on_picture):
        sight = UNLIKELY
    else:
        sight = max(box, DOUBTFUL if size < SMALL or difference < LOW_CONTRAST else SHOWN)
    return Look(sight, box, invisible, size, opacity, color, fill, background, on_picture)


def _box(values: dict[str, Any], display: str) -> int:
    """Whether the element's box is clipped away, off the screen, or the like."""
    sights = [values[name] for name in EFFECTS.intersection(values)]
    if values.get("positioned"):
        sights += [values.get(side, SHOWN) for side in ("top", "right", "bottom", "left")]
    if values.get("clips-x") or values.get("clips-y"):
        smallest = max(values.get(name, SHOWN) for name in EXTENTS)
        # Sizes mean nothing to inline boxes and little to tables, but much can turn those into blocks.
        sights.append(min(smallest, DOUBTFUL) if display in ("inline", "table") else smallest)
    return int(max(sights, default=SHOWN))


_GONE = Look(HIDDEN, HIDDEN)
CHANGES = Memo(_change, 2048, 10)
