"""A connection to the hub, on which no statement waits for ever and no error shows the password."""

import os
import re
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from milterd.core.errors import MilterdError

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise MilterdError(
        "a hub is set, which needs psycopg: install milterd with its extra, 'milterd[hub]'"
    ) from None

CHANNEL = "milterd"  # on which a publisher notifies the followers
ANSWER_SECONDS = 10
BULK_FACTOR = 6  # within a transaction, where megabytes move and locks are waited for
DEFAULTS = {"connect_timeout": "5", "application_name": "milterd"}
# So that the server, for its part, frees the locks of a host that has died without a word.
SESSION = """
    SET idle_in_transaction_session_timeout = '20s'; SET tcp_user_timeout = '60s';
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
    SET default_transaction_isolation = 'read committed'
"""
# With a bare @ or / in the password, part of it would pass for the host, and show in errors.
URL = re.compile(r"postgres(ql)?://([^@/]*@)?[^@]*")

Row = tuple[Any, ...]


class HubError(MilterdError):
    pass


def parse_url(url: str) -> dict[str, Any]:
    with suppress(psycopg.Error, ValueError):  # libpq's own message quotes the URL
        if URL.fullmatch(url):
            return DEFAULTS | conninfo_to_dict(url)
    raise MilterdError(
        "the hub is not a URL like postgresql://USER@HOST/DATABASE;"
        " in a password, write @ as %40, / as %2F, & as %26 and % as %25"
    )


def _cause(error: psycopg.Error) -> str:
    return error.diag.message_primary or str(error).partition("\n")[0].removeprefix("connection failed: ")


class Hub:
    def __init__(self, url: str, seconds: float = ANSWER_SECONDS) -> None:
        self._seconds = seconds
        try:
            self._connection = psycopg.connect(autocommit=True, **parse_url(url))
        except psycopg.Error as error:
            raise HubError(f"cannot reach the hub: {_cause(error)}") from None
        self._socket = socket.socket(fileno=os.dup(self._connection.fileno()))
        with self._answering():
            self._connection.execute(SESSION)

    def close(self) -> None:
        self._connection.close()
        self._socket.close()

    def run(self, statement: str, *values: object) -> list[Row]:
        with self._answering():
            cursor = self._connection.execute(statement, values or None, binary=bool(values))
            return cursor.fetchall() if cursor.description else []

    def run_for_each(self, statement: str, rows: Sequence[Row]) -> None:
        with self._answering():
            self._connection.cursor().executemany(statement, rows)

    def wait_for_notice(self, seconds: float) -> None:
        with self._answering():
            list(self._connection.notifies(timeout=seconds, stop_after=1))

    @contextmanager
    def transaction(self, snapshot: bool = False) -> Iterator[None]:
        self.run("BEGIN ISOLATION LEVEL REPEATABLE READ" if snapshot else "BEGIN")
        usual = self._seconds
        self._seconds *= BULK_FACTOR
        try:
            yield
        except Exception:
            with suppress(HubError):
                self.run("ROLLBACK")
            raise
        finally:
            self._seconds = usual
        self.run("COMMIT")

    @contextmanager
    def _answering(self) -> Iterator[None]:
        """TCP notices neither a frozen server nor a proxy that has lost it, so a timer cuts the line."""
        late = threading.Event()

        def cut() -> None:
            late.set()
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(self._seconds, cut)
        timer.start()
        try:
            yield
        except psycopg.Error as error:
            cause = f"no answer for {self._seconds:g} seconds" if late.is_set() else _cause(error)
            raise HubError(f"the hub failed: {cause}") from None
        finally:
            timer.cancel()
            timer.join()
