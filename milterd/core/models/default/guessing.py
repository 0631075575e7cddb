"""How much each of a mailbox's messages counts as spam and as ham.

Folders say it for most mail. Where they say little, the rest is guessed: first by the site's regression,
then by what the other messages teach the pools. Doubtful mail counts as neither. Where Junk holds
spam, the model that this gives has a second guess.
"""

import numpy as np

from milterd.core.arrays import Floats, Mask
from milterd.core.models.default.cut import quantile
from milterd.core.models.default.mailbox import Mailbox
from milterd.core.models.default.points import beyond, free_points
from milterd.core.models.default.table import HAM_RATE, SPAM_RATE
from milterd.core.models.default.tuning import Tuning

FEWEST = 10  # messages of a class, below which they say too little to go by
ROUNDS = 3
SITE_SCALE = 3.5  # from a regression's score to the scale of the pools' log ratio
POINT = 0.22  # what each point of a message's signs adds on that scale
ANCHOR = 0.45  # the site's part in each round, which keeps the guesses from drifting
HAMMIEST = -1.0  # where the lowest tenth of a mailbox is taken to end
LIFT = 0.35  # how much of the way its scores are raised, if that tenth lies lower
SCARCE = 0.1  # labels of a class for each unlabelled message, at which guesses of it count half
LITTLE_SPAM = 0.05  # a share of the unlabelled mail. Where so little looks like spam, half of that is odd ham
LEGIBLE = 0.4  # known terms, relative to their share in the mail that the site knows best


def guess(mailbox: Mailbox, tuning: Tuning) -> tuple[Floats, Floats]:
    is_open = mailbox.is_open
    # Where people file a class by themselves, guessing it only adds mistakes.
    lacks_spam, lacks_ham = (
        1 / (1 + (is_known.sum() / (SCARCE * is_open.sum() + 1e-9)) ** 2)
        for is_known in (mailbox.is_spam, mailbox.is_ham)
    )
    if not is_open.any() or max(lacks_spam, lacks_ham) < 0.05:
        return 1.0 * mailbox.is_spam, 1.0 * mailbox.is_ham
    may_be_spam, may_be_ham = lacks_spam * (is_open & _is_legible(mailbox)), lacks_ham * is_open

    # Where Junk has taken the spam, what is left is ham unless it looks otherwise.
    ham_below = tuning.ham_below + tuning.spam_above * (1 - lacks_spam)

    by_site, anchor = _by_site(mailbox), ANCHOR * lacks_spam
    free = free_points(mailbox.points, mailbox.is_ham + 1.0 * (is_open & (by_site < 0)))
    by_signs = POINT * beyond(mailbox.points, free)

    def counts_by(scores: Floats) -> tuple[Floats, Floats]:
        scores = scores + by_signs
        spam, ham = may_be_spam * (scores > tuning.spam_above), may_be_ham * (scores < ham_below)
        share = spam.sum() / is_open.sum()
        return mailbox.is_spam + spam * share**2 / (share**2 + LITTLE_SPAM**2), mailbox.is_ham + ham

    spam, ham = counts_by(by_site)
    for _ in range(ROUNDS):
        tally = mailbox.tally(spam, ham, tuning._replace(spam_prior=4 * tuning.spam_prior))
        spam, ham = counts_by(anchor * by_site + (1 - anchor) * tally.left_out(mailbox.mail))
    return spam, ham


def guess_again(
    mailbox: Mailbox, spam: Floats, ham: Floats, margins: Floats, tuning: Tuning
) -> tuple[Floats, Floats]:
    """From how far above the cut a first fit puts each message, without that message's own help.

    So spam that only just got through is learned, though its reader deleted it, or read it and left it.
    """
    has_ham = ham @ mailbox.is_ham >= FEWEST
    if mailbox.is_spam.sum() < FEWEST or (not has_ham and mailbox.is_correction.any()):
        return spam, ham
    if not has_ham:
        # Nobody keeps or corrects mail, as with POP, so a wrong filing is never undone. What passes is ham.
        return spam, np.where(mailbox.is_open, margins < 0, ham)
    # Mail with more points than usual is not guessed to be ham, or missed spam would excuse more of its kind.
    is_odd = mailbox.points > free_points(mailbox.points, ham)
    is_suspect = margins > np.where(is_odd, tuning.clear_below, tuning.suspect_above)
    is_clear = ~is_odd & (margins < min(tuning.clear_below, quantile(margins, ham * mailbox.is_ham, 0.99)))
    return (
        np.maximum(spam, mailbox.is_open & is_suspect & (ham == 0)),
        np.maximum(ham, mailbox.is_open & is_clear & (spam == 0)) * ~(mailbox.is_merely_read & is_suspect),
    )


def _by_site(mailbox: Mailbox) -> Floats:
    """Shifted down where the site finds next to no ham, and partly up where it finds very clear ham."""
    scores, size = SITE_SCALE * mailbox.site_scores, float(mailbox.is_own.sum())
    misfit = quantile(scores, 1.0 * mailbox.is_own, 0.1) - HAMMIEST
    return scores - size / (size + 20) * max(misfit, LIFT * misfit)


def _is_legible(mailbox: Mailbox) -> Mask:
    """Mail in a language that the site does not know is never guessed to be spam."""
    known = (
        mailbox.mail.sum_by_message(mailbox.rows[:, SPAM_RATE] + mailbox.rows[:, HAM_RATE] > 0)
        / mailbox.mail.sizes
    )
    return known > LEGIBLE * quantile(known, 1.0 * mailbox.is_own, 0.9)
