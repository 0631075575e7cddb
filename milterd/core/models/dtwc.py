"""DTWC, Algorithm 1 of Junejo and Karim (2012): one supervised filter for the whole site.

A model's arrays are its `TermWeights`, and its values are its `Line` and the calibration.
"""

from collections.abc import Sequence

from milterd.core.arrays import Terms
from milterd.core.models import SITE_MINIMUM, margins
from milterd.core.models.dtwc_pools import Line, Selection, TermWeights, count_terms, fit_line, weigh_terms
from milterd.core.models.types import Lesson, Model, Opinion, TermWeight
from milterd.core.text.message import Message
from milterd.core.text.terms import SCHEME, named_terms, terms_of_each
from milterd.core.text.terms import terms_of as terms

__all__ = ["SCHEME", "explain", "fit_personal", "fit_site", "opinion", "opinions", "terms", "terms_of_each"]

CALIBRATION_SHARE = 4  # one message in four is held out


def fit_site(lessons: Sequence[Lesson], starter: Model | None, name: str = "dtwc") -> Model | None:
    lessons = margins.labelled(lessons)
    if margins.smaller_class(margins.spam_mask(lessons)) < SITE_MINIMUM:
        return None
    return learn(lessons, Selection(), name)


def learn(lessons: Sequence[Lesson], selection: Selection, name: str) -> Model:
    """Needs labels on all lessons, and at least two of each class."""
    is_spam = margins.spam_mask(lessons)
    held = margins.folds_of(is_spam, CALIBRATION_SHARE)[1]
    weights, line = _fit([lesson for lesson, out in zip(lessons, held, strict=True) if not out], selection)
    points = weights.points([lesson.terms for lesson, out in zip(lessons, held, strict=True) if out])
    steepness = margins.fit_steepness(line.margins(points), is_spam[held])
    return model_of(name, *_fit(lessons, selection), steepness)


def _fit(lessons: Sequence[Lesson], selection: Selection) -> tuple[TermWeights, Line]:
    messages = [lesson.terms for lesson in lessons]
    is_spam, influence = margins.spam_mask(lessons), margins.weights_of(lessons)
    weights = weigh_terms(count_terms(messages, is_spam, influence), selection)
    return weights, fit_line(weights.points(messages), is_spam, influence)


def fit_personal(site: Model, lessons: Sequence[Lesson], max_bytes: int) -> Model | None:
    """DTWC is the paper's global filter. PSSF is its personal form."""
    return None


def opinion(site: Model, personal: Model | None, terms: Terms) -> Opinion:
    model = personal or site
    pools = weights_in(model).pools(terms)
    return Opinion(margins.calibrated(line_in(model).margin(*pools), model.values["steepness"]), *pools)


def opinions(site: Model, personal: Model | None, messages: Sequence[Terms]) -> list[Opinion]:
    return [opinion(site, personal, terms) for terms in messages]


def explain(site: Model, personal: Model | None, message: Message) -> list[TermWeight]:
    names, found = named_terms(message), terms(message)
    risks = weights_in(personal or site).of(found)
    return [
        TermWeight(names[term], risk, personal is not None)
        for term, risk in zip(found.tolist(), risks.tolist(), strict=True)
        if risk
    ]


def model_of(name: str, weights: TermWeights, line: Line, steepness: float) -> Model:
    return Model(name, {**line._asdict(), "steepness": steepness}, weights._asdict())


def weights_in(model: Model) -> TermWeights:
    return TermWeights(**model.arrays)


def line_in(model: Model) -> Line:
    return Line(model.values["slope"], model.values["bias"])
