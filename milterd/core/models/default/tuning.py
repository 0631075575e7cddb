"""The method's constants. docs/method.md says how they were chosen, and what each part is worth."""

from typing import NamedTuple


class Tuning(NamedTuple):
    # Guessing a mailbox's labels. Scores are on the site model's scale, where 0 is undecided.
    rounds: int = 3
    spam_above: float = 1.9
    spam_above_by_site: float = 2.75  # a site model that fits the mailbox is believed sooner
    ham_below: float = -0.75
    campaign_caution: float = 4  # lowers ham_below for mail with many near-copies
    hammiest_tenth: float = -0.55  # where a strange mailbox's lowest tenth is taken to end
    strange_caution: float = 0.6  # the most by which a strange, hammy mailbox lowers ham_below
    kept_shift: float = 4.5  # how much hammier mail is for having been read and long kept
    anchor: float = 0.57  # the site's part in each round's scores
    guess_floor: float = 0.7  # like floor and slack below, while guessing
    guess_slack: float = 4

    # What one message counts for.
    novelty: float = 0.135  # the share of new terms below which it counts for less than one
    length_power: float = 1.1
    half_life: float = 3000  # in messages
    label_weight: float = 11
    usual_spam_share: float = 0.25  # with less spam than this, guesses of spam are trusted less

    # The mailbox's weights. A floor is added to each rate; priors are in messages.
    spam_prior: float = 100
    ham_prior: float = 12
    floor: float = 0.035
    unknown_risk: float = 16

    # The mailbox's line.
    slack: float = 14
    ham_slope: float = 0.92
    site_odds: float = 2.15  # the site's weight against the pools', were it sure of every message
    site_decay: float = 4.5
    cut: float = 1.55  # the score that is the default threshold
    cut_without_spam: float = 1.15
    gradual: float = 4  # messages at which the overlay has half its say


TUNING = Tuning()
