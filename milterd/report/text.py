"""Wording that both pages have."""

import time
import unicodedata
from collections.abc import Mapping, Sequence

from milterd.core.types import Evidence
from milterd.pages import Html, table

MAX_CELL = 90


def tame(text: str) -> str:
    """Short, and without the control characters that would hide or reverse what stands beside it."""
    short = " ".join(text.split())
    short = short if len(short) <= MAX_CELL else short[:MAX_CELL] + "…"
    return "".join("\ufffd" if unicodedata.category(c) in ("Cc", "Cf", "Cs") else c for c in short)


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def evidence_table(counts: Mapping[str, Sequence[int]], meanings: Mapping[str, str]) -> Html:
    """A column for each list of counts by Evidence."""
    rows = [
        [meanings[kind.name.lower()], *(f"{column[kind] if column else 0:,}" for column in counts.values())]
        for kind in Evidence
        if any(column and column[kind] for column in counts.values())
    ]
    return table(["Messages", *counts], rows)
