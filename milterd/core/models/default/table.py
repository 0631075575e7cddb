"""The site's model: sorted terms, a row of numbers for each, and some examples of wanted mail."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Floats, Terms
from milterd.core.models.default.index import index_of, places_in
from milterd.core.models.default.line import Charge, Line
from milterd.core.models.default.pools import Prior
from milterd.core.models.types import Model

WEIGHT, SPAM_RATE, HAM_RATE = range(3)
COLUMNS = 3
ROW_BYTES = 4 + 2 * COLUMNS  # with its term
LAST_TERM = 0xFFFFFFFF  # of a kind that is never used; it ends every table, so a search stays inside


class Summary(NamedTuple):
    """How many messages stand behind the table."""

    spam: float
    ham: float


class Site(NamedTuple):
    """A site's model, before it is laid out for serving."""

    terms: Terms
    rows: Floats
    summary: Summary
    prior: Prior
    line: Line
    charge: Charge
    wanted: Sequence[Terms]
    general: int = 0  # how many of those, from the first, are the starter's

    def model(self, indexed: bool = True, rests_on_starter: bool = False) -> Model:
        """Adds rows of zeros at both ends, for unknown terms. Half precision is enough."""
        zeros = np.zeros((1, COLUMNS))
        arrays: dict[str, NDArray[Any]] = {
            "terms": np.concatenate([[0], self.terms, [LAST_TERM]]).astype(np.uint32),
            "rows": np.concatenate([zeros, self.rows, zeros]).astype(np.float16).ravel(),
            "wanted": np.concatenate([np.empty(0, np.uint32), *self.wanted]),
            "wanted_bounds": np.cumsum([0, *map(len, self.wanted)], dtype=np.uint32),
        }
        if indexed and (index := index_of(self.terms)):
            arrays["factors"], arrays["slots"] = index
        values = {
            "summary": tuple(self.summary),
            "prior": tuple(self.prior),
            "line": tuple(self.line),
            "signs": tuple(self.charge),
            "general": self.general,
        }
        return Model("default", values, arrays, rests_on_starter)


def summary_of(site: Model) -> Summary:
    return Summary(*site.values["summary"])


def wanted_of(site: Model) -> list[Terms]:
    return [
        site.arrays["wanted"][start:end] for start, end in pairwise(site.arrays["wanted_bounds"].tolist())
    ]


def rows_of(site: Model, terms: Terms) -> Floats:
    arrays = site.arrays
    if "slots" in arrays:
        places = places_in(arrays["factors"], arrays["slots"], terms)
    else:
        places = arrays["terms"].searchsorted(terms)
        places *= arrays["terms"].take(places) == terms
    rows: Floats = arrays["rows"].reshape(-1, COLUMNS).take(places, 0, None, "clip").astype(np.float32)
    return rows
