"""Medlock's (2006) language model of one field in one class: bigrams that back off to unigrams (Katz).

A word that the model has never seen is only counted here. What it costs is tuned later, for each class.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Floats, Mask, Terms

OMEGA = 0.99  # the ceiling on the share of its count that an n-gram keeps


class Text(NamedTuple):
    """One field of several messages, end to end."""

    words: Terms
    owners: NDArray[np.intp]  # for each word, the number of its message
    messages: int

    @classmethod
    def of(cls, fields: Sequence[Terms]) -> "Text":
        owners = np.repeat(np.arange(len(fields)), [len(field) for field in fields])
        return cls(np.concatenate(fields), owners, len(fields))

    def pairs(self) -> tuple[NDArray[np.uint64], NDArray[np.intp]]:
        """Each two neighbours within a message as one number, and the place of the second."""
        second = np.flatnonzero(self.owners[1:] == self.owners[:-1]) + 1
        return self.words[second - 1].astype(np.uint64) << np.uint64(32) | self.words[second], second


class Counts(NamedTuple):
    words: Terms
    word_counts: Floats
    pairs: NDArray[np.uint64]
    pair_counts: Floats


class LanguageModel(NamedTuple):
    """Probabilities are logarithms."""

    words: Terms  # sorted
    unigrams: Floats  # P(word)
    backoffs: Floats  # alpha(word)
    pairs: NDArray[np.uint64]  # sorted
    bigrams: Floats  # P(second | first)

    def read(self, text: Text) -> tuple[Floats, Mask]:
        """For each word, its probability after the word before, and whether it is unseen.

        An unseen word's figure lacks the unseen estimate, which the caller adds.
        """
        place, seen = _find(self.words, text.words)
        chances, backoffs = np.zeros(len(seen)), np.zeros(len(seen))
        chances[seen], backoffs[seen] = self.unigrams[place], self.backoffs[place]
        pairs, second = text.pairs()
        chances[second] += backoffs[second - 1]
        place, listed = _find(self.pairs, pairs)
        chances[second[listed]] = self.bigrams[place]
        return chances, ~seen


def _find(
    keys: NDArray[np.uint32 | np.uint64], wanted: NDArray[np.uint32 | np.uint64]
) -> tuple[NDArray[np.intp], Mask]:
    """The places of those that are among the sorted keys, and which those are."""
    place = keys.searchsorted(wanted)
    found = place < len(keys)
    found[found] = keys[place[found]] == wanted[found]
    return place[found], found


def count(text: Text, weights: Floats) -> Counts:
    """`weights` has one figure a message."""
    weight = weights[text.owners]
    words, word_place = np.unique(text.words, return_inverse=True)
    all_pairs, second = text.pairs()
    pairs, pair_place = np.unique(all_pairs, return_inverse=True)
    word_counts, pair_counts = np.bincount(word_place, weight), np.bincount(pair_place, weight[second])
    return Counts(words, word_counts.astype(float), pairs, pair_counts.astype(float))


def discounts(frequencies: Floats) -> Floats:
    """Confidence discounting: d(r) = r / R * omega, at most omega. R counts the distinct frequencies."""
    distinct = max(len(np.unique(np.ceil(frequencies))), 1)
    return np.minimum(frequencies / distinct, 1) * OMEGA


def estimate(counts: Counts, cutoff: float, vocabulary: Terms) -> LanguageModel:
    """Keeps the words in `vocabulary`, and their pairs that are more frequent than `cutoff`.

    An infinite cutoff makes a unigram model.
    """
    known = _find(vocabulary, counts.words)[1]
    words, frequencies = counts.words[known], counts.word_counts[known]
    unigrams = discounts(counts.word_counts)[known] * frequencies / counts.word_counts.sum()
    kept = np.flatnonzero(counts.pair_counts > cutoff)
    for shift in (32, 0):
        kept = kept[_find(words, (counts.pairs[kept] >> np.uint64(shift)).astype(np.uint32))[1]]
    pairs = counts.pairs[kept]
    first, second = (words.searchsorted((pairs >> np.uint64(s)).astype(np.uint32)) for s in (32, 0))
    bigrams = (discounts(counts.pair_counts) * counts.pair_counts)[kept] / frequencies[first]
    # What a word's bigrams leave over is spread over the words that have no bigram after it.
    left_over = 1 - np.bincount(first, bigrams, len(words))
    unlisted = 1 - np.bincount(first, unigrams[second], len(words))
    return LanguageModel(words, _log(unigrams), _log(left_over / unlisted), pairs, _log(bigrams))


def _log(values: Floats) -> Floats:
    return np.log(values).astype(np.float32)
