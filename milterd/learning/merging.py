"""Combines what this host has learned about an owner with the hub's copy. It reads and writes nothing."""

from collections.abc import Sequence
from typing import NamedTuple

from milterd.core.ledger import Bound, Ledger
from milterd.core.sightings import Entries
from milterd.learning.types import HubCopy

MAX_BARRED_SPANS = 100


class LocalNews(NamedTuple):
    """What this host knows and the hub may not."""

    entries: Entries
    barred: Sequence[tuple[float, float]] = ()
    erased: float = 0.0  # when the user was last forgotten


class Combined(NamedTuple):
    copy: HubCopy
    one_sided: set[int]  # the messages that only one of the two had
    is_erased: bool  # this host has forgotten the user since the hub last heard
    has_retracted: bool  # lessons that the hub's copy had are gone


def combine(theirs: HubCopy, ours: LocalNews, bound: Bound) -> Combined:
    """Whatever either side learned before the other forgot the user is dropped."""
    entries, before = ours.entries, theirs.ledger.entries
    barred = tuple(sorted({*ours.barred, *theirs.status.barred})[-MAX_BARRED_SPANS:])
    ledger = Ledger(dict(before), dict(theirs.ledger.unfitted), dict(theirs.ledger.fitted))
    if is_erased := ours.erased > theirs.versions.erased:
        ledger = Ledger(_since(before, ours.erased), {}, {})
    elif theirs.versions.erased > ours.erased:
        entries = _since(entries, theirs.versions.erased)
    has_retracted = ledger.absorb(entries, rollbacks={end for _, end in barred}) or is_erased
    if entries:
        ledger.trim(bound)
    copy = theirs._replace(ledger=ledger, status=theirs.status._replace(barred=barred))
    return Combined(copy, entries.keys() ^ before.keys() if entries else set(), is_erased, has_retracted)


def _since(entries: Entries, erased: float) -> Entries:
    return {key: entry for key, entry in entries.items() if entry.changed > erased}
