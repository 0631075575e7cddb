"""What a store that has joined a hub notes about each change, so that the hub can be told later.

A store that has never had a hub keeps none of this.
"""

import os
import time
from collections.abc import Sequence
from typing import NamedTuple, Self

import msgpack

from milterd.store.database import Table, Transaction

JOINED = "hub"  # in Table.META
MAX_VERSIONS = 64  # an older copy is no longer seen to be an ancestor, and is merged instead


class Lineage(NamedTuple):
    """Tells whether one copy of an owner's state has grown out of another."""

    versions: Sequence[bytes] = ()  # random, newest first; none if this host has no copy
    changed: float = 0.0
    erased: float = 0.0  # when the user was last forgotten

    @classmethod
    def unpack(cls, record: bytes | memoryview | None) -> Self:
        return cls() if record is None else cls(*msgpack.unpackb(record, use_list=False))

    @property
    def version(self) -> bytes | None:
        return self.versions[0] if self.versions else None

    def includes(self, other: "Lineage") -> bool:
        return other.version is None or other.version in self.versions

    def continued(self, other: "Lineage | None" = None) -> "Lineage":
        """After a change, or a merge with another copy."""
        other = other or Lineage()
        own = self.versions[: MAX_VERSIONS - min(len(other.versions), MAX_VERSIONS // 2) - 1]
        versions = tuple(dict.fromkeys((os.urandom(8), *own, *other.versions)))[:MAX_VERSIONS]
        return Lineage(versions, time.time(), max(self.erased, other.erased))


def read_lineage(transaction: Transaction, owner: bytes) -> Lineage:
    return Lineage.unpack(transaction.get(Table.LINEAGES, owner))


def write_lineage(transaction: Transaction, owner: bytes, lineage: Lineage, unsent: bool) -> None:
    transaction.put(Table.LINEAGES, owner, msgpack.packb(lineage))
    if unsent:
        transaction.put(Table.UNSENT, owner, b"")
    else:
        transaction.delete(Table.UNSENT, owner)


def note_change(transaction: Transaction, owner: bytes, erase: bool) -> None:
    if transaction.has(Table.META, JOINED.encode()):
        lineage = read_lineage(transaction, owner).continued()
        write_lineage(
            transaction, owner, lineage._replace(erased=lineage.changed) if erase else lineage, True
        )
