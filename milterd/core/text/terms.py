"""A Message to its terms: sorted, distinct 32-bit numbers whose top four bits say their kind.

The kinds' numbers are stored, so a release may add or retire one but never changes its meaning.
"""

from enum import IntEnum
from itertools import accumulate
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from milterd.core.text.folding import fold
from milterd.core.text.labels import header_forms, link_names
from milterd.core.text.words import (
    PAD,
    find_words,
    hash_pairs,
    hash_unspaced,
    hash_words,
    split_words,
    word_hashes,
)
from milterd.core.types import Message, Terms

SCHEME = "terms-1"
KIND_SHIFT = 28
MAX_TERMS = 6000  # bounds a ledger entry; what goes is a random sample of the text's words


class Kind(IntEnum):
    TEXT = 0
    SUBJECT = 1
    SENDER = 2
    RECIPIENT = 3
    MAILER = 4
    LINK = 5
    TRAIT = 6
    FORM = 7
    SYMBOL = 8


_WORDS_OF_HEADERS = {
    Kind.SENDER: ("from", "reply-to"),
    Kind.RECIPIENT: ("to", "cc"),
    Kind.MAILER: ("x-mailer", "user-agent", "x-mimeole"),
}
_WORD_KINDS = np.array([0, Kind.TEXT, Kind.SUBJECT, *_WORDS_OF_HEADERS], np.uint32) << KIND_SHIFT
_TO_HASH = np.array(32 - KIND_SHIFT, np.uint32)
_SYMBOLS = {
    symbol: crc32(symbol.encode()) >> 4 | Kind.SYMBOL << KIND_SHIFT
    for symbol in "!#$%&*+=?@^_|~;\u20ac\u00a3"
}


def terms_of(message: Message) -> Terms:
    texts = _texts(message)
    fields = list(map(fold, texts))
    letters = b"\0".join([PAD, *(field.letters for field in fields), PAD])
    starts, ends = find_words(letters)
    offsets = list(accumulate((len(field.letters) + 1 for field in fields[:-1]), initial=len(PAD)))
    words = hash_words(letters, starts, ends)
    words >>= _TO_HASH
    words |= _WORD_KINDS.take(np.array(offsets).searchsorted(starts, "right"))
    labels = _labels(message, texts[0], [trick for field in fields for trick in field.tricks])
    groups = [words, np.array(list(labels), np.uint32)]
    for kind, field in zip(_WORD_KINDS[1:], fields, strict=True):
        if field.unspaced is not None:
            groups.append(hash_unspaced(field.unspaced)[1] >> _TO_HASH | kind)
    return distinct(np.concatenate(groups))[-MAX_TERMS:]


def named_terms(message: Message) -> dict[int, str]:
    """What each term of the message stands for. The store cannot say, since it holds no text."""
    texts = _texts(message)
    names = _labels(message, texts[0], [trick for text in texts for trick in fold(text).tricks])
    for kind, text in zip(_WORD_KINDS[1:].tolist(), texts, strict=True):
        prefix = f"{Kind(kind >> KIND_SHIFT).name.lower()}:" if kind else ""
        for term, word in zip((word_hashes(text) >> _TO_HASH).tolist(), split_words(text), strict=True):
            names.setdefault(term | kind, prefix + word)
    return names


def terms_of_ids(ids: NDArray[np.integer[Any]]) -> Terms:
    """For corpora that give their words as numbers."""
    numbers = np.asarray(ids, np.uint32)
    return distinct(hash_pairs(numbers, ~numbers) >> _TO_HASH)


def distinct(terms: Terms) -> Terms:
    """Like np.unique, in a third of its time on one message. Sorts `terms` in place."""
    terms.sort()
    is_first = np.empty(len(terms), np.bool_)
    is_first[:1] = True
    np.not_equal(terms[1:], terms[:-1], out=is_first[1:])
    return terms[is_first]


def _texts(message: Message) -> list[str]:
    """One text for each of `_WORD_KINDS`."""
    headers = message.headers
    joined = [" ".join([headers[n] for n in names if n in headers]) for names in _WORDS_OF_HEADERS.values()]
    return [f"{message.subject} {message.body}", message.subject, *joined]


def _labels(message: Message, text: str, tricks: list[str]) -> dict[int, str]:
    """The terms that are whole names, not words."""
    labels = {term: symbol for symbol, term in _SYMBOLS.items() if symbol in text}
    for kind, names in (
        (Kind.LINK << KIND_SHIFT, link_names(message.links)),
        (Kind.TRAIT << KIND_SHIFT, [*message.traits, *tricks]),
        (Kind.FORM << KIND_SHIFT, header_forms(message.headers)),
    ):
        for name in names:
            labels[crc32(name.encode(errors="replace")) >> 4 | kind] = name
    return labels
