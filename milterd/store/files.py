"""The store's directory: who owns its files, who has it open, and whether LMDB may map its data.

LMDB trusts its file, and reading past the end of one that was cut short kills the process. So
the two header pages are read here first, with plain reads.
"""

import fcntl
import os
import stat
import struct
import time
from contextlib import suppress
from typing import NamedTuple

from milterd.core.errors import MilterdError
from milterd.core.settings import Settings

DATA, LOCK = "data.mdb", "lock.mdb"
ALONE_SECONDS = 1.0  # a daemon opens even a store that it refuses, for a moment each second
# What we need of LMDB 0.9's MDB_meta, on a 64-bit host: magic, version, page size, last page, last commit.
HEADER = struct.Struct("=16xII16xI92xQQ")
MAGIC, LMDB_VERSION = 0xBEEFC0DE, 1


class StoreError(MilterdError):
    pass


class NewerError(StoreError):
    pass


class LostError(StoreError):
    def __str__(self) -> str:
        return (
            f"the store {self.args[0]} has lost its file {DATA}: put it back, or run"
            f" 'milterd restore BACKUP'; to begin with an empty store, remove {LOCK} and restart milterd"
        )


class DamagedError(StoreError):
    def __init__(self, path: str, cause: str) -> None:
        super().__init__(path, cause)

    def __str__(self) -> str:
        return (
            f"the store {self.args[0]} is damaged ({self.args[1]}) and was left as it is:"
            " run 'milterd restore BACKUP', or move it away and train again"
        )


class Header(NamedTuple):
    missing_bytes: int  # how far the file ends before the last page that it counts
    last_commit: int  # LMDB numbers its commits


def hold_directory(path: str, alone: bool = False) -> int:
    """Every process holds the directory while it has the store open. Close the result to let go."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    deadline = time.monotonic() + ALONE_SECONDS
    while not try_lock(descriptor, fcntl.LOCK_EX if alone else fcntl.LOCK_SH):
        if not alone or time.monotonic() > deadline:
            os.close(descriptor)
            if alone:
                raise StoreError(f"the store {path} is in use: stop milterd and its nightly job first")
            raise StoreError(f"the store {path} is being compacted or replaced: try again after that")
        time.sleep(0.02)
    return descriptor


def try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_being_read(path: str) -> bool:
    """By another process. This one must not have the store open, or it would lose its own locks.

    Each reader locks one byte of LMDB's lock file from its first transaction on (mdb_reader_pid).
    """
    with suppress(FileNotFoundError), open(os.path.join(path, LOCK), "rb") as file:
        try:
            os.lockf(file.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return True
    return False


def inode_of(directory: str, name: str) -> int:
    """0 if there is no such file."""
    try:
        return os.stat(os.path.join(directory, name)).st_ino
    except FileNotFoundError:
        return 0


def has_store(path: str) -> bool:
    """Or had one: the lock file is made after the data file, so by itself it shows a loss."""
    return bool(inode_of(path, LOCK) or inode_of(path, DATA))


def require_store(path: str) -> None:
    if not has_store(path):
        raise StoreError(f"there is no store in {path}")
    require_data_file(path)


def require_data_file(path: str) -> None:
    """Of a store that is known to have existed."""
    if not inode_of(path, DATA):
        raise LostError(path)


def make_directory(path: str) -> None:
    """What root makes in the service's place belongs to the service."""
    if os.path.isdir(path):
        return
    if os.path.isfile(path):
        raise StoreError(f"cannot open the store {path}: it is a file, and a store is a directory")
    os.makedirs(path, mode=0o700, exist_ok=True)
    if os.geteuid() == 0:
        os.chown(path, *_rightful_owner(os.path.abspath(path)), follow_symlinks=False)


def _rightful_owner(path: str) -> tuple[int, int]:
    if path == Settings().store:
        import pwd

        with suppress(KeyError):
            service = pwd.getpwnam("milterd")
            return service.pw_uid, service.pw_gid
    parent = os.stat(os.path.dirname(path))
    return parent.st_uid, parent.st_gid


def create_file(path: str) -> int:
    """Private, and if root makes it, owned like its directory, so that the service is not locked out."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    own_like_directory(descriptor, os.path.dirname(path))
    return descriptor


def own_like_directory(descriptor: int, directory: str) -> None:
    if os.geteuid() == 0:
        status = os.stat(directory)
        os.fchown(descriptor, status.st_uid, status.st_gid)


def remove_if_present(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def refuse_planted_links(directory: str) -> None:
    """Root must not write through a link that the service's account has put there."""
    if os.geteuid() == 0:
        for name in (DATA, LOCK):
            with suppress(FileNotFoundError):
                status = os.lstat(os.path.join(directory, name))
                if stat.S_ISLNK(status.st_mode) and status.st_uid:
                    raise StoreError(f"{name} in the store {directory} is a link, which root will not follow")


def read_header(data_file: str, name: str) -> Header:
    with open(data_file, "rb", buffering=0) as file:
        offset = pages = last_commit = 0
        for _ in range(2):
            header = os.pread(file.fileno(), HEADER.size, offset)
            if len(header) < HEADER.size:
                raise DamagedError(name, "its file is cut short")
            magic, version, page_size, last_page, commit = HEADER.unpack(header)
            if magic == MAGIC and version > LMDB_VERSION:
                raise NewerError(f"the store {name} has a newer kind of file: upgrade milterd to read it")
            if magic != MAGIC or page_size.bit_count() != 1 or not 512 <= page_size <= 1 << 16:
                raise DamagedError(name, "its file has no valid header")
            offset, pages, last_commit = page_size, max(pages, last_page + 1), max(last_commit, commit)
        return Header(max(0, pages * offset - os.fstat(file.fileno()).st_size), last_commit)


def is_lmdb(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return bool(HEADER.unpack(file.read(HEADER.size).ljust(HEADER.size))[0] == MAGIC)


def check_structure(data_file: str, name: str) -> None:
    """Reads every page without LMDB, so that no damage can crash it."""
    from lmdb.verify import VerifyError, verify

    is_short = read_header(data_file, name).missing_bytes
    try:
        problems = verify(data_file, subdir=False)  # type: ignore[no-untyped-call]
    except VerifyError as error:
        problems = [str(error)]
    if problems:
        raise DamagedError(name, "its file is cut short" if is_short else problems[0])


def write_failure(path: str, error: Exception) -> StoreError:
    """LMDB reports a write that only partly fitted as an I/O error."""
    space = os.statvfs(path)
    full = space.f_bavail * space.f_frsize < 1 << 20
    cause = "the disk is full" if full else getattr(error, "strerror", None) or error
    return StoreError(f"cannot write to {path}: {cause}; what was stored before is unchanged")
