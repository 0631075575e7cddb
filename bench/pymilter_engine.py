"""milterd's engine behind pymilter and libmilter: python -m bench.pymilter_engine PORT STORE

It declines the same steps and replies as milterd's own milter, and keeps no log or metrics.
"""

import sys
import threading

import Milter

from milterd.core.delivery import Delivery, Envelope
from milterd.core.headers import spam_headers
from milterd.core.settings import Settings
from milterd.scoring.pipeline import judge
from milterd.scoring.reading import read_deliveries
from milterd.serving.screener import warm_up
from milterd.store.database import Store

SETTINGS = Settings()


class Filter(Milter.Base):
    store: Store
    store_lock = threading.Lock()

    @Milter.noreply
    def envfrom(self, *_: str) -> int:
        self.recipients, self.head, self.chunks = [], [], []
        return Milter.CONTINUE

    @Milter.noreply
    def envrcpt(self, address: str, *_: str) -> int:
        self.recipients.append(address.strip("<>"))
        return Milter.CONTINUE

    def data(self) -> int:
        """Answered, or the MTA would wait for a delayed ACK."""
        return Milter.CONTINUE

    @Milter.noreply
    @Milter.decode("bytes")
    def header(self, name: str, value: bytes) -> int:
        self.head.append(b"%b: %b\r\n" % (name.encode(), value))
        return Milter.CONTINUE

    @Milter.noreply
    def body(self, chunk: bytes) -> int:
        self.chunks.append(chunk)
        return Milter.CONTINUE

    def eom(self) -> int:
        content = b"".join([*self.head, b"\r\n", *self.chunks])
        readings = read_deliveries([Delivery(content, Envelope(None, tuple(self.recipients)))], SETTINGS)
        with self.store_lock:
            [outcome] = judge(self.store, SETTINGS, readings)
        for name, value in spam_headers(outcome, SETTINGS.header_prefix):
            self.addheader(name, value, 0)
        return Milter.CONTINUE


if __name__ == "__main__":
    port, store = sys.argv[1:]
    warm_up(SETTINGS)
    Filter.store, Milter.factory = Store(store), Filter
    Milter.runmilter("engine", f"inet:{port}@127.0.0.1")
