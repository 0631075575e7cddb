"""Unlearns the messages in each PATH, or with no PATH everything about a user. On a terminal, it
asks before it erases a user.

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

from milterd.cli.hosts import learning
from milterd.cli.terminal import Problems, counted, printable
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.learning.examples import Example, examples_of
from milterd.mailboxes.paths import in_batches, read_paths
from milterd.store.database import SITE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user", metavar="ADDRESS", help="who should forget (default: the site)")
    parser.add_argument("-y", "--yes", action="store_true", help="forget a whole user without asking")
    parser.add_argument("paths", nargs="*", metavar="PATH")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.user is None and not arguments.paths:
        raise MilterdError("nothing to forget: give --user ADDRESS, a PATH, or both")
    name, problems = printable(arguments.user or "site"), Problems()
    if not arguments.paths and not arguments.yes and sys.stdin.isatty():
        _confirm(f"Erase everything that milterd has learned and noted about {name}?")
    with learning(settings, problems) as (learner, peers):
        peers.fetch({learner.owner_of(arguments.user), SITE})
        if arguments.paths:
            forgotten = learner.forget(arguments.user, _examples_in(arguments.paths, settings))
            print(f"{name}: forgot {counted(forgotten, 'message')}")
        else:  # even for a user without a model, the history or another host may hold something
            is_known = learner.knows(arguments.user)
            forgotten = learner.erase([learner.owner_of(arguments.user)])
            what = f"forgot the user and {counted(forgotten, 'message')}"
            print(f"{name}: {what if is_known or settings.hub else 'the store holds nothing on this user'}")
    return problems.exit_status


def _examples_in(paths: list[str], settings: Settings) -> list[Example]:
    batches = in_batches(read_paths(paths))
    return [each for batch in batches for each in examples_of([mail.raw for mail in batch], settings)]


def _confirm(question: str) -> None:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise MilterdError("nothing was forgotten")
