"""From what the helpdesk types to entries of the history."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from itertools import islice

from milterd.core.addresses import bare_address, mailbox_of
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.history.database import opened
from milterd.history.entry import Case, storable
from milterd.history.search import Query, search

MAX_CASES = 10_000  # of one id
UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AGO = re.compile(r"(\d{1,5}) ?(m|min|minutes?|h|hours?|d|days?|w|weeks?)(?: ago)?")


def time_of(text: str, now: datetime) -> float:
    """Of "today", "yesterday", an age such as "3h", or a date and time in ISO 8601. A day means its start."""
    plain = text.strip().lower()
    try:
        if plain in ("today", "yesterday"):
            day: date = now.date() - timedelta(plain == "yesterday")
            return datetime.combine(day, time()).timestamp()
        if ago := _AGO.fullmatch(plain):
            return now.timestamp() - timedelta(**{UNITS[ago[2][0]]: int(ago[1])}).total_seconds()
        return datetime.fromisoformat(plain.upper()).timestamp()
    except (ValueError, OverflowError):
        raise MilterdError(
            f"'{text}' is not a time: try today, yesterday, 3h, 2d, 2026-01-31 or '2026-01-31 14:00'"
        ) from None


def mailbox_named(user: str | None, settings: Settings) -> str | None:
    return None if user is None else storable(mailbox_of(user, settings))


def sender_named(text: str | None) -> str | None:
    """A domain also as a rule may spell it, `*@example.com`."""
    return text and bare_address(text).removeprefix("*").removeprefix("@").removeprefix("*").strip(".")


def id_named(text: str) -> str:
    return text.strip().removesuffix(":")  # as copied from a log line


def cases_of(settings: Settings, identifier: str, user: str | None) -> list[Case]:
    """Newest first. Finding none is an error."""
    identifier = id_named(identifier)
    with opened(settings) as database:
        query = Query(mailbox_named(user, settings), id=identifier)
        cases = list(islice(search(database, query), MAX_CASES)) if identifier else []
    if cases:
        return cases
    if not settings.history.days:
        raise MilterdError("no history is kept, since history.days is 0")
    raise MilterdError(
        f"no message {identifier}{f' for {user}' if user else ''} in the last {settings.history.days} days:"
        " give a queue id or a Message-ID, as 'milterd history' shows them"
    )


def one_for_each_mailbox(cases: Iterable[Case]) -> list[Case]:
    """The newest that was flagged, or else the newest."""
    chosen: dict[str, Case] = {}
    for case in sorted(cases, key=lambda case: case.entry.action != "flag"):
        chosen.setdefault(case.entry.mailbox, case)
    return list(chosen.values())
