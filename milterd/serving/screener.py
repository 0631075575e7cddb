"""What the three listeners share: scoring that never raises, the log, history, metrics and limits.

    screener.screen(delivery, "milter", answer)        # calls answer(outcome), at once for ordinary mail
    outcome = await screener.outcome(delivery, "spamd")

A listener also calls `screener.admit` for each connection, and through the result tells the worker
when a message is in flight, so that SIGTERM waits for it: see connections.py.
"""

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial

from milterd.core.delivery import Delivery, Envelope
from milterd.core.outcome import Outcome
from milterd.core.settings import Settings
from milterd.core.text.budget import TooSlowError
from milterd.history.identifiers import message_id_of
from milterd.history.recorder import Heading, Recorder, action_of
from milterd.scoring.pipeline import judge
from milterd.scoring.reading import Reading, read_deliveries
from milterd.serving import metrics
from milterd.serving.connections import Connection, Connections
from milterd.serving.log import escaped, log
from milterd.serving.metrics import ErrorKind, Listener, Meter
from milterd.serving.readers import INLINE_BYTES as INLINE_BYTES
from milterd.serving.readers import Readers
from milterd.serving.refit_queue import RefitQueue
from milterd.serving.store_keeper import StoreKeeper
from milterd.store.database import Store, StoreError
from milterd.store.starter import starter_model

LOGGED_RECIPIENTS = 8  # the history has them all
NO_HEADING = Heading()


