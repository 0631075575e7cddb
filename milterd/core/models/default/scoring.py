"""Scores one message from the site's table and, if there is one, the recipient's overlay."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from milterd.core.arrays import Floats, Mask, Terms
from milterd.core.models.default import table
from milterd.core.models.default.corrections import corrected_label
from milterd.core.models.default.incidence import Incidence
from milterd.core.models.default.pools import odds_for
from milterd.core.models.types import Model, Opinion, TermWeight
from milterd.core.policy import DEFAULT_CUT
from milterd.core.text.message import Message
from milterd.core.text.terms import MAX_TERMS, named_terms, shown, terms_of

STEPS_PER_UNIT = 12  # an overlay's weight is a signed byte: the log of a risk, in these steps
RISK_OF_BYTE = np.exp(np.arange(256, dtype=np.uint8).view(np.int8) / STEPS_PER_UNIT).astype(np.float32)
MAX_UNKNOWN = 40  # terms that count, or a log file or a new language would be spam for its words alone
ILLEGIBLE, LEGIBLE = 0.4, 0.7  # shares of known terms, relative to the usual
CORRECTED_MARGIN = 3.0  # log odds beyond the default cut

_ONES = np.ones(MAX_TERMS, np.float32)

Real = TypeVar("Real", float, Floats)


def _log(values: Real) -> Real:
    """Fitting works on arrays and serving on single numbers, on which numpy is slow."""
    logs: Real = math.log(values) if isinstance(values, float) else np.log(values)
    return logs


class SiteLine(NamedTuple):
    """From the sums of a message's rows in the site's table to a score, and from that to log odds."""

    pooling: float
    bias: float
    slope: float
    intercept: float

    def score(self, spam_pool: Real, ham_pool: Real, linear: Real, square: Real) -> Real:
        pooled = _log((spam_pool + 1) / (ham_pool + 1))
        return linear / (square + 1) ** 0.5 + self.pooling * pooled + self.bias  # type: ignore[no-any-return]


class Line(NamedTuple):
    """From a mailbox's pools and the site's score to log odds."""

    slack: float  # added to both pools, so that a few weak terms decide little
    spam: float
    ham: float
    site: float
    intercept: float

    def log_odds(self, spam_pool: Real, ham_pool: Real, site_score: Real) -> Real:
        pooled = self.spam * _log(spam_pool + self.slack) - self.ham * _log(ham_pool + self.slack)
        log_odds: Real = pooled + self.site * site_score + self.intercept
        return log_odds


class Fallback(NamedTuple):
    """The risk of a term that the overlay lacks follows from the site's rates as they are today."""

    spam_prior: float
    ham_prior: float
    floor: float
    unknown: float  # what a term that the site lacks too adds to the spam pool

    def risks(self, rows: Floats) -> Floats:
        factors = np.array(self, np.float32)  # numpy is slow to take Python's numbers one by one
        floor = factors[2, ...]
        spam = rows[:, table.SPAM_RATE] * factors[0, ...] + floor
        return spam / (rows[:, table.HAM_RATE] * factors[1, ...] + floor)


def legibility(site: Model, known: Real, size: Real) -> Real:
    """From 0, for mail with too few known terms to call it spam, as in another language, up to 1."""
    ramp: Real = (known / size / site.values["usually_known"] - ILLEGIBLE) / (LEGIBLE - ILLEGIBLE)
    clipped: Real = (abs(ramp) - abs(ramp - 1) + 1) / 2  # to between 0 and 1, without numpy
    return clipped


def opinion(site: Model, personal: Model | None, terms: Terms) -> Opinion:
    terms = shown(terms)
    return _concluded(site, personal, terms, *_weighed(site, personal, terms))


def opinions(site: Model, personal: Model | None, messages: Sequence[Terms]) -> list[Opinion]:
    """The same in less time, by weighing each term once for all the messages."""
    messages = list(map(shown, messages))
    mail = Incidence(messages)
    columns = [column.take(mail.columns, 0) for column in _weighed(site, personal, mail.terms)]
    spans = pairwise(accumulate(map(len, messages), initial=0))
    return [
        _concluded(site, personal, terms, *[column[start:end] for column in columns])
        for terms, (start, end) in zip(messages, spans, strict=True)
    ]


def _weighed(site: Model, personal: Model | None, terms: Terms) -> tuple[Any, ...]:
    """For each term its row and, with an overlay, its odds for each pool and whether anyone knows it."""
    rows = table.rows_of(site, terms)
    if personal is None:
        return (rows,)
    risks, is_own = _risks(personal, terms, rows)
    return rows, *odds_for(risks), is_own | rows[:, table.SQUARE].astype(np.bool_)


def _concluded(site: Model, personal: Model | None, terms: Terms, rows: Floats, *columns: Any) -> Opinion:
    size = len(terms)
    total = _ONES[:size].dot  # the quickest sum
    spam_pool, ham_pool, linear, square, _, _ = total(rows).tolist()
    site_line = SiteLine(*site.values["line"])
    score = site_line.score(spam_pool, ham_pool, linear, square)
    log_odds = site_line.slope * score + site_line.intercept
    if personal is None:
        return Opinion(log_odds, spam_pool, ham_pool)
    for_spam, for_ham, is_known = columns
    spam_pool, ham_pool = float(total(for_spam)) - size, float(total(for_ham)) - size
    unknown = is_known.tobytes().count(0)
    legible = legibility(site, size - unknown, size or 1)
    spam_pool += legible * Fallback(*personal.values["fallback"]).unknown * min(unknown, MAX_UNKNOWN)
    personal_odds = Line(*personal.values["line"]).log_odds(spam_pool, ham_pool, min(score, legible * score))
    log_odds += personal.values["trust"] * (personal_odds - log_odds)
    return Opinion(_corrected(personal, terms, log_odds), spam_pool, ham_pool)


def _risks(personal: Model, terms: Terms, rows: Floats) -> tuple[Floats, Mask]:
    """Each term's risk, and whether it is the overlay's."""
    known = personal.arrays["terms"]
    places = known.searchsorted(terms)
    own = known.take(places) == terms
    risks = Fallback(*personal.values["fallback"]).risks(rows)
    np.putmask(risks, own, RISK_OF_BYTE.take(personal.arrays["weights"].take(places)))
    return risks, own


def _corrected(personal: Model, terms: Terms, log_odds: float) -> float:
    sketches = personal.arrays.get("corrections")
    is_spam = None if sketches is None else corrected_label(sketches, terms)
    if is_spam is None:
        return log_odds
    return max(log_odds, DEFAULT_CUT + CORRECTED_MARGIN) if is_spam else min(log_odds, -CORRECTED_MARGIN)


def explain(site: Model, personal: Model | None, message: Message) -> list[TermWeight]:
    """A term's weight is the log of its relative risk."""
    terms, names = shown(terms_of(message)), named_terms(message)
    rows = table.rows_of(site, terms)
    risks: Floats = (1 + rows[:, table.FOR_SPAM]) / (1 + rows[:, table.FOR_HAM])
    own = np.zeros(len(terms), np.bool_)
    reasons = []
    if personal:
        risks, own = _risks(personal, terms, rows)
        if pinned := _corrected(personal, terms, 0.0):
            reasons.append(
                TermWeight("(a near-copy of a corrected message)", math.copysign(10, pinned), True)
            )
    weights = zip(terms.tolist(), np.log(risks).tolist(), own.tolist(), strict=True)
    return reasons + [TermWeight(names[term], weight, is_own) for term, weight, is_own in weights if weight]
