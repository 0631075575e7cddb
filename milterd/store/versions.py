"""What a store that has joined a hub notes about each change, so that the hub can be told later.

A store that has never had a hub keeps none of this.
"""

import os
import time
from collections.abc import Sequence
from typing import NamedTuple, Self

import msgpack

from milterd.store.database import Table, Transaction

HUB_PROGRESS = "hub"  # in Table.META
MAX_VERSIONS = 64  # an older copy is no longer seen to be an ancestor, and is merged instead


class Versions(NamedTuple):
    """Tells whether one copy of an owner's state has grown out of another."""

    ids: Sequence[bytes] = ()  # random, newest first; none if this host has no copy
    changed: float = 0.0
    erased: float = 0.0  # when the user was last forgotten

    @classmethod
    def unpack(cls, record: bytes | memoryview | None) -> Self:
        return cls() if record is None else cls(*msgpack.unpackb(record, use_list=False))

    @property
    def newest(self) -> bytes | None:
        return self.ids[0] if self.ids else None

    def includes(self, other: "Versions") -> bool:
        return other.newest is None or other.newest in self.ids

    def continued(self, other: "Versions | None" = None) -> "Versions":
        """After a change, or a merge with another copy."""
        other = other or Versions()
        own = self.ids[: MAX_VERSIONS - min(len(other.ids), MAX_VERSIONS // 2) - 1]
        versions = tuple(dict.fromkeys((os.urandom(8), *own, *other.ids)))[:MAX_VERSIONS]
        return Versions(versions, time.time(), max(self.erased, other.erased))


def read_versions(transaction: Transaction, owner: bytes) -> Versions:
    return Versions.unpack(transaction.get(Table.VERSIONS, owner))


def write_versions(transaction: Transaction, owner: bytes, versions: Versions, unsent: bool) -> None:
    transaction.put(Table.VERSIONS, owner, msgpack.packb(versions))
    if unsent:
        transaction.put(Table.UNSENT, owner, b"")
    else:
        transaction.delete(Table.UNSENT, owner)


def note_change(transaction: Transaction, owner: bytes, erase: bool) -> None:
    if transaction.has(Table.META, HUB_PROGRESS.encode()):
        versions = read_versions(transaction, owner).continued()
        write_versions(
            transaction, owner, versions._replace(erased=versions.changed) if erase else versions, True
        )
