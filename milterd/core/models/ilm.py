"""The interpolated language model of Medlock (2006).

The site's model is his static tree. A mailbox with labelled ham and spam gets his dynamic tree, and the
two posteriors are interpolated. Unlabelled mail teaches it nothing. docs/papers.md has the details.

`terms` are the word hashes of each field in reading order, behind the lengths of all fields but the last.
"""

import math
from collections import Counter
from collections.abc import Sequence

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
        both = np.column_stack((_odds(site, messages)[held], odds))
        shares = np.linspace(0, 1, WEIGHT_STEPS + 1)
        votes = np.column_stack((1 - shares, shares)) @ np.tanh(both.T / 2)
        share = float(shares[shortfalls(votes, is_spam[held]).argmin()])
        odds = interpolate(both, (1 - share, share))
    values = {"tuning": tuple(tree.tuning), "share": share}
    arrays = {
        f"{field}.{label}.{name}": array
        for field, leaf in zip(FIELDS, tree.leaves, strict=True)
        for label, model in zip(CLASSES, leaf, strict=True)
        for name, array in model._asdict().items()
    }
    return Model("ilm", values | {"steepness": margins.fit_steepness(odds, is_spam[held])}, arrays)


def opinion(site: Model, personal: Model | None, terms: Terms) -> Opinion:
    return opinions(site, personal, [terms])[0]


def opinions(site: Model, personal: Model | None, messages: Sequence[Terms]) -> list[Opinion]:
    """The method has no pools. In their place stand its two posteriors."""
    fields = [fields_of(terms) for terms in messages]
    models, shares = zip(*_shares(site, personal), strict=True)
    odds = interpolate(np.column_stack([_odds(model, fields) for model in models]), shares)
    steepness = (personal or site).values["steepness"]
    return [
        Opinion(margins.calibrated(margin, steepness), (1 + vote) / 2, (1 - vote) / 2)
        for margin, vote in zip(odds.tolist(), np.tanh(odds / 2).tolist(), strict=True)
    ]


def explain(site: Model, personal: Model | None, message: Message) -> list[TermWeight]:
    """A word's weight is its part in its field's log odds, times the weights of the field and the tree."""
    totals: Counter[tuple[str, bool]] = Counter()
    for model, share in _shares(site, personal):
        leaves, tuning = _tree_in(model)
        for field, text, leaf, weight in zip(FIELDS, texts_of(message), leaves, tuning.weights, strict=True):
            evidence = word_evidence(leaf, Text.of([word_hashes(text)[:MAX_WORDS]]))
            parts = share * weight * (tuning.leaf_odds(evidence) - tuning.prior)
            for word, part in zip(split_words(text), parts.tolist(), strict=False):
                totals[word if field == "body" else f"{field}:{word}", model is personal] += part
    return [TermWeight(word, weight, is_personal) for (word, is_personal), weight in totals.items() if weight]


def _shares(site: Model, personal: Model | None) -> list[tuple[Model, float]]:
    if personal is None:
        return [(site, 1.0)]
    return [(site, 1 - personal.values["share"]), (personal, personal.values["share"])]


def _odds(model: Model, messages: Sequence[Fields]) -> Floats:
    leaves, tuning = _tree_in(model)
    return tuning.odds(evidence_of(leaves, messages))


def _tree_in(model: Model) -> Tree:
    def language_model(prefix: str) -> LanguageModel:
        return LanguageModel(*(model.arrays[f"{prefix}.{name}"] for name in LanguageModel._fields))

    leaves = [[language_model(f"{field}.{label}") for label in CLASSES] for field in FIELDS]
    return Tree(leaves, Tuning(*model.values["tuning"]))
