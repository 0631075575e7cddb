"""Backup, restore and compaction. A backup is a compact LMDB file, checked before it gets its name.

A backup keeps the format of its store, and is upgraded as it is restored.
"""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import lmdb

from milterd.store import files, formats
from milterd.store.database import Purpose, Store
from milterd.store.faults import open_store
from milterd.store.files import DamagedError, LostError, NewerError, StoreError
from milterd.store.new_files import new_file, path_of
from milterd.store.state import ERASED, read_meta
from milterd.store.tables import FORMAT, MAX_TABLES, Table, Transaction


class Contents(NamedTuple):
    """Enough to tell whether a store has grown out of a backup."""

    store_id: bytes | None
    owners: int  # those that `forget` has erased included
    is_empty: bool


def backup_file(path: str) -> str:
    """A directory that holds a backup under this name is a store."""
    return os.path.join(path, files.DATA) if os.path.isdir(path) or path.endswith("/") else path


def back_up(path: str, target: str) -> None:
    """Replaces an earlier backup of this store, but no other file."""
    files.require_store(path)
    with open_store(path, Purpose.BACKUP) as store:
        os.makedirs(os.path.dirname(os.path.abspath(target)), mode=0o700, exist_ok=True)
        if os.path.lexists(target):
            _require_replaceable(store, os.path.abspath(target))
        _write_copy(store, target)


def compact(path: str) -> tuple[int, int]:
    """Returns the size before and after."""
    files.require_store(path)
    with open_store(path, Purpose.COMPACT) as store:
        before = store.size()
        _write_copy(store, store.data_file)
        return before, store.size()


def restore(path: str, source: str) -> str | None:
    """Returns the name under which it kept a data file that was damaged or too new to be written to."""
    with ExitStack() as opened:
        try:
            files.check_structure(source, source)
            backup = opened.enter_context(_reading(source, source))
            _check_records(backup)
        except DamagedError as error:
            advice = "" if files.is_lmdb(source) else ". If it is compressed, unpack it first"
            raise StoreError(
                f"the backup {source} is damaged ({error.args[1]}): nothing was restored{advice}"
            ) from None
        try:
            with open_store(path) as store:
                if os.path.samefile(source, store.data_file):
                    raise StoreError(f"{source} is the store itself, not a backup of it")
                store.check()
                store.write(lambda transaction: _copy_tables(backup, transaction))
            return None
        except (DamagedError, NewerError, LostError):
            return _replace_file(path, source)


def _require_replaceable(store: Store, target: str) -> None:
    if os.path.samefile(target, store.data_file) or not files.is_lmdb(target):
        raise StoreError(f"{target} exists and is not an earlier backup: choose another name")
    if os.path.basename(target) == files.DATA:
        os.close(files.hold_directory(os.path.dirname(target), alone=True))
    try:
        files.check_structure(target, target)
        with _reading(target, target) as backup:
            earlier = _contents_of(backup)
    except DamagedError:
        return  # nothing could be restored from it
    with store.read() as transaction:
        present = _contents_of(transaction)
    if earlier.is_empty:
        return
    if present.store_id != earlier.store_id:
        cause = f"is a backup of another store than the one now in {store.path}"
    elif present.owners < earlier.owners / 2:
        cause = f"holds over twice as many mailboxes as the store {store.path}"
    else:
        return
    raise StoreError(
        f"{target} {cause}, and was left as it is: if the store has lost its contents, run"
        f" 'milterd restore {target}'; if not, move that file away or choose another name"
    )


def _contents_of(transaction: Transaction) -> Contents:
    owners = max(transaction.count(Table.STATUSES), transaction.count(Table.MODELS))
    has_rules = Table.RULES in transaction.tables and transaction.count(Table.RULES)
    return Contents(
        read_meta(transaction, formats.STORE_ID.decode()),
        owners + read_meta(transaction, ERASED, 0),
        not (owners or has_rules),
    )


def _copy_tables(backup: Transaction, transaction: Transaction) -> None:
    for table in Table:
        transaction.clear(table)
    for table in backup.tables:
        for key, value in backup.items(table):
            transaction.put(table, key, bytes(value))
    formats.upgrade(transaction, read_meta(backup, FORMAT.decode()))


def _replace_file(path: str, source: str) -> str | None:
    data_file = os.path.join(path, files.DATA)
    kept = f"{data_file}.replaced-{time.strftime('%Y%m%dT%H%M%S')}" if os.path.exists(data_file) else None
    held = files.hold_directory(path, alone=True)
    try:
        with new_file(data_file, replace=True) as descriptor, open(source, "rb") as backup:
            with open(descriptor, "wb", closefd=False) as copy:
                shutil.copyfileobj(backup, copy)
            if kept:
                os.link(data_file, kept)
    finally:
        os.close(held)
    return kept


def _write_copy(store: Store, target: str) -> None:
    store.check()  # LMDB's copy trusts every page
    with new_file(target, replace=True) as descriptor:
        store.copy_to(descriptor)
        with _reading(path_of(descriptor), store.path) as copy:
            _check_records(copy)


@contextmanager
def _reading(data_file: str, name: str) -> Iterator[Transaction]:
    """A file that no other process writes to."""
    with lmdb.open(data_file, subdir=False, readonly=True, lock=False, max_dbs=MAX_TABLES) as env:
        handle = env.begin(buffers=True)
        formats.read_format(env, handle, name)
        with Transaction(handle, formats.open_tables(env, handle, create=False), name) as transaction:
            yield transaction


def _check_records(transaction: Transaction) -> None:
    for table in transaction.tables:
        for _ in transaction.items(table):  # reading one tests its checksum
            pass
