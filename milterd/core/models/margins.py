"""What the papers' methods need in order to serve mail, on which the papers are silent.

Such a method gives a margin: above 0 for spam, in units of its own. The margin is turned into log odds
so that the method's own line falls on the default threshold, and the order of messages is kept.
"""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Floats, Mask
from milterd.core.models.types import Lesson
from milterd.core.policy import DEFAULT_CUT

PERSONAL_MINIMUM = 20  # messages of each class
TIE = 1e-9  # a message exactly on the line is ham
STEEPNESSES = np.geomspace(0.05, 20, 61)

Key = TypeVar("Key", np.uint32, np.uint64)


def labelled(lessons: Sequence[Lesson]) -> list[Lesson]:
    return [lesson for lesson in lessons if lesson.evidence.is_label]


def spam_mask(lessons: Sequence[Lesson]) -> Mask:
    return np.array([lesson.evidence.is_spam for lesson in lessons], bool)


def weights_of(lessons: Sequence[Lesson]) -> Floats:
    return np.array([lesson.weight for lesson in lessons], float)


def smaller_class(is_spam: Mask) -> int:
    return int(min(is_spam.sum(), (~is_spam).sum()))


def folds_of(is_spam: Mask, count: int) -> list[Mask]:
    """Parts to hold out, each with its share of both classes."""
    place_in_class = np.where(is_spam, np.cumsum(is_spam), np.cumsum(~is_spam))
    return [place_in_class % count == fold for fold in range(count)]


def fit_steepness(margins: Floats, is_spam: Mask) -> float:
    """The likeliest `steepness` for held-out margins.

    The targets stop short of 0 and 1 (Platt, 1999), so that a few easy messages do not make it certain.
    """
    targets = np.where(is_spam, 1 - 1 / (is_spam.sum() + 2), 1 / ((~is_spam).sum() + 2))
    log_odds = DEFAULT_CUT + STEEPNESSES[:, None] * np.arcsinh(margins)
    return float(STEEPNESSES[(np.logaddexp(0, log_odds) - targets * log_odds).sum(axis=1).argmin()])


def calibrated(margin: float, steepness: float) -> float:
    """asinh tames margins that grow without bound with a message's length or its rare words."""
    return DEFAULT_CUT + steepness * math.asinh(margin) - TIE


def flaw_in_table(keys: NDArray[Key], key_type: type[Key], *columns: Floats) -> str | None:
    """What would make a search in a stored table go wrong."""
    if keys.dtype != key_type or np.count_nonzero(keys[1:] < keys[:-1]):
        return "its terms are not sorted whole numbers"
    if any(column.shape != keys.shape for column in columns):
        return "its weights do not match its terms"
    return None
