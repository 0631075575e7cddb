"""The daemon's children for the hub. Mail waits for none of them."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing

from milterd.core.errors import MilterdError
from milterd.hub import history, schema
from milterd.hub.connection import CHANNEL, Hub, HubError
from milterd.hub.following import take_page
from milterd.hub.progress import join
from milterd.hub.publisher import Publisher
from milterd.hub.rules import take_rules
from milterd.learning.learner import Learner
from milterd.serving.log import log
from milterd.serving.screener import Screener
from milterd.store import rules
from milterd.store.database import Table

RETRY_SECONDS = 0.5
POLL_SECONDS = 1.0  # notices bring the news; asking shows that the hub is still there
LOOK_SECONDS = 0.05  # between looks at the local store for something to send


class HubChild(ABC):
    def __init__(self, screener: Screener, url: str) -> None:
        self._screener, self._url = screener, url
        self._problem: str | None = None

    def run(self, is_wanted: Callable[[], bool]) -> None:
        """SIGTERM may end it anywhere, since each write is a transaction."""
        self._is_wanted = is_wanted
        while self._goes_on():
            try:
                self._step()
            except Exception as error:
                self._note(str(error) if isinstance(error, MilterdError) else repr(error))
                time.sleep(RETRY_SECONDS)

    @abstractmethod
    def _step(self) -> None: ...

    def _goes_on(self) -> bool:
        self._screener.keeper.check()
        return self._is_wanted()

    def _report(self, problem: str) -> None:
        self._screener.error("hub", problem)

    def _note(self, problem: str | None) -> None:
        """An outage is logged once, however long it lasts."""
        if problem and problem != self._problem:
            self._report(problem)
        elif self._problem and not problem:
            log.say("the hub is in use again")
        self._problem = problem


class Follower(HubChild):
    """Keeps the store's models and rules up to date."""

    def __init__(self, screener: Screener, url: str, current_at: "memoryview[float]") -> None:
        super().__init__(screener, url)
        self._current_at = current_at

    def _step(self) -> None:
        join(self._screener.store)
        with closing(Hub(self._url)) as hub:
            hub.run(f"LISTEN {CHANNEL}")
            while self._goes_on():
                asked = time.monotonic()
                if not take_page(hub, self._screener.store, self._report):
                    self._current_at[0] = asked
                    self._note(self._take_rules(hub))
                    hub.wait_for_notice(POLL_SECONDS)

    def _take_rules(self, hub: Hub) -> str | None:
        """Returns why it could not. A role that may not read them still gets the models."""
        try:
            if schema.version_of(hub) > 1:
                take_rules(hub, self._screener.store)
        except HubError as error:
            return str(error)
        return None


class Sender(HubChild):
    """Publishes what TELL has taught, and whatever a command could not send."""

    def _step(self) -> None:
        store = self._screener.store
        with store.read() as transaction:
            has_work = transaction.count(Table.UNSENT) or rules.has_unsent(transaction)
        if not has_work:
            return time.sleep(LOOK_SECONDS)
        with Publisher(self._url, Learner(store, self._screener.settings), self._report) as publisher:
            publisher.catch_up()
        if publisher.problem:
            raise HubError(publisher.problem)
        return self._note(None)


class HistoryExchange(HubChild):
    """Sends this host's verdicts, and takes the others'."""

    def _step(self) -> None:
        with closing(Hub(self._url)) as hub:
            while self._goes_on():
                if not (schema.version_of(hub) and history.exchange(hub, self._screener.settings)):
                    self._note(None)
                    time.sleep(POLL_SECONDS)
