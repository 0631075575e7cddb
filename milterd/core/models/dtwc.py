"""DTWC, Algorithm 1 of Junejo and Karim (2012): one supervised filter for the whole site.

Like the paper, it weighs only the terms that a message shows.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from milterd.core.arrays import Terms
from milterd.core.models import SITE_MINIMUM, margins
from milterd.core.models.dtwc_pools import Line, Selection, TermWeights, count_terms, fit_line, weigh_terms
from milterd.core.models.types import Lesson, Model, Opinion, TermWeight
from milterd.core.text.message import Message
from milterd.core.text.terms import SCHEME, named_terms, shown, terms_of_each
from milterd.core.text.terms import terms_of as terms

__all__ = ["SCHEME", "terms", "terms_of_each"]  # the parts of a Method that are defined elsewhere

CALIBRATION_SHARE = 4  # one message in four is held out


class Classifier(NamedTuple):
    """What DTWC learns for a site, and PSSF for a mailbox."""

    weights: TermWeights
    line: Line
    steepness: float  # see `margins.calibrated`

    @classmethod
    def of(cls, model: Model) -> "Classifier":
        weights = TermWeights(model.arrays["terms"], model.arrays["risks"])
        return cls(weights, Line(model.values["slope"], model.values["bias"]), model.values["steepness"])

    def as_model(self, method: str) -> Model:
        return Model(method, {**self.line._asdict(), "steepness": self.steepness}, self.weights._asdict())

    def opinion(self, terms: Terms) -> Opinion:
        pools = self.weights.pools(shown(terms))
        return Opinion(margins.calibrated(self.line.margin(*pools), self.steepness), *pools)


def fit_site(lessons: Sequence[Lesson], starter: Model | None, name: str = "dtwc") -> Model | None:
    lessons = margins.labelled(lessons)
    if margins.smaller_class(margins.spam_mask(lessons)) < SITE_MINIMUM:
        return None
    return learn(lessons, Selection()).as_model(name)


def learn(lessons: Sequence[Lesson], selection: Selection) -> Classifier:
    """Needs labels on all lessons, and at least two of each class."""
    is_spam = margins.spam_mask(lessons)
    held = margins.folds_of(is_spam, CALIBRATION_SHARE)[1]
    weights, line = _fit(list(compress(lessons, ~held)), selection)
    points = weights.points([shown(lesson.terms) for lesson in compress(lessons, held)])
    return Classifier(*_fit(lessons, selection), margins.fit_steepness(line.margins(points), is_spam[held]))


def _fit(lessons: Sequence[Lesson], selection: Selection) -> tuple[TermWeights, Line]:
    messages = [shown(lesson.terms) for lesson in lessons]
    is_spam, influence = margins.spam_mask(lessons), margins.weights_of(lessons)
    weights = weigh_terms(count_terms(messages, is_spam, influence), selection)
    return weights, fit_line(weights.points(messages), is_spam, influence)


def fit_personal(site: Model, lessons: Sequence[Lesson], max_bytes: int) -> Model | None:
    """DTWC is the paper's global filter. PSSF is its personal form."""
    return None


def opinion(site: Model, personal: Model | None, terms: Terms) -> Opinion:
    return Classifier.of(personal or site).opinion(terms)


def opinions(site: Model, personal: Model | None, messages: Sequence[Terms]) -> list[Opinion]:
    return list(map(Classifier.of(personal or site).opinion, messages))


def explain(site: Model, personal: Model | None, message: Message) -> list[TermWeight]:
    names, found = named_terms(message), shown(terms(message))
    risks = Classifier.of(personal or site).weights.of(found)
    return [
        TermWeight(names[term], risk, personal is not None)
        for term, risk in zip(found.tolist(), risks.tolist(), strict=True)
        if risk
    ]


def flaw_in(model: Model, is_site: bool) -> str | None:
    weights = Classifier.of(model).weights
    return margins.flaw_in_table(weights.terms, np.uint32, weights.risks)
