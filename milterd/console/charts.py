"""The numbers behind the charts. Templates draw them with plain boxes, which reflow on any screen.

Every position and length is a percentage of its chart.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from milterd.history.entry import Entry

SCORE_REACH = 15  # points on either side of the threshold


class Column(NamedTuple):
    title: str
    ham: float = 0.0
    spam: float = 0.0


class Step(NamedTuple):
    name: str
    share: float
    left: float
    width: float


class Waterfall(NamedTuple):
    """Each part starts where the one above it ends."""

    steps: list[Step]
    total: Step
    threshold: float


def axis_top(values: Iterable[float], least: float) -> float:
    """A round number that is no less than any of them."""
    highest = max([least, *values])
    unit = 10.0 ** math.floor(math.log10(highest))
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= highest)


def score_columns(entries: Iterable[Entry]) -> list[Column]:
    """One for each point of distance from the threshold. The outermost include all beyond them."""
    counts = Counter(
        max(-SCORE_REACH, min(math.floor(entry.score - entry.required), SCORE_REACH - 1))
        for entry in entries
        if entry.score is not None and entry.required is not None
    )
    return [
        Column(
            f"{low:+} to {low + 1:+} points: {counts[low]:,}",
            counts[low] * (low < 0),
            counts[low] * (low >= 0),
        )
        for low in (range(-SCORE_REACH, SCORE_REACH) if counts else ())
    ]


def waterfall(parts: Sequence[tuple[str, float]], required: float) -> Waterfall:
    ends = [0.0]
    for _, share in parts:
        ends.append(ends[-1] + share)
    low, high = min(*ends, required), max(*ends, required)
    margin = 0.06 * (high - low) or 1.0

    def position(points: float) -> float:
        return 100 * (points - low + margin) / (high - low + 2 * margin)

    def step(name: str, start: float, end: float) -> Step:
        return Step(name, end - start, position(min(start, end)), abs(position(end) - position(start)))

    steps = [step(name, ends[n], ends[n + 1]) for n, (name, _) in enumerate(parts)]
    return Waterfall(steps, step("Score", 0.0, ends[-1]), position(required))
