"""Writes the config, systemd units and MTA snippets for this host, and says what to do next.

It takes the Maildirs' place, the address delimiter and the alias table from Postfix and Dovecot.
It overwrites nothing, starts nothing, and leaves the mail server's own files alone.

  milterd setup
  milterd setup --attach lmtp --maildirs /var/vmail/%d/%n/Maildir
  milterd setup --root /tmp/preview      to look first
"""

import argparse
import os
from pathlib import Path

from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.setup.files import fitted_files
from milterd.setup.steps import next_steps
from milterd.setup.survey import survey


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
    if arguments.maildirs and not any(field in arguments.maildirs for field in ("%n", "%u")):
        raise MilterdError("--maildirs needs %n or %u where the user's name stands")
    host = survey(arguments.root, arguments.maildirs)
    listeners = [*dict.fromkeys(arguments.attach or ["spamd" if host.mta == "exim" else "milter"]), "metrics"]
    if host.has_dovecot and host.mail_group:
        listeners.append("spamd-tell")
    store = os.path.abspath(arguments.store) if arguments.store else None
    os.umask(0o022)  # the service must be able to read these, whatever root's umask is
    for path, text in fitted_files(host, listeners, store).items():
        target = arguments.root / path.relative_to("/")
        print(f"{_write(target, text):9} {target}")
    print(f"\nMail server: {host.mta or 'none found'}. Maildirs: {host.template or 'none found'}.\n\nNext:")
    for number, (purpose, commands) in enumerate(next_steps(host, listeners, store), 1):
        print(f"{number}. {purpose}", *commands, sep="\n     ")
    return 0


def _write(target: Path, text: str) -> str:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return "unchanged" if target.is_file() and target.read_bytes() == text.encode() else "kept"
    except PermissionError as error:
        raise MilterdError(
            f"cannot write {target}: run this as root, or look first with --root DIR"
        ) from error
    if text.startswith("#!"):
        target.chmod(0o755)
    return "wrote"
