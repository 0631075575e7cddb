"""Adds to the history and takes from it. Each function runs within the caller's transaction."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import NamedTuple

from milterd.history.database import Database
from milterd.history.entry import Act, Case, Entry, packer, unpack_act
from milterd.history.keywords import start_volume, words_of
from milterd.history.rates import COLUMN_OF, add_to_days, day_of
from milterd.history.search import Query, id_at, search

ROWS_A_STATEMENT = 500
MAX_EARLY_ACTS, EARLY_ACT_SECONDS = 200, 3600
CLOCK_SKEW_SECONDS = 300  # between the host that judged and the one that saw the act
VERDICT, ACT = range(2)  # the kinds of record in the outbox


class Row(NamedTuple):
    """An entry, with all that can be worked out ahead of the transaction."""

    entry: Entry
    record: bytes
    words: str
    tally: tuple[str, int, str] | None  # the domain, day and column that count it


def rows_of(entries: Iterable[Entry]) -> list[Row]:
    pack, rows = packer().pack, []
    for entry in entries:
        tally = None if entry.is_outgoing else (entry.domain, day_of(entry.id), COLUMN_OF[entry.action])
        rows.append(Row(entry, pack(entry), words_of(entry), tally))
    return rows


def add_entries(database: Database, entries: Iterable[Entry], for_hub: bool) -> None:
    add_rows(database, rows_of(entries), for_hub)


def add_rows(database: Database, rows: Sequence[Row], for_hub: bool) -> None:
    """In the order of their ids, since FTS5 starts a new run at each step back."""
    if not rows:
        return
    entries, records, words, tallies = zip(*rows, strict=True)
    ids = [entry.id for entry in entries]
    [(volume,)] = database.execute("SELECT max(number) FROM volumes WHERE is_closed IS NULL")
    volume = volume or start_volume(database, ids[0])
    _insert(database, "OR IGNORE INTO verdicts (id, volume, entry)", [*zip(ids, repeat(volume), records)])
    _insert(database, f"INTO keywords_{volume} (rowid, words)", [*zip(ids, words, strict=True)])
    database.execute(
        "UPDATE volumes SET last_id = max(last_id, ?), bytes = bytes + ? WHERE number = ?",
        (ids[-1], sum(map(len, records)), volume),
    )
    add_to_days(database, Counter(filter(None, tallies)))
    if for_hub:
        _send(database, [(entry.owner, entry.time, VERDICT, record) for entry, record, _, _ in rows])
    _match_early_acts(database, entries)


def add_acts(database: Database, acts: Sequence[Act], for_hub: bool) -> None:
    pack, now = packer().pack, time.time()
    early = [(now, act.mailbox, pack(act)) for act in acts if not _apply(database, act)]
    if early:
        _insert(database, "INTO early_acts", early[-MAX_EARLY_ACTS:])
        database.execute(
            "DELETE FROM early_acts WHERE rowid <= (SELECT max(rowid) FROM early_acts) - ?", (MAX_EARLY_ACTS,)
        )
    if for_hub:
        _send(database, [(act.mailbox, now, ACT, pack(act)) for act in acts])


def erase_mailbox(database: Database, mailbox: str, until: float) -> int:
    """What it had received or sent by then. Returns how many verdicts that was. The domain's totals stay."""
    received = search(database, Query(mailbox, last=id_at(until)))
    sent = search(database, Query(sender=mailbox, verdict="unscored", last=id_at(until)))
    entries = {entry for entry, _ in chain(received, sent) if mailbox in (entry.mailbox, entry.owner)}
    for entry in sorted(entries, key=lambda entry: entry.id):
        [(volume,)] = database.execute("SELECT volume FROM verdicts WHERE id = ?", (entry.id,))
        index = f"keywords_{volume}"
        _insert(database, f"INTO {index} ({index}, rowid, words)", [("delete", entry.id, words_of(entry))])
    database.executemany("DELETE FROM verdicts WHERE id = ?", [(entry.id,) for entry in entries])
    database.execute("DELETE FROM early_acts WHERE mailbox = ? AND noted <= ?", (mailbox, until))
    database.execute("DELETE FROM outbox WHERE mailbox = ? AND time <= ?", (mailbox, until))
    database.execute("DELETE FROM changes WHERE scope = ? AND time <= ?", (mailbox, until))
    return len(entries)


def _apply(database: Database, act: Act) -> bool:
    """False if the history does not have the message."""
    query = Query(act.mailbox, id=act.message_id, last=id_at(act.time + CLOCK_SKEW_SECONDS))
    cases = [case for case in search(database, query) if case.entry.action != "reject"]
    for old in cases:
        # The night sees a release again as a rescue, which must not hide who released it.
        if old.act and (old.act.time > act.time or (old.act.is_spam == act.is_spam and not act.by)):
            continue
        entry, new = old.entry, Case(old.entry, act)
        database.execute("UPDATE verdicts SET act = ? WHERE id = ?", (packer().pack(act), entry.id))
        for case, step in ((old, -1), (new, 1)):
            if case.mistake:
                add_to_days(database, {(entry.domain, day_of(entry.id), case.mistake): step})
    return bool(cases)


def _match_early_acts(database: Database, entries: Sequence[Entry]) -> None:
    since = time.time() - EARLY_ACT_SECONDS
    if rows := database.execute("SELECT rowid, act FROM early_acts WHERE noted > ?", (since,)).fetchall():
        arrived = {entry.message_id for entry in entries}
        for number, record in rows:
            if (act := unpack_act(record)).message_id in arrived and _apply(database, act):
                database.execute("DELETE FROM early_acts WHERE rowid = ?", (number,))


def _send(database: Database, rows: Sequence[tuple[str, float, int, bytes]]) -> None:
    _insert(database, "INTO outbox (mailbox, time, kind, record)", rows)


def _insert(database: Database, target: str, rows: Sequence[tuple[object, ...]]) -> None:
    """Not executemany, which would contend with the thread that scores for the interpreter at every row."""
    for start in range(0, len(rows), ROWS_A_STATEMENT):
        some = rows[start : start + ROWS_A_STATEMENT]
        places = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
        database.execute(f"INSERT {target} VALUES {places}", list(chain.from_iterable(some)))
