"""Learns a mailbox: a risk and a weight for each of its terms, and the line that its mail is scored on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milterd.core.arrays import Floats
from milterd.core.models.default.cut import (
    HAM_EDGE,
    LOWEST_CUT,
    SLOPE,
    SPAM_EDGE,
    cut_between,
    line_through,
    quantile,
)
from milterd.core.models.default.guessing import FEWEST, SITE_SCALE, guess, guess_again
from milterd.core.models.default.lessons import without_padding
from milterd.core.models.default.line import Charge, Line
from milterd.core.models.default.mailbox import Mailbox
from milterd.core.models.default.points import charged
from milterd.core.models.default.pools import Prior, stressed
from milterd.core.models.default.regression import regress
from milterd.core.models.default.tuning import Tuning
from milterd.core.models.types import Lesson
from milterd.core.policy import DEFAULT_CUT

HALF_LIFE = 3000  # messages
GRADUAL = 4  # messages at which the mailbox's line has half its say
BIAS = 0.15
NARROW_HAM = (-2.6, -2.0)  # the ham's edge by the pools, between which it stops being narrow
GIVEN_UP = 0.16  # of the known spam, at most, so as to protect wanted mail that is unlike narrow ham
KNOWN_SPAM = (0.1, 0.45)  # shares of the mail, between which the cut loses its extra care
STRAY = 6.5  # times as far above the ham's median as its upper quartile is
AMENDED_MARGIN = 5.0  # log odds


class Fit(NamedTuple):
    risks: Floats  # by term
    weights: Floats
    prior: Prior
    line: Line
    charge: Charge
    counts: Floats  # by message: what it counted for
    log_odds: Floats  # by message: what it gets without its own help


def fit_of(mailbox: Mailbox, lessons: Sequence[Lesson], tuning: Tuning) -> Fit:
    spam, ham = guess(mailbox, tuning)
    lacks_ham = ham.sum() < FEWEST and ham.sum() <= spam.sum()  # a few rescues alone must still teach
    if lacks_ham or (mailbox.is_on_starter and min(ham.sum(), spam.sum()) < FEWEST):
        return _amended(mailbox, tuning)
    tally = mailbox.tally(spam, ham, tuning)
    by_others = tally.left_out(mailbox.mail)
    is_padded = mailbox.is_spam & (by_others < tuning.padded_below)
    unpadded = mailbox.mail.only(without_padding(lessons, mailbox.mail, is_padded, tally.risks()))
    # A site's own model may have learned this very mail as ham, but the starter's opinion is independent.
    doubted_above = -SITE_SCALE * mailbox.site_scores if mailbox.is_on_starter else tuning.doubted_above
    is_doubted = mailbox.is_merely_read & (by_others > doubted_above)
    ham = ham * ~is_doubted
    recency = 0.5 ** (np.maximum(len(lessons) - np.arange(len(spam)), 0) / HALF_LIFE)
    narrowness = float(np.interp(quantile(by_others, ham * recency, HAM_EDGE), NARROW_HAM, (1, 0)))
    mailbox = mailbox._replace(mail=unpadded)
    fit = _learned(mailbox, spam * recency, ham * recency, narrowness, tuning)
    more_spam, more_ham = guess_again(mailbox, spam, ham, fit.log_odds - DEFAULT_CUT, tuning)
    if (more_spam == spam).all() and (more_ham == ham).all():
        return fit
    return _learned(mailbox, more_spam * recency, more_ham * recency, narrowness, tuning)


def _learned(mailbox: Mailbox, spam: Floats, ham: Floats, narrowness: float, tuning: Tuning) -> Fit:
    """Narrow ham says little about what else the user may want, so outside knowledge counts for more."""
    mail, size = mailbox.mail, int(mailbox.is_own.sum())
    examples = ~mailbox.is_own * np.where(mailbox.is_general, tuning.general_example, tuning.example)
    counts = spam + ham + (narrowness + 1 / 3) * examples
    charge, by_signs, targets = charged(mailbox.points, ham, spam > 0, tuning)
    regression = regress(mail, targets, counts, mailbox.frequencies(), tuning, BIAS)
    shortfalls = np.sign(targets) * (targets - regression.left_out)
    pooled_spam = stressed(spam, shortfalls, tuning.alike)
    pooled_ham = stressed(ham + narrowness * examples, shortfalls, tuning.alike)
    tally = mailbox.tally(pooled_spam, pooled_ham, tuning)

    by_site = max(_say_of_site(mailbox, tuning), narrowness * mailbox.is_on_starter)
    by_words = regression.left_out + by_site * mailbox.site_scores + tuning.pooling * tally.left_out(mail)
    scores = by_words + by_signs
    cut = _cut(mailbox, scores, spam, ham, narrowness, tuning)

    own_line = line_through(cut - regression.bias, by_site, 1, tuning.pooling)
    say = size / (size + GRADUAL)
    line = Line(*(float(old + say * (new - old)) for old, new in zip(mailbox.line, own_line, strict=True)))
    log_odds = DEFAULT_CUT + SLOPE * (scores - cut)
    return Fit(tally.risks(), regression.weights, tally.prior, line, charge, counts, log_odds)


def _cut(
    mailbox: Mailbox, scores: Floats, spam: Floats, ham: Floats, narrowness: float, tuning: Tuning
) -> float:
    """The less of the mail is known to be spam, the less is known of the gap, and the more ham at stake."""
    care = float(np.interp(mailbox.is_spam.sum() / mailbox.is_own.sum(), KNOWN_SPAM, (1, 0)))
    # Read spam would raise the cut, and so let more spam through to be read.
    middle = quantile(scores, ham, 0.5)
    is_stray = mailbox.is_merely_read & (scores > middle + STRAY * (quantile(scores, ham, 0.75) - middle))
    cut = cut_between(scores, spam, ham * ~is_stray, tuning.margin + care * tuning.more_margin)
    cut += care * tuning.caution
    spam_edge = quantile(scores, spam, SPAM_EDGE)
    if not mailbox.is_spam.any() and spam_edge > 1:
        cut = max(cut, min(LOWEST_CUT, spam_edge - 1))  # in so wide a gap it costs nothing
    if mailbox.is_on_starter:
        # No colleague's mail protects new kinds of ham, so only what is much like the spam is flagged.
        protection = narrowness * (ham @ mailbox.is_ham) / (ham.sum() + 1e-9)
        missed = (spam @ (mailbox.log_odds_by_site() < DEFAULT_CUT)) / spam.sum()  # no worse than the starter
        cut += protection * max(quantile(scores, spam, min(GIVEN_UP, missed) + 1e-9) - cut, 0)
    return cut


def _say_of_site(mailbox: Mailbox, tuning: Tuning) -> float:
    """Large only if the site's model is sure of nearly all the mail, and right where there is a label."""
    scores = mailbox.site_scores
    agreement = np.where(mailbox.is_open, np.abs(scores), np.where(mailbox.is_spam, scores, -scores))
    sure = float(np.mean(agreement[mailbox.is_own] > 0.4))
    return tuning.site_least + (tuning.site_most - tuning.site_least) * sure**6


