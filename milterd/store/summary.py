"""The store's headline figures. A few look-ups, whatever its size."""

from collections.abc import Sequence
from typing import NamedTuple

from milterd.core.evidence import Evidence
from milterd.store.database import SITE, Store, Table
from milterd.store.state import read_meta, read_status


class Night(NamedTuple):
    """A finished run of `personalize --all`."""

    finished: float  # seconds since 1970
    seconds: float
    failures: int  # mailboxes that could not be read, or not in full
    mailboxes: int
    messages: int  # that it read
    held_back: int  # models


class Summary(NamedTuple):
    store_bytes: int
    mailboxes: int  # that have a personal model
    site_ham: int  # the labelled messages behind the site model, users' included
    site_spam: int
    corrections_to_ham: int  # by users, since the store was made
    corrections_to_spam: int
    last_night: Night | None
    outdated: int = 0  # models of an earlier release that await their refit


class HubState(NamedTuple):
    unsent: int  # owners
    last_exchange: float  # 0 if there has been none
    problem: str | None = None
    is_empty: bool = False
    behind: int = 0  # models
    lag: float = 0.0  # seconds since the oldest of those was published


def ham_and_spam(counts: Sequence[int]) -> tuple[int, int]:
    """The labels among lessons that are counted by Evidence."""
    labels = [(Evidence(number), count) for number, count in enumerate(counts) if Evidence(number).is_label]
    return sum(n for e, n in labels if not e.is_spam), sum(n for e, n in labels if e.is_spam)


def summarize(store: Store) -> Summary:
    with store.read() as transaction:
        to_ham, to_spam = read_meta(transaction, "corrections", (0, 0))
        night = read_meta(transaction, "night")
        return Summary(
            store.size(),
            transaction.count(Table.MODELS) - transaction.has(Table.MODELS, SITE),
            *ham_and_spam(read_status(transaction, SITE).fit.counts),
            to_ham,
            to_spam,
            night and Night(*night),
            transaction.count(Table.OUTDATED),
        )
