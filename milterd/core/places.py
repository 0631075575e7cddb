"""Finds many terms in a sorted array, in a third of the time that a binary search for each would take."""

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Terms

FEWEST = 4000  # terms, below which making the table does not pay
MAX_SLOT_BITS = 23  # 32 MB
TERMS_AT_ONCE = 1 << 15  # their arrays fit the CPU's second cache

_SPREAD = np.array(0x9E3779B1, np.uint32)


def places_among(known: Terms, terms: Terms) -> NDArray[np.intp]:
    """For a term in `known`, which is sorted and distinct, its place. For any other term, some other's."""
    if len(terms) < max(FEWEST, len(known)):
        return known[:-1].searchsorted(terms)
    bits = min((8 * len(known)).bit_length(), MAX_SLOT_BITS)
    shift, table = np.array(32 - bits, np.uint32), np.zeros(1 << bits, np.int32)
    slots, numbers = known * _SPREAD >> shift, np.arange(len(known))
    table[slots] = numbers
    table[slots[table[slots] != numbers]] = -1  # several terms have this slot
    places = np.empty(len(terms), np.intp)
    for start in range(0, len(terms), TERMS_AT_ONCE):
        some = terms[start : start + TERMS_AT_ONCE]
        found = table.take(some * _SPREAD >> shift)
        unsure = (found < 0).nonzero()[0]
        found[unsure] = known[:-1].searchsorted(some.take(unsure))
        places[start : start + TERMS_AT_ONCE] = found
    return places
