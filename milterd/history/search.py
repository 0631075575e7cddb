"""Finds past verdicts, newest first, in a time that hardly depends on how many there are."""

import heapq
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from milterd.history.database import Database
from milterd.history.entry import LAST_ID, TICKS, VERDICTS, Case, unpack_case
from milterd.history.identifiers import bare_id
from milterd.history.keywords import DOMAIN, ID, MAILBOX, SENDER, volumes, word

PAGE = 1000
BY_TIME = "SELECT id, entry, act FROM verdicts WHERE id BETWEEN ? AND ? ORDER BY id DESC"
BY_WORDS = """
    SELECT id, entry, act FROM keywords_{0} k CROSS JOIN verdicts ON id = k.rowid
    WHERE k.rowid BETWEEN ? AND ? AND keywords_{0} MATCH ? ORDER BY k.rowid DESC
"""


class Query(NamedTuple):
    """All that is given must hold."""

    mailbox: str | None = None
    domain: str | None = None  # of the mailbox
    sender: str | None = None  # an address or a domain, in From or in the envelope
    id: str | None = None  # a queue id or a Message-ID
    verdict: str | None = None
    first: int = 0  # see id_at
    last: int = LAST_ID


def id_at(time: float) -> int:
    return min(max(int(time * TICKS), 0), LAST_ID)


def search(database: Database, query: Query) -> Iterator[Case]:
    wanted = (
        (MAILBOX, query.mailbox),
        (DOMAIN, query.domain),
        (SENDER, query.sender and bare_id(query.sender).removeprefix("@")),
        (ID, query.id and bare_id(query.id)),
    )
    words = [word(kind, text) for kind, text in wanted if text is not None]
    if query.verdict is not None:
        words.append(VERDICTS[VERDICTS.index(query.verdict)])
    rows: Iterator[tuple[int, bytes, bytes | None]]
    if words:
        values = (query.first, query.last, " AND ".join(words))
        found = [database.execute(BY_WORDS.format(number), values) for number in volumes(database)]
        rows = heapq.merge(*found, reverse=True)
    else:
        rows = database.execute(BY_TIME, (query.first, query.last))
    for _, entry, act in rows:
        case = unpack_case(entry, act)
        # Who may see an entry must not rest on a hash.
        if query.mailbox in (None, case.entry.mailbox) and query.domain in (None, case.entry.domain):
            yield case


def search_in_pages(database: Database, query: Query) -> Iterator[Case]:
    """For a reader that may pause, such as a pager: while a query is open, SQLite's log only grows."""
    while page := list(islice(search(database, query), PAGE)):
        yield from page
        query = query._replace(last=page[-1].entry.id - 1)
