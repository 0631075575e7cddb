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
from milterd.store.state import read_meta, read_status, write_meta
from milterd.store.versions import HUB_PROGRESS, Versions, read_versions, write_versions


class Progress(NamedTuple):
    models: int = 0  # the number of the last row that was taken
    shares: int = 0
    log_row: tuple[int, bytes] = (0, b"")  # the latest row of the hub's log that this store has seen
    at: float = 0.0  # when it last exchanged anything with the hub


def read_progress(transaction: Transaction) -> Progress:
    return Progress(*read_meta(transaction, HUB_PROGRESS, ()))


def note_progress(
    transaction: Transaction, log_row: tuple[int, bytes] = (0, b""), models: int = 0, shares: int = 0
) -> None:
    progress = read_progress(transaction)
    numbers = max(progress.models, models), max(progress.shares, shares)
    write_meta(transaction, HUB_PROGRESS, Progress(*numbers, max(progress.log_row, log_row), time.time()))


def join(store: Store) -> Progress:
    """From here on the store notes its changes, whether or not the hub is up."""
    with store.read() as transaction:
        if transaction.has(Table.META, HUB_PROGRESS.encode()):
            return read_progress(transaction)
    return _start_over(store, Progress())


def checked_progress(hub: Hub, store: Store) -> Progress:
    progress = join(store)
    return progress if is_in_log(hub, progress) else _start_over(store, progress)


def is_in_log(hub: Hub, progress: Progress) -> bool:
    query = "SELECT 1 FROM milterd_log WHERE seq = %s AND token = %s"
    return not progress.log_row[0] or bool(hub.run(query, *progress.log_row))


def _start_over(store: Store, old: Progress) -> Progress:
    """Every model is to be taken again, and all that this host has learned is to be offered."""

    def start_over(transaction: Transaction) -> Progress:
        if read_progress(transaction) == old:  # or another process has done it
            write_meta(transaction, HUB_PROGRESS, Progress())
            rules.start_over(transaction)
            for owner in {*transaction.keys(Table.STATUSES), *transaction.keys(Table.VERSIONS)}:
                versions, standing = read_versions(transaction, owner), read_status(transaction, owner)
                if standing.revision and not versions.ids:
                    versions = Versions((standing.revision.to_bytes(8),), standing.fit.at)
                write_versions(transaction, owner, versions, unsent=bool(versions.ids))
        return read_progress(transaction)

    return store.write(start_over)
