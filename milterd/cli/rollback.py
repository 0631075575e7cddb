"""Goes back to the previous model: the site's, or with --user one user's.

What was learned since that model is undone too, and the next night does not learn it again.
One earlier model is kept, so a second rollback has nothing to go back to.

examples:
  milterd rollback
  milterd rollback --user ann@example.com
"""

import argparse

from milterd.cli.hosts import learning
from milterd.cli.terminal import Problems, counted, printable
from milterd.core.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user", metavar="ADDRESS", help="roll back this user (default: the site)")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    problems = Problems()
    with learning(settings, problems) as (learner, peers):
        peers.fetch([learner.owner_of(arguments.user)])
        undone = learner.roll_back(arguments.user)
    name = printable(arguments.user or "site")
    print(f"{name}: back at the previous model, {counted(undone, 'lesson')} undone")
    return problems.exit_status
