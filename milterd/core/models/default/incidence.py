"""Which messages hold which terms: a sparse matrix of ones, with the two products that fitting needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Floats, Mask, Terms
from milterd.core.models.default.line import length_of


class Incidence(NamedTuple):
    """An entry is one term of one message. Entries are ordered by message, and no message is without one."""

    terms: Terms
    columns: NDArray[np.intp]  # each entry's place in `terms`
    sizes: NDArray[np.intp]  # by message, like the next two
    starts: NDArray[np.intp]
    lengths: Floats

    def only(self, is_kept: Mask) -> "Incidence":
        """With these entries alone."""
        sizes = np.add.reduceat(is_kept, self.starts, dtype=np.intp)
        return _laid_out(self.terms, self.columns[is_kept], sizes)

    def spread_terms(self, by_term: Floats | Mask) -> Floats:
        return by_term.astype(np.float32, copy=False).take(self.columns, mode="wrap")

    def spread_messages(self, by_message: Floats) -> Floats:
        return by_message.astype(np.float32, copy=False).repeat(self.sizes)

    def sum_entries(self, by_entry: Floats) -> Floats:
        sums: Floats = np.add.reduceat(by_entry, self.starts)
        return sums

    def sum_by_message(self, by_term: Floats | Mask) -> Floats:
        return self.sum_entries(self.spread_terms(by_term))

    def sum_by_term(self, by_message: Floats | Mask) -> Floats:
        sums = np.zeros(len(self.terms))
        np.add.at(sums, self.columns, by_message.astype(np.float64, copy=False).repeat(self.sizes))
        return sums.astype(np.float32)


def incidence_of(messages: Sequence[Terms]) -> Incidence:
    sizes = np.fromiter(map(len, messages), np.intp, len(messages))
    # Sorting each term with its place in one number is several times faster than np.unique's argsort.
    pairs = np.empty((sizes.sum(), 2), "<u4")
    pairs[:, 0], pairs[:, 1] = np.arange(len(pairs), dtype=np.uint32), np.concatenate(messages)
    pairs.view("<u8").ravel().sort()
    firsts = np.append(True, pairs[1:, 1] != pairs[:-1, 1]).nonzero()[0]
    columns = np.empty(len(pairs), np.intp)
    columns[pairs[:, 0]] = np.arange(len(firsts)).repeat(np.diff(firsts, append=len(pairs)))
    return _laid_out(pairs[firsts, 1].astype(np.uint32, copy=False), columns, sizes)


def _laid_out(terms: Terms, columns: NDArray[np.intp], sizes: NDArray[np.intp]) -> Incidence:
    return Incidence(terms, columns, sizes, sizes.cumsum() - sizes, length_of(sizes.astype(np.float32)))
