"""Fits a mailbox's overlay: its most useful weights, its own line, and its corrections."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Floats, Mask
from milterd.core.evidence import Evidence
from milterd.core.models.default import corrections, table
from milterd.core.models.default.guessing import Mailbox, Tally
from milterd.core.models.default.pools import left_out_risks, pools_of
from milterd.core.models.default.scoring import CORRECTED_MARGIN, STEPS_PER_UNIT, Fallback, Line
from milterd.core.models.default.tuning import TUNING, Tuning
from milterd.core.models.types import Lesson, Model
from milterd.core.policy import DEFAULT_CUT
from milterd.core.text.terms import KIND_SHIFT, Kind, shown

HEADER_BYTES = 320
TERM_BYTES = 5
CORRECTIONS_SHARE = 1 / 8  # of the overlay, at most
ALWAYS_SKETCHED = 8  # the newest corrections
ENOUGH_LABELS = 50  # of each class, to stand without the starter
STEEPNESS = 2.0  # log odds for each unit of score
USUAL_LOG_POOL = 5.0


def fit_personal(
    site: Model, lessons: Sequence[Lesson], max_bytes: int, tuning: Tuning = TUNING
) -> Model | None:
    lessons = [lesson for lesson in map(_learnable, lessons) if len(lesson.terms)]
    if not lessons:
        return None
    mailbox = Mailbox(site, lessons, tuning)
    spam, ham = mailbox.guess()
    # Where little looks like spam, much of that little is odd ham.
    share = float(np.average(np.where(mailbox.is_spam, tuning.label_weight, spam), weights=mailbox.weights))
    belief = share**2 / (share**2 + tuning.usual_spam_share**2)
    spam = np.where(mailbox.is_spam, tuning.label_weight, belief * spam)
    ham = np.where(mailbox.is_ham, tuning.label_weight, ham)

    floor = tuning.floor * max(float(np.mean(spam + ham)), 1)  # a label outweighs a guess, but is one message
    tally = mailbox.tally(spam, ham, tuning.spam_prior, floor)
    fallback = Fallback(tally.spam_prior, tally.ham_prior, tally.floor, tuning.unknown_risk - 1)
    line = _line(mailbox, belief)
    room = max(max_bytes - HEADER_BYTES, 0)
    sketches = _sketches(mailbox, lessons, tally, line, int(room * CORRECTIONS_SHARE))
    risks = (tally.spam.by_term + tally.floor) / (tally.ham.by_term + tally.floor)
    kept = _best(_gains(mailbox, fallback, risks, spam + ham), (room - sketches.nbytes) // TERM_BYTES)
    weights = np.rint(STEPS_PER_UNIT * np.log(risks[kept])).clip(-127, 127)

    trust = len(lessons) / (len(lessons) + tuning.gradual)
    arrays: dict[str, NDArray[Any]] = {
        "terms": np.append(mailbox.mail.terms[kept], np.uint32(table.LAST_TERM)),
        "weights": np.append(weights, 0).astype(np.int8).view(np.uint8),
    }
    return Model(
        "default",
        {"fallback": tuple(fallback), "line": tuple(line), "trust": trust},
        arrays | {"corrections": sketches} if len(sketches) else arrays,
        site.rests_on_starter and bool(min(mailbox.is_spam.sum(), mailbox.is_ham.sum()) < ENOUGH_LABELS),
    )


def _learnable(lesson: Lesson) -> Lesson:
    """Of sent mail only the words, or spam that forges the user's own address would pass for ham."""
    if lesson.evidence != Evidence.SENT:
        return lesson._replace(terms=shown(lesson.terms))
    return lesson._replace(terms=lesson.terms[lesson.terms < Kind.SENDER << KIND_SHIFT])


def _gains(mailbox: Mailbox, fallback: Fallback, risks: Floats, counts: Floats) -> Floats:
    """What keeping each term is worth: how often it occurs, times how wrong it would be without."""
    unkept = np.where(mailbox.rows[:, table.SQUARE] > 0, fallback.risks(mailbox.rows), 1 + fallback.unknown)
    gains: Floats = mailbox.mail.sum_by_term(counts * mailbox.weights) * np.abs(np.log(risks / unkept))
    return gains


def _best(gains: Floats, count: int) -> Mask:
    """Hash order breaks ties, since one message's own terms all have the same gain."""
    ranked = gains * np.linspace(1, 1 + 1e-9, len(gains))
    least = np.partition(ranked, -count - 1)[-count - 1] if count < len(gains) else 0
    return ranked > max(least, 1e-3)


def _line(mailbox: Mailbox, belief: float) -> Line:
    tuning, site = mailbox.tuning, mailbox.site_share
    spam, ham = (1 - site) * (2 - tuning.ham_slope), (1 - site) * tuning.ham_slope
    cut = tuning.cut + tuning.cut_without_spam * (1 - belief)
    intercept = DEFAULT_CUT - STEEPNESS * (cut + site * mailbox.shift + USUAL_LOG_POOL * (spam - ham))
    return Line(tuning.slack, STEEPNESS * spam, STEEPNESS * ham, STEEPNESS * site, intercept)


def _sketches(
    mailbox: Mailbox, lessons: Sequence[Lesson], tally: Tally, line: Line, max_bytes: int
) -> corrections.Sketches:
    """Of the newest corrections, and of older ones that the other lessons do not clearly get right."""
    sketches, mail = [np.empty(0, np.uint16)], mailbox.mail
    if not mailbox.is_correction.any():
        return sketches[0]
    spam_pool, ham_pool = pools_of(mail, left_out_risks(mail, tally.spam, tally.ham, tally.floor))
    margins = (line.log_odds(spam_pool, ham_pool, mailbox.site_scores) - DEFAULT_CUT) * (
        2 * mailbox.is_spam - 1
    )
    newest_first = mailbox.is_correction.nonzero()[0][::-1]
    is_needed = margins[newest_first] < CORRECTED_MARGIN
    is_needed[:ALWAYS_SKETCHED] = True
    in_mailbox = mail.sum_by_term(~mailbox.is_correction) / (len(lessons) + 50)
    commonness = in_mailbox + mailbox.rows[:, table.SPAM_RATE :].sum(axis=1)
    for index in newest_first[is_needed][: max_bytes // corrections.SKETCH_BYTES]:
        terms, evidence, *_ = lessons[index]
        sketches.append(
            corrections.sketch_of(terms, commonness[mail.terms.searchsorted(terms)], evidence.is_spam)
        )
    return np.concatenate(sketches)
