"""Makes a person's correction hold at once, for the message and its near-copies.

One lesson among thousands may not move a verdict. So a corrected message leaves a sketch in the
overlay: a sample of its less common terms. Mail of similar size that holds most of them is a near-copy.
"""

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Floats, Terms

SAMPLE, FEWEST_NEEDED = 24, 14
SIZE, NEEDED, IS_SPAM = range(SAMPLE, SAMPLE + 3)  # the columns after the sample
WIDTH = IS_SPAM + 1
SKETCH_BYTES = 2 * WIDTH
MAX_SIZE_RATIO = 1.7
_IS_SAMPLE = (np.arange(WIDTH) < SAMPLE).astype(np.float32)

Sketches = NDArray[np.uint16]  # a term's low half is enough to tell it from a message's others


def sketch_of(terms: Terms, commonness: Floats, is_spam: bool) -> Sketches:
    """Hash order is a random order, so the sample does not favour the one-off words that copies vary."""
    rarer = terms[np.argsort(commonness, kind="stable")[: max(SAMPLE, len(terms) * 6 // 10)]]
    sample = np.resize(rarer[np.argsort(rarer << 4)], SAMPLE)
    needed = np.interp(len(terms), (15, 50), (SAMPLE, FEWEST_NEEDED))  # short ones share much by chance
    return np.append(sample, (len(terms), round(needed), is_spam)).astype(np.uint16)


def corrected_label(sketches: Sketches, terms: Terms) -> bool | None:
    """Whether the nearest corrected message was spam; of equals the first. None if none is near."""
    is_held = np.zeros(1 << 16, np.uint8)
    is_held[terms.astype(np.uint16).astype(np.intp)] = 1
    matches = is_held.take(sketches).astype(np.float32).reshape(-1, WIDTH).dot(_IS_SAMPLE)
    if matches[matches.argmax()] < FEWEST_NEEDED:
        return None
    rows = sketches.reshape(-1, WIDTH)
    is_near = matches >= rows[:, NEEDED]
    ratios = np.abs(np.log(rows[:, SIZE] / len(terms)))
    nearness = np.where(is_near & (ratios < np.log(MAX_SIZE_RATIO)), matches - ratios, 0)
    return bool(rows[nearness.argmax(), IS_SPAM]) if nearness.any() else None
