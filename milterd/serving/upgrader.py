"""The daemon's child that refits outdated models: first those that mail is waiting for, then the rest.

It is idle unless the store has just been upgraded, or restored from a backup of an earlier format.
"""

import time
from collections.abc import Callable

from milterd.core.errors import MilterdError
from milterd.learning.learner import Learner
from milterd.learning.peers import Peers
from milterd.serving.log import log
from milterd.serving.refit_queue import RefitQueue
from milterd.serving.screener import Screener
from milterd.store.database import Store, Table
from milterd.upgrading.refitting import Refitter

IDLE_SECONDS = 0.25
RETRY_SECONDS = 5.0


class Upgrader:
    def __init__(self, screener: Screener, queue: RefitQueue, connect: Callable[[Learner], Peers]) -> None:
        self._screener, self._queue, self._connect = screener, queue, connect
        self._problem: str | None = None

    def run(self, is_wanted: Callable[[], bool]) -> None:
        """SIGTERM may end it anywhere, since each write is a transaction."""
        keeper, retry_at = self._screener.keeper, 0.0
        while is_wanted():
            keeper.check()
            if not keeper.is_upgrading:
                self._queue.note_trouble(is_failing=keeper.store is None)
            elif time.monotonic() >= retry_at:
                try:
                    with keeper as store:
                        problem = self._refit_all(Learner(store, self._screener.settings), is_wanted)
                except Exception as error:
                    problem = str(error) if isinstance(error, MilterdError) else repr(error)
                if problem and problem != self._problem:
                    self._report(f"some models of the earlier release await their refit: {problem}")
                self._queue.note_trouble(is_failing=bool(problem))
                self._problem, retry_at = problem, time.monotonic() + (RETRY_SECONDS if problem else 0)
            time.sleep(IDLE_SECONDS)

    def _refit_all(self, learner: Learner, is_wanted: Callable[[], bool]) -> str | None:
        """Returns why it had to leave some."""
        if not (before := _count_outdated(learner.store)):
            return None
        if not self._problem:
            log.say(f"refitting {before:,} models of the earlier release")
        with self._connect(learner) as peers:
            self._queue.note_trouble(is_failing=bool(self._problem), is_without_hub=bool(peers.problem))
            peers.catch_up()
            refitter = Refitter(learner, peers, self._report)
            batches = refitter.batches()
            while is_wanted() and (owners := self._queue.take() or next(batches, [])):
                if not refitter.refit(owners):
                    break
                self._queue.note_trouble(is_failing=False, is_without_hub=bool(peers.problem))
        if not (left := _count_outdated(learner.store)):
            log.say("all models have been refitted")
            return None
        return peers.problem or (None if left < before else "the hub lacks their ledgers")

    def _report(self, problem: str) -> None:
        self._screener.error("learn", problem)


def _count_outdated(store: Store) -> int:
    with store.read() as transaction:
        return transaction.count(Table.OUTDATED)
