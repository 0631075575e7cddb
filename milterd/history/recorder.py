"""Writes the daemon's verdicts to the history, in batches, on a thread of its own.

A message only joins a queue. If the disk is full or the writer falls behind, its entries are dropped
and counted, and mail goes on.

Scoring stands still while the writer runs Python, but not while it runs SQL. So the writer makes its
rows a few at a time as the messages come, and leaves little but SQL to do when a batch is due.
"""

import os
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from milterd.core.addresses import MAX_ADDRESS, mailbox_of
from milterd.core.delivery import Client, Envelope
from milterd.core.outcome import Outcome
from milterd.core.settings import Settings
from milterd.history import database
from milterd.history.entry import Action, Entry, storable
from milterd.history.expiry import expire_some, limit_log
from milterd.history.identifiers import MAX_ID
from milterd.history.writing import ROWS_A_STATEMENT, Row, add_rows, rows_of

PAUSE_SECONDS = 0.2  # between the turns of a long expiry
BATCH_SECONDS = 0.9  # at least, between small batches: a commit costs as much as 30 entries
MESSAGES_AT_ONCE = 32  # their rows take about as long as scoring one message
EXPIRY_SECONDS = 60.0
MAX_QUEUED = 20_000  # entries
MAX_SUBJECT = 200
STOP_SECONDS = 2.0


class Heading(NamedTuple):
    """What the log and the history keep of a message's headers."""

    message_id: str = ""
    author: str = ""
    subject: str = ""


Judged = tuple[int, Envelope, Client, Heading, Outcome]  # the first is nanoseconds since 1970


def action_of(outcome: Outcome) -> Action:
    if not (verdict := outcome.verdict):
        return "pass"
    return "reject" if verdict.reject else "hold" if verdict.hold else "flag" if verdict.is_spam else "accept"


