"""A mailbox's model: its most useful terms with two bytes for each, its line, and its corrections."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Floats, Terms
from milterd.core.models.default.corrections import Sketches
from milterd.core.models.default.line import Charge, Line
from milterd.core.models.default.pools import Prior
from milterd.core.models.default.table import LAST_TERM
from milterd.core.models.types import Model

HEADER_BYTES, TERM_BYTES = 392, 6
MOST_STEPS = 127
RISK_STEPS = 10  # for each unit of a risk's log

_RISK_OF_BYTE = np.exp(np.arange(256, dtype=np.uint8).view(np.int8) / RISK_STEPS).astype(np.float32)


class Overlay(NamedTuple):
    """A mailbox's model, before it is laid out for serving."""

    terms: Terms
    risks: Floats
    weights: Floats
    prior: Prior
    line: Line
    charge: Charge
    sketches: Sketches

    def model(self, rests_on_starter: bool, upholds_starter: bool) -> Model:
        """With `upholds_starter`, whatever the starter flags stays flagged."""
        step = float(np.abs(self.weights).max(initial=1e-6)) / MOST_STEPS
        risks = np.rint(RISK_STEPS * np.log(self.risks)).clip(-MOST_STEPS, MOST_STEPS)
        arrays: dict[str, NDArray[Any]] = {
            "terms": np.append(self.terms, np.uint32(LAST_TERM)),
            "risks": np.append(risks, 0).astype(np.int8).view(np.uint8),
            "weights": np.append(np.rint(self.weights / step), 0).astype(np.int8),
        }
        if len(self.sketches):
            arrays["corrections"] = self.sketches
        line = self.line._replace(own=self.line.own * step)
        values = {
            "prior": tuple(self.prior),
            "line": tuple(line),
            "signs": tuple(self.charge),
            "upholds": upholds_starter,
        }
        return Model("default", values, arrays, rests_on_starter)


def look_up(personal: Model, terms: Terms, risks: Floats) -> NDArray[np.int8]:
    """Each term's weight in steps, or 0. Puts the overlay's risks into `risks`."""
    arrays = personal.arrays
    places = arrays["terms"].searchsorted(terms)
    is_own = arrays["terms"].take(places) == terms
    np.putmask(risks, is_own, _RISK_OF_BYTE.take(arrays["risks"].take(places)))
    steps: NDArray[np.int8] = arrays["weights"].take(places) * is_own.view(np.int8)
    return steps
