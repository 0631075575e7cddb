"""Serves the helpdesk's web pages, in the foreground, or manages their logins.

It listens on console.listen, which is 127.0.0.1:8896 by default. From elsewhere, reach it through an SSH
tunnel or a proxy that adds TLS. A new login gets a random password, which is printed once.

examples:
  milterd console
  milterd console --add-login desk
  milterd console --add-login branch --domain example.net --read-only
  milterd console --remove-login desk
"""

import argparse
import sys
from functools import partial
from importlib.util import find_spec

from milterd.admin import logins
from milterd.cli.terminal import Problems
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    task = parser.add_mutually_exclusive_group()
    task.add_argument("--listen", metavar="ADDR", help="HOST:PORT or unix:PATH (default: console.listen)")
    task.add_argument("--add-login", metavar="NAME", help="make a login, or replace it with a new password")
    task.add_argument("--remove-login", metavar="NAME", help="delete a login, which ends its sessions")
    task.add_argument("--logins", action="store_true", help="list the logins")
    parser.add_argument("--domain", help="the new login sees only this domain's mailboxes")
    parser.add_argument("--read-only", action="store_true", help="the new login can change nothing")
    parser.add_argument("--password-stdin", action="store_true", help="read its password from standard input")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.add_login is not None:
        _add_login(arguments, settings)
    elif arguments.domain is not None or arguments.read_only or arguments.password_stdin:
        raise MilterdError("--domain, --read-only and --password-stdin go with --add-login NAME")
    elif arguments.remove_login is not None:
        logins.remove_login(settings.store, arguments.remove_login)
        print(f"removed the login {arguments.remove_login}")
    elif arguments.logins:
        for login in logins.read_logins(settings.store).values():
            rights = "reads" if login.read_only else "reads and changes"
            print(f"{login.name}: {rights} {login.domain or 'the whole site'}")
    else:
        _serve(arguments.listen or settings.console.listen, settings)
    return 0


def _add_login(arguments: argparse.Namespace, settings: Settings) -> None:
    if arguments.password_stdin:
        password = sys.stdin.buffer.readline().decode("utf-8-sig", "replace").rstrip("\r\n")
    else:
        password = logins.new_password()
    logins.add_login(settings.store, arguments.add_login, password, arguments.domain, arguments.read_only)
    print(
        f"login: {arguments.add_login.lower()}"
        + ("" if arguments.password_stdin else f"\npassword: {password}")
    )


def _serve(address: str, settings: Settings) -> None:
    if not (find_spec("flask") and find_spec("waitress")):
        raise MilterdError(
            "the console needs Flask and Waitress: install milterd with its extra, 'milterd[console]'"
        )
    if not logins.read_logins(settings.store):
        raise MilterdError(
            "the console always needs a login: make one with 'milterd console --add-login NAME'"
        )
    from milterd.cli.desk import desk_of
    from milterd.cli.past import catch_up_history
    from milterd.console.server import serve

    serve(address, desk_of(settings, Problems()), partial(catch_up_history, settings))
