"""Writes a file that gets its name only once it is whole and on the disk.

Until then it has no name, so a killed process leaves no copy of the store behind. A file system
without unnamed files (O_TMPFILE in open(2); NFS has none) gets a temporary name, which the writer
keeps locked. The next write to that directory removes those that nobody has locked.
"""

import errno
import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import lmdb

from milterd.store import files

TEMPORARY = re.compile(r"(.+)\.[0-9a-f]{8}\.tmp", re.DOTALL)


def path_of(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"


@contextmanager
def new_file(target: str, replace: bool) -> Iterator[int]:
    """Yields its descriptor. Without `replace`, a file that has the name already stays."""
    directory, name = os.path.split(os.path.abspath(target))
    temporary = f"{name}.{os.urandom(4).hex()}.tmp"
    with ExitStack() as cleanup:
        try:
            cleanup.callback(os.close, parent := os.open(directory, os.O_RDONLY | os.O_DIRECTORY))
            remove_leftovers(directory, name)
            cleanup.callback(files.remove_if_present, os.path.join(directory, temporary))
            cleanup.callback(os.close, descriptor := _create(directory, temporary))
            yield descriptor
            os.fsync(descriptor)
            if not os.fstat(descriptor).st_nlink:
                os.link(path_of(descriptor), temporary, dst_dir_fd=parent)
            with suppress(FileExistsError):
                (os.replace if replace else os.link)(temporary, name, src_dir_fd=parent, dst_dir_fd=parent)
            os.fsync(parent)
        except (OSError, lmdb.Error) as error:
            raise files.write_failure(directory, error) from error


def _create(directory: str, temporary: str) -> int:
    try:
        descriptor = os.open(directory, os.O_RDWR | os.O_TMPFILE, 0o600)
        files.own_like_directory(descriptor, directory)
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
        descriptor = files.create_file(os.path.join(directory, temporary))
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def remove_leftovers(directory: str, target: str = files.DATA) -> None:
    """Those of this target, and any other that is a copy of a store, since backups may be named by date."""
    for entry in os.scandir(directory):
        if (match := TEMPORARY.fullmatch(entry.name)) and entry.is_file(follow_symlinks=False):
            with suppress(OSError), open(entry.path, "rb") as file:
                is_ours = match[1] == target or files.is_lmdb(entry.path)
                if is_ours and files.try_lock(file.fileno(), fcntl.LOCK_SH):
                    os.unlink(entry.path)
