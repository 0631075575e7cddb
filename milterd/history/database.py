"""The history's SQLite file, which lies in the store's directory and is as private as the store.

Any number of processes may use it at once. Readers never wait, and writers take turns.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TypeAlias

from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.store.files import create_file

NAME = "history.sqlite"
FORMAT = 1
LOCK_SECONDS = 10.0

Database: TypeAlias = sqlite3.Connection

TABLES = (
    "TABLE verdicts (id INTEGER PRIMARY KEY, volume, entry, act)",
    "TABLE volumes (number INTEGER PRIMARY KEY, first_id, last_id, bytes, is_closed)",  # see keywords.py
    "TABLE days (domain, day, ham, flagged, rejected, unscored, rescued, missed, PRIMARY KEY (domain, day))"
    " WITHOUT ROWID",
    "TABLE early_acts (noted, mailbox, act)",  # whose verdicts may still be on their way
    "TABLE changes (time, who, scope, what)",  # made by the helpdesk
    "TABLE outbox (number INTEGER PRIMARY KEY AUTOINCREMENT, mailbox, time, kind, record)",  # for the hub
    "TABLE marks (name PRIMARY KEY, value) WITHOUT ROWID",
)


class HistoryError(MilterdError):
    pass


def path_of(settings: Settings) -> str:
    return os.path.join(settings.store, NAME)


def exists(settings: Settings) -> bool:
    """Raises PermissionError rather than take a history that is closed to us for none."""
    try:
        os.lstat(path_of(settings))
    except FileNotFoundError:
        return False
    return True


def connect(settings: Settings, seconds: float = LOCK_SECONDS) -> Database:
    """Makes the file if it is missing. `seconds` is the longest wait for another writer."""
    path = path_of(settings)
    with suppress(FileExistsError):
        os.close(create_file(path))
    if os.path.islink(path):  # or the service could make root write anywhere
        raise HistoryError(f"the history {path} is a symbolic link, which milterd does not follow")
    return _prepared(sqlite3.connect(path, seconds, isolation_level=None, cached_statements=32), path)


@contextmanager
def opened(settings: Settings, create: bool = False, seconds: float = LOCK_SECONDS) -> Iterator[Database]:
    """Without `create`, a missing history reads as an empty one. Failures become HistoryError."""
    with explained(settings):
        if create or exists(settings):
            database = connect(settings, seconds)
        else:
            database = _prepared(sqlite3.connect(":memory:", isolation_level=None), "")
        with closing(database):
            yield database


@contextmanager
def explained(settings: Settings) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the command's output, not the history
        raise
    except OSError as error:
        raise HistoryError(f"cannot use the history {path_of(settings)}: {error.strerror}") from error
    except sqlite3.Error as error:
        damaged = type(error) is sqlite3.DatabaseError
        advice = "; delete it to start a new one" if damaged else ""
        raise HistoryError(f"cannot use the history {path_of(settings)}: {error}{advice}") from error


@contextmanager
def transaction(database: Database) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


def problem_with(settings: Settings) -> str | None:
    try:
        with opened(settings) as database:
            database.execute("SELECT max(id) FROM verdicts")
    except HistoryError as error:
        return str(error)
    return None


def remove(settings: Settings) -> None:
    for suffix in ("", "-wal", "-shm"):
        with suppress(FileNotFoundError):
            os.unlink(path_of(settings) + suffix)


def pragma(database: Database, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])


def read_mark(database: Database, name: str) -> int:
    return int(
        database.execute("SELECT coalesce(max(value), 0) FROM marks WHERE name = ?", (name,)).fetchone()[0]
    )


def write_mark(database: Database, name: str, value: int) -> None:
    database.execute("REPLACE INTO marks VALUES (?, ?)", (name, value))


def _prepared(database: Database, path: str) -> Database:
    try:
        # A power cut may lose the last entries, but not damage the file.
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute("PRAGMA secure_delete = ON")  # what has expired or been erased is overwritten
        found = pragma(database, "user_version")
        if found > FORMAT:
            raise HistoryError(f"the history {path} is from a newer milterd: upgrade, or delete it")
        if not found:
            _create_tables(database)
        with suppress(sqlite3.OperationalError):  # fails at once if another process is doing the same
            database.execute("PRAGMA journal_mode = WAL")
    except BaseException:
        database.close()
        raise
    return database


def _create_tables(database: Database) -> None:
    database.execute("PRAGMA auto_vacuum = INCREMENTAL")
    with transaction(database):
        if not pragma(database, "user_version"):
            for table in TABLES:
                database.execute(f"CREATE {table}")
            write_mark(database, "origin", int.from_bytes(os.urandom(7)))  # its name at the hub
            database.execute(f"PRAGMA user_version = {FORMAT}")
