"""Forked processes that take jobs, each over a connection of its own.

The workers of ProcessPoolExecutor share their pipes. If one dies while a large job or result is under way,
by Ctrl-C or for lack of memory, that pool waits for ever. Here its connection just ends.
"""

import multiprocessing
import os
import signal
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, TypeVar

from milterd.core.errors import MilterdError

T = TypeVar("T")
R = TypeVar("R")

JOBS_AHEAD = 8  # for each worker, so that one slow job does not leave the others idle


def by_workers(work: Callable[[T], R], jobs: Iterable[T], count: int) -> Iterator[R]:
    """In order. If the caller stops early, the jobs under way are cut short."""
    workers, idle = [], SimpleQueue[Connection]()
    threads = ThreadPoolExecutor(count)  # they only wait for the workers, and start after the forks
    running: deque[Future[R]] = deque()
    try:
        for _ in range(count):
            ours, theirs = multiprocessing.Pipe()
            with theirs:
                process = multiprocessing.get_context("fork").Process(
                    target=_serve, args=(work, theirs), daemon=True
                )
                process.start()
            workers.append((process, ours))
            idle.put(ours)
        for job in jobs:
            running.append(threads.submit(_ask, idle, job))
            if len(running) > JOBS_AHEAD * count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for process, _ in workers:
            process.kill()
        threads.shutdown(cancel_futures=True)
        for process, connection in workers:
            process.join()
            connection.close()


def _ask(idle: SimpleQueue[Connection], job: object) -> Any:
    connection = idle.get()
    try:
        connection.send(job)
        result, fault = connection.recv()
    except (EOFError, OSError) as error:
        raise MilterdError("a worker process was killed, perhaps for lack of memory: run it again") from error
    finally:
        idle.put(connection)
    if fault:
        raise fault
    return result


def _serve(work: Callable[[T], R], connection: Connection) -> None:
    """Ctrl-C ends a worker without a traceback, and so does its parent's death, even by SIGKILL."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    while True:
        job = connection.recv()
        try:
            connection.send((work(job), None))
        except Exception as fault:
            fault.add_note(traceback.format_exc())
            connection.send((None, fault))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
