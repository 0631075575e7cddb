"""How far this store has followed the hub, and whether the hub still has the same past.

Publishers number their rows while they hold the lock on the hub's one clock row, so numbers become
visible in order, and "all rows above N" skips none. Each commit also logs a random token. A hub
that has been restored or replaced lacks the last token that this store saw.
"""

import time
from typing import NamedTuple

from milterd.hub.connection import Hub
from milterd.store import rules
from milterd.store.database import Store, Table, Transaction
from milterd.store.lineage import JOINED, Lineage, read_lineage, write_lineage
from milterd.store.state import read_meta, read_status, write_meta


class Position(NamedTuple):
    models: int = 0  # the number of the last row that was taken
    shares: int = 0
    mark: tuple[int, bytes] = (0, b"")  # the latest row of the hub's log that this store has seen
    at: float = 0.0  # when it last exchanged anything with the hub


def read_position(transaction: Transaction) -> Position:
    return Position(*read_meta(transaction, JOINED, ()))


def advance(
    transaction: Transaction, mark: tuple[int, bytes] = (0, b""), models: int = 0, shares: int = 0
) -> None:
    position = read_position(transaction)
    numbers = max(position.models, models), max(position.shares, shares)
    write_meta(transaction, JOINED, Position(*numbers, max(position.mark, mark), time.time()))


def join(store: Store) -> Position:
    """From here on the store notes its changes, whether or not the hub is up."""
    with store.read() as transaction:
        if transaction.has(Table.META, JOINED.encode()):
            return read_position(transaction)
    return _start_over(store, Position())


def checked_position(hub: Hub, store: Store) -> Position:
    position = join(store)
    return position if is_in_log(hub, position) else _start_over(store, position)


def is_in_log(hub: Hub, position: Position) -> bool:
    query = "SELECT 1 FROM milterd_log WHERE seq = %s AND token = %s"
    return not position.mark[0] or bool(hub.run(query, *position.mark))


def _start_over(store: Store, old: Position) -> Position:
    """Every model is to be taken again, and all that this host has learned is to be offered."""

    def start_over(transaction: Transaction) -> Position:
        if read_position(transaction) == old:  # or another process has done it
            write_meta(transaction, JOINED, Position())
            rules.start_over(transaction)
            for owner in {*transaction.keys(Table.STANDINGS), *transaction.keys(Table.LINEAGES)}:
                lineage, standing = read_lineage(transaction, owner), read_status(transaction, owner)
                if standing.revision and not lineage.versions:
                    lineage = Lineage((standing.revision.to_bytes(8),), standing.fit.at)
                write_lineage(transaction, owner, lineage, unsent=bool(lineage.versions))
        return read_position(transaction)

    return store.write(start_over)
