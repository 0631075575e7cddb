"""Serves /metrics: the counters of all processes summed, and gauges read from the store.

It runs in a child of its own, so a scrape takes no time from mail.
"""

import asyncio
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from milterd import __version__
from milterd.admin.status import last_week
from milterd.history.database import HistoryError
from milterd.serving.metrics import COUNTERS, HISTOGRAMS, Meter
from milterd.serving.screener import Screener
from milterd.store.summary import Night, Summary, summarize

REQUEST_SECONDS = 10
MAX_REQUEST_BYTES = 16 * 1024


class Exporter(Collector):
    def __init__(self, screener: Screener, meters: Sequence[Meter], hub_current_at: Sequence[float]) -> None:
        self._screener, self._meters, self._hub_current_at = screener, meters, hub_current_at
        self._registry = CollectorRegistry()
        self._registry.register(self)

    def collect(self) -> Iterator[Metric]:
        yield from _counted([sum(column) for column in zip(*(m.cells for m in self._meters), strict=True)])
        build = GaugeMetricFamily("milterd_build_info", "The running version.", labels=["version"])
        build.add_metric([__version__], 1)
        yield build
        yield from self._of_store()
        yield from self._of_history()
        lag = self._hub_current_at[0] and time.monotonic() - self._hub_current_at[0]
        yield GaugeMetricFamily(
            "milterd_hub_lag_seconds", "Since the store last had all the hub's models.", lag
        )
        with suppress(OSError):
            disk = shutil.disk_usage(self._screener.settings.store)
            yield GaugeMetricFamily("milterd_disk_free_bytes", "Free on the store's file system.", disk.free)
            yield GaugeMetricFamily("milterd_disk_size_bytes", "Size of the store's file system.", disk.total)

    def _of_store(self) -> Iterator[Metric]:
        summary = self._summary()
        yield GaugeMetricFamily("milterd_store_up", "1 if the store opens and reads.", summary is not None)
        if summary:
            yield from _summarized(summary)

    def _of_history(self) -> Iterator[Metric]:
        try:
            week = last_week(self._screener.settings)
        except HistoryError:  # the workers report it
            return
        for name, meaning, value in (
            ("wanted", "Wanted messages, as far as users have shown.", week.wanted),
            ("rescued", "Wanted messages that were flagged, and then rescued.", week.rescued),
            ("spam", "Spam, as far as users have shown.", week.unwanted),
            ("missed", "Spam that passed, and was then junked by hand.", week.missed),
        ):
            yield GaugeMetricFamily(f"milterd_week_{name}_messages", f"The last 7 days. {meaning}", value)

    def _summary(self) -> Summary | None:
        if self._screener.keeper.store is None:
            return None
        try:
            with self._screener.keeper as store:
                return summarize(store)
        except Exception as error:
            self._screener.error("store", error)
            return None

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, asyncio.LimitOverrunError):
            async with asyncio.timeout(REQUEST_SECONDS):
                request = await reader.readuntil(b"\r\n\r\n")
            writer.write(self._response(request))
        writer.close()

    def _response(self, request: bytes) -> bytes:
        found = request.startswith((b"GET /metrics ", b"GET /metrics?"))
        body = generate_latest(self._registry) if found else b"The metrics are at GET /metrics\n"
        head = (
            f"HTTP/1.1 {'200 OK' if found else '404 Not Found'}\r\nConnection: close\r\n"
            f"Content-Type: {CONTENT_TYPE_PLAIN_0_0_4}\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        return head.encode() + body


def protocol_factory(
    screener: Screener, meters: Sequence[Meter], hub_current_at: Sequence[float]
) -> Callable[[], asyncio.Protocol]:
    exporter = Exporter(screener, meters, hub_current_at)
    return lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(MAX_REQUEST_BYTES), exporter.answer)


def _counted(cells: Sequence[float]) -> Iterator[Metric]:
    for counter in COUNTERS:
        counts = CounterMetricFamily(counter.name, counter.help, labels=counter.labels)
        for labels, cell in counter.cells.items():
            counts.add_metric(labels, cells[cell])
        yield counts
    for histogram in HISTOGRAMS:
        spread = HistogramMetricFamily(histogram.name, histogram.help, labels=["listener"])
        bounds = [*map(str, histogram.bounds), "+Inf"]
        for listener, first in histogram.first_cells.items():
            *buckets, total = cells[first : first + len(bounds) + 1]
            spread.add_metric([listener], list(zip(bounds, accumulate(buckets), strict=True)), None)
            # The library would leave these two out wherever a bound is negative.
            spread.add_sample(f"{histogram.name}_count", {"listener": listener}, sum(buckets))
            spread.add_sample(f"{histogram.name}_sum", {"listener": listener}, total)
        yield spread


def _summarized(summary: Summary) -> Iterator[Metric]:
    yield GaugeMetricFamily("milterd_store_bytes", "Size of the store.", summary.store_bytes)
    yield GaugeMetricFamily("milterd_mailboxes", "Mailboxes that have a personal model.", summary.mailboxes)
    yield GaugeMetricFamily(
        "milterd_outdated_models", "Models that await their refit after an upgrade.", summary.outdated
    )
    taught = GaugeMetricFamily("milterd_site_messages", "Labels behind the site model.", labels=["label"])
    taught.add_metric(["ham"], summary.site_ham)
    taught.add_metric(["spam"], summary.site_spam)
    yield taught
    corrections = CounterMetricFamily("milterd_corrections_total", "Users' corrections.", labels=["to"])
    corrections.add_metric(["ham"], summary.corrections_to_ham)
    corrections.add_metric(["spam"], summary.corrections_to_spam)
    yield corrections
    night = summary.last_night or Night(*[0] * len(Night._fields))
    for name, meaning, value in (
        ("last_run_timestamp_seconds", "When it ended; 0 if there has been none.", night.finished),
        ("duration_seconds", "How long it took.", night.seconds),
        ("failures", "Mailboxes that it could not read.", night.failures),
    ):
        yield GaugeMetricFamily(f"milterd_nightly_{name}", f"The last nightly run. {meaning}", value)
