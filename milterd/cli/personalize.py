"""Learns each user's model from the mail in their mailbox. No labels are needed.

It reads only what is new since the last run and never writes to a mailbox. What users keep, answer,
move into Junk and rescue from it counts as their labels. Run it with --all each night.

Without MAILDIR or --maildirs it reads from imap.server if the config has one, and else from
mailboxes.template. In TEMPLATE, %d is the domain, %n the part before the @, and %u the whole address.

examples:
  milterd personalize --all --maildirs '/var/vmail/%d/%n/Maildir'
  milterd personalize --user ann@example.com /var/vmail/example.com/ann/Maildir
"""

import argparse
from functools import partial

from milterd.cli.commands import add_user
from milterd.cli.hosts import learning, peers_of
from milterd.cli.terminal import Problems, counted, printable, warn, with_progress
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.mailboxes.finding import location_of, refuse_single_folder, warn_without_inbox
from milterd.nightly.mailbox import MailboxResult
from milterd.nightly.night import NightRun, learn_one

SHOWN_PROBLEMS = 5  # of one mailbox


def add_arguments(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    add_user(which, "learn this user's mailbox")
    which.add_argument("--all", action="store_true", help="learn every mailbox, then update the site model")
    parser.add_argument("--maildirs", metavar="TEMPLATE", help="for --all (default: as the config says)")
    parser.add_argument("maildir", nargs="?", metavar="MAILDIR", help="for --user: a Maildir, or mbox files")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    bytes(30 << 20)  # as in `main`, but enough for the heap to keep a whole fit's arrays
    if arguments.all and arguments.maildir:
        raise MilterdError("--all takes no MAILDIR: give it --maildirs TEMPLATE")
    if arguments.user and arguments.maildirs:
        raise MilterdError("--user takes that user's MAILDIR, and no --maildirs")
    return _all(arguments.maildirs, settings) if arguments.all else _one(arguments, settings)


def _one(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.maildir:
        refuse_single_folder(arguments.user, arguments.maildir, settings)
    location, problems = location_of(arguments.user, settings, arguments.maildir), Problems()
    with learning(settings, problems) as (learner, peers):
        result = learn_one(learner, peers, location)
    warn_without_inbox([location], warn)
    _report(result)
    outcome = "updated" if result.published else "held back" if result.held else "unchanged"
    print(f"{printable(result.address)}: read {counted(result.messages, 'message')}, model {outcome}")
    return int(result.failed) or problems.exit_status


def _all(template: str | None, settings: Settings) -> int:
    night = NightRun(settings, partial(learning, settings, Problems()), peers_of, warn)
    count = night.begin(template)
    for result in with_progress(night.learn_mailboxes(), "mailboxes", count):
        _report(result)
    totals = night.end()
    if totals.site_held:
        warn(f"the new site model is held back: {totals.site_held}")
    record = totals.night
    print(
        f"mailboxes={record.mailboxes} messages={record.messages} updated={totals.published}"
        f" held_back={record.held_back} failed={record.failures} dropped={totals.dropped}"
        f" site={'updated' if totals.site_published else 'unchanged'} seconds={record.seconds:.1f}"
        + (f" on_other_hosts={totals.elsewhere}" if settings.hub else "")
    )
    return int(bool(record.failures or totals.hub_problem))


def _report(result: MailboxResult) -> None:
    for problem in result.problems[:SHOWN_PROBLEMS]:
        warn(f"{result.address}: {problem}")
    if (more := len(result.problems) - SHOWN_PROBLEMS) > 0:
        warn(f"{result.address}: {more:,} more could not be read")
    if result.held:
        warn(f"{result.address}: the new model is held back: {result.held}")
