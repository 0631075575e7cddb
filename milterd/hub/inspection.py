"""Whether a model from the hub is fit to be served: its checksum, its shapes and numbers, and a trial."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from milterd.core import vetting
from milterd.core.arrays import Terms
from milterd.core.models import METHODS, method_named
from milterd.core.models.types import Model
from milterd.core.text.message import Message
from milterd.learning.mailbox import NO_METHOD
from milterd.store.records import is_outdated, unpack_model
from milterd.store.starter import starter_model

# By the last part of their names: the sorted arrays, and those that have so many numbers for each key.
KEYS = {"terms": np.dtype("<u4"), "words": np.dtype("<u4"), "pairs": np.dtype("<u8")}
COLUMNS = {
    "weights": ("terms", 1),
    "risks": ("terms", 1),
    "unigrams": ("words", 1),
    "backoffs": ("words", 1),
    "bigrams": ("pairs", 1),
}


def flaw_in(record: bytes, is_site: bool, checksum: bytes | None) -> str | None:
    if xxh3_64_digest(record) != checksum:
        return "it fails its checksum"
    if is_outdated(record):
        return None  # it is never served
    try:
        model = unpack_model(record)
        if model.method == NO_METHOD.method and not is_site:
            return None  # it carries only a table of correspondents
        if model.method not in METHODS:
            return "its method is unknown to this release"
        own_check = getattr(method_named(model.method), "flaw_in", None)
        flaw = vetting.unsound(model) or (
            own_check(model, is_site) if own_check else _misshapen(model.arrays)
        )
        return flaw or _fails_trial(model, is_site)
    except Exception as error:
        return f"it is malformed ({type(error).__name__})"


def _misshapen(arrays: Mapping[str, NDArray[Any]]) -> str | None:
    for name, array in arrays.items():
        kind = name.rpartition(".")[2]
        if kind in KEYS and (array.dtype != KEYS[kind] or np.count_nonzero(array[1:] < array[:-1])):
            return "its terms are not sorted whole numbers"
        if kind in COLUMNS:
            keys, width = COLUMNS[kind]
            if len(array) != width * len(arrays[name.removesuffix(kind) + keys]):
                return "its weights do not match its terms"
    return None


@cache
def _trial_terms(method: str) -> Terms:
    return method_named(method).terms(Message("A trial"))


def _fails_trial(model: Model, is_site: bool) -> str | None:
    """Scoring finds a value or an array that is missing or of the wrong kind."""
    method, site = method_named(model.method), model
    if model.method == "default" and not is_site:
        site = starter_model()
    if not hasattr(method, "flaw_in") and model.method == "default":
        from milterd.core.models.default import table

        if is_site and len(model.arrays["rows"]) != table.COLUMNS * len(model.arrays["terms"]):
            return "its weights do not match its terms"
        if model.arrays["terms"][-1] != table.LAST_TERM:
            return "its table lacks the last term"
        if not is_site:
            if model.arrays["weights"].dtype != np.uint8:
                return "its weights are not bytes"
        elif (np.delete(model.arrays["rows"].reshape(-1, table.COLUMNS), table.LINEAR, axis=1) < 0).any():
            return "it holds negative rates"
        elif not table.has_true_index(model):
            return "its index does not match its terms"
    with np.errstate(all="ignore"):
        opinion = method.opinion(site, None if is_site else model, _trial_terms(model.method))
    return None if math.isfinite(sum(opinion[:3])) else "it gives scores that are not finite"
