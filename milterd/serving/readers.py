"""Decides where a message is read, so that slow mail holds up nothing but other slow mail.

Size says little about the work: 20 KB can be made slow, and a 10 MB photograph is quick. So a message
is tried with little patience, and moves on when it runs out (see core/text/budget.py):

    on the event loop  ->  in the quick thread  ->  in the slow thread, with its whole budget

Each try starts afresh, so the result is the same wherever it ends. The quick thread takes the smallest
message first, since a sender can fill its queue too.
"""

import asyncio
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import PriorityQueue
from typing import Generic, TypeVar

from milterd.core.text.budget import TooSlowError

INLINE_BYTES = 256 * 1024  # below this, a hop to a thread costs about as much as the work
INLINE_PATIENCE = 40_000  # units of work: about 40 ms at worst, and enough for nearly all newsletters
QUICK_PATIENCE = 120_000

Result = TypeVar("Result")


class Readers(Generic[Result]):
    """One for each process. Its threads start at their first message, so it may be made before a fork."""

    def __init__(self) -> None:
        self._quick, self._slow = ThreadPoolExecutor(1, "quick-reader"), ThreadPoolExecutor(1, "slow-reader")
        self._waiting: PriorityQueue[tuple[int, int, Callable[[], None]]] = PriorityQueue()
        self._arrivals = itertools.count()

    def read(
        self, size: int, read: Callable[[float | None], Result], done: Callable[[Result], object]
    ) -> None:
        """Calls `done` on the event loop. `read` takes the patience, and raises nothing but TooSlowError."""
        if size <= INLINE_BYTES:
            try:
                result = read(INLINE_PATIENCE)
            except TooSlowError:
                pass
            else:
                done(result)
                return
        loop = asyncio.get_running_loop()

        def slowly() -> None:
            loop.call_soon_threadsafe(done, read(None))

        def quickly() -> None:
            try:
                loop.call_soon_threadsafe(done, read(QUICK_PATIENCE))
            except TooSlowError:
                self._slow.submit(slowly)

        self._waiting.put((size, next(self._arrivals), quickly))
        self._quick.submit(lambda: self._waiting.get()[2]())
