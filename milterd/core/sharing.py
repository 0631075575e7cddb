"""Which of a user's labels also teach the site's model, how much they count there, and with which words."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from milterd.core.arrays import Terms
from milterd.core.evidence import CORRECTIONS, SPAM, WANTED, Evidence
from milterd.core.models.types import Lesson
from milterd.core.places import places_among
from milterd.core.sightings import Entries, Place
from milterd.core.text.terms import distinct

SHARED_SPAM = SPAM | {Evidence.FILTERED}
SHARED_HAM = (WANTED | CORRECTIONS) - SPAM - {Evidence.SENT}
SHARED = SHARED_SPAM | SHARED_HAM
LABELS_EACH = 500  # of each class, for each user
TAUGHT_A_USER = 20  # so many of the administrator's labels allow a user as much as one of a colleague's
MIN_USERS = 2  # one user alone would be the evident source of whatever the site learned


class Label(NamedTuple):
    content: int
    evidence: int
    changed: float
    known_as: int = 0  # its identity in store format 1, by which the site may still know it


PlainLabel: TypeAlias = tuple[Any, ...]  # as it is stored: a large site takes few of those offered


class SharedLabel(NamedTuple):
    mailbox: bytes
    label: Label
    weight: float


def labels_to_share(entries: Entries) -> list[Label]:
    """The latest of each class, deliberate acts first."""
    chosen: list[Label] = []
    renamed = Place.RENAMED  # an enum's attributes are slow to look up
    known_as = {e.delivery: key for key, e in entries.items() if e.place == renamed}
    for of_class in (SHARED_HAM, SHARED_SPAM):
        ranked = [
            (e.evidence in CORRECTIONS, e.when, key) for key, e in entries.items() if e.evidence in of_class
        ]
        for *_, key in sorted(ranked, reverse=True)[:LABELS_EACH]:
            chosen.append(Label(key, entries[key].evidence, entries[key].changed, known_as.get(key, 0)))
    return chosen


def weigh(
    offers: Iterable[tuple[bytes, Sequence[PlainLabel]]],
    taught: Sequence[int],
    limit: int,
    is_allowed: Callable[[Label], bool] = lambda _: True,
) -> list[SharedLabel]:
    """At most `limit` labels of each class, given how many ham and spam `train` has taught the site.

    A user counts for at most all the others together, divided by the root of the others' number.
    """
    classes: tuple[dict[bytes, list[Label]], ...] = ({}, {})
    for mailbox, labels in offers:
        for by_user, of_class in zip(classes, (SHARED_HAM, SHARED_SPAM), strict=True):
            room = max(limit // (len(by_user) + 1), 1)  # so that a large site's offers are never all held
            candidates = (Label(*label) for label in labels if label[1] in of_class)
            if offered := list(islice(filter(is_allowed, candidates), room)):
                by_user[mailbox] = offered
    if len(classes[0].keys() | classes[1].keys()) < MIN_USERS:
        return []
    shared = []
    for by_user, taught_count in zip(classes, taught, strict=True):
        users = sorted(by_user, key=lambda mailbox: by_user[mailbox][0].changed, reverse=True)[:limit]
        chosen = {mailbox: by_user[mailbox][: limit // len(users)] for mailbox in users}
        total = taught_count / TAUGHT_A_USER + sum(map(len, chosen.values()))
        for mailbox, labels in chosen.items():
            budget = max(total - len(labels), 1) / math.sqrt(max(len(users) - 1, 1))
            shared += [SharedLabel(mailbox, label, min(budget / len(labels), 1)) for label in labels]
    return shared


def without_private_terms(
    by_user: Mapping[bytes, Sequence[Lesson]], taught: Sequence[Lesson]
) -> dict[bytes, list[Lesson]]:
    """A term that only one user's mail holds must get no weight, or others could tell that they hold it."""
    held = np.sort(_joined(distinct(_joined(x.terms for x in each)) for each in (taught, *by_user.values())))
    public = np.append(distinct(held[1:][held[1:] == held[:-1]]), np.uint32(0xFFFFFFFF))
    terms = _joined(x.terms for lessons in by_user.values() for x in lessons)
    is_public, start = public.take(places_among(public, terms)) == terms, 0
    pruned: dict[bytes, list[Lesson]] = {user: [] for user in by_user}
    for user, lessons in by_user.items():
        for lesson in lessons:
            end = start + len(lesson.terms)
            pruned[user].append(Lesson(lesson.terms[is_public[start:end]], *lesson[1:]))
            start = end
    return pruned


def _joined(arrays: Iterable[Terms]) -> Terms:
    return np.concatenate([np.empty(0, np.uint32), *arrays])
