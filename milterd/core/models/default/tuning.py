"""The method's constants. docs/method.md says how they were chosen, and what each part is worth."""

from typing import NamedTuple


class Tuning(NamedTuple):
    rarity: float = 1.0
    penalty: float = 0.2
    bias: float = 0.1
    steps: int = 8

    pooling: float = 0.15
    floor: float = 0.1
    site_floor: float = 0.3
    site_pooling: float = 0.05
    spam_prior: float = 100
    ham_prior: float = 12

    filtered: float = 1.0
    guessed: float = 0.0
    enough: float = 30
    rounds: int = 2
    anchor: float = 0.45
    site_scale: float = 4
    spam_above: float = 1.5
    ham_below: float = -1.0
    hammiest: float = -1.0
    guess_floor: float = 0.1
    guess_prior: float = 400
    doubt: float = 4.5
    sharp: float = 16

    own_least: float = 0.3
    site_least: float = 0.2
    site_most: float = 0.5
    gradual: float = 4

    ham_edge: float = 0.95
    spam_edge: float = 0.1
    between: float = 0.7
    cut: float = 0.15
    cut_after: float = 5
    site_cut: float = 0.1
    tail: float = -9
    slope: float = 8

    wanted: float = 0.3
    base: float = 0.1
    lift: float = 0.3
    caution: float = 0.18
    sure: float = 0.4
    fitp: float = 6
    ownp: float = 0.5
    scarce: float = 0.1
    wanted_edge: float = 0.97
    wanted_margin: float = 0.1
    colleagues: int = 200
    often: float = 0.7
    half_life: float = 3000
    legible: float = 0.4


TUNING = Tuning()
