"""A message as it is read from a file, and the error for one that cannot be read."""

from typing import NamedTuple

from milterd.core.errors import MilterdError

MAX_MESSAGE = 128 << 20  # what lies beyond is not read


class SourceError(MilterdError):
    pass


class Mail(NamedTuple):
    source: str  # the file, followed by ":N" for the Nth message of an mbox that has several
    raw: bytes
    arrived: float  # seconds since 1970: from the mbox's From line, or else the file's time
