"""Keeps the history within `history.days` and `history.max_megabytes`. The oldest verdicts go first."""

from milterd.core.settings import History
from milterd.history.database import Database, pragma, read_mark, transaction, write_mark
from milterd.history.entry import LAST_ID, TICKS
from milterd.history.keywords import drop_volume
from milterd.history.rates import day_of
from milterd.history.search import id_at
from milterd.history.writing import EARLY_ACT_SECONDS, ROWS_A_STATEMENT

DAY = 86400
PAGE_BYTES = 4096
LOG_PAGES = 1000  # SQLite's own limit for the write-ahead log
VOLUMES = 3  # more would slow each search, and fewer would waste room on expired entries
OLDEST = "SELECT count(*), max(id) FROM (SELECT id FROM verdicts WHERE id < ? ORDER BY id LIMIT ?)"


def limit_log(database: Database, limits: History) -> None:
    pages = min(_pages_allowed(limits) // 16, LOG_PAGES)
    database.execute(f"PRAGMA wal_autocheckpoint = {pages}")
    database.execute(f"PRAGMA journal_size_limit = {pages * PAGE_BYTES}")


def expire_some(database: Database, limits: History, now: float) -> bool:
    """One short transaction, so that other writers get their turn. Returns whether there may be more."""
    spare = min(_pages_allowed(limits) // 8, LOG_PAGES)
    allowed = _pages_allowed(limits) - 2 * spare  # the rest is for the log
    room = allowed - spare  # and this for the next batch
    with transaction(database):
        size = pragma(database, "page_count")
        is_full = size - pragma(database, "freelist_count") > room
        cutoff = id_at(now - limits.days * DAY)
        [(count, last)] = database.execute(OLDEST, (LAST_ID if is_full else cutoff, ROWS_A_STATEMENT))
        database.execute("DELETE FROM verdicts WHERE id <= ?", (last,))
        if is_full and count:
            write_mark(database, "horizon", last)
        _turn_volumes(database, room * PAGE_BYTES // VOLUMES, id_at(now - limits.days * DAY / VOLUMES))
        _expire_the_rest(database, cutoff, horizon(database, limits, now), now)
    if size > allowed:  # the limit has been lowered
        database.executescript(f"PRAGMA incremental_vacuum({min(size - room, LOG_PAGES)})")
    return count == ROWS_A_STATEMENT or allowed < pragma(database, "page_count") < size


def horizon(database: Database, limits: History, now: float) -> float:
    """The time before which no verdict is kept."""
    return max(now - limits.days * DAY, read_mark(database, "horizon") / TICKS)


def _turn_volumes(database: Database, most_bytes: int, oldest_start: int) -> None:
    closing = "UPDATE volumes SET is_closed = 1 WHERE is_closed IS NULL AND (bytes > ? OR first_id < ?)"
    database.execute(closing, (most_bytes, oldest_start))
    expired = "SELECT number FROM volumes WHERE last_id < (SELECT coalesce(min(id), ?) FROM verdicts)"
    for (number,) in database.execute(expired, (LAST_ID,)).fetchall():
        drop_volume(database, number)


def _expire_the_rest(database: Database, cutoff: int, oldest: float, now: float) -> None:
    database.execute("DELETE FROM days WHERE day < ?", (day_of(cutoff),))
    database.execute("DELETE FROM early_acts WHERE noted < ?", (now - EARLY_ACT_SECONDS,))
    for table, time in (("outbox", oldest), ("changes", cutoff / TICKS)):
        oldest_rows = f"SELECT rowid FROM {table} ORDER BY rowid LIMIT {2 * ROWS_A_STATEMENT}"
        database.execute(f"DELETE FROM {table} WHERE rowid IN ({oldest_rows}) AND time <= ?", (time,))


def _pages_allowed(limits: History) -> int:
    return (limits.max_megabytes << 20) // PAGE_BYTES
