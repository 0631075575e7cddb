"""Finds the near-copies of corrected messages, so that a person's correction can hold at once.

One lesson among thousands may not move a verdict. So a corrected message leaves a sketch in the
overlay: a sample of its less common terms. Mail of similar size that holds most of them is a near-copy.
What follows from that depends on who sent the two, which is for the caller to judge.
"""

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Floats, Terms

SAMPLE, FEWEST_NEEDED = 24, 14
SIZE, NEEDED, IS_SPAM, SENDER = range(SAMPLE, SAMPLE + 4)  # the columns after the sample
SENDER_BYTES = 8
WIDTH = SENDER + SENDER_BYTES // 2
SKETCH_BYTES = 2 * WIDTH
MAX_SIZE_RATIO = 1.7
_IS_SAMPLE = (np.arange(WIDTH) < SAMPLE).astype(np.float32)

Sketches = NDArray[np.uint16]  # a term's low half is enough to tell it from a message's others


def sketch_of(terms: Terms, commonness: Floats, is_spam: bool, sender: bytes) -> Sketches:
    """Hash order is a random order, so the sample does not favour the one-off words that copies vary."""
    rarer = terms[np.argsort(commonness, kind="stable")[: max(SAMPLE, len(terms) * 6 // 10)]]
    sample = np.resize(rarer[np.argsort(rarer << 4)], SAMPLE)
    needed = np.interp(len(terms), (15, 50), (SAMPLE, FEWEST_NEEDED))  # short ones share much by chance
    identity = np.frombuffer(sender[:SENDER_BYTES].ljust(SENDER_BYTES, b"\0"), "<u2")
    return np.concatenate((sample, (len(terms), round(needed), is_spam), identity)).astype(np.uint16)


def near_copies(sketches: Sketches, terms: Terms) -> list[tuple[bool, bytes]]:
    """Of each corrected message that is near, whether it was spam, and its sender. The nearest is first."""
    is_held = np.zeros(1 << 16, np.uint8)
    is_held[terms.astype(np.uint16).astype(np.intp)] = 1
    matches = is_held.take(sketches).astype(np.float32).reshape(-1, WIDTH).dot(_IS_SAMPLE)
    if matches[matches.argmax()] < FEWEST_NEEDED:
        return []
    rows = sketches.reshape(-1, WIDTH)
    is_near = matches >= rows[:, NEEDED]
    ratios = np.abs(np.log(rows[:, SIZE] / len(terms)))
    nearness = np.where(is_near & (ratios < np.log(MAX_SIZE_RATIO)), matches - ratios, 0)
    nearest = rows[np.argsort(-nearness, kind="stable")[: np.count_nonzero(nearness)]]
    return [(bool(row[IS_SPAM]), row[SENDER:].astype("<u2").tobytes()) for row in nearest]
