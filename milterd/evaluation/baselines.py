"""The classifiers that the papers compare themselves with, on word counts. Needs the `evaluate` extra.

nb: multinomial naive Bayes. me: maximum entropy. bw: balanced Winnow. svm: linear SVM.
blr: Bayesian logistic regression. With "-ssl" a classifier labels a mailbox and learns anew from that alone.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from milterd.core.arrays import Floats, Mask, Terms
from milterd.core.models.margins import folds_of, smaller_class
from milterd.evaluation.corpus import FEWEST, Corpus, Item
from milterd.evaluation.metrics import figures
from milterd.evaluation.scores import Scores

UNIT_LENGTH = ("svm", "blr")
WINNOW_ROUNDS, WINNOW_STEP, WINNOW_COOLING, WINNOW_MARGIN = 30, 0.5, 0.5, 0.1

Hyperplane = tuple[Floats, float]


@dataclass(frozen=True)
class Baseline:
    name: str
    corpus: Corpus
    vocabulary: Terms
    hyperplane: Hyperplane

    @classmethod
    def trained(cls, name: str, corpus: Corpus) -> "Baseline":
        vocabulary = np.unique(np.concatenate([item.bag.words for item in corpus.items]))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fit = FITS[name.removesuffix("-ssl")]
            return cls(name, corpus, vocabulary, fit(_rows(name, corpus.items, vocabulary), corpus.is_spam))

    def scores(self, items: Sequence[Item]) -> Scores:
        weights, bias = self.hyperplane
        return Scores(_rows(self.name, items, self.vocabulary) @ weights + bias)

    def adapted(self, labelled: Corpus, unlabelled: Sequence[Item]) -> "Baseline":
        """Labelled mail simply joins the training set."""
        taught = self.trained(self.name, self.corpus + labelled) if len(labelled) else self
        if not self.name.endswith("-ssl") or not unlabelled:
            return taught
        guessed = Corpus(labelled.name, unlabelled, taught.scores(unlabelled).margins > 0)
        return self.trained(self.name, guessed) if smaller_class(guessed.is_spam) >= FEWEST else taught


def count_matrix(items: Sequence[Item], vocabulary: Terms) -> Any:
    """Sparse, a row a message. Words outside the sorted vocabulary are left out."""
    words, counts = (np.concatenate(part) for part in zip(*(item.bag for item in items), strict=True))
    rows = np.repeat(np.arange(len(items), dtype=np.int32), [len(item.bag.words) for item in items])
    columns = vocabulary.searchsorted(words).clip(max=len(vocabulary) - 1).astype(np.int32)
    known = vocabulary[columns] == words
    return csr_array((counts[known], (rows[known], columns[known])), (len(items), len(vocabulary)))


def _rows(name: str, items: Sequence[Item], vocabulary: Terms) -> Any:
    counts = count_matrix(items, vocabulary)
    return normalize(counts) if name.startswith(UNIT_LENGTH) else counts


def naive_bayes(rows: Any, is_spam: Mask) -> Hyperplane:
    model = MultinomialNB().fit(rows, is_spam)
    return np.diff(model.feature_log_prob_, axis=0)[0], float(np.diff(model.class_log_prior_)[0])


def maximum_entropy(rows: Any, is_spam: Mask) -> Hyperplane:
    return _linear(_logistic(1.0), rows, is_spam)


def svm(rows: Any, is_spam: Mask) -> Hyperplane:
    return _tuned(lambda c: LinearSVC(C=c, loss="hinge", random_state=0), (0.1, 1, 10), rows, is_spam)


def bayesian_logistic(rows: Any, is_spam: Mask) -> Hyperplane:
    return _tuned(_logistic, (1, 10, 100, 1000), rows, is_spam)


def balanced_winnow(rows: Any, is_spam: Mask) -> Hyperplane:
    """scikit-learn has none. After a mistake or a near miss, the message's words gain weight in its class
    and lose it in the other. The last column is a bias that every message has.
    """
    weights, step = np.ones((2, rows.shape[1] + 1)), WINNOW_STEP
    messages = [
        (np.append(rows.indices[start:end], -1), np.append(rows.data[start:end], 1), int(label))
        for start, end, label in zip(rows.indptr, rows.indptr[1:], is_spam, strict=False)
    ]
    for _ in range(WINNOW_ROUNDS):
        mistakes = 0
        for words, counts, label in messages:
            right, wrong = weights[label], weights[1 - label]
            if right[words] @ counts < (1 + WINNOW_MARGIN) * (wrong[words] @ counts):
                right[words] *= 1 + step
                wrong[words] *= 1 - step
                mistakes += 1
        step *= 1 - WINNOW_COOLING
        if not mistakes:
            break
    difference = weights[1] - weights[0]
    return difference[:-1], float(difference[-1])


def _logistic(variance: float) -> Any:
    """The most probable weights under a Gaussian prior."""
    return LogisticRegression(C=variance, solver="liblinear", random_state=0)


def _linear(estimator: Any, rows: Any, is_spam: Mask) -> Hyperplane:
    model = estimator.fit(rows, is_spam)
    return model.coef_[0], float(model.intercept_[0])


def _tuned(make: Callable[[float], Any], settings: Sequence[float], rows: Any, is_spam: Mask) -> Hyperplane:
    """With the setting that does best on a held-out quarter of the training mail."""
    held = folds_of(is_spam, 4)[1]

    def quality(setting: float) -> tuple[float, float]:
        weights, bias = _linear(make(setting), rows[~held], is_spam[~held])
        return figures(rows[held] @ weights + bias, is_spam[held])[:2]

    return _linear(make(max(settings, key=quality)), rows, is_spam)


FITS = {"nb": naive_bayes, "me": maximum_entropy, "bw": balanced_winnow, "svm": svm, "blr": bayesian_logistic}
