"""Guesses the labels of a mailbox, starting from the site's opinion and staying tied to it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milterd.core.models.default import table
from milterd.core.models.default.incidence import Incidence
from milterd.core.models.default.logistic import sigmoid
from milterd.core.models.default.pools import Rates, left_out_risks, pools_of
from milterd.core.models.default.tuning import Tuning
from milterd.core.text.terms import KIND_SHIFT, Kind
from milterd.core.types import Evidence, Floats, Lesson, Model, Terms

FILTERED_SHIFT = 0.5


class Evidences(NamedTuple):
    """A mailbox's rates in both classes, and the priors within them."""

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
        self.site_scores = self._site_scores()
        evidence = np.array([lesson.evidence for lesson in lessons])
        self.is_spam = (evidence == Evidence.JUNKED) | (evidence == Evidence.TAUGHT_SPAM)
        self.is_ham = (evidence > Evidence.KEPT) & ~self.is_spam
        self.is_correction = evidence >= Evidence.RESCUED
        # People keep some spam and filters err, so these two only tilt a guess.
        self._tilt = FILTERED_SHIFT * (evidence == Evidence.FILTERED) - tuning.kept_shift * (
            evidence == Evidence.KEPT
        )
        # The copies of a campaign share their terms, so together they count as a few messages.
        novelty = mail.sum_by_message(1 / mail.frequencies) / mail.sizes
        self.weights = (
            np.minimum(1, novelty / tuning.novelty)
            * (100 / (mail.sizes + 20)) ** tuning.length_power
            * 0.5 ** (np.arange(len(lessons))[::-1] / tuning.half_life)
        )

    def _site_scores(self) -> Floats:
        """What `scoring.opinion` computes for one message, for all at once."""
        spam_pool, ham_pool, linear, square = map(
            self.mail.sum_by_message, self.rows.T[: table.SPAM_RATE].copy()
        )
        pooling, bias, _, _ = self.site.values["line"]
        scores: Floats = (
            linear / np.sqrt(square + 1) + pooling * np.log((spam_pool + 1) / (ham_pool + 1)) + bias
        )
        return scores

    def labels(
        self, scores: Floats, sharpness: float, spam_above: float, ham_below: float
    ) -> tuple[Floats, Floats]:
        """How much each message counts as spam and as ham. A doubtful one counts as neither."""
        scores = np.where(self.is_spam, np.inf, np.where(self.is_ham, -np.inf, scores + self._tilt))
        return sigmoid(sharpness * (scores - spam_above)), sigmoid(sharpness * (ham_below - scores))

    def evidences(self, spam: Floats, ham: Floats, spam_prior: float, floor: float) -> Evidences:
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
        return Evidences(rates[0], rates[1], priors[0], priors[1], floor / total)

    def guess_scores(self) -> Floats:
        """Each round scores every message with what the others taught, so that none vouches for itself."""
        tuning, scores = self.tuning, self.site_scores
        for done in range(tuning.rounds):
            sharpness = tuning.sharpness if done else tuning.first_sharpness
            spam, ham = self.labels(scores, sharpness, tuning.spam_above, tuning.ham_below)
            known = self.evidences(spam, ham, tuning.guess_spam_prior, tuning.guess_floor)
            spam_pool, ham_pool = pools_of(
                self.mail, left_out_risks(self.mail, known.spam, known.ham, known.floor)
            )
            pooled = np.log((spam_pool + tuning.guess_slack) / (ham_pool + tuning.guess_slack))
            scores = tuning.anchor * self.site_scores + (1 - tuning.anchor) * pooled
        return scores


def learnable_terms(lesson: Lesson) -> Terms:
    """Of sent mail only the words, or spam that forges the user's own address would pass for ham."""
    if lesson.evidence != Evidence.SENT:
        return lesson.terms
    return lesson.terms[lesson.terms < Kind.SENDER << KIND_SHIFT]
