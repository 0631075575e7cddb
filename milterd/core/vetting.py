"""The checks that a new model must pass before it is published. Each returns the reason, or None."""

from collections.abc import Callable, Sequence

import numpy as np

from milterd.core.types import Lesson, Model, Opinion, Terms

Scorer = Callable[[Terms], Opinion]

SAMPLE = 40  # of each class: enough to see a clear fall, at less than the cost of the fit
MORE_WRONG, MORE_WRONG_PART = 5, 0.2


def unsound(model: Model) -> str | None:
    numbers = [np.array(v) for v in model.values.values() if isinstance(v, float)]
    if all(np.isfinite(a).all() for a in (*numbers, *model.arrays.values()) if a.dtype.kind == "f"):
        return None
    return "it holds numbers that are not finite"


def clearly_worse(new: Scorer, old: Scorer, lessons: Sequence[Lesson]) -> str | None:
    """Compares them on labels spread evenly over the lessons."""
    sample = []
    for is_spam in (False, True):
        labels = [x for x in lessons if x.evidence.is_label and x.evidence.is_spam == is_spam]
        sample += labels[:: len(labels) // SAMPLE + 1]
    margin = max(MORE_WRONG, MORE_WRONG_PART * len(sample))
    wrong = _misjudged(new, sample)
    if wrong >= margin and wrong - (before := _misjudged(old, sample)) >= margin:
        return f"it misjudges {wrong} of {len(sample)} labelled messages, and the current model {before}"
    return None


def _misjudged(score: Scorer, lessons: Sequence[Lesson]) -> int:
    """A score that is not a number is wrong for either class."""
    return sum(not score(x.terms).log_odds * (1 if x.evidence.is_spam else -1) > 0 for x in lessons)
