"""Writes one of the console's pages to a self-contained HTML file: the overview, or one user's.

The overview names no message. A user's page reads their mailbox, and lists the doubtful messages with
sender and subject. Only its owner can read the file (mode 0600).

examples:
  milterd report
  milterd report --user ann@example.com --output ann.html
  milterd report --user ann@example.com /var/vmail/example.com/ann/Maildir
"""

import argparse
import os
import sys
import tempfile
from importlib.util import find_spec

from milterd.admin.doubts import doubts_in_mailbox
from milterd.cli.commands import add_user
from milterd.cli.missing_store import making_no_store
from milterd.cli.opening import open_upgraded
from milterd.cli.past import catch_up_history
from milterd.cli.terminal import Problems, printable
from milterd.core.addresses import mailbox_of
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.mailboxes.lookup import latest_messages

READ_MESSAGES = 2000  # the latest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_user(parser, "report on this user (default: the site)")
    parser.add_argument(
        "--maildirs", metavar="TEMPLATE", help="where to find them (default: mailboxes.template)"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", default="milterd-report.html", help="or - (default: %(default)s)"
    )
    parser.add_argument(
        "maildir", nargs="?", metavar="MAILDIR", help="the user's mailbox, without a template"
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if not find_spec("jinja2"):
        raise MilterdError("the page needs Jinja2: install milterd with its extra, 'milterd[report]'")
    if arguments.maildir and not arguments.user:
        raise MilterdError(f"{arguments.maildir}: a MAILDIR needs --user; name the page with --output")
    if arguments.maildirs:
        mailboxes = settings.mailboxes._replace(template=arguments.maildirs)
        settings = settings._replace(mailboxes=mailboxes, imap=settings.imap._replace(server=None))
    problems = Problems()
    with making_no_store(settings, "nothing is learned") as usable:
        catch_up_history(usable)
        html = _page(arguments.user, arguments.maildir, usable, problems)
    if arguments.output == "-":
        sys.stdout.buffer.write(html.encode())
    else:
        _write_privately(arguments.output, html)
        print(f"wrote {printable(arguments.output)}")
    return problems.exit_status


def _page(user: str | None, maildir: str | None, settings: Settings, problems: Problems) -> str:
    from milterd.console.pages import Pages

    with open_upgraded(settings, user) as store:
        if not user:
            return Pages(settings).overview(store)
        mailbox, doubts = mailbox_of(user, settings), None
        if maildir or settings.mailboxes.template or settings.imap.server:
            mail = latest_messages(settings, mailbox, READ_MESSAGES, maildir, problems.report)
            doubts = doubts_in_mailbox(store, settings, mailbox, mail)
        return Pages(settings).mailbox(store, mailbox, doubts)


def _write_privately(path: str, html: str) -> None:
    """As a new file, since one that is there may be open to others."""
    if os.path.islink(path) or (os.path.exists(path) and not os.path.isfile(path)):
        raise MilterdError(f"{path} is not a regular file; for standard output, use --output -")
    try:
        descriptor, scratch = tempfile.mkstemp(dir=os.path.dirname(path) or ".")
    except OSError as error:
        raise MilterdError(f"cannot write {path}: {error.strerror}") from error
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(html)
        os.replace(scratch, path)
    except OSError:
        os.unlink(scratch)
        raise
