"""Copies the hub's new models into the store. It reads no learning state, and writes nothing to the hub."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from milterd.hub import schema
from milterd.hub.connection import Hub
from milterd.hub.inspection import flaw_in
from milterd.hub.progress import Progress, checked_progress, note_progress, read_progress
from milterd.store.database import SITE, Store, Table, Transaction
from milterd.store.records import is_outdated
from milterd.store.state import erase, name_of, read_ledger
from milterd.store.versions import Versions, read_versions, write_versions

PAGE = 500  # rows for each local commit
ROWS = "SELECT seq, owner, version, changed, erased, checksum, model FROM milterd_models WHERE seq > %s"


class Published(NamedTuple):
    seq: int
    owner: bytes
    version: bytes
    changed: float
    erased: float
    checksum: bytes | None
    model: bytes | None


def take_page(hub: Hub, store: Store, report: Callable[[str], None]) -> bool:
    """Returns whether there may be more."""
    if not schema.version_of(hub):
        return False
    progress = checked_progress(hub, store)
    with hub.transaction(snapshot=True):
        log_row = hub.run(
            "SELECT seq, token FROM milterd_log WHERE seq > %s ORDER BY seq DESC LIMIT 1", progress.models
        )
        rows = list(map(Published._make, hub.run(f"{ROWS} ORDER BY seq LIMIT {PAGE}", progress.models)))
        if not rows:
            return False
        reached, more = rows[-1].seq, len(rows) == PAGE
        if more and not progress.models:  # personal models are of no use without the site's
            rows += map(Published._make, hub.run(f"{ROWS} AND owner = %s", reached, SITE))
    sound = [row for row in rows if _is_sound(row, report)]
    taken = store.write(partial(_take, sound, progress, reached, log_row[0] if log_row else progress.log_row))
    return more or not taken


def _is_sound(row: Published, report: Callable[[str], None]) -> bool:
    flaw = row.model is not None and flaw_in(row.model, row.owner == SITE, row.checksum)
    if flaw:
        report(f"refused the hub's model for {name_of(row.owner)}, and kept the old one: {flaw}")
    return not flaw


def _take(
    rows: Sequence[Published],
    old: Progress,
    reached: int,
    log_row: tuple[int, bytes],
    transaction: Transaction,
) -> bool:
    if read_progress(transaction).models != old.models:
        return False  # another process has got ahead
    for row in rows:
        ours = read_versions(transaction, row.owner)
        if row.version in ours.ids[1:] or max(row.changed, row.erased) < ours.erased:
            continue  # this host knows something newer
        if row.erased > ours.erased and not _has_news(transaction, row):
            erase(transaction, row.owner)
            write_versions(transaction, row.owner, Versions(erased=row.erased), unsent=False)
        _put_model(transaction, row.owner, row.model)
    note_progress(transaction, log_row, models=reached)
    return True


def _put_model(transaction: Transaction, owner: bytes, model: bytes | None) -> None:
    """An outdated one cannot be served, so it takes the place of none that can."""
    if model is None:
        transaction.delete(Table.MODELS, owner)
        transaction.delete(Table.OUTDATED, owner)
    elif not is_outdated(model):
        transaction.put(Table.MODELS, owner, model)
        transaction.delete(Table.OUTDATED, owner)
    elif transaction.model(owner) is None:
        transaction.put(Table.MODELS, owner, model)
        transaction.put(Table.OUTDATED, owner, b"")


def _has_news(transaction: Transaction, row: Published) -> bool:
    """What this host has learned since the user was forgotten is left for the merge."""
    return transaction.has(Table.UNSENT, row.owner) and any(
        entry.changed > row.erased for entry in read_ledger(transaction, row.owner).entries.values()
    )
