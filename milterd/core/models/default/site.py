"""Fits the site model to labelled mail: two pools, and a regression that corrects them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Floats
from milterd.core.models.default import table
from milterd.core.models.default.incidence import Incidence
from milterd.core.models.default.logistic import regress, sigmoid
from milterd.core.models.default.pools import Rates, excess, left_out_risks, pools_of
from milterd.core.models.default.scoring import SiteLine
from milterd.core.models.types import Lesson, Model
from milterd.core.text.terms import shown

MAX_TERMS = 500_000  # 8 MB, and 10 for their index
STARTER_FADES_AT = 200  # labels of the scarcer class
STARTER_MESSAGES = 200  # of each class: what the starter's rates are worth before it fades
POOLING = 0.135  # the pools' weight, beside the regression's 1
PENALTY, STEPS = 0.1, 10
CAUTION = 0.5  # log odds: tomorrow's ham is less like the training set than the training set is


def fit_site(lessons: Sequence[Lesson], starter: Model | None, max_terms: int = MAX_TERMS) -> Model | None:
    lessons = [lesson._replace(terms=shown(lesson.terms)) for lesson in lessons]
    lessons = [lesson for lesson in lessons if len(lesson.terms) and lesson.weight > 0]
    labels = np.array([lesson.evidence.is_spam for lesson in lessons], float)
    weights = np.array([lesson.weight for lesson in lessons], float)
    spam, ham = float(weights @ labels), float(weights @ (1 - labels))
    if min(spam, ham) >= STARTER_FADES_AT:
        starter = None
    if not lessons or not (starter or min(spam, ham)):
        return starter
    mail = Incidence([lesson.terms for lesson in lessons])
    if starter:
        return _on_top_of(starter, mail, labels, weights)

    shares = weights * labels / spam, weights * (1 - labels) / ham
    in_spam, in_ham = (Rates(mail.sum_by_term(share), share) for share in shares)
    floor = 2 / (spam + ham + 2)
    risks = (in_spam.by_term + floor) / (in_ham.by_term + floor)
    # Rare terms and one-sided ones count for more.
    scales = (
        np.log((len(labels) + 1) / (mail.frequencies + 0.5)) ** 1.5 * (0.5 + np.abs(np.log(risks))) ** 0.4
    )
    balanced = _balanced(labels, weights)
    linear, left_out = _regression(mail, scales, labels, balanced)

    spam_pool, ham_pool = pools_of(mail, left_out_risks(mail, in_spam, in_ham, floor))
    pooled = np.log((spam_pool + 1) / (ham_pool + 1))
    centre = float(np.average(pooled, weights=balanced))
    slope, intercept = _calibration(left_out + POOLING * (pooled - centre), labels, balanced)
    line = SiteLine(POOLING, -POOLING * centre, slope, intercept - CAUTION)

    kept = _commonest(mail.frequencies, max_terms)
    rows = np.column_stack([*excess(risks), linear, scales**2, in_spam.by_term, in_ham.by_term])
    usually_known = 1 - float(np.sum(mail.frequencies == 1) / (mail.sizes.sum() + 1))  # Good and Turing
    values = {"spam": spam, "ham": ham, "line": tuple(line), "usually_known": usually_known}
    return Model("default", values, table.arrays_of(mail.terms[kept], rows[kept]))


def _balanced(labels: Floats, weights: Floats) -> Floats:
    """Both classes weigh the same, so that the mix of the training set does not tilt the verdicts."""
    of_class = np.where(labels, weights @ labels, weights @ (1 - labels))
    return weights / of_class * float(weights.sum() / 2)


def _commonest(frequencies: NDArray[np.intp], count: int) -> NDArray[np.intp] | slice:
    """Of equally common terms the later kinds stay, since there are few of them."""
    return (
        np.sort(np.argsort(frequencies, kind="stable")[-count:]) if count < len(frequencies) else slice(None)
    )


def _regression(mail: Incidence, scales: Floats, labels: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each term's weight in messages of unit length, and each message's score without its own pull."""
    scales = scales.astype(np.float32)
    lengths = np.sqrt(mail.sum_by_message(scales**2) + 1)
    coefficients, scores = regress(
        lambda coefficients: mail.sum_by_message(coefficients * scales) / lengths,
        lambda errors: mail.sum_by_term(errors / lengths) * scales,
        labels,
        weights,
        PENALTY,
        STEPS,
    )
    # Jaakkola and Haussler's estimate, which errs on the cautious side.
    own_pull = np.minimum(weights, 1) * (labels - sigmoid(scores)) / PENALTY
    return coefficients * scales, scores - own_pull


def _calibration(scores: Floats, labels: Floats, weights: Floats) -> tuple[float, float]:
    """Slope and intercept from scores to log odds (Platt)."""
    features = np.column_stack([scores, np.ones(len(scores))])
    (slope, intercept), _ = regress(features.dot, features.T.dot, labels, weights, 1.0, STEPS)
    return max(float(slope), 0.1), float(intercept)


def _on_top_of(starter: Model, mail: Incidence, labels: Floats, weights: Floats) -> Model:
    """Blends the labels into the starter, which keeps its cautious line until it has faded."""
    counted = weights * labels, weights * (1 - labels)
    share = min(float(part.sum()) for part in counted) / STARTER_FADES_AT
    terms = np.union1d(starter.arrays["terms"][1:-1], mail.terms)
    places, old = terms.searchsorted(mail.terms), table.rows_of(starter, terms)
    squares = old[:, table.SQUARE]
    squares = np.where(squares > 0, squares, np.median(squares[squares > 0]))

    rates, prior = [], STARTER_MESSAGES * (1 - share)
    for column, part in zip((table.SPAM_RATE, table.HAM_RATE), counted, strict=True):
        counts = prior * old[:, column]
        counts[places] += mail.sum_by_term(part)
        rates.append(counts / (prior + part.sum()))

    linear = (1 - share) * old[:, table.LINEAR]
    if share:
        linear[places] += (
            share * _regression(mail, np.sqrt(squares[places]), labels, _balanced(labels, weights))[0]
        )
    floor = 2 / (starter.values["spam"] + starter.values["ham"] + 2)
    rows = np.column_stack([*excess((rates[0] + floor) / (rates[1] + floor)), linear, squares, *rates])
    return starter._replace(arrays=table.arrays_of(terms, rows))
