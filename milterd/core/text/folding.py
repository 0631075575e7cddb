"""Folds text to one byte a character, so that a word looks the same however it is disguised.

Letter case, accents, styled and look-alike letters all fold to plain lower-case letters, and
invisible characters vanish. Other alphabets fold to bytes above 127, and all else to zero.

Stored terms depend on how ordinary words fold. So only the commonest look-alikes fold everywhere.
The rest of Unicode's confusables (UTS #39) fold in words that mix scripts, which no ordinary word does.
"""

import re
import unicodedata
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# A table entry is the folded byte, plus these flags.
KNOWN, DROPPED, INVISIBLE, LOOK_ALIKE, STYLED, UNSPACED, LATIN, CONFUSABLE = (
    0x100 << bit for bit in range(8)
)

_ASCII = bytes(ord(chr(c).lower()) if c < 128 and chr(c).isalnum() else 0 for c in range(256))
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HALFWIDTH", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")
_REVERSED_OUT = ("NEGATIVE CIRCLED LATIN", "NEGATIVE SQUARED LATIN")
_STYLES = ("MATHEMATICAL", "CIRCLED", "SQUARED", *_REVERSED_OUT)
_WORD = re.compile(rb"[^\0]+")
_BLANK_LETTERS = "\u034f\u115f\u1160\u17b4\u17b5\u3164\uffa0"
# Cyrillic and Greek letters, and a few others, that pass for Latin ones.
_LOOK_ALIKES = {
    look_alike: letter
    for letter, look_alikes in {
        "a": "\u0430\u03b1\u0251",
        "b": "\u0432\u03b2",
        "c": "\u0441\u03f2",
        "d": "\u0501",
        "e": "\u0435\u03b5",
        "g": "\u0261",
        "h": "\u043d\u04bb\u03b7",
        "i": "\u0456\u03b9\u0269",
        "j": "\u0458\u03f3",
        "k": "\u043a\u03ba",
        "l": "\u04cf",
        "m": "\u043c\u03bc",
        "n": "\u0578",
        "o": "\u043e\u03bf\u0585",
        "p": "\u0440\u03c1",
        "q": "\u051b",
        "s": "\u0455",
        "t": "\u0442\u03c4",
        "u": "\u03c5\u057d",
        "v": "\u03bd\u0475",
        "w": "\u051d",
        "x": "\u0445\u03c7",
        "y": "\u0443\u04af",
        "z": "\u03b6",
    }.items()
    for look_alike in look_alikes
} | {"\u039d": "n", "\u03a5": "y"}

_table = np.zeros(0x110000, np.uint16)  # filled as characters turn up, to keep start-up quick


class Folded(NamedTuple):
    letters: bytes
    marks: Sequence[int]  # the places that were asked about, now that characters have vanished
    tricks: tuple[str, ...] = ()
    unspaced: NDArray[np.uint32] | None = None  # code points of scripts without spaces; 0 elsewhere


def fold(text: str, marks: Sequence[int] = ()) -> Folded:
    if text.isascii():
        return Folded(text.encode().translate(_ASCII), marks)
    points, entries = _look_up(text)
    flags = int(np.bitwise_or.reduce(entries))
    tricks: tuple[str, ...] = ("styled letters",) if flags & STYLED else ()
    if flags & INVISIBLE and _splits_latin_word(entries):
        tricks += ("invisible characters",)
    if flags & DROPPED:
        kept = (entries & DROPPED == 0).nonzero()[0]
        points, entries, marks = points[kept], entries[kept], kept.searchsorted(marks).tolist()
    letters = folded = entries.astype(np.uint8).tobytes()
    if flags & CONFUSABLE:
        letters = _unmasked(folded, points, entries)
    if letters != folded or (flags & LOOK_ALIKE and _mixes_scripts(entries)):
        tricks += ("look-alike letters",)
    unspaced = points * (entries & UNSPACED != 0) if flags & UNSPACED else None
    return Folded(letters, marks, tricks, unspaced)


def plain_letter(character: str) -> str:
    """The ASCII letter or digit that it always folds to, if any."""
    byte = int(_look_up(character)[1][0]) & 255
    return chr(byte) if 0 < byte < 128 else ""


def joined(foldings: Sequence[Folded]) -> Folded:
    """As one text, with a gap after each."""
    offsets = [0, *accumulate(len(folded.letters) + 1 for folded in foldings)]
    marks: list[int] = []
    unspaced = None
    for folded, offset in zip(foldings, offsets, strict=False):
        marks += [offset + mark for mark in folded.marks]
        if folded.unspaced is not None:
            unspaced = np.zeros(offsets[-1], np.uint32) if unspaced is None else unspaced
            unspaced[offset : offset + len(folded.letters)] = folded.unspaced
    return Folded(b"\0".join([folded.letters for folded in foldings]), marks, (), unspaced)


