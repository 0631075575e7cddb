"""Backup, restore and compaction. A backup is a compact LMDB file, checked before it gets its name."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import lmdb

from milterd.store import files
from milterd.store.database import MAX_TABLES, Store, Table, Transaction, open_tables
from milterd.store.faults import open_store
from milterd.store.files import DamagedError, NewerError, StoreError


def backup_file(path: str) -> str:
    """A directory that holds a backup under this name is a store."""
    return os.path.join(path, files.DATA) if os.path.isdir(path) or path.endswith("/") else path


def back_up(store: Store, target: str) -> None:
    """Replaces an earlier backup, but no other file."""
    directory = os.path.dirname(os.path.abspath(target))
    os.makedirs(directory, mode=0o700, exist_ok=True)
    if os.path.lexists(target):
        if os.path.samefile(target, store.data_file) or not files.is_lmdb(target):
            raise StoreError(f"{target} exists and is not an earlier backup: choose another name")
        if os.path.basename(target) == files.DATA:
            os.close(files.hold_directory(directory, alone=True))
    _write_copy(store, os.path.abspath(target))


def compact(path: str) -> tuple[int, int]:
    """Returns the size before and after."""
    with open_store(path, alone=True) as store:
        before = store.size()
        _write_copy(store, store.data_file)
        return before, store.size()


def restore(path: str, source: str) -> str | None:
    """Returns the name under which it kept a data file that was damaged or too new to be written to."""
    with ExitStack() as opened:
        try:
            files.missing_bytes(source, source)
            files.check_structure(source, source)
            backup = opened.enter_context(_checked(source, source))
        except DamagedError as error:
            raise StoreError(
                f"the backup {source} is damaged ({error.args[1]}): nothing was restored"
            ) from None
        try:
            with open_store(path) as store:
                if os.path.samefile(source, store.data_file):
                    raise StoreError(f"{source} is the store itself, not a backup of it")
                store.check()
                store.write(lambda transaction: _copy_tables(backup, transaction))
            return None
        except (DamagedError, NewerError):
            return _replace_file(path, source)


def _copy_tables(backup: Transaction, transaction: Transaction) -> None:
    for table in Table:
        transaction.clear(table)
        for key, value in backup.items(table):
            transaction.put(table, key, bytes(value))


def _replace_file(path: str, source: str) -> str:
    data_file = os.path.join(path, files.DATA)
    kept = f"{data_file}.replaced-{time.strftime('%Y%m%dT%H%M%S')}"
    held = files.hold_directory(path, alone=True)
    try:
        with _replacing(data_file) as (descriptor, _), open(source, "rb") as backup:
            with open(descriptor, "wb", closefd=False) as copy:
                shutil.copyfileobj(backup, copy)
            os.link(data_file, kept)
    finally:
        os.close(held)
    return kept


def _write_copy(store: Store, target: str) -> None:
    store.check()  # LMDB's copy trusts every page
    with _replacing(target) as (descriptor, scratch):
        store.copy_to(descriptor)
        with _checked(scratch, store.path):
            pass


@contextmanager
def _replacing(target: str) -> Iterator[tuple[int, str]]:
    """A new file, which takes the target's name only once it is whole and on the disk."""
    scratch, directory = files.scratch_name(target), os.path.dirname(target)
    descriptor = files.create_file(scratch)
    try:
        yield descriptor, scratch
        os.fsync(descriptor)
        os.replace(scratch, target)
    except (OSError, lmdb.Error) as error:
        raise files.write_failure(directory, error) from error
    finally:
        os.close(descriptor)
        files.remove_if_present(scratch)
    descriptor = os.open(directory, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


@contextmanager
def _checked(data_file: str, name: str) -> Iterator[Transaction]:
    """Reads a file that no other process writes to, once every checksum in it has passed."""
    with lmdb.open(data_file, subdir=False, readonly=True, lock=False, max_dbs=MAX_TABLES) as env:
        tables = open_tables(env, name, writable=False)
        with Transaction(env.begin(buffers=True), tables, name) as transaction:
            for table in tables:
                for _ in transaction.items(table):
                    pass
            yield transaction
