"""Writes the config, systemd units and MTA snippets for this host, and says what to do next.

It takes the Maildirs' place, the site's domains and the alias table from Postfix and Dovecot, and
makes the console's first login. It starts nothing, and leaves the mail server's own files alone.
Run it again with --attach to move to another listener: of your config, only those lines change.

  milterd setup
  milterd setup --attach lmtp --maildirs /var/vmail/%d/%n/Maildir
  milterd setup --root /tmp/preview      to look first
"""

import argparse
from pathlib import Path

from milterd.admin.logins import FIRST_LOGIN
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.mailboxes.template import short_form
from milterd.setup.files import make_console_login, write_files
from milterd.setup.plan import make_plan
from milterd.setup.steps import next_steps


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--attach",
        nargs="+",
        choices=("milter", "lmtp", "spamd"),
        help="how the mail server reaches milterd (default: milter; for Exim, spamd)",
    )
    parser.add_argument("--maildirs", metavar="TEMPLATE", help="like /var/vmail/%%d/%%n/Maildir")
    parser.add_argument("--root", metavar="DIR", type=Path, default="/", help="treat DIR as /")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.maildirs and not any(field in short_form(arguments.maildirs) for field in ("%n", "%u")):
        raise MilterdError("--maildirs needs %n or %u where the user's name stands")
    if arguments.maildirs and short_form(arguments.maildirs)[0] != "/":  # the service has another directory
        raise MilterdError("--maildirs needs a path that starts with /, like /var/vmail/%d/%n/Maildir")
    plan = make_plan(arguments.root, arguments.attach, arguments.maildirs, arguments.store)
    for outcome, path in write_files(plan, arguments.root):
        print(f"{outcome:9} {path}")
    mta, template = (found or "none found" for found in (plan.host.mta, plan.mailboxes.template))
    print(f"\nMail server: {mta}. Maildirs: {template}.")
    if password := make_console_login(plan, arguments.root):
        print(f"The console's login is {FIRST_LOGIN}, with the password {password} (shown only now).")
    print("\nNext:")
    for number, (purpose, commands) in enumerate(next_steps(plan), 1):
        print(f"{number}. {purpose}", *commands, sep="\n     ")
    return 0
