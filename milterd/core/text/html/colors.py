"""Colours as CSS and as HTML's attributes write them (CSS Color 4; HTML, "legacy colour value")."""

import re
from functools import lru_cache
from typing import TypeAlias

Color: TypeAlias = tuple[float, float, float, float]  # red, green and blue up to 255; alpha up to 1

WHITE: Color = (255, 255, 255, 1)
BLACK: Color = (0, 0, 0, 1)
CLEAR: Color = (0, 0, 0, 0)
LINK_BLUE: Color = (0, 0, 238, 1)
UNKNOWN: Color = (-1, -1, -1, 1)

_NAMED = {"white": WHITE, "black": BLACK, "transparent": CLEAR, "currentcolor": UNKNOWN}
_NAMED |= dict.fromkeys(("window", "canvas", "field", "buttonface", "highlighttext"), WHITE)
_NAMED |= dict.fromkeys(("windowtext", "canvastext", "fieldtext", "buttontext"), BLACK)
_HEX = re.compile(r"#(?:[\da-f]{3}){1,2}", re.ASCII)
_BYTE = r"(\d\d?|1\d\d|2[0-4]\d|25[0-5])"
_RGB = re.compile(rf"rgba?\({_BYTE}, ?{_BYTE}, ?{_BYTE}(?:, ?([01]|0?\.\d+))?\)", re.ASCII)
_NO_HEX_DIGIT = re.compile(r"[^0-9a-f]")
MAX_LENGTH = 100


@lru_cache(1024)
def css_color(value: str) -> Color | None:
    """Takes lower case. None if it is no colour, and UNKNOWN if it may be one."""
    if value in _NAMED:
        return _NAMED[value]
    if _HEX.fullmatch(value):
        red, green, blue = bytes.fromhex(value[1:] if len(value) == 7 else "".join(c + c for c in value[1:]))
        return red, green, blue, 1
    if found := _RGB.fullmatch(value):
        return int(found[1]), int(found[2]), int(found[3]), float(found[4] or 1)
    return _rare_color(value) if len(value) <= MAX_LENGTH else UNKNOWN


def _rare_color(value: str) -> Color | None:
    from tinycss2.color4 import parse_color

    try:
        if (color := parse_color(value)) is None:
            return UNKNOWN if "(" in value else None
        red, green, blue = (255 * min(max(part or 0, 0), 1) for part in color.to("srgb").coordinates)
    except (NotImplementedError, AttributeError, ValueError, ArithmeticError):  # such as oklch()
        return UNKNOWN
    return red, green, blue, color.alpha


def attribute_color(value: str) -> Color | None:
    """Browsers make a colour of any text in `color=` or `bgcolor=`."""
    value = value.strip().lower()[:128]
    if value in ("", "transparent"):
        return None
    if (value.isalpha() or _HEX.fullmatch(value)) and (color := css_color(value)):
        return color
    digits = _NO_HEX_DIGIT.sub("0", value.removeprefix("#")) or "0"
    size = -(-len(digits) // 3)
    parts = [digits.ljust(3 * size, "0")[at : at + size][-8:] for at in range(0, 3 * size, size)]
    while len(parts[0]) > 2 and all(part[0] == "0" for part in parts):
        parts = [part[1:] for part in parts]
    red, green, blue = (int(part[:2], 16) for part in parts)
    return red, green, blue, 1


def painted_on(back: Color, color: Color) -> Color:
    if (alpha := color[3]) == 1:
        return color
    red, green, blue = (alpha * new + (1 - alpha) * old for new, old in zip(color[:3], back[:3], strict=True))
    return red, green, blue, 1


def contrast(text: Color, back: Color) -> float:
    """From 0 to 255. The eye makes least of a difference in blue."""
    return text[3] * max(abs(text[0] - back[0]) * 0.7, abs(text[1] - back[1]), abs(text[2] - back[2]) * 0.4)
