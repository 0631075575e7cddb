"""The daemon's counters, in memory that its processes share.

Each process adds to a row of its own, with no lock and no system call, and a scrape sums the rows
(see daemon/exporter.py). A row outlives its process, so replacing a worker resets nothing.
No label names a user.
"""

import mmap
from bisect import bisect_left
from collections.abc import Sequence
from itertools import count, product
from typing import Literal, NamedTuple, TypeAlias, get_args

from milterd.core.outcome import PassReason

Listener: TypeAlias = Literal["milter", "lmtp", "spamd"]
ErrorKind: TypeAlias = Literal[
    "parse",
    "score",
    "store",
    "protocol",
    "next_hop",
    "learn",
    "hub",
    "connection_limit",
    "memory_limit",
    "timeout",
    "config",
    "worker_died",
    "log_dropped",
    "history",
    "internal",
]

LISTENERS: tuple[Listener, ...] = get_args(Listener)
MODELS = ("starter", "site", "personal")
OUTCOMES = (("ham", "accept"), ("spam", "flag"), ("spam", "hold"), ("spam", "reject"))

Labels: TypeAlias = tuple[str, ...]


class Counter(NamedTuple):
    name: str
    help: str
    labels: Labels
    cells: dict[Labels, int]


class Histogram(NamedTuple):
    """By listener. Each has a cell for every bound, one for the rest, and one for the sum."""

    name: str
    help: str
    bounds: tuple[float, ...]
    first_cells: dict[str, int]


_cell_numbers = count()


def _counter(name: str, help: str, labels: Labels, series: Sequence[Labels]) -> Counter:
    return Counter(name, help, labels, {values: next(_cell_numbers) for values in series})


def _histogram(name: str, help: str, bounds: tuple[float, ...]) -> Histogram:
    cells: dict[str, list[int]] = {
        listener: [next(_cell_numbers) for _ in range(len(bounds) + 2)] for listener in LISTENERS
    }
    return Histogram(name, help, bounds, {listener: numbers[0] for listener, numbers in cells.items()})


MESSAGES = _counter(
    "milterd_messages_total",
    "Messages screened. The LMTP filter counts each recipient's copy.",
    ("listener", "verdict", "action", "model"),
    [(listener, *outcome, model) for listener, outcome, model in product(LISTENERS, OUTCOMES, MODELS)]
    + [(listener, "unscored", "pass", "none") for listener in LISTENERS],
)
UNSCORED = _counter(
    "milterd_unscored_total",
    "Messages passed without a score. All reasons but authenticated and opted_out are faults.",
    ("listener", "reason"),
    list(product(LISTENERS, get_args(PassReason))),
)
DEFERRED = _counter(
    "milterd_deferred_total",
    "Deliveries that the MTA was told to try again.",
    ("listener",),
    list(product(LISTENERS)),
)
ERRORS = _counter("milterd_errors_total", "Errors.", ("kind",), list(product(get_args(ErrorKind))))
HISTORY_DROPPED = _counter(
    "milterd_history_dropped_total", "Verdicts that could not be written to the history.", (), [()]
)
LATENCY = _histogram(
    "milterd_latency_seconds",
    "Time from the end of a message to its verdict.",
    (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5),
)
SCORE = _histogram(
    "milterd_score",
    "Scores, on the scale where 5 is the default threshold.",
    (-10.0, -5.0, -2.5, 0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 10.0, 12.5, 15.0, 20.0),
)
COUNTERS = (MESSAGES, UNSCORED, DEFERRED, ERRORS, HISTORY_DROPPED)
HISTOGRAMS = (LATENCY, SCORE)
ROW_CELLS = next(_cell_numbers)


def shared_floats(size: int) -> "memoryview[float]":
    """Zeros that this process shares with those that it forks."""
    return memoryview(mmap.mmap(-1, 8 * size)).cast("d")


class Meter:
    """One process's row."""

    def __init__(self) -> None:
        self.cells = shared_floats(ROW_CELLS)

    def count(self, counter: Counter, *labels: str, by: int = 1) -> None:
        self.cells[counter.cells[labels]] += by

    def observe(self, histogram: Histogram, listener: Listener, value: float) -> None:
        first, bounds = histogram.first_cells[listener], histogram.bounds
        self.cells[first + bisect_left(bounds, value)] += 1
        self.cells[first + len(bounds) + 1] += value

    def value(self, counter: Counter, *labels: str) -> float:
        return self.cells[counter.cells[labels]]
