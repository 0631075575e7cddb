"""How much each of a mailbox's messages counts as spam and as ham.

Folders say it for most mail. The rest is guessed, starting from the site's opinion and staying tied to it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Floats
from milterd.core.evidence import Evidence
from milterd.core.models.default import table
from milterd.core.models.default.cut import quantile
from milterd.core.models.default.incidence import Incidence
from milterd.core.models.default.lessons import MERELY_READ, SPAM, UNLABELLED
from milterd.core.models.default.line import sigmoid
from milterd.core.models.default.pools import Tally, rates_of
from milterd.core.models.default.tuning import Tuning
from milterd.core.models.types import Lesson, Model

EXAMPLE = -1  # in place of an Evidence, for the site's examples of wanted mail


class Mailbox(NamedTuple):
    """A mailbox's lessons, oldest first, and after them the site's examples of wanted mail."""

    mail: Incidence
    evidence: NDArray[np.intp]
    site: table.Summary
    rows: Floats  # the site's, for `mail.terms`
    site_scores: Floats  # from its regression

    def tally(self, spam: Floats, ham: Floats, floor: float, tuning: Tuning) -> Tally:
        """Spam is shared and ham is personal, so the site's spam counts for more than its ham."""
        return Tally(
            rates_of(self.mail, spam, self.rows[:, table.SPAM_RATE], min(tuning.spam_prior, self.site.spam)),
            rates_of(self.mail, ham, self.rows[:, table.HAM_RATE], min(tuning.ham_prior, self.site.ham)),
            floor,
        )


def mailbox_of(site: Model, lessons: Sequence[Lesson]) -> Mailbox:
    wanted, summary = table.wanted_of(site), table.summary_of(site)
    mail = Incidence([lesson.terms for lesson in lessons] + wanted)
    evidence = np.array([lesson.evidence for lesson in lessons] + [EXAMPLE] * len(wanted), np.intp)
    rows = table.rows_of(site, mail.terms)
    scores = mail.sum_by_message(rows[:, table.WEIGHT]) / mail.lengths
    return Mailbox(mail, evidence, summary, rows, scores)


def guess(mailbox: Mailbox, tuning: Tuning) -> tuple[Floats, Floats, Floats]:
    evidence = mailbox.evidence
    is_own, is_spam, is_open = evidence != EXAMPLE, np.isin(evidence, SPAM), np.isin(evidence, UNLABELLED)
    is_ham, is_read = is_own & ~is_spam & ~is_open, np.isin(evidence, MERELY_READ)
    known_spam = np.where(evidence == Evidence.FILTERED, tuning.filtered, is_spam)
    lack = [
        1 / (1 + (float(known.sum()) / (tuning.scarce * is_open.sum() + 1e-9)) ** 2)
        for known in (is_spam, is_ham)
    ]

    first = tuning.site_scale * mailbox.site_scores
    n = is_own.sum()
    misfit = quantile(first, 1.0 * is_own, 0.1) - tuning.hammiest
    first -= n / (n + 20) * max(misfit, tuning.lift * misfit)
    known = mailbox.mail.sum_by_message(mailbox.rows.any(axis=1)) / mailbox.mail.sizes
    is_legible = known > tuning.legible * quantile(known, 1.0 * is_own, 0.9)
    anchor, scores = tuning.anchor * max(lack), first
    rounds = tuning.rounds if max(lack) * is_open.sum() > 5 else 1
    for done in range(rounds + 1):
        spam = known_spam + is_open * is_legible * lack[0] * sigmoid(
            tuning.sharp * (scores - tuning.spam_above)
        )
        ham = is_ham + is_open * lack[1] * sigmoid(tuning.sharp * (tuning.ham_below - scores))
        if done:
            ham = ham * np.where(is_read, sigmoid(tuning.sharp * (tuning.doubt - scores)), 1)
        if done < rounds:
            tally = mailbox.tally(
                spam, ham, tuning.guess_floor, tuning._replace(spam_prior=tuning.guess_prior)
            )
            pooled = tally.left_out(mailbox.mail)
            scores = anchor * first + (1 - anchor) * pooled
    return spam, ham, pooled
