"""How often the filter was wrong, as far as users have shown it. Unnoticed mistakes are not in it.

A correction counts on the day that its message arrived, so a rate compares like with like.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple

from milterd.history.database import Database
from milterd.history.entry import TICKS, Case
from milterd.history.search import Query, id_at, search

QUARTER_HOUR = 900  # every time zone's midnight falls on one


class Tally(NamedTuple):
    ham: int = 0
    flagged: int = 0
    rejected: int = 0
    unscored: int = 0
    rescued: int = 0  # of the flagged
    missed: int = 0  # of the ham: junked by hand

    @property
    def messages(self) -> int:
        return self.ham + self.flagged + self.rejected + self.unscored

    @property
    def wanted(self) -> int:
        return self.ham - self.missed + self.rescued

    @property
    def unwanted(self) -> int:
        return self.flagged + self.rejected - self.rescued + self.missed

    @property
    def rescued_rate(self) -> float | None:
        return self.rescued / self.wanted if self.wanted > 0 else None

    @property
    def missed_rate(self) -> float | None:
        return self.missed / self.unwanted if self.unwanted > 0 else None


COLUMN_OF = {"accept": "ham", "flag": "flagged", "hold": "flagged", "reject": "rejected", "pass": "unscored"}


def total(tallies: Iterable[Tally]) -> Tally:
    return Tally(*map(sum, zip(*tallies, strict=True)))


def day_of(entry_id: int) -> int:
    """The ordinal of its date, in local time."""
    return _day_of(entry_id // (TICKS * QUARTER_HOUR))


@lru_cache(64)
def _day_of(quarter: int) -> int:
    return date.fromtimestamp(quarter * QUARTER_HOUR).toordinal()


def add_to_days(database: Database, counts: Mapping[tuple[str, int, str], int]) -> None:
    """`counts` is by domain, day and field of Tally."""
    rows = [
        (domain, day, *(count if field == column else 0 for field in Tally._fields))
        for (domain, day, column), count in counts.items()
    ]
    sums = ", ".join(f"{field} = {field} + excluded.{field}" for field in Tally._fields)
    statement = "INSERT INTO days VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (domain, day) DO UPDATE SET "
    database.executemany(statement + sums, rows)


def daily(
    database: Database, days: int, today: date, domain: str | None = None, mailbox: str | None = None
) -> dict[date, Tally]:
    """For the site, a domain or a mailbox: each of the last days, oldest first."""
    first = today - timedelta(days - 1)
    if mailbox is not None:
        since = id_at(datetime.combine(first, time()).timestamp())
        found = _counted(search(database, Query(mailbox, first=since)))
    else:
        sums = ", ".join(f"sum({field})" for field in Tally._fields)
        rows = database.execute(
            f"SELECT day, {sums} FROM days WHERE day >= ? AND domain = coalesce(?, domain) GROUP BY day",
            (first.toordinal(), domain),
        )
        found = {day: Tally(*counts) for day, *counts in rows}
    return {day: found.get(day.toordinal(), Tally()) for day in (first + timedelta(n) for n in range(days))}


def _counted(cases: Iterable[Case]) -> dict[int, Tally]:
    days = defaultdict[int, dict[str, int]](lambda: defaultdict(int))
    for case in cases:
        if case.entry.is_outgoing:
            continue
        counts = days[day_of(case.entry.id)]
        counts[COLUMN_OF[case.entry.action]] += 1
        if case.mistake:
            counts[case.mistake] += 1
    return {day: Tally(**counts) for day, counts in days.items()}
