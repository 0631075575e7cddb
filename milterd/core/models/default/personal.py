"""Fits a mailbox's overlay: its most useful weights, its own line, and its corrections."""

import math
from collections.abc import Sequence

import numpy as np

from milterd.core.models.default import corrections, table
from milterd.core.models.default.guessing import Evidences, Mailbox, learnable_terms
from milterd.core.models.default.logistic import sigmoid
from milterd.core.models.default.pools import left_out_risks, pools_of
from milterd.core.models.default.scoring import CORRECTED_MARGIN, STEPS_PER_UNIT, Fallback, Line
from milterd.core.models.default.tuning import TUNING, Tuning
from milterd.core.policy import DEFAULT_CUT
from milterd.core.types import Floats, Lesson, Mask, Model, Terms

HEADER_BYTES = 320
TERM_BYTES = 5
CORRECTIONS_SHARE = 0.25  # of the overlay, at most
ENOUGH_LABELS = 50  # of each class, to stand without the starter


def fit_personal(
    site: Model, lessons: Sequence[Lesson], max_bytes: int, tuning: Tuning = TUNING
) -> Model | None:
    lessons = [x._replace(terms=terms) for x in lessons if len(terms := learnable_terms(x))]
    if not lessons:
        return None
    mailbox = Mailbox(site, lessons, tuning)
    spam, ham = mailbox.labels(
        mailbox.guess_scores(), tuning.sharpness, tuning.last_spam_above, tuning.last_ham_below
    )
    # Where little looks like spam, much of that little is odd ham.
    share = float(spam @ mailbox.weights / mailbox.weights.sum())
    spam = np.where(mailbox.is_spam, tuning.label_weight, spam * share**2 / (share**2 + tuning.spam_share**2))
    known = mailbox.evidences(
        spam, ham * np.where(mailbox.is_ham, tuning.ham_label_weight, 1), tuning.spam_prior, tuning.floor
    )
    fallback = Fallback(
        known.spam_prior, known.ham_prior, known.floor, tuning.unknown_risk - 1, tuning.max_unknown
    )
    risks = (known.spam.by_term + known.floor) / (known.ham.by_term + known.floor)
    gains = _gains(mailbox, fallback, risks, spam, ham)

    room = max(max_bytes - HEADER_BYTES, 0)
    line, log_odds = _line(mailbox, known, fallback, _best(gains, room // TERM_BYTES))
    trust = len(lessons) / (len(lessons) + tuning.gradual)
    sketches = _sketches(mailbox, lessons, trust * log_odds, int(room * CORRECTIONS_SHARE))
    kept = _best(gains, (room - sketches.nbytes) // TERM_BYTES)
    weights = np.rint(STEPS_PER_UNIT * np.log(risks[kept])).clip(-127, 127)
    arrays = {
        "terms": np.append(mailbox.mail.terms[kept], np.uint32(table.LAST_TERM)),
        "weights": np.append(weights, 0).astype(np.int8).view(np.uint8),
    }
    labels = min(int(mailbox.is_spam.sum()), int(mailbox.is_ham.sum()))
    return Model(
        "default",
        {"fallback": tuple(fallback), "line": tuple(line), "trust": trust},
        arrays | {"corrections": sketches} if len(sketches) else arrays,
        site.rests_on_starter and labels < ENOUGH_LABELS,
    )


def _gains(mailbox: Mailbox, fallback: Fallback, risks: Floats, spam: Floats, ham: Floats) -> Floats:
    """What keeping each term is worth: how often it occurs, times how wrong it would be without."""
    unkept = np.where(mailbox.rows[:, table.SQUARE] > 0, fallback.risks(mailbox.rows), 1 + fallback.unknown)
    gains: Floats = mailbox.mail.sum_by_term((spam + ham) * mailbox.weights) * np.abs(np.log(risks / unkept))
    return gains


def _best(gains: Floats, count: int) -> Mask:
    least = np.partition(gains, -count - 1)[-count - 1] if count < len(gains) else 0
    return gains > max(least, 1e-3)


def _line(mailbox: Mailbox, known: Evidences, fallback: Fallback, kept: Mask) -> tuple[Line, Floats]:
    """The mailbox's line, and the log odds that it gives each message had that not been learned."""
    tuning, mail = mailbox.tuning, mailbox.mail
    is_kept = mail.spread_terms(kept) > 0
    risks = left_out_risks(mail, known.spam, known.ham, known.floor)
    spam_pool, ham_pool = pools_of(
        mail, np.where(is_kept, risks, mail.spread_terms(fallback.risks(mailbox.rows)))
    )
    unknown = mail.sum_by_message((mailbox.rows[:, table.SQUARE] == 0) & (~kept | (mail.frequencies == 1)))
    spam_pool += fallback.unknown * np.minimum(unknown, fallback.max_unknown)

    # The more of the mailbox the site model is unsure of, the less it has to say.
    unsure = float(np.exp(-(mailbox.site_scores**2) / 2).mean())
    site = tuning.site_weight * math.exp(tuning.site_decay * (0.4 - unsure))
    site /= 1 + site
    spam, ham = (1 - site) * (2 - tuning.ham_slope), (1 - site) * tuning.ham_slope
    scores = spam * np.log(spam_pool + tuning.slack) - ham * np.log(ham_pool + tuning.slack)
    offset = 5 * (ham - spam)
    scores += site * mailbox.site_scores + offset

    # The cut rises with the ham's own scatter. Ten imagined messages steady it in a small mailbox.
    hamminess = np.where(mailbox.is_spam, 0, np.where(mailbox.is_ham, 1, sigmoid(3 * (1 - scores))))
    mean = (hamminess @ scores - 30) / (hamminess.sum() + 10)
    spread = math.sqrt((hamminess @ (scores - mean) ** 2 + 22.5) / (hamminess.sum() + 10))
    cut = (
        tuning.cut
        + tuning.cut_by_mean * (mean + 3)
        + tuning.cut_by_spread * (spread - 1.5)
        - tuning.cut_by_site * (site - 0.25)
    )
    steep = tuning.steepness
    line = Line(
        tuning.slack, steep * spam, steep * ham, steep * site, float(DEFAULT_CUT + steep * (offset - cut))
    )
    return line, DEFAULT_CUT + steep * (scores - cut)


def _sketches(mailbox: Mailbox, lessons: Sequence[Lesson], log_odds: Floats, max_bytes: int) -> Terms:
    """Of the newest corrections that the weights alone do not clearly get right."""
    doubtful = np.where(
        mailbox.is_spam, log_odds < DEFAULT_CUT + 2 * CORRECTED_MARGIN, log_odds > -CORRECTED_MARGIN
    )
    chosen = (mailbox.is_correction & doubtful).nonzero()[0][::-1][: max_bytes // (4 * corrections.WIDTH)]
    sketches = [np.empty(0, np.uint32)]
    if len(chosen):
        in_ham = mailbox.mail.sum_by_term(~mailbox.is_correction) / (len(lessons) + 50)
        commonness = np.maximum(in_ham + mailbox.rows[:, table.SPAM_RATE :].sum(axis=1), 0.01)
        for index in chosen:
            terms, evidence, _ = lessons[index]
            places = mailbox.mail.terms.searchsorted(terms)
            sketches.append(corrections.sketch_of(terms, commonness[places], evidence.is_spam))
    return np.concatenate(sketches)
