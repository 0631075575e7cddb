"""Ridge regression from a message's terms to its target, in numpy.

It takes a few steps of conjugate gradients on the weights (Hestenes and Stiefel), and each lowers the error.
The weights are kept as one pull for each message. So a message's pull on its own score is known, and taking
that out gives the score that new mail like it would get (Jaakkola and Haussler).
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

    pulls, scores, direction, change = np.zeros((4, len(counts)))
    previous = 1.0
    for _ in range(tuning.steps):
        descent = counts * (targets - scores) - tuning.penalty * pulls
        effect = mail.regressed(weights_of(descent)) + bias * descent.sum()
        if (remaining := float(descent @ effect)) < 1e-9:
            break
        carried, previous = remaining / previous, remaining
        direction, change = descent + carried * direction, effect + carried * change
        step = remaining / float(change @ (counts * change + tuning.penalty * direction))
        pulls, scores = pulls + step * direction, scores + step * change
    own = mail.sum_by_message(scales) / mail.lengths**2
    return Regression(weights_of(pulls), bias * float(pulls.sum()), scores - pulls * own)
