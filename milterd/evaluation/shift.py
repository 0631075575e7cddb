"""Sections 6.4 and 6.5 of Junejo and Karim: how far two sets of mail differ. Needs the `evaluate` extra."""

import numpy as np
from sklearn.metrics.pairwise import cosine_similarity

from milterd.core.arrays import Floats, Terms
from milterd.core.models.dtwc_pools import count_terms
from milterd.evaluation.baselines import count_matrix
from milterd.evaluation.corpus import SEED, Corpus


def divergences(training: Corpus, test: Corpus) -> tuple[float, float]:
    """The paper's Kullback-Leibler divergence and total variation: means over all words and both classes."""
    vocabulary = _vocabulary(training, test)
    here, there = (_probabilities(corpus, vocabulary) for corpus in (training, test))
    return float((here * np.log(here / there)).mean()), float(abs(here - there).mean())


def _probabilities(corpus: Corpus, vocabulary: Terms) -> Floats:
    # A message without weight brings in the words that only the other set has.
    messages = [*(item.bag.words for item in corpus.items), vocabulary]
    counts = count_terms(messages, np.append(corpus.is_spam, False), np.append(np.ones(len(corpus)), 0))
    return np.array(counts.probabilities())


def _vocabulary(*corpora: Corpus) -> Terms:
    return np.unique(np.concatenate([item.bag.words for corpus in corpora for item in corpus.items]))


def swapped(training: Corpus, test: Corpus, count: int) -> tuple[Corpus, Corpus]:
    """Each set gives the other `count` of its messages, drawn at random."""
    random = np.random.default_rng(SEED)
    training, test = (corpus[random.permutation(len(corpus))] for corpus in (training, test))
    return (training[count:] + test[:count]).shuffled(), test[count:] + training[:count]


def grayness(first: Corpus, second: Corpus) -> Floats:
    """For each message of both mailboxes, its greatest cosine with one that the other labelled otherwise."""
    vocabulary = _vocabulary(first, second)
    cosines = cosine_similarity(count_matrix(first.items, vocabulary), count_matrix(second.items, vocabulary))
    cosines *= first.is_spam[:, None] != second.is_spam
    return np.append(cosines.max(axis=1), cosines.max(axis=0))
