"""Unlearns the messages in each PATH, or with no PATH everything about a user. On a terminal, it
asks before it erases a user. It never erases the mailbox that an alias leads to.

Earlier models that had seen them go too, and so does their part in the site model. The nightly
job leaves a forgotten message alone, but starts afresh on a forgotten user whose mailbox is still
there, unless their policy has enabled = false.

examples:
  milterd forget --user ann@example.com private.eml
  milterd forget --user ann@example.com
  milterd forget trained-for-the-site-by-mistake.mbox
"""

import argparse
import sys

from milterd.cli.commands import add_user
from milterd.cli.hosts import learning
from milterd.cli.terminal import Problems, counted, printable
from milterd.core.addresses import mailbox_of
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.learning.examples import Example, examples_of
from milterd.mailboxes.paths import in_batches, read_paths
from milterd.store.database import SITE, key_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_user(parser, "who should forget (default: the site)")
    parser.add_argument("-y", "--yes", action="store_true", help="forget a whole user without asking")
    parser.add_argument("paths", nargs="*", metavar="PATH")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.user is None and not arguments.paths:
        raise MilterdError("nothing to forget: give --user ADDRESS, a PATH, or both")
    problems = Problems()
    if arguments.paths:
        _forget_messages(arguments.user, arguments.paths, settings, problems)
    else:
        if not arguments.yes and sys.stdin.isatty():
            _confirm(
                f"Erase everything that milterd has learned and noted about {printable(arguments.user)}?"
            )
        _forget_user(arguments.user, settings, problems)
    return problems.exit_status


def _forget_messages(user: str | None, paths: list[str], settings: Settings, problems: Problems) -> None:
    with learning(settings, problems) as (learner, peers):
        peers.fetch({learner.owner_of(user), SITE})
        forgotten = learner.forget(user, _examples_in(paths, settings))
        print(f"{printable(user or 'site')}: forgot {counted(forgotten, 'message')}")


def _forget_user(user: str, settings: Settings, problems: Problems) -> None:
    """Follows no alias: the address of someone who has left often leads to a colleague, or a catch-all."""
    with learning(settings._replace(aliases={}), problems) as (learner, peers):
        peers.fetch({owner := learner.owner_of(user), SITE})
        is_known = learner.knows(user)
        forgotten = learner.erase([owner])  # even without a model, the history or a hub may hold something
        if not is_known and key_of(target := mailbox_of(user, settings)) != owner:
            problems.report(
                f"{user} is only an alias of {target}; to erase that mailbox, give its own address"
            )
        elif is_known or settings.hub:
            print(f"{printable(user)}: forgot the user and {counted(forgotten, 'message')}")
        else:
            print(f"{printable(user)}: the store holds nothing on this user")


def _examples_in(paths: list[str], settings: Settings) -> list[Example]:
    batches = in_batches(read_paths(paths))
    return [each for batch in batches for each in examples_of([mail.raw for mail in batch], settings)]


def _confirm(question: str) -> None:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise MilterdError("nothing was forgotten")
