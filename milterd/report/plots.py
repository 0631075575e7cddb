"""The plots that both pages have."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from milterd.admin.pages import HAM_COLOUR, SPAM_COLOUR, Html, new_figure, plot

DAY, SHOWN_DAYS = 86400, 30
SCORE_REACH = 25  # points on either side of the threshold
HEIGHT = 2.6

Place: TypeAlias = Literal["kept", "in Junk"]
COLOURS: dict[Place, str] = {"kept": HAM_COLOUR, "in Junk": SPAM_COLOUR}


class Point(NamedTuple):
    place: Place
    score: float


def score_plot(points: Sequence[Point], required: float, caption: str) -> Html:
    figure = new_figure(height=HEIGHT)
    axes = figure.subplots()
    scores = np.clip([point.score for point in points], required - SCORE_REACH, required + SCORE_REACH)
    edges = required + np.arange(np.floor(scores.min() - required), np.floor(scores.max() - required) + 2)
    for place, colour in COLOURS.items():
        here = scores[[point.place == place for point in points]]
        axes.hist(
            here, edges.tolist(), color=colour, alpha=0.75, rwidth=0.9, label=f"{place} ({len(here):,})"
        )
    axes.axvline(required, color="black", linestyle="--", linewidth=1, label=f"threshold ({required:.1f})")
    axes.set(xlabel="score (the outermost bars include all beyond them)", ylabel="messages")
    axes.locator_params(integer=True)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return plot(figure, caption)


def daily_plot(times: Sequence[tuple[Place, float]], now: float, caption: str) -> Html:
    figure = new_figure(height=HEIGHT)
    axes = figure.subplots()
    ages = [[max(0, now - when) / DAY for at, when in times if at == place] for place in COLOURS]
    colours, labels = list(COLOURS.values()), list(COLOURS)
    axes.hist(ages, range(SHOWN_DAYS + 1), stacked=True, color=colours, label=labels, alpha=0.75, rwidth=0.85)
    axes.set(xlabel="days ago", ylabel="messages", xlim=(SHOWN_DAYS, 0))
    axes.locator_params(integer=True)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return plot(figure, caption)
