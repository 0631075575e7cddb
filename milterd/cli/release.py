"""Moves a message from Junk to the inbox, learns it as wanted, and offers to allow its sender.

ID is a queue id or a Message-ID, as 'milterd history' shows them. Dovecot does the move: over IMAP if
imap.server is set, and else through doveadm, which needs root. Releasing twice does no harm.

examples:
  milterd release 4Xk2Lp0bQz
  milterd release --user ann@example.com --allow '<invoice-1042@supplier.example>'
"""

import argparse
import getpass
import os
import shlex
import sys

from milterd.admin.desk import Desk
from milterd.admin.explanation import is_suspect
from milterd.admin.lookup import cases_of, one_for_each_mailbox
from milterd.admin.wording import tame
from milterd.cli.commands import add_user
from milterd.cli.desk import desk_of
from milterd.cli.past import catch_up_history
from milterd.cli.terminal import Problems, printable
from milterd.core.errors import MilterdError
from milterd.core.senders.rule_text import is_one_address
from milterd.core.settings import Settings
from milterd.history.entry import Entry

NAMED_RECIPIENTS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    whose = parser.add_mutually_exclusive_group()
    add_user(whose, "for this recipient, if it was flagged for several")
    whose.add_argument("--all", action="store_true", help="for each of them")
    parser.add_argument(
        "--allow", action=argparse.BooleanOptionalAction, help="allow the sender (default: ask on a terminal)"
    )
    parser.add_argument("id", metavar="ID")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    catch_up_history(settings)
    entries = [case.entry for case in one_for_each_mailbox(cases_of(settings, arguments.id, arguments.user))]
    entries = [entry for entry in entries if entry.verdict == "spam"] or entries
    if len(entries) > 1 and not arguments.all:
        names = ", ".join(sorted(tame(entry.mailbox) for entry in entries)[:NAMED_RECIPIENTS])
        raise MilterdError(
            f"the message went to {len(entries)} recipients ({names}): add --user ADDRESS or --all"
        )
    problems = Problems()
    desk, who = desk_of(settings, problems), _account()
    for entry in entries:
        try:
            print(printable(f"{entry.mailbox}: {desk.correct(who, entry, is_spam=False)}"))
            _offer_to_allow(desk, who, entry, arguments.allow)
        except MilterdError as error:
            problems.report(error)
    return problems.exit_status


def _account() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


def _offer_to_allow(desk: Desk, who: str, entry: Entry, wanted: bool | None) -> None:
    if wanted is None and is_one_address(entry.author):
        if is_suspect(entry):
            print(f"Take care: {tame(entry.author)} may be an impostor. 'milterd why' has the reason.")
        if sys.stdin.isatty():
            print(
                f"Always let mail from {tame(entry.author)} through to {tame(entry.mailbox)}? [y/N] ",
                end="",
                flush=True,
            )
            wanted = sys.stdin.readline().strip().lower() in ("y", "yes")
        else:
            command = shlex.join(["milterd", "allow", "--user", entry.mailbox, entry.author])
            print(f"To always let this sender through: {printable(command)}")
    if wanted:
        print(printable(desk.set_rule_on_author(who, entry, "allow")))
