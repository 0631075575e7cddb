"""Labelled messages. The labels lie beside the items, so whatever is handed items alone cannot see them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Floats, Mask, Terms
from milterd.core.errors import MilterdError
from milterd.core.models import ilm
from milterd.core.models.ilm_tree import Fields
from milterd.core.text.message import Message
from milterd.core.text.terms import terms_of, terms_of_ids
from milterd.core.text.words import word_hashes

SEED = 2006
FEWEST = 2  # of each class: one to learn from and one to hold out
NO_WORDS = np.zeros(0, np.uint32)
MAX_REPEATS = 10  # of a word that comes as a count


class Bag(NamedTuple):
    words: Terms  # sorted
    counts: Floats


class Item:
    """One message, in each form that some method wants. A corpus gives one form, and the others follow."""

    def __init__(self, source: str, given: Message | Bag | list[Terms]) -> None:
        self.source, self.given = source, given

    @cached_property
    def terms(self) -> Terms:
        return terms_of(self.given) if isinstance(self.given, Message) else terms_of_ids(self.bag.words)

    @property
    def fields(self) -> Fields:
        if isinstance(self.given, Message):
            return [word_hashes(text) for text in ilm.texts_of(self.given)]
        if isinstance(self.given, Bag):
            words, counts = self.given
            return [NO_WORDS, np.concatenate([words[counts > n] for n in range(MAX_REPEATS)]), NO_WORDS]
        return self.given

    @cached_property
    def bag(self) -> Bag:
        if isinstance(self.given, Bag):
            return self.given
        words, counts = np.unique(np.concatenate(self.fields), return_counts=True)
        return Bag(words, counts.astype(float))


@dataclass(frozen=True)
class Corpus:
    name: str
    items: Sequence[Item]
    is_spam: Mask
    in_arrival_order: bool = False

    @classmethod
    def of(cls, name: str, labelled: Sequence[tuple[Item, bool]], in_arrival_order: bool) -> "Corpus":
        """A corpus without a real order is shuffled, since its files often come one class after the other."""
        if not labelled:
            raise MilterdError(f"{name} holds no messages")
        items, labels = zip(*labelled, strict=True)
        corpus = cls(name, items, np.array(labels), in_arrival_order)
        return corpus if in_arrival_order else corpus.shuffled()

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, chosen: slice | NDArray[Any]) -> "Corpus":
        places = np.arange(len(self))[chosen]
        return replace(self, items=[self.items[i] for i in places.tolist()], is_spam=self.is_spam[places])

    def __add__(self, other: "Corpus") -> "Corpus":
        refuse_mixture([self, other])
        return replace(
            self, items=[*self.items, *other.items], is_spam=np.append(self.is_spam, other.is_spam)
        )

    @property
    def has_text(self) -> bool:
        return isinstance(self.items[0].given, Message)

    @property
    def has_word_order(self) -> bool:
        return not isinstance(self.items[0].given, Bag)

    @property
    def place_in_class(self) -> NDArray[np.intp]:
        return np.where(self.is_spam, np.cumsum(self.is_spam), np.cumsum(~self.is_spam)) - 1

    def shuffled(self) -> "Corpus":
        return replace(self[np.random.default_rng(SEED).permutation(len(self))], in_arrival_order=False)

    def balanced(self, most: int) -> "Corpus":
        """Equal classes of at most `most` messages, drawn at random but kept in order."""
        classes = [np.flatnonzero(self.is_spam == spam) for spam in (False, True)]
        size, random = min(most, *map(len, classes)), np.random.default_rng(SEED)
        return self[np.sort(np.concatenate([random.choice(c, size, replace=False) for c in classes]))]


def refuse_mixture(corpora: Sequence[Corpus]) -> None:
    kinds = {corpus.has_text: corpus.name for corpus in corpora if len(corpus)}
    if len(kinds) > 1:
        raise MilterdError(f"{kinds[True]} has text and {kinds[False]} has word numbers: they share no terms")
