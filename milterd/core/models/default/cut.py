"""Places the cut between ham and spam, from the scores that a model gives mail it has not learned."""

from milterd.core.arrays import Floats
from milterd.core.models.default.line import Line
from milterd.core.models.default.tuning import Tuning
from milterd.core.policy import DEFAULT_CUT


def quantile(scores: Floats, counts: Floats, share: float) -> float:
    order = scores.argsort()
    below = counts[order].cumsum()
    return float(scores[order[min(below.searchsorted(share * below[-1]), len(order) - 1)]])


def cut_between(scores: Floats, spam: Floats, ham: Floats, tuning: Tuning) -> float:
    """In the gap between the edges of the two classes. With little of either, near the usual place."""
    fewer = float(min(spam.sum(), ham.sum()))
    ham_edge, spam_edge = quantile(scores, ham, tuning.ham_edge), quantile(scores, spam, tuning.spam_edge)
    fitted = ham_edge + tuning.between * (spam_edge - ham_edge)
    cut = tuning.cut + fewer / (fewer + tuning.cut_after) * (fitted - tuning.cut)
    return max(cut, ham_edge + tuning.tail)


def line_through(cut: float, site: float, own: float, pools: float, bias: float, tuning: Tuning) -> Line:
    """The line on which a score of `cut` is the default threshold."""
    slope = tuning.slope
    return Line(slope * site, slope * own, slope * pools, DEFAULT_CUT + slope * (bias - cut))
