"""What the three listeners share: scoring that never raises, the log line, metrics and limits.

    started = time.perf_counter()
    reading = await screener.read_any_size(raw)
    verdict = screener.judge(reading, [recipient], "lmtp", queue_id, started)   # None: pass it unscored

A listener also calls `screener.admit` for each connection, and through the result tells the worker
when a message is in flight, so that SIGTERM waits for it: see connections.py.
"""

import asyncio
import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from milterd import metrics
from milterd.connections import Connection, Connections
from milterd.core.settings import Settings
from milterd.core.text.mime import Headers
from milterd.core.types import Verdict
from milterd.engine import Engine, Reading, read_mail
from milterd.log import escaped, log
from milterd.metrics import ErrorKind, Listener, Meter, PassReason
from milterd.store.database import Store, StoreError
from milterd.store.starter import starter_model
from milterd.store_keeper import StoreKeeper

INLINE_BYTES = 256 * 1024  # below this, a hop to a thread costs about as much as the work
READER_THREADS = 2  # so that one slow message does not hold up the other large ones


class Screener:
    """One for each process. It may be made before a fork; `start` it after."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.meter = Meter()
        self.connections = Connections(settings.listen, self.error)
        self.keeper = StoreKeeper(settings.store, partial(self.error, "store"))
        self._readers = ThreadPoolExecutor(READER_THREADS, "reader")

    def start(self, predecessor_faulted: bool = False) -> None:
        self.keeper.start(predecessor_faulted)

    def reconfigure(self, settings: Settings) -> None:
        self.settings, self.connections.limits = settings, settings.listen

    @property
    def store(self) -> Store:
        """Raises StoreError while it does not open. Do not keep it across an `await`."""
        with self.keeper as store:
            return store

    def admit(self, listener: Listener, transport: asyncio.Transport) -> Connection:
        return self.connections.admit(listener, transport)

    def read(self, raw: bytes, headers: Headers | None = None) -> Reading | None:
        """For mail of up to INLINE_BYTES. None if it cannot be read."""
        return self._reported(_read(raw, self.settings, headers))

    async def read_any_size(self, raw: bytes, headers: Headers | None = None) -> Reading | None:
        if len(raw) <= INLINE_BYTES:
            return self.read(raw, headers)
        loop = asyncio.get_running_loop()
        return self._reported(await loop.run_in_executor(self._readers, _read, raw, self.settings, headers))

    def judge(
        self,
        reading: Reading | None,
        addresses: Sequence[str],
        listener: Listener,
        queue_id: str = "",
        started: float | None = None,
        may_reject: bool = False,
    ) -> Verdict | None:
        """The verdict, logged and counted. None means that the message passes unscored.

        `started` is `time.perf_counter()` at the message's end.
        """
        verdict = self._verdict(reading, addresses)
        if isinstance(verdict, str):
            self.passed(verdict, addresses, listener, queue_id)
            return None
        if verdict.reject and not may_reject:
            verdict = verdict._replace(reject=False)
        name = "spam" if verdict.is_spam or verdict.reject else "ham"
        action = "reject" if verdict.reject else "flag" if verdict.is_spam else "accept"
        self.meter.count(metrics.MESSAGES, listener, name, action, verdict.model)
        self.meter.observe(metrics.SCORE, listener, verdict.score)
        if started is not None:
            self.meter.observe(metrics.LATENCY, listener, time.perf_counter() - started)
        outcome = f"verdict={name} score={verdict.score:.2f} model={verdict.model} action={action}"
        self._log(addresses, listener, queue_id, outcome)
        return verdict

    def passed(
        self, reason: PassReason, addresses: Sequence[str], listener: Listener, queue_id: str = ""
    ) -> None:
        """Logs and counts a message that goes on without having been judged."""
        self.meter.count(metrics.MESSAGES, listener, "unscored", "pass", "none")
        self.meter.count(metrics.UNSCORED, listener, reason)
        self._log(addresses, listener, queue_id, f"verdict=unscored action=pass reason={reason}")

    def deferred(self, reason: str, addresses: Sequence[str], listener: Listener, queue_id: str = "") -> None:
        """Logs and counts a delivery that the MTA must try again. `reason` is one word."""
        self.meter.count(metrics.DEFERRED, listener)
        self._log(addresses, listener, queue_id, f"action=defer reason={escaped(reason)}")

    def error(self, kind: ErrorKind, cause: str | BaseException) -> None:
        self.meter.count(metrics.ERRORS, kind)
        log.say(f"error={kind} {_described(cause)}")

    def _reported(self, reading: Reading | str) -> Reading | None:
        if isinstance(reading, str):
            self.error("parse", reading)
            return None
        return reading

    def _verdict(self, reading: Reading | None, addresses: Sequence[str]) -> Verdict | PassReason:
        if reading is None:
            return "error"
        if self.keeper.store is None:
            return "store"
        try:
            with self.keeper as store:
                verdict = Engine(store, self.settings).judge(reading, addresses)
            if verdict and not math.isfinite(verdict.score):
                raise ValueError(f"the score is {verdict.score}")
            return verdict or "opted_out"
        except StoreError as error:
            self.error("store", error)
            return "store"
        except Exception as error:
            self.error("score", error)
            return "error"

    def _log(self, addresses: Sequence[str], listener: Listener, queue_id: str, outcome: str) -> None:
        who = f"user={escaped(addresses[0])}" if len(addresses) == 1 else f"recipients={len(addresses)}"
        if not log.line(f"{escaped(queue_id)}: listener={listener} {who} {outcome}"):
            self.meter.count(metrics.ERRORS, "log_dropped")


def warm_up(settings: Settings) -> None:
    """Loads the method and the starter model. Before a fork, the workers share them and start at once."""
    starter_model()
    _read(b"Content-Type: text/html\r\n\r\n<p>Ready?", settings)


def _read(raw: bytes, settings: Settings, headers: Headers | None = None) -> Reading | str:
    """Or what went wrong. Any thread may call it."""
    try:
        return read_mail(raw, settings, headers)
    except Exception as error:
        return _described(error)


def _described(cause: str | BaseException) -> str:
    return cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}"
