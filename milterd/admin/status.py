"""What a model rests on, and how well it has been working: the facts of `status` and of the console."""

import heapq
from datetime import date
from typing import NamedTuple

from milterd.core.evidence import Evidence
from milterd.core.outcome import ModelName
from milterd.core.settings import Settings
from milterd.history.database import opened
from milterd.history.rates import Tally, daily, total
from milterd.scoring.models import scorer_for
from milterd.store.database import SITE, Store, Table, key_of
from milterd.store.state import read_lesson_counts, read_status

WEEK = 7


class ModelFacts(NamedTuple):
    user: str | None
    model: ModelName
    method: str
    model_bytes: int
    correspondents_bytes: int
    fitted: float | None
    messages: dict[Evidence, int]
    sharing_users: int
    waiting: int
    held_back: str | None
    can_roll_back: bool


class Corrector(NamedTuple):
    rescued: int
    junked: int
    remembered: int
    mailbox: str


def model_facts(store: Store, mailbox: str | None) -> ModelFacts:
    """For None, the site's."""
    owner = SITE if mailbox is None else key_of(mailbox)
    with store.read() as transaction:
        status, scorer = read_status(transaction, owner), scorer_for(transaction, mailbox)
        model = transaction.model(owner)
        correspondents = len(model.senders) if model else 0
        return ModelFacts(
            mailbox,
            scorer.name,
            scorer.site.method,
            len(transaction.get(Table.MODELS, owner) or b"") - correspondents,
            correspondents,
            status.fit.at or None,
            dict(zip(Evidence, status.fit.counts, strict=False)),
            status.fit.users,
            status.waiting,
            status.held,
            status.previous is not None,
        )


def most_correcting(store: Store, count: int, domain: str | None = None) -> list[Corrector]:
    """By what their models remember. Rescues come first, since they cost users the most."""
    found, suffix = [], f"@{domain}".encode() if domain else b""
    rescued, junked = Evidence.RESCUED, Evidence.JUNKED
    with store.read() as transaction:
        for owner, counts in read_lesson_counts(transaction):
            if counts and owner != SITE and owner.endswith(suffix) and (counts[rescued] or counts[junked]):
                found.append((counts[rescued], counts[junked], sum(counts), owner.decode(errors="replace")))
    return [Corrector(*each) for each in heapq.nlargest(count, found)]


def last_week(settings: Settings) -> Tally:
    with opened(settings) as database:
        return total(daily(database, WEEK, date.today()).values())


def recent_tallies(settings: Settings, mailbox: str | None = None) -> dict[int, Tally]:
    """By the number of days: the last week, and all that the history keeps."""
    if not (kept := settings.history.days):
        return {}
    with opened(settings) as database:
        days = list(daily(database, min(kept, 366), date.today(), mailbox=mailbox).values())
    return {len(some): total(some) for some in (days[-WEEK:], days)}
