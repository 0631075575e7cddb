"""What a mailbox or the site has learned, and `commit`, the one place that changes it.

An owner is a mailbox's key or SITE. A change is worked out from a snapshot with no lock held, and
is committed only if the owner's revision is still the snapshot's. Table.SCANS describes this
host's files; the owner's other records mean the same on any host.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import starmap
from typing import Any, NamedTuple

import msgpack
import numpy as np
from xxhash import xxh3_128_digest

from milterd.core.arrays import Terms
from milterd.core.ledger import Ledger, Undo
from milterd.core.sharing import PlainLabel
from milterd.core.sightings import Entry
from milterd.store.database import SITE, Store, StoreError, Table, Transaction
from milterd.store.records import is_outdated
from milterd.store.rules import erase_rules
from milterd.store.versions import Versions, note_change, read_versions, write_versions

STORED_TERM = np.dtype("<u4")
ERASED = "erased"  # in Table.META: how many users, so that `backup` can tell this from a loss
MISSING_TERMS = "the terms of a remembered message are missing"
LEARNING_STATE = (Table.PREVIOUS, Table.STATUSES, Table.LEDGERS)
OWNED = (*LEARNING_STATE, Table.MODELS, Table.SHARES, Table.SCANS, Table.OUTDATED)


class Fit(NamedTuple):
    """How a model came about."""

    at: float = 0.0
    counts: Sequence[int] = ()  # its lessons, by Evidence
    recipe: str = ""  # the settings that it depends on
    basis: int = 0  # a hash of what it was fitted from, other than the owner's ledger
    users: int = 0  # whose labels it shares in


class ModelStatus(NamedTuple):
    """The small record that says what an owner's model rests on."""

    revision: int = 0
    fit: Fit = Fit()
    previous: Fit | None = None  # of the model that `rollback` returns to
    waiting: int = 0  # changes to the ledger since the last attempt at a fit
    held: str | None = None  # why the last new model was held back
    barred: Sequence[tuple[float, float]] = ()  # spans that were undone; the site shuns their labels
    is_urgent: bool = False  # a correction is among what is waiting


class Merge(NamedTuple):
    """What a change that takes in the hub's copy does to the owner's versions."""

    before: Versions
    after: Versions
    unsent: bool


class Change(NamedTuple):
    owner: bytes
    revision: int  # of the snapshot
    status: ModelStatus | None = None  # None leaves all but the records of Table.SCANS alone
    records: Mapping[Table, bytes | None] = {}  # None deletes one
    new_terms: Mapping[int, bytes] = {}  # as from `pack_terms`
    dropped_terms: Iterable[int] = ()
    corrections: Sequence[int] = (0, 0)  # to ham, to spam
    erase: bool = False
    merge: Merge | None = None


def name_of(owner: bytes) -> str:
    return "the site" if owner == SITE else owner.decode(errors="replace")


def unpack(record: bytes | memoryview) -> Any:
    return msgpack.unpackb(record, use_list=False, strict_map_key=False)


def read_meta(transaction: Transaction, name: str, default: Any = None) -> Any:
    record = transaction.get(Table.META, name.encode())
    return default if record is None else unpack(record)


def write_meta(transaction: Transaction, name: str, value: object) -> None:
    transaction.put(Table.META, name.encode(), msgpack.packb(value))


def read_status(transaction: Transaction, owner: bytes) -> ModelStatus:
    return unpack_status(transaction.get(Table.STATUSES, owner))


def unpack_status(record: bytes | memoryview | None) -> ModelStatus:
    if record is None:
        return ModelStatus()
    revision, fit, previous, *rest = unpack(record)
    return ModelStatus(revision, Fit(*fit), previous and Fit(*previous), *rest)


def read_lesson_counts(transaction: Transaction) -> Iterator[tuple[bytes, Sequence[int]]]:
    """Every owner's `fit.counts`, in a third of the time that their whole statuses would take."""
    fit, counts = ModelStatus._fields.index("fit"), Fit._fields.index("counts")
    return ((owner, unpack(record)[fit][counts]) for owner, record in transaction.items(Table.STATUSES))


def read_ledger(transaction: Transaction, owner: bytes) -> Ledger:
    return unpack_ledger(transaction.get(Table.LEDGERS, owner))


def unpack_ledger(record: bytes | memoryview | None) -> Ledger:
    keys, entries, unfitted, fitted = ((), (), {}, {}) if record is None else unpack(record)
    return Ledger(dict(zip(keys, starmap(Entry, entries), strict=True)), _undo(unfitted), _undo(fitted))


def _undo(stored: Mapping[int, Any]) -> Undo:
    return {key: entry and Entry(*entry) for key, entry in stored.items()}


def pack_ledger(ledger: Ledger) -> bytes:
    columns = list(ledger.entries), list(ledger.entries.values())
    return bytes(msgpack.packb((*columns, ledger.unfitted, ledger.fitted)))


