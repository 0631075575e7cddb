"""Turns a PATH into messages: a file, a directory, a Maildir, an mbox or `-`, compressed or not.

for mail in read_paths(paths): mail.source, mail.raw, mail.arrived
"""

import os
import sys
from collections.abc import Callable, Container, Iterable, Iterator
from typing import NamedTuple, TypeVar

from milterd.mailboxes.files import is_bookkeeping, read_descriptor, refuse_dbox
from milterd.mailboxes.mail import Mail as Mail
from milterd.mailboxes.mail import SourceError as SourceError

BATCH_MESSAGES, BATCH_BYTES = 100, 4 << 20


class Unread(NamedTuple):
    path: str
    size: int


OnError = Callable[[SourceError], object]
Unfit = Callable[[str, list[str]], Container[str]]  # which of these names in a directory to leave out
Share = list[Unread | Mail]
Item = TypeVar("Item", bound=Unread | Mail)


def _stop(error: SourceError) -> None:
    raise error


def _none(directory: str, names: list[str]) -> Container[str]:
    return ()


def read_paths(paths: Iterable[str], on_error: OnError = _stop, unfit: Unfit = _none) -> Iterator[Mail]:
    """Goes on after whatever cannot be read, if `on_error` returns."""
    for path in _fit(paths, unfit):
        for file in files_in(path, on_error, unfit):
            yield from read_file(file, on_error)


def _fit(paths: Iterable[str], unfit: Unfit) -> list[str]:
    """The shell turns `mail/*` into several PATHs, which must give what `mail` gives."""
    places = [(path, *os.path.split(path.rstrip("/"))) for path in paths]
    beside: dict[str, list[str]] = {}
    for _, directory, name in places:
        beside.setdefault(directory, []).append(name)
    left_out = {each: unfit(each, names) for each, names in beside.items() if len(names) > 1}
    return [path for path, directory, name in places if name not in left_out.get(directory, ())]


def files_in(path: str, on_error: OnError = _stop, unfit: Unfit = _none) -> Iterator[str]:
    """In order of name. A Maildir stands for its own cur/ and new/, so its Junk is never taken along."""
    if path == "-" or not os.path.isdir(path):
        yield path
        return
    try:
        with os.scandir(path) as listing:
            entries = {entry.name: entry for entry in listing}
        refuse_dbox(path, entries)
    except OSError as error:
        on_error(SourceError(f"{path}: {error.strerror}"))
        return
    except SourceError as error:
        on_error(error)
        return
    maildir = [name for name in ("cur", "new") if name in entries and entries[name].is_dir()]
    names = maildir if "cur" in maildir or (maildir and "tmp" in entries) else sorted(entries)
    names = [name for name in names if not name.startswith(".") and not is_bookkeeping(name)]
    if "Attachments" in names and "Messages" in names:  # Apple Mail keeps them apart
        names.remove("Attachments")
    left_out = unfit(path, names)
    for entry in (entries[name] for name in names if name not in left_out):
        if entry.is_dir(follow_symlinks=False):
            yield from files_in(entry.path, on_error, unfit)
        elif entry.is_file():
            yield entry.path


def read_file(path: str, on_error: OnError = _stop) -> Iterator[Mail]:
    try:
        descriptor = os.dup(sys.stdin.fileno()) if path == "-" else os.open(path, os.O_RDONLY)
        try:
            yield from read_descriptor(descriptor, path, may_be_mbox=True)
        finally:
            os.close(descriptor)
    except OSError as error:
        on_error(SourceError(f"{path}: {error.strerror}"))
    except SourceError as error:
        on_error(error)


def in_shares(paths: Iterable[str], on_error: OnError, unfit: Unfit = _none) -> Iterator[Share]:
    """For several processes, each of which reads its own files."""
    return in_batches(item for path in _fit(paths, unfit) for item in _items(path, on_error, unfit))


def _items(path: str, on_error: OnError, unfit: Unfit) -> Iterator[Unread | Mail]:
    """A large file may be an mbox, and a PATH a pipe that only this process has. Those are read here."""
    for file in files_in(path, on_error, unfit):
        if file != path and (size := _size_of(file)) <= BATCH_BYTES:
            yield Unread(file, size)
        else:
            yield from read_file(file, on_error)


def _size_of(path: str) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0  # whoever reads it reports that


def read_share(share: Share, on_error: OnError) -> Iterator[Mail]:
    for item in share:
        if isinstance(item, Mail):
            yield item
        else:
            yield from read_file(item.path, on_error)


def in_batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Of messages, or of files that are yet to be read. Large messages make a batch short."""
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += len(item.raw) if isinstance(item, Mail) else item.size
        if len(batch) == BATCH_MESSAGES or size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