class Recorder:
    """One for each process. It may be made before a fork; `start` it after."""

    def __init__(
        self,
        settings: Settings,
        dropped: Callable[[int], None],
        report: Callable[[str], None],
        clock: Callable[[], int] = time.time_ns,
    ) -> None:
        self.settings, self._dropped, self._report = settings, dropped, report
        self._clock = clock
        self._queue: deque[Judged] = deque()
        self._batch: list[Row] = []
        self._queued = self._taken = 0  # entries; each is counted by one thread only
        self._settled = 0  # of those taken: written or dropped
        self._is_stopping, self._wake = False, threading.Event()
        self._wake_at = 1  # so many waiting messages end the writer's sleep
        self._thread: threading.Thread | None = None
        self._database: database.Database | None = None
        self._inode = self._microsecond = self._since_expiry = 0
        self._write_at, self._expire_at, self._problem = 0.0, 0.0, ""

    def start(self) -> None:
        self._host, self._slot = socket.gethostname(), os.getpid() % 2048
        self._thread = threading.Thread(target=self._run, name="history", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._is_stopping = True
        self._wake.set()
        if self._thread:
            self._thread.join(STOP_SECONDS)

    def add(self, envelope: Envelope, client: Client, heading: Heading, outcome: Outcome) -> None:
        """Of one copy, which several recipients may share."""
        entries = len(envelope.recipients) or 1
        if self._queued - self._taken >= MAX_QUEUED:
            self._dropped(entries)
        elif self.settings.history.days:
            self._queued += entries
            self._queue.append((self._clock(), envelope, client, heading, outcome))
            if len(self._queue) == self._wake_at:
                self._wake.set()

    def _run(self) -> None:
        self._work()
        while not self._is_stopping:
            self._sleep()
            self._work()
        self._work()
        self._close()

    def _sleep(self) -> None:
        """Until there is work, since waking costs as much as two entries."""
        seconds, self._wake_at = self._write_at - time.monotonic(), MESSAGES_AT_ONCE
        if seconds <= 0 and not self._batch:
            seconds, self._wake_at = max(self._expire_at - time.monotonic(), PAUSE_SECONDS), 1
        if len(self._queue) < self._wake_at:
            self._wake.wait(seconds)
        self._wake.clear()

    def _work(self) -> None:
        while True:
            try:
                self._take()
                is_due = self._is_stopping or time.monotonic() >= self._write_at
                if is_due or len(self._batch) >= ROWS_A_STATEMENT:
                    with database.explained(self.settings):
                        self._write()
                        self._expire()
            except Exception as error:
                self._fail(error)
            if len(self._queue) < MESSAGES_AT_ONCE and not (self._queue and self._is_stopping):
                return

    def _take(self) -> None:
        """From the queue, until the batch is full."""
        entries: list[Entry] = []
        while self._queue and len(self._batch) + len(entries) < ROWS_A_STATEMENT:
            entries += self._entries(*self._queue.popleft())
        self._batch += rows_of(entries)

    def _write(self) -> None:
        if self._batch:
            self._write_at = time.monotonic() + BATCH_SECONDS
            with database.transaction(connection := self._connection()):
                add_rows(connection, self._batch, bool(self.settings.hub))
            self._since_expiry += len(self._batch)
            self._batch, self._settled, self._problem = [], self._taken, ""

    def _expire(self) -> None:
        if self._since_expiry < ROWS_A_STATEMENT and time.monotonic() < self._expire_at:
            return
        self._since_expiry, self._expire_at = 0, time.monotonic() + EXPIRY_SECONDS
        if not self.settings.history.days:
            self._close()
            database.remove(self.settings)
        else:  # this also makes the file, so that a correction before the first batch is noted
            # A long backlog is worked off in turns with the new entries, twice as fast as they can come.
            limit_log(connection := self._connection(), self.settings.history)
            if all(expire_some(connection, self.settings.history, time.time()) for _ in range(3)):
                self._expire_at = 0.0

    def _connection(self) -> database.Database:
        path = database.path_of(self.settings)
        if self._database and not (os.path.exists(path) and os.stat(path).st_ino == self._inode):
            self._close()
        if not self._database:
            self._database = database.connect(self.settings)
            self._inode = os.stat(path).st_ino
            limit_log(self._database, self.settings.history)
        return self._database

    def _close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def _fail(self, error: Exception) -> None:
        """An outage is logged once, however long it lasts."""
        self._close()
        problem = str(error) if isinstance(error, database.HistoryError) else repr(error)
        if problem != self._problem:
            self._report(problem)
        self._dropped(self._taken - self._settled)
        self._batch, self._settled, self._problem = [], self._taken, problem

    def _entries(
        self, at: int, envelope: Envelope, client: Client, heading: Heading, outcome: Outcome
    ) -> Iterator[Entry]:
        settings, recipients = self.settings, envelope.recipients or ("",)
        self._taken += len(recipients)
        for recipient in recipients:
            own = outcome.of(recipient)
            verdict, own_verdict = outcome.verdict, own.verdict
            self._microsecond = max(at // 1000, self._microsecond + 1)
            yield Entry(
                self._microsecond << 11 | self._slot,
                recipient and storable(mailbox_of(recipient, settings)),
                recipient[:MAX_ADDRESS],
                envelope.queue_id[:MAX_ID],
                heading.message_id,
                envelope.sender and envelope.sender[:MAX_ADDRESS].strip("<>"),
                heading.author[:MAX_ADDRESS],
                heading.subject[:MAX_SUBJECT] if settings.history.subjects else None,
                client.address[:MAX_ID],
                client.name[:MAX_ID],
                self._host,
                action_of(outcome),
                own.reasons,
                verdict and verdict.score,
                verdict and verdict.required,
                own_verdict and own_verdict.model,
                own.model_version,
                own_verdict.parts if own_verdict else (),
                own_verdict and own_verdict.score,
                len(recipients),
            )
