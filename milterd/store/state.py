"""What a mailbox or the site has learned, and `commit`, the one place that changes it.

An owner is a mailbox's key or SITE. A change is worked out from a snapshot with no lock held, and
is committed only if the owner's revision is still the snapshot's. Table.SCANS describes this
host's files; the owner's other records mean the same on any host.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgpack
import numpy as np
from xxhash import xxh3_128_digest

from milterd.core.arrays import Terms
from milterd.core.ledger import Entry, Ledger, Undo
from milterd.core.sharing import Label
from milterd.store.database import Store, StoreError, Table, Transaction
from milterd.store.lineage import note_change

STORED_TERM = np.dtype("<u4")
MISSING_TERMS = "the terms of a remembered message are missing"
OWNED = (Table.MODELS, Table.PREVIOUS, Table.STANDINGS, Table.LEDGERS, Table.SHARES, Table.SCANS)


class Fit(NamedTuple):
    """How a model came about."""

    at: float = 0.0
    counts: Sequence[int] = ()  # its lessons, by Evidence
    recipe: str = ""  # the settings that it depends on
    basis: int = 0  # a hash of what it was fitted from, other than the owner's ledger
    users: int = 0  # whose labels it shares in


class Standing(NamedTuple):
    """The small record that says what an owner's model rests on."""

    revision: int = 0
    fit: Fit = Fit()
    previous: Fit | None = None  # of the model that `rollback` returns to
    waiting: int = 0  # changes to the ledger since the last attempt at a fit
    held: str | None = None  # why the last new model was held back
    barred: Sequence[tuple[float, float]] = ()  # spans that were undone; the site shuns their labels


class Change(NamedTuple):
    owner: bytes
    revision: int  # of the snapshot
    standing: Standing | None = None  # None leaves all but the records of Table.SCANS alone
    records: Mapping[Table, bytes | None] = {}  # None deletes one
    new_terms: Mapping[int, Terms] = {}
    dropped_terms: Iterable[int] = ()
    corrections: Sequence[int] = (0, 0)  # to ham, to spam
    erase: bool = False


def unpack(record: bytes | memoryview) -> Any:
    return msgpack.unpackb(record, use_list=False, strict_map_key=False)


def read_meta(transaction: Transaction, name: str, default: Any = None) -> Any:
    record = transaction.get(Table.META, name.encode())
    return default if record is None else unpack(record)


def write_meta(transaction: Transaction, name: str, value: object) -> None:
    transaction.put(Table.META, name.encode(), msgpack.packb(value))


def read_standing(transaction: Transaction, owner: bytes) -> Standing:
    return unpack_standing(transaction.get(Table.STANDINGS, owner))


def unpack_standing(record: bytes | memoryview | None) -> Standing:
    if record is None:
        return Standing()
    revision, fit, previous, *rest = unpack(record)
    return Standing(revision, Fit(*fit), previous and Fit(*previous), *rest)


def read_ledger(transaction: Transaction, owner: bytes) -> Ledger:
    return unpack_ledger(transaction.get(Table.LEDGERS, owner))


def unpack_ledger(record: bytes | memoryview | None) -> Ledger:
    keys, entries, unfitted, fitted = ((), (), {}, {}) if record is None else unpack(record)
    return Ledger(dict(zip(keys, map(Entry._make, entries), strict=True)), _undo(unfitted), _undo(fitted))


def _undo(stored: Mapping[int, Any]) -> Undo:
    return {key: entry and Entry._make(entry) for key, entry in stored.items()}


def pack_ledger(ledger: Ledger) -> bytes:
    columns = list(ledger.entries), list(ledger.entries.values())
    return bytes(msgpack.packb((*columns, ledger.unfitted, ledger.fitted)))


def read_shares(transaction: Transaction) -> Iterator[tuple[bytes, list[Label]]]:
    return ((owner, list(map(Label._make, unpack(r)))) for owner, r in transaction.items(Table.SHARES))


def terms_key(owner: bytes, content: int) -> bytes:
    return xxh3_128_digest(owner) + content.to_bytes(8)


def read_terms(transaction: Transaction, owner: bytes, content: int) -> Terms:
    """A copy, which outlives the transaction."""
    record = transaction.get(Table.TERMS, terms_key(owner, content))
    if record is None:
        raise transaction.damage(MISSING_TERMS)
    return np.frombuffer(bytes(record), STORED_TERM)


def read_all_terms(transaction: Transaction, owner: bytes) -> dict[int, Terms]:
    """Copies, by content id. One pass is quicker than looking each up."""
    records = transaction.items(Table.TERMS, xxh3_128_digest(owner))
    return {int.from_bytes(key[-8:]): np.frombuffer(record.tobytes(), STORED_TERM) for key, record in records}


def check_scheme(transaction: Transaction, scheme: str) -> None:
    if (stored := read_meta(transaction, "scheme", scheme)) != scheme:
        raise StoreError(
            f"the store {transaction.path} holds terms of the scheme '{stored}', but the configured method"
            f" needs '{scheme}': set 'method' back, or train a new store"
        )


def commit(store: Store, changes: Sequence[Change], scheme: str) -> list[bool]:
    """In one transaction. False for each change that another process got ahead of."""
    if not changes:
        return []
    return store.write(lambda transaction: [apply_change(transaction, each, scheme) for each in changes])


def apply_change(transaction: Transaction, change: Change, scheme: str) -> bool:
    owner = change.owner
    if read_standing(transaction, owner).revision != change.revision:
        return False
    if change.erase:
        erase(transaction, owner)
    if change.erase or change.standing:
        note_change(transaction, owner, change.erase)
    if change.standing:
        revision = int.from_bytes(os.urandom(8))  # a counter would repeat after `forget` or `restore`
        transaction.put(Table.STANDINGS, owner, msgpack.packb(change.standing._replace(revision=revision)))
    for table, record in change.records.items():
        if record is None:
            transaction.delete(table, owner)
        else:
            transaction.put(table, owner, record)
    _apply_terms(transaction, change, scheme)
    if any(change.corrections):
        so_far = read_meta(transaction, "corrections", (0, 0))
        write_meta(transaction, "corrections", [sum(n) for n in zip(so_far, change.corrections, strict=True)])
    return True


def erase(transaction: Transaction, owner: bytes) -> None:
    for table in OWNED:
        transaction.delete(table, owner)
    transaction.delete_prefix(Table.TERMS, xxh3_128_digest(owner))


def _apply_terms(transaction: Transaction, change: Change, scheme: str) -> None:
    if change.new_terms:
        check_scheme(transaction, scheme)
        write_meta(transaction, "scheme", scheme)
    for content in change.dropped_terms:
        transaction.delete(Table.TERMS, terms_key(change.owner, content))
    for content in sorted(change.new_terms):
        record = change.new_terms[content].astype(STORED_TERM, copy=False).tobytes()
        transaction.put(Table.TERMS, terms_key(change.owner, content), record)
