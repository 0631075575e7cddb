"""Shows what the site's model, or with --user one user's, rests on, and how often users corrected it.

examples:
  milterd status
  milterd status --user ann@example.com
  milterd status --json
"""

import argparse
import json
import time
from collections.abc import Iterator
from typing import Any

from milterd.admin.status import ModelFacts, model_facts, recent_tallies
from milterd.admin.wording import EVIDENCE, percent
from milterd.cli.commands import add_user
from milterd.cli.missing_store import making_no_store
from milterd.cli.opening import open_upgraded
from milterd.cli.terminal import counted, printable, size_text, warn
from milterd.core.addresses import mailbox_of
from milterd.core.settings import Settings
from milterd.history.database import HistoryError
from milterd.history.rates import Tally
from milterd.store.summary import Night, Summary, summarize

Line = tuple[str, str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_user(parser, "show this user's model (default: the site's)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    mailbox = None if arguments.user is None else mailbox_of(arguments.user, settings)
    with making_no_store(settings, "nothing is learned") as usable, open_upgraded(usable, mailbox) as store:
        facts, summary = model_facts(store, mailbox), summarize(store) if mailbox is None else None
    try:
        tallies = recent_tallies(settings, mailbox)
    except HistoryError as error:
        warn(error)
        tallies = {}
    if arguments.json:
        print(json.dumps(_as_json(settings.store, facts, summary, tallies)))
        return 0
    lines = [("store", settings.store) if mailbox is None else ("user", mailbox), *_of_model(facts)]
    for label, text in (*lines, *(_of_site(summary) if summary else ()), *_of_rates(tallies)):
        print(f"{label:12} {printable(text)}")
    return 0


def _as_json(
    path: str, facts: ModelFacts, summary: Summary | None, tallies: dict[int, Tally]
) -> dict[str, Any]:
    row = facts._asdict() | {"messages": {kind.name.lower(): n for kind, n in facts.messages.items()}}
    if summary:
        night = summary.last_night and summary.last_night._asdict()
        row |= {"store": path, **summary._asdict(), "last_night": night}
    row["rates"] = [
        {
            "days": days,
            **tally._asdict(),
            "rescued_rate": tally.rescued_rate,
            "missed_rate": tally.missed_rate,
        }
        for days, tally in tallies.items()
    ]
    return row


def _of_model(facts: ModelFacts) -> Iterator[Line]:
    size = f", {size_text(facts.model_bytes)}" if facts.model_bytes else ""
    yield "model", f"{facts.model} (method {facts.method}{size})"
    if facts.correspondents_bytes:
        yield "senders", f"{size_text(facts.correspondents_bytes)} on correspondents"
    yield "fitted", _time_text(facts.fitted)
    rows = [f"{count:,} {EVIDENCE[kind]}" for kind, count in facts.messages.items() if count]
    for number, row in enumerate(rows or ["no messages yet"]):
        yield "" if number else "rests on", row
    if facts.sharing_users:
        yield "", f"some of these are the labels of {facts.sharing_users:,} users, with a capped weight"
    if facts.waiting:
        yield "waiting", f"{facts.waiting:,} more, until the next fit"
    if facts.held_back:
        yield "held back", f"the last new model, since {facts.held_back}"
    yield "rollback", "possible" if facts.can_roll_back else "no earlier model"


def _of_site(summary: Summary) -> Iterator[Line]:
    yield "store size", size_text(summary.store_bytes)
    yield "mailboxes", f"{summary.mailboxes:,} with a personal model"
    if summary.outdated:
        yield "upgrade", f"{counted(summary.outdated, 'model')} of an earlier release to refit"
    yield "corrections", f"{summary.corrections_to_ham:,} to ham, {summary.corrections_to_spam:,} to spam"
    yield "last night", _night_text(summary.last_night)


def _of_rates(tallies: dict[int, Tally]) -> Iterator[Line]:
    if not any(tally.messages for tally in tallies.values()):
        return
    for days, tally in tallies.items():
        yield (
            f"last {counted(days, 'day')}",
            f"{tally.rescued:,} of {tally.wanted:,} wanted rescued from Junk ({percent(tally.rescued_rate)})",
        )
        yield "", f"{tally.missed:,} of {tally.unwanted:,} spam junked by hand ({percent(tally.missed_rate)})"
    yield "", "unnoticed mistakes are not in these rates"


def _night_text(night: Night | None) -> str:
    if night is None:
        return "'personalize --all' has not run yet"
    counts = (f"{name}={getattr(night, name)}" for name in ("mailboxes", "messages", "failures", "held_back"))
    return f"{_time_text(night.finished)} seconds={night.seconds:.1f} {' '.join(counts)}"


def _time_text(seconds: float | None) -> str:
    return "never" if seconds is None else time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(seconds))
