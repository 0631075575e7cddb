"""Hashes all the words of a text at once, with no Python object for a word.

A word's hash mixes its first eight bytes, its last eight and its length, read as little-endian
numbers, so it is the same in every process and on every platform.
"""

import numpy as np
from numpy.typing import NDArray

from milterd.core.text.folding import fold, visible
from milterd.core.types import Terms

PAD = bytes(8)  # around the letters, so that eight bytes can be read at any word

_FIRST = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_LAST = np.array([0] * 9 + [(1 << 64) - 1], np.uint64)
_ODD = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xFF51AFD7ED558CCD], np.uint64)
_ODD_A, _ODD_B, _ODD_C = (np.array(odd) for odd in _ODD)
_HALF = np.array(32, np.uint64)

Places = NDArray[np.intp]


def find_words(letters: bytes) -> tuple[Places, Places]:
    """Where each word of padded, folded text starts and ends, less one."""
    is_letter = np.frombuffer(letters, np.uint8).astype(np.bool_)
    edges = (is_letter[1:] != is_letter[:-1]).nonzero()[0]
    return edges[::2], edges[1::2]


def hash_words(letters: bytes, starts: Places, ends: Places) -> Terms:
    eights: NDArray[np.uint64] = np.ndarray(len(letters) - 8, "<u8", letters, 1, (1,))
    sizes = ends - starts
    hashes = eights[starts]
    hashes &= _FIRST.take(sizes, mode="clip")
    hashes *= _ODD_A
    last = eights[ends - 8]
    last &= _LAST.take(sizes, mode="clip")
    last *= _ODD_B
    last += sizes.view(np.uint64)
    hashes ^= hashes >> _HALF
    hashes += last
    return _mixed(hashes)


def hash_pairs(first: NDArray[np.uint32], second: NDArray[np.uint32]) -> Terms:
    return _mixed((first.astype(np.uint64) << _HALF | second) * _ODD_A)


def _mixed(hashes: NDArray[np.uint64]) -> Terms:
    hashes ^= hashes >> _HALF
    hashes *= _ODD_C
    hashes >>= _HALF
    return hashes.astype(np.uint32)


def hash_unspaced(points: NDArray[np.uint32]) -> tuple[Places, Terms]:
    """Text without spaces yields each character paired with the next, if there is one."""
    places = points.nonzero()[0]
    return places, hash_pairs(points[places], np.append(points, np.uint32(0))[places + 1])


def _in_order(text: str) -> tuple[Places, Places, Terms]:
    folded = fold(text)
    letters = PAD + folded.letters + PAD
    starts, ends = find_words(letters)
    hashes = hash_words(letters, starts, ends)
    starts, ends = starts - (len(PAD) - 1), ends - (len(PAD) - 1)
    if folded.unspaced is None:
        return starts, ends, hashes
    places, pairs = hash_unspaced(folded.unspaced)
    order = np.argsort(np.append(starts, places))
    return (
        np.append(starts, places)[order],
        np.append(ends, places + 2)[order],
        np.append(hashes, pairs)[order],
    )


def word_hashes(text: str) -> Terms:
    """In reading order, with repeats."""
    return _in_order(text)[2]


def split_words(text: str) -> list[str]:
    """The words that `word_hashes` stands for, as the text spells them, in lower case."""
    starts, ends, _ = _in_order(text)
    shown = visible(text)
    spans = zip(starts.tolist(), ends.tolist(), strict=True)
    return ["".join(filter(str.isprintable, shown[start:end][:40])).strip().lower() for start, end in spans]
