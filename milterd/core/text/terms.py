"""A Message to its terms: sorted, distinct 32-bit numbers whose top four bits say their kind.

The kinds' numbers are stored, so a release may add or retire one but never changes its meaning.
The kinds up to SYMBOL are what the message shows. The later ones say where it came from and what is odd
about it, repeat the words of its first screen, and hold what only some clients show.
"""

import re
from collections.abc import Sequence
from enum import IntEnum
from itertools import accumulate, chain, pairwise
from typing import Any, TypeAlias, TypeVar
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Terms
from milterd.core.text.folding import Folded, fold, joined
from milterd.core.text.labels import header_forms, link_names
from milterd.core.text.message import Message
from milterd.core.text.words import hash_pairs, split_words, word_hashes, words_of

SCHEME = "terms-1"
KIND_SHIFT = 28
HASH_MASK = (1 << KIND_SHIFT) - 1
MAX_SHOWN = 6000  # what goes is a random sample of the text's words
MAX_DOUBTFUL = 1500
MAX_TERMS = 8000  # of all kinds together: it bounds a ledger entry
SHORTEST_OPENING, LONGEST_OPENING = 20, 2500  # characters before a quotation or a gap
OPENING_WORDS = 100  # where there is neither
MAX_POINTS = 12
MESSAGES_AT_ONCE = 32  # their arrays fit the CPU's second cache

Names: TypeAlias = Sequence[Sequence[str]]  # by kind
Number = TypeVar("Number", np.uint32, np.uint64)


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
    ORIGIN = 9
    SIGN = 10  # one term, for the points of all the signs. Release 0.4 had one for each sign
    OPENING = 11  # a word of TEXT again, with the same hash
    DOUBTFUL_LINK = 12  # with the hash that it would have as a LINK
    DOUBTFUL = 13  # with the hash that it would have as TEXT; never a word that is shown too


# In the order of `_texts`, with the doubtful text last, and in the order of `_names`.
_WORD_KINDS = (Kind.TEXT, Kind.SUBJECT, Kind.SENDER, Kind.RECIPIENT, Kind.MAILER, Kind.OPENING, Kind.DOUBTFUL)
_NAME_KINDS = (Kind.LINK, Kind.TRAIT, Kind.FORM, Kind.SYMBOL, Kind.ORIGIN, Kind.SIGN, Kind.DOUBTFUL_LINK)
_KIND_BITS = np.array([kind << KIND_SHIFT for kind in _WORD_KINDS + _NAME_KINDS], np.uint32)
_FIRST = {kind: np.array(kind << KIND_SHIFT, np.uint32) for kind in Kind}
_FIRST_UNSHOWN, _FIRST_DOUBTFUL = _FIRST[Kind.ORIGIN], _FIRST[Kind.DOUBTFUL]
_TO_HASH, _HASH_MASK = np.array(32 - KIND_SHIFT, np.uint32), np.array(HASH_MASK, np.uint32)
_POINTS_NAMES = [f"points:{points}" for points in range(MAX_POINTS + 1)]
POINTS_OF_TERM = {
    crc32(name.encode()) >> 4 | Kind.SIGN << KIND_SHIFT: n for n, name in enumerate(_POINTS_NAMES)
}
_SYMBOLS = "!#$%&*+=?@^_|~;\u20ac\u00a3"
_END_OF_OPENING = re.compile(
    r"\n(?:>|-{4,20} ?\w|(?:[^\S\n]*+\n){8})"
)  # a quotation, a forwarded message or a gap
_OPENING_WORDS = re.compile(rf"(?:\S++\s++){{{OPENING_WORDS}}}")


def terms_of(message: Message) -> Terms:
    folded, names = _words_and_names(message)
    return _bounded(_sorted_terms(folded, names, _KIND_BITS), message)


def shown(terms: Terms) -> Terms:
    """Only the kinds that every client shows, each once."""
    return terms[: terms.searchsorted(_FIRST_UNSHOWN)]


def before(kind: Kind, terms: Terms) -> Terms:
    return terms[: terms.searchsorted(_FIRST[kind])]


def points_in(terms: Terms) -> int | None:
    """Of the message's signs. None if its terms were made without them."""
    at = terms.searchsorted(_FIRST[Kind.SIGN])
    return POINTS_OF_TERM.get(terms.item(at)) if at < len(terms) else None


def terms_of_each(messages: Sequence[Message]) -> list[Terms]:
    """The same in less time, by working on several messages as on one whose kinds have 32 more bits."""
    each: list[Terms] = []
    for first in range(0, len(messages), MESSAGES_AT_ONCE):
        some = messages[first : first + MESSAGES_AT_ONCE]
        foldings, names = zip(*map(_words_and_names, some), strict=True)
        owners = np.arange(len(foldings) + 1, dtype=np.uint64) * np.uint64(1 << 32)
        bits = (owners[:-1, None] | _KIND_BITS).astype(np.uint64)
        bits = np.append(bits[:, : len(_WORD_KINDS)], bits[:, len(_WORD_KINDS) :])
        owned = _sorted_terms(joined(foldings), [*chain(*names)], bits)
        terms, bounds = owned.astype(np.uint32), owned.searchsorted(owners).tolist()
        each += map(_bounded, [terms[start:end] for start, end in pairwise(bounds)], some)
    return each


