"""Opens the store and runs transactions on its tables.

A process opens a store once, after any fork, and uses it from one thread: growing the map ends
every open transaction of that process. A store that is lost, newer or damaged is refused before
anything is written to it.

LMDB keeps the number of the last commit in the lock file, and reads it from the data file only when
no process has the lock file open. If someone replaces the data file meanwhile, the two disagree,
and a write would ruin it. So each write first makes sure that they still belong together.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum, auto
from functools import partial
from typing import Self, TypeVar

import lmdb
import msgpack

from milterd.core.models.types import Model
from milterd.store import files, formats
from milterd.store.files import DATA, LOCK, DamagedError, StoreError
from milterd.store.formats import FORMAT_VERSION
from milterd.store.new_files import new_file, path_of, remove_leftovers
from milterd.store.tables import FORMAT, MAX_TABLES, SITE, Table, Transaction, key_of

__all__ = ["SITE", "Purpose", "Store", "StoreError", "Table", "Transaction", "key_of"]

FIRST_MAP_SIZE = 1 << 30
MAX_READERS = 1024
LOCK_BYTES = 1 << 16
# How LMDB reports pages that make no sense. BadTxnError follows one that it did not report.
DAMAGE = (
    lmdb.BadTxnError,
    lmdb.CorruptedError,
    lmdb.CursorFullError,
    lmdb.IncompatibleError,
    lmdb.InvalidError,
    lmdb.PageFullError,
    lmdb.PageNotFoundError,
)

T = TypeVar("T")


class Purpose(Enum):
    """Decides what opening does to a store of an earlier format."""

    COMMAND = auto()  # upgrades it, but not under a daemon of the earlier release, which would stop scoring
    DAEMON = auto()  # upgrades it
    BACKUP = auto()  # leaves it as it is
    COMPACT = auto()  # the same, and no other process may have it open, now or until it is closed


class _ReplacedError(Exception):
    """The files are no longer the ones that this process opened."""


class Store:
    def __init__(self, path: str, purpose: Purpose = Purpose.COMMAND) -> None:
        """Makes the store if there has never been one."""
        self.path, self.data_file, self._purpose = path, os.path.join(path, DATA), purpose
        self._opened, self._snapshot = ExitStack(), -1
        self._tables: dict[Table, lmdb._Database] = {}
        self._models: dict[bytes, Model | None] = {}
        with self._explained():
            files.make_directory(path)
            if not files.has_store(path):
                _create(self.data_file)
        self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._opened.close()

    def size(self) -> int:
        return os.stat(self.data_file).st_size

    def read(self) -> Transaction:
        """Use it in a `with`, and never across an `await`."""
        handle = self._begin(write=False)
        # Views of the map stay true from one transaction to the next, as long as both see one snapshot.
        if (snapshot := handle.id()) != self._snapshot:
            self._snapshot, self._models = snapshot, {}
        return Transaction(handle, self._tables, self.path, self._models)

    def write(self, change: Callable[[Transaction], T]) -> T:
        """Commits all of `change` or nothing. Calls it again if the map has to grow.

        If the store's file has been replaced, the change is made to the new one.
        """

        def checked_change(handle: lmdb.Transaction) -> T:
            transaction = Transaction(handle, self._tables, self.path)
            if not self._has_our_format(transaction):
                raise _ReplacedError
            return change(transaction)

        while True:
            try:
                return self._commit(checked_change)
            except _ReplacedError:
                self._open()

    def has_other_files(self) -> bool:
        """Whether one of the two that this process opened has been moved away or replaced."""
        return self._inodes != self._inodes_now()

    def follow_files(self) -> None:
        """Before deciding that nothing needs writing: the file that was read may have been replaced."""
        if self.has_other_files():
            self._open()

    def is_as_opened(self) -> bool:
        """The checks that scoring leaves out, for after another process has written to the file."""
        self._snapshot = -1
        with self._begin(write=False) as handle:
            ahead = files.read_header(self.data_file, self.path).last_commit - handle.id()
            if ahead not in (0, 1):  # 1 while a commit is under way
                return False
            transaction = Transaction(handle, self._tables, self.path)
            transaction.check_site()
            return self._has_our_format(transaction)

    def check(self) -> None:
        """Reads every page. Others may write meanwhile, unless that makes the file seem damaged."""
        with suppress(DamagedError), self._begin(write=False):  # keeps pages from being reused
            files.check_structure(self.data_file, self.path)
            return
        with self._begin(write=True):
            files.check_structure(self.data_file, self.path)

    def copy_to(self, descriptor: int) -> None:
        """One snapshot, without the free pages and whatever was deleted from them."""
        self._env.copyfd(descriptor, compact=True)

    def _open(self) -> None:
        while True:
            self.close()
            with suppress(_ReplacedError), self._explained(), ExitStack() as opened:
                self._open_files(opened)
                self._opened = opened.pop_all()
                return

    def _open_files(self, opened: ExitStack) -> None:
        self._snapshot = -1
        files.require_data_file(self.path)
        opened.callback(os.close, files.hold_directory(self.path, alone=self._purpose is Purpose.COMPACT))
        files.refuse_planted_links(self.path)
        files.read_header(self.data_file, self.path)
        remove_leftovers(self.path)
        if not files.inode_of(self.path, LOCK):
            _create_lock_file(self.path, replace=False)
        is_in_use, self._inodes = files.is_being_read(self.path), self._inodes_now()
        self._env = lmdb.open(
            self.path, map_size=FIRST_MAP_SIZE, max_dbs=MAX_TABLES, max_readers=MAX_READERS, mode=0o600
        )
        opened.callback(self._env.close)
        self._commit(partial(self._open_tables, is_in_use))
        with self.read() as transaction:
            transaction.check_site()

    def _open_tables(self, is_in_use: bool, handle: lmdb.Transaction) -> None:
        # LMDB never writes last pages that it freed at once, so a short file may yet be whole.
        if missing := files.read_header(self.data_file, self.path).missing_bytes:
            files.check_structure(self.data_file, self.path)
            os.truncate(self.data_file, self.size() + missing)
        self._format = formats.read_format(self._env, handle, self.path)
        is_for_copying = self._purpose in (Purpose.BACKUP, Purpose.COMPACT)
        self._tables = formats.open_tables(self._env, handle, create=not is_for_copying)
        if self._format == FORMAT_VERSION or is_for_copying:
            return
        if is_in_use and self._purpose is Purpose.COMMAND:
            raise StoreError(
                f"an earlier release of milterd is using the store {self.path}: restart the daemon,"
                " which upgrades the store, or wait for the running command to end"
            )
        transaction = Transaction(handle, self._tables, self.path)
        transaction.check_site()
        formats.upgrade(transaction, self._format)
        self._format = FORMAT_VERSION

    def _commit(self, change: Callable[[lmdb.Transaction], T]) -> T:
        self._env.reader_check()  # a killed reader's slot would keep every later page from being reused
        while True:
            try:
                with self._begin(write=True) as handle:
                    self._require_matching_files(handle)
                    return change(handle)
            except lmdb.MapFullError:
                self._resize(2 * self._env.info()["map_size"])
            except DAMAGE as error:
                raise DamagedError(self.path, str(error)) from error
            except lmdb.Error as error:
                raise files.write_failure(self.path, error) from error

    def _require_matching_files(self, handle: lmdb.Transaction) -> None:
        """With the write lock held, so that whoever waits for it finds the lock file replaced."""
        if self.has_other_files():
            raise _ReplacedError
        if files.read_header(self.data_file, self.path).last_commit != handle.id() - 1:
            _create_lock_file(self.path, replace=True)
            raise _ReplacedError

    def _has_our_format(self, transaction: Transaction) -> bool:
        return bool(transaction.get(Table.META, FORMAT) == msgpack.packb(self._format))

    def _inodes_now(self) -> tuple[int, int]:
        return files.inode_of(self.path, DATA), files.inode_of(self.path, LOCK)

    def _begin(self, write: bool) -> lmdb.Transaction:
        while True:
            try:
                return self._env.begin(write=write, buffers=True)
            except lmdb.MapResizedError:
                self._resize(0)

    def _resize(self, size: int) -> None:
        self._snapshot = -1  # the map may move
        self._env.set_mapsize(size)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"cannot open the store {self.path}: {error.strerror}") from error
        except DAMAGE as error:
            raise DamagedError(self.path, str(error)) from error
        except lmdb.Error as error:
            raise StoreError(f"cannot open the store {self.path}: {error}") from error


def _create(data_file: str) -> None:
    with (
        new_file(data_file, replace=False) as descriptor,
        lmdb.open(path_of(descriptor), subdir=False, lock=False, max_dbs=MAX_TABLES, lib_version=0) as env,
        env.begin(write=True) as handle,
    ):
        transaction = Transaction(handle, formats.open_tables(env, handle, create=True), data_file)
        transaction.put(Table.META, FORMAT, msgpack.packb(FORMAT_VERSION))
        transaction.put(Table.META, formats.STORE_ID, msgpack.packb(os.urandom(8)))


def _create_lock_file(directory: str, replace: bool) -> None:
    """LMDB would leave it sparse, and then crash on a full disk as it writes to its map."""
    with (
        new_file(os.path.join(directory, LOCK), replace) as descriptor,
        open(descriptor, "wb", closefd=False) as file,
    ):
        file.write(bytes(LOCK_BYTES))
