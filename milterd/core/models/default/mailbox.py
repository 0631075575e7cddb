"""A mailbox's lessons as arrays, with what the site's model says of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milterd.core.arrays import Floats, Mask, Terms
from milterd.core.evidence import CORRECTIONS
from milterd.core.models.default import table
from milterd.core.models.default.incidence import Incidence, incidence_of
from milterd.core.models.default.lessons import MERELY_READ, SPAM, UNLABELLED
from milterd.core.models.default.line import Charge, Line, charge_of, pooled
from milterd.core.models.default.points import beyond, points_of
from milterd.core.models.default.pools import Prior, Tally, rates_of, votes_of
from milterd.core.models.default.tuning import Tuning
from milterd.core.models.types import Lesson, Model


class Mailbox(NamedTuple):
    """The messages are the lessons, oldest first, and after them the site's examples of wanted mail."""

    mail: Incidence
    # Of the site's model.
    site: table.Summary
    prior: Prior
    line: Line
    charge: Charge
    is_on_starter: bool
    rows: Floats  # for `mail.terms`
    site_scores: Floats  # from its regression
    # By message.
    points: Floats
    is_own: Mask
    is_general: Mask  # one of the starter's examples
    is_spam: Mask
    is_ham: Mask
    is_open: Mask  # without a label
    is_merely_read: Mask
    is_correction: Mask

    def tally(self, spam: Floats, ham: Floats, tuning: Tuning) -> Tally:
        """Spam is shared and ham is personal, so the site's spam counts for more than its ham."""
        return Tally(
            rates_of(self.mail, spam, self.rows[:, table.SPAM_RATE], min(tuning.spam_prior, self.site.spam)),
            rates_of(self.mail, ham, self.rows[:, table.HAM_RATE], min(tuning.ham_prior, self.site.ham)),
            tuning.floor,
        )

    def risks_by(self, prior: Prior) -> Floats:
        """As they follow from the site's rates alone."""
        return prior.risks(self.rows[:, table.SPAM_RATE], self.rows[:, table.HAM_RATE])

    def log_odds_by_site(self) -> Floats:
        for_spam, for_ham = votes_of(self.risks_by(self.prior))
        by_pools = pooled(self.mail.sum_by_message(for_spam), self.mail.sum_by_message(for_ham))
        log_odds: Floats = self.line.site * self.site_scores + self.line.pools * by_pools
        return log_odds + self.charge.each * beyond(self.points, self.charge.free) + self.line.intercept

    def frequencies(self) -> Floats:
        """The share of the mailbox's own messages that hold each term, never quite 0 or 1."""
        return (self.mail.sum_by_term(self.is_own) + 0.5) / (int(self.is_own.sum()) + 1)


def mailbox_of(site: Model, lessons: Sequence[Lesson], messages: Sequence[Terms]) -> Mailbox:
    examples = table.wanted_of(site)
    messages = [*messages, *examples]
    mail = incidence_of(messages)
    rows = table.rows_of(site, mail.terms)
    scores = mail.regressed(rows[:, table.WEIGHT])
    evidence = np.array([lesson.evidence for lesson in lessons] + [-1] * len(examples))
    is_own, is_spam, is_open = evidence >= 0, np.isin(evidence, SPAM), np.isin(evidence, UNLABELLED)
    return Mailbox(
        mail,
        table.summary_of(site),
        Prior(*site.values["prior"]),
        Line(*site.values["line"]),
        charge_of(site),
        site.rests_on_starter,
        rows,
        scores,
        points_of(lessons, messages),
        is_own,
        ~is_own & (np.arange(len(evidence)) < len(lessons) + site.values.get("general", 0)),
        is_spam,
        is_own & ~is_spam & ~is_open,
        is_open,
        np.isin(evidence, MERELY_READ),
        np.isin(evidence, list(CORRECTIONS)),
    )