def _bounded(terms: Terms, message: Message) -> Terms:
    """No amount of doubtful text pushes out a term that is shown."""
    if message.doubtful:
        sure = terms[: terms.searchsorted(_FIRST_DOUBTFUL)]
        doubtful = terms[len(sure) :]
        as_text = doubtful & _HASH_MASK
        is_new = terms.take(terms.searchsorted(as_text)) != as_text
        terms = np.concatenate((sure, doubtful[is_new][:MAX_DOUBTFUL]))
    if len(terms) > MAX_SHOWN:
        return terms[max(len(shown(terms)) - MAX_SHOWN, 0) :][:MAX_TERMS]
    return terms


def _words_and_names(message: Message) -> tuple[Folded, Names]:
    """Doubtful text is folded apart, so that its tricks do not become traits of the shown text."""
    texts = _texts(message)
    marks = list(accumulate([len(text) + 1 for text in texts]))
    if not message.doubtful:
        marks.append(marks[-1])
    folded = fold("\n".join(texts), marks)
    names = _names(message, texts[0], folded.tricks)
    if message.doubtful:
        folded = joined((folded, fold(message.doubtful, [len(message.doubtful) + 1])))
        if folded.unspaced is not None:
            folded = folded._replace(unspaced=folded.unspaced[: len(folded.letters)])
    return folded, names


def _sorted_terms(folded: Folded, names: Names, kind_bits: NDArray[Number]) -> NDArray[Number]:
    """`kind_bits` has an entry for each text that ends at one of the marks, and then for each of `names`."""
    starts, _, hashes = words_of(folded)
    hashes = np.concatenate((hashes, _name_hashes(names)))
    hashes >>= _TO_HASH
    counts: list[int] = []
    done = 0
    for end in starts.searchsorted(folded.marks).tolist():
        counts.append(end - done)
        done = end
    terms = kind_bits.repeat([*counts, *map(len, names)])
    terms |= hashes
    return distinct(terms)


def named_terms(message: Message) -> dict[int, str]:
    """What each term of the message stands for. The store cannot say, since it holds no text."""
    texts, named = _texts(message), {}
    for kind, names in zip(
        _NAME_KINDS, _names(message, texts[0], fold("\n".join(texts)).tricks), strict=True
    ):
        for hashed, name in zip(_name_hashes([names]).tolist(), names, strict=True):
            named[hashed >> 4 | kind << KIND_SHIFT] = "doubtful:" * (kind == Kind.DOUBTFUL_LINK) + name
    for kind, text in zip(_WORD_KINDS, (*texts, message.doubtful), strict=True):
        prefix = f"{kind.name.lower()}:" if kind else ""
        for hashed, word in zip(word_hashes(text).tolist(), split_words(text), strict=True):
            if kind != Kind.DOUBTFUL or hashed >> 4 not in named:
                named.setdefault(hashed >> 4 | kind << KIND_SHIFT, prefix + word)
    return named


def terms_of_ids(ids: NDArray[np.integer[Any]]) -> Terms:
    """For corpora that give their words as numbers."""
    numbers = np.asarray(ids, np.uint32)
    return distinct(hash_pairs(numbers, ~numbers) >> _TO_HASH)[-MAX_SHOWN:]


def distinct(terms: NDArray[Number]) -> NDArray[Number]:
    """Like np.unique, in a third of its time on one message. Sorts `terms` in place."""
    terms.sort()
    is_first = np.empty(len(terms), np.bool_)
    is_first.fill(True)
    np.not_equal(terms[1:], terms[:-1], is_first[1:])
    return terms.take(is_first.nonzero()[0])


def _texts(message: Message) -> tuple[str, ...]:
    header = message.headers.get
    return (
        f"{message.subject} {message.body}",
        message.subject,
        f"{header('from', '')} {header('reply-to', '')}",
        f"{header('to', '')} {header('cc', '')}",
        f"{header('x-mailer', '')} {header('user-agent', '')} {header('x-mimeole', '')}",
        _opening(message.body),
    )


def _opening(body: str) -> str:
    """What a reader sees first, where a spammer must put the pitch. Nothing if that is the whole text."""
    text = body.strip()
    if end := _END_OF_OPENING.search(text, SHORTEST_OPENING, LONGEST_OPENING):
        return text[: end.start()]
    words = found[0] if (found := _OPENING_WORDS.match(text)) else ""
    return words if len(words) <= LONGEST_OPENING else " ".join(words.split())[:LONGEST_OPENING]


def _names(message: Message, text: str, tricks: tuple[str, ...]) -> Names:
    """The terms that are whole names, not words."""
    doubtful_links = message.doubtful_links and [x for x in message.doubtful_links if x not in message.links]
    return (
        link_names(message.links),
        (*message.traits, *tricks),
        header_forms(message.headers),
        [symbol for symbol in _SYMBOLS if symbol in text],
        message.origin,
        () if message.signs is None else (_POINTS_NAMES[min(sum(message.signs.values()), MAX_POINTS)],),
        doubtful_links and link_names(doubtful_links),
    )


def _name_hashes(names: Names) -> Terms:
    return np.array(
        [crc32(name.encode("utf-8", "replace")) for some in names for name in some], _TO_HASH.dtype
    )
