"""The site's table: sorted terms, and a row of numbers for each."""

import numpy as np

from milterd.core.types import Floats, Model, Terms

# The first four columns are summed over a message.
FOR_SPAM, FOR_HAM, LINEAR, SQUARE, SPAM_RATE, HAM_RATE = range(6)
COLUMNS = 6
LAST_TERM = 0xFFFFFFFF  # of a kind that is never used; it ends every table, so a search stays inside


def arrays_of(terms: Terms, rows: Floats) -> dict[str, Floats | Terms]:
    """Adds a first row of zeros for unknown terms. Half precision is enough, and halves the size."""
    zeros = np.zeros((1, COLUMNS))
    return {
        "terms": np.concatenate([[0], terms, [LAST_TERM]]).astype(np.uint32),
        "rows": np.concatenate([zeros, rows, zeros]).clip(-6e4, 6e4).astype(np.float16).ravel(),
    }


def rows_of(site: Model, terms: Terms) -> Floats:
    known = site.arrays["terms"]
    places = known.searchsorted(terms)
    places *= known.take(places) == terms
    rows: Floats = site.arrays["rows"].reshape(-1, COLUMNS).take(places, axis=0).astype(np.float32)
    return rows
