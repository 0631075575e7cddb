"""Hashes all the words of a text at once, with no Python object for a word.

A word's hash is a multiply-and-shift hash (Dietzfelbinger) of its first 16 folded letters, read as
four little-endian numbers. So it is the same in every process and on every platform.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milterd.core.text.folding import Folded, fold, visible
from milterd.core.types import Terms

LETTERS = 16
FACTORS = np.array(
    [0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xFF51AFD7ED558CCD, 0xD6E8FEB86659FD93], np.uint64
)

_PAD = bytes(LETTERS)  # so that a whole window can be read at the last word
_WINDOW, _QUARTER, _HASH = np.dtype(f"V{LETTERS}"), np.dtype("<u4"), np.dtype("<u8")
_MASKS = np.frombuffer(
    b"".join((b"\xff" * size).ljust(LETTERS, b"\0") for size in range(LETTERS + 1)), _WINDOW
)

Places = NDArray[np.intp]


class Words(NamedTuple):
    """Words with spaces round them come first, each kind in reading order."""

    starts: Places
    ends: Places
    hashes: Terms


def words_of(folded: Folded) -> Words:
    letters = b"\0%b%b" % (folded.letters, _PAD)
    is_letter = np.frombuffer(letters, np.uint8).astype(np.bool_)
    edges = (is_letter[1:] != is_letter[:-1]).nonzero()[0]
    starts, ends = edges[::2], edges[1::2]
    quarters = np.ndarray(len(letters) - LETTERS, _WINDOW, letters, 1, (1,))[starts].view(_QUARTER)
    quarters &= _MASKS.take(ends - starts, mode="clip").view(_QUARTER)
    hashes = _top_halves(quarters.reshape(-1, 4).dot(FACTORS))
    if (points := folded.unspaced) is None:
        return Words(starts, ends, hashes)
    # Text without spaces yields each character paired with the next, if there is one.
    places = points.nonzero()[0]
    pairs = hash_pairs(points[places], np.append(points, np.uint32(0))[places + 1])
    return Words(np.append(starts, places), np.append(ends, places + 2), np.append(hashes, pairs))


def hash_pairs(first: NDArray[np.uint32], second: NDArray[np.uint32]) -> Terms:
    return _top_halves(first * FACTORS[2] + second * FACTORS[3])


def _top_halves(sums: NDArray[np.uint64]) -> Terms:
    return sums.astype(_HASH, copy=False).view(_QUARTER)[1::2]


def word_hashes(text: str) -> Terms:
    """In reading order, with repeats."""
    starts, _, hashes = words_of(fold(text))
    return hashes[starts.argsort(kind="stable")]


def split_words(text: str) -> list[str]:
    """The words that `word_hashes` stands for, as the text spells them, in lower case."""
    starts, ends, _ = words_of(fold(text))
    shown, spans = visible(text), sorted(zip(starts.tolist(), ends.tolist(), strict=True))
    return ["".join(filter(str.isprintable, shown[start:end][:40])).strip().lower() for start, end in spans]
