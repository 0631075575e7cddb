"""Cuts oversized text down so that padding in front of it, or behind it, does not hide it."""

import re
from typing import AnyStr

BLOCK = 512
# Compiled on first use, since few texts are oversized.
_INVISIBLE = "[\xad\u034f\u200b-\u200f\u2060-\u2064\ufe00-\ufe0f\ufeff]+"
_LONG_GAP = r"(\s{40})\s++"
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")


def both_ends(data: AnyStr, limit: int) -> AnyStr:
    """At most `limit` of `data`: repeated blocks go first, then the middle."""
    if len(data) <= limit:
        return data
    starts, join = range(0, len(data), BLOCK), data[:0].join
    head = _distinct_blocks(data, starts, limit)
    if len(join(head)) <= limit:
        return join(head)
    tail = join(reversed(_distinct_blocks(data, starts[::-1], limit // 2)))
    return join(head)[: limit // 2] + tail[max(len(tail) - limit // 2, 0) :]


def _distinct_blocks(data: AnyStr, starts: range, enough: int) -> dict[AnyStr, None]:
    blocks: dict[AnyStr, None] = {}
    for start in starts:
        blocks[data[start : start + BLOCK]] = None
        if (len(blocks) - 1) * BLOCK > enough:
            break
    return blocks


def without_filler(text: str, limit: int) -> str:
    """Like `both_ends`, after dropping stretches that hold no word. Line endings make no difference."""
    if len(text) <= limit:
        return text
    text = text.replace("\r", "").strip()
    if not text.isascii():
        text = re.sub(_INVISIBLE, "", text)
    if " " * 40 in text or "\n" * 40 in text:
        text = re.sub(_LONG_GAP, r"\1", text)
    if len(text) <= limit:
        return text
    blocks = (text[at : at + BLOCK] for at in range(0, len(text), BLOCK))
    return both_ends("".join(filter(_LETTER_OR_DIGIT.search, blocks)), limit)


def fair_shares(sizes: list[int], budget: int) -> list[int]:
    """Small parts get all that they need, and large ones split the rest."""
    shares = sizes.copy()
    for served, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[index] = min(sizes[index], budget // (len(sizes) - served))
        budget -= shares[index]
    return shares
