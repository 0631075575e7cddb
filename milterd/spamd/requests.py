"""Reads a spamd request from bytes (spamd/PROTOCOL in SpamAssassin's source). No I/O."""

import os
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

MAX_HEAD = 8192  # real clients send about 100 bytes
INFLATE_STEP = 1024  # zlib expands at most 1,032 times, so each step yields about 1 MB at most

BODILESS = frozenset({"PING", "SKIP"})
VERBS = BODILESS | {"CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS", "TELL"}
FIRST_LINE = re.compile(rb"([A-Z_]+) SPAMC/1\.(\d{1,3})\r?\n")
HEAD_END = re.compile(rb"\n\r?\n")


class RefusalError(Exception):
    """A request that gets no verdict. Its text is ours, never the client's."""

    def __init__(self, text: str, code: int = os.EX_PROTOCOL) -> None:
        super().__init__(text)
        self.code = code


class TooLargeError(RefusalError):
    """Real mail may be behind it, so it is counted as mail that passed unscored."""


class Request(NamedTuple):
    verb: str
    minor_version: int
    headers: dict[str, str]  # by lower-case name
    message: bytes = b""  # still compressed, if the headers say so


class RequestParser:
    """Takes the bytes of one connection, which carries one request."""

    def __init__(self, max_message: int) -> None:
        self.max_message = max_message
        self.buffer = bytearray()
        self.head: Request | None = None
        self.length: int | None = None

    def feed(self, data: bytes) -> Request | None:
        """The request, once it is known to be whole."""
        self.buffer += data
        self.head = self.head or self._take_head()
        if self.head is None or self.head.verb in BODILESS:
            return self.head
        if self.length is None:
            self._check_size(len(self.buffer))
            return None
        return self.end() if len(self.buffer) >= self.length else None

    def end(self) -> Request:
        """The client sends no more. Haraka marks the end of its message in no other way."""
        if self.head is None or len(self.buffer) < (self.length or 0):
            raise RefusalError("the request ends early")
        if self.length is not None:
            if self.buffer[self.length :].strip():
                raise RefusalError("the message is longer than Content-length")
            del self.buffer[self.length :]
        message, self.buffer = bytes(self.buffer), bytearray()
        return self.head._replace(message=message)

    def _take_head(self) -> Request | None:
        first = FIRST_LINE.match(self.buffer)
        verb = first[1].decode() if first else None
        if verb not in VERBS and b"\n" in self.buffer:
            raise RefusalError("unknown command")
        if verb in BODILESS:
            return Request(verb, 0, {})
        end = HEAD_END.search(self.buffer, 0, MAX_HEAD)
        if not (first and verb and end):
            if len(self.buffer) >= MAX_HEAD:
                raise RefusalError(f"the request's headers are over {MAX_HEAD} bytes")
            return None
        head = Request(verb, int(first[2]), _headers(self.buffer[first.end() : end.start()]))
        del self.buffer[: end.end()]
        if (length := head.headers.get("content-length")) is not None:
            if not (length.isascii() and length.isdigit() and len(length) < 20):
                raise RefusalError("Content-length is not a number")
            self.length = int(length)
            self._check_size(self.length)
        if head.headers.get("compress", "zlib").lower() != "zlib":
            raise RefusalError("the only compression is zlib")
        return head

    def _check_size(self, size: int) -> None:
        if size > self.max_message:
            raise too_large(self.max_message)


def too_large(limit: int) -> TooLargeError:
    return TooLargeError(f"the message is over {limit} bytes", os.EX_DATAERR)


def inflated(compressed: bytes, limit: int) -> Iterator[bytes]:
    """In small pieces, so that the caller can serve others in between."""
    inflater, size = zlib.decompressobj(), 0
    try:
        for start in range(0, len(compressed), INFLATE_STEP):
            piece = inflater.decompress(compressed[start : start + INFLATE_STEP])
            size += len(piece)
            if size > limit:
                raise too_large(limit)
            yield piece
            if inflater.eof:
                return
    except zlib.error as error:
        raise RefusalError("the zlib data is damaged", os.EX_DATAERR) from error
    raise RefusalError("the zlib data ends early", os.EX_DATAERR)


def _headers(lines: bytearray) -> dict[str, str]:
    headers = {}
    for line in lines.decode(errors="replace").split("\n") if lines else ():
        name, colon, value = line.partition(":")
        if not colon:
            raise RefusalError("a header of the request has no colon")
        headers[name.strip().lower()] = value.strip()
    return headers
