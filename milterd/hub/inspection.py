"""Whether a model from the hub is fit to be served: its checksum, its method's own checks, and a trial."""

import math
from functools import cache

import numpy as np
from xxhash import xxh3_64_digest

from milterd.core import vetting
from milterd.core.arrays import Terms
from milterd.core.models import METHODS, method_named
from milterd.core.models.types import Model
from milterd.core.text.message import Message
from milterd.learning.mailbox import NO_METHOD
from milterd.store.records import is_outdated, unpack_model
from milterd.store.starter import starter_model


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
        flaw = vetting.unsound(model) or method_named(model.method).flaw_in(model, is_site)
        return flaw or _fails_trial(model, is_site)
    except Exception as error:
        return f"it is malformed ({type(error).__name__})"


@cache
def _trial_terms(method: str) -> Terms:
    return method_named(method).terms(Message("A trial"))


def _fails_trial(model: Model, is_site: bool) -> str | None:
    """Scoring finds a value or an array that is missing or of the wrong kind."""
    site = starter_model() if not is_site and starter_model().method == model.method else model
    with np.errstate(all="ignore"):
        opinion = method_named(model.method).opinion(
            site, None if is_site else model, _trial_terms(model.method)
        )
    return None if math.isfinite(sum(opinion[:3])) else "it gives scores that are not finite"
