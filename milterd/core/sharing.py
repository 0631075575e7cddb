"""Which of a user's labels also teach the site model, and how little each user may count there."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from milterd.core.evidence import CORRECTIONS, SPAM, Evidence
from milterd.core.sightings import Entries

SHARED = frozenset(e for e in Evidence if e.is_label and e != Evidence.SENT)
LABELS_EACH = 20  # of each class, for each user
MIN_USERS = 2  # one user alone would be the evident source of whatever the site learned
PART_EACH = 0.01  # of all the evidence for a class
LEAST_WEIGHT, MOST_WEIGHT = 0.25, 5.0  # of one user's labels of a class together, in messages


class Label(NamedTuple):
    content: int
    evidence: int
    changed: float


class SharedLabel(NamedTuple):
    mailbox: bytes
    label: Label
    weight: float


def labels_to_share(entries: Entries) -> list[Label]:
    """The latest of each class, deliberate acts first."""
    chosen: list[Label] = []
    for of_class in (SHARED - SPAM, SPAM):
        ranked = [
            (e.evidence in CORRECTIONS, e.when, key) for key, e in entries.items() if e.evidence in of_class
        ]
        for *_, key in sorted(ranked, reverse=True)[:LABELS_EACH]:
            chosen.append(Label(key, entries[key].evidence, entries[key].changed))
    return chosen


def weigh(offers: Mapping[bytes, Sequence[Label]], taught: Sequence[int], limit: int) -> list[SharedLabel]:
    """At most `limit` labels of each class, given how many ham and spam `train` has taught the site."""
    if len(offers) < MIN_USERS:
        return []
    shared = []
    for is_spam in (False, True):
        by_user = {
            mailbox: of_class
            for mailbox, labels in offers.items()
            if (of_class := [label for label in labels if (label.evidence in SPAM) == is_spam])
        }
        users = sorted(by_user, key=lambda mailbox: by_user[mailbox][0].changed, reverse=True)[:limit]
        budget = min(max(PART_EACH * (taught[is_spam] + len(users)), LEAST_WEIGHT), MOST_WEIGHT)
        for mailbox in users:
            labels = by_user[mailbox][: limit // len(users)]
            shared += [SharedLabel(mailbox, label, min(0.5, budget / len(labels))) for label in labels]
    return shared
