"""Spreads work over several cores. A store must not be open when the processes fork."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

from milterd.core.errors import MilterdError

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(work: Callable[[T], R], jobs: Iterable[T], processes: int) -> Iterator[R]:
    """In order, taking jobs only a little ahead. A single job is done in this process."""
    rest = iter(jobs)
    first = list(islice(rest, processes))
    if len(first) < 2:
        yield from map(work, chain(first, rest))
        return
    import multiprocessing
    from concurrent.futures import Future
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(len(first), multiprocessing.get_context("fork"), _follow_parent)
    running: deque[Future[R]] = deque()
    try:
        for job in chain(first, rest):
            running.append(pool.submit(work, job))
            if len(running) > 8 * len(first):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except BrokenProcessPool as error:
        raise MilterdError("a worker process was killed, perhaps for lack of memory: run it again") from error
    finally:
        pool.shutdown(wait=not running, cancel_futures=True)


def _follow_parent() -> None:
    """Ctrl-C ends a worker without a traceback, and so does its parent's death, even by SIGKILL."""
    import multiprocessing
    import signal
    import threading

    def wait() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=wait, daemon=True).start()
