"""A Message to its terms: sorted, distinct 32-bit numbers whose top four bits say their kind.

The kinds' numbers are stored, so a release may add or retire one but never changes its meaning.
"""

import re
from enum import IntEnum
from itertools import accumulate
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from milterd.core.text.folding import fold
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


class Kind(IntEnum):
    TEXT = 0
    SUBJECT = 1
    SENDER = 2
    RECIPIENT = 3
    MAILER = 4
    LINK = 5
    TRAIT = 6


_WORDS_OF_HEADERS = {
    Kind.SENDER: ("from", "reply-to", "sender", "list-id", "organization"),
    Kind.RECIPIENT: ("to", "cc"),
    Kind.MAILER: ("x-mailer", "user-agent", "x-mimeole", "content-transfer-encoding", "x-priority"),
}
_WORD_KINDS = np.array([0, Kind.TEXT, Kind.SUBJECT, *_WORDS_OF_HEADERS], np.uint32) << KIND_SHIFT
_TO_HASH = np.array(32 - KIND_SHIFT, np.uint32)
_ADDRESS = re.compile(r"@([\w.-]+)")
_LINK, _TRAIT = Kind.LINK << KIND_SHIFT, Kind.TRAIT << KIND_SHIFT


def terms_of(message: Message) -> Terms:
    fields = list(map(fold, _texts(message)))
    letters = b"\0".join([PAD, *(field.letters for field in fields), PAD])
    starts, ends = find_words(letters)
    offsets = list(accumulate((len(field.letters) + 1 for field in fields[:-1]), initial=len(PAD)))
    words = hash_words(letters, starts, ends)
    words >>= _TO_HASH
    words |= _WORD_KINDS.take(np.array(offsets).searchsorted(starts, "right"))
    groups = [words, np.array(list(_labels(message, [t for f in fields for t in f.tricks])), np.uint32)]
    for kind, field in zip(_WORD_KINDS[1:], fields, strict=True):
        if field.unspaced is not None:
            groups.append(hash_unspaced(field.unspaced)[1] >> _TO_HASH | kind)
    return distinct(np.concatenate(groups))


def named_terms(message: Message) -> dict[int, str]:
    """What each term of the message stands for. The store cannot say, since it holds no text."""
    texts = _texts(message)
    names = _labels(message, [trick for text in texts for trick in fold(text).tricks])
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


def _labels(message: Message, tricks: list[str]) -> dict[int, str]:
    """The terms that are whole names, not words."""
    links = [f"link:{host}" for host in message.links]
    traits = [*message.traits, *tricks, *(f"header {name}" for name in message.headers)]
    labels = {crc32(link.encode(errors="replace")) >> 4 | _LINK: link for link in links}
    return labels | {crc32(trait.encode(errors="replace")) >> 4 | _TRAIT: trait for trait in traits}
