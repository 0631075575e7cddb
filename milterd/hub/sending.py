"""Writes owners' states to the hub, each only if it has grown out of the one that the hub has."""

import os
from collections.abc import Collection, Sequence
from functools import partial

import msgpack
from xxhash import xxh3_64_digest

from milterd.hub.connection import CHANNEL, Hub
from milterd.hub.progress import note_progress
from milterd.store.database import Store, Table, Transaction
from milterd.store.state import read_ledger, read_packed_terms, terms_key
from milterd.store.versions import Versions, read_versions

TERMS_A_STATEMENT = 2000
LOGGED = 10_000_000  # changes; a host that has missed more takes every model again
STATE = (Table.STATUSES, Table.LEDGERS, Table.PREVIOUS, Table.SHARES)

# Locks each row, present or not, in one order for all hosts.
LOCK = """
    INSERT INTO milterd_states (owner) SELECT unnest(%b::bytea[])
    ON CONFLICT (owner) DO UPDATE SET lineage = milterd_states.lineage RETURNING owner, lineage
"""
PUT_STATE = """
    UPDATE milterd_states SET lineage = %b, standing = %b, ledger = %b, previous = %b, shares = %b
    WHERE owner = %b
"""
PUT_MODEL = """
    INSERT INTO milterd_models AS m VALUES (%b, %b, %b, %b, %b, %b, %b) ON CONFLICT (owner) DO UPDATE
    SET (seq, version, changed, erased, checksum, model) = (
        excluded.seq, excluded.version, excluded.changed, excluded.erased, excluded.checksum, excluded.model
    )
"""


def push(hub: Hub, store: Store, owners: Collection[bytes]) -> list[bytes]:
    """In one transaction. Returns the owners that another host has changed meanwhile."""
    with hub.transaction():
        theirs = {owner: Versions.unpack(record) for owner, record in hub.run(LOCK, sorted(owners))}
        with store.read() as transaction:  # after the lock, so that it is no older than a rival's
            ours = {owner: read_versions(transaction, owner) for owner in owners}
            sent = {owner: versions for owner, versions in ours.items() if versions.includes(theirs[owner])}
            new = [owner for owner in sent if ours[owner].newest != theirs[owner].newest]
            for owner in new:
                _put_state(hub, transaction, owner, ours[owner])
            log_row = _put_models(hub, transaction, new) if new else _last_log_row(hub)
    store.write(partial(_note_sent, sent, log_row))
    return [owner for owner in owners if owner not in sent]


def _put_state(hub: Hub, transaction: Transaction, owner: bytes, versions: Versions) -> None:
    hub.run(PUT_STATE, msgpack.packb(versions), *(transaction.get(table, owner) for table in STATE), owner)
    needed = {
        terms_key(owner, content): content for content in read_ledger(transaction, owner).needed_terms()
    }
    span = terms_key(owner, 0), terms_key(owner, 2**64 - 1)
    stored = {key for (key,) in hub.run("SELECT key FROM milterd_terms WHERE key BETWEEN %b AND %b", *span)}
    if surplus := stored - needed.keys():
        hub.run("DELETE FROM milterd_terms WHERE key = ANY(%b)", list(surplus))
    missing = sorted(needed.keys() - stored)
    for start in range(0, len(missing), TERMS_A_STATEMENT):
        keys = missing[start : start + TERMS_A_STATEMENT]
        terms = [read_packed_terms(transaction, owner, needed[key]) for key in keys]
        hub.run("INSERT INTO milterd_terms SELECT * FROM unnest(%b::bytea[], %b::bytea[])", keys, terms)
    if not transaction.has(Table.STATUSES, owner):
        hub.run("DELETE FROM milterd_visits WHERE owner = %b", owner)


def _put_models(hub: Hub, transaction: Transaction, owners: Sequence[bytes]) -> tuple[int, bytes]:
    """Comes last, since every other publisher waits from the clock's update until the commit."""
    [(clock,)] = hub.run("UPDATE milterd_hub SET clock = clock + %s RETURNING clock", len(owners))
    rows = []
    for seq, owner in enumerate(owners, clock - len(owners) + 1):
        versions, model = read_versions(transaction, owner), transaction.get(Table.MODELS, owner)
        checksum = model and xxh3_64_digest(model)
        rows.append((owner, seq, versions.newest, versions.changed, versions.erased, checksum, model))
    hub.run_for_each(PUT_MODEL, rows)
    token = os.urandom(8)
    hub.run("INSERT INTO milterd_log VALUES (%s, %s)", clock, token)
    hub.run(f"DELETE FROM milterd_log WHERE seq < {clock - LOGGED}; NOTIFY {CHANNEL}")
    return clock, token


def _last_log_row(hub: Hub) -> tuple[int, bytes]:
    return max(hub.run("SELECT seq, token FROM milterd_log ORDER BY seq DESC LIMIT 1"), default=(0, b""))


def _note_sent(sent: dict[bytes, Versions], log_row: tuple[int, bytes], transaction: Transaction) -> None:
    for owner, versions in sent.items():
        if read_versions(transaction, owner) == versions:
            transaction.delete(Table.UNSENT, owner)
    note_progress(transaction, log_row)
