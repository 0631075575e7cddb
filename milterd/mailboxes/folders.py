"""Finds a mailbox's folders and reads them: Maildir++, LAYOUT=fs and mbox.

The mailbox's owner may be hostile and the job may read everyone's mail. So every step below the
mailbox is opened from the one above, never through a link, and only regular files are read.
"""

import errno
import os
import stat
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import TypeAlias

from xxhash import xxh3_64_hexdigest

from milterd.core.errors import MilterdError
from milterd.core.rewriting import head_end
from milterd.mailboxes.files import Mail, SourceError, is_bookkeeping, read_descriptor, refuse_dbox
from milterd.mailboxes.marks import delivery_of, head_of, mbox_flags

MAX_DEPTH = 16
FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
DIRECTORY = FILE | os.O_DIRECTORY
NOT_THERE = (errno.ENOENT, errno.ELOOP, errno.ENXIO, errno.ENOTDIR)  # moved meanwhile, a link, or a socket
PARTS = ("cur", "new")
JUNK_KEYWORDS = (b"junk", b"$junk")

Path: TypeAlias = tuple[str, ...]


class OutOfTimeError(MilterdError):
    pass


class Tree:
    """An open mailbox, and the time that is left for it."""

    def __init__(self, root: int, name: str, seconds: float, report: Callable[[str], None]) -> None:
        self.root, self.name, self.report = root, name, report
        self._seconds, self._deadline = seconds, time.monotonic() + seconds

    def check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTimeError(f"stopped after {self._seconds} seconds (mailboxes.seconds_each)")

    def shown(self, path: Path) -> str:
        return os.path.join(self.name, *path)

    @contextmanager
    def trying(self, path: Path) -> Iterator[None]:
        """Reports what cannot be read, and goes on."""
        try:
            yield
        except OSError as error:
            if error.errno not in NOT_THERE:
                self.report(f"{self.shown(path)}: {error.strerror}")
        except SourceError as error:
            self.report(str(error))

    @contextmanager
    def opened(self, path: Path, flags: int = DIRECTORY) -> Iterator[int]:
        descriptor = os.dup(self.root)
        try:
            for depth, name in enumerate(path, 1):
                below = os.open(name, flags if depth == len(path) else DIRECTORY, dir_fd=descriptor)
                os.close(descriptor)
                descriptor = below
            yield descriptor
        finally:
            os.close(descriptor)

    def folders(self) -> Iterator["Folder"]:
        status = os.fstat(self.root)
        if stat.S_ISREG(status.st_mode):
            return iter([Mbox(self, (), [status])])
        return self._folders_in((), may_hold_mboxes=True)

    def _folders_in(self, path: Path, may_hold_mboxes: bool) -> Iterator["Folder"]:
        self.check_time()
        with self.opened(path) as directory, os.scandir(directory) as listing:
            entries = {entry.name: entry for entry in listing}
            refuse_dbox(self.shown(path), entries)
            below = {name for name, entry in entries.items() if entry.is_dir(follow_symlinks=False)}
            if parts := [name for name in PARTS if name in below]:
                yield Maildir(self, path, [entries[name].stat(follow_symlinks=False) for name in parts])
                below -= {*PARTS, "tmp"}
                may_hold_mboxes = False
            for name, entry in entries.items() if may_hold_mboxes else ():
                if entry.is_file(follow_symlinks=False) and name[0] != "." and not is_bookkeeping(name):
                    yield Mbox(self, (*path, name), [entry.stat(follow_symlinks=False)])
        for name in sorted(below) if len(path) < MAX_DEPTH else ():
            if not name.startswith(".."):  # a folder that Dovecot is deleting
                with self.trying((*path, name)):
                    yield from self._folders_in((*path, name), may_hold_mboxes and name[0] != ".")


