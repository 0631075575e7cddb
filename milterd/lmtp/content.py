"""Collects what follows DATA (RFC 5321 4.5.2), a chunk at a time, whatever the length of its lines.

A message that finds no room in memory goes to a temporary file, as it came.
"""

import mmap
import re
import tempfile
from typing import IO, NamedTuple

from milterd.core.rewriting import EMPTY_LINE

END_OF_DATA = b"\r\n.\r\n"
MAX_SPOOLED = 4 << 30
MAX_SPOOLED_HEAD = 128 << 20
SCORED_OF_SPOOLED = 4 << 20  # text comes before attachments
DOT_AFTER_BARE_LF = re.compile(rb"\.(?<=[^\r]\n\.)")


class Received(NamedTuple):
    raw: bytes  # the message; of one in a file, its beginning
    spooled_head: bytes | None = None  # these two are dot-stuffed
    spooled_body: memoryview | None = None


def stuffed(lines: bytes) -> bytes:
    """Doubles leading dots. Also after a bare LF, which many servers take for a line end."""
    return (b"." if lines.startswith(b".") else b"") + lines.replace(b"\n.", b"\n..")


class Content:
    def __init__(self) -> None:
        self._buffer = bytearray(b"\r\n")  # the end of the DATA line, which an empty message's dot follows
        self._file: IO[bytes] | None = None
        self._is_spooled = self._is_lost = False

    def feed(self, chunk: bytes) -> bytes | None:
        """None until the final dot has come; then the bytes behind it."""
        searched = max(len(self._buffer) - len(END_OF_DATA), 0)
        self._buffer += chunk
        end, rest = self._buffer.find(END_OF_DATA, searched), None
        if end >= 0:
            rest = bytes(self._buffer[end + len(END_OF_DATA) :])
            del self._buffer[end + 2 :]
        if self._is_spooled:
            self._write_out(len(self._buffer) - (len(END_OF_DATA) if rest is None else 0))
        return rest

    def spool(self) -> None:
        """Frees the memory, and keeps the rest out of it."""
        self._is_spooled = True
        self._write_out(len(self._buffer) - len(END_OF_DATA))

    def take(self) -> Received | None:
        """None if it found no room on disk either, or if its headers have no end."""
        if self._is_lost:
            return None
        if self._file is None:
            self._buffer = self._buffer.replace(b"\r\n.", b"\r\n")
            message, self._buffer = bytes(memoryview(self._buffer)[2:]), bytearray()
            return Received(message)
        with self._file:
            mapped = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        empty_line = EMPTY_LINE.search(mapped, 0, MAX_SPOOLED_HEAD)
        if (end := empty_line.end() if empty_line else len(mapped)) > MAX_SPOOLED_HEAD:
            return None
        raw = mapped[:SCORED_OF_SPOOLED].replace(b"\r\n.", b"\r\n")[2:]
        return Received(raw, mapped[2:end], memoryview(mapped)[end:])

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _write_out(self, end: int) -> None:
        """Up to `end`. The last two bytes written stay in the buffer, to show what comes before a dot."""
        if end < 2:
            return
        piece = DOT_AFTER_BARE_LF.sub(b"..", self._buffer[:end])[2 if self._file else 0 :]
        self._buffer = self._buffer[end - 2 :]
        if self._is_lost:  # it still looks for the end, so that both sides stay in step
            return
        try:
            self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            self._is_lost = self._file.write(piece) < len(piece) or self._file.tell() > MAX_SPOOLED
        except OSError:
            self._is_lost = True
        if self._is_lost:
            self.close()
