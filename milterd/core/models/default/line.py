"""From the sums over a message's terms to log odds. Fitting and serving share these formulas."""

import math
from typing import NamedTuple, TypeVar

import numpy as np

from milterd.core.arrays import Floats
from milterd.core.models.types import Model

SLACK = 10.0  # added to both pools and to the number of terms, so that a few weak terms decide little

Real = TypeVar("Real", float, Floats)


class Line(NamedTuple):
    """The log odds for each unit of the three scores."""

    site: float  # the site's regression
    own: float  # the mailbox's regression, in the overlay's steps
    pools: float
    intercept: float


class Charge(NamedTuple):
    """What a message's signs add to its log odds. The models of older releases charge nothing."""

    each: float = 0  # for each point beyond the free ones
    free: float = 0

    def of(self, points: float) -> float:
        return self.each * max(points - self.free, 0)


def charge_of(model: Model) -> Charge:
    return Charge(*model.values.get("signs", ()))


def length_of(size: Real) -> Real:
    """What a regression's sum is divided by."""
    length: Real = (size + SLACK) ** 0.5
    return length


def pooled(spam_pool: Real, ham_pool: Real) -> Real:
    ratio = (spam_pool + SLACK) / (ham_pool + SLACK)
    logs: Real = math.log(ratio) if isinstance(ratio, float) else np.log(ratio)  # numpy is slow on one number
    return logs
