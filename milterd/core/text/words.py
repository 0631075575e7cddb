"""Hashes all the words of a text at once, with no Python object for a word.

A word's hash is a multiply-and-shift hash (Dietzfelbinger) of its first 16 folded letters, read as
four little-endian numbers. So it is the same in every process and on every platform.
"""

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Terms
from milterd.core.text.folding import Folded, fold, visible

LETTERS = 16
FACTORS = np.array(
    [0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xFF51AFD7ED558CCD, 0xD6E8FEB86659FD93], np.uint64
)

_PAD = bytes(LETTERS)  # so that a whole window can be read at the last word
_BYTE, _TRUTH, _QUARTER, _HASH = map(np.dtype, ("u1", "?", "<u4", "<u8"))
_WINDOW, _QUARTERS = np.dtype(f"V{LETTERS}"), np.dtype((_QUARTER, 4))
_MASKS = np.frombuffer(
    b"".join((b"\xff" * size).ljust(LETTERS, b"\0") for size in range(LETTERS + 1)), _QUARTERS
)

Places = NDArray[np.intp]


def words_of(folded: Folded) -> tuple[Places, Places, Terms]:
    """Where each word of a folded text starts and ends, and its hash, in reading order."""
    letters = b"\0%b%b" % (folded.letters, _PAD)
    is_letter = np.frombuffer(letters, _BYTE).astype(_TRUTH)
    edges = (is_letter[1:] != is_letter[:-1]).nonzero()[0]
    starts, ends = edges[::2], edges[1::2]
    quarters = np.ndarray(len(letters) - LETTERS, _WINDOW, letters, 1, (1,))[starts].view(_QUARTERS)
    quarters &= _MASKS.take(ends - starts, 0, None, "clip")
    hashes = _top_halves(quarters.astype(_HASH).dot(FACTORS))
    if (unspaced := folded.unspaced) is None:
        return starts, ends, hashes
    # Text without spaces yields each character paired with the next, if there is one.
    places = unspaced.nonzero()[0]
    pairs = hash_pairs(unspaced[places], np.append(unspaced, np.uint32(0))[places + 1])
    order = (starts := np.append(starts, places)).argsort(kind="stable")
    return starts[order], np.append(ends, places + 2)[order], np.append(hashes, pairs)[order]


def hash_pairs(first: NDArray[np.uint32], second: NDArray[np.uint32]) -> Terms:
    return _top_halves(first * FACTORS[2] + second * FACTORS[3])


def _top_halves(sums: NDArray[np.uint64]) -> Terms:
    return sums.astype(_HASH, copy=False).view(_QUARTER)[1::2]


def word_hashes(text: str) -> Terms:
    """In reading order, with repeats."""
    return words_of(fold(text))[2].copy()


def split_words(text: str) -> list[str]:
    """The words that `word_hashes` stands for, in lower case: as the text spells them, or else unmasked."""
    starts, ends, _ = words_of(folded := fold(text))
    shown, words = visible(text), []
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        word, letters = shown[start:end][:40], folded.letters[start:end][:40]
        if min(word) < "\x80" and max(word) >= "\u0370" and letters.isascii() and letters.isalnum():
            word = word if "\u1e00" <= max(word) <= "\u1eff" else letters.decode()
        words.append("".join(filter(str.isprintable, word)).strip().lower())
    return words
