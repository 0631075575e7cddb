"""Which messages hold which terms: a sparse matrix of ones, with the two products that fitting needs."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Floats, Mask, Terms
from milterd.core.models.default.line import length_of
from milterd.core.places import places_among
from milterd.core.text.terms import distinct

ENTRIES_AT_ONCE = 1 << 16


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
        by_term = by_term.astype(np.float32, copy=False)
        return np.concatenate([part.sum_entries(part.spread_terms(by_term)) for _, part in self.parts()])

    def regressed(self, weights: Floats) -> Floats:
        """Each message's score from a regression's weights."""
        return self.sum_by_message(weights) / self.lengths

    def sum_by_term(self, by_message: Floats | Mask) -> Floats:
        sums, by_message = np.zeros(len(self.terms)), by_message.astype(np.float64, copy=False)
        for messages, part in self.parts():
            np.add.at(sums, part.columns, by_message[messages].repeat(part.sizes))
        return sums.astype(np.float32)

    def parts(self) -> Iterator[tuple[slice, "Incidence"]]:
        """A run of messages at a time, since new memory for all their entries costs more than the sums."""
        firsts = self.starts.searchsorted(np.arange(0, len(self.columns), ENTRIES_AT_ONCE)).tolist()
        for first, end in pairwise(dict.fromkeys([*firsts, len(self.starts)])):
            starts, sizes = self.starts[first:end], self.sizes[first:end]
            columns = self.columns[starts[0] : starts[-1] + sizes[-1]]
            part = Incidence(self.terms, columns, sizes, starts - starts[0], self.lengths[first:end])
            yield slice(first, end), part


def incidence_of(messages: Sequence[Terms]) -> Incidence:
    sizes = np.fromiter(map(len, messages), np.intp, len(messages))
    entries = np.concatenate(messages)
    terms = distinct(entries.copy())
    return _laid_out(terms, places_among(terms, entries), sizes)


def _laid_out(terms: Terms, columns: NDArray[np.intp], sizes: NDArray[np.intp]) -> Incidence:
    return Incidence(terms, columns, sizes, sizes.cumsum() - sizes, length_of(sizes.astype(np.float32)))
