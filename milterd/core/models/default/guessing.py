"""Guesses the labels of a mailbox, starting from the site's opinion and staying tied to it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milterd.core.models.default import table
from milterd.core.models.default.incidence import Incidence
from milterd.core.models.default.logistic import sigmoid
from milterd.core.models.default.pools import Rates, left_out_risks, pools_of
from milterd.core.models.default.scoring import SiteLine
from milterd.core.models.default.tuning import Tuning
from milterd.core.types import Evidence, Floats, Lesson, Model

FILTERED_SHIFT = 0.5
GUESS_SPAM_PRIOR = 2000  # while guessing, spam is mostly what the site says it is
SHARPNESS = 12  # of the step from doubt to a label


class Tally(NamedTuple):
    """A mailbox's rates in both classes, and the share of each that is the site's."""

    spam: Rates
    ham: Rates
    spam_prior: float
    ham_prior: float
    floor: float


class Mailbox:
    """One mailbox's lessons as arrays, oldest first. None of them may be without terms."""

    def __init__(self, site: Model, lessons: Sequence[Lesson], tuning: Tuning) -> None:
        self.site, self.tuning = site, tuning
        self.mail = mail = Incidence([lesson.terms for lesson in lessons])
        self.rows = table.rows_of(site, mail.terms)
        sums = map(mail.sum_by_message, self.rows.T[: table.SPAM_RATE])
        self.site_scores: Floats = SiteLine(*site.values["line"]).score(*sums)
        evidence = np.fromiter((lesson.evidence for lesson in lessons), int)
        self.is_spam = (evidence == Evidence.JUNKED) | (evidence == Evidence.TAUGHT_SPAM)
        self.is_ham = (evidence > Evidence.KEPT) & ~self.is_spam
        self.is_correction = evidence >= Evidence.RESCUED
        # People keep some spam and filters err, so these two only tilt a guess.
        self._tilt = np.where(evidence == Evidence.FILTERED, FILTERED_SHIFT, 0.0)
        self._tilt[evidence == Evidence.KEPT] = -tuning.kept_shift
        self._tilt[self.is_spam], self._tilt[self.is_ham] = np.inf, -np.inf
        # The copies of a campaign share their terms, so together they count as a few messages.
        novelty = mail.sum_by_message(1 / mail.frequencies) / mail.sizes
        self.weights = (
            np.minimum(1, novelty / tuning.novelty)
            * (100 / (mail.sizes + 20)) ** tuning.length_power
            * 0.5 ** (np.arange(len(lessons))[::-1] / tuning.half_life)
        )

    def tally(self, spam: Floats, ham: Floats, spam_prior: float, floor: float) -> Tally:
        """Spam is shared and ham is personal, so the site's spam counts for more than its ham."""
        rates, priors, total = [], [], 0.0
        for counts, prior, column in (
            (spam * self.weights, min(spam_prior, self.site.values["spam"]), table.SPAM_RATE),
            (ham * self.weights, min(self.tuning.ham_prior, self.site.values["ham"]), table.HAM_RATE),
        ):
            size = prior + float(counts.sum())
            by_term = self.mail.sum_by_term(counts / size) + prior / size * self.rows[:, column]
            rates.append(Rates(by_term, counts / size))
            priors.append(prior / size)
            total += size
        return Tally(rates[0], rates[1], priors[0], priors[1], floor / total)

    def guess(self) -> tuple[Floats, Floats]:
        """How much each message counts as spam and as ham. A doubtful one counts as neither.

        Each round scores a message with what the others taught, so that none vouches for itself.
        """
        tuning = self.tuning
        spam, ham = self._labels(self.site_scores)
        for _ in range(tuning.rounds):
            tally = self.tally(spam, ham, GUESS_SPAM_PRIOR, tuning.guess_floor)
            risks = left_out_risks(self.mail, tally.spam, tally.ham, tally.floor)
            spam_pool, ham_pool = pools_of(self.mail, risks)
            pooled = np.log((spam_pool + tuning.guess_slack) / (ham_pool + tuning.guess_slack))
            spam, ham = self._labels(tuning.anchor * self.site_scores + (1 - tuning.anchor) * pooled)
        return spam, ham

    def _labels(self, scores: Floats) -> tuple[Floats, Floats]:
        scores = scores + self._tilt
        spam_above, ham_below = self.tuning.spam_above, self.tuning.ham_below
        return sigmoid(SHARPNESS * (scores - spam_above)), sigmoid(SHARPNESS * (ham_below - scores))
