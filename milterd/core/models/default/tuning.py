"""The constants that were chosen by measurement. docs/method.md says how, and what each part is worth.

A score is on the regression's scale, where -1 is typical of ham and 1 of spam.
"""

from typing import NamedTuple


class Tuning(NamedTuple):
    # The regression.
    penalty: float = 0.2
    rarity: float = 1.0  # the power of a term's inverse document frequency
    steps: int = 8

    # The pools. All four are in messages.
    floor: float = 0.06  # added to each term's count in both classes
    spam_prior: float = 80  # what the site's rates count for in a mailbox
    ham_prior: float = 15
    alike: float = 20  # in a class of up to so many, hard messages count no more than easy ones

    # What the pools' log ratio and the site's regression count for, beside the mailbox's regression.
    pooling: float = 0.16
    site_least: float = 0.2
    site_most: float = 0.7

    point: float = 0.18  # what each point of a message's signs adds, beyond the usual ones

    # What raises the cut.
    margin: float = 0.14  # for each unit by which the ham's edge lies above its median
    more_margin: float = 0.13  # these two apply in full where little of the mail is known to be spam
    caution: float = 0.25

    # What an example of wanted mail counts for, in messages.
    example: float = 0.5  # of the site's own mail
    general_example: float = 0.05  # of the starter's, which are many

    # On the scale of the pools' log ratio: what is guessed, and which labels are not taken at their word.
    spam_above: float = 1.5
    ham_below: float = -1.2
    doubted_above: float = 2.0
    padded_below: float = -0.3

    # In log odds from the cut: the second guess.
    suspect_above: float = -0.5
    clear_below: float = -2.2


TUNING = Tuning()
