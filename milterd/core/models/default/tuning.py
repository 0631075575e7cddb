"""The method's constants. docs/method.md says how they were chosen, and what each part is worth."""

from typing import NamedTuple


class Tuning(NamedTuple):
    site_pooling: float = 0.13
    small_site_pooling: float = 25
    rounds: int = 3
    first_sharpness: float = 5
    sharpness: float = 12
    spam_above: float = 0.7
    ham_below: float = -0.7
    last_spam_above: float = 0.9
    last_ham_below: float = -0.5
    anchor: float = 0.5
    guess_spam_prior: float = 2000
    spam_prior: float = 90
    ham_prior: float = 11
    guess_floor: float = 1.1
    floor: float = 0.2
    guess_slack: float = 4
    slack: float = 7
    novelty: float = 0.11
    length_power: float = 0.5
    half_life: float = 6000
    label_weight: float = 6
    ham_label_weight: float = 1
    kept_shift: float = 4
    spam_share: float = 0.1
    unknown_risk: float = 6
    max_unknown: float = 60
    ham_slope: float = 0.9
    site_weight: float = 0.35
    site_decay: float = 2.5
    cut: float = 1.7
    cut_by_mean: float = 0.1
    cut_by_spread: float = 0.45
    cut_by_site: float = 0.0
    gradual: float = 10
    steepness: float = 2


TUNING = Tuning()
