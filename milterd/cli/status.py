"""Shows what the site's model, or with --user one user's, rests on.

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

from milterd.cli.opening import open_upgraded
from milterd.cli.terminal import printable, size_text
from milterd.core.addresses import mailbox_of
from milterd.core.evidence import Evidence
from milterd.core.settings import Settings
from milterd.scoring.models import personal_model, site_model
from milterd.store.database import SITE, Store, Table, key_of
from milterd.store.state import read_status
from milterd.store.summary import summarize

MEANINGS = {
    "none": "without a label",
    "filtered": "filed in Junk by a filter (only a guess)",
    "read": "read, and not yet long kept",
    "deleted": "deleted, which is no label",
    "kept": "read and long kept",
    "engaged": "answered or starred",
    "sent": "sent by the user",
    "rescued": "rescued from Junk",
    "junked": "moved into Junk",
    "taught_ham": "taught as ham",
    "taught_spam": "taught as spam",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user", metavar="ADDRESS", help="show this user's model (default: the site's)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    with open_upgraded(settings, arguments.user) as store:
        facts = _model_facts(store, None if arguments.user is None else mailbox_of(arguments.user, settings))
        if arguments.user is None:
            summary = summarize(store)
            night = summary.last_night and summary.last_night._asdict()
            facts |= {"store": store.path, **summary._asdict(), "last_night": night}
    if arguments.json:
        print(json.dumps(facts))
    else:
        for label, text in _lines(facts):
            print(f"{label:13}{printable(text)}")
    return 0


def _model_facts(store: Store, mailbox: str | None) -> dict[str, Any]:
    owner = SITE if mailbox is None else key_of(mailbox)
    with store.read() as transaction:
        standing, site = read_status(transaction, owner), site_model(transaction)
        personal = personal_model(transaction, site, mailbox)
        return {
            "user": mailbox,
            "model": "personal" if personal else "starter" if site.rests_on_starter else "site",
            "method": site.method,
            "model_bytes": len(transaction.get(Table.MODELS, owner) or b""),
            "fitted": standing.fit.at or None,
            "messages": {e.name.lower(): n for e, n in zip(Evidence, standing.fit.counts, strict=False)},
            "sharing_users": standing.fit.users,
            "waiting": standing.waiting,
            "held_back": standing.held,
            "can_roll_back": standing.previous is not None,
        }


def _lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield ("user", facts["user"]) if facts["user"] is not None else ("store", facts["store"])
    size = f", {size_text(facts['model_bytes'])}" if facts["model_bytes"] else ""
    yield "model", f"{facts['model']} (method {facts['method']}{size})"
    yield "fitted", _time_text(facts["fitted"])
    rows = [f"{count:,} {MEANINGS[name]}" for name, count in facts["messages"].items() if count]
    for number, row in enumerate(rows or ["no messages yet"]):
        yield "" if number else "rests on", row
    if facts["sharing_users"]:
        yield "", f"some of these are the labels of {facts['sharing_users']:,} users, with a capped weight"
    if facts["waiting"]:
        yield "waiting", f"{facts['waiting']:,} more, until the next fit"
    if facts["held_back"]:
        yield "held back", f"the last new model, since {facts['held_back']}"
    yield "rollback", "possible" if facts["can_roll_back"] else "no earlier model"
    if facts["user"] is None:
        yield "store size", size_text(facts["store_bytes"])
        yield "mailboxes", f"{facts['mailboxes']:,} with a personal model"
        yield (
            "corrections",
            f"{facts['corrections_to_ham']:,} to ham, {facts['corrections_to_spam']:,} to spam",
        )
        yield "last night", _night_text(facts["last_night"])


def _night_text(night: dict[str, Any] | None) -> str:
    if night is None:
        return "'personalize --all' has not run yet"
    counts = (f"{name}={night[name]}" for name in ("mailboxes", "messages", "failures", "held_back"))
    return f"{_time_text(night['finished'])} seconds={night['seconds']:.1f} {' '.join(counts)}"


def _time_text(seconds: float | None) -> str:
    return "never" if seconds is None else time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(seconds))
