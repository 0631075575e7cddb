"""Passes the history between hosts, so that a search on any of them covers them all.

Each host appends its records under its own name and numbers, and copies the others' into its file.
So searches never wait for the hub, and an MX needs no right to change or delete anything there.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from milterd.core.settings import Settings
from milterd.history.database import Database, opened, read_mark, transaction, write_mark
from milterd.history.entry import Act, Entry, is_sound, unpack_act, unpack_entry
from milterd.history.expiry import expire_some, horizon
from milterd.history.writing import ACT, VERDICT, add_acts, add_entries, erase_mailbox
from milterd.hub.connection import Hub, Row

PAGE = 1000

TABLES = """
    CREATE TABLE IF NOT EXISTS milterd_history (
        origin bigint, number bigint, mailbox bytea NOT NULL, at float8 NOT NULL, kind smallint NOT NULL,
        record bytea NOT NULL CHECK (length(record) < 16384), PRIMARY KEY (origin, number)
    );
    CREATE INDEX IF NOT EXISTS milterd_history_at ON milterd_history (at);
    CREATE INDEX IF NOT EXISTS milterd_history_mailbox ON milterd_history (mailbox)
"""
RIGHTS = """
    SELECT has_table_privilege(t, 'SELECT'), has_table_privilege(t, 'INSERT'),
        has_table_privilege(t, 'DELETE')
    FROM to_regclass('milterd_history') t WHERE t IS NOT NULL
"""
SEND = """
    INSERT INTO milterd_history
    SELECT %b::bigint, * FROM unnest(%b::bigint[], %b::bytea[], %b::float8[], %b::smallint[], %b::bytea[])
    ON CONFLICT DO NOTHING
"""
# One step in the index for each host, where GROUP BY would read every row.
ORIGINS = """
    WITH RECURSIVE o (origin) AS (
        SELECT min(origin) FROM milterd_history UNION ALL
        SELECT (SELECT min(origin) FROM milterd_history WHERE origin > o.origin)
        FROM o WHERE origin IS NOT NULL
    ) SELECT origin FROM o WHERE origin IS NOT NULL
"""
# A host may send what it holds of a user before it learns that they were forgotten.
TAKE = f"""
    SELECT number, kind, CASE WHEN at > coalesce((SELECT erased FROM milterd_models WHERE owner = mailbox), 0)
        THEN record END
    FROM milterd_history WHERE origin = %s AND number > %s ORDER BY number LIMIT {PAGE}
"""
EXPIRE = f"""
    DELETE FROM milterd_history
    WHERE ctid = ANY(ARRAY(SELECT ctid FROM milterd_history WHERE at < %s LIMIT {PAGE}))
"""


def exchange(hub: Hub, settings: Settings) -> bool:
    """As much as this host's role allows. Returns whether there may be more to do."""
    rights = hub.run(RIGHTS) if settings.history.days else []
    if not rights:
        return False
    [(may_read, may_send, may_delete)] = rights
    with opened(settings, create=True) as database:
        _erase_forgotten(hub, database, may_delete)
        more = may_send and _send(hub, database)
        if may_read:
            more |= _take(hub, database, settings)
        if may_delete:
            hub.run(EXPIRE, horizon(database, settings.history, time.time()))
    return bool(more)


def _send(hub: Hub, database: Database) -> bool:
    rows = database.execute(f"SELECT * FROM outbox ORDER BY number LIMIT {PAGE}").fetchall()
    if rows:
        numbers, mailboxes, *rest = map(list, zip(*rows, strict=True))
        hub.run(SEND, read_mark(database, "origin"), numbers, [m.encode() for m in mailboxes], *rest)
        database.execute("DELETE FROM outbox WHERE number <= ?", (numbers[-1],))
    return len(rows) == PAGE


def _take(hub: Hub, database: Database, settings: Settings) -> bool:
    more = False
    for origin in {origin for (origin,) in hub.run(ORIGINS)} - {read_mark(database, "origin")}:
        taken = read_mark(database, mark := f"taken from {origin}")
        if not (rows := hub.run(TAKE, origin, taken)):
            continue
        with transaction(database):
            if read_mark(database, mark) == taken:  # or another process has got ahead
                records = list(_sound_records(rows))
                add_entries(database, sorted((r for r in records if isinstance(r, Entry)), key=_id), False)
                add_acts(database, [record for record in records if isinstance(record, Act)], False)
                write_mark(database, mark, rows[-1][0])
        while expire_some(database, settings.history, time.time()):
            pass
        more |= len(rows) == PAGE
    return more


def _id(entry: Entry) -> int:
    return entry.id


def _sound_records(rows: Sequence[Row]) -> Iterator[Entry | Act]:
    """One that is damaged, or of a newer release's kind, must not hold up the rest."""
    for _, kind, record in rows:
        with suppress(ValueError, TypeError, KeyError):
            if record and kind in (VERDICT, ACT):
                unpacked = unpack_entry(record) if kind == VERDICT else unpack_act(record)
                if is_sound(unpacked):
                    yield unpacked


def _erase_forgotten(hub: Hub, database: Database, may_delete: bool) -> None:
    [(clock,)] = hub.run("SELECT clock FROM milterd_hub")
    seen = read_mark(database, "erasures")
    if seen == clock:
        return
    since = seen if seen < clock else 0  # the hub has been restored
    for owner, erased in hub.run(
        "SELECT owner, erased FROM milterd_models WHERE seq > %s AND erased > 0", since
    ):
        with transaction(database):
            erase_mailbox(database, owner.decode(errors="replace"), erased)
        if may_delete:
            hub.run("DELETE FROM milterd_history WHERE mailbox = %b AND at <= %s", owner, erased)
    write_mark(database, "erasures", clock)
