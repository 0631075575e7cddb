"""Medlock's (2006) tree of fields: a posterior at each leaf, interpolated, and the tuning of its settings."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from milterd.core.arrays import Floats, Mask, Terms
from milterd.core.models import margins
from milterd.core.models.ilm_ngrams import Counts, LanguageModel, Text, count, estimate

FIELDS = ("subject", "body", "headers")
HAM_RECALL = 0.995  # the slides' constraint

FOLDS = 5
ENOUGH_HELD_OUT = 3000  # messages; a large site needs fewer than all the folds
CUTOFFS = (0, 1, 2)
UNSEEN = (1e-9, 1e-8, 1e-7, 1e-6)
BIASES = np.arange(0, 8, 0.5)
WEIGHT_STEPS = 10
BYTES_AN_NGRAM = 12

Fields = Sequence[Terms]  # one message: its words, for each of FIELDS
Leaves = list[list[LanguageModel]]  # by field; then ham, spam


class Tuning(NamedTuple):
    prior: float  # log odds of spam
    unseen_in_ham: float  # log probability of a word that the model lacks
    unseen_in_spam: float
    weights: Sequence[float]  # of FIELDS

    def leaf_odds(self, evidence: Floats) -> Floats:
        """Each leaf's posterior, as log odds of spam. `evidence` is from `evidence_of`."""
        return np.asarray(self.prior + evidence @ np.array([1, -self.unseen_in_ham, self.unseen_in_spam]))

    def odds(self, evidence: Floats) -> Floats:
        return interpolate(self.leaf_odds(evidence), self.weights)


class Tree(NamedTuple):
    leaves: Leaves
    tuning: Tuning


def interpolate(odds: Floats, weights: Sequence[float]) -> Floats:
    """The weighted mean of the probabilities on the last axis, from and to log odds without rounding to 1."""
    used = np.flatnonzero(weights)
    log_weights, odds = np.log(np.array(weights)[used]), odds[..., used]
    spam, ham = (np.logaddexp.reduce(log_weights - np.logaddexp(0, x), axis=-1) for x in (-odds, odds))
    return np.asarray(spam - ham)


def word_evidence(leaf: Sequence[LanguageModel], text: Text) -> Floats:
    """Shape (words, 3): log P(word | spam) - log P(word | ham); unseen in ham; unseen in spam."""
    (in_ham, new_to_ham), (in_spam, new_to_spam) = (model.read(text) for model in leaf)
    return np.column_stack((in_spam - in_ham, new_to_ham, new_to_spam))


def evidence_of(leaves: Leaves, messages: Sequence[Fields]) -> Floats:
    """Shape (messages, fields, 3): `word_evidence`, summed over each field."""
    evidence = np.zeros((len(messages), len(FIELDS), 3))
    for field, leaf in enumerate(leaves):
        text = Text.of([message[field] for message in messages])
        np.add.at(evidence[:, field], text.owners, word_evidence(leaf, text))
    return evidence


def grow(
    messages: Sequence[Fields], is_spam: Mask, weights: Floats, bigrams: bool, max_bytes: float
) -> tuple[Tree, Mask, Floats]:
    """The tuned tree, which messages were held out in tuning, and their log odds then.

    Needs two messages of each class.
    """
    counts = _count(messages, is_spam, weights, np.ones(len(messages), bool))
    rare = _rarity_to_fit(counts, bigrams, max_bytes)
    cutoffs = [rare + cutoff for cutoff in CUTOFFS] if bigrams else [math.inf]
    held = np.zeros(len(messages), bool)
    evidence = np.zeros((len(cutoffs), len(messages), len(FIELDS), 3))
    for fold in margins.folds_of(is_spam, FOLDS):
        if fold.any() and held.sum() < ENOUGH_HELD_OUT:
            held |= fold
            rest, tested = _count(messages, is_spam, weights, ~fold), list(itertools.compress(messages, fold))
            for i, cutoff in enumerate(cutoffs):
                evidence[i, fold] = evidence_of(_estimate(rest, cutoff, rare), tested)
    prior = math.log(weights[is_spam].sum() / weights[~is_spam].sum())
    learned = [all(len(in_class.words) for in_class in field) for field in counts]
    tuned = [_tune(part[held], is_spam[held], prior, learned) for part in evidence]
    best = min(range(len(cutoffs)), key=lambda i: tuned[i][0])
    tuning = tuned[best][1]
    return Tree(_estimate(counts, cutoffs[best], rare), tuning), held, tuning.odds(evidence[best, held])


def shortfalls(votes: Floats, is_spam: Mask) -> Floats:
    """How badly each row of votes (2 * P(spam) - 1) does on held-out mail.

    First by ham lost beyond the constraint, then by spam missed, then by how near the votes are to right.
    """
    excess = np.maximum((votes[:, ~is_spam] > 0).sum(axis=1) - int((~is_spam).sum() * (1 - HAM_RECALL)), 0)
    missed = (votes[:, is_spam] <= 0).sum(axis=1)
    squared_error = (((votes + 1) / 2 - is_spam) ** 2).mean(axis=1)
    return np.asarray(excess * (len(is_spam) + 1) + missed + squared_error)


def _tune(evidence: Floats, is_spam: Mask, prior: float, learned: Sequence[bool]) -> tuple[float, Tuning]:
    mixtures = np.array(list(_mixtures(learned)))
    results = []
    for unseen, bias in itertools.product(np.log(UNSEEN).tolist(), BIASES.tolist()):
        tuning = Tuning(prior, unseen, unseen - bias, ())
        losses = shortfalls(mixtures @ np.tanh(tuning.leaf_odds(evidence).T / 2), is_spam)
        results.append((float(losses.min()), tuning._replace(weights=mixtures[losses.argmin()].tolist())))
    return min(results)


def _mixtures(learned: Sequence[bool]) -> Iterator[list[float]]:
    """Weights that sum to 1. A field that had no words to learn from gets none, unless all had none."""
    choices = [range(WEIGHT_STEPS + 1) if known or not any(learned) else range(1) for known in learned]
    for steps in itertools.product(*choices):
        if sum(steps) == WEIGHT_STEPS:
            yield [step / WEIGHT_STEPS for step in steps]


def _count(messages: Sequence[Fields], is_spam: Mask, weights: Floats, chosen: Mask) -> list[list[Counts]]:
    classes = [np.flatnonzero(chosen & (is_spam == spam)).tolist() for spam in (False, True)]
    return [
        [count(Text.of([messages[i][field] for i in members]), weights[members]) for members in classes]
        for field in range(len(FIELDS))
    ]


def _vocabulary(field: Sequence[Counts], rare: float) -> Terms:
    """The words that either class has more often than `rare`. Both keep them, or pruning would be a vote."""
    return np.union1d(*(counts.words[counts.word_counts > rare] for counts in field))


def _estimate(counts: list[list[Counts]], cutoff: float, rare: float) -> Leaves:
    vocabularies = [_vocabulary(field, rare) for field in counts]
    return [[estimate(c, cutoff, words) for c in f] for f, words in zip(counts, vocabularies, strict=True)]


def _rarity_to_fit(counts: list[list[Counts]], bigrams: bool, max_bytes: float) -> float:
    """The frequency up to which n-grams have to go, for the tree to fit."""
    rare = 0
    while max_bytes < math.inf:
        models = itertools.chain(*_estimate(counts, rare if bigrams else math.inf, rare))
        if BYTES_AN_NGRAM * sum(len(model.words) + len(model.pairs) for model in models) <= max(max_bytes, 0):
            break
        rare += 1 + rare // 4
    return rare
