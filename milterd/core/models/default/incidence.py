"""Which messages hold which terms: a sparse matrix of ones, with the two products that fitting needs."""

from collections.abc import Sequence

import numpy as np

from milterd.core.arrays import Floats, Mask, Terms
from milterd.core.models.default.line import length_of


class Incidence:
    """An entry is one term of one message. Entries are ordered by message."""

    def __init__(self, messages: Sequence[Terms]) -> None:
        """For sums by message, none of them may be empty."""
        self.sizes = np.fromiter(map(len, messages), np.intp, len(messages))
        self.lengths = length_of(self.sizes.astype(np.float32))
        self._starts = self.sizes.cumsum() - self.sizes
        # Sorting each term with its place in one number is several times faster than np.unique's argsort.
        pairs = np.empty((self.sizes.sum(), 2), "<u4")
        pairs[:, 0], pairs[:, 1] = np.arange(len(pairs), dtype=np.uint32), np.concatenate(messages)
        pairs.view("<u8").ravel().sort()
        firsts = np.append(len(pairs) > 0, pairs[1:, 1] != pairs[:-1, 1]).nonzero()[0]
        self.terms: Terms = pairs[firsts, 1].astype(np.uint32, copy=False)
        self.frequencies = np.diff(firsts, append=len(pairs))
        self.columns = np.empty(len(pairs), np.intp)  # each entry's place in `terms`
        self.columns[pairs[:, 0]] = np.arange(len(firsts)).repeat(self.frequencies)

    def spread_terms(self, by_term: Floats | Mask) -> Floats:
        return by_term.astype(np.float32, copy=False).take(self.columns, mode="wrap")

    def spread_messages(self, by_message: Floats) -> Floats:
        return by_message.astype(np.float32, copy=False).repeat(self.sizes)

    def sum_entries(self, by_entry: Floats) -> Floats:
        sums: Floats = np.add.reduceat(by_entry, self._starts)
        return sums

    def sum_by_message(self, by_term: Floats | Mask) -> Floats:
        return self.sum_entries(self.spread_terms(by_term))

    def sum_by_term(self, by_message: Floats | Mask) -> Floats:
        sums = np.zeros(len(self.terms))
        np.add.at(sums, self.columns, by_message.astype(np.float64, copy=False).repeat(self.sizes))
        return sums.astype(np.float32)
