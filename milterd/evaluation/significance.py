"""Section 6.3 of Junejo and Karim: Wilcoxon's and Friedman's tests. Needs the `evaluate` extra."""

import numpy as np
from scipy import stats

from milterd.core.arrays import Floats

LEVEL = 0.05


def wilcoxon(first: Floats, second: Floats) -> float:
    """The two-sided p of the signed-rank test."""
    return float(stats.wilcoxon(first, second).pvalue) if np.any(first != second) else 1.0


def mean_ranks(figures: Floats) -> Floats:
    """`figures` has a row a data set and a column a method. The best method has the highest rank."""
    return np.asarray(stats.rankdata(figures, axis=1).mean(axis=0))


def friedman(figures: Floats) -> tuple[float, float]:
    """The statistic, corrected for ties, and its p. SciPy's own refuses two methods, which subsets need."""
    methods = figures.shape[1]
    deviations = stats.rankdata(figures, axis=1) - (methods + 1) / 2
    if not deviations.any():
        return 0.0, 1.0
    statistic = float((methods - 1) * (deviations.sum(axis=0) ** 2).sum() / (deviations**2).sum())
    return statistic, float(stats.chi2.sf(statistic, methods - 1))


def homogeneous_subsets(figures: Floats) -> list[list[int]]:
    """Stepwise step-down: the longest runs of methods, by rank, that the test cannot tell apart."""
    order = np.argsort(mean_ranks(figures), kind="stable").tolist()
    subsets: list[list[int]] = []
    reached = 0
    for start in range(len(order)):
        ends = range(len(order), start + 1, -1)
        end = next((end for end in ends if _alike(figures, order[start:end])), start + 1)
        if end > reached:
            subsets.append(order[start:end])
            reached = end
    return subsets


def _alike(figures: Floats, methods: list[int]) -> bool:
    _, p = friedman(figures[:, methods])
    return bool(1 - (1 - p) ** (figures.shape[1] / len(methods)) >= LEVEL)
