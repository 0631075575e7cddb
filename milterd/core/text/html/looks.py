"""How text looks inside an element, given how it looks outside: CSS inheritance, without layout."""

from functools import lru_cache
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
    Settings,
)

# Below the first figure text cannot be read. Below the second, hardly.
TINY, SMALL = 3, 6  # pixels
NO_CONTRAST, LOW_CONTRAST = 20, 40  # #eee on white has 17, and #ccc has 51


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


@lru_cache(4096)
def look_inside(outside: Look, settings: Settings) -> tuple[Look, bool]:
    """The look, and whether the element stands on lines of its own."""
    _, box, invisible, size, opacity, color, fill, background, on_picture = outside
    values = dict(settings)
    if "unknown" in values.values():
        values = {name: value for name, value in values.items() if value != "unknown"}
        box, invisible, size = max(box, DOUBTFUL), False, NORMAL_SIZE
    get = values.get
    display = get("display", "inline")
    if display == "none" or box == HIDDEN:
        return _GONE, False
    if get("invisible") is not None:
        invisible = values["invisible"]
    if "size" in values:
        size = min(values["size"][0] + values["size"][1] * size, 1000)
    opacity *= get("opacity", 1)
    color, fill = get("color") or color, get("fill") or fill
    paint = get("background")
    if paint and (paint := color if paint == "currentcolor" else paint)[3]:
        background, on_picture = painted_on(background, paint), False
    if picture := get("picture"):
        on_picture = True
        background = background if picture == UNKNOWN else painted_on(background, picture)
    box = max(box, _box(values, display))
    difference = opacity * contrast(fill or color, background)
    if invisible or not size or not opacity:
        sight = HIDDEN
    elif size < TINY or (difference < NO_CONTRAST and not on_picture):
        sight = UNLIKELY
    else:
        sight = max(box, DOUBTFUL if size < SMALL or difference < LOW_CONTRAST else SHOWN)
    look = Look(sight, box, invisible, size, opacity, color, fill, background, on_picture)
    return look, display in ("block", "table")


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
