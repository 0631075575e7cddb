"""What any mailbox has to tell: its folders with their roles, and each message's bytes, flags and times.

disk.py answers for Maildirs and mboxes, and imap.py for a server. Trouble with one folder or message is
reported, and the rest goes on. An `InterruptError` means that nothing more can be read this time.
"""

import errno
import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Protocol, TypeAlias

from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.mailboxes.mail import SourceError
from milterd.mailboxes.marks import head_of
from milterd.mailboxes.roles import Role

NOT_THERE = (errno.ENOENT, errno.ELOOP, errno.ENXIO, errno.ENOTDIR)  # moved meanwhile, a link, or a socket
JUNK_KEYWORDS = (b"Junk", b"$Junk")

FolderPath: TypeAlias = tuple[str, ...]
Report: TypeAlias = Callable[[str], None]


class InterruptError(MilterdError):
    """The time is up, or the server has gone."""


class Flags(NamedTuple):
    read: bool = False
    engaged: bool = False  # answered or starred
    deleted: bool = False
    junk: bool = False  # a mail client calls it junk, without moving it


class Listed(NamedTuple):
    """One message in a folder."""

    name: bytes  # changes with its flags
    unique: bytes  # does not
    flags: Flags
    arrived: float
    placed: float  # the latest time at which it may have come into this folder


class Folder(ABC):
    def __init__(self, path: FolderPath, role: Role, stamp: object) -> None:
        self.path, self.role = path, role
        self.stamp = stamp  # anything that msgpack takes

    @abstractmethod
    def is_settled(self, now: float) -> bool:
        """Whether any later change is sure to give it another stamp."""

    @abstractmethod
    def names(self) -> Collection[bytes]:
        """Of all its messages. This is cheap, and comes before the calls below."""

    @abstractmethod
    def describe(self, names: Collection[bytes]) -> Iterator[Listed]:
        """Leaves out what has gone."""

    @abstractmethod
    def read(self, names: Collection[bytes]) -> Iterator[tuple[bytes, bytes]]:
        """Each name with its message. Leaves out what has gone or cannot be read."""

    def search(self, header: str, text: str) -> Collection[bytes]:
        """The names of the messages that have `text` in such a header, in any letter case."""
        field = re.compile(rb"\n%b[ \t]*:(.*(?:\n[ \t].*)*)" % re.escape(header.encode().lower()))
        wanted = text.encode(errors="surrogateescape").lower()
        messages = self.read(self.names())
        return [
            name for name, raw in messages if any(wanted in value for value in field.findall(head_of(raw)))
        ]


class Mailbox(ABC):
    """One user's folders while they are open, and the time that is left for them."""

    def __init__(self, name: str, settings: Settings, report: Report) -> None:
        self.name, self.settings, self.report = name, settings, report
        self._deadline = time.monotonic() + settings.mailboxes.seconds_each

    @abstractmethod
    def folders(self) -> Iterator[Folder]: ...

    @abstractmethod
    def identity(self) -> tuple[int, int]:
        """The device that it is on, and a number that is the same from every host."""

    def check_time(self) -> None:
        if time.monotonic() > self._deadline:
            seconds = self.settings.mailboxes.seconds_each
            raise InterruptError(f"stopped after {seconds} seconds (mailboxes.seconds_each)")

    def shown(self, path: FolderPath) -> str:
        return os.path.join(self.name, *path)

    @contextmanager
    def trying(self, path: FolderPath) -> Iterator[None]:
        """Reports what cannot be read, and goes on."""
        try:
            yield
        except OSError as error:
            if error.errno not in NOT_THERE:
                self.report(f"{self.shown(path)}: {error.strerror}")
        except SourceError as error:
            self.report(str(error))


class Location(Protocol):
    """Where a user's mailbox is."""

    @property
    def address(self) -> str: ...

    @property
    def path(self) -> str:
        """Or a URL."""

    @property
    def listed_in(self) -> str:
        """The list that it was found in among others, such as a domain's directory. Empty if it was named."""

    def open(self, settings: Settings, report: Report) -> AbstractContextManager[Mailbox]: ...
