"""Ridge regression from a message's terms to its target, in numpy.

It is solved for one coefficient a message, by conjugate gradients. So each message's pull on its own
score is known, and taking that out gives the score that new mail like it would get (Jaakkola and Haussler).
"""

from typing import NamedTuple

import numpy as np

from milterd.core.arrays import Floats
from milterd.core.models.default.incidence import Incidence
from milterd.core.models.default.tuning import Tuning


class Regression(NamedTuple):
    weights: Floats  # by term
    bias: float
    left_out: Floats  # by message: its score without its own pull


def regress(
    mail: Incidence, targets: Floats, counts: Floats, frequencies: Floats, tuning: Tuning, bias: float = 0
) -> Regression:
    """`counts` weigh the messages. The lower a term's frequency, between 0 and 1, the freer its weight.

    `bias` is the square of a term that every message has.
    """
    rarities = (-np.log(frequencies)) ** (2 * tuning.rarity)
    scales = (rarities / np.average(rarities, weights=frequencies)).astype(np.float32)

    def weights_of(pulls: Floats) -> Floats:
        return mail.sum_by_term(pulls / mail.lengths) * scales

    own = mail.sum_by_message(scales) / mail.lengths**2
    penalties = tuning.penalty / np.maximum(counts, 1e-9)
    pulls, scores, errors = np.zeros(len(counts)), np.zeros(len(counts)), targets
    direction = errors / (own + penalties)
    remaining = float(errors @ direction)
    for _ in range(tuning.steps):
        if remaining < 1e-6:
            break
        change = mail.sum_by_message(weights_of(direction)) / mail.lengths + bias * direction.sum()
        effect = change + penalties * direction
        step = remaining / float(direction @ effect)
        pulls, scores, errors = pulls + step * direction, scores + step * change, errors - step * effect
        descent = errors / (own + penalties)
        previous, remaining = remaining, float(errors @ descent)
        direction = descent + remaining / previous * direction
    return Regression(weights_of(pulls), bias * float(pulls.sum()), scores - pulls * own)
