"""Unlearns the messages in each PATH, or with no PATH everything about a user.

Earlier models that had seen them go too, and so does their part in the site model. The nightly
job leaves a forgotten message alone, but starts afresh on a forgotten user whose mailbox is still
there, unless their policy has enabled = false.

examples:
  milterd forget --user ann@example.com private.eml
  milterd forget --user ann@example.com
  milterd forget trained-for-the-site-by-mistake.mbox
"""

import argparse

from milterd.cli.hosts import learning
from milterd.cli.terminal import Problems, counted, printable
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.mailboxes.paths import read_paths
from milterd.store.database import SITE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user", metavar="ADDRESS", help="who should forget (default: the site)")
    parser.add_argument("paths", nargs="*", metavar="PATH")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.user is None and not arguments.paths:
        raise MilterdError("nothing to forget: give --user ADDRESS, a PATH, or both")
    name, problems = printable(arguments.user or "site"), Problems()
    with learning(settings, problems) as (learner, peers):
        peers.fetch({learner.owner_of(arguments.user), SITE})
        if arguments.paths:
            forgotten = learner.forget(arguments.user, (mail.raw for mail in read_paths(arguments.paths)))
            print(f"{name}: forgot {counted(forgotten, 'message')}")
        elif learner.knows(arguments.user) or settings.hub:  # another host may not have sent the user yet
            print(f"{name}: forgot the user and {counted(learner.forget(arguments.user, None), 'message')}")
        else:
            print(f"{name}: the store holds nothing on this user")
    return problems.exit_status
