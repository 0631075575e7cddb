"""What the three listeners share: scoring that never raises, the log line, metrics and limits.

    screener.screen(delivery, "milter", answer)        # calls answer(outcome), at once for ordinary mail
    outcome = await screener.outcome(delivery, "lmtp")

A listener also calls `screener.admit` for each connection, and through the result tells the worker
when a message is in flight, so that SIGTERM waits for it: see connections.py.
"""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from milterd.core.delivery import Delivery, Envelope
from milterd.core.outcome import Outcome
from milterd.core.settings import Settings
from milterd.scoring.pipeline import judge
from milterd.scoring.reading import Reading, read_deliveries
from milterd.serving import metrics
from milterd.serving.connections import Connection, Connections
from milterd.serving.log import escaped, log
from milterd.serving.metrics import ErrorKind, Listener, Meter
from milterd.serving.store_keeper import StoreKeeper
from milterd.store.database import Store, StoreError
from milterd.store.starter import starter_model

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

    def screen(self, delivery: Delivery, listener: Listener, answer: Callable[[Outcome], object]) -> None:
        """Calls `answer` on the event loop, with an outcome that has been logged and counted."""
        started = time.perf_counter()

        def conclude(outcome: Outcome) -> None:
            self.record(delivery, listener, outcome)
            if outcome.verdict:
                self.meter.observe(metrics.LATENCY, listener, time.perf_counter() - started)
            answer(outcome)

        if delivery.connection.is_ours and not self.settings.score_authenticated:
            conclude(Outcome(None, ("authenticated",)))
        elif len(delivery.content) <= INLINE_BYTES:
            conclude(self._judge(_read(delivery, self.settings)))
        else:
            reading = asyncio.wrap_future(self._readers.submit(_read, delivery, self.settings))
            reading.add_done_callback(lambda done: conclude(self._judge(done.result())))

    async def outcome(self, delivery: Delivery, listener: Listener) -> Outcome:
        result: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self.screen(
            delivery, listener, lambda outcome: None if result.cancelled() else result.set_result(outcome)
        )
        return await result

    def record(self, delivery: Delivery, listener: Listener, outcome: Outcome) -> None:
        """Logs and counts it. The content filter makes a copy for each recipient, and each counts."""
        envelope = delivery.envelope
        if listener != "lmtp":
            return self._record(envelope, listener, outcome)
        for address in envelope.recipients:
            self._record(envelope._replace(recipients=(address,)), listener, outcome.of(address))
        return None

    def deferred(self, envelope: Envelope, listener: Listener, reason: str) -> None:
        """Logs and counts a delivery that the MTA must try again. `reason` is one word."""
        self.meter.count(metrics.DEFERRED, listener)
        self._log(envelope, listener, f"action=defer reason={escaped(reason)}")

    def error(self, kind: ErrorKind, cause: str | BaseException) -> None:
        self.meter.count(metrics.ERRORS, kind)
        log.say(f"error={kind} {_described(cause)}")

    def _judge(self, reading: Reading | str) -> Outcome:
        if isinstance(reading, str):
            self.error("parse", reading)
            return Outcome(None, ("error",))
        if self.keeper.store is None:
            return Outcome(None, ("store",))
        try:
            with self.keeper as store:
                [outcome] = judge(store, self.settings, [reading])
            for each in (outcome, *outcome.each.values()):
                if each.verdict and not math.isfinite(each.verdict.score):
                    raise ValueError(f"the score is {each.verdict.score}")
            return outcome
        except StoreError as error:
            self.error("store", error)
            return Outcome(None, ("store",))
        except Exception as error:
            self.error("score", error)
            return Outcome(None, ("error",))

    def _record(self, envelope: Envelope, listener: Listener, outcome: Outcome) -> None:
        if verdict := outcome.verdict:
            name = "spam" if verdict.is_spam or verdict.reject else "ham"
            action = "reject" if verdict.reject else "flag" if verdict.is_spam else "accept"
            self.meter.count(metrics.MESSAGES, listener, name, action, verdict.model)
            self.meter.observe(metrics.SCORE, listener, verdict.score)
            fields = f"verdict={name} score={verdict.score:.2f} model={verdict.model} action={action}"
        else:
            self.meter.count(metrics.MESSAGES, listener, "unscored", "pass", "none")
            self.meter.count(metrics.UNSCORED, listener, *outcome.reasons)
            fields = "verdict=unscored action=pass"
        reasons = f" reason={','.join(outcome.reasons)}" if outcome.reasons else ""
        self._log(envelope, listener, fields + reasons)

    def _log(self, envelope: Envelope, listener: Listener, fields: str) -> None:
        addresses = envelope.recipients
        who = f"user={escaped(addresses[0])}" if len(addresses) == 1 else f"recipients={len(addresses)}"
        if not log.line(f"{escaped(envelope.queue_id)}: listener={listener} {who} {fields}"):
            self.meter.count(metrics.ERRORS, "log_dropped")


def warm_up(settings: Settings) -> None:
    """Loads the method and the starter model. Before a fork, the workers share them and start at once."""
    starter_model()
    _read(Delivery(b"Content-Type: text/html\r\n\r\n<p>Ready?"), settings)


def _read(delivery: Delivery, settings: Settings) -> Reading | str:
    """Or what went wrong. Any thread may call it."""
    try:
        return read_deliveries([delivery], settings)[0]
    except Exception as error:
        return _described(error)


def _described(cause: str | BaseException) -> str:
    return cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}"
