"""Checks a stored model's shape, before a model that came from elsewhere is served."""

import numpy as np

from milterd.core.models.default import corrections, table
from milterd.core.models.default.index import places_in
from milterd.core.models.default.line import Line, charge_of
from milterd.core.models.default.pools import Prior
from milterd.core.models.types import Model


def flaw_in(model: Model, is_site: bool) -> str | None:
    terms, prior = model.arrays["terms"], Prior(*model.values["prior"])
    Line(*model.values["line"])
    if terms.dtype != np.uint32 or np.count_nonzero(terms[1:] < terms[:-1]):
        return "its terms are not sorted whole numbers"
    if terms[-1] != table.LAST_TERM:
        return "its table lacks the last term"
    if min(*prior, *charge_of(model)) < 0 or not prior.floor:
        return "it holds negative rates"
    return _flaw_in_site(model) if is_site else _flaw_in_overlay(model)


def _flaw_in_site(site: Model) -> str | None:
    arrays, terms = site.arrays, site.arrays["terms"]
    if len(arrays["rows"]) != table.COLUMNS * len(terms):
        return "its weights do not match its terms"
    if (arrays["rows"].reshape(-1, table.COLUMNS)[:, table.SPAM_RATE :] < 0).any() or min(
        table.summary_of(site)
    ) < 0:
        return "it holds negative rates"
    if arrays["wanted"].dtype != np.uint32 or not all(map(len, table.wanted_of(site))):
        return "its examples of wanted mail are malformed"
    if "slots" in arrays:
        places = places_in(arrays["factors"], arrays["slots"], terms[1:-1])
        if places.dtype != np.int64 or not np.array_equal(places, np.arange(1, len(terms) - 1)):
            return "its index does not match its terms"
    return None


def _flaw_in_overlay(personal: Model) -> str | None:
    terms, risks, weights = (personal.arrays[name] for name in ("terms", "risks", "weights"))
    if not len(terms) == len(risks) == len(weights):
        return "its weights do not match its terms"
    if risks.dtype != np.uint8 or weights.dtype != np.int8:
        return "its weights are not bytes"
    sketches = personal.arrays.get("corrections")
    if sketches is not None and (
        sketches.dtype != np.uint16 or not len(sketches) or len(sketches) % corrections.WIDTH
    ):
        return "its corrections are malformed"
    return None
