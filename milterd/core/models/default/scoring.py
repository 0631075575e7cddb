"""Scores one message from the site's table and, if there is one, the recipient's overlay."""

import math
from typing import NamedTuple

import numpy as np

from milterd.core.models.default import table
from milterd.core.models.default.corrections import corrected_label
from milterd.core.models.default.pools import excess
from milterd.core.policy import DEFAULT_CUT
from milterd.core.text.terms import named_terms, terms_of
from milterd.core.types import Floats, Mask, Message, Model, Opinion, Reason, Terms

STEPS_PER_UNIT = 12  # an overlay's weight is a signed byte: the log of a risk, in these steps
RISK_OF_BYTE = np.exp(np.arange(256, dtype=np.uint8).view(np.int8) / STEPS_PER_UNIT).astype(np.float32)
CORRECTED_MARGIN = 3.0  # log odds beyond the default cut


class Line(NamedTuple):
    """From a mailbox's pools and the site's score to log odds."""

    slack: float  # added to both pools, so that a few weak terms decide little
    spam: float
    ham: float
    site: float
    intercept: float


class Fallback(NamedTuple):
    """The risk of a term that the overlay lacks follows from the site's rates as they are today."""

    spam_prior: float
    ham_prior: float
    floor: float
    unknown: float  # what a term that the site lacks too adds to the spam pool
    max_unknown: float

    def risks(self, rows: Floats) -> Floats:
        spam = rows[:, table.SPAM_RATE] * self.spam_prior + self.floor
        return spam / (rows[:, table.HAM_RATE] * self.ham_prior + self.floor)


def opinion(site: Model, personal: Model | None, terms: Terms) -> Opinion:
    rows = table.rows_of(site, terms)
    spam_pool, ham_pool, linear, square, _, _ = np.ones(len(rows), np.float32).dot(rows).tolist()
    pooling, bias, slope, intercept = site.values["line"]
    score = linear / math.sqrt(square + 1) + pooling * math.log((spam_pool + 1) / (ham_pool + 1)) + bias
    if personal is None:
        return Opinion(slope * score + intercept, spam_pool, ham_pool)
    fallback, line = Fallback(*personal.values["fallback"]), Line(*personal.values["line"])
    risks, own = _risks(personal, fallback, terms, rows)
    unknown = len(terms) - np.count_nonzero(np.logical_or(own, rows[:, table.SQUARE]))
    spam_pool, ham_pool = (float(np.add.reduce(pool)) for pool in excess(risks))
    spam_pool += fallback.unknown * min(unknown, fallback.max_unknown)
    pooled = line.spam * math.log(spam_pool + line.slack) - line.ham * math.log(ham_pool + line.slack)
    trust = personal.values["trust"]
    log_odds = trust * (pooled + line.site * score + line.intercept) + (1 - trust) * (
        slope * score + intercept
    )
    return Opinion(_corrected(personal, terms, log_odds), spam_pool, ham_pool)


def _risks(personal: Model, fallback: Fallback, terms: Terms, rows: Floats) -> tuple[Floats, Mask]:
    """Each term's risk, and whether it is the overlay's."""
    known = personal.arrays["terms"]
    places = known.searchsorted(terms)
    own = known.take(places) == terms
    risks = fallback.risks(rows)
    np.putmask(risks, own, RISK_OF_BYTE.take(personal.arrays["weights"].take(places)))
    return risks, own


def _corrected(personal: Model, terms: Terms, log_odds: float) -> float:
    sketches = personal.arrays.get("corrections")
    is_spam = None if sketches is None else corrected_label(sketches, terms)
    if is_spam is None:
        return log_odds
    return max(log_odds, DEFAULT_CUT + CORRECTED_MARGIN) if is_spam else min(log_odds, -CORRECTED_MARGIN)


def explain(site: Model, personal: Model | None, message: Message) -> list[Reason]:
    """A term's weight is the log of its relative risk."""
    terms, names = terms_of(message), named_terms(message)
    rows = table.rows_of(site, terms)
    risks, own = (1 + rows[:, table.FOR_SPAM]) / (1 + rows[:, table.FOR_HAM]), np.zeros(len(terms), np.bool_)
    reasons = []
    if personal:
        risks, own = _risks(personal, Fallback(*personal.values["fallback"]), terms, rows)
        if pinned := _corrected(personal, terms, 0.0):
            reasons.append(Reason("(a near-copy of a corrected message)", math.copysign(10, pinned), True))
    weights = zip(terms.tolist(), np.log(risks).tolist(), own.tolist(), strict=True)
    return reasons + [Reason(names[term], weight, is_own) for term, weight, is_own in weights if weight]
