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
from milterd.core.text.words import hash_pairs, split_words, word_hashes, words_of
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


_WORD_KINDS = (Kind.TEXT, Kind.SUBJECT, Kind.SENDER, Kind.RECIPIENT, Kind.MAILER)  # in the order of `_texts`
_WORD_BITS = np.array(_WORD_KINDS, np.uint32) << KIND_SHIFT
_LINK, _TRAIT, _FORM = (kind << KIND_SHIFT for kind in (Kind.LINK, Kind.TRAIT, Kind.FORM))
_TO_HASH = np.array(32 - KIND_SHIFT, np.uint32)
_SYMBOLS = {
    symbol: crc32(symbol.encode()) >> 4 | Kind.SYMBOL << KIND_SHIFT
    for symbol in "!#$%&*+=?@^_|~;\u20ac\u00a3"
}


def terms_of(message: Message) -> Terms:
    texts = _texts(message)
    folded = fold("\n".join(texts), list(accumulate([len(text) + 1 for text in texts[:-1]])))
    starts, _, hashes = words_of(folded)
    words = hashes >> _TO_HASH
    words |= _WORD_BITS.take(np.array(folded.marks).searchsorted(starts, "right"))
    labels = np.fromiter(_labels(message, texts[0], folded.tricks), np.uint32)
    return distinct(np.concatenate((words, labels)))[-MAX_TERMS:]


def named_terms(message: Message) -> dict[int, str]:
    """What each term of the message stands for. The store cannot say, since it holds no text."""
    texts = _texts(message)
    names = _labels(message, texts[0], fold("\n".join(texts)).tricks)
    for kind, text in zip(_WORD_KINDS, texts, strict=True):
        prefix = f"{kind.name.lower()}:" if kind else ""
        for term, word in zip((word_hashes(text) >> _TO_HASH).tolist(), split_words(text), strict=True):
            names.setdefault(term | kind << KIND_SHIFT, prefix + word)
    return names


def terms_of_ids(ids: NDArray[np.integer[Any]]) -> Terms:
    """For corpora that give their words as numbers."""
    numbers = np.asarray(ids, np.uint32)
    return distinct(hash_pairs(numbers, ~numbers) >> _TO_HASH)[-MAX_TERMS:]


def distinct(terms: Terms) -> Terms:
    """Like np.unique, in a third of its time on one message. Sorts `terms` in place."""
    terms.sort()
    is_first = np.empty(len(terms), np.bool_)
    is_first[:1] = True
    np.not_equal(terms[1:], terms[:-1], out=is_first[1:])
    return terms[is_first]


def _texts(message: Message) -> tuple[str, ...]:
    header = message.headers.get
    return (
        f"{message.subject} {message.body}",
        message.subject,
        f"{header('from', '')} {header('reply-to', '')}",
        f"{header('to', '')} {header('cc', '')}",
        f"{header('x-mailer', '')} {header('user-agent', '')} {header('x-mimeole', '')}",
    )


def _labels(message: Message, text: str, tricks: tuple[str, ...]) -> dict[int, str]:
    """The terms that are whole names, not words."""
    labels = {term: symbol for symbol, term in _SYMBOLS.items() if symbol in text}
    for bits, names in (
        (_LINK, link_names(message.links)),
        (_TRAIT, (*message.traits, *tricks)),
        (_FORM, header_forms(message.headers)),
    ):
        for name in names:
            labels[crc32(name.encode("utf-8", "replace")) >> 4 | bits] = name
    return labels
