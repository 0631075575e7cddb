"""Fits the site's model to labelled mail: each term's rates for the two pools, and a regression."""

from collections.abc import Sequence

import numpy as np

from milterd.core.arrays import Floats, Terms
from milterd.core.evidence import Evidence
from milterd.core.models import SITE_MINIMUM
from milterd.core.models.default import table
from milterd.core.models.default.cut import cut_between, line_through
from milterd.core.models.default.incidence import Incidence
from milterd.core.models.default.lessons import SPAM, learnable
from milterd.core.models.default.line import Line
from milterd.core.models.default.pools import Prior, Tally, rates_of
from milterd.core.models.default.regression import regress
from milterd.core.models.default.table import Site, Summary
from milterd.core.models.default.tuning import TUNING, Tuning
from milterd.core.models.types import Lesson, Model

MAX_TERMS = 500_000  # 5 MB, and 10 for their index
EXAMPLE_WEIGHT = 5  # of a starter's lesson that is kept as an example of wanted mail
LONGEST_EXAMPLE = 500  # terms


def fit_site(lessons: Sequence[Lesson], starter: Model | None, tuning: Tuning = TUNING) -> Model | None:
    site = _fitted(learnable(lessons), MAX_TERMS, tuning)
    if site is None:
        return starter
    if starter is None:
        return site.model()
    site = site._replace(wanted=[*table.wanted_of(starter), *site.wanted])
    share = min(site.summary.spam, site.summary.ham) / SITE_MINIMUM
    return site.model() if share >= 1 else _blended(site, starter, share).model(rests_on_starter=True)


def fit_starter(lessons: Sequence[Lesson], max_bytes: int, tuning: Tuning = TUNING) -> Model:
    """Needs both classes. Its examples of wanted mail are the lessons that are KEPT and weigh at least 5."""
    lessons = learnable(lessons)
    wanted = [x.terms for x in lessons if x.evidence == Evidence.KEPT and x.weight >= EXAMPLE_WEIGHT]
    room = max_bytes - sum(terms.nbytes + 4 for terms in wanted) - 1024
    site = _fitted(lessons, room // table.ROW_BYTES, tuning)
    assert site is not None
    return site._replace(wanted=wanted).model(indexed=False, rests_on_starter=True)


def recalibrated(site: Model, slope: float, shift: float) -> Model:
    """The same model, whose log odds are `slope` times the old ones plus `shift`."""
    line = Line(*(slope * factor for factor in site.values["line"]))
    return site._replace(
        values={**site.values, "line": tuple(line._replace(intercept=line.intercept + shift))}
    )


def _fitted(lessons: Sequence[Lesson], max_terms: int, tuning: Tuning) -> Site | None:
    """None unless there are both classes."""
    is_spam = np.array([lesson.evidence in SPAM for lesson in lessons], np.bool_)
    counts = np.array([lesson.weight for lesson in lessons], float)
    spam, ham = counts * is_spam, counts * ~is_spam
    if not (spam.any() and ham.any()):
        return None
    mail = Incidence([lesson.terms for lesson in lessons])
    tally = Tally(rates_of(mail, spam), rates_of(mail, ham), tuning.site_floor)
    regression = regress(
        mail, spam, ham, (mail.frequencies + 0.5) / (len(lessons) + 1), tuning._replace(bias=0)
    )
    scores = regression.left_out + tuning.site_pooling * tally.left_out(mail)
    cut = cut_between(scores, spam, ham, tuning) + tuning.site_cut

    # Of equally common terms the later kinds stay, since there are few of them.
    kept = np.sort(np.argsort(mail.frequencies, kind="stable")[-max_terms:])
    rows = np.column_stack([regression.weights, tally.spam.by_term, tally.ham.by_term])
    return Site(
        mail.terms[kept],
        rows[kept],
        Summary(float(spam.sum()), float(ham.sum())),
        Prior(1, 1, tally.prior.floor),
        line_through(cut, 1, 0, tuning.site_pooling, 0, tuning),
        _hardest(
            lessons, np.where(is_spam | (mail.sizes > LONGEST_EXAMPLE), -np.inf, scores), tuning.colleagues
        ),
    )


def _hardest(lessons: Sequence[Lesson], scores: Floats, count: int) -> list[Terms]:
    """The wanted mail that looks most like spam, which has most to teach a mailbox without its kind."""
    return [lessons[at].terms for at in np.argsort(-scores, kind="stable")[:count] if scores[at] > -np.inf]


def _blended(site: Site, starter: Model, share: float) -> Site:
    """Too few labels to stand alone have only their share of the say. The starter's cautious line stays."""
    terms = np.union1d(starter.arrays["terms"][1:-1], site.terms)
    rows = (1 - share) * table.rows_of(starter, terms)
    rows[terms.searchsorted(site.terms)] += share * site.rows
    return Site(
        terms,
        rows,
        table.summary_of(starter),
        Prior(*starter.values["prior"]),
        Line(*starter.values["line"]),
        site.wanted,
    )
