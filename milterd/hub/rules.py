"""Carries allow and block rules between hosts. `store/rules.py` says which of two changes wins.

Rows are numbered by the hub's one clock, like models: see `progress.py`.
"""

import os
from functools import partial
from itertools import islice

from milterd.hub.connection import CHANNEL, Hub
from milterd.hub.progress import checked_progress, note_progress
from milterd.store import rules
from milterd.store.database import Store, Transaction
from milterd.store.rules import RuleChange

PAGE = 10_000  # rows for each commit

TABLES = """
    CREATE TABLE IF NOT EXISTS milterd_rules (
        key bytea PRIMARY KEY CHECK (length(key) <= 510 AND position('\\x00' IN key) > 0),
        seq bigint NOT NULL UNIQUE, action text CHECK (action IN ('allow', 'block', 'reject')),
        changed float8 NOT NULL
    )
"""
PUT = """
    INSERT INTO milterd_rules AS r
    SELECT key, %s + number, action, changed
    FROM unnest(%b::bytea[], %b::text[], %b::float8[]) WITH ORDINALITY AS t (key, action, changed, number)
    ON CONFLICT (key) DO UPDATE SET (seq, action, changed) = (excluded.seq, excluded.action, excluded.changed)
    WHERE excluded.changed > r.changed
"""
VOID = "DELETE FROM milterd_rules WHERE key > %b AND key < %b AND changed <= %s"
ROWS = f"SELECT seq, key, action, changed FROM milterd_rules WHERE seq > %s ORDER BY seq LIMIT {PAGE}"


def take_rules(hub: Hub, store: Store) -> None:
    """Copies the hub's new rules into the store, and writes nothing to the hub."""
    while True:
        with store.read() as transaction:
            taken = rules.last_taken(transaction)
        if not (rows := hub.run(ROWS, taken)):
            return
        [log_row] = hub.run("SELECT seq, token FROM milterd_log ORDER BY seq DESC LIMIT 1")
        changes = [RuleChange(*row[1:]) for row in rows]
        store.write(partial(_take, changes, taken, rows[-1][0], log_row))


def send_rules(hub: Hub, store: Store) -> None:
    while True:
        with store.read() as transaction:
            changes = list(islice(rules.unsent_changes(transaction), PAGE))
        if not changes:
            return
        checked_progress(hub, store)
        with hub.transaction():
            [(clock,)] = hub.run("UPDATE milterd_hub SET clock = clock + %s RETURNING clock", len(changes))
            hub.run(PUT, clock - len(changes), *map(list, zip(*changes, strict=True)))
            for key, _, at in changes:
                if key.endswith(b"\0"):
                    hub.run(VOID, key, key[:-1] + b"\1", at)
            hub.run("INSERT INTO milterd_log VALUES (%s, %s)", clock, token := os.urandom(8))
            hub.run(f"NOTIFY {CHANNEL}")
        store.write(partial(_note_sent, changes, (clock, token)))


def _take(
    changes: list[RuleChange], taken: int, reached: int, log_row: tuple[int, bytes], transaction: Transaction
) -> None:
    if rules.last_taken(transaction) == taken:  # or another process has got ahead
        rules.take_changes(transaction, changes, reached)
        note_progress(transaction, log_row)


def _note_sent(changes: list[RuleChange], log_row: tuple[int, bytes], transaction: Transaction) -> None:
    rules.note_sent(transaction, changes)
    note_progress(transaction, log_row)
