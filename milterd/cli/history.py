"""Lists past verdicts, newest first: one line for each message and recipient.

SENDER is an address or a domain, in From or in the envelope. WHEN is today, yesterday, an age such as
30m, 3h, 2d or 1w, a date, or a date and time. 'milterd why ID' explains a line.

examples:
  milterd history --user ann@example.com --verdict spam --since yesterday
  milterd history --sender supplier.example
  milterd history --since '2026-01-31 14:00' --until '2026-01-31 15:00' --json
"""

import argparse
import json
import sys
from collections.abc import Iterator
from datetime import datetime
from itertools import chain, islice

from milterd.admin.lookup import id_named, mailbox_named, sender_named, time_of
from milterd.admin.wording import later, moment, shown_score, tame
from milterd.cli.commands import add_user
from milterd.cli.past import catch_up_history, warn_without_history
from milterd.cli.terminal import warn
from milterd.core.errors import MilterdError
from milterd.core.evidence import Evidence
from milterd.core.settings import Settings
from milterd.history.database import opened
from milterd.history.entry import LAST_ID, VERDICTS, Case
from milterd.history.identifiers import shown_id
from milterd.history.search import Query, id_at, search_in_pages

TERMINAL_LINES = 100
MEASURED_LINES, MAX_WIDTH = 500, 45  # for the widths of the columns
COLUMNS = ("TIME", "VERDICT", "SCORE", "USER", "FROM", "ID", "NOTES")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_user(parser, "only this recipient's")
    parser.add_argument("--domain", type=str.lower, help="only those of the recipients in this domain")
    parser.add_argument("--sender", help="only from this address, or this domain and its subdomains")
    parser.add_argument("--verdict", type=str.lower, choices=VERDICTS, help="spam includes rejected mail")
    parser.add_argument("--id", help="only this queue id or Message-ID")
    parser.add_argument("--since", metavar="WHEN", help="only from then on")
    parser.add_argument("--until", metavar="WHEN", help="only before then")
    parser.add_argument(
        "--limit", type=int, metavar="N", help=f"at most N lines (default: {TERMINAL_LINES} on a terminal)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if not settings.history.days:
        raise MilterdError("no history is kept, since history.days is 0")
    if arguments.limit is not None and not 0 < arguments.limit <= sys.maxsize:
        raise MilterdError("--limit needs a number above 0")
    query = Query(
        mailbox_named(arguments.user, settings),
        arguments.domain and arguments.domain.strip("@. "),
        sender_named(arguments.sender),
        arguments.id and id_named(arguments.id),
        arguments.verdict,
        id_at(time_of(arguments.since, datetime.now())) if arguments.since else 0,
        id_at(time_of(arguments.until, datetime.now())) if arguments.until else LAST_ID,
    )
    if query.domain and "@" in query.domain:
        raise MilterdError("--domain takes a domain; for one recipient, use --user")
    if arguments.since and arguments.until and query.first >= query.last:
        raise MilterdError("--until must be later than --since, and a day means its start")
    limit = arguments.limit or (TERMINAL_LINES if sys.stdout.isatty() and not arguments.json else None)
    warn_without_history(settings)
    catch_up_history(settings)
    with opened(settings) as database:
        cases = search_in_pages(database, query)
        shown = islice(cases, limit)
        for line in _json_lines(shown) if arguments.json else _table(shown, query):
            print(line)
        if not arguments.limit and next(cases, None):
            warn(f"these are the latest {limit}; --limit N shows more")
    return 0


def _table(cases: Iterator[Case], query: Query) -> Iterator[str]:
    rows = map(_cells, cases)
    first = [COLUMNS, *islice(rows, MEASURED_LINES)]
    if len(first) == 1:
        advice = "; --sender takes a whole address or domain, and no part of one" if query.sender else ""
        warn(f"no verdict matches{advice}")
        return
    widths = [min(max(map(len, column)), MAX_WIDTH) for column in zip(*first, strict=True)]
    for row in chain(first, rows):
        cells = zip(COLUMNS, row, widths, strict=True)
        yield "  ".join(c.rjust(w) if name == "SCORE" else c.ljust(w) for name, c, w in cells).rstrip()


def _cells(case: Case) -> tuple[str, ...]:
    entry = case.entry
    fate = {"reject": "rejected", "hold": "held"}.get(entry.action)
    notes = ", ".join(
        filter(None, (fate, *entry.reasons, later(case), entry.subject and f'"{entry.subject}"'))
    )
    return (
        moment(entry.time),
        entry.verdict,
        "-" if entry.score is None else f"{shown_score(entry):.1f}",
        *(tame(text) or "-" for text in (entry.mailbox, entry.author or entry.sender or "")),
        tame(entry.queue_id or shown_id(entry.message_id)) or "-",
        tame(notes),
    )


def _json_lines(cases: Iterator[Case]) -> Iterator[str]:
    for entry, act in cases:
        row = {
            "time": _iso(entry.time),
            "user": entry.mailbox or None,
            "verdict": entry.verdict,
            "from": entry.author,
            **entry._asdict(),
            "message_id": shown_id(entry.message_id),
            "parts": dict(entry.parts),
            "later": act
            and {"act": Evidence(act.evidence).name.lower(), "time": _iso(act.time), "by": act.by or None},
        }
        yield json.dumps(
            {name: value for name, value in row.items() if name not in ("id", "mailbox", "author")}
        )


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="milliseconds")
