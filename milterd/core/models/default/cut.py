"""Places the cut between ham and spam, from the scores that a model gives mail it has not learned."""

from milterd.core.arrays import Floats
from milterd.core.models.default.line import Line
from milterd.core.policy import DEFAULT_CUT

HAM_EDGE, SPAM_EDGE = 0.95, 0.2  # quantiles, far enough inside that a few wrong labels do not move them
ABOVE_HAM = 0.55  # where the cut lies without any spam
FEW = 2  # messages of the scarcer class, with which it moves halfway from there
LOWEST_CUT = 0.3  # where there are no labels to say otherwise, since unknown mail scores 0
SLOPE = 8.0  # log odds for each unit of score


def quantile(scores: Floats, counts: Floats, share: float) -> float:
    order = scores.argsort()
    below = counts[order].cumsum()
    return float(scores[order[min(below.searchsorted(share * below[-1]), len(order) - 1)]])


def cut_between(scores: Floats, spam: Floats, ham: Floats, margin: float) -> float:
    """Midway between the edges of the two classes, and higher by `margin` times the spread of the ham."""
    ham_edge, spam_edge = quantile(scores, ham, HAM_EDGE), quantile(scores, spam, SPAM_EDGE)
    cut = (ham_edge + spam_edge) / 2 + margin * (ham_edge - quantile(scores, ham, 0.5))
    return cut + FEW / (FEW + float(min(spam.sum(), ham.sum()))) * (ham_edge + ABOVE_HAM - cut)


def line_through(cut: float, site: float, own: float, pools: float) -> Line:
    """The line on which a score of `cut` is the default threshold."""
    return Line(SLOPE * site, SLOPE * own, SLOPE * pools, DEFAULT_CUT - SLOPE * cut)
