"""Writes a self-contained HTML page, with plots, on the site or on one user.

The site's page reads only the store, and names no message. A user's page reads their mailbox, and
lists the doubtful messages with sender and subject. Only its owner can read the file (mode 0600).

examples:
  milterd report
  milterd report --user ann@example.com --output ann.html
  milterd report --user ann@example.com /var/vmail/example.com/ann/Maildir
"""

import argparse
import heapq
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec

from milterd.cli.opening import open_upgraded
from milterd.cli.status import MEANINGS
from milterd.cli.terminal import Problems, printable
from milterd.core.addresses import mailbox_of
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.mailboxes.folders import Folder, Tree
from milterd.mailboxes.roles import Role, role_of
from milterd.mailboxes.template import Home, homes_of, open_home
from milterd.report.plots import Place
from milterd.report.site import site_page
from milterd.report.user import Filed, user_page

READ_MESSAGES = 2000  # the latest
PLACES: dict[Role, Place] = {Role.KEPT: "kept", Role.JUNK: "in Junk"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user", metavar="ADDRESS", help="report on this user (default: the site)")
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
    if not find_spec("matplotlib"):
        raise MilterdError("the plots need matplotlib: install milterd with its extra, 'milterd[report]'")
    if arguments.maildir and not arguments.user:
        raise MilterdError(f"{arguments.maildir}: a MAILDIR needs --user; name the page with --output")
    problems = Problems()
    with open_upgraded(settings, arguments.user) as store:
        if arguments.user:
            mailbox = mailbox_of(arguments.user, settings)
            mail = _latest_mail(_home(mailbox, arguments, settings), settings, problems.report)
            html = user_page(store, settings, mailbox, mail, MEANINGS, time.time())
        else:
            html = site_page(store, settings, MEANINGS, time.time())
    if arguments.output == "-":
        sys.stdout.buffer.write(html.encode())
    else:
        _write_privately(arguments.output, html)
        print(f"wrote {printable(arguments.output)}")
    return problems.exit_status


def _home(mailbox: str, arguments: argparse.Namespace, settings: Settings) -> Home:
    if arguments.maildir:
        return Home(mailbox, arguments.maildir)
    if not (template := arguments.maildirs or settings.mailboxes.template):
        raise MilterdError("--user needs that user's MAILDIR, or mailboxes.template in the config")
    homes = [h for h in homes_of(template, lambda _: None) if mailbox_of(h.address, settings) == mailbox]
    if not homes:
        raise MilterdError(f"{template} leads to no mailbox of {mailbox} that this account can read")
    return min(homes, key=lambda home: home.address != mailbox)  # an alias may have a directory too


def _latest_mail(home: Home, settings: Settings, report: Callable[[str], None]) -> Iterator[Filed]:
    root = open_home(home)
    try:
        tree = Tree(root, home.path, settings.mailboxes.seconds_each, report)
        roles = {folder: role_of(folder.path, settings.mailboxes) for folder in tree.folders()}
        if not roles:
            raise MilterdError(f"{home.path} holds no Maildir and no mbox")
        for folder, arrivals in _latest(tree, [f for f, role in roles.items() if role in PLACES]).items():
            with tree.trying(folder.path):
                for name, raw in folder.read(arrivals):
                    yield Filed(PLACES[roles[folder]], arrivals[name], raw)
    finally:
        os.close(root)


def _latest(tree: Tree, folders: list[Folder]) -> dict[Folder, dict[bytes, float]]:
    """When each of the latest messages arrived, by folder and name."""
    found = []
    for folder in folders:
        with tree.trying(folder.path):
            found += [(arrived, folder, name) for name, arrived, _ in folder.times(folder.names())]
    latest: dict[Folder, dict[bytes, float]] = {}
    for arrived, folder, name in heapq.nlargest(READ_MESSAGES, found, key=lambda each: each[0]):
        latest.setdefault(folder, {})[name] = min(arrived, time.time())
    return latest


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
