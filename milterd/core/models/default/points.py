"""What a message's signs add to its score: so much for each point beyond those usual in wanted mail.

The regressions learn only what the points leave to be explained.
"""

from collections.abc import Sequence

import numpy as np

from milterd.core.arrays import Floats, Mask, Terms
from milterd.core.evidence import Evidence
from milterd.core.models.default.cut import SLOPE, quantile
from milterd.core.models.default.line import Charge
from milterd.core.models.default.tuning import Tuning
from milterd.core.models.types import Lesson
from milterd.core.text.terms import MAX_POINTS, POINTS_OF_TERM

UNKNOWN, IRRELEVANT = -1, -2  # in the place of a message's points
LEAST_TARGET = 0.7  # or the words of very odd spam would not be learned as spam


def points_of(lessons: Sequence[Lesson], messages: Sequence[Terms]) -> Floats:
    """`messages` are the terms that the lessons teach, followed by any examples of wanted mail.

    Those of examples and of sent mail say nothing of what arrives. Lessons from before release 0.5 have none.
    """
    points = [
        IRRELEVANT if lesson.evidence == Evidence.SENT else _after(len(terms), lesson.terms)
        for lesson, terms in zip(lessons, messages, strict=False)
    ]
    return np.array(points + [IRRELEVANT] * (len(messages) - len(lessons)), float)


def free_points(points: Floats, ham: Floats) -> float:
    """One more than the middling wanted message has."""
    known = ham * (points >= 0)
    return quantile(points, known, 0.5) + 1 if known.any() else MAX_POINTS


def beyond(points: Floats, free: float) -> Floats:
    more: Floats = np.maximum(points - free, 0)
    return more


def charged(points: Floats, ham: Floats, is_spam: Mask, tuning: Tuning) -> tuple[Charge, Floats, Floats]:
    """The charge to serve, what it adds to each message's score, and the targets that this leaves.

    The cut allows only for the points that are known, so they count by the share of the ham that has them.
    """
    each = tuning.point * float(ham @ (points >= 0) / (ham @ (points != IRRELEVANT) + 1))
    free = free_points(points, ham)
    by_signs = each * beyond(points, free)
    targets = np.where(is_spam, np.maximum(1 - by_signs, LEAST_TARGET), -1 - by_signs)
    return Charge(SLOPE * each, free), by_signs, targets


def _after(count: int, terms: Terms) -> int:
    """The term for the points follows those that are learned."""
    return POINTS_OF_TERM.get(terms.item(count), UNKNOWN) if count < len(terms) else UNKNOWN
