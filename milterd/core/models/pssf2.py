"""PSSF2: each mailbox gets its own term weights and its own line."""

from collections.abc import Sequence

from milterd.core.models import dtwc
from milterd.core.models.dtwc import SCHEME, explain, flaw_in, opinion, opinions, terms, terms_of_each
from milterd.core.models.pssf import fit_personal
from milterd.core.models.types import Lesson, Model

__all__ = ["SCHEME", "explain", "fit_personal", "flaw_in", "opinion", "opinions", "terms", "terms_of_each"]


def fit_site(lessons: Sequence[Lesson], starter: Model | None) -> Model | None:
    return dtwc.fit_site(lessons, starter, "pssf2")
