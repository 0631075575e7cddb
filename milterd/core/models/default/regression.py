"""Ridge regression from a message's terms to 1 for spam and -1 for ham, in numpy.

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


def regress(mail: Incidence, spam: Floats, ham: Floats, frequencies: Floats, tuning: Tuning) -> Regression:
    """`spam` and `ham` say how much each message counts as either, and `frequencies` run from 0 to 1."""
    rarities = (-np.log(frequencies)) ** (2 * tuning.rarity)
    scales = (rarities / np.average(rarities, weights=frequencies)).astype(np.float32)
    lengths, counts = mail.lengths, np.maximum(spam, ham)

    def weights_of(pulls: Floats) -> tuple[Floats, float]:
        return mail.sum_by_term(pulls / lengths) * scales, tuning.bias * float(pulls.sum())

    own = mail.sum_by_message(scales) / lengths**2
    penalties = tuning.penalty / np.maximum(counts, 1e-9)
    pulls, scores = np.zeros(len(counts)), np.zeros(len(counts))
    errors = np.where(spam > ham, 1.0, -1.0)
    direction = errors / (own + penalties)
    remaining = float(errors @ direction)
    for _ in range(tuning.steps):
        if remaining < 1e-6:
            break
        weights, bias = weights_of(direction)
        change = mail.sum_by_message(weights) / lengths + bias
        effect = change + penalties * direction
        step = remaining / float(direction @ effect)
        pulls, scores, errors = pulls + step * direction, scores + step * change, errors - step * effect
        descent = errors / (own + penalties)
        previous, remaining = remaining, float(errors @ descent)
        direction = descent + remaining / previous * direction
    return Regression(*weights_of(pulls), scores - pulls * own)
