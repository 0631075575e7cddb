"""The daemon's log, on standard error.

A thread of its own writes the lines, in batches, so a reader that stalls cannot stall mail.
Lines that find the queue full are dropped.
"""

import os
import re
import select
import threading
import time
from collections import deque
from contextlib import suppress

BATCH_SECONDS = 0.05
MAX_QUEUED_LINES = 10_000
MAX_LINE = 1000
MAX_FIELD = 256

_UNSAFE_IN_FIELD = re.compile(r"[^!-<>-\[\]-~]")  # all but visible ASCII, and also = and backslash


def escaped(text: str) -> str:
    """Text from a peer as one word that cannot pass for another field or line."""
    return _UNSAFE_IN_FIELD.sub(_escape, text[:MAX_FIELD])[:MAX_FIELD] or "-"


def _escape(match: re.Match[str]) -> str:
    return "".join(f"\\x{byte:02x}" for byte in match[0].encode(errors="replace"))


class Log:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.reset()

    def reset(self) -> None:
        """A forked child has neither the parent's thread nor any business with its lines."""
        self._lines: deque[str] = deque()
        self._waiting, self._written = threading.Event(), threading.Event()
        self._written.set()
        self._thread: threading.Thread | None = None

    def line(self, text: str) -> bool:
        """Queues a line of plain ASCII. False if it was dropped."""
        if len(self._lines) >= MAX_QUEUED_LINES:
            return False
        self._lines.append(text)
        if not self._waiting.is_set():
            self._wake()
        return True

    def say(self, text: str) -> bool:
        """Queues any text, as one line."""
        return self.line(" ".join(text[:MAX_LINE].split()).encode("unicode_escape").decode()[:MAX_LINE])

    def flush(self, seconds: float = 1.0) -> None:
        deadline = time.monotonic() + seconds
        while (self._lines or not self._written.is_set()) and time.monotonic() < deadline:
            time.sleep(0.005)

    def _wake(self) -> None:
        self._waiting.set()
        if self._thread is None:
            self._thread = threading.Thread(target=self._write_forever, name="log", daemon=True)
            self._thread.start()

    def _write_forever(self) -> None:
        while self._waiting.wait():
            time.sleep(BATCH_SECONDS)
            self._waiting.clear()
            self._written.clear()
            self._write("".join([self._lines.popleft() + "\n" for _ in range(len(self._lines))]).encode())
            self._written.set()

    def _write(self, data: bytes) -> None:
        """In whole lines of at most PIPE_BUF bytes, which another worker's cannot split."""
        start = 0
        with suppress(OSError):
            while start < len(data):
                end = data.rfind(b"\n", start, start + select.PIPE_BUF) + 1 or len(data)
                start += os.write(self._descriptor, data[start:end])


log = Log(2)
os.register_at_fork(after_in_child=log.reset)
