"""The local and global models of Junejo and Karim (2012), sections 4.2 and 4.3. Equation numbers are theirs.

docs/papers.md says how the unclear passages are read.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milterd.core.arrays import Floats, Mask, Terms

# From e^-4 to e^4, nearest to 1 first: of lines with equal error, the one closest to equation 9 wins.
SLOPES = np.exp(np.array(sorted(range(-80, 81), key=abs)) / 20)


class Selection(NamedTuple):
    """Which terms are significant. The defaults keep every term that leans either way."""

    ratio: float = 1.0  # t
    difference: float = 0.0  # t'
    max_terms: int | None = None  # raises t' as far as it takes


class TermCounts(NamedTuple):
    """How many messages of each class hold each term."""

    terms: Terms
    spam: Floats
    ham: Floats
    spam_messages: float
    ham_messages: float

    def plus(self, new: "TermCounts") -> "TermCounts":
        """The incremental update of section 4.4: earlier messages are not needed again."""
        terms, place = np.unique(np.concatenate((self.terms, new.terms)), return_inverse=True)
        return TermCounts(
            terms,
            np.bincount(place, np.concatenate((self.spam, new.spam))).astype(float),
            np.bincount(place, np.concatenate((self.ham, new.ham))).astype(float),
            self.spam_messages + new.spam_messages,
            self.ham_messages + new.ham_messages,
        )

    def probabilities(self) -> tuple[Floats, Floats]:
        """p(term | spam) and p(term | ham). In place of 0 stands one message out of both classes."""
        small = 1 / (self.spam_messages + self.ham_messages)
        return np.maximum(self.spam / self.spam_messages, small), np.maximum(
            self.ham / self.ham_messages, small
        )


class TermWeights(NamedTuple):
    """The local model."""

    terms: Terms  # sorted
    risks: Floats  # equation 6, negated for ham terms

    def of(self, terms: Terms) -> Floats:
        """0 for a term that is not significant."""
        if not len(self.terms):
            return np.zeros(len(terms))
        place = np.minimum(self.terms.searchsorted(terms), len(self.terms) - 1)
        return np.where(self.terms[place] == terms, self.risks[place], 0).astype(float)

    def pools(self, terms: Terms) -> tuple[float, float]:
        """Equations 7 and 8. The sums run over the filter's vocabulary, so other terms do not count."""
        risks = self.of(terms)
        voters = max(int(np.count_nonzero(risks)), 1)
        return float(risks[risks > 0].sum()) / voters, abs(float(risks[risks < 0].sum())) / voters

    def points(self, messages: Sequence[Terms]) -> Floats:
        """Shape (messages, 2): the spam pool and the ham pool."""
        return np.array([self.pools(terms) for terms in messages]).reshape(-1, 2)


class Line(NamedTuple):
    """The global model."""

    slope: float
    bias: float

    def margin(self, spam_pool: float, ham_pool: float) -> float:
        """Equation 10: above 0 for spam."""
        return self.slope * spam_pool - ham_pool + self.bias

    def margins(self, points: Floats) -> Floats:
        return np.array([self.margin(*point) for point in points.tolist()])


def count_terms(messages: Sequence[Terms], is_spam: Mask, weights: Floats) -> TermCounts:
    terms, place = np.unique(np.concatenate(messages), return_inverse=True)
    lengths = [len(message) for message in messages]
    spam, ham = weights * is_spam, weights * ~is_spam
    return TermCounts(
        terms,
        np.bincount(place, np.repeat(spam, lengths)).astype(float),
        np.bincount(place, np.repeat(ham, lengths)).astype(float),
        float(spam.sum()),
        float(ham.sum()),
    )


def weigh_terms(counts: TermCounts, selection: Selection) -> TermWeights:
    """Equations 3, 4 and 6. Needs messages of both classes."""
    in_spam, in_ham = counts.probabilities()
    risk, difference = np.maximum(in_spam / in_ham, in_ham / in_spam), abs(in_spam - in_ham)
    kept = np.flatnonzero((risk > selection.ratio) & (difference > selection.difference))
    if selection.max_terms is not None:
        kept = np.sort(kept[np.argsort(-difference[kept], kind="stable")[: selection.max_terms]])
    return TermWeights(counts.terms[kept], np.where(in_spam > in_ham, risk, -risk)[kept].astype(np.float32))


def fit_line(points: Floats, is_spam: Mask, weights: Floats) -> Line:
    """The line with the least training error: for each of SLOPES, every bias is tried."""
    least, best = np.inf, Line(1.0, 0.0)
    for slope in SLOPES:
        error, cut = _best_cut(slope * points[:, 0] - points[:, 1], is_spam, weights)
        if error < least:
            least, best = error, Line(float(slope), -cut)
        if error == 0:
            break
    return best


def _best_cut(values: Floats, is_spam: Mask, weights: Floats) -> tuple[float, float]:
    """The least error of "spam above the cut", and that cut: the middle of the widest gap that gives it."""
    order = np.argsort(values)
    edges = np.concatenate(([values.min() - 1], values[order], [values.max() + 1]))
    steps = np.where(is_spam, weights, -weights)[order]
    errors = (weights[~is_spam].sum() + np.concatenate(([0], np.cumsum(steps)))).round(6)
    gaps = np.diff(edges)
    errors[gaps <= 0] = np.inf  # no cut parts equal values
    gaps_at_best = np.where(errors == errors.min(), gaps, 0)
    place = np.flatnonzero(gaps_at_best == gaps_at_best.max())[
        -1
    ]  # of equal gaps the highest, which spares ham
    return float(errors[place]), float(edges[place] + gaps[place] / 2)
