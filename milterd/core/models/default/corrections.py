"""Makes a person's correction hold at once, for the message and its near-copies.

One lesson among thousands may not move a verdict. So a corrected message leaves a sketch in the
overlay: a sample of its less common terms. Mail of similar size that holds most of them is a near-copy.
"""

import numpy as np
from numpy.typing import NDArray

from milterd.core.types import Floats, Terms

SAMPLE = 24
SIZE, NEEDED, IS_SPAM = range(SAMPLE, SAMPLE + 3)  # the columns after the sample
WIDTH = IS_SPAM + 1
SKETCH_BYTES = 2 * WIDTH
MAX_SIZE_RATIO = 1.7

Sketches = NDArray[np.uint16]  # a term's low half is enough to tell it from a message's others


def sketch_of(terms: Terms, commonness: Floats, is_spam: bool) -> Sketches:
    """Hash order is a random order, so the sample does not favour the one-off words that copies vary."""
    rarer = terms[np.argsort(commonness, kind="stable")[: max(SAMPLE, len(terms) * 6 // 10)]]
    sample = np.resize(rarer[np.argsort(rarer << 4)], SAMPLE)
    needed = np.interp(len(terms), (15, 50), (SAMPLE, 14))  # short messages have much in common by chance
    return np.append(sample, (len(terms), round(needed), is_spam)).astype(np.uint16)


def corrected_label(sketches: Sketches, terms: Terms) -> bool | None:
    """Whether the nearest corrected message was spam; of equals the first. None if none is near."""
    is_held = np.zeros(1 << 16, np.uint8)
    is_held.put(terms.astype(np.uint16), 1)
    rows = sketches.reshape(-1, WIDTH)
    matches = np.add.reduce(is_held.take(rows[:, :SAMPLE]), axis=1, dtype=np.uint8)
    if not np.count_nonzero(is_near := matches >= rows[:, NEEDED]):
        return None
    ratios = np.abs(np.log(rows[:, SIZE] / len(terms)))
    nearness = np.where(is_near & (ratios < np.log(MAX_SIZE_RATIO)), matches - ratios, 0)
    return bool(rows[nearness.argmax(), IS_SPAM]) if nearness.any() else None
