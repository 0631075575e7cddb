"""Opens the store and runs transactions on its tables.

A process opens a store once, after any fork, and uses it from one thread: growing the map
ends every open transaction of that process.
"""

import os
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import Self, TypeVar

import lmdb
import msgpack

from milterd.core.errors import MilterdError

FORMAT_VERSION = 1
FIRST_MAP_SIZE = 1 << 30
MAX_READERS = 1024
SITE = b"\0site"  # the site's key, in tables that are keyed by mailbox

T = TypeVar("T")


class Table(StrEnum):
    META = "meta"
    MODELS = "models"  # what is served, by mailbox or SITE


class StoreError(MilterdError):
    pass


def key_of(mailbox: str) -> bytes:
    """LMDB takes keys of 1 to 511 bytes."""
    return mailbox.encode(errors="backslashreplace")[:511] or b"\0"


class Transaction:
    """Values are views of the map, and die when the transaction ends or writes."""

    def __init__(self, handle: lmdb.Transaction, tables: dict[Table, lmdb._Database]) -> None:
        self._handle, self._tables = handle, tables

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._handle.abort()

    def get(self, table: Table, key: bytes) -> memoryview | None:
        return self._handle.get(key, None, self._tables[table])

    def put(self, table: Table, key: bytes, value: bytes) -> None:
        self._handle.put(key, value, db=self._tables[table])

    def delete(self, table: Table, key: bytes) -> bool:
        return self._handle.delete(key, db=self._tables[table])

    def items(self, table: Table) -> Iterator[tuple[bytes, memoryview]]:
        return ((bytes(key), value) for key, value in self._handle.cursor(self._tables[table]))

    def count(self, table: Table) -> int:
        return self._handle.stat(self._tables[table])["entries"]


class Store:
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            os.makedirs(path, mode=0o700, exist_ok=True)
            self._env = lmdb.open(
                path, map_size=FIRST_MAP_SIZE, max_dbs=32, max_readers=MAX_READERS, mode=0o600, lib_version=0
            )
            self._tables = {table: self._env.open_db(table.encode()) for table in Table}
        except (OSError, lmdb.Error) as error:
            raise StoreError(f"cannot open the store {path}: {error}") from error
        self._env.reader_check()
        self._check_format()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._env.close()

    def read(self) -> Transaction:
        """Use it in a `with`, and never across an `await`."""
        return Transaction(self._begin(write=False), self._tables)

    def write(self, change: Callable[[Transaction], T]) -> T:
        """Commits all of `change` or nothing. Calls it again if the map has to grow."""
        while True:
            try:
                with self._begin(write=True) as handle:
                    return change(Transaction(handle, self._tables))
            except lmdb.MapFullError:
                self._env.set_mapsize(2 * self._env.info()["map_size"])
            except lmdb.Error as error:
                raise StoreError(f"cannot write to the store {self.path}: {error}") from error

    def _begin(self, write: bool) -> lmdb.Transaction:
        while True:
            try:
                return self._env.begin(write=write, buffers=True)
            except lmdb.MapResizedError:
                self._env.set_mapsize(0)

    def _check_format(self) -> None:
        with self.read() as transaction:
            record = transaction.get(Table.META, b"format")
            version = None if record is None else msgpack.unpackb(record)
        if version is None:
            self.write(lambda new: new.put(Table.META, b"format", msgpack.packb(FORMAT_VERSION)))
        elif version != FORMAT_VERSION:
            self.close()
            raise StoreError(f"the store {self.path} has format {version}: upgrade milterd to read it")
