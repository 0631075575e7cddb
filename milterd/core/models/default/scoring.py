"""Scores a message from the site's table and, if there is one, the recipient's overlay.

A message is scored in three views, and the worst counts: all that it shows; only its first screen,
so that padding further down excuses nothing; and with its doubtful text, which so can only accuse.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from milterd.core.arrays import Floats, Terms
from milterd.core.models.default import overlay, table
from milterd.core.models.default.corrections import near_copies
from milterd.core.models.default.line import Line, charge_of, length_of, pooled
from milterd.core.models.default.pools import Prior, votes_of
from milterd.core.models.types import Model, Opinion, TermWeight
from milterd.core.policy import DEFAULT_CUT
from milterd.core.text.message import Message
from milterd.core.text.terms import KIND_SHIFT, MAX_POINTS, Kind, named_terms, points_in, shown, terms_of

# In log odds. The two other views are less to go by, and must not flag mail merely by saying little.
MARGIN = 0.7

_KINDS = np.arange(16, dtype=np.uint32)
_VIEWS = np.column_stack(
    [_KINDS < Kind.OPENING, (_KINDS > Kind.TEXT) & (_KINDS <= Kind.OPENING), _KINDS != Kind.OPENING]
).astype(np.float32)
_VIEWS[Kind.SIGN] = 0
_TO_LEARNED = np.zeros(16, np.uint32)  # what to take from a term for the one that has its weights
_TO_LEARNED[[Kind.OPENING, Kind.DOUBTFUL]] = Kind.OPENING << KIND_SHIFT, Kind.DOUBTFUL << KIND_SHIFT
_TO_LEARNED[Kind.DOUBTFUL_LINK] = (Kind.DOUBTFUL_LINK - Kind.LINK) << KIND_SHIFT
_TO_KIND = np.array(KIND_SHIFT, np.uint32)


def opinion(site: Model, personal: Model | None, terms: Terms) -> Opinion:
    columns, views = _weighed(site, personal, terms)
    return _concluded(site, personal, terms, columns.dot(views))


def opinions(site: Model, personal: Model | None, messages: Sequence[Terms]) -> list[Opinion]:
    """The same in less time, by weighing the terms of all the messages at once."""
    columns, views = _weighed(site, personal, np.concatenate(messages))
    spans = pairwise(accumulate(map(len, messages), initial=0))
    return [
        _concluded(site, personal, terms, columns[:, start:end].dot(views[start:end]))
        for terms, (start, end) in zip(messages, spans, strict=True)
    ]


def _weighed(site: Model, personal: Model | None, terms: Terms) -> tuple[Floats, Floats]:
    """For each term the five numbers that `_scored` takes the sums of, and the views that it is in."""
    kinds = (terms >> _TO_KIND).astype(np.intp)
    terms = terms - _TO_LEARNED.take(kinds)
    rows = table.rows_of(site, terms)
    prior = Prior(*(personal or site).values["prior"])
    risks = prior.risks(rows[:, table.SPAM_RATE], rows[:, table.HAM_RATE])
    columns = np.zeros((5, len(terms)), np.float32)
    columns[0].fill(1)
    columns[1] = rows[:, table.WEIGHT]
    if personal:
        columns[2] = overlay.look_up(personal, terms, risks)
    columns[3], columns[4] = votes_of(risks)
    return columns, _VIEWS.take(kinds, 0)


def _scored(
    line: Line, size: float, site: float, own: float, spam_pool: float, ham_pool: float
) -> tuple[float, float, float]:
    length = length_of(size)
    return line.site * site / length, line.own * own / length, line.pools * pooled(spam_pool, ham_pool)


def _concluded(site: Model, personal: Model | None, terms: Terms, sums: Floats) -> Opinion:
    model = personal or site
    line = Line(*model.values["line"])
    whole, opening, doubtful = sums.T.tolist()
    by_site, by_mailbox, by_pools = _scored(line, *whole)
    parts = [("baseline", line.intercept), ("site", by_site), ("mailbox", by_mailbox), ("pools", by_pools)]
    margin = MARGIN + max(line.intercept - DEFAULT_CUT, 0)
    points = points_in(terms)
    has_opening = len(terms) - (points is not None) > doubtful[0]
    score = by_site + by_mailbox + by_pools
    if has_opening and (more := sum(_scored(line, *opening)) - margin - score) > 0:
        parts.append(("first screen", more))
        score += more
    if doubtful[0] > whole[0] and (more := sum(_scored(line, *doubtful)) - margin - score) > 0:
        parts.append(("doubtful text", more))
        score += more
    if more := charge_of(model).of(points or 0):
        parts.append(("signs", more))
        score += more
    if site.rests_on_starter and model.values.get("upholds"):
        by_starter = opinion(site, None, terms).log_odds
        if by_starter >= DEFAULT_CUT and (more := by_starter - line.intercept - score) > 0:
            parts.append(("starter", more))
            score += more
    sketches = model.arrays.get("corrections")
    corrections = () if sketches is None else near_copies(sketches, shown(terms))
    return Opinion(line.intercept + score, whole[3], whole[4], parts, corrections)


def explain(site: Model, personal: Model | None, message: Message) -> list[TermWeight]:
    """A term's weight is about its part in the log odds. A doubtful term is named only if it accuses."""
    terms, names = terms_of(message), named_terms(message)
    columns, views = _weighed(site, personal, terms)
    line = Line(*(personal or site).values["line"])
    size, _, _, spam_pool, ham_pool = columns.dot(views[:, 0]).tolist()
    by_pools = columns[3] * (pooled(spam_pool, 0.0) / (spam_pool or 1))
    by_pools -= columns[4] * (pooled(ham_pool, 0.0) / (ham_pool or 1))
    weights = (line.site * columns[1] + line.own * columns[2]) / length_of(size) + line.pools * by_pools
    is_named = (views[:, 0] > 0) | (views[:, 2] > 0) & (weights > 0)
    as_learned = terms - _TO_LEARNED.take(terms >> _TO_KIND)
    is_own = np.isin(as_learned, personal.arrays["terms"] if personal else [])
    return _of_signs(personal or site, message, bool(personal)) + [
        TermWeight(names[int(terms[at])], float(weights[at]), bool(is_own[at]))
        for at in (is_named & (weights != 0)).nonzero()[0]
    ]


def _of_signs(model: Model, message: Message, is_personal: bool) -> list[TermWeight]:
    """The signs share their part by their points."""
    signs = message.signs or {}
    total = sum(signs.values())
    if not (part := charge_of(model).of(min(total, MAX_POINTS))):
        return []
    return [TermWeight(f"sign:{name}", part * points / total, is_personal) for name, points in signs.items()]
