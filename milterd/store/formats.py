"""The store's format number, and the steps that bring an earlier format up to it.

The steps run in one transaction, on a store as it is opened and on a backup as it is restored, so a
kill leaves the old format or the new. They are quick whatever the store's size: models are only
listed in Table.OUTDATED here, and milterd/upgrading/ refits them from their ledgers.
"""

import lmdb
import msgpack

from milterd.store.files import DamagedError, NewerError
from milterd.store.tables import FORMAT, Table, Transaction

FORMAT_VERSION = 2
STORE_ID = b"id"  # in Table.META: random, and the same in the store's backups; format 1 made none


def read_format(env: lmdb.Environment, handle: lmdb.Transaction, name: str) -> int:
    """Refuses a file that is newer, or not ours."""
    try:
        meta = env.open_db(Table.META.encode(), txn=handle, create=False)
    except lmdb.NotFoundError:
        raise DamagedError(name, "it has none of milterd's tables") from None
    try:
        version = msgpack.unpackb(handle.get(FORMAT, b"", meta))
    except ValueError:
        version = None
    if not isinstance(version, int) or version < 1:
        raise DamagedError(name, "it has no format version")
    if version > FORMAT_VERSION:
        raise NewerError(
            f"the store {name} has format {version}, from a newer milterd, and was left as it is:"
            " upgrade milterd to read it"
        )
    return version


def open_tables(env: lmdb.Environment, handle: lmdb.Transaction, create: bool) -> dict[Table, lmdb._Database]:
    """Without `create`, those that the file has."""
    return {
        table: env.open_db(table.encode(), txn=handle, create=create)
        for table in Table
        if create or handle.get(table.encode()) is not None
    }


def upgrade(transaction: Transaction, version: int) -> None:
    """From this version. The tables that it lacked must have been made."""
    for step in STEPS[version - 1 :]:
        step(transaction)
    transaction.put(Table.META, FORMAT, msgpack.packb(FORMAT_VERSION))


def _outdate_models(transaction: Transaction) -> None:
    """Also of owners without a model, to whom a later method may give one."""
    for owner in sorted({*transaction.keys(Table.MODELS), *transaction.keys(Table.LEDGERS)}):
        transaction.put(Table.OUTDATED, owner, b"")


STEPS = (_outdate_models,)  # from format 1 to 2, and so on
