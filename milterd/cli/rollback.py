"""Goes back to the previous model: the site's, or with --user one user's.

What was learned since that model is undone too, and the next night does not learn it again.
One earlier model is kept, so a second rollback has nothing to go back to.

examples:
  milterd rollback
  milterd rollback --user ann@example.com
"""

import argparse

from milterd.cli.commands import add_user
from milterd.cli.hosts import learning
from milterd.cli.terminal import Problems, counted, printable
from milterd.core.addresses import is_under_catch_all, mailbox_of
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_user(parser, "roll back this user (default: the site)")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    problems, user = Problems(), arguments.user
    name = mailbox_of(user, settings) if user else "site"
    if user and is_under_catch_all(user, settings):  # so is any mistyped address
        raise MilterdError(
            f"only a catch-all leads from {user} to {name}; to roll that back, give its own address"
        )
    with learning(settings, problems) as (learner, peers):
        peers.fetch([learner.owner_of(user)])
        undone = learner.roll_back(user)
    print(f"{printable(name)}: back at the previous model, {counted(undone, 'lesson')} undone")
    return problems.exit_status
