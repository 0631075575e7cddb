"""Our headers, in SpamAssassin's form, so that existing Sieve rules and mail clients work."""

import math

from milterd import __version__
from milterd.core.outcome import Outcome, Verdict

SUFFIXES = ("Flag", "Status", "Level")
MAX_STARS = 50


def shown_scores(verdict: Verdict) -> tuple[float, float]:
    """Score and threshold to one decimal place, such that comparing them still gives the verdict."""
    score, required = round(verdict.score * 10), round(verdict.required * 10)
    return (score if verdict.is_spam else min(score, required - 1)) / 10, required / 10


def spam_headers(outcome: Outcome, prefix: str) -> list[tuple[str, str]]:
    """None for mail that passes unscored."""
    if not (verdict := outcome.verdict):
        return []
    score, required = shown_scores(verdict)
    tests = f" tests={','.join(outcome.reasons)}" if outcome.reasons else ""
    status = (
        f"{'Yes' if verdict.is_spam else 'No'}, score={score:.1f} required={required:.1f}{tests}"
        f" probability={verdict.probability:.4f} version={__version__} model={verdict.model}"
    )
    headers = [(f"{prefix}-Status", status), (f"{prefix}-Level", "*" * min(math.floor(score), MAX_STARS))]
    return [(f"{prefix}-Flag", "YES"), *headers] if verdict.is_spam else headers


def own_header_names(prefix: str) -> frozenset[bytes]:
    """In lower case. Incoming headers of these names are forged, and are removed."""
    return frozenset(f"{prefix}-{suffix}".lower().encode() for suffix in SUFFIXES)
