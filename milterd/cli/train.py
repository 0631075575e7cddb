"""Learns labelled mail: for the whole site, or with --user for one recipient.

PATH is a message file, a directory of them, a Maildir, an mbox, or - for standard input.
In a directory, --ham leaves out Junk and Trash. Of a whole mailbox's folders, --spam takes only Junk.
A message that is learned twice counts once, and a new label replaces the old one.
A running daemon uses the new model from its next message on.

examples:
  milterd train --ham archive/good --spam archive/spam.mbox.gz
  milterd train --user ann@example.com --ham wrongly-flagged.eml
  milterd train --attached --spam /var/vmail/example.com/spam-reports/Maildir
"""

import argparse
import gc
import os

from milterd.cli.commands import add_user
from milterd.cli.hosts import learning
from milterd.cli.missing_store import open_to_change
from milterd.cli.terminal import Problems, counted, printable, warn, with_progress
from milterd.core.addresses import mailbox_of
from milterd.core.errors import MilterdError
from milterd.core.models import SITE_MINIMUM
from milterd.core.settings import Settings
from milterd.learning.examples import Example
from milterd.learning.learner import HeldBackError
from milterd.learning.reading import Found, read_examples
from milterd.store.summary import summarize


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_user(parser, "teach this recipient (default: the site)")
    for name, what in (("ham", "wanted mail"), ("spam", "unwanted mail")):
        parser.add_argument(f"--{name}", nargs="+", action="extend", default=[], metavar="PATH", help=what)
    parser.add_argument(
        "--attached", action="store_true", help="learn the messages attached to these forwarded reports"
    )
    parser.add_argument(
        "--force", action="store_true", help="publish the model even if it contradicts the current one"
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    paths = [*arguments.ham, *arguments.spam]
    if not paths:
        raise MilterdError("nothing to learn: give --ham PATH, --spam PATH or both")
    for path in set(paths) - {"-"}:
        os.stat(path)  # a mistyped path must not leave a model that has seen one class only
    open_to_change(settings).close()  # a store that is refused should be so before the long part
    gc.disable()  # all that is read stays in use until the end
    problems, for_site = Problems(), arguments.user is None
    found = read_examples(
        arguments.ham, arguments.spam, settings, arguments.attached, for_site, problems.report, warn
    )
    ham, spam = _by_class(list(with_progress(found, "messages")))
    if not ham and not spam:
        raise MilterdError(f"no messages to learn in {', '.join(paths)}")
    with learning(settings, problems) as (learner, peers):
        peers.fetch([learner.owner_of(arguments.user)])
        if arguments.user is not None and not learner.knows(arguments.user):
            warn(f"creating the mailbox {mailbox_of(arguments.user, settings)}, which is new to milterd")
        try:
            taught = learner.teach(arguments.user, ham, spam, arguments.force)
        except HeldBackError as error:
            advice = ". Are --ham and --spam swapped? If not, add --force" if error.can_be_forced else ""
            raise MilterdError(f"{error}{advice}") from error
        summary = summarize(learner.store)
    print(
        f"{printable(arguments.user or 'site')}: read {len(ham):,} ham and {len(spam):,} spam,"
        f" learned {len(taught.news):,} ({taught.relabelled:,} relabelled)"
    )
    if for_site and min(summary.site_ham, summary.site_spam) < SITE_MINIMUM:
        print(f"The starter model counts until the site has {SITE_MINIMUM} ham and as many spam.")
    return problems.exit_status


def _by_class(found: list[Found]) -> tuple[list[Example], list[Example]]:
    """Oldest first, without the messages that were given as both."""
    ham, spam = ({each.example.content for each in found if each.is_spam == c} for c in (False, True))
    if both := ham & spam:
        source = next(each.source for each in found if each.example.content in both)
        warn(f"left out {counted(len(both), 'message')} given as both ham and spam, such as {source}")
    clear = sorted((each for each in found if each.example.content not in both), key=lambda x: x.arrived)
    return [each.example for each in clear if not each.is_spam], [x.example for x in clear if x.is_spam]
