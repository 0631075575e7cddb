"""The site's table: sorted terms, and a row of numbers for each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from milterd.core.arrays import Floats, Terms
from milterd.core.models.default.index import index_of, places_in
from milterd.core.models.types import Model

# The first four columns are summed over a message.
FOR_SPAM, FOR_HAM, LINEAR, SQUARE, SPAM_RATE, HAM_RATE = range(6)
COLUMNS = 6
INDEX = ("factors", "slots")  # arrays that a table can do without, as the starter does to stay small
LAST_TERM = 0xFFFFFFFF  # of a kind that is never used; it ends every table, so a search stays inside


def arrays_of(terms: Terms, rows: Floats) -> dict[str, NDArray[Any]]:
    """Adds rows of zeros at both ends, for unknown terms. Half precision is enough, and halves the size."""
    zeros = np.zeros((1, COLUMNS))
    arrays: dict[str, NDArray[Any]] = {
        "terms": np.concatenate([[0], terms, [LAST_TERM]]).astype(np.uint32),
        "rows": np.concatenate([zeros, rows, zeros]).clip(-6e4, 6e4).astype(np.float16).ravel(),
    }
    return arrays | dict(zip(INDEX, index_of(terms) or (), strict=False))


def rows_of(site: Model, terms: Terms) -> Floats:
    arrays = site.arrays
    if "slots" in arrays:
        places = places_in(arrays["factors"], arrays["slots"], terms)
    else:
        places = arrays["terms"].searchsorted(terms)
        places *= arrays["terms"].take(places) == terms
    rows: Floats = arrays["rows"].reshape(-1, COLUMNS).take(places, 0, None, "clip").astype(np.float32)
    return rows


def has_true_index(site: Model) -> bool:
    if "slots" not in site.arrays:
        return True
    terms = site.arrays["terms"][1:-1]
    places = places_in(site.arrays["factors"], site.arrays["slots"], terms)
    return places.dtype == np.int64 and np.array_equal(places, np.arange(len(terms)) + 1)
