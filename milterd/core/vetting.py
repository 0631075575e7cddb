"""The checks that a new model must pass before it is published. Each returns the reason, or None."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from milterd.core.arrays import Terms
from milterd.core.evidence import Evidence
from milterd.core.models.types import Lesson, Model, Opinion
from milterd.core.sharing import SHARED_SPAM

Scorer = Callable[[Sequence[Terms]], Sequence[Opinion]]

SAMPLE = 40  # of each class: enough to see a clear fall, at less than the cost of the fit
MORE_WRONG, MORE_WRONG_PART = 5, 0.2

SURE = 2.0  # log odds
SWAPPED_LEAST, SWAPPED_PART = 25, 0.6  # of each class


def unsound(model: Model) -> str | None:
    floats = (array for array in model.arrays.values() if array.dtype.kind == "f")
    if _are_finite(model.values.values()) and all(np.isfinite(array).all() for array in floats):
        return None
    return "it holds numbers that are not finite"


def _are_finite(values: Iterable[object]) -> bool:
    for value in values:
        if isinstance(value, float) and not math.isfinite(value):
            return False
        if isinstance(value, tuple) and not _are_finite(value):
            return False
    return True


def clearly_worse(new: Scorer, old: Scorer, lessons: Sequence[Lesson]) -> str | None:
    sample = _sample(lessons, is_spam=False) + _sample(lessons, is_spam=True)
    margin = max(MORE_WRONG, MORE_WRONG_PART * len(sample))
    wrong = _misjudged(new, sample)
    if wrong >= margin and wrong - (before := _misjudged(old, sample)) >= margin:
        return f"it misjudges {wrong} of {len(sample)} labelled messages, and the current model {before}"
    return None


def seems_swapped(old: Scorer, lessons: Sequence[Lesson]) -> str | None:
    """A batch of the old model's mistakes contradicts it too, but not where it is sure."""
    samples = [_sample(lessons, is_spam) for is_spam in (False, True)]
    if min(map(len, samples)) < SWAPPED_LEAST:
        return None
    if all(sum(_contradicted(old, sample)) > SWAPPED_PART * len(sample) for sample in samples):
        return "the current model is sure that most of this ham is spam, and most of this spam ham"
    return None


def credible(score: Scorer, labels: Sequence[Lesson]) -> list[Lesson]:
    """Of one user's labels, those that may teach the site, given the model of the other users.

    None do if it rules out most of them. Ham that it rules out still counts, since one user's odd but wanted
    mail should protect the others'. Spam that it rules out does not, so no one user gets others' ham flagged.
    """
    doubts = _contradicted(score, labels)
    if sum(doubts) > len(labels) / 2:
        return []
    return [x for x, is_doubted in zip(labels, doubts, strict=True) if not (is_doubted and _is_spam(x))]


def _is_spam(label: Lesson) -> bool:
    return label.evidence in SHARED_SPAM


def _contradicted(score: Scorer, labels: Sequence[Lesson]) -> list[bool]:
    return [agreement < -SURE for agreement in _agreements(score, labels)]


def _sample(lessons: Sequence[Lesson], is_spam: bool) -> list[Lesson]:
    kinds = {evidence for evidence in Evidence if evidence.is_label and evidence.is_spam == is_spam}
    labels = [x for x in lessons if x.evidence in kinds]
    count = min(len(labels), SAMPLE)
    return [labels[index * len(labels) // count] for index in range(count)]


def _agreements(score: Scorer, labels: Sequence[Lesson]) -> list[float]:
    opinions = score([label.terms for label in labels]) if labels else []
    return [
        opinion.log_odds * (1 if _is_spam(label) else -1)
        for label, opinion in zip(labels, opinions, strict=True)
    ]


def _misjudged(score: Scorer, lessons: Sequence[Lesson]) -> int:
    """A score that is not a number is wrong for either class."""
    return sum(not agreement > 0 for agreement in _agreements(score, lessons))
