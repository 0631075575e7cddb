"""Finds terms in the site's table in a fixed number of steps, where a binary search takes twenty.

It is a perfect hash, as in Pibiri and Trani's PTHash: each small bucket of terms has a factor of its
own, which sends them to slots that no other term has.
"""

from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Terms

Numbers: TypeAlias = NDArray[np.int64]

# 2**64 over the golden ratio. Any two terms, multiplied by it, lie more than a billion apart.
SPREAD = np.array(0x9E3779B97F4A7C15 - (1 << 64))
SLOTS_A_TERM, SLOTS_A_BUCKET = 2, 4
BUCKET_SIZES = (8, 5, 3, 1)  # large buckets go first, while most slots are free
MAX_TRIES = 500


def index_of(terms: Terms) -> tuple[Numbers, Numbers] | None:
    """Factors and slots. None if the terms were chosen to crowd into one bucket."""
    keys = terms * SPREAD
    slots = np.zeros(2 * SLOTS_A_BUCKET << (SLOTS_A_TERM * len(terms) // 8).bit_length(), np.int64)
    factors, owners = np.zeros(len(slots) // SLOTS_A_BUCKET, np.int64), np.zeros(len(slots), np.int32)
    buckets = (keys >> _shift(len(factors))) % len(factors)
    sizes = np.bincount(buckets)[buckets]
    for least in BUCKET_SIZES:
        waiting = ((sizes >= least) & (factors[buckets] == 0)).nonzero()[0]
        for factor in np.arange(1 << 20, (1 << 20) + MAX_TRIES) ** 3 * SPREAD | 1:
            if not len(waiting):
                break
            wanted, theirs = keys[waiting] * factor >> _shift(len(slots)), buckets[waiting]
            owners[wanted] = waiting
            factors[theirs] = factor
            factors[theirs[(owners[wanted] != waiting) | (slots[wanted] != 0)]] = 0
            fits = factors[theirs] != 0
            slots[wanted[fits]] = keys[waiting[fits]] + waiting[fits] + 1
            waiting = waiting[~fits]
        if len(waiting):
            return None
    return factors, slots


def places_in(factors: Numbers, slots: Numbers, terms: Terms) -> Numbers:
    """Each term's place, counted from 1. For any other term, a number outside the table."""
    keys = terms.astype(np.int64)
    keys *= SPREAD
    wanted = factors.take(keys >> _shift(len(factors)))
    wanted *= keys
    wanted >>= _shift(len(slots))
    places = slots.take(wanted)
    places -= keys
    return places


@cache
def _shift(size: int) -> Numbers:
    """Leaves as many top bits as index a table. Half are negative, and count from its end."""
    return np.array(65 - size.bit_length())
