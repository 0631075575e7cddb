"""Fits the site model to labelled mail: two pools, and a regression that corrects them."""

from collections.abc import Sequence

import numpy as np

from milterd.core.models.default import table
from milterd.core.models.default.incidence import Incidence
from milterd.core.models.default.logistic import regress, sigmoid
from milterd.core.models.default.pools import Rates, excess, left_out_risks, pools_of
from milterd.core.models.default.tuning import TUNING, Tuning
from milterd.core.types import Floats, Lesson, Model, Terms

MAX_TERMS = 500_000  # 8 MB
STARTER_FADES_AT = 200  # labels of the scarcer class
STARTER_MESSAGES = 200  # of each class: what the starter's rates are worth before it fades
PENALTY, STEPS, BIAS_FEATURE = 0.1, 14, 0.3


def fit_site(
    lessons: Sequence[Lesson], starter: Model | None, max_terms: int = MAX_TERMS, tuning: Tuning = TUNING
) -> Model | None:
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
    rates = [
        Rates(mail.sum_by_term(own), own) for own in (weights * labels / spam, weights * (1 - labels) / ham)
    ]
    floor, rarity = 2 / (spam + ham + 2), np.log((len(labels) + 1) / (mail.frequencies + 0.5)) ** 1.25
    balanced = (rates[0].by_message + rates[1].by_message) * (spam + ham) / 2
    linear, bias, left_out = _regression(mail, rarity, labels, balanced)

    for_spam, for_ham = pools_of(mail, left_out_risks(mail, rates[0], rates[1], floor))
    pooled = np.log((for_spam + 1) / (for_ham + 1))
    centre = float(balanced @ pooled / balanced.sum())
    # The regression needs many messages, and the pools few.
    pooling = tuning.site_pooling + tuning.small_site_pooling / (spam + ham + 20)
    slope, intercept = _calibration(left_out + pooling * (pooled - centre), labels, balanced)

    kept = _commonest(mail.frequencies, max_terms)
    rows = _rows(rates[0].by_term, rates[1].by_term, floor, linear, rarity**2)
    values = {"spam": spam, "ham": ham, "line": (pooling, bias - pooling * centre, slope, intercept)}
    return Model("default", values, table.arrays_of(mail.terms[kept], rows[kept]))


def _rows(spam_rates: Floats, ham_rates: Floats, floor: float, linear: Floats, squares: Floats) -> Floats:
    risks = (spam_rates + floor) / (ham_rates + floor)
    return np.column_stack([*excess(risks), linear, squares, spam_rates, ham_rates])


def _commonest(frequencies: Terms | Floats, count: int) -> Terms:
    """Of equally common terms the later kinds stay, since there are few of them."""
    return np.sort(np.argsort(frequencies, kind="stable")[-count:])


def _regression(
    mail: Incidence, rarity: Floats, labels: Floats, weights: Floats
) -> tuple[Floats, float, Floats]:
    """On terms scaled by rarity, in messages of unit length. Also each message's score without itself."""
    rarity = rarity.astype(np.float32)
    lengths = np.sqrt(mail.sum_by_message(rarity**2) + 1)

    def times(coefficients: Floats) -> Floats:
        scores: Floats = (
            mail.sum_by_message(coefficients[1:] * rarity) / lengths + BIAS_FEATURE * coefficients[0]
        )
        return scores

    def transposed_times(errors: Floats) -> Floats:
        return np.append(np.float32(BIAS_FEATURE * errors.sum()), mail.sum_by_term(errors / lengths) * rarity)

    coefficients, scores = regress(times, transposed_times, labels, weights, PENALTY, STEPS)
    # A message's own pull on the coefficients (Jaakkola and Haussler). It errs on the cautious side.
    own_pull = np.minimum(weights, 1) * (labels - sigmoid(scores)) / PENALTY
    return coefficients[1:] * rarity, BIAS_FEATURE * float(coefficients[0]), scores - own_pull


def _calibration(scores: Floats, labels: Floats, weights: Floats) -> tuple[float, float]:
    """Slope and intercept from scores to log odds (Platt), for a site that gets as much spam as ham."""
    features = np.column_stack([scores, np.ones(len(scores))])
    (slope, intercept), _ = regress(features.dot, features.T.dot, labels, weights, 1.0, STEPS)
    return max(float(slope), 0.1), float(intercept)


def _on_top_of(starter: Model, mail: Incidence, labels: Floats, weights: Floats) -> Model:
    """Blends the labels into the starter, which keeps its cautious cut until it has faded."""
    own = weights * labels, weights * (1 - labels)
    share = min(float(part.sum()) for part in own) / STARTER_FADES_AT
    terms = np.union1d(starter.arrays["terms"][1:-1], mail.terms)
    places, old = terms.searchsorted(mail.terms), table.rows_of(starter, terms)
    squares = np.where(old[:, table.SQUARE] > 0, old[:, table.SQUARE], old[:, table.SQUARE].max())

    rates, prior = [], STARTER_MESSAGES * (1 - share)
    for column, part in zip((table.SPAM_RATE, table.HAM_RATE), own, strict=True):
        counts = prior * old[:, column]
        counts[places] += mail.sum_by_term(part)
        rates.append(counts / (prior + part.sum()))

    linear = (1 - share) * old[:, table.LINEAR]
    pooling, bias, *calibration = starter.values["line"]
    if share:
        balanced = (own[0] / own[0].sum() + own[1] / own[1].sum()) * weights.sum() / 2
        learned, learned_bias, _ = _regression(mail, np.sqrt(squares[places]), labels, balanced)
        linear[places] += share * learned
        bias += share * (learned_bias - bias)
    floor = 2 / (starter.values["spam"] + starter.values["ham"] + 2)
    arrays = table.arrays_of(terms, _rows(rates[0], rates[1], floor, linear, squares))
    return starter._replace(values={**starter.values, "line": (pooling, bias, *calibration)}, arrays=arrays)
