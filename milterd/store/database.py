"""Opens the store and runs transactions on its tables.

A process opens a store once, after any fork, and uses it from one thread: growing the map
ends every open transaction of that process. A store that is newer or damaged is refused before
anything is written to it.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from enum import StrEnum
from typing import Self, TypeVar

import lmdb
import msgpack
from xxhash import xxh3_64_digest

from milterd.core.models.types import Model
from milterd.store import files
from milterd.store.files import DamagedError, NewerError, StoreError
from milterd.store.records import unpack_model

__all__ = ["FORMAT_VERSION", "SITE", "Store", "StoreError", "Table", "Transaction", "key_of"]

FORMAT_VERSION = 1
FIRST_MAP_SIZE = 1 << 30
MAX_READERS = 1024
MAX_TABLES = 32
MAX_KEPT_MODELS = 32  # views of the map, for the site and the recipients of the moment
SITE = b"\0site"  # the site's key, in tables that are keyed by mailbox
FORMAT = b"format"  # the one record without a checksum, so that every release can read it
CHECKSUM = 8  # bytes, after each value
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


class Table(StrEnum):
    META = "meta"
    MODELS = "models"  # what is served, by mailbox or SITE
    PREVIOUS = "previous"  # what `rollback` returns to
    STANDINGS = "standings"
    LEDGERS = "ledgers"
    TERMS = "terms"  # by owner and message
    SHARES = "shares"  # the labels that a mailbox offers the site
    SCANS = "scans"  # which of this host's files have been read
    LINEAGES = "lineages"  # this and the next are empty without a hub
    UNSENT = "unsent"  # the owners whose last change the hub may lack
    RULES = "rules"  # which senders are allowed or blocked
    OUTDATED = "outdated"  # the owners whose models an earlier release fitted, until they are refitted


def key_of(mailbox: str) -> bytes:
    """LMDB takes keys of 1 to 511 bytes. No address may pass for the site."""
    return mailbox.replace("\0", "\\0").encode(errors="backslashreplace")[:511] or b"\0"


class Transaction:
    """Values are views of the map, and die when the transaction ends or writes."""

    def __init__(
        self,
        handle: lmdb.Transaction,
        tables: dict[Table, lmdb._Database],
        path: str,
        models: dict[bytes, Model | None] | None = None,
    ) -> None:
        self._handle, self._tables, self.path, self._models = handle, tables, path, models

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._handle.abort()
        if isinstance(error, lmdb.Error):
            raise self.damage(str(error)) from error

    def damage(self, cause: str) -> DamagedError:
        return DamagedError(self.path, cause)

    def get(self, table: Table, key: bytes) -> memoryview | None:
        value = self._handle.get(key, None, self._tables[table])
        if value is None:
            return None
        if key is SITE and table is Table.MODELS:  # too large to check for each message: see check_site
            return memoryview(value)[:-CHECKSUM]
        return self._checked(table, key, value)

    def model(self, key: bytes) -> Model | None:
        """What is served for a mailbox or the site. Its arrays are views of the map."""
        if self._models is not None and key in self._models:
            return self._models[key]
        record = self.get(Table.MODELS, key)
        model = None if record is None else unpack_model(record)
        if self._models is not None:
            if len(self._models) >= MAX_KEPT_MODELS:
                self._models.clear()
            self._models[key] = model
        return model

    def check_site(self) -> None:
        if (value := self._handle.get(SITE, None, self._tables[Table.MODELS])) is not None:
            self._checked(Table.MODELS, SITE, value)

    def has(self, table: Table, key: bytes) -> bool:
        return self._handle.get(key, None, self._tables[table]) is not None

    def put(self, table: Table, key: bytes, value: bytes) -> None:
        sealed = value if key == FORMAT and table is Table.META else value + xxh3_64_digest(value)
        self._handle.put(key, sealed, db=self._tables[table])

    def delete(self, table: Table, key: bytes) -> bool:
        return self._handle.delete(key, db=self._tables[table])

    def delete_prefix(self, table: Table, prefix: bytes) -> None:
        cursor = self._handle.cursor(self._tables[table])
        while cursor.set_range(prefix) and bytes(cursor.key()).startswith(prefix):
            cursor.delete()

    def clear(self, table: Table) -> None:
        self._handle.drop(self._tables[table], delete=False)

    def keys(self, table: Table) -> Iterator[bytes]:
        return map(bytes, self._handle.cursor(self._tables[table]).iternext(keys=True, values=False))

    def items(self, table: Table, prefix: bytes = b"") -> Iterator[tuple[bytes, memoryview]]:
        cursor = self._handle.cursor(self._tables[table])
        for found, value in cursor if cursor.set_range(prefix) else ():
            if not (key := bytes(found)).startswith(prefix):
                return
            yield key, self._checked(table, key, value)

    def count(self, table: Table) -> int:
        return self._handle.stat(self._tables[table])["entries"]

    def _checked(self, table: Table, key: bytes, value: bytes | memoryview) -> memoryview:
        view = memoryview(value)
        if xxh3_64_digest(content := view[:-CHECKSUM]) == view[-CHECKSUM:]:
            return content
        if key == FORMAT and table is Table.META:
            return view
        raise self.damage(f"a record in its table '{table}' fails its checksum")


def open_tables(env: lmdb.Environment, name: str, writable: bool) -> dict[Table, lmdb._Database]:
    """Checks the format before it opens, or makes, any other table."""
    try:
        meta = env.open_db(Table.META.encode(), create=False)
    except lmdb.NotFoundError:
        raise DamagedError(name, "it has none of milterd's tables") from None
    with env.begin() as handle:
        record = handle.get(FORMAT, b"", meta)
    try:
        version = msgpack.unpackb(record)
    except ValueError:
        version = None
    if not isinstance(version, int) or version < 1:
        raise DamagedError(name, "it has no format version")
    if version > FORMAT_VERSION:
        raise NewerError(
            f"the store {name} has format {version}, from a newer milterd, and was left as it is:"
            " upgrade milterd to read it"
        )
    return {table: env.open_db(table.encode(), create=writable) for table in Table}


def _create(data_file: str) -> None:
    """Under another name first, so that a data file which exists has always been whole."""
    scratch = files.scratch_name(data_file)
    try:
        os.close(files.create_file(scratch))
        with (
            lmdb.open(scratch, subdir=False, lock=False, max_dbs=MAX_TABLES, lib_version=0) as env,
            env.begin(write=True) as handle,
        ):
            tables = {table: env.open_db(table.encode(), txn=handle) for table in Table}
            handle.put(FORMAT, msgpack.packb(FORMAT_VERSION), db=tables[Table.META])
        files.link_unless_present(scratch, data_file)
    except lmdb.Error as error:
        raise files.write_failure(os.path.dirname(data_file), error) from error
    finally:
        files.remove_if_present(scratch)


class Store:
    def __init__(self, path: str, alone: bool = False) -> None:
        """With `alone`, no other process may have it open, now or until it is closed."""
        self.path, self.data_file = path, os.path.join(path, files.DATA)
        self._models: dict[bytes, Model | None] = {}
        self._snapshot = -1
        with ExitStack() as opened:
            try:
                self._open(opened, alone)
            except OSError as error:
                raise StoreError(f"cannot open the store {path}: {error.strerror}") from error
            except DAMAGE as error:
                raise DamagedError(path, str(error)) from error
            except lmdb.Error as error:
                raise StoreError(f"cannot open the store {path}: {error}") from error
            self._opened = opened.pop_all()

    def _open(self, opened: ExitStack, alone: bool) -> None:
        files.make_directory(self.path)
        opened.callback(os.close, files.hold_directory(self.path, alone))
        files.refuse_planted_links(self.path)
        if not os.path.lexists(self.data_file):
            _create(self.data_file)
        short = files.missing_bytes(self.data_file, self.path)
        files.prepare_lock_file(self.path)
        self._env = lmdb.open(
            self.path, map_size=FIRST_MAP_SIZE, max_dbs=MAX_TABLES, max_readers=MAX_READERS, mode=0o600
        )
        opened.callback(self._env.close)
        if short:
            self._accept_short_file()
        self._env.reader_check()
        # Opening a table waits for any writer, and py-lmdb holds the GIL meanwhile. This waits without it,
        # and adopts a map that has grown.
        self._begin(write=True).abort()
        self._tables = open_tables(self._env, self.path, writable=True)
        with self.read() as transaction:
            transaction.check_site()

    def _accept_short_file(self) -> None:
        """LMDB never writes last pages that it freed at once, so a short file may yet be whole."""
        with self._begin(write=True):  # holds other writers off
            if missing := files.missing_bytes(self.data_file, self.path):
                files.check_structure(self.data_file, self.path)
                os.truncate(self.data_file, self.size() + missing)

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
        """Commits all of `change` or nothing. Calls it again if the map has to grow."""
        self._env.reader_check()  # a killed reader's slot would keep every later page from being reused
        while True:
            try:
                with self._begin(write=True) as handle:
                    return change(Transaction(handle, self._tables, self.path))
            except lmdb.MapFullError:
                self._resize(2 * self._env.info()["map_size"])
            except DAMAGE as error:
                raise DamagedError(self.path, str(error)) from error
            except lmdb.Error as error:
                raise files.write_failure(self.path, error) from error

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

    def _begin(self, write: bool) -> lmdb.Transaction:
        while True:
            try:
                return self._env.begin(write=write, buffers=True)
            except lmdb.MapResizedError:
                self._resize(0)

    def _resize(self, size: int) -> None:
        self._snapshot = -1  # the map may move
        self._env.set_mapsize(size)