def _amended(mailbox: Mailbox, tuning: Tuning) -> Fit:
    """One class alone cannot place a cut. So the site's verdicts stand, except where labels move them.

    Reading a message that was let pass moves nothing, since people read missed spam too. Much spam with no
    ham beside it, as in a mailbox emptied by POP, moves little, or common words would become spam.
    """
    line, log_odds = mailbox.line, mailbox.log_odds_by_site()
    sides = 1.0 * mailbox.is_spam - mailbox.is_ham
    margins = sides * (log_odds - DEFAULT_CUT)
    is_settled = mailbox.is_merely_read & (margins > 0)
    targets = sides * np.maximum(AMENDED_MARGIN - margins, 0) * ~is_settled / SLOPE
    targets[mailbox.is_spam] *= min((mailbox.is_ham.sum() + FEWEST / 2) / max(mailbox.is_spam.sum(), 1), 1)
    counts = np.where(targets, 1.0, 0.1)  # the other mail holds back the weights of the terms that it shares
    regression = regress(mailbox.mail, targets, counts, mailbox.frequencies(), tuning)
    risks, line = mailbox.risks_by(mailbox.prior), line._replace(own=SLOPE)
    return Fit(risks, regression.weights, mailbox.prior, line, mailbox.charge, counts, log_odds)
