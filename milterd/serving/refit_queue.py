"""After an upgrade, lets a message wait a moment until its recipients' models have been refitted.

Workers never write, so they ask the upgrader to take those models next. A message that cannot
wait, or has waited long enough, is scored with what there is: the site's model, or the starter.
"""

import asyncio
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from milterd.core.addresses import mailbox_of
from milterd.core.settings import Settings
from milterd.serving.metrics import shared_floats
from milterd.serving.store_keeper import StoreKeeper
from milterd.store.database import SITE, Table, key_of

WAIT_SECONDS = 8.0  # below Sendmail's default of 10 for a milter's reply
LOOK_SECONDS = 0.02
MAX_WAITING = 16  # in each worker, so that waiting messages never take up all of the MTA's processes
MAX_RECIPIENTS = 32  # of one message
MAX_KEY_BYTES = 511
FAILING, WITHOUT_HUB = range(2)


class RefitQueue:
    """One for the daemon. Make it before the fork."""

    def __init__(self) -> None:
        self._asking, self._asked = socket.socketpair(type=socket.SOCK_DGRAM)
        self._asking.setblocking(False)
        self._trouble = shared_floats(2)
        self._waiting = 0

    def when_refitted(
        self, keeper: StoreKeeper, settings: Settings, recipients: Sequence[str], go_on: Callable[[], object]
    ) -> None:
        """Calls `go_on` on the event loop: at once, or within WAIT_SECONDS."""
        mailboxes = (key_of(mailbox_of(address, settings)) for address in recipients[:MAX_RECIPIENTS])
        owners, deadline = self._awaited(keeper, [SITE, *mailboxes]), time.monotonic() + WAIT_SECONDS
        with suppress(OSError):  # the queue is full, and the upgrader comes to them in its own time
            for owner in owners:
                self._asking.send(owner)

        def look() -> None:
            self._waiting -= 1
            wait()

        def wait() -> None:
            if self._waiting < MAX_WAITING and time.monotonic() < deadline and self._awaited(keeper, owners):
                self._waiting += 1
                asyncio.get_running_loop().call_later(LOOK_SECONDS, look)
            else:
                go_on()

        wait()

    def take(self) -> list[bytes]:
        """For the upgrader: the next owner that a worker has asked for, if any."""
        with suppress(BlockingIOError):
            return [self._asked.recv(MAX_KEY_BYTES, socket.MSG_DONTWAIT)]
        return []

    def note_trouble(self, is_failing: bool, is_without_hub: bool = False) -> None:
        """For the upgrader, so that no message waits for what it cannot do."""
        self._trouble[FAILING], self._trouble[WITHOUT_HUB] = is_failing, is_without_hub

    def _awaited(self, keeper: StoreKeeper, owners: Sequence[bytes]) -> list[bytes]:
        if self._trouble[FAILING]:
            return []
        with suppress(Exception), keeper as store, store.read() as transaction:  # scoring reports the fault
            return [
                owner
                for owner in owners
                if transaction.has(Table.OUTDATED, owner)
                and (not self._trouble[WITHOUT_HUB] or transaction.has(Table.STATUSES, owner))
            ]
        return []
