"""Measures, in percent. A margin above 0 means spam. A measure that lacks a class it needs is NaN."""

import math
from typing import NamedTuple

import numpy as np

from milterd.core.arrays import Floats, Mask
from milterd.core.models.ilm_tree import HAM_RECALL


class Figures(NamedTuple):
    accuracy: float
    auc: float
    ham_flagged: float
    spam_missed: float
    spam_recall: float  # at the cut that keeps HAM_RECALL of the ham


def figures(margins: Floats, is_spam: Mask) -> Figures:
    ham, spam = np.sort(margins[~is_spam]), margins[is_spam]
    auc = recall = math.nan
    if len(ham) and len(spam):
        auc = 50 * float((ham.searchsorted(spam) + ham.searchsorted(spam, "right")).mean()) / len(ham)
        recall = percent(spam > ham[-1 - int(len(ham) * (1 - HAM_RECALL))])
    return Figures(percent((margins > 0) == is_spam), auc, percent(ham > 0), percent(spam <= 0), recall)


def percent(mask: Mask) -> float:
    return 100 * float(mask.mean()) if len(mask) else math.nan


def error_curve(margins: Floats, is_spam: Mask) -> tuple[Floats, Floats]:
    """The ROC curve, as ham flagged and spam missed at every cut."""
    cuts, ham, spam = np.unique(margins), np.sort(margins[~is_spam]), np.sort(margins[is_spam])
    return 100 * (1 - ham.searchsorted(cuts) / max(len(ham), 1)), 100 * spam.searchsorted(cuts) / max(
        len(spam), 1
    )
