"""Spreads work over several cores. A store must not be open when the processes fork."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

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
    else:
        from milterd.learning.workers import by_workers  # its imports would slow every start

        yield from by_workers(work, chain(first, rest), len(first))
