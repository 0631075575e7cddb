"""The two opinion pools. A term speaks for spam or for ham by how far its relative risk exceeds 1."""

from typing import NamedTuple

import numpy as np

from milterd.core.arrays import Floats
from milterd.core.models.default.incidence import Incidence
from milterd.core.models.default.line import pooled

_ONE = np.ones((), np.float32)  # numpy converts a plain 1 anew in each call


class Prior(NamedTuple):
    """What goes into a term's rates beside the messages that were counted."""

    spam: float  # the share of the site's rate in spam
    ham: float
    floor: float

    def risks(self, spam_rates: Floats, ham_rates: Floats) -> Floats:
        """Of terms that only the site has counted."""
        factors = np.array(self, np.float32)  # numpy is slow to take Python's numbers one by one
        floor = factors[2, ...]
        return (spam_rates * factors[0, ...] + floor) / (ham_rates * factors[1, ...] + floor)


class Rates(NamedTuple):
    """How often each term occurs in one class."""

    by_term: Floats
    by_message: Floats  # each message's own part in the rates of its terms
    site_share: float
    messages: float


def stressed(counts: Floats, shortfalls: Floats, alike: float) -> Floats:
    """The same total, shared by how far each message's score falls short of its target without its own help.

    So the hundredth copy of a campaign or of a list's footer adds little, and the first of its kind much.
    The fewer the messages, the more evenly they share, since their scores say less.
    """
    total = float(counts.sum())
    shares = counts * shortfalls.clip(alike / max(total, alike), 1)
    scaled: Floats = shares * (total / (shares.sum() + 1e-9))
    return scaled


def rates_of(
    mail: Incidence, counts: Floats, site_rates: Floats | float = 0, site_messages: float = 0
) -> Rates:
    """A long message counts for less, since it has more terms to vote with."""
    counts = counts * (100 / (mail.sizes + 20))
    total = float(counts.sum()) + site_messages + 1e-9
    share = site_messages / total
    return Rates(mail.sum_by_term(counts / total) + share * site_rates, counts / total, share, total)


class Tally(NamedTuple):
    spam: Rates
    ham: Rates
    floor_messages: float

    @property
    def prior(self) -> Prior:
        floor = self.floor_messages / (self.spam.messages + self.ham.messages + 1)
        return Prior(self.spam.site_share, self.ham.site_share, floor)

    def risks(self) -> Floats:
        floor = self.prior.floor
        return (self.spam.by_term + floor) / (self.ham.by_term + floor)

    def left_out(self, mail: Incidence) -> Floats:
        """The log ratio of each message's pools, as if it had not been counted."""
        floor, ratios = self.prior.floor, []
        classes = [(rates.by_term + floor, rates.by_message) for rates in (self.spam, self.ham)]
        for messages, part in mail.parts():
            above, below = (
                np.maximum(part.spread_terms(by_term) - part.spread_messages(by_message[messages]), floor)
                for by_term, by_message in classes
            )
            ratios.append(pooled(*map(part.sum_entries, votes_of(above / below))))
        return np.concatenate(ratios)


def votes_of(risks: Floats) -> tuple[Floats, Floats]:
    """What each term adds to the spam pool and to the ham pool."""
    odds = np.maximum(risks, _ONE)
    return odds - _ONE, odds / risks - _ONE
