"""Guesses the labels of a mailbox, starting from the site's opinion and staying tied to it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Floats
from milterd.core.evidence import Evidence
from milterd.core.models.default import table
from milterd.core.models.default.incidence import Incidence
from milterd.core.models.default.logistic import sigmoid
from milterd.core.models.default.pools import Rates, left_out_risks, pools_of
from milterd.core.models.default.scoring import SiteLine, legibility
from milterd.core.models.default.tuning import Tuning
from milterd.core.models.types import Lesson, Model

FILTERED_SHIFT = 0.5
GUESS_SPAM_PRIOR = 2000  # while guessing, spam is mostly what the site says it is
CAMPAIGN = 30  # copies
KNOWN_SHARES = (0.74, 0.86)  # of a message's terms, in a strange mailbox and in a familiar one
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
        self.mail = Incidence([lesson.terms for lesson in lessons])
        self.rows = table.rows_of(site, self.mail.terms)
        site_scores, known = self._read_by_site()
        misfit = self._misfit(site_scores, known)
        self.shift = max(misfit, 0)
        self.site_scores = site_scores - self.shift

        evidence = np.fromiter((lesson.evidence for lesson in lessons), int)
        self.is_spam = (evidence == Evidence.JUNKED) | (evidence == Evidence.TAUGHT_SPAM)
        self.is_ham = (evidence > Evidence.KEPT) & ~self.is_spam
        self.is_correction = evidence >= Evidence.RESCUED
        self._tilt = self._tilt_of(evidence)

        self.site_share = self._site_share()
        self._spam_above = tuning.spam_above - tuning.spam_above_by_site * self.site_share
        self._ham_below = tuning.ham_below - self._caution(misfit)
        self.weights = self._weights()

    def _read_by_site(self) -> tuple[Floats, float]:
        """The site's score for each message, and the share of a message's terms that it knows on average."""
        mail = self.mail
        sums = map(mail.sum_by_message, self.rows.T[: table.SPAM_RATE])
        scores: Floats = SiteLine(*self.site.values["line"]).score(*sums)
        known = mail.sum_by_message(self.rows[:, table.SQUARE] > 0)
        scores = np.minimum(scores, legibility(self.site, known, 1.0 * mail.sizes) * scores)
        return scores, float(np.mean(known / mail.sizes))

    def _tilt_of(self, evidence: NDArray[np.int64]) -> Floats:
        """People keep some spam and filters err, so those two only tilt a guess. Labels settle it."""
        tilt = np.where(evidence == Evidence.FILTERED, FILTERED_SHIFT, 0.0)
        tilt[evidence == Evidence.KEPT] = -self.tuning.kept_shift
        tilt[self.is_spam], tilt[self.is_ham] = np.inf, -np.inf
        return tilt

    def _caution(self, misfit: float) -> Floats:
        """A campaign that a good site model just misses must not be learned as ham."""
        bulk = np.log(np.maximum(self._copies() / CAMPAIGN, 1))
        strange = min(max(-misfit, 0), self.tuning.strange_caution)
        caution: Floats = self.tuning.campaign_caution * self.site_share * bulk + strange
        return caution

    def _weights(self) -> Floats:
        """The copies of a campaign share their terms, so together they count as a few messages."""
        mail, tuning = self.mail, self.tuning
        novelty = mail.sum_by_message(1 / mail.frequencies) / mail.sizes
        weights: Floats = (
            np.minimum(1, novelty / tuning.novelty)
            * (100 / (mail.sizes + 20)) ** tuning.length_power
            * 0.5 ** (np.arange(len(mail.sizes))[::-1] / tuning.half_life)
        )
        return weights

    def _misfit(self, scores: Floats, known: float) -> float:
        """How much too spammy the site finds a mailbox whose words it does not know, or else too hammy.

        There, next to no ham means strange ham rather than none, and plenty may well be strange spam.
        """
        strangeness = float(np.interp(known, KNOWN_SHARES, (1, 0)))
        hammiest_tenth = float(np.sort(scores)[len(scores) // 10])
        enough = len(scores) / (len(scores) + 20)
        return enough * strangeness * (hammiest_tenth - self.tuning.hammiest_tenth)

    def _site_share(self) -> float:
        """The site model's say, from 0 to 1: less, the more of the mailbox it is unsure of or has wrong."""
        scores = self.site_scores
        margins = np.where(self.is_spam, scores, np.where(self.is_ham, -scores, np.abs(scores)))
        unsure = float(np.exp(-(np.maximum(margins, 0) ** 2) / 2).mean())
        odds = self.tuning.site_odds * math.exp(-self.tuning.site_decay * unsure)
        return odds / (1 + odds)

    def _copies(self) -> Floats:
        """How many messages hold each one's terms: a harmonic mean, without the one-offs that spam adds."""
        mail, is_shared = self.mail, self.mail.frequencies > 1
        return mail.sum_by_message(is_shared) / (mail.sum_by_message(is_shared / mail.frequencies) + 1e-6)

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
        return sigmoid(SHARPNESS * (scores - self._spam_above)), sigmoid(
            SHARPNESS * (self._ham_below - scores)
        )
