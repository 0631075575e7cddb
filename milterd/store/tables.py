"""The store's tables, and a transaction on them.

Each value ends in a checksum, which is tested as the value is read. docs/store.md lists the records.
"""

from collections.abc import Iterator
from enum import StrEnum
from typing import Self

import lmdb
from xxhash import xxh3_64_digest

from milterd.core.models.types import Model
from milterd.store.files import DamagedError
from milterd.store.records import is_outdated, unpack_model

MAX_TABLES = 32
MAX_KEPT_MODELS = 32  # views of the map, for the site and the recipients of the moment
SITE = b"\0site"  # the site's key, in tables that are keyed by mailbox
FORMAT = b"format"  # the one record without a checksum, so that every release can read it
CHECKSUM = 8  # bytes, after each value


class Table(StrEnum):
    META = "meta"
    MODELS = "models"  # what is served, by mailbox or SITE
    PREVIOUS = "previous"  # what `rollback` returns to
    STATUSES = "standings"
    LEDGERS = "ledgers"
    TERMS = "terms"  # by owner and message
    SHARES = "shares"  # the labels that a mailbox offers the site
    SCANS = "scans"  # which of this host's files have been read
    VERSIONS = "lineages"  # this and the next are empty without a hub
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
        self._handle, self.tables, self.path, self._models = handle, tables, path, models

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._handle.abort()
        if isinstance(error, lmdb.Error):
            raise self.damage(str(error)) from error

    def damage(self, cause: str) -> DamagedError:
        return DamagedError(self.path, cause)

    def get(self, table: Table, key: bytes) -> memoryview | None:
        value = self._handle.get(key, None, self.tables[table])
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
        model = None if record is None or is_outdated(record) else unpack_model(record)
        if self._models is not None:
            if len(self._models) >= MAX_KEPT_MODELS:
                self._models.clear()
            self._models[key] = model
        return model

    def check_site(self) -> None:
        if (value := self._handle.get(SITE, None, self.tables[Table.MODELS])) is not None:
            self._checked(Table.MODELS, SITE, value)

    def has(self, table: Table, key: bytes) -> bool:
        return self._handle.get(key, None, self.tables[table]) is not None

    def has_any(self, table: Table, keys: list[bytes]) -> bool:
        return bool(self._handle.cursor(self.tables[table]).getmulti(keys))

    def put(self, table: Table, key: bytes, value: bytes) -> None:
        sealed = value if key == FORMAT and table is Table.META else value + xxh3_64_digest(value)
        self._handle.put(key, sealed, db=self.tables[table])

    def delete(self, table: Table, key: bytes) -> bool:
        return self._handle.delete(key, db=self.tables[table])

    def delete_prefix(self, table: Table, prefix: bytes) -> None:
        cursor = self._handle.cursor(self.tables[table])
        while cursor.set_range(prefix) and bytes(cursor.key()).startswith(prefix):
            cursor.delete()

    def clear(self, table: Table) -> None:
        self._handle.drop(self.tables[table], delete=False)

    def keys(self, table: Table) -> Iterator[bytes]:
        return map(bytes, self._handle.cursor(self.tables[table]).iternext(keys=True, values=False))

    def items(self, table: Table, prefix: bytes = b"") -> Iterator[tuple[bytes, memoryview]]:
        cursor = self._handle.cursor(self.tables[table])
        for found, value in cursor if cursor.set_range(prefix) else ():
            if not (key := bytes(found)).startswith(prefix):
                return
            yield key, self._checked(table, key, value)

    def count(self, table: Table) -> int:
        return self._handle.stat(self.tables[table])["entries"]

    def _checked(self, table: Table, key: bytes, value: bytes | memoryview) -> memoryview:
        view = memoryview(value)
        if xxh3_64_digest(content := view[:-CHECKSUM]) == view[-CHECKSUM:]:
            return content
        if key == FORMAT and table is Table.META:
            return view
        raise self.damage(f"a record in its table '{table}' fails its checksum")
