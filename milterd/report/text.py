"""Wording that both pages have."""

import time
import unicodedata
from collections.abc import Mapping, Sequence
from html import escape

from milterd.admin.pages import Html, table
from milterd.core.evidence import Evidence

MAX_CELL = 90


def tame(text: str) -> str:
    """Short, and without the control characters that would hide or reverse what stands beside it."""
    short = " ".join(text.split())
    short = short if len(short) <= MAX_CELL else short[:MAX_CELL] + "…"
    return "".join(c for c in short if unicodedata.category(c) not in ("Cc", "Cf", "Cs"))


def breakable(text: str) -> Html:
    """A cell in which one long word cannot push the later columns out of sight."""
    return Html(f'<div style="overflow-wrap: anywhere; min-width: 11rem">{escape(tame(text))}</div>')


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
