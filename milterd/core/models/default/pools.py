"""The two opinion pools. A term speaks for spam or for ham by how far its relative risk exceeds 1."""

from typing import NamedTuple

import numpy as np

from milterd.core.arrays import Floats
from milterd.core.models.default.incidence import Incidence

_ONE = np.ones((), np.float32)  # numpy converts a plain 1 anew in each call


class Rates(NamedTuple):
    """How often each term occurs in one class."""

    by_term: Floats
    by_message: Floats  # each message's own part in the rates of its terms


def odds_for(risks: Floats) -> tuple[Floats, Floats]:
    """One more than what each term adds to the spam pool and to the ham pool."""
    for_spam = np.maximum(risks, _ONE)
    return for_spam, for_spam / risks


def excess(risks: Floats) -> tuple[Floats, Floats]:
    for_spam, for_ham = odds_for(risks)
    return for_spam - _ONE, for_ham - _ONE


def left_out_risks(mail: Incidence, spam: Rates, ham: Rates, floor: float) -> Floats:
    """For each entry, the term's risk as if its message had never been learned."""
    above, below = (
        np.maximum(mail.spread_terms(rates.by_term + floor) - mail.spread_messages(rates.by_message), floor)
        for rates in (spam, ham)
    )
    risks: Floats = above / below
    return risks


def pools_of(mail: Incidence, risks: Floats) -> tuple[Floats, Floats]:
    """Each message's pools, from the risks of its entries."""
    (for_spam, for_ham), sizes = odds_for(risks), mail.sizes.astype(np.float32)
    return mail.sum_entries(for_spam) - sizes, mail.sum_entries(for_ham) - sizes
