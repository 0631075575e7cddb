"""Sets how sure the starter must be before it flags, from mail that it has not seen.

Each source in turn is left out and scored by a starter that has learned the others. The cut goes where
every source's real wanted mail is spared, since the next user's mail may be like any of them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.linear_model import LogisticRegression

from bench.starter.packages import PACKAGES
from bench.starter.sources import Sample
from milterd.core.arrays import Floats
from milterd.core.models.types import Model
from milterd.core.policy import DEFAULT_CUT
from milterd.core.scorer import Scorer

FLAGGED = 0.01  # the most of any source's wanted mail, though one message is always allowed
MARGIN = 0.8  # log odds above that, for the kinds of mail that no source has
# Phrases and model-written samples are not mail as anyone receives it.
NOT_REAL = {"written", *PACKAGES} - {"flufl"}

Scores: TypeAlias = Mapping[tuple[str, bool], Floats]  # by source, and whether it is spam


class Caution(NamedTuple):
    """From the fitted log odds to the served ones."""

    slope: float
    shift: float

    def flagged(self, scores: Floats) -> int:
        return int(np.count_nonzero(self.slope * scores + self.shift >= DEFAULT_CUT))


def scores_of(model: Model, samples: Sequence[Sample]) -> Iterator[tuple[Sample, float]]:
    opinions = Scorer(model).opinions([sample.terms for sample in samples])
    return zip(samples, (opinion.log_odds for opinion in opinions), strict=True)


def held_out(
    samples: Sequence[Sample], fit: Callable[[Sequence[Sample]], Model]
) -> Iterator[tuple[Sample, float]]:
    for part in dict.fromkeys(sample[:2] for sample in samples):
        model = fit([sample for sample in samples if sample[:2] != part])
        yield from scores_of(model, [sample for sample in samples if sample[:2] == part])


def by_source(scored: Iterator[tuple[Sample, float]]) -> Scores:
    scores: dict[tuple[str, bool], list[float]] = {}
    for sample, score in scored:
        scores.setdefault((sample.source, sample.lesson.evidence.is_spam), []).append(score)
    return {key: np.sort(values) for key, values in scores.items()}


def caution_for(scores: Scores) -> Caution:
    slope = _slope(scores)
    wanted = [
        values for (source, is_spam), values in scores.items() if not is_spam and source not in NOT_REAL
    ]
    cut = max(float(values[-1 - max(int(FLAGGED * len(values)), 1)]) for values in wanted)
    return Caution(slope, DEFAULT_CUT - MARGIN - slope * cut)


def _slope(scores: Scores) -> float:
    """Platt's scaling, with the same say for each source."""
    labels = np.concatenate([np.full(len(values), is_spam) for (_, is_spam), values in scores.items()])
    weights = np.concatenate([np.full(len(values), 100 / len(values)) for values in scores.values()])
    fitted = LogisticRegression().fit(np.concatenate(list(scores.values()))[:, None], labels, weights)
    return float(fitted.coef_[0, 0])
