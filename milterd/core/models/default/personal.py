"""Makes a mailbox's overlay: fits the mailbox, keeps the most useful terms, and sketches its corrections."""

from collections.abc import Sequence

import numpy as np

from milterd.core.arrays import Floats, Mask
from milterd.core.models import SITE_MINIMUM
from milterd.core.models.default import corrections, table
from milterd.core.models.default.fitting import Fit, fit_of
from milterd.core.models.default.lessons import learnable
from milterd.core.models.default.mailbox import Mailbox, mailbox_of
from milterd.core.models.default.overlay import HEADER_BYTES, TERM_BYTES, Overlay
from milterd.core.models.default.tuning import TUNING, Tuning
from milterd.core.models.types import Lesson, Model
from milterd.core.policy import DEFAULT_CUT
from milterd.core.text.terms import shown

CORRECTIONS_SHARE = 1 / 8  # of the overlay, at most
ALWAYS_SKETCHED = 8  # the newest corrections
CLEARLY = 2.5  # log odds on the right side of the cut


def fit_personal(
    site: Model, lessons: Sequence[Lesson], max_bytes: int, tuning: Tuning = TUNING
) -> Model | None:
    lessons, messages = learnable(lessons)
    if not lessons:
        return None
    mailbox = mailbox_of(site, lessons, messages)
    fit, room = fit_of(mailbox, lessons, tuning), max(max_bytes - HEADER_BYTES, 0)
    margins = np.where(mailbox.is_spam, 1, -1) * (fit.log_odds - DEFAULT_CUT)
    sketches = _sketches(mailbox, lessons, margins, int(room * CORRECTIONS_SHARE))
    kept = _best(_gains(fit, mailbox), (room - sketches.nbytes) // TERM_BYTES)
    overlay = Overlay(
        mailbox.mail.terms[kept],
        fit.risks[kept],
        fit.weights[kept],
        fit.prior,
        fit.line,
        fit.charge,
        sketches,
    )
    labels = int(min(mailbox.is_spam.sum(), mailbox.is_ham.sum()))
    return overlay.model(site.rests_on_starter and labels < SITE_MINIMUM, _upholds_starter(fit, mailbox))


def _upholds_starter(fit: Fit, mailbox: Mailbox) -> bool:
    """Unless it flags mail that was learned as wanted. Or reading missed spam would free what it catches."""
    is_wanted = mailbox.is_ham & (fit.counts > 0)
    return mailbox.is_on_starter and not (mailbox.log_odds_by_site()[is_wanted] >= DEFAULT_CUT).any()


def _gains(fit: Fit, mailbox: Mailbox) -> Floats:
    """What keeping each term is worth: more the commoner it is, and the more wrong it would be without."""
    in_pools = np.abs(np.log(fit.risks / mailbox.risks_by(fit.prior)))
    errors = fit.line.own * np.abs(fit.weights) + 0.15 * fit.line.pools * in_pools
    gains: Floats = mailbox.mail.sum_by_term(fit.counts) ** 0.4 * errors
    return gains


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
    is_correction = mailbox.is_correction
    if not is_correction.any():
        return sketches[0]
    newest_first = is_correction.nonzero()[0][::-1]
    is_needed = margins[newest_first] < CLEARLY
    is_needed[:ALWAYS_SKETCHED] = True
    in_mailbox = mail.sum_by_term(~is_correction) / (len(is_correction) + 50)
    commonness = in_mailbox + mailbox.rows[:, table.SPAM_RATE :].sum(axis=1)
    for index in newest_first[is_needed][: max_bytes // corrections.SKETCH_BYTES]:
        lesson = lessons[index]
        if len(terms := shown(lesson.terms)):
            of_terms = commonness[mail.terms.searchsorted(terms)]
            sketches.append(corrections.sketch_of(terms, of_terms, lesson.evidence.is_spam, lesson.sender))
    return np.concatenate(sketches)
