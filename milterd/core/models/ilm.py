"""The interpolated language model of Medlock (2006).

The site's model is his static tree. A mailbox with labelled ham and spam gets his dynamic tree, and the
two posteriors are interpolated. Unlabelled mail teaches it nothing. docs/papers.md has the details.

`terms` are the word hashes of each field in reading order, behind the lengths of all fields but the last.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from milterd.core.arrays import Floats, Terms
from milterd.core.models import SITE_MINIMUM, margins
from milterd.core.models.ilm_ngrams import LanguageModel, Text
from milterd.core.models.ilm_tree import (
    FIELDS,
    WEIGHT_STEPS,
    Fields,
    Tree,
    Tuning,
    evidence_of,
    grow,
    interpolate,
    shortfalls,
    word_evidence,
)
from milterd.core.models.types import Lesson, Model, Opinion, TermWeight
from milterd.core.text.message import Message
from milterd.core.text.words import split_words, word_hashes

SCHEME = "ilm-1"
HEADERS = ("from", "to", "content-type")  # those that GenSpam keeps, but for the date
MAX_WORDS = 1000  # of a field; bounds what the store keeps of a message
HEADER_BYTES = 1536  # of a stored model, before its n-grams
CLASSES = ("ham", "spam")


class Classifier(NamedTuple):
    """The site's static tree, or a mailbox's dynamic one."""

    tree: Tree
    share: float  # of its posterior in the interpolation
    steepness: float  # see `margins.calibrated`

    @classmethod
    def of(cls, model: Model) -> "Classifier":
        def language_model(prefix: str) -> LanguageModel:
            return LanguageModel(*(model.arrays[f"{prefix}.{name}"] for name in LanguageModel._fields))

        leaves = [[language_model(f"{field}.{label}") for label in CLASSES] for field in FIELDS]
        tree = Tree(leaves, Tuning(*model.values["tuning"]))
        return cls(tree, model.values["share"], model.values["steepness"])

    def as_model(self) -> Model:
        values = {"tuning": tuple(self.tree.tuning), "share": self.share, "steepness": self.steepness}
        arrays = {
            f"{field}.{label}.{name}": array
            for field, leaf in zip(FIELDS, self.tree.leaves, strict=True)
            for label, model in zip(CLASSES, leaf, strict=True)
            for name, array in model._asdict().items()
        }
        return Model("ilm", values, arrays)

    def odds(self, messages: Sequence[Fields]) -> Floats:
        return self.tree.tuning.odds(evidence_of(self.tree.leaves, messages))


def texts_of(message: Message) -> tuple[str, str, str]:
    return message.subject, message.body, " ".join(message.headers.get(name, "") for name in HEADERS)


def terms(message: Message) -> Terms:
    return terms_of_fields([word_hashes(text) for text in texts_of(message)])


def terms_of_each(messages: Sequence[Message]) -> list[Terms]:
    return [terms(message) for message in messages]


def terms_of_fields(fields: Fields) -> Terms:
    fields = [words[:MAX_WORDS] for words in fields]
    return np.concatenate([np.array([len(words) for words in fields[:-1]], np.uint32), *fields])


def fields_of(terms: Terms) -> Fields:
    lengths = len(FIELDS) - 1
    return np.split(terms[lengths:], np.cumsum(terms[:lengths]))


def fit_site(lessons: Sequence[Lesson], starter: Model | None) -> Model | None:
    return learn(lessons, None, SITE_MINIMUM)


def fit_personal(site: Model, lessons: Sequence[Lesson], max_bytes: int) -> Model | None:
    return learn(lessons, site, margins.PERSONAL_MINIMUM, max_bytes=max_bytes - HEADER_BYTES)


def learn(
    lessons: Sequence[Lesson],
    site: Model | None,
    minimum: int,
    bigrams: bool = True,
    max_bytes: float = math.inf,
) -> Model | None:
    """A static tree, or with `site` a dynamic one. None without `minimum` labels of each class."""
    lessons = margins.labelled(lessons)
    is_spam = margins.spam_mask(lessons)
    if margins.smaller_class(is_spam) < minimum or max_bytes <= 0:
        return None
    messages = [fields_of(lesson.terms) for lesson in lessons]
    tree, held, odds = grow(messages, is_spam, margins.weights_of(lessons), bigrams, max_bytes)
    share = 1.0
    if site:
        both = np.column_stack((Classifier.of(site).odds(messages)[held], odds))
        shares = np.linspace(0, 1, WEIGHT_STEPS + 1)
        votes = np.column_stack((1 - shares, shares)) @ np.tanh(both.T / 2)
        share = float(shares[shortfalls(votes, is_spam[held]).argmin()])
        odds = interpolate(both, (1 - share, share))
    return Classifier(tree, share, margins.fit_steepness(odds, is_spam[held])).as_model()


def opinion(site: Model, personal: Model | None, terms: Terms) -> Opinion:
    return opinions(site, personal, [terms])[0]


def opinions(site: Model, personal: Model | None, messages: Sequence[Terms]) -> list[Opinion]:
    """The method has no pools. In their place stand its two posteriors."""
    fields = [fields_of(terms) for terms in messages]
    trees = _trees(site, personal)
    odds = interpolate(np.column_stack([each.odds(fields) for each in trees]), [each.share for each in trees])
    return [
        Opinion(margins.calibrated(margin, trees[-1].steepness), (1 + vote) / 2, (1 - vote) / 2)
        for margin, vote in zip(odds.tolist(), np.tanh(odds / 2).tolist(), strict=True)
    ]


def explain(site: Model, personal: Model | None, message: Message) -> list[TermWeight]:
    """A word's weight is its part in its field's log odds, times the weights of the field and the tree."""
    totals: Counter[tuple[str, bool]] = Counter()
    for is_personal, ((leaves, tuning), share, _) in zip((False, True), _trees(site, personal), strict=False):
        for field, text, leaf, weight in zip(FIELDS, texts_of(message), leaves, tuning.weights, strict=True):
            evidence = word_evidence(leaf, Text.of([word_hashes(text)[:MAX_WORDS]]))
            parts = share * weight * (tuning.leaf_odds(evidence) - tuning.prior)
            for word, part in zip(split_words(text), parts.tolist(), strict=False):
                totals[word if field == "body" else f"{field}:{word}", is_personal] += part
    return [TermWeight(word, weight, is_personal) for (word, is_personal), weight in totals.items() if weight]


def flaw_in(model: Model, is_site: bool) -> str | None:
    (leaves, tuning), share, _ = Classifier.of(model)
    if len(tuning.weights) != len(FIELDS) or min(*tuning.weights, share, 1 - share) < 0:
        return "its fields or its trees have no valid weights"
    for each in chain(*leaves):
        of_words = margins.flaw_in_table(each.words, np.uint32, each.unigrams, each.backoffs)
        if flaw := of_words or margins.flaw_in_table(each.pairs, np.uint64, each.bigrams):
            return flaw
    return None


def _trees(site: Model, personal: Model | None) -> list[Classifier]:
    """The static tree, and then the dynamic one if there is one. Their shares add up to 1."""
    if personal is None:
        return [Classifier.of(site)]
    dynamic = Classifier.of(personal)
    return [Classifier.of(site)._replace(share=1 - dynamic.share), dynamic]