def visible(text: str) -> str:
    """The characters that `fold` keeps, one for each of its bytes."""
    return "".join(
        c for c, entry in zip(text, _look_up(text)[1].tolist(), strict=True) if not entry & DROPPED
    )


def _look_up(text: str) -> tuple[NDArray[np.uint32], NDArray[np.uint16]]:
    points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    entries = _table.take(points, mode="wrap")  # the mode only skips a check
    if np.count_nonzero(entries) < len(entries):
        for point in set(points[entries == 0].tolist()):
            _table[point] = KNOWN | _entry(chr(point))
        entries = _table.take(points)
    return points, entries


def _splits_latin_word(entries: NDArray[np.uint16]) -> bool:
    places = (entries & INVISIBLE == 0).nonzero()[0]
    is_latin = entries.take(places) & LATIN != 0
    return bool(np.count_nonzero(is_latin[:-1] & is_latin[1:] & (places[1:] - places[:-1] > 1)))


def _mixes_scripts(entries: NDArray[np.uint16]) -> bool:
    return bool(np.any((entries[:-1] | entries[1:]) & (LATIN | LOOK_ALIKE) == LATIN | LOOK_ALIKE))


def _unmasked(letters: bytes, points: NDArray[np.uint32], entries: NDArray[np.uint16]) -> bytes:
    """Folds the confusables of each word that mixes scripts and would then be all Latin."""
    pairs, blocks = entries[:-1] | entries[1:], points >> 8
    is_seam = (pairs & CONFUSABLE != 0) & (pairs & (LATIN | LOOK_ALIKE) != 0) & (blocks[:-1] != blocks[1:])
    is_seam |= (pairs & LOOK_ALIKE != 0) & (pairs & LATIN != 0)
    if not is_seam.any():
        return letters
    from milterd.core.text.confusables import LATIN_FOR

    unmasked, end = bytearray(letters), 0
    for seam in is_seam.nonzero()[0].tolist():
        if seam >= end and (rest := _WORD.match(letters, seam)):
            start, end = letters.rfind(0, 0, seam) + 1, rest.end()
            spelled = zip(letters[start:end], points[start:end].tolist(), strict=True)
            word = "".join(chr(b) if b < 128 else LATIN_FOR.get(chr(point), "\x80") for b, point in spelled)
            if word.isascii() and not _is_mostly_cyrillic_or_greek(points[start:end]):
                unmasked[start:end] = word.encode()
    return bytes(unmasked)


def _is_mostly_cyrillic_or_greek(word: NDArray[np.uint32]) -> bool:
    """Then the Latin letters are the disguise, and the word folds like its honest spelling already."""
    return bool(word.max() < 0x500 and 2 * np.count_nonzero(word >= 0x370) > len(word))


def _entry(character: str) -> int:
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if category == "Cf" or character in _BLANK_LETTERS or name.startswith("VARIATION"):
        return DROPPED | INVISIBLE
    if name.startswith("COMBINING"):
        return DROPPED
    if category[0] in "LM" and name.startswith(_UNSPACED_SCRIPTS):
        return UNSPACED
    bare = "".join(c for c in unicodedata.normalize("NFKD", character) if not unicodedata.combining(c))
    if len(bare) != 1:
        bare = character
    if ("SMALL CAPITAL" in name or name.startswith(_REVERSED_OUT)) and name[-2] == " ":
        bare = name[-1]
    letter = bare.lower()[0]
    if letter.isascii():
        styled = STYLED if letter.isalpha() and name.startswith(_STYLES) else 0
        return _ASCII[ord(letter)] | styled | (LATIN if letter.isalpha() else 0)
    if look_alike := _LOOK_ALIKES.get(bare) or _LOOK_ALIKES.get(letter):
        return ord(look_alike) | LOOK_ALIKE
    if category[0] not in "LMN":
        return 0
    return 128 | ord(letter) & 127 | (CONFUSABLE if _is_confusable(character) else 0)


def _is_confusable(character: str) -> bool:
    """Not the Latin letters that languages use beside ASCII ones, such as the Turkish dotless i."""
    if character < "\u0370" or "\u1e00" <= character <= "\u1eff" or not character.isalpha():
        return False
    from milterd.core.text.confusables import LATIN_FOR

    return character in LATIN_FOR and unicodedata.bidirectional(character) == "L"