def read_shares(transaction: Transaction) -> Iterator[tuple[bytes, Sequence[PlainLabel]]]:
    return ((owner, unpack(record)) for owner, record in transaction.items(Table.SHARES))


def terms_key(owner: bytes, content: int) -> bytes:
    return xxh3_128_digest(owner) + content.to_bytes(8)


def pack_terms(terms: Terms, sender: bytes) -> bytes:
    """The terms, and then any hashes of the sender. Their length comes last, and makes the record's odd."""
    trailer = sender + bytes(-len(sender) % 4) + len(sender).to_bytes(3) if sender else b""
    return terms.astype(STORED_TERM, copy=False).tobytes() + trailer


def unpack_terms(record: bytes) -> tuple[Terms, bytes]:
    if len(record) % 4 == 0:
        return np.frombuffer(record, STORED_TERM), b""
    size = int.from_bytes(record[-3:])
    count = (len(record) - 3 - size) // 4
    return np.frombuffer(record, STORED_TERM, count), record[4 * count : 4 * count + size]


def read_packed_terms(transaction: Transaction, owner: bytes, content: int) -> bytes:
    record = transaction.get(Table.TERMS, terms_key(owner, content))
    if record is None:
        raise transaction.damage(MISSING_TERMS)
    return bytes(record)


def read_terms(transaction: Transaction, owner: bytes, content: int) -> Terms:
    """A copy, which outlives the transaction."""
    return unpack_terms(read_packed_terms(transaction, owner, content))[0]


def read_all_packed_terms(transaction: Transaction, owner: bytes) -> dict[int, bytes]:
    """By identity. One pass is quicker than looking each up."""
    records = transaction.items(Table.TERMS, xxh3_128_digest(owner))
    return {int.from_bytes(key[-8:]): record.tobytes() for key, record in records}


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
    if read_status(transaction, owner).revision != change.revision:
        return False
    if change.merge and read_versions(transaction, owner) != change.merge.before:
        return False
    if change.erase:
        erase(transaction, owner)
    if change.erase and not change.merge:  # the host that forgot the user has sent this by itself
        erase_rules(transaction, owner)
    if change.merge:
        write_versions(transaction, owner, change.merge.after, change.merge.unsent)
    elif change.erase or change.status:
        note_change(transaction, owner, change.erase)
    if change.status:
        revision = int.from_bytes(os.urandom(8))  # a counter would repeat after `forget` or `restore`
        transaction.put(Table.STATUSES, owner, msgpack.packb(change.status._replace(revision=revision)))
    for table, record in change.records.items():
        if record is None:
            transaction.delete(table, owner)
        else:
            transaction.put(table, owner, record)
    if change.status:
        _note_if_outdated(transaction, owner)
    _apply_terms(transaction, change, scheme)
    if any(change.corrections):
        so_far = read_meta(transaction, "corrections", (0, 0))
        write_meta(transaction, "corrections", [sum(n) for n in zip(so_far, change.corrections, strict=True)])
    return True


def erase(transaction: Transaction, owner: bytes) -> None:
    if transaction.has(Table.STATUSES, owner) or transaction.has(Table.MODELS, owner):
        write_meta(transaction, ERASED, read_meta(transaction, ERASED, 0) + 1)
    for table in OWNED:
        transaction.delete(table, owner)
    transaction.delete_prefix(Table.TERMS, xxh3_128_digest(owner))


def leave_to_hub(transaction: Transaction, owner: bytes) -> None:
    """Drops what is needed only to learn for this mailbox, if the hub has it and the mail is elsewhere."""
    if transaction.has(Table.UNSENT, owner) or transaction.has(Table.SCANS, owner):
        return
    for table in LEARNING_STATE:
        transaction.delete(table, owner)
    transaction.delete_prefix(Table.TERMS, xxh3_128_digest(owner))
    write_versions(
        transaction, owner, Versions(erased=read_versions(transaction, owner).erased), unsent=False
    )


def _note_if_outdated(transaction: Transaction, owner: bytes) -> None:
    """A model that is fitted before the site's has been refitted must be fitted again."""
    model = transaction.get(Table.MODELS, owner)
    if model is not None and (
        is_outdated(model) or (owner != SITE and transaction.has(Table.OUTDATED, SITE))
    ):
        transaction.put(Table.OUTDATED, owner, b"")
    elif owner == SITE or not transaction.has(Table.OUTDATED, SITE):
        transaction.delete(Table.OUTDATED, owner)


def _apply_terms(transaction: Transaction, change: Change, scheme: str) -> None:
    if change.new_terms:
        check_scheme(transaction, scheme)
        write_meta(transaction, "scheme", scheme)
    for content in change.dropped_terms:
        transaction.delete(Table.TERMS, terms_key(change.owner, content))
    for content in sorted(change.new_terms):
        transaction.put(Table.TERMS, terms_key(change.owner, content), change.new_terms[content])