class Screener:
    """One for each process. It may be made before a fork; `start` it after."""

    def __init__(self, settings: Settings, refits: RefitQueue | None = None) -> None:
        self.settings, self._refits = settings, refits
        self.meter = Meter()
        self.connections = Connections(settings.listen, self.error)
        self.keeper = StoreKeeper(settings.store, partial(self.error, "store"))
        self._readers: Readers[Reading | str] = Readers()
        self._history = Recorder(settings, self._count_dropped, partial(self.error, "history"))

    def start(self, predecessor_faulted: bool = False) -> None:
        self.keeper.start(predecessor_faulted)
        self._history.start()

    def stop(self) -> None:
        """Writes the last of the history."""
        self._history.stop()

    def reconfigure(self, settings: Settings) -> None:
        self.settings, self.connections.limits = settings, settings.listen
        self._history.settings = settings

    @property
    def store(self) -> Store:
        """Raises StoreError while it does not open. Do not keep it across an `await`."""
        with self.keeper as store:
            return store

    def admit(self, listener: Listener, transport: asyncio.Transport) -> Connection:
        return self.connections.admit(listener, transport)

    def screen(self, delivery: Delivery, listener: Listener, answer: Callable[[Outcome], object]) -> None:
        """Calls `answer` on the event loop, with an outcome that has been recorded."""

        def conclude(outcome: Outcome, heading: Heading) -> None:
            self.record(delivery, listener, outcome, heading)
            answer(outcome)

        self._screen(delivery, listener, conclude)

    async def outcome(self, delivery: Delivery, listener: Listener) -> Outcome:
        outcome, heading = await self._screened(delivery, listener)
        self.record(delivery, listener, outcome, heading)
        return outcome

    async def outcome_of_copies(self, delivery: Delivery) -> tuple[Outcome, Callable[[str], None]]:
        """For the content filter, which calls the function with each recipient whose copy was accepted."""
        outcome, heading = await self._screened(delivery, "lmtp")

        def record(recipient: str) -> None:
            copy = delivery._replace(envelope=delivery.envelope._replace(recipients=(recipient,)))
            self.record(copy, "lmtp", outcome.of(recipient), heading)

        return outcome, record

    def record(
        self, delivery: Delivery, listener: Listener, outcome: Outcome, heading: Heading = NO_HEADING
    ) -> None:
        """In the history, the metrics and the log."""
        envelope = delivery.envelope
        self._history.add(envelope, delivery.connection, heading, outcome)
        if verdict := outcome.verdict:
            action = action_of(outcome)
            name = "ham" if action == "accept" else "spam"
            self.meter.count(metrics.MESSAGES, listener, name, action, verdict.model)
            self.meter.observe(metrics.SCORE, listener, verdict.score)
            fields = f"verdict={name} score={verdict.score:.2f} model={verdict.model} action={action}"
        else:
            self.meter.count(metrics.MESSAGES, listener, "unscored", "pass", "none")
            self.meter.count(metrics.UNSCORED, listener, *outcome.reasons)
            fields = "verdict=unscored action=pass"
        reasons = f" reason={','.join(outcome.reasons)}" if outcome.reasons else ""
        sender = "<>" if envelope.sender == "" else escaped(envelope.sender or "")
        origin = f"sender={sender} from={escaped(heading.author)} message_id={escaped(heading.message_id)}"
        self._log(envelope, listener, f"{fields}{reasons} {origin}")

    def deferred(self, envelope: Envelope, listener: Listener, reason: str) -> None:
        """Logs and counts a delivery that the MTA must try again. `reason` is one word."""
        self.meter.count(metrics.DEFERRED, listener)
        self._log(envelope, listener, f"action=defer reason={escaped(reason)}")

    def error(self, kind: ErrorKind, cause: str | BaseException) -> None:
        self.meter.count(metrics.ERRORS, kind)
        log.say(f"error={kind} {_described(cause)}")

    def _count_dropped(self, entries: int) -> None:
        self.meter.count(metrics.HISTORY_DROPPED, by=entries)

    def _screen(
        self, delivery: Delivery, listener: Listener, conclude: Callable[[Outcome, Heading], object]
    ) -> None:
        started = time.perf_counter()

        def judge_now(reading: Reading | str) -> None:
            outcome = self._judge(reading)
            if outcome.verdict:
                self.meter.observe(metrics.LATENCY, listener, time.perf_counter() - started)
            conclude(outcome, NO_HEADING if isinstance(reading, str) else _heading(reading))

        def score() -> None:
            self._readers.read(len(delivery.content), partial(_read, delivery, self.settings), judge_now)

        if delivery.connection.is_ours and not self.settings.score_authenticated:
            conclude(Outcome(None, ("authenticated",)), NO_HEADING)
        elif self.keeper.is_upgrading and self._refits:
            self._refits.when_refitted(self.keeper, self.settings, delivery.envelope.recipients, score)
        else:
            score()

    async def _screened(self, delivery: Delivery, listener: Listener) -> tuple[Outcome, Heading]:
        result: asyncio.Future[tuple[Outcome, Heading]] = asyncio.get_running_loop().create_future()
        self._screen(
            delivery, listener, lambda *both: None if result.cancelled() else result.set_result(both)
        )
        return await result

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

    def _log(self, envelope: Envelope, listener: Listener, fields: str) -> None:
        addresses = envelope.recipients
        who = f"user={escaped(addresses[0])}" if len(addresses) == 1 else f"recipients={len(addresses)}"
        if len(addresses) > 1:
            fields += " to=" + ",".join(map(escaped, addresses[:LOGGED_RECIPIENTS]))
        if not log.line(f"{escaped(envelope.queue_id)}: listener={listener} {who} {fields}"):
            self.meter.count(metrics.ERRORS, "log_dropped")


def warm_up(settings: Settings) -> None:
    """Loads the method and the starter model. Before a fork, the workers share them and start at once."""
    starter_model()
    _read(
        Delivery(b'Content-Type: text/html\r\n\r\n<p style="color:teal">Ready? www.example.co.uk'), settings
    )


def _read(delivery: Delivery, settings: Settings, patience: float | None = None) -> Reading | str:
    """Or what went wrong. Any thread may call it."""
    try:
        return read_deliveries([delivery], settings, patience)[0]
    except TooSlowError:
        raise
    except Exception as error:
        return _described(error)


def _heading(reading: Reading) -> Heading:
    message = reading.message
    return Heading(message_id_of(message.fields), reading.sender.address, message.written_subject)


def _described(cause: str | BaseException) -> str:
    return cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}"
