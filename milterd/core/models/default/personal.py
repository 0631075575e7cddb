"""Fits a mailbox's overlay: its most useful weights, its own line, and its corrections."""

from collections.abc import Sequence

import numpy as np

from milterd.core.arrays import Floats, Mask
from milterd.core.evidence import CORRECTIONS
from milterd.core.models import SITE_MINIMUM
from milterd.core.models.default import corrections, overlay, table
from milterd.core.models.default.cut import cut_between, line_through, quantile
from milterd.core.models.default.guessing import EXAMPLE, Mailbox, guess, mailbox_of
from milterd.core.models.default.lessons import SPAM, UNLABELLED, learnable
from milterd.core.models.default.line import Line
from milterd.core.models.default.regression import regress
from milterd.core.models.default.tuning import TUNING, Tuning
from milterd.core.models.types import Lesson, Model
from milterd.core.text.terms import shown

CORRECTIONS_SHARE = 1 / 8  # of the overlay, at most
ALWAYS_SKETCHED = 8  # the newest corrections
CLEARLY_RIGHT = 0.3


def fit_personal(
    site: Model, lessons: Sequence[Lesson], max_bytes: int, tuning: Tuning = TUNING
) -> Model | None:
    if not (lessons := learnable(lessons)):
        return None
    mailbox = mailbox_of(site, lessons)
    mail, is_example = mailbox.mail, mailbox.evidence == EXAMPLE
    spam, ham, pooled = guess(mailbox, tuning)
    recent = 0.5 ** (np.maximum(len(lessons) - np.arange(len(spam)), 0) / tuning.half_life)
    spam, ham = spam * recent, ham * recent
    is_open, is_spam = np.isin(mailbox.evidence, UNLABELLED), np.isin(mailbox.evidence, SPAM)
    labels = float(min(is_spam.sum(), (~is_open & ~is_spam & ~is_example).sum()))

    narrow = float(np.interp(quantile(pooled, ham, 0.95), (-2.4, -1.7), (1, 0)))
    wanted = ham + is_example * tuning.wanted * narrow * min(spam.sum() / 500, 1)
    tally = mailbox.tally(spam, wanted, tuning.floor, tuning)
    frequencies = (mail.sum_by_term(~is_example) + 0.5) / (len(lessons) + 1)
    sure = np.where(is_open, tuning.guessed, 1)
    regression = regress(
        mail,
        spam * sure,
        wanted * sure + is_example * tuning.base * min(spam.sum() / 500, 1),
        frequencies,
        tuning,
    )

    trust = len(lessons) / (len(lessons) + tuning.gradual)
    own = tuning.own_least + (1 - tuning.own_least) * labels / (labels + tuning.enough)
    margins = np.where(is_open, np.abs(mailbox.site_scores), np.where(is_spam, 1, -1) * mailbox.site_scores)
    fit = float(np.mean(margins[~is_example] > tuning.sure))
    by_site = tuning.site_least + tuning.site_most * fit**tuning.fitp
    pooling = tuning.pooling / own**tuning.ownp
    scores = own * regression.left_out + pooling * tally.left_out(mail) + by_site * mailbox.site_scores
    cut = cut_between(scores, spam, ham, tuning) + tuning.caution * tuning.enough / (labels + tuning.enough)
    if site.rests_on_starter:
        cut += (
            narrow
            * max(quantile(scores, 1.0 * is_example, tuning.wanted_edge) + tuning.wanted_margin - cut, 0)
            * min(spam.sum() / 100, 1)
        )
    line = line_through(cut, by_site, own, pooling, own * regression.bias, tuning)
    line = Line(*(a + trust * (b - a) for a, b in zip(site.values["line"], line, strict=True)))

    room = max(max_bytes - overlay.HEADER_BYTES, 0)
    sketches = _sketches(
        mailbox, lessons, np.where(is_spam, 1, -1) * (scores - cut), int(room * CORRECTIONS_SHARE)
    )
    risks = tally.risks()
    unkept = tally.prior.risks(mailbox.rows[:, table.SPAM_RATE], mailbox.rows[:, table.HAM_RATE])
    errors = own * np.abs(regression.weights) + 0.3 * pooling * np.abs(np.log(risks / unkept))
    gains = mail.sum_by_term(spam + wanted) ** tuning.often * errors
    kept = _best(gains, (room - sketches.nbytes) // overlay.TERM_BYTES)
    fitted = overlay.Overlay(
        mail.terms[kept], risks[kept], regression.weights[kept], tally.prior, line, sketches
    )
    return fitted.model(site.rests_on_starter and labels < SITE_MINIMUM)


def _best(gains: Floats, count: int) -> Mask:
    """Hash order breaks ties, since one message's own terms all have the same gain."""
    ranked = gains * np.linspace(1, 1 + 1e-9, len(gains))
    least = np.partition(ranked, -count - 1)[-count - 1] if count < len(gains) else 0
    return ranked > max(least, 1e-4)


def _sketches(
    mailbox: Mailbox, lessons: Sequence[Lesson], margins: Floats, max_bytes: int
) -> corrections.Sketches:
    """Of the newest corrections, and of older ones that the other lessons do not clearly get right."""
    sketches, mail = [np.empty(0, np.uint16)], mailbox.mail
    is_correction = np.isin(mailbox.evidence, list(CORRECTIONS))
    if not is_correction.any():
        return sketches[0]
    newest_first = is_correction.nonzero()[0][::-1]
    is_needed = margins[newest_first] < CLEARLY_RIGHT
    is_needed[:ALWAYS_SKETCHED] = True
    in_mailbox = mail.sum_by_term(~is_correction) / (len(is_correction) + 50)
    commonness = in_mailbox + mailbox.rows[:, table.SPAM_RATE :].sum(axis=1)
    for index in newest_first[is_needed][: max_bytes // corrections.SKETCH_BYTES]:
        lesson = lessons[index]
        if len(terms := shown(lesson.terms)):
            of_terms = commonness[mail.terms.searchsorted(terms)]
            sketches.append(corrections.sketch_of(terms, of_terms, lesson.evidence.is_spam, lesson.sender))
    return np.concatenate(sketches)
