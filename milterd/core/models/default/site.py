"""Fits the site's model to labelled mail: each term's rates for the two pools, and a regression."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milterd.core.arrays import Floats, Terms
from milterd.core.evidence import TAUGHT, Evidence
from milterd.core.models import SITE_MINIMUM
from milterd.core.models.default import table
from milterd.core.models.default.cut import LOWEST_CUT, cut_between, line_through, quantile
from milterd.core.models.default.incidence import Incidence, incidence_of
from milterd.core.models.default.lessons import SPAM, learnable, without_padding
from milterd.core.models.default.line import Line, charge_of
from milterd.core.models.default.points import charged, points_of
from milterd.core.models.default.pools import Prior, Tally, rates_of
from milterd.core.models.default.regression import regress
from milterd.core.models.default.table import Site, Summary
from milterd.core.models.default.tuning import TUNING, Tuning
from milterd.core.models.types import Lesson, Model
from milterd.core.text.terms import Kind, before, distinct

MAX_TERMS = 500_000  # 5 MB, and 10 for their index
EXAMPLES, LONGEST_EXAMPLE = 300, 500  # messages and terms: every mailbox's fit takes them in
STARTER_SAY = (0, SITE_MINIMUM, 500, 2000), (1, 0.55, 0.25, 0)  # by the labels of the scarcer class
POOLING = 0.05  # as in Tuning, which has a mailbox's
CAUTION = 0.1  # a stranger's ham is less like the site's than the site's own is


class Adviser(NamedTuple):
    """The starter, and its share in the site's weights and rates."""

    model: Model
    say: float


def fit_site(lessons: Sequence[Lesson], starter: Model | None, tuning: Tuning = TUNING) -> Model | None:
    """The starter's say fades as the labels grow. Its examples of wanted mail stay."""
    lessons, messages = learnable(lessons)
    if not (labels := _of_scarcer_class(lessons)):
        return starter
    taught = _of_scarcer_class([lesson for lesson in lessons if lesson.evidence in TAUGHT])
    say = min(float(np.interp(labels, *STARTER_SAY)), max(1 - taught / SITE_MINIMUM, 0))
    pairs = zip(lessons, messages, strict=True)
    wanted = [terms for x, terms in pairs if x.evidence not in SPAM and len(terms) <= LONGEST_EXAMPLE]
    general = table.wanted_of(starter) if starter else []
    points = points_of(lessons, messages + general)
    lessons += [Lesson(terms, Evidence.KEPT, tuning.general_example) for terms in general]
    adviser = Adviser(starter, say) if starter and say else None
    site = _fitted(lessons, messages + general, points, MAX_TERMS, True, tuning, adviser)
    site = site._replace(wanted=general + wanted[:: len(wanted) // EXAMPLES + 1], general=len(general))
    if starter and labels < SITE_MINIMUM:
        return _on_line_of(starter, site).model(rests_on_starter=True)
    return site.model()


def fit_starter(
    lessons: Sequence[Lesson], wanted: Sequence[Terms], max_bytes: int, tuning: Tuning = TUNING
) -> Model:
    """Needs both classes. Every mailbox will learn the examples of `wanted` mail."""
    lessons, messages = learnable(lessons)
    wanted = [before(Kind.SIGN, terms) for terms in wanted]
    room = max_bytes - sum(terms.nbytes + 4 for terms in wanted) - 1024
    site = _fitted(
        lessons, messages, points_of(lessons, messages), room // table.ROW_BYTES, False, tuning, None
    )
    return site._replace(wanted=wanted, general=len(wanted)).model(indexed=False, rests_on_starter=True)


def recalibrated(site: Model, slope: float, shift: float) -> Model:
    """The same model, whose log odds are `slope` times the old ones plus `shift`."""
    line = Line(*(slope * factor for factor in site.values["line"]))
    line, (each, free) = line._replace(intercept=line.intercept + shift), charge_of(site)
    return site._replace(values={**site.values, "line": tuple(line), "signs": (slope * each, free)})


def _of_scarcer_class(lessons: Sequence[Lesson]) -> float:
    spam = sum(lesson.weight for lesson in lessons if lesson.evidence in SPAM)
    return min(spam, sum(lesson.weight for lesson in lessons if lesson.evidence not in SPAM))


def _fitted(
    lessons: Sequence[Lesson],
    messages: Sequence[Terms],
    points: Floats,
    max_terms: int,
    is_capped: bool,
    tuning: Tuning,
    adviser: Adviser | None,
) -> Site:
    is_spam = np.array([lesson.evidence in SPAM for lesson in lessons], np.bool_)
    counts = np.array([lesson.weight for lesson in lessons], float)
    spam, ham, mail = counts * is_spam, counts * ~is_spam, incidence_of(messages)

    # A flood of one user's capped labels must not make words look common. The starter's weights are no caps.
    present = np.minimum(counts, 1) if is_capped else np.ones(len(counts))

    def tally_of(mail: Incidence) -> Tally:
        return Tally(rates_of(mail, spam), rates_of(mail, ham), tuning.floor)

    tally = tally_of(mail)
    is_padded = is_spam & (tally.left_out(mail) < tuning.padded_below)
    mail = mail.only(without_padding(lessons, mail, is_padded, tally.risks()))
    tally, holders = tally_of(mail), mail.sum_by_term(present)
    frequencies = (holders + 0.5) / (float(present.sum()) + 1)
    charge, by_signs, targets = charged(points, ham, is_spam, tuning)
    regression = regress(mail, targets, counts, frequencies, tuning)
    # Few labels give timid scores. Stretched, those of typical new mail are 2 apart on every site.
    gap = quantile(regression.left_out, spam, 0.5) - quantile(regression.left_out, ham, 0.5)
    stretch = 2 / max(gap + quantile(by_signs, spam, 0.5), 0.6)
    scores = stretch * regression.left_out
    if adviser:
        advice = mail.regressed(table.rows_of(adviser.model, mail.terms)[:, table.WEIGHT])
        scores += adviser.say * (advice - scores)
    scores += by_signs + POOLING * tally.left_out(mail)
    cut = max(cut_between(scores, spam, ham, tuning.margin) + CAUTION, LOWEST_CUT)

    # Of equally common terms the later kinds stay, since there are few of them.
    kept = np.sort(np.argsort(holders, kind="stable")[-max_terms:])
    rows = np.column_stack([stretch * regression.weights, tally.spam.by_term, tally.ham.by_term])
    summary, line = Summary(float(spam.sum()), float(ham.sum())), line_through(cut, 1, 0, POOLING)
    site = Site(mail.terms[kept], rows[kept], summary, Prior(1, 1, tally.prior.floor), line, charge, ())
    return _blended(site, adviser) if adviser else site


def _blended(site: Site, adviser: Adviser) -> Site:
    terms = distinct(np.concatenate([adviser.model.arrays["terms"][1:-1], site.terms]))
    rows = adviser.say * table.rows_of(adviser.model, terms)
    rows[terms.searchsorted(site.terms)] += (1 - adviser.say) * site.rows
    return site._replace(terms=terms, rows=rows)


def _on_line_of(starter: Model, site: Site) -> Site:
    """Too few labels cannot place a cut, so the starter's cautious one stays."""
    prior, line = Prior(*starter.values["prior"]), Line(*starter.values["line"])
    return site._replace(summary=table.summary_of(starter), prior=prior, line=line, charge=charge_of(starter))
