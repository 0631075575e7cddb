"""What the helpdesk has changed, and who did it."""

from contextlib import suppress
from typing import NamedTuple

from milterd.core.settings import Settings
from milterd.history.database import Database, HistoryError, opened
from milterd.history.entry import storable


class Change(NamedTuple):
    time: float
    who: str
    scope: str  # a mailbox, "@" and a domain, or nothing for the site
    what: str


def note_change(settings: Settings, change: Change) -> None:
    """The change has been made, so a history that cannot be written is no error."""
    if settings.history.days:
        with suppress(HistoryError), opened(settings, create=True) as database:
            database.execute(
                "INSERT INTO changes VALUES (?, ?, ?, ?)", (change.time, *map(storable, change[1:]))
            )


def latest_changes(database: Database, count: int, domain: str | None = None) -> list[Change]:
    rows = database.execute(
        "SELECT * FROM changes WHERE :end IS NULL OR substr(scope, -length(:end)) = :end"
        " ORDER BY rowid DESC LIMIT :count",
        {"end": domain and f"@{domain}", "count": count},
    )
    return list(map(Change._make, rows))
