"""Logistic regression with a Gaussian prior, in numpy, so that training needs no heavy library."""

from collections.abc import Callable

import numpy as np

from milterd.core.arrays import Floats

Product = Callable[[Floats], Floats]


def sigmoid(values: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(values / 2)


def regress(
    times: Product, transposed_times: Product, labels: Floats, weights: Floats, penalty: float, steps: int
) -> tuple[Floats, Floats]:
    """The coefficients and the scores that they give, by conjugate gradients (Polak and Ribiere)."""
    scores: Floats = np.zeros(len(labels))
    direction = descent = transposed_times(weights * (labels - 0.5))
    coefficients = np.zeros_like(direction)
    for _ in range(steps):
        if (steepness := float(descent @ descent)) < 1e-10:
            break
        change = times(direction)
        along, curvature = penalty * float(coefficients @ direction), penalty * float(direction @ direction)
        size = _step_size(scores, change, labels, weights, along, curvature)
        coefficients, scores = coefficients + size * direction, scores + size * change
        previous, descent = (
            descent,
            transposed_times(weights * (labels - sigmoid(scores))) - penalty * coefficients,
        )
        direction = descent + max(0.0, float(descent @ (descent - previous)) / steepness) * direction
    return coefficients, scores


def _step_size(
    scores: Floats, change: Floats, labels: Floats, weights: Floats, along: float, curvature: float
) -> float:
    """Newton's method along one direction, held back where the loss is too flat to trust it."""
    size, longest = 0.0, 2 / (float(np.abs(change).mean()) + 1e-12)
    for _ in range(4):
        guesses = sigmoid(scores + size * change)
        slope = float((weights * (guesses - labels)) @ change) + along + size * curvature
        bend = float((weights * guesses * (1 - guesses)) @ (change * change)) + curvature
        size -= min(max(slope / bend, -longest), longest)
    return size
