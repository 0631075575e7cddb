"""Finds a mailbox's folders on disk and reads them: Maildir++, LAYOUT=fs and mbox.

The mailbox's owner may be hostile and the job may read everyone's mail. So every step below the
mailbox is opened from the one above, never through a link, and only regular files are read.
"""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from xxhash import xxh3_64_hexdigest

from milterd.core.rewriting import head_end
from milterd.core.settings import Settings
from milterd.mailboxes.files import is_bookkeeping, read_descriptor, refuse_dbox
from milterd.mailboxes.mail import Mail
from milterd.mailboxes.marks import delivery_of, head_of, mbox_flags
from milterd.mailboxes.roles import role_of
from milterd.mailboxes.source import JUNK_KEYWORDS, Flags, Folder, FolderPath, Listed, Mailbox, Report

MAX_DEPTH = 16
FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
DIRECTORY = FILE | os.O_DIRECTORY
PARTS = ("cur", "new")
SETTLED_SECONDS = 1  # a second change within a file system's tick leaves the time stamp as it is


class DiskMailbox(Mailbox):
    def __init__(self, root: int, name: str, settings: Settings, report: Report) -> None:
        super().__init__(name, settings, report)
        self.root = root

    def identity(self) -> tuple[int, int]:
        status = os.fstat(self.root)
        return status.st_dev, status.st_ino

    @contextmanager
    def opened(self, path: FolderPath, flags: int = DIRECTORY) -> Iterator[int]:
        descriptor = os.dup(self.root)
        try:
            for depth, name in enumerate(path, 1):
                below = os.open(name, flags if depth == len(path) else DIRECTORY, dir_fd=descriptor)
                os.close(descriptor)
                descriptor = below
            yield descriptor
        finally:
            os.close(descriptor)

    def folders(self) -> Iterator[Folder]:
        status = os.fstat(self.root)
        if stat.S_ISREG(status.st_mode):
            return iter([Mbox(self, (), [status])])
        return self._folders_in((), may_hold_mboxes=True)

    def _folders_in(self, path: FolderPath, may_hold_mboxes: bool) -> Iterator[Folder]:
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


class DiskFolder(Folder):
    """Its messages have names as in a Maildir: UNIQUE:2,FLAGS."""

    def __init__(self, mailbox: DiskMailbox, path: FolderPath, statuses: list[os.stat_result]) -> None:
        stamp = [(status.st_ino, status.st_ctime_ns, status.st_size) for status in statuses]
        super().__init__(path, role_of(path, mailbox.settings.mailboxes), stamp)
        self.mailbox, self.changed = mailbox, max(status.st_ctime for status in statuses)

    def is_settled(self, now: float) -> bool:
        return abs(now - self.changed) > SETTLED_SECONDS


class Maildir(DiskFolder):
    def names(self) -> Collection[bytes]:
        self._parts: dict[str, set[bytes]] = {part: set() for part in PARTS}
        for part, names in self._parts.items():
            with (
                suppress(FileNotFoundError, NotADirectoryError),
                self.mailbox.opened((*self.path, part)) as held,
            ):
                names.update(os.fsencode("/".join(os.listdir(held))).split(b"/"))
        return (self._parts["cur"] | self._parts["new"]) - {b""}

    def describe(self, names: Collection[bytes]) -> Iterator[Listed]:
        junk_letters = self._junk_letters() if names else b""
        for _, directory, name in self._each(names):
            if name.startswith(b".") or is_bookkeeping(os.fsdecode(name)):
                continue
            with suppress(FileNotFoundError):
                status = os.stat(name, dir_fd=directory, follow_symlinks=False)
                if stat.S_ISREG(status.st_mode):
                    yield _listed(name, status.st_mtime, status.st_ctime, junk_letters)

    def read(self, names: Collection[bytes]) -> Iterator[tuple[bytes, bytes]]:
        shown = self.mailbox.shown(self.path)
        for part, directory, name in self._each(names):
            file = f"{part}/{os.fsdecode(name)}"
            with self.mailbox.trying((*self.path, file)):
                descriptor = os.open(name, FILE, dir_fd=directory)
                try:
                    for mail in _mail_in(descriptor, f"{shown}/{file}", may_be_mbox=False):
                        yield name, mail.raw
                finally:
                    os.close(descriptor)

    def _junk_letters(self) -> bytes:
        """Dovecot gives each keyword a letter of its own in each folder."""
        keywords = b""
        with suppress(OSError), self.mailbox.opened((*self.path, "dovecot-keywords"), FILE) as descriptor:
            keywords = os.read(descriptor, 4096).lower()
        lines = keywords.splitlines()
        return bytes(
            ord("a") + n for n in range(26) for name in JUNK_KEYWORDS if b"%d %b" % (n, name.lower()) in lines
        )

    def _each(self, names: Collection[bytes]) -> Iterator[tuple[str, int, bytes]]:
        for part in reversed(PARTS):
            if here := [name for name in names if name in self._parts[part]]:
                with self.mailbox.opened((*self.path, part)) as directory:
                    for name in here:
                        self.mailbox.check_time()
                        yield part, directory, name


class Mbox(DiskFolder):
    def names(self) -> Collection[bytes]:
        self._arrivals = {name: mail.arrived for name, mail in self._named()}
        return self._arrivals

    def describe(self, names: Collection[bytes]) -> Iterator[Listed]:
        return (_listed(name, self._arrivals[name], self.changed) for name in names)

    def read(self, names: Collection[bytes]) -> Iterator[tuple[bytes, bytes]]:
        return ((name, mail.raw) for name, mail in self._named() if name in names)

    def _named(self) -> Iterator[tuple[bytes, Mail]]:
        with self.mailbox.opened(self.path, FILE) as descriptor:
            os.lseek(descriptor, 0, os.SEEK_SET)
            for mail in _mail_in(descriptor, self.mailbox.shown(self.path), may_be_mbox=True):
                self.mailbox.check_time()
                head = head_of(mail.raw)
                unique = xxh3_64_hexdigest(mail.raw[head_end(mail.raw) :].rstrip(), delivery_of(head))
                yield b"%b:2,%b" % (unique.encode(), mbox_flags(head)), mail


def _listed(name: bytes, arrived: float, placed: float, junk_letters: bytes = b"") -> Listed:
    unique, _, letters = name.partition(b":2,")
    is_junk = any(letter in letters for letter in junk_letters)
    flags = Flags(b"S" in letters, b"R" in letters or b"F" in letters, b"T" in letters, is_junk)
    return Listed(name, unique, flags, arrived // 1, placed)  # whole seconds, as IMAP has them


def _mail_in(descriptor: int, shown: str, may_be_mbox: bool) -> Iterator[Mail]:
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        yield from read_descriptor(descriptor, shown, may_be_mbox, must_be_mbox=may_be_mbox)
