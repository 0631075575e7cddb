"""Learns each user's model from the mail in their mailbox. No labels are needed.

It reads only what is new since the last run and never writes to a mailbox. Moves into and out of
Junk, answered, starred, long-kept and sent mail count as labels. Run it with --all each night.
In TEMPLATE, %d is the domain, %n the part before the @, and %u the whole address.

examples:
  milterd personalize --all --maildirs '/var/vmail/%d/%n/Maildir'
  milterd personalize --user ann@example.com /var/vmail/example.com/ann/Maildir
"""

import argparse
import gc
import time

from milterd.cli.hosts import learning, peers_of
from milterd.cli.terminal import Problems, counted, printable, warn, with_progress
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.learning.learner import Learner
from milterd.learning.peers import Peers
from milterd.mailboxes.template import Home, homes_of
from milterd.nightly import night
from milterd.nightly.visit import Visit
from milterd.store.faults import open_store
from milterd.store.summary import Night

SHOWN_PROBLEMS = 5  # of one mailbox
COLLECT_AFTER = 100_000  # new objects: a ledger is thousands of tuples, and none is part of a cycle


def add_arguments(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--user", metavar="ADDRESS", help="learn this user's MAILDIR")
    which.add_argument("--all", action="store_true", help="learn every mailbox, then update the site model")
    parser.add_argument("--maildirs", metavar="TEMPLATE", help="for --all (default: mailboxes.template)")
    parser.add_argument("maildir", nargs="?", metavar="MAILDIR", help="a Maildir, or mbox files")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    gc.set_threshold(COLLECT_AFTER)
    bytes(30 << 20)  # as in `main`, but enough for the heap to keep a whole fit's arrays
    template = arguments.maildirs or settings.mailboxes.template
    if arguments.all and template and not arguments.maildir:
        return _all(template, settings)
    if arguments.all:
        raise MilterdError("--all needs --maildirs TEMPLATE, or mailboxes.template in the config")
    if arguments.maildirs or not arguments.maildir:
        raise MilterdError("--user needs that user's MAILDIR, and takes no --maildirs")
    problems = Problems()
    with learning(settings, problems) as (learner, peers):
        visit = night.visit_one(learner, peers, Home(arguments.user, arguments.maildir))
    _report(visit)
    outcome = "updated" if visit.published else "held back" if visit.held else "unchanged"
    print(f"{printable(visit.address)}: read {counted(visit.messages, 'message')}, model {outcome}")
    return int(visit.failed) or problems.exit_status


def _all(template: str, settings: Settings) -> int:
    started, problems = time.monotonic(), Problems()
    homes = list(homes_of(template, problems.report))
    if not homes:
        raise MilterdError(f"no mailbox matches {template}; is the mail's file system mounted?")
    outage = Problems()
    with learning(settings, outage) as (learner, peers):
        night.begin_night(learner, peers)
    connect = _alone if outage.count else peers_of
    wanted = night.wanted_homes(homes, settings, warn)
    messages = published = held = elsewhere = 0
    for visit in with_progress(night.visit_all(wanted, settings, connect), "mailboxes", len(wanted)):
        _report(visit)
        messages, published = messages + visit.messages, published + visit.published
        held += visit.held is not None
        elsewhere += visit.elsewhere
        problems.count += visit.failed
    with learning(settings, outage := Problems()) as (learner, peers):
        ending = night.end_night(learner, peers, homes)
        if ending.site_held:
            warn(f"the new site model is held back: {ending.site_held}")
            held += 1
    night.refit_all(ending.outdated, settings, connect)
    with open_store(settings.store) as store:
        seconds = time.monotonic() - started
        record = Night(time.time(), seconds, problems.count, len(wanted), messages, held)
        night.record_night(store, record)
    print(
        f"mailboxes={len(wanted)} messages={messages} updated={published} held_back={held}"
        f" failed={problems.count} dropped={ending.dropped}"
        f" site={'updated' if ending.site_published else 'unchanged'} seconds={seconds:.1f}"
        + (f" on_other_hosts={elsewhere}" if settings.hub else "")
    )
    return problems.exit_status or outage.exit_status


def _alone(_: Learner) -> Peers:
    """Spares each batch of mailboxes the wait for a hub that is down."""
    return Peers()


def _report(visit: Visit) -> None:
    for problem in visit.problems[:SHOWN_PROBLEMS]:
        warn(f"{visit.address}: {problem}")
    if (more := len(visit.problems) - SHOWN_PROBLEMS) > 0:
        warn(f"{visit.address}: {more:,} more could not be read")
    if visit.held:
        warn(f"{visit.address}: the new model is held back: {visit.held}")