class Folder(ABC):
    """Its messages have names as in a Maildir: UNIQUE:2,FLAGS."""

    def __init__(self, tree: Tree, path: Path, statuses: list[os.stat_result]) -> None:
        self.tree, self.path = tree, path
        self.changed = max(status.st_ctime for status in statuses)
        self.stamp = [(status.st_ino, status.st_ctime_ns, status.st_size) for status in statuses]

    @abstractmethod
    def names(self) -> Collection[bytes]: ...

    @abstractmethod
    def times(self, names: Collection[bytes]) -> Iterator[tuple[bytes, float, float]]:
        """When each arrived, and the latest time at which it may have come into this folder."""

    @abstractmethod
    def read(self, names: Collection[bytes]) -> Iterator[tuple[bytes, bytes]]:
        """Leaves out what has gone or cannot be read."""

    def junk_flags(self) -> bytes:
        """The flags by which a mail client calls a message junk without moving it."""
        return b""


class Maildir(Folder):
    def names(self) -> Collection[bytes]:
        self._parts: dict[str, set[bytes]] = {part: set() for part in PARTS}
        for part, names in self._parts.items():
            with (
                suppress(FileNotFoundError, NotADirectoryError),
                self.tree.opened((*self.path, part)) as held,
            ):
                names.update(os.fsencode("/".join(os.listdir(held))).split(b"/"))
        return (self._parts["cur"] | self._parts["new"]) - {b""}

    def times(self, names: Collection[bytes]) -> Iterator[tuple[bytes, float, float]]:
        for _, directory, name in self._each(names):
            if name.startswith(b".") or is_bookkeeping(os.fsdecode(name)):
                continue
            with suppress(FileNotFoundError):
                status = os.stat(name, dir_fd=directory, follow_symlinks=False)
                if stat.S_ISREG(status.st_mode):
                    yield name, status.st_mtime, status.st_ctime

    def read(self, names: Collection[bytes]) -> Iterator[tuple[bytes, bytes]]:
        shown = self.tree.shown(self.path)
        for part, directory, name in self._each(names):
            file = f"{part}/{os.fsdecode(name)}"
            with self.tree.trying((*self.path, file)):
                descriptor = os.open(name, FILE, dir_fd=directory)
                try:
                    for mail in _mail_in(descriptor, f"{shown}/{file}", may_be_mbox=False):
                        yield name, mail.raw
                finally:
                    os.close(descriptor)

    def junk_flags(self) -> bytes:
        keywords = b""
        with suppress(OSError), self.tree.opened((*self.path, "dovecot-keywords"), FILE) as descriptor:
            keywords = os.read(descriptor, 4096).lower()
        lines = keywords.splitlines()
        return bytes(
            ord("a") + n for n in range(26) for name in JUNK_KEYWORDS if b"%d %b" % (n, name) in lines
        )

    def _each(self, names: Collection[bytes]) -> Iterator[tuple[str, int, bytes]]:
        for part in reversed(PARTS):
            if here := [name for name in names if name in self._parts[part]]:
                with self.tree.opened((*self.path, part)) as directory:
                    for name in here:
                        self.tree.check_time()
                        yield part, directory, name


class Mbox(Folder):
    def names(self) -> Collection[bytes]:
        self._arrivals = {name: mail.arrived for name, mail in self._named()}
        return self._arrivals

    def times(self, names: Collection[bytes]) -> Iterator[tuple[bytes, float, float]]:
        return ((name, self._arrivals[name], self.changed) for name in names)

    def read(self, names: Collection[bytes]) -> Iterator[tuple[bytes, bytes]]:
        return ((name, mail.raw) for name, mail in self._named() if name in names)

    def _named(self) -> Iterator[tuple[bytes, Mail]]:
        with self.tree.opened(self.path, FILE) as descriptor:
            os.lseek(descriptor, 0, os.SEEK_SET)
            for mail in _mail_in(descriptor, self.tree.shown(self.path), may_be_mbox=True):
                self.tree.check_time()
                head = head_of(mail.raw)
                unique = xxh3_64_hexdigest(mail.raw[head_end(mail.raw) :].rstrip(), delivery_of(head))
                yield b"%b:2,%b" % (unique.encode(), mbox_flags(head)), mail


def _mail_in(descriptor: int, shown: str, may_be_mbox: bool) -> Iterator[Mail]:
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        yield from read_descriptor(descriptor, shown, may_be_mbox, must_be_mbox=may_be_mbox)
